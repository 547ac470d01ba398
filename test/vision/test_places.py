import math
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from safetensors.numpy import load, save

from nav_rl_ros.core.camera import Camera, CameraMount, Picture
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import Recording
from nav_rl_ros.mapping.free_space_prior import FreeSpacePrior
from nav_rl_ros.perception.camera_geometry import get_rotation_matrices, project_points, unproject_points
from nav_rl_ros.vision.map_builder import build_map, load_place_memory
from nav_rl_ros.vision.places import PlaceMemory
from nav_rl_ros.vision.places.pose_search import PoseCandidate, PoseSearch
from nav_rl_ros.vision.places.settings import LocalizerSettings
from sim_bridge.hardware.base import open_base

CAMERA = Camera(320, 240, 60, 1.0)
VIEWPOINTS = [(-0.3, -0.3), (0.3, -0.3), (0.3, 0.3), (-0.3, 0.3), (0, 0)]
# The recording camera is mounted ahead of the base origin. The recording does not contain this offset.
CAMERA_OFFSET = Pose(0.08, 0)


@pytest.fixture(scope="module")
def base():
    return open_base("living_room", CAMERA, 0)


@pytest.fixture(scope="module")
def recording(base):
    rng = np.random.default_rng(0)
    poses = [
        base.pose.compose(Pose(x, y, math.radians(30 * heading_index + 6 * viewpoint_index)))
        for viewpoint_index, (x, y) in enumerate(VIEWPOINTS)
        for heading_index in range(12)
    ]
    frames = [base.capture_image(pose.compose(CAMERA_OFFSET)) for pose in poses]
    return Recording(CAMERA, frames, [pose.compose(Pose(*rng.normal(0, 0.008, 3))) for pose in poses])


@pytest.fixture(scope="module")
def visual_map(recording):
    return load_place_memory(build_map(recording))


def sample_nearby_poses(base, count=10):
    rng = np.random.default_rng(1)
    return [
        base.pose.compose(Pose(*rng.uniform(-0.35, 0.35, 2), index * math.tau / count))
        for index in range(count)
    ]


def capture_picture(base, pose, camera=CAMERA):
    return Picture(base.capture_image(pose.compose(CAMERA_OFFSET), camera), camera.vertical_fov_deg)


def is_within_tolerance(estimate, pose, max_distance, max_angle_deg):
    return (
        bool(estimate)
        and estimate.pose.distance_to(pose) < max_distance
        and estimate.pose.angle_to(pose) < math.radians(max_angle_deg)
    )


def test_project_points_inverts_unproject_points():
    rng = np.random.default_rng(0)
    camera_poses, image_points = rng.normal(0, 0.5, (2, 3, 7)), rng.uniform(-0.7, 0.7, (2, 3, 5, 2))
    assert project_points(
        camera_poses, camera_poses[..., None, :3] + 2 * unproject_points(camera_poses, image_points)
    ) == pytest.approx(image_points)
    assert get_rotation_matrices(np.zeros(7)).tolist() == [[0, -1, 0], [0, 0, -1], [1, 0, 0]]


def test_build_estimates_camera_extrinsics(visual_map):
    assert visual_map.extrinsics[:3] == pytest.approx(
        [CAMERA_OFFSET.x, CAMERA_OFFSET.y, CAMERA.mount_height], abs=0.025
    )


def test_locate_localizes_robot_camera_images(base, visual_map):
    assert (
        sum(
            is_within_tolerance(visual_map.locate(capture_picture(base, pose)), pose, 0.2, 6)
            for pose in sample_nearby_poses(base)
        )
        >= 9
    )


@pytest.mark.parametrize(
    ("camera", "has_known_fov"),
    [
        (Camera(640, 480, 52, 1.35), True),
        (Camera(480, 640, 70, 1.2), True),
        (Camera(640, 480, 52, 1.2), False),
    ],
    ids=["landscape", "portrait", "no EXIF"],
)
def test_locate_localizes_phone_images(base, visual_map, camera, has_known_fov):
    localized_count = 0
    for pose in sample_nearby_poses(base, 6):
        picture = capture_picture(base, pose._replace(pitch=0.08), camera)
        localized_count += is_within_tolerance(
            visual_map.locate(picture if has_known_fov else Picture(picture.image)), pose, 0.6, 15
        )
    assert localized_count >= 5


@pytest.mark.parametrize("has_mount", [True, False], ids=["known pitch", "unknown pitch"])
def test_locate_localizes_pitched_robot_camera(base, visual_map, has_mount):
    mount = CameraMount(z=CAMERA.mount_height, pitch=0.4)
    localized_count = 0
    for pose in sample_nearby_poses(base, 4):
        picture = capture_picture(base, pose._replace(pitch=mount.pitch))
        estimate = visual_map.locate(replace(picture, mount=mount if has_mount else None))
        localized_count += is_within_tolerance(estimate, pose, 0.4, 12)
    assert localized_count >= 3


