"""The visual map of a surveyed scene, and hierarchical localization in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nav_rl_ros.core.camera import CameraMount, Picture
from nav_rl_ros.core.encoder_spec import DEFAULT_ENCODER
from nav_rl_ros.core.errors import ModelError
from nav_rl_ros.core.pose import Pose, wrap_angle
from nav_rl_ros.core.recording import Recording
from nav_rl_ros.mapping.dense_features import (
    DenseFeatureDatabase,
    PCAWhitening,
    quantize_features,
)
from nav_rl_ros.mapping.free_space_prior import FreeSpacePrior
from nav_rl_ros.mapping.landmarks import Landmarks, reconstruct_landmarks
from nav_rl_ros.perception.camera_geometry import (
    PITCH,
    PLANAR_INDICES,
    ROLL,
    ZOOM,
    Z,
    apply_extrinsics,
    get_rotation_matrices,
)
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.perception.image_checks import SAME_CAMERA_TOLERANCE, get_half_fov_tangent, is_blank
from nav_rl_ros.perception.keypoints import detect_keypoints
from nav_rl_ros.vision.places.absolute_pose import Matches, PosePrior, match_landmarks
from nav_rl_ros.vision.places.pose_search import PoseCandidate, PoseSearch, find_best_candidate
from nav_rl_ros.vision.places.priors import (
    make_hand_held_prior,
    make_pitch_bins,
    make_prior,
    make_survey_prior,
)
from nav_rl_ros.vision.places.query_view import QueryView, rectify_query
from nav_rl_ros.vision.places.settings import LocalizerSettings

LOCALIZATION_ENCODER = DEFAULT_ENCODER.model_copy(update={"size": 224})
WHITENING_FRAME_COUNT = 150
FEATURE_TIME_FRACTION = 0.7  # of the build time; landmark reconstruction takes the rest
MOUNT_TOLERANCE = 0.005  # meters and radians; nominal mount parameters that differ by less are equal

# The array keys are part of the model file format, and must not follow a renamed field.
_EXTRINSICS_KEY = "mount"
_NOMINAL_MOUNT_KEY = "nominal_mount"  # optional
# PlaceMemory field -> (its type, {field of that type: array key})
_COMPONENT_KEYS: dict[str, tuple[type, dict[str, str]]] = {
    "whitening": (PCAWhitening, {"mean": "palette.mean", "basis": "palette.basis"}),
    "feature_database": (
        DenseFeatureDatabase,
        {
            "quantized_features": "appearance.codes",
            "camera_poses": "appearance.views",
            "half_fov_tangent": "appearance.extent",
        },
    ),
    "landmarks": (
        Landmarks,
        {
            "points": "landmarks.points",
            "covariances": "landmarks.covariances",
            "packed_descriptors": "landmarks.codes",
            "visible_indices": "landmarks.seen",
            "frame_offsets": "landmarks.starts",
        },
    ),
    "free_space": (FreeSpacePrior, {"points": "ground.points"}),
}


class PoseEstimate(NamedTuple):
    pose: Pose  # the base pose that puts the robot's camera at the query camera's position and yaw
    confidence: float  # `LocalizerSettings.min_confidence` to 1
    height_offset: float  # query camera height minus robot camera height, in meters


@dataclass(frozen=True, eq=False)
class PlaceMemory:
    """A visual map. Every `Pose` that it takes or returns is a base pose in the survey's coordinate frame."""

    encoder: Encoder
    extrinsics: np.ndarray  # camera pose in the base frame, estimated by bundle adjustment
    whitening: PCAWhitening
    feature_database: DenseFeatureDatabase
    landmarks: Landmarks
    free_space: FreeSpacePrior
    nominal_mount: CameraMount | None = None  # the recording's mount, which `extrinsics` refines
    settings: LocalizerSettings = field(default_factory=LocalizerSettings)

    @classmethod
    def build(
        cls,
        recording: Recording,
        encoder: Encoder,
        progress: Callable[[float], object] = lambda fraction: None,
    ) -> "PlaceMemory":
        """Build the map of `recording`. `progress` is called with the completed fraction, from 0 to 1."""
        camera, frames = recording.camera, recording.frames
        sample_indices = np.random.default_rng(0).permutation(len(frames))[:WHITENING_FRAME_COUNT]
        feature_maps = {
            index: encoder.compute_feature_map(frames[index]) for index in sample_indices.tolist()
        }
        whitening = PCAWhitening.fit(feature_maps.values())
        keypoints_by_frame, quantized_features = [], []
        for index, frame in enumerate(frames):
            features = (
                feature_maps.pop(index) if index in feature_maps else encoder.compute_feature_map(frame)
            )
            keypoints_by_frame.append(detect_keypoints(frame, camera.focal_length))
            quantized_features.append(quantize_features(whitening.transform(features)))
            progress(FEATURE_TIME_FRACTION * len(quantized_features) / len(frames))
        extrinsics = np.append(recording.mount or CameraMount(z=camera.mount_height), 0.0)
        base_poses = np.pad(np.array(recording.poses, float), ((0, 0), (0, 2)))
        if recording.mount_offsets is not None:
            base_poses[:, -3:] += recording.mount_offsets
        landmarks, reconstruction = reconstruct_landmarks(keypoints_by_frame, base_poses, extrinsics)
        progress(1.0)
        database = DenseFeatureDatabase(
            np.stack(quantized_features), reconstruction.camera_poses, np.array(camera.half_fov_tangent)
        )
        free_space = FreeSpacePrior.from_recording(recording)
        return cls(
            encoder, reconstruction.extrinsics, whitening, database, landmarks, free_space, recording.mount
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {_EXTRINSICS_KEY: self.extrinsics}
        if self.nominal_mount is not None:
            arrays[_NOMINAL_MOUNT_KEY] = np.array(self.nominal_mount, float)
        for name, (_, keys) in _COMPONENT_KEYS.items():
            component = getattr(self, name)
            arrays |= {key: getattr(component, attribute) for attribute, key in keys.items()}
        return {key: np.ascontiguousarray(array) for key, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], encoder: Encoder) -> "PlaceMemory":
        components = {
            name: component_type(**{attribute: arrays[key] for attribute, key in keys.items()})
            for name, (component_type, keys) in _COMPONENT_KEYS.items()
        }
        actual_shape = encoder.compute_feature_map(np.zeros((1, 1, 3), np.uint8)).shape
        if actual_shape != (expected_shape := components["whitening"].mean.shape):
            raise ModelError(
                f"the encoder {encoder.spec.name} does not match the visual map: "
                f"its feature map has shape {actual_shape}; expected {expected_shape}"
            )
        nominal_mount = None
        if (values := arrays.get(_NOMINAL_MOUNT_KEY)) is not None:
            if values.shape != (len(CameraMount._fields),):
                raise ModelError(f"the map's '{_NOMINAL_MOUNT_KEY}' has shape {values.shape}; expected (6,)")
            nominal_mount = CameraMount(*values.tolist())
        return cls(encoder, arrays[_EXTRINSICS_KEY], **components, nominal_mount=nominal_mount)

    def locate(self, picture: Picture, robot_mount: CameraMount | None = None) -> PoseEstimate | None:
        """Estimate the pose of `picture`, from any upright camera. Return None if it is not in the map.

        `robot_mount` is the present robot's camera mount, which by default is the survey's. It is one more
        prior, and converts the result to a base pose. `picture.mount` overrides it and is the only prior.
        """
        settings, half_fov_tangent = self.settings, self._get_half_fov_tangent(picture)
        fov_ratios = half_fov_tangent / self.feature_database.half_fov_tangent
        if is_blank(picture.image) or (fov_ratios > settings.max_fov_tangent_ratio).any():
            return None
        extrinsics = self._get_extrinsics(picture.mount or robot_mount)
        if not (results := self._search_poses(picture, extrinsics)):
            return None
        search, best = max(results, key=lambda result: result[1].score)
        confidence = search.compute_confidence(best, self.extrinsics[Z])
        if (
            confidence < settings.min_confidence
            or self.free_space.compute_distance(best.camera_pose) > settings.max_free_space_distance
        ):
            return None
        base_pose = Pose(*best.camera_pose[PLANAR_INDICES]).compose(
            Pose().relative_to(Pose(*extrinsics[PLANAR_INDICES]))
        )
        pose = Pose(float(base_pose.x), float(base_pose.y), float(wrap_angle(base_pose.yaw)))
        return PoseEstimate(pose, confidence, float(best.camera_pose[Z] - extrinsics[Z]))

    def agreement(self, picture: Picture, poses: Sequence[Pose]) -> np.ndarray:
        """Score `poses` for a `picture` from the robot's camera: about 0.55 if correct, 0.1 if incorrect.

        The camera is at `picture.mount`, or else where the survey's was.
        """
        extrinsics = self._get_extrinsics(picture.mount)
        scorer = self._rectify(picture, *self._snap_tilt(extrinsics)).scorer
        camera_poses = apply_extrinsics(np.array(poses, float).reshape(-1, len(Pose._fields)), extrinsics)
        return np.array([scorer.score_pose(camera_pose) for camera_pose in camera_poses])

    def _search_poses(
        self, picture: Picture, extrinsics: np.ndarray
    ) -> list[tuple[PoseSearch, PoseCandidate]]:
        """Search under the likely priors and, unless that is conclusive, under the best pitch bins."""
        focal_length = len(picture.image) / (2 * self._get_half_fov_tangent(picture)[1])
        keypoints = detect_keypoints(picture.image, focal_length)
        rectify = cache(partial(self._rectify, picture))

        @cache
        def match_view(pitch: float, roll: float, frame_count: int) -> tuple[QueryView, np.ndarray, Matches]:
            view = rectify(pitch, roll)
            frame_indices = view.scorer.retrieve_frames(frame_count)
            matches = match_landmarks(keypoints, self.landmarks, frame_indices)
            return view, self.feature_database.camera_poses[frame_indices], matches

        def make_searches(priors: list[PosePrior], settings: LocalizerSettings) -> list[PoseSearch]:
            searches = []
            for prior in priors:
                view, poses, matches = match_view(
                    *self._snap_tilt(prior.mean), settings.retrieval_frame_count
                )
                if view.overlap >= settings.min_overlap:
                    searches.append(PoseSearch(prior, view, poses, matches, self.free_space, settings))
            return searches

        likely_priors, pitch_bins = self._make_priors(picture, extrinsics)
        results = []
        if searches := make_searches(likely_priors, self.settings):
            results.append(find_best_candidate(searches, self.settings))
            if self._is_conclusive(*results[0]):
                return results
        if searches := make_searches(pitch_bins, self.settings.reduce_search_effort()):
            searches.sort(key=lambda search: -search.compute_score(search.start_poses[0]))
            # The confidence is calibrated for the matches of `retrieval_frame_count` frames.
            frame_count = self.settings.retrieval_frame_count
            searches = [
                replace(search, matches=match_view(*self._snap_tilt(search.prior.mean), frame_count)[2])
                for search in searches[: self.settings.pitch_bin_count]
            ]
            results.append(find_best_candidate(searches, self.settings))
        return results

    def _get_half_fov_tangent(self, picture: Picture) -> np.ndarray:
        return get_half_fov_tangent(picture, self.feature_database.half_fov_tangent)

    def _get_extrinsics(self, mount: CameraMount | None) -> np.ndarray:
        """Return `mount` as a camera pose. Parameters equal to the survey's take their calibrated values."""
        if mount is None:
            return self.extrinsics
        # The height in a map with no nominal mount may be a default value, so the robot is assumed the same.
        nominal_mount = CameraMount(z=mount.z) if self.nominal_mount is None else self.nominal_mount
        is_unchanged = np.isclose(mount, nominal_mount, atol=MOUNT_TOLERANCE)
        return np.append(np.where(is_unchanged, self.extrinsics[:ZOOM], mount), self.extrinsics[ZOOM])

    def _make_priors(
        self, picture: Picture, extrinsics: np.ndarray
    ) -> tuple[list[PosePrior], list[PosePrior]]:
        """Return the likely priors for `picture`, and the pitch bins. `extrinsics` is the robot's."""
        settings, database = self.settings, self.feature_database
        is_same_fov = np.allclose(
            self._get_half_fov_tangent(picture), database.half_fov_tangent, rtol=SAME_CAMERA_TOLERANCE
        )
        has_known_fov = picture.vertical_fov_deg is not None
        is_survey_mount = np.array_equal(extrinsics, self.extrinsics)
        priors = []
        if is_same_fov and (is_survey_mount or picture.mount is None):
            priors.append(make_survey_prior(self.extrinsics, database.camera_poses, settings))
        if not is_survey_mount or (picture.mount is not None and not is_same_fov):
            priors.append(
                make_prior(extrinsics, settings.mounted_camera_stds, has_known_fov or is_same_fov, settings)
            )
        if picture.mount is not None:
            return priors, []
        hand_held_prior = make_hand_held_prior(has_known_fov, settings)
        pitch_bins = make_pitch_bins(hand_held_prior, settings.hand_held_pitches, settings)
        if priors:
            pitch_bins += make_pitch_bins(priors[-1], settings.robot_pitches, settings)
        return [*priors, hand_held_prior], pitch_bins

    def _snap_tilt(self, camera_pose: np.ndarray) -> tuple[float, float]:
        """Return the pitch and roll of `camera_pose`, or the survey camera's if both are close to them."""
        tilt, survey_tilt = camera_pose[[PITCH, ROLL]], self.extrinsics[[PITCH, ROLL]]
        is_close = np.abs(tilt - survey_tilt).max() < self.settings.min_rectified_angle
        pitch, roll = (survey_tilt if is_close else tilt).tolist()
        return pitch, roll

    def _rectify(self, picture: Picture, pitch: float, roll: float) -> QueryView:
        query_pose = self.extrinsics.copy()
        query_pose[[PITCH, ROLL]] = pitch, roll
        rotation = get_rotation_matrices(query_pose) @ get_rotation_matrices(self.extrinsics).T
        half_fov_tangent = self._get_half_fov_tangent(picture)
        return rectify_query(
            picture.image, half_fov_tangent, rotation, self.encoder, self.whitening, self.feature_database
        )

    def _is_conclusive(self, search: PoseSearch, candidate: PoseCandidate) -> bool:
        return (
            candidate.inlier_score > self.settings.sufficient_inlier_score
            and search.compute_confidence(candidate, self.extrinsics[Z]) >= self.settings.min_confidence
        )
