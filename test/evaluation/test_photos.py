import json
import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from nav_rl_ros.cli.evaluate import command
from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.evaluation.photos import score_localization
from nav_rl_ros.networks.pose_likelihood import COMPONENT_COUNT, PoseLikelihood
from sim_bridge.hardware.base import open_base

CAMERA = Camera(320, 240, 60.0, 1.0)


def write_image_set(directory):
    """Write 12 survey frames along a 2.2 m line, and queries beside its middle and facing away."""
    base = open_base("living_room", CAMERA, 0)
    poses = [base.pose.compose(Pose(0.0, 0.2 * index - 1.1)) for index in range(12)]
    poses += [poses[6].compose(Pose(0.02, 0.04, 0.03)), poses[0].compose(Pose(yaw=math.pi))]
    directory.mkdir()
    frames = []
    for index, pose in enumerate(poses):
        cv2.imwrite(str(directory / f"{index}.jpg"), base.capture_image(pose)[..., ::-1])
        role = "survey" if index < 12 else "query"
        frames.append(
            {"image": f"{index}.jpg", "role": role, "x": pose.x, "y": pose.y, "z": 1, "yaw": pose.yaw}
        )
    focal_length = CAMERA.focal_length
    intrinsics = {
        "width": 320,
        "height": 240,
        "fx": focal_length,
        "fy": focal_length,
        "cx": 159.5,
        "cy": 119.5,
    }
    (directory / "poses.json").write_text(json.dumps({"intrinsics": intrinsics, "frames": frames}))


def test_photos_protocol_reports_each_metric_for_eligible_queries(tmp_path):
    write_image_set(tmp_path / "rendered")
    arguments = ["--protocol=photos", f"--images={tmp_path}", "--json"]
    metrics = json.loads(CliRunner().invoke(command, arguments, catch_exceptions=False).stdout)
    expected_counts = {
        "located": (1, 1),
        "mislocated": (0, 1),
        "arrival_accepted": (1, 1),
        "wrong_place_accepted": (0, 1),
    }
    assert {
        name: (metrics[f"{name}_count"], metrics[f"{name}_total"]) for name in expected_counts
    } == expected_counts
    assert metrics["relative_pose_total"] == 3
    assert metrics["relative_pose"] > 0.5
    assert metrics["by_set"]["rendered"].items() <= metrics.items()


@pytest.mark.parametrize(
    ("estimated_pose", "expected"),
    [(Pose(0.4), [True, False]), (Pose(0.6), [False, True]), (None, [False, False])],
)
def test_score_localization_separates_wrong_from_missing_estimates(estimated_pose, expected):
    memory = SimpleNamespace(locate=lambda _: estimated_pose and SimpleNamespace(pose=estimated_pose))
    outcomes = dict(score_localization(memory, SimpleNamespace(poses=[Pose(0.9)]), None, Pose()))
    assert [outcomes["located"], outcomes["mislocated"]] == expected


def test_find_best_pose_returns_center_of_strongest_component():
    centers = np.arange(COMPONENT_COUNT)[:, None] * np.array([1.0, -0.5, 0.1])
    factors = 4 * np.concatenate([np.tile(np.eye(3), (COMPONENT_COUNT, 1, 1)), -centers[..., None]], axis=2)
    likelihood = PoseLikelihood(np.zeros((1, 1)), np.array([[1.0, 2, 5, 3]]), np.zeros((1, 3)), factors[None])
    assert likelihood.find_best_pose()[:3] == pytest.approx((2, -1, 0.2))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--protocol=photos"], "requires --images"),
        (["--protocol=photos", "--images=missing"], "has no poses.json"),
        (
            ["--protocol=photos", "--images=.", "--sensors=depth"],
            "--sensors requires --protocol robot or unseen",
        ),
        (["--images=."], "--images requires --protocol photos"),
    ],
)
def test_evaluate_command_rejects_invalid_photos_options(arguments, expected_message):
    with pytest.raises(NavError, match=expected_message):
        CliRunner().invoke(command, arguments, catch_exceptions=False)
