"""Procedural textures, as (height, width, 3) uint8. Grayscale ones are tinted by the material color."""

import itertools

import cv2
import numpy as np
from numpy.random import Generator

FABRIC_PATTERN_COUNT = 5
_FLOOR_TEXTURE_SIZE = 1024
_WALL_TEXTURE_SHAPE = (256, 512)
_PLANK_WIDTH = 0.15


def sample_smooth_noise(
    rng: Generator, shape: tuple[int, int], row_count: int, column_count: int
) -> np.ndarray:
    """Return value noise in about [-1, 1], upsampled to `shape` from a `row_count` x `column_count` grid."""
    coarse = rng.uniform(-1, 1, (row_count, column_count)).astype(np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def to_uint8_rgb(values: np.ndarray) -> np.ndarray:
    """Convert grayscale or RGB `values` in [0, 1] to a uint8 RGB image."""
    rgb = values if values.ndim == 3 else np.dstack([values] * 3)
    return (rgb * 255).clip(0, 255).astype(np.uint8)


def make_wood_texture(rng: Generator) -> np.ndarray:
    shape = (128, 128)
    rings = np.sin(7 * sample_smooth_noise(rng, shape, 9, 2))
    return to_uint8_rgb(0.92 + 0.035 * rings + 0.045 * sample_smooth_noise(rng, shape, 64, 4))


def make_stone_texture(rng: Generator) -> np.ndarray:
    shape = (256, 256)
    veins = np.exp(
        -14 * abs(sample_smooth_noise(rng, shape, 5, 5) + 0.25 * sample_smooth_noise(rng, shape, 20, 20))
    )
    return to_uint8_rgb(0.96 - 0.16 * veins + 0.03 * sample_smooth_noise(rng, shape, 90, 90))


def make_fabric_texture(rng: Generator, pattern_index: int) -> np.ndarray:
    """Return a fabric texture. `pattern_index` selects plain, striped, checked, zigzag or dotted."""
    y, x = np.mgrid[:64, :64]
    dots = np.hypot(x % 16 - 7.5, (y + x // 16 * 8) % 16 - 7.5) < 4.5
    darkness = (0, x % 16 < 7, (x // 8 % 2 + y // 8 % 2) / 2, (y + abs(x % 16 - 8)) % 16 < 7, ~dots)[
        pattern_index
    ]
    return to_uint8_rgb(0.96 - 0.27 * darkness + 0.04 * sample_smooth_noise(rng, (64, 64), 48, 48))


def make_door_texture() -> np.ndarray:
    """Return the texture of a paneled cupboard door, including the gap around it."""
    brightness = np.full((64, 64), 0.45)
    brightness[1:-1, 1:-1] = 1.0
    brightness[8:-8, 8:-8] = 0.74
    brightness[10:-8, 9:-9] = 0.94
    return to_uint8_rgb(brightness)


def make_plank_texture(rng: Generator, width: float, depth: float, color: np.ndarray) -> np.ndarray:
    """Return a plank texture that covers the whole floor, so that no pattern repeats."""
    shape = (_FLOOR_TEXTURE_SIZE, _FLOOR_TEXTURE_SIZE)
    brightness = (
        1 + 0.05 * sample_smooth_noise(rng, shape, 500, 24) + 0.03 * sample_smooth_noise(rng, shape, 120, 10)
    )
    edges = np.linspace(0, _FLOOR_TEXTURE_SIZE, round(depth / _PLANK_WIDTH) + 1).astype(int)
    for top, bottom in itertools.pairwise(edges):
        start = 0
        while start < _FLOOR_TEXTURE_SIZE:
            end = start + int(rng.uniform(0.5 if start else 0.1, 1.7) / width * _FLOOR_TEXTURE_SIZE)
            brightness[top:bottom, start:end] *= rng.uniform(0.84, 1.1)
            brightness[top:bottom, start] *= 0.7
            start = end
        brightness[top] *= 0.62
    return to_uint8_rgb(brightness[..., None] * color.astype(np.float32))


def make_tile_texture(
    rng: Generator,
    shape: tuple[int, int],
    tile_counts: tuple[int, int],
    base_color: np.ndarray,
    accent_colors: np.ndarray,
) -> np.ndarray:
    """Return `tile_counts` (rows, columns) tiles in `base_color`, a few blended with `accent_colors`."""
    tile_colors = base_color * rng.uniform(0.92, 1.02, (*tile_counts, 1))
    is_accent = rng.random(tile_counts) < 0.12
    tile_colors[is_accent] = (
        accent_colors[rng.integers(len(accent_colors), size=is_accent.sum())] + base_color
    ) / 2
    rows, columns = (np.arange(side) * count // side for side, count in zip(shape, tile_counts, strict=True))
    image = (
        tile_colors.astype(np.float32)[rows][:, columns]
        * (1 + 0.025 * sample_smooth_noise(rng, shape, 60, 60))[..., None]
    )
    image[np.diff(rows, prepend=-1) > 0] = image[:, np.diff(columns, prepend=-1) > 0] = 0.7
    return to_uint8_rgb(image)


def make_wall_texture(
    rng: Generator, length: float, height: float, color: np.ndarray, panel_color: np.ndarray
) -> np.ndarray:
    """Return a whole wall's texture: paint or wallpaper, sometimes above paneling in `panel_color`."""
    row_count, column_count = _WALL_TEXTURE_SHAPE
    z, x = np.meshgrid(np.linspace(height, 0, row_count), np.linspace(0, length, column_count), indexing="ij")
    wavenumber = 2 * np.pi / rng.uniform(0.2, 0.34)
    patterns = (0 * z, np.sin(x * wavenumber), np.cos(x * wavenumber) + np.cos(z * wavenumber * 0.7) - 1)
    brightness = 1 - 0.06 * (4 * patterns[rng.integers(len(patterns))]).clip(0, 1)
    image = (brightness + 0.01 * sample_smooth_noise(rng, _WALL_TEXTURE_SHAPE, 14, 28))[..., None] * color
    if rng.random() < 0.6:
        panel_height, panel_count = rng.uniform(0.8, 1.05), round(length / rng.uniform(0.4, 0.7))
        center_distance = abs(x * panel_count / length % 1 - 0.5) * length / panel_count
        inset = np.minimum(
            length / panel_count / 2 - 0.06 - center_distance, np.minimum(z - 0.2, panel_height - 0.13 - z)
        )
        relief = (
            1
            - 0.16 * (abs(inset) < 0.011)
            - 0.04 * (inset > 0)
            - 0.25 * (abs(z - panel_height + 0.05) < 0.007)
        )
        image[z < panel_height] = relief[z < panel_height, None] * panel_color
    return to_uint8_rgb(image)


def make_rug_texture(rng: Generator, palette: np.ndarray) -> np.ndarray:
    """Return a rug texture with a border and irregular diamond motifs."""
    shape = (256, 256)
    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    palette = np.vstack([[0.93, 0.88, 0.78], rng.permutation(palette)])
    column_count, row_count = rng.integers(2, 5), rng.integers(1, 4)
    u, v = (x + 0.74) / 1.48 * column_count, (y + 0.68) / 1.36 * row_count
    diamond = abs(u % 1 - 0.5) + abs(v % 1 - 0.5)
    rings = rng.integers(len(palette), size=(column_count * row_count, 12))
    rings[:, 4], rings[:, 5:], rings[:, 7] = 0, 1, 0
    color_indices = rings[
        (u.astype(int) * row_count + v.astype(int)) % len(rings), (diamond * 10).astype(int)
    ]
    inset = np.minimum((1 - abs(x)) / 0.26, (1 - abs(y)) / 0.32)
    border_pattern = (np.floor(x * 14) + np.floor(y * 11)) % 2 * 3
    color_indices = np.select(
        [inset < 0.25, inset < 0.35, inset < 0.8, inset < 1], [2, 0, border_pattern, 2], color_indices
    ).astype(int)
    wear = (
        0.95 + 0.05 * sample_smooth_noise(rng, shape, 128, 128) + 0.04 * sample_smooth_noise(rng, shape, 8, 8)
    )
    return to_uint8_rgb((0.85 * palette[color_indices] + 0.12) * wear[..., None])
