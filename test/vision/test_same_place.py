import math

import cv2
import numpy as np
import pytest

from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.vision.same_place import Place, Verdict
from sim_bridge.hardware.base import open_base

CAMERA = Camera(320, 240, 60, 1.0)
PHONE_CAMERA, LOW_CAMERA = Camera(480, 360, 52, 1.25), Camera(250, 250, 60, 0.25)
ARRIVAL_ERROR = Pose(0.1, -0.1, math.radians(6))


@pytest.fixture(scope="module")
def base():
    return open_base("living_room", CAMERA, 0)


@pytest.fixture(scope="module")
def poses(base):
    return [base.pose._replace(yaw=index * math.tau / 8) for index in range(8)]


def compute_verdicts(base, poses, transform=lambda image: image, photo_camera=CAMERA, frame_camera=CAMERA):
    return [
        Place(Picture(transform(base.capture_image(pose, photo_camera)))).compare(
            Picture(base.capture_image(pose.compose(ARRIVAL_ERROR), frame_camera))
        )
        for pose in poses
    ]


def add_occluder(image):
    return cv2.ellipse(image, (130, 140), (35, 130), 0, 0, 360, (30, 40, 160), -1)


def apply_warm_lighting(image):
    gain = np.linspace(0.6, 1.2, image.shape[1])[:, None]
    return (image * gain * [1.15, 0.95, 0.65]).clip(0, 255).astype(np.uint8)


def convert_to_gray(image):
    return image.mean(axis=2, keepdims=True).repeat(3, axis=2).astype(np.uint8)


def crop_to_portrait(image):
    return image[:, 70:250]


@pytest.mark.parametrize(
    "transform", [np.copy, add_occluder, apply_warm_lighting, convert_to_gray, crop_to_portrait]
)
def test_compare_returns_same_under_image_changes(base, poses, transform):
    assert set(compute_verdicts(base, poses, transform)) == {Verdict.SAME}


def test_compare_matches_phone_image(base, poses):
    verdicts = compute_verdicts(base, poses, photo_camera=PHONE_CAMERA)
    assert Verdict.DIFFERENT not in verdicts
    assert verdicts.count(Verdict.SAME) >= 6


def test_compare_returns_different_for_permuted_colors(base, poses):
    verdicts = compute_verdicts(base, poses, lambda image: np.roll(image, 1, axis=2))
    assert verdicts.count(Verdict.DIFFERENT) >= 6


def test_compare_does_not_reject_phone_image_from_low_camera(base, poses):
    assert Verdict.DIFFERENT not in compute_verdicts(
        base, poses, photo_camera=PHONE_CAMERA, frame_camera=LOW_CAMERA
    )


@pytest.mark.parametrize("shape", [(240, 320), (1, 1), (2, 4000)])
def test_compare_returns_unsure_for_blank_image(base, shape):
    blank, frame = Picture(np.zeros((*shape, 3), np.uint8)), Picture(base.capture_image(base.pose))
    assert Place(blank).compare(frame) == Place(frame).compare(blank) == Verdict.UNSURE
