"""Debug images of the navigator's inputs and action probabilities."""

from collections.abc import Sequence

import cv2
import numpy as np

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.motion import Motion

PANEL_SIZE = 256  # pixels
TEXT_COLOR, BACKGROUND_COLOR, ACCENT_COLOR = (40, 44, 52), (246, 246, 243), (31, 119, 200)


def draw_text(image: Image, text: str, x: int, y: int, color: tuple[int, int, int] = TEXT_COLOR) -> None:
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, color, 1, cv2.LINE_AA)


def compose_panels(*titled_images: tuple[str, Image]) -> Image:
    """Resize the images to a height of PANEL_SIZE, and concatenate them horizontally under their titles."""
    panels = []
    for title, image in titled_images:
        width = round(PANEL_SIZE * image.shape[1] / image.shape[0])
        resized = cv2.resize(image, (width, PANEL_SIZE), interpolation=cv2.INTER_AREA)
        panels.append(cv2.copyMakeBorder(resized, 24, 4, 4, 4, cv2.BORDER_CONSTANT, value=BACKGROUND_COLOR))
        draw_text(panels[-1], title, 6, 17)
    return np.hstack(panels)


def draw_probability_bars(motions: Sequence[Motion], probabilities: np.ndarray) -> Image:
    chart = np.full((PANEL_SIZE, PANEL_SIZE, 3), BACKGROUND_COLOR, np.uint8)
    row_height = PANEL_SIZE // len(motions)
    for row, (motion, probability) in enumerate(zip(motions, probabilities, strict=True)):
        bar_width = round(probability * PANEL_SIZE)
        chart[row * row_height + 2 : (row + 1) * row_height - 2, :bar_width] = (160, 205, 245)
        draw_text(chart, f"{motion}  {probability:.0%}", 4, row * row_height + row_height // 2 + 5)
    return chart