def test_locate_converts_to_base_pose_of_robot_mount(base, visual_map):
    mount = CameraMount(x=0.3, y=-0.2, z=CAMERA.mount_height, yaw=0.5)
    camera_pose = sample_nearby_poses(base)[0]
    picture = Picture(base.capture_image(camera_pose), CAMERA.vertical_fov_deg)
    expected = camera_pose.compose(Pose().relative_to(Pose(mount.x, mount.y, mount.yaw)))
    assert is_within_tolerance(visual_map.locate(picture, robot_mount=mount), expected, 0.1, 4)
    assert is_within_tolerance(visual_map.locate(replace(picture, mount=mount)), expected, 0.1, 4)


def test_agreement_uses_picture_mount(base, visual_map):
    mount = CameraMount(z=CAMERA.mount_height, pitch=0.4)
    for pose in sample_nearby_poses(base, 3):
        picture = capture_picture(base, pose._replace(pitch=mount.pitch))
        true_score, wrong_score = visual_map.agreement(
            replace(picture, mount=mount), [pose, pose.compose(Pose(yaw=math.pi))]
        )
        assert true_score > max(0.3, wrong_score, visual_map.agreement(picture, [pose])[0])


def test_nominal_mount_takes_calibrated_values_after_serialization(base, visual_map):
    mount = CameraMount(x=0.5, z=CAMERA.mount_height)  # the calibrated x is CAMERA_OFFSET.x
    arrays = replace(visual_map, nominal_mount=mount).to_arrays()
    picture = capture_picture(base, base.pose)
    estimate = PlaceMemory.from_arrays(arrays, visual_map.encoder).locate(picture, robot_mount=mount)
    assert estimate == visual_map.locate(picture)


def test_locate_rejects_images_of_another_scene(visual_map):
    other_base = open_base("bedroom", CAMERA, 0)
    assert (
        sum(
            visual_map.locate(capture_picture(other_base, pose)) is None
            for pose in sample_nearby_poses(other_base)
        )
        >= 9
    )


def test_confidence_threshold_rises_with_match_count_and_falls_with_height_offset():
    def compute_confidence(match_count, height):
        search = PoseSearch(
            None,
            None,
            None,
            SimpleNamespace(keypoint_indices=np.arange(match_count)),
            None,
            LocalizerSettings(),
        )
        return search.compute_confidence(PoseCandidate(np.array([0, 0, height, 0, 0, 0, 0]), 0.8), 0.25)

    assert compute_confidence(250, 0.25) < 0.5 < compute_confidence(50, 0.25) < compute_confidence(250, 1.25)


@pytest.mark.parametrize("fov", [None, 2, 150])
def test_locate_rejects_blank_and_noise_images(visual_map, fov):
    noise = np.random.default_rng(0).integers(0, 256, (20, 900, 3), np.uint8)
    for image in np.zeros((480, 640, 3), np.uint8), np.full((1, 1, 3), 200, np.uint8), noise:
        assert visual_map.locate(Picture(image, fov)) is None


@pytest.mark.parametrize(
    ("size", "fov"), [((20000, 4), None), ((640, 480), 175)], ids=["extreme aspect ratio", "extreme FOV"]
)
def test_locate_rejects_excessive_fov_without_large_allocation(base, visual_map, size, fov):
    picture = Picture(cv2.resize(capture_picture(base, base.pose).image, size), fov)
    tracemalloc.start()
    try:
        assert visual_map.locate(picture) is None
        assert tracemalloc.get_traced_memory()[1] < 50 * 10**6
    finally:
        tracemalloc.stop()


def test_locate_rejects_pose_far_from_free_space(base, visual_map):
    picture = capture_picture(base, base.pose)
    assert visual_map.locate(picture)
    assert (
        replace(visual_map, free_space=FreeSpacePrior(visual_map.free_space.points + 2)).locate(picture)
        is None
    )


def test_agreement_is_highest_at_true_pose(base, visual_map):
    for pose in sample_nearby_poses(base, 5):
        wrong_poses = [pose.compose(Pose(yaw=yaw)) for yaw in (0.5, math.pi / 2, math.pi)]
        true_score, *wrong_scores = visual_map.agreement(capture_picture(base, pose), [pose, *wrong_poses])
        assert true_score > max(0.3, *wrong_scores)


def test_locate_is_unchanged_after_serialization(base, visual_map):
    arrays, picture = load(save(visual_map.to_arrays())), capture_picture(base, base.pose)
    assert PlaceMemory.from_arrays(arrays, visual_map.encoder).locate(picture) == visual_map.locate(picture)


@pytest.mark.parametrize("frame_count", [1, 3])
def test_locate_returns_none_for_map_without_landmarks(base, visual_map, frame_count):
    black_recording = Recording(
        CAMERA, [np.zeros((240, 320, 3), np.uint8)] * frame_count, [Pose(x) for x in range(frame_count)]
    )
    assert (
        PlaceMemory.build(black_recording, visual_map.encoder).locate(capture_picture(base, base.pose))
        is None
    )
