"""The mesh representation shared by loaded and procedurally generated scenes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles that share an unlit material: a pixel is the vertex color times the texture."""

    vertices: np.ndarray  # (N, 3) float32, in the map frame, with the floor at z = 0
    faces: np.ndarray  # (M, 3), counter-clockwise from the front
    colors: np.ndarray  # (N, 4) uint8, sRGB and alpha
    uv: np.ndarray  # (N, 2), with the origin at the texture's bottom left
    texture: np.ndarray | None = None  # (height, width, 3 or 4) uint8; the sides are powers of two
    translucent: bool = False
    two_sided: bool = False
    is_reflection: bool = False  # a mirror image under a glossy floor, which only color frames show

    @property
    def opacity(self) -> float:
        """The maximum alpha, in [0, 1]."""
        if not self.translucent:
            return 1.0
        texture_alpha = 255 if self.texture is None else self.texture[..., 3].max()
        return float(self.colors[:, 3].max() / 255 * texture_alpha / 255)

    @property
    def triangles(self) -> np.ndarray:
        """Vertex positions per face, of shape (M, 3 vertices, 3)."""
        return self.vertices[self.faces]


def compute_area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Return each triangle's normal scaled by its area, of shape (M, 3)."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
