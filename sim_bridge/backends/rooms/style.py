"""The color palette and materials of one room."""

import itertools
from collections.abc import Sequence

import numpy as np

from sim_bridge.backends.rooms import textures
from sim_bridge.backends.rooms.material import Material


def parse_hex_colors(codes: str) -> np.ndarray:
    return np.array([list(bytes.fromhex(code)) for code in codes.split()]) / 255


WHITE, BLACK, STEEL, BRASS, CLAY, LEAF = map(
    Material, parse_hex_colors("f7f5f0 26272b c2c7cc d1a651 c4724a 4f8a48")
)
_WOOD_COLORS = parse_hex_colors("d9b080 b9834f 8a5a38 e2c9a2 a8683f")
# Each palette: a pale wall color, a feature wall color, an upholstery color and four accent colors.
_PALETTES = (
    "f1e8d8 4f8585 d99a3d c8553d 2f5d75 e9c46a 7fa37a",
    "eef0ea 8fa98a 3f5f8a e0a030 c96a4b 315c4f e6cfa8",
    "f4e9df c9795b 4f7f72 e8b955 35506b a4453a 9db7b0",
    "e9edf1 4a668c b8613f e7b84f 6f9e9a 2d3e55 d9a79a",
    "f5edd6 d8ac55 5b6f8f b5483c 3f6f5f e9d9b5 50435f",
    "f2e8e6 a87f8c 3d6b5c dfa24f 45587c c9685a b7c7b0",
    "ecebe4 6f7f8a a8443f e2b04a 3c6e8f 87a878 e3cdb0",
    "e6efe9 7fb0c4 80739e ee9560 2f5f6f f0d27a c35a66",
)


class Style:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        palette = (parse_hex_colors(self.choose(_PALETTES)) + rng.normal(0, 0.015, (7, 3))).clip(0, 1)
        self.wall_color, self.feature_color, self.upholstery_color = palette[:3]
        self.accent_colors = palette[2:]
        self.floor_color = self.choose(list(_WOOD_COLORS))
        self.wood = Material(self.choose(list(_WOOD_COLORS)), textures.make_wood_texture(rng))
        self._fabric_textures = [
            textures.make_fabric_texture(rng, pattern) for pattern in range(textures.FABRIC_PATTERN_COUNT)
        ]
        self._door_texture = textures.make_door_texture()
        # Sequential, so that neighboring paintings differ.
        self.painting_indices = itertools.count(int(rng.integers(100)))

    def choose[Option](self, options: Sequence[Option]) -> Option:
        return options[int(self.rng.integers(len(options)))]

    def sample_accent_color(self) -> np.ndarray:
        return (self.choose(list(self.accent_colors)) * self.rng.uniform(0.9, 1.1)).clip(0, 1)

    def sample_accent_material(self) -> Material:
        return Material(self.sample_accent_color())

    def make_plain_fabric(self, color: np.ndarray) -> Material:
        return Material(color, self._fabric_textures[0], tile_size=0.5)

    def sample_patterned_fabric(self) -> Material:
        """Return a fabric with a random pattern and accent color."""
        return Material(
            self.sample_accent_color() * 0.8 + 0.2, self.choose(self._fabric_textures), tile_size=0.5
        )

    def sample_door_material(self) -> Material:
        return self.make_door_material(self.choose([WHITE, self.wood, self.sample_accent_material()]))

    def make_door_material(self, material: Material) -> Material:
        return Material(material.color, self._door_texture)
