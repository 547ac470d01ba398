"""Surface materials of procedural meshes."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Material:
    color: np.ndarray = field(default_factory=lambda: np.ones(3))  # sRGB, 0 to 1; tints the texture
    texture: np.ndarray | None = None
    tile_size: float = 0.0  # meters that the texture spans; 0 stretches it over each face
    is_emissive: bool = False
