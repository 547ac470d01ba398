import math

import numpy as np
import pytest
from transform_harness import OPTICAL_ROTATION, make_transform

from nav_rl_ros.core.camera import CameraMount
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.ros.static_transforms import StaticTransformBuffer

MOUNT = CameraMount(0.1, -0.05, 0.6, 0.2, 0.35, 0.03)


def resolve_mount(transforms, frame_id="camera_link", **settings):
    buffer = StaticTransformBuffer(RobotSettings(**settings))
    buffer.add_transforms(transforms)
    return buffer.resolve_camera_mount(frame_id)


def make_camera_transforms(mount=MOUNT):
    return [
        make_transform("base_link", "camera_link", mount),
        make_transform("camera_link", "camera_rgb", OPTICAL_ROTATION),
    ]


@pytest.mark.parametrize("frame_id", ["camera_link", "/camera_rgb"])
@pytest.mark.parametrize("pitch_deg", [-60, -20, 0, 25, 60])
def test_camera_mount_is_equal_for_optical_and_body_frames(frame_id, pitch_deg):
    expected = MOUNT._replace(pitch=math.radians(pitch_deg))
    resolved = resolve_mount(make_camera_transforms(expected), frame_id)
    assert resolved.mount == pytest.approx(expected)
    assert (resolved.height_source, resolved.pitch_source) == ("tf_static", "tf_static")


@pytest.mark.parametrize(
    "footprint_transform",
    [
        make_transform("base_footprint", "base_link", CameraMount(z=0.1)),
        make_transform("base_link", "base_footprint", CameraMount(z=-0.1)),
    ],
)
@pytest.mark.parametrize("base_frame", ["", "base_link"])
def test_camera_height_is_measured_from_base_footprint(footprint_transform, base_frame):
    resolved = resolve_mount([*make_camera_transforms(), footprint_transform], base_frame=base_frame)
    assert resolved.mount.z == pytest.approx(MOUNT.z + 0.1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"camera_height": 1.0}, MOUNT._replace(z=1.0)),  # equal to the default, but given
        ({"camera_pitch_deg": 0}, MOUNT._replace(pitch=0.0)),
    ],
)
def test_setting_overrides_only_its_own_value(settings, expected):
    assert resolve_mount(make_camera_transforms(), **settings).mount == pytest.approx(expected)


@pytest.mark.parametrize(
    ("transforms", "frame_id", "expected_fault"),
    [
        ([], "base_link", "is the base frame"),
        (make_camera_transforms()[1:], "camera_rgb", "tf_static"),
        (make_camera_transforms(CameraMount(z=1.5, roll=math.pi)), "camera_rgb", "degrees of roll"),
        (make_camera_transforms(CameraMount(z=np.nan)), "camera_rgb", "is invalid"),
    ],
)
def test_camera_is_level_at_default_height_without_usable_transform(transforms, frame_id, expected_fault):
    resolved = resolve_mount(transforms, frame_id)
    assert resolved.mount == CameraMount(z=1.0) and not resolved.is_known
    assert expected_fault in resolved.tf_fault


def test_placeholder_transform_does_not_put_camera_on_floor():
    resolved = resolve_mount(make_camera_transforms(CameraMount()))
    assert (resolved.mount.z, resolved.height_source) == (1.0, "default")
