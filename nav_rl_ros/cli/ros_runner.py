"""Runs episodes over ROS topics, with the hardware bridge, base driver and policy as separate processes."""

import math
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import yaml

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.simulator import FrameLighting
from nav_rl_ros.evaluation.episodes import Episode
from nav_rl_ros.evaluation.robot import EpisodeResult, PreparationStats
from nav_rl_ros.nodes.client import NavClient
from nav_rl_ros.nodes.processes import (
    check_processes_alive,
    format_cli_options,
    get_namespace_args,
    get_sim_clock_args,
    make_unique_namespace,
    run_nav_rl_process,
)
from nav_rl_ros.nodes.sim_client import SimClient
from nav_rl_ros.storage.model import CONFIG_FILENAME, load_model
from sim_bridge.hardware.settings import HardwareSettings

STARTUP_TIMEOUT_S = 120.0


class RosRunner(ExitStack):
    """Implements EpisodeRunner. Enter this context manager inside a ROS session.

    The camera pitch and the lighting are startup parameters, so the nodes restart when either changes.
    """

    def __init__(self, hardware_settings: HardwareSettings, model_settings: ModelSettings) -> None:
        super().__init__()
        self._hardware_settings, self._model_settings = hardware_settings, model_settings
        self._node_stack = self.enter_context(ExitStack())
        self._policy_hardware_settings: HardwareSettings | None = None  # None until the policy node starts
        self._episode_count = 0

    def start_policy(self, camera_pitch: float = 0.0, lighting: FrameLighting = "normal") -> None:
        """Start the robot's nodes and the policy node, unless they are running with these parameters."""
        settings = self._get_hardware_settings(camera_pitch, lighting)
        if settings != self._policy_hardware_settings:
            self._start_robot(settings)
            model_options = format_cli_options(self._model_settings)
            self._processes.append(self._start_process("policy", self._robot_option, *model_options))
            self._policy_hardware_settings = settings

    def prepare_model(self, start_pose: Pose, max_survey_minutes: float) -> PreparationStats:
        model_directory, survey_stats = Path(self._model_settings.model), (0.0, 0)
        if not (model_directory / CONFIG_FILENAME).exists():
            self._start_robot(self._get_hardware_settings(start_pose.pitch, "normal"))
            if not (recording_path := model_directory.with_name(f"{model_directory.name}.h5")).exists():
                survey_stats = self._run_survey(start_pose, max_survey_minutes, recording_path)
            encoder_option = f"--encoder-folder={self._model_settings.encoder_folder}"
            self._run_command(
                "train",
                f"--scene={recording_path}",
                f"--out={model_directory}",
                f"--seed={self._hardware_settings.seed}",
                encoder_option,
            )
        config = load_model(model_directory).config
        return PreparationStats(config.training_frames, config.training_seconds, *survey_stats)

    def run_episode(self, episode: Episode) -> EpisodeResult:
        self._episode_count += 1
        self.start_policy(episode.camera_pitch, episode.lighting)
        self.client.wait_until_ready()
        start_pose = episode.start._replace(pitch=episode.camera_pitch)
        self._set_pose(start_pose, self._hardware_settings.seed + self._episode_count)
        sim_client = self.sim_client
        start_time = sim_client.sim_time
        with sim_client.cancel_goal_after(start_time + episode.time_limit):
            status = self.client.follow(self.client.set_target(episode.goal_image))
        duration = sim_client.sim_time - start_time
        sim_client.wait_for_update()
        path_length = np.linalg.norm(np.diff(np.array(sim_client.trajectory)[:, :2], axis=0), axis=1).sum()
        return EpisodeResult(
            status, sim_client.trajectory[-1], float(path_length), sim_client.contact_count, duration
        )

    def _get_hardware_settings(self, camera_pitch: float, lighting: FrameLighting) -> HardwareSettings:
        overrides = {"camera_pitch_deg": math.degrees(camera_pitch), "lighting": lighting}
        return self._hardware_settings.model_copy(update=overrides)

    def _start_robot(self, settings: HardwareSettings) -> None:
        """Stop any running nodes, and start the hardware bridge and the base driver in a new namespace."""
        self._node_stack.close()
        self._namespace, self._policy_hardware_settings = make_unique_namespace(), None
        robot_path = Path(self._node_stack.enter_context(TemporaryDirectory()), "robot.yaml")
        robot_values = {
            "camera_height": settings.camera_height,
            "camera_pitch_deg": settings.camera_pitch_deg,
            "has_scan": settings.sensors not in ("depth", "camera"),
        }
        robot_path.write_text(yaml.safe_dump(robot_values))
        self._robot_option = f"--robot={robot_path}"
        self._processes = [
            self._start_process("sim", "--hardware", *format_cli_options(settings)),
            self._start_process("base-driver", self._robot_option),
        ]
        client = NavClient(
            self._namespace, STARTUP_TIMEOUT_S, lambda: check_processes_alive(*self._processes)
        )
        self.client = self._node_stack.enter_context(closing(client))
        self.sim_client = SimClient(client)

    def _run_survey(self, start_pose: Pose, max_minutes: float, recording_path: Path) -> tuple[float, int]:
        """Run `nav-rl survey` and return its duration in simulated minutes and its contact count."""
        self._set_pose(start_pose, self._hardware_settings.seed)
        start_time = self.sim_client.sim_time
        self._run_command(
            "survey", f"--out={recording_path}", f"--max-minutes={max_minutes}", self._robot_option
        )
        return (self.sim_client.sim_time - start_time) / 60, self.sim_client.contact_count

    def _set_pose(self, pose: Pose, seed: int) -> None:
        # The base driver advertises cmd_vel once it has discovered the base, and rejects motions until then.
        self.client.wait_until(lambda: self.client.node.count_publishers("cmd_vel") > 0, "cmd_vel")
        self.sim_client.set_pose(pose, seed)

    def _start_process(self, *arguments: str) -> subprocess.Popen[Any]:
        ros_args = [
            *get_namespace_args(self._namespace),
            *get_sim_clock_args(self._namespace),
            "--log-level",
            "warn",
        ]
        return self._node_stack.enter_context(run_nav_rl_process(*arguments, *ros_args, stdout=2))

    def _run_command(self, *arguments: str) -> None:
        process = self._start_process(*arguments)
        while process.poll() is None:
            self.sim_client.wait_for_update()
            self.sim_client.clear_history()
        if process.returncode:
            raise NavError(f"nav-rl {arguments[0]} failed with exit code {process.returncode}")
