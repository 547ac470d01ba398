"""Tests of a trainer on one host, with bridges that join and leave on another."""

import os
import re
from contextlib import ExitStack

from hosts import create_host_pair
from support import wait_until

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.nodes.processes import NAV_RL_COMMAND
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME
from sim_bridge.backends import open_scene

SCENE, FRAME_COUNT = "bathroom", 800


def test_training_survives_loss_of_only_bridge_and_finishes_on_new_bridge(tmp_path):
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    del environment["FASTRTPS_DEFAULT_PROFILES_FILE"]
    log_path, output_directory = tmp_path / "log", tmp_path / "model"
    with create_host_pair() as (trainer_host, bridge_host), ExitStack() as stack:

        def start_process(host, *command, **popen_kwargs):
            process = host.run_process(
                *NAV_RL_COMMAND, *command, "--other-hosts", env=environment, **popen_kwargs
            )
            return stack.enter_context(process)

        def join_bridge(*options):
            return start_process(bridge_host, "sim", "--join", "--scene=grid", *options)

        def search_log(pattern):
            assert trainer.poll() is None, log_path.read_text()
            return re.search(pattern, log_path.read_text())

        options = (
            f"--scene={SCENE}",
            f"--frames={FRAME_COUNT}",
            "--encoder-grid=2",
            "--checkpoint-seconds=1",
        )
        train_arguments = ("train", "--attach", f"--out={output_directory}", *options)
        trainer = start_process(
            trainer_host, *train_arguments, stderr=stack.enter_context(log_path.open("w"))
        )
        join_bridge("--vertical-fov-deg=60")
        wait_until(lambda: search_log("was rejected: its camera is Camera"), 200)
        first_bridge = join_bridge()  # one simulator, shared by two workers and four episodes
        wait_until(lambda: search_log("joined") and (output_directory / CHECKPOINT_FILENAME).exists(), 200)
        first_bridge.kill()
        wait_until(lambda: search_log("timed out; waiting for a simulator"))
        join_bridge("--simulators=4")
        assert trainer.wait(200) == 0, log_path.read_text()
        assert (
            FRAME_COUNT * 1000
            < trainer_host.get_received_bytes()
            < FRAME_COUNT * 3 * Camera.width * Camera.height / 4
        )
    model, lattice = load_model(output_directory), open_scene(SCENE, Camera()).lattice
    assert FRAME_COUNT - 20 <= model.config.training_frames <= FRAME_COUNT
    assert {Pose(*pose).key for pose in model.map_data["poses"]} == {pose.key for pose in lattice.poses}
