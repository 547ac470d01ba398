"""Procedural images: paintings, window views, clock faces and book spines."""

import cv2
import numpy as np
from numpy.random import Generator

from sim_bridge.backends.rooms.textures import sample_smooth_noise, to_uint8_rgb

_CANVAS_SIZE = 256
_PAPER_COLOR = np.array([0.96, 0.93, 0.86])
_INK_COLOR = np.array([0.13, 0.13, 0.16])


class _Canvas:
    """A drawing surface with normalized coordinates: x rightward and y downward, in [0, 1]."""

    def __init__(self, top_color: np.ndarray, bottom_color: np.ndarray) -> None:
        self.image = to_uint8_rgb(np.linspace(top_color, bottom_color, _CANVAS_SIZE)[:, None]).repeat(
            _CANVAS_SIZE, axis=1
        )

    def fill_polygon(self, corners: np.ndarray | list, color: np.ndarray) -> None:
        outline = np.rint(np.array(corners) * _CANVAS_SIZE).astype(np.int32)
        cv2.fillPoly(self.image, [outline], (color * 255).tolist(), cv2.LINE_AA)

    def fill_rectangle(self, x: float, y: float, width: float, height: float, color: np.ndarray) -> None:
        self.fill_polygon([(x, y), (x + width, y), (x + width, y + height), (x, y + height)], color)

    def fill_ellipse(self, x: float, y: float, radius_x: float, radius_y: float, color: np.ndarray) -> None:
        angles = np.linspace(0, 2 * np.pi, 32)
        self.fill_polygon(np.c_[x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)], color)

    def draw_line(self, start: tuple, end: tuple, width: float, color: np.ndarray) -> None:
        first, last = np.rint(np.array([start, end]) * _CANVAS_SIZE).astype(int).tolist()
        cv2.line(self.image, first, last, (color * 255).tolist(), round(width * _CANVAS_SIZE), cv2.LINE_AA)

    def fill_terrain(self, rng: Generator, baseline: float, roughness: float, color: np.ndarray) -> None:
        line = sample_smooth_noise(rng, (1, 64), 1, 5)[0] + 0.25 * sample_smooth_noise(rng, (1, 64), 1, 20)[0]
        self.fill_polygon([*np.c_[np.linspace(0, 1, 64), baseline + roughness * line], (1, 1), (0, 1)], color)


