"""`nav-rl train` for lattice scenes."""

import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tqdm import tqdm

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.nodes.processes import format_cli_options
from nav_rl_ros.nodes.trainer import TrainerNode, run_bridge_process
from nav_rl_ros.perception.encoder import Encoder
from nav_rl_ros.ros.heartbeat import monitor_bridges
from nav_rl_ros.ros.scheduling import use_batch_scheduling
from nav_rl_ros.ros.simulator_pool import SimulatorPool
from nav_rl_ros.ros.topic_environment import SimulatorPoolConfig
from nav_rl_ros.storage.model import Model
from nav_rl_ros.storage.scene_set import Room
from nav_rl_ros.training.envs.environment import LocalEnvironment
from nav_rl_ros.training.runner import train
from nav_rl_ros.training.state import TrainingState
from sim_bridge.backends import GRID_SCENE, open_scene
from sim_bridge.settings import BridgeSettings


def train_on_lattice(
    node: TrainerNode, rooms: list[Room], bridge_settings: BridgeSettings, output_directory: Path
) -> Model:
    settings = node.settings
    state = TrainingState(settings.training, rooms, Encoder(settings.encoder_spec, settings.encoder_folder))
    node.get_status_message = lambda: f"{state.frame_count} of {state.frame_budget} frames"
    if settings.in_process:
        scene_factory = partial(open_scene, camera=bridge_settings.camera, thor_settings=bridge_settings)
        return train(state, partial(LocalEnvironment, scene_factory), output_directory)
    with ExitStack() as stack:
        if settings.attach:
            pool_config = _attach_to_simulators(node, state, bridge_settings)
        else:
            may_download_thor = (
                any(room.scene.startswith("thor:") for room in rooms) and not bridge_settings.thor_executable
            )
            timeout = settings.timeout + bridge_settings.thor_download_timeout * may_download_thor
            # GRID_SCENE loads instantly. reset_scene loads the training scenes, and reports their errors.
            bridge_options = format_cli_options(bridge_settings.model_copy(update={"scene": GRID_SCENE}))
            pool_config = stack.enter_context(
                run_bridge_process(
                    state.simulator_count, bridge_settings.camera_height, timeout, *bridge_options
                )
            )
        with use_batch_scheduling():
            return train(state, partial(node.create_environment, pool_config), output_directory)


def _attach_to_simulators(
    node: TrainerNode, state: TrainingState, bridge_settings: BridgeSettings
) -> SimulatorPoolConfig:
    def check_not_stopped() -> None:
        """Raise once training stops, so that workers blocked on a simulator do not delay Ctrl-C."""
        if state.stop_event.is_set():
            raise NavError("training has stopped")

    log = partial(tqdm.write, file=sys.stderr)
    log(f"Waiting for simulators in the namespace {node.get_namespace()}")
    pool = SimulatorPool(state.simulator_count, log)
    monitor_bridges(node, pool, bridge_settings.camera)
    return SimulatorPoolConfig(
        pool,
        bridge_settings.camera_height,
        node.settings.timeout,
        check_not_stopped,
        bridge_settings.other_hosts,
    )
