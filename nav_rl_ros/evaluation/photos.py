"""The photos protocol: localization, relative pose and goal checking on sets of posed photographs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from cachetools import LRUCache
from tqdm import tqdm

from nav_rl_ros.core.camera import CameraMount, Image, Picture
from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import Recording
from nav_rl_ros.evaluation.metrics import compute_rate
from nav_rl_ros.evaluation.robot import LOOSE_TOLERANCE, TIGHT_TOLERANCE, Tolerance
from nav_rl_ros.localization.goal_estimators import RelativePoseEstimator
from nav_rl_ros.networks.pose_likelihood import PoseLikelihood
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.image_checks import is_blank
from nav_rl_ros.perception.relative_pose import RelativePoseModel
from nav_rl_ros.storage.model import Model
from nav_rl_ros.storage.posed_images import INDEX_FILENAME, read_posed_images
from nav_rl_ros.vision.map_builder import build_map, load_place_memory
from nav_rl_ros.vision.places import PlaceMemory

METRIC_NAMES = ("located", "mislocated", "relative_pose", "arrival_accepted", "wrong_place_accepted")
ARRIVAL_TOLERANCE, PAIR_TOLERANCE = Tolerance(0.3, 10), Tolerance(2.0, 30)
MIN_PAIR_DISTANCE, MIN_NEGATIVE_DISTANCE = 0.4, 2.0  # meters
PAIRS_PER_QUERY, NEGATIVES_PER_QUERY = 3, 40
FEATURE_CACHE_BYTES = 500 * 10**6

Outcome = tuple[str, bool]  # one sample of a metric in METRIC_NAMES


class _CachingEncoder(Encoder):
    """Encodes each survey frame once, although it is compared with many queries."""

    def __init__(self, spec: EncoderSpec, weights_directory: str) -> None:
        super().__init__(spec, weights_directory)
        self._cache: LRUCache[int, np.ndarray] = LRUCache(FEATURE_CACHE_BYTES, lambda array: array.nbytes)

    def compute_feature_map(self, image: Image) -> np.ndarray:
        digest = xxhash.xxh3_64_intdigest(np.ascontiguousarray(image).data)
        if digest not in self._cache:
            self._cache[digest] = super().compute_feature_map(image)
        return self._cache[digest]


def evaluate_photos(directory: Path, model: Model, encoder_folder: str, seed: int) -> dict[str, Any]:
    """Return the metrics of the image set in `directory`, or of the sets in its subdirectories."""
    set_directories = _find_set_directories(directory)
    pose_model = RelativePoseModel(model, encoder_folder)
    pose_model.encoder = _CachingEncoder(pose_model.encoder.spec, encoder_folder)
    outcomes_by_set = {
        name: list(_evaluate_set(path, pose_model, encoder_folder, np.random.default_rng(seed)))
        for name, path in set_directories.items()
    }
    return {
        **summarize_outcomes([outcome for outcomes in outcomes_by_set.values() for outcome in outcomes]),
        "by_set": {name: summarize_outcomes(outcomes) for name, outcomes in outcomes_by_set.items()},
    }


def _find_set_directories(directory: Path) -> dict[str, Path]:
    if (directory / INDEX_FILENAME).is_file():
        return {directory.resolve().name: directory}
    if index_paths := sorted(directory.glob(f"*/{INDEX_FILENAME}")):
        return {path.parent.name: path.parent for path in index_paths}
    raise SceneError(f"--images={directory} has no {INDEX_FILENAME}, and no subdirectory that has one")


def _evaluate_set(
    directory: Path, pose_model: RelativePoseModel, encoder_folder: str, rng: np.random.Generator
) -> Iterator[Outcome]:
    images = read_posed_images(directory)
    if not images.queries:
        raise SceneError(f"{directory / INDEX_FILENAME} has no frame with role='query'")
    with tqdm(total=1.0, desc=f"{directory.name}: map", bar_format="{l_bar}{bar}| {elapsed}") as bar:
        built_map = build_map(images.survey, encoder_folder, lambda fraction: bar.update(fraction - bar.n))
    memory = load_place_memory(built_map, encoder_folder)
    for query in tqdm(images.queries, desc=directory.name, unit="query"):
        picture = images.read_query(query)
        yield from score_localization(memory, images.survey, picture, query.pose)
        yield from score_frame_pairs(pose_model, images.survey, picture, query.pose, rng)


def score_localization(
    memory: PlaceMemory, survey: Recording, query: Picture, true_pose: Pose
) -> Iterator[Outcome]:
    """Yield `located` and `mislocated`, if a survey frame is within LOOSE_TOLERANCE of `true_pose`."""
    if any(LOOSE_TOLERANCE.is_satisfied(pose, true_pose) for pose in survey.poses):
        estimate = memory.locate(query)
        is_correct = estimate is not None and TIGHT_TOLERANCE.is_satisfied(estimate.pose, true_pose)
        yield "located", is_correct
        yield "mislocated", estimate is not None and not is_correct


def score_frame_pairs(
    pose_model: RelativePoseModel,
    survey: Recording,
    query: Picture,
    true_pose: Pose,
    rng: np.random.Generator,
) -> Iterator[Outcome]:
    """Yield the metrics that compare single survey frames with `query`, without a map."""
    goal = pose_model.describe_goal(query)
    estimator = None if is_blank(query.image) else RelativePoseEstimator(pose_model, query)

    def is_accepted(index: int) -> bool:
        return estimator is not None and estimator.matches_goal(*_get_frame(survey, index))

    def estimate_likelihood(index: int) -> PoseLikelihood:
        return pose_model.estimate_likelihood(*_get_frame(survey, index), goal)

    distances = np.array([pose.distance_to(true_pose) for pose in survey.poses])
    is_pair, is_arrival = (
        np.array([tolerance.is_satisfied(pose, true_pose) for pose in survey.poses])
        for tolerance in (PAIR_TOLERANCE, ARRIVAL_TOLERANCE)
    )
    pairs = rng.permutation(np.flatnonzero(is_pair & (distances >= MIN_PAIR_DISTANCE))).tolist()
    for index in pairs[:PAIRS_PER_QUERY]:
        estimated_pose = survey.poses[index].compose(estimate_likelihood(index).find_best_pose())
        yield "relative_pose", TIGHT_TOLERANCE.is_satisfied(estimated_pose, true_pose)
    if is_arrival.any():  # One pair for each query, with its nearest frame.
        yield "arrival_accepted", is_accepted(int(np.where(is_arrival, distances, np.inf).argmin()))
    far_indices = rng.permutation(np.flatnonzero(distances > MIN_NEGATIVE_DISTANCE))
    negatives = far_indices[:NEGATIVES_PER_QUERY].tolist()
    if scores := [estimate_likelihood(index).compute_identity_log_ratio() for index in negatives]:
        yield "wrong_place_accepted", is_accepted(negatives[np.argmax(scores)])


def _get_frame(survey: Recording, index: int) -> tuple[Picture, Scan | None]:
    """Return frame `index` as the robot would observe it, with its camera mount and its scan."""
    mount = survey.mount or CameraMount(z=survey.camera.mount_height)
    if survey.mount_offsets is not None:
        pitch, roll, z = (survey.mount_offsets[index] + (mount.pitch, mount.roll, mount.z)).tolist()
        mount = mount._replace(pitch=pitch, roll=roll, z=z)
    picture = Picture(survey.frames[int(index)], survey.camera.vertical_fov_deg, mount)
    return picture, survey.scans[index] if survey.scans else None


def summarize_outcomes(outcomes: list[Outcome]) -> dict[str, Any]:
    """Return each metric's rate and interval, with its numerator `_count` and denominator `_total`."""
    metrics: dict[str, Any] = {}
    for metric_name in METRIC_NAMES:
        samples = [bool(value) for name, value in outcomes if name == metric_name]
        metrics |= compute_rate(metric_name, samples)
        metrics |= {f"{metric_name}_count": sum(samples), f"{metric_name}_total": len(samples)}
    return metrics
