"""Writes episodes as a GIF with three panels: camera image, goal image and floor plan."""

from collections.abc import Sequence
from pathlib import Path

import PIL.Image

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.evaluation.reports.floor_plan import FloorPlanRenderer
from nav_rl_ros.navigation.visualization import compose_panels
from nav_rl_ros.storage.atomic import atomic_write

MILLISECONDS_PER_METER = 600  # One radian of rotation counts as 0.5 m.
MIN_FRAME_DISPLACEMENT = 0.15  # meters between consecutive frames
FINAL_FRAME_DURATION_MS = 1200


class GifWriter:
    def __init__(self) -> None:
        self._frames: list[PIL.Image.Image] = []
        self._durations_ms: list[int] = []

    def add_episode(
        self,
        title: str,
        grid: OccupancyGrid,
        posed_images: Sequence[tuple[Pose, Image]],
        goal_pose: Pose,
        goal_image: Image,
    ) -> None:
        renderer, trajectory = FloorPlanRenderer(grid), [pose for pose, _ in posed_images]
        last_pose: Pose | None = None
        for pose_count, (pose, image) in enumerate(posed_images, start=1):
            displacement = pose.distance_to(last_pose) + pose.angle_to(last_pose) / 2 if last_pose else 1.0
            if displacement >= MIN_FRAME_DISPLACEMENT or pose_count == len(posed_images):
                last_pose, floor_plan = pose, renderer.render(trajectory[:pose_count], goal_pose)
                frame = compose_panels(
                    ("camera", _crop_to_square(image)),
                    ("target photo", _crop_to_square(goal_image)),
                    (title, floor_plan),
                )
                self._frames.append(PIL.Image.fromarray(frame).quantize(method=PIL.Image.Quantize.FASTOCTREE))
                self._durations_ms.append(round(MILLISECONDS_PER_METER * min(displacement, 0.5)))
        self._durations_ms[-1] = FINAL_FRAME_DURATION_MS

    def save(self, path: Path) -> None:
        with atomic_write(path) as temporary_path:
            first_frame, *other_frames = self._frames
            first_frame.save(
                temporary_path,
                "GIF",
                save_all=True,
                append_images=other_frames,
                duration=self._durations_ms,
                loop=0,
            )


def _crop_to_square(image: Image) -> Image:
    height, width = image.shape[:2]
    left = max(width - height, 0) // 2
    return image[:, left : left + height]