def make_painting(rng: Generator, palette: np.ndarray, subject_index: int) -> np.ndarray:
    canvas = _PAINTING_GENERATORS[subject_index % len(_PAINTING_GENERATORS)](rng, rng.permutation(palette))
    return cv2.resize(canvas.image, (_CANVAS_SIZE // 2, _CANVAS_SIZE // 2), interpolation=cv2.INTER_AREA)


def _draw_mountains(rng: Generator, palette: np.ndarray) -> _Canvas:
    canvas = _Canvas((palette[0] + _PAPER_COLOR) / 2, _PAPER_COLOR)
    canvas.fill_ellipse(
        rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.35), 0.11, 0.11, np.array([0.96, 0.66, 0.3])
    )
    for proximity in np.linspace(0.3, 1.1, 4):
        canvas.fill_terrain(
            rng,
            0.3 + proximity / 2,
            0.11,
            (_PAPER_COLOR + proximity * (0.8 * palette[2] - _PAPER_COLOR)).clip(0),
        )
    return canvas


def _draw_shapes(rng: Generator, palette: np.ndarray) -> _Canvas:
    canvas, grid_size = _Canvas(_PAPER_COLOR, _PAPER_COLOR), int(rng.integers(2, 4))
    cell_size = 1 / grid_size
    for x, y in np.ndindex(grid_size, grid_size):
        background, foreground = rng.permutation([*palette, _PAPER_COLOR, _INK_COLOR])[:2]
        canvas.fill_rectangle(x * cell_size, y * cell_size, cell_size, cell_size, background)
        if rng.random() < 0.5:
            canvas.fill_ellipse(
                (x + 0.5) * cell_size, (y + 0.5) * cell_size, cell_size * 0.42, cell_size * 0.42, foreground
            )
        else:
            canvas.fill_polygon(
                (rng.permutation([(0, 0), (0, 1), (1, 1), (1, 0)])[:3] + np.array([x, y])) * cell_size,
                foreground,
            )
    return canvas


def _draw_flowers(rng: Generator, palette: np.ndarray) -> _Canvas:
    background = _INK_COLOR if rng.random() < 0.4 else _PAPER_COLOR
    canvas = _Canvas(background, (3 * background + palette[0]) / 4)
    flower_centers = rng.uniform((0.15, 0.12), (0.85, 0.5), (7, 2))
    for center in flower_centers:
        canvas.draw_line((0.5, 0.72), tuple(center), 0.012, np.array([0.3, 0.5, 0.3]))
    for (x, y), fill_color in zip(
        flower_centers, palette[rng.integers(1, 4, len(flower_centers))], strict=True
    ):
        for angle in np.arange(5) * 2 * np.pi / 5:
            canvas.fill_ellipse(x + 0.05 * np.cos(angle), y + 0.05 * np.sin(angle), 0.038, 0.038, fill_color)
        canvas.fill_ellipse(x, y, 0.025, 0.025, _PAPER_COLOR)
    canvas.fill_ellipse(0.5, 0.8, 0.14, 0.16, palette[0])
    return canvas


def _draw_boats(rng: Generator, palette: np.ndarray) -> _Canvas:
    canvas = _Canvas(np.array([0.5, 0.72, 0.86]), (palette[0] + _PAPER_COLOR) / 2)
    for baseline in (0.6, 0.72, 0.86):
        canvas.fill_terrain(rng, baseline, 0.012, np.array([0.2, 0.48, 0.64]) * (1.6 - baseline))
    for x, y, fill_color in zip(rng.permutation([0.25, 0.68]), (0.64, 0.8), palette[1:], strict=False):
        size = rng.uniform(0.5, 0.8) * y
        for corners, color in (
            ([(0, -1), (0.35, -0.1), (0, -0.1)], _PAPER_COLOR),
            ([(-0.04, -0.8), (-0.04, -0.1), (-0.3, -0.1)], fill_color),
            ([(-0.35, -0.05), (0.4, -0.05), (0.25, 0.08), (-0.25, 0.08)], _INK_COLOR),
        ):
            canvas.fill_polygon(np.array(corners) * size + (x, y), color)
    return canvas


def _draw_town(rng: Generator, palette: np.ndarray) -> _Canvas:
    canvas = _Canvas(palette[0] * rng.uniform(0.3, 1), _PAPER_COLOR)
    for x in np.arange(5) / 5:
        top, fill_color = rng.uniform(0.3, 0.65), palette[rng.integers(1, len(palette))]
        canvas.fill_rectangle(x, top, 0.19, 1, fill_color)
        canvas.fill_polygon([(x, top), (x + 0.095, top - 0.12), (x + 0.19, top)], fill_color * 0.55)
        for y in np.arange(top + 0.05, 0.9, 0.13):
            for left in (0.03, 0.115):
                canvas.fill_rectangle(
                    x + left, y, 0.04, 0.07, _PAPER_COLOR if rng.random() < 0.7 else _INK_COLOR
                )
    return canvas


def _draw_rings(rng: Generator, palette: np.ndarray) -> _Canvas:
    canvas = _Canvas(palette[0], palette[0])
    for x, y in rng.uniform(0.15, 0.85, (2, 2)):
        for radius, fill_color in zip(
            (0.45, 0.36, 0.26, 0.14), rng.permutation([*palette, _PAPER_COLOR]), strict=False
        ):
            canvas.fill_ellipse(x, y, radius, radius, fill_color)
    return canvas


_PAINTING_GENERATORS = (_draw_mountains, _draw_shapes, _draw_flowers, _draw_boats, _draw_rings, _draw_town)


def make_window_view(rng: Generator) -> np.ndarray:
    """Return an image of sky, hills and trees."""
    canvas = _Canvas(np.array([0.45, 0.68, 0.95]), np.array([1.0, 1.0, 0.97]))
    for x, y in rng.uniform((0, 0.08), (1, 0.35), (3, 2)).tolist():
        for dx, dy in rng.normal(0, (0.05, 0.008), (5, 2)):
            canvas.fill_ellipse(x + dx, y + dy, 0.06, 0.025, np.array([0.97, 0.98, 1.0]))
    for baseline, color in ((0.52, (0.62, 0.73, 0.82)), (0.64, (0.55, 0.72, 0.52)), (0.76, (0.6, 0.77, 0.4))):
        canvas.fill_terrain(rng, baseline, 0.05, np.array(color))
    for y in np.sort(rng.uniform(0.72, 1, 5)):
        x, size = rng.random(), (y - 0.55) * 0.7
        canvas.draw_line((x, y), (x, y - size), size / 12, np.array([0.4, 0.3, 0.22]))
        for dx, dy, brightness in rng.normal(0, 0.17, (14, 3)):
            green = np.array([0.3, 0.55, 0.27]) * (1 + brightness / 2 - dy)
            canvas.fill_ellipse(x + dx * size, y + (dy - 1) * size, size / 5, size / 5, green)
    return canvas.image


def make_clock_face(rng: Generator) -> np.ndarray:
    canvas = _Canvas(_PAPER_COLOR, _PAPER_COLOR)
    marks = [(hour * np.pi / 6, 0.38, 0.45) for hour in range(12)]
    for angle, inner, outer in marks + [
        (rng.uniform(0, 2 * np.pi), 0, hand_length) for hand_length in (0.22, 0.34)
    ]:
        direction = np.array([np.cos(angle), np.sin(angle)])
        canvas.draw_line(tuple(0.5 + inner * direction), tuple(0.5 + outer * direction), 0.03, _INK_COLOR)
    return canvas.image


def make_book_spines(rng: Generator, palette: np.ndarray, book_count: int) -> np.ndarray:
    """Return a texture of `book_count` book spines."""
    canvas = _Canvas(_INK_COLOR, _INK_COLOR)
    edges = np.r_[0, np.cumsum(rng.uniform(0.6, 1.4, book_count))]
    for x, width in zip(edges[:-1] / edges[-1], np.diff(edges) / edges[-1], strict=True):
        cover_color = [*palette, _PAPER_COLOR][rng.integers(len(palette) + 1)] * rng.uniform(0.7, 1.05)
        canvas.fill_rectangle(x, 0, width - 0.015, 1, cover_color)
        canvas.fill_rectangle(
            x + width / 5, rng.uniform(0.1, 0.4), width / 2, rng.uniform(0.05, 0.3), _PAPER_COLOR
        )
        canvas.fill_rectangle(x, 0.85, width - 0.015, 0.03, cover_color / 2)
    return cv2.resize(canvas.image, (64, 32), interpolation=cv2.INTER_AREA)
