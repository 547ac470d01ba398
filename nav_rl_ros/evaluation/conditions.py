"""The conditions of the robot and unseen protocols, and the seeded episodes of each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.simulator import FrameLighting, PhotoLighting, SensorSet
from nav_rl_ros.evaluation.episodes import (
    LOW_CAMERA,
    MAX_SAMPLING_ATTEMPTS,
    MIN_START_GOAL_DISTANCE,
    TALL_CAMERA,
    BaseFactory,
    Episode,
    EpisodeSampler,
    GroundTruthBase,
    compute_edge_density,
    sample_phone_camera,
)
from nav_rl_ros.storage.scene_set import Room

NARROW_CAMERA = Camera(250, 250, 39.0, 1.0)
MAX_CAMERA_PITCH = math.radians(25)
TILTED_PHOTO_PITCH = math.radians(20)
CLOSE_UP_DISTANCE, CLOSE_UP_TOLERANCE = (
    0.45,
    0.03,
)  # meters from the camera to the surface at the image center
MAX_CLOSE_UP_CANDIDATES = 30  # per episode
# A level camera whose depth image covers only the center of a close-up.
RANGE_FINDER_CAMERA = replace(TALL_CAMERA, width=32, height=32, vertical_fov_deg=15.0)
SURVEY_STREAM, PITCH_STREAM, PHOTO_STREAM = 1, 2, 3  # second seed word of independent random streams


class Condition(NamedTuple):
    """Conditions with the same `seed_index` and `camera` have the same starts and camera pitches."""

    camera: Camera = TALL_CAMERA
    seed_index: int = 0
    photo: Literal["robot", "phone", "tilted", "portrait", "close_up"] = "robot"
    require_texture: bool = True
    use_negative_room: bool = False
    photo_lighting: PhotoLighting = "normal"
    frame_lighting: FrameLighting = "normal"


STANDARD_CONDITIONS = {
    "own_camera": Condition(),
    "all_views": Condition(seed_index=1, require_texture=False),
    "phone": Condition(seed_index=2, photo="phone"),
    "elsewhere": Condition(seed_index=3, use_negative_room=True),
    "low_robot": Condition(LOW_CAMERA, seed_index=4),
    "low_robot_phone": Condition(LOW_CAMERA, seed_index=5, photo="phone"),
}
SEEDS_PER_ROOM = 6  # Changing it changes every seeded episode.
CONDITIONS = STANDARD_CONDITIONS | {
    "night": Condition(photo_lighting="night"),
    "tilted": Condition(photo="tilted"),
    "portrait": Condition(photo="portrait"),
    "close_up": Condition(photo="close_up"),
    "dim_frames": Condition(frame_lighting="dim"),
    "narrow_camera": Condition(NARROW_CAMERA),
}


class EvaluationJob(NamedTuple):
    """The episodes to run in one room."""

    room: Room
    negative_room: Room | None  # source of goal images for the `elsewhere` condition
    conditions: Sequence[str]  # keys of CONDITIONS that use the same camera
    episode_count: int  # per condition
    seed: int
    is_surveyed: bool = True
    sensors: SensorSet = "ideal"

    @property
    def camera(self) -> Camera:
        return CONDITIONS[self.conditions[0]].camera

    @property
    def runnable_conditions(self) -> list[str]:
        return [
            name for name in self.conditions if self.negative_room or not CONDITIONS[name].use_negative_room
        ]

    def sample_camera_pitch(self, rng: np.random.Generator) -> float:
        return 0.0 if self.sensors == "ideal" else rng.uniform(0, MAX_CAMERA_PITCH)


class ConditionSampler:
    """Samples the episodes of a job. Starts and targets do not depend on its sensors or other conditions."""

    def __init__(self, open_base: BaseFactory, job: EvaluationJob) -> None:
        self._open_base, self._job = open_base, job
        self._level_episodes_by_seed: dict[int, list[Episode]] = {}

    def sample_episodes(self, condition: Condition) -> Iterator[Episode]:
        job, scene = self._job, self._job.room.scene
        seed = job.seed * SEEDS_PER_ROOM + condition.seed_index
        episodes = photo_episodes = self._sample_level_episodes(condition, seed)
        if condition.use_negative_room:
            assert job.negative_room
            scene = job.negative_room.scene
            negative_sampler = self._create_sampler(scene, job.seed)
            photo_episodes = [negative_sampler.sample_episode() for _ in episodes]
        pitch_rng, photo_rng = (np.random.default_rng([seed, word]) for word in (PITCH_STREAM, PHOTO_STREAM))
        base = self._open_base(scene, job.camera, int(photo_rng.integers(2**32)), "ideal")

        def capture_goal_image(level_episode: Episode, camera_pitch: float) -> Picture:
            pose, lighting = level_episode.target, condition.photo_lighting
            if condition.photo == "robot" and (camera_pitch or lighting != "normal"):
                return Picture(base.capture_image(pose._replace(pitch=camera_pitch), None, lighting))
            if condition.photo == "tilted":
                camera, pose = sample_phone_camera(photo_rng), pose._replace(pitch=TILTED_PHOTO_PITCH)
            elif condition.photo == "portrait":
                camera = _rotate_to_portrait(sample_phone_camera(photo_rng))
            else:
                return level_episode.goal_image
            return Picture(base.capture_image(pose, camera, lighting), camera.vertical_fov_deg)

        for episode, photo_episode in zip(episodes, photo_episodes, strict=True):
            pitch = job.sample_camera_pitch(pitch_rng)
            yield episode._replace(
                goal_image=capture_goal_image(photo_episode, pitch),
                camera_pitch=pitch,
                lighting=condition.frame_lighting,
            )

    def _create_sampler(self, scene: str, seed: int) -> EpisodeSampler:
        return EpisodeSampler(
            self._open_base(scene, self._job.camera, seed, "ideal"), np.random.default_rng(seed)
        )

    def _sample_level_episodes(self, condition: Condition, seed: int) -> list[Episode]:
        """Return episodes for a level robot camera, before the variations of `condition`."""
        if condition.photo == "close_up":
            return list(self._sample_close_ups(seed))
        if seed not in self._level_episodes_by_seed:
            sampler = self._create_sampler(self._job.room.scene, seed)
            self._level_episodes_by_seed[seed] = [
                sampler.sample_episode(condition.require_texture, condition.photo == "phone")
                for _ in range(self._job.episode_count)
            ]
        return self._level_episodes_by_seed[seed]

    def _sample_close_ups(self, seed: int) -> Iterator[Episode]:
        """Yield episodes with level photos from CLOSE_UP_DISTANCE.

        Each is the first candidate that reaches the room's median edge density, or else the most detailed.
        """
        scene, camera = self._job.room.scene, self._job.camera
        base = self._open_base(scene, camera, seed, "ideal")
        sampler = EpisodeSampler(base, np.random.default_rng(seed))
        range_finder = self._open_base(scene, RANGE_FINDER_CAMERA, seed, "depth")
        for _ in range(self._job.episode_count):
            candidates = []
            for _ in range(MAX_CLOSE_UP_CANDIDATES):
                poses = _sample_close_up_poses(sampler, range_finder)
                image = base.capture_image(poses[1])
                candidates.append((edge_density := compute_edge_density(image), poses, image))
                if edge_density >= sampler.median_edge_density:
                    break
            _, poses, image = max(candidates, key=lambda candidate: candidate[0])
            yield sampler.create_episode(*poses, Picture(image, camera.vertical_fov_deg))


def _sample_close_up_poses(sampler: EpisodeSampler, range_finder: GroundTruthBase) -> tuple[Pose, Pose]:
    """Return a start pose, and a random goal pose moved along its heading to CLOSE_UP_DISTANCE."""
    for _ in range(MAX_SAMPLING_ATTEMPTS):
        start_pose, pose = sampler.sample_pose(), sampler.sample_pose()
        goal_pose = pose.compose(Pose(_measure_range(range_finder, pose) - CLOSE_UP_DISTANCE))
        if (
            sampler.is_valid_pose(goal_pose)
            and start_pose.distance_to(goal_pose) >= MIN_START_GOAL_DISTANCE
            and abs(_measure_range(range_finder, goal_pose) - CLOSE_UP_DISTANCE) <= CLOSE_UP_TOLERANCE
        ):
            return start_pose, goal_pose
    raise SceneError(
        f"the room has no free pose {CLOSE_UP_DISTANCE} m from a surface "
        f"and {MIN_START_GOAL_DISTANCE} m from a start pose"
    )


def _measure_range(range_finder: GroundTruthBase, pose: Pose) -> float:
    """Return the median depth from `pose`, counting pixels without a measurement as 0."""
    range_finder.set_pose(pose)
    return float(np.median(np.nan_to_num(range_finder.capture_depth_deferred()())))


def _rotate_to_portrait(camera: Camera) -> Camera:
    return Camera(camera.height, camera.width, camera.horizontal_fov_deg, camera.mount_height)
