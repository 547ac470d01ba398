"""nav-rl demo"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.model_settings import LATTICE_DEMO_MODEL, ModelSettings
from nav_rl_ros.core.status import State, Status
from nav_rl_ros.nodes.processes import (
    check_processes_alive,
    get_namespace_args,
    make_unique_namespace,
    run_nav_rl_process,
)
from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost
from nav_rl_ros.storage.scene_set import Room
from sim_bridge.hardware.settings import HardwareSettings
from sim_bridge.settings import DEMO_SCENE

if TYPE_CHECKING:
    from nav_rl_ros.cli.ros_runner import RosRunner
    from nav_rl_ros.evaluation.reports.gif_writer import GifWriter
    from nav_rl_ros.nodes.client import NavClient

ROBOT_DEMO_MODEL = "demo_robot"
LATTICE_GOAL_COUNT = 3
MIN_SHORTEST_PATH_STEPS = 6
REAL_TIME_FACTOR = 4.0
STARTUP_TIMEOUT_S = 300.0  # The first run downloads the encoder.


@click.command()
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="demo.gif",
    help="GIF file to write.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**30), default=0, help="Random seed for the start and goal poses."
)
def command(output_path: Path, seed: int) -> None:
    """Navigate a simulated robot to several goal images, and write a GIF."""
    restrict_discovery_to_localhost()
    with ExitStack() as stack:
        namespace = make_unique_namespace()
        ros_args = [*get_namespace_args(namespace), "--log-level", "warn"]
        lattice_stack = stack.enter_context(ExitStack())
        processes = [
            lattice_stack.enter_context(run_nav_rl_process(*arguments, *ros_args))
            for arguments in (["sim"], ["policy", f"--model={LATTICE_DEMO_MODEL}"])
        ]
        click.echo("Starting the simulator and the policy node...")

        from nav_rl_ros.cli.ros_runner import RosRunner
        from nav_rl_ros.evaluation.reports.gif_writer import GifWriter
        from nav_rl_ros.nodes.client import NavClient
        from nav_rl_ros.ros.runtime import open_session

        stack.enter_context(open_session())
        gif_writer, rng = GifWriter(), np.random.default_rng(seed)
        with (
            lattice_stack,
            closing(
                NavClient(namespace, STARTUP_TIMEOUT_S, lambda: check_processes_alive(*processes))
            ) as client,
        ):
            _run_lattice_demo(client, gif_writer, rng)
        with RosRunner(
            HardwareSettings(speed=REAL_TIME_FACTOR, seed=seed), ModelSettings(model=ROBOT_DEMO_MODEL)
        ) as runner:
            _run_robot_demo(runner, gif_writer, rng)
    gif_writer.save(output_path)
    click.echo(f"Wrote {output_path}")


def _run_lattice_demo(client: "NavClient", gif_writer: "GifWriter", rng: np.random.Generator) -> None:
    from nav_rl_ros.nodes.sim_client import SimClient
    from sim_bridge.backends.mesh import MeshSimulator

    ground_truth, sim_client = (
        MeshSimulator(Room(name=DEMO_SCENE, scene=DEMO_SCENE), Camera()),
        SimClient(client),
    )
    lattice, grid = ground_truth.lattice, ground_truth.get_occupancy_grid(ground_truth.camera.mount_height)
    sim_client.start_recording()
    sim_client.set_pose(lattice.sample_pose(int(rng.integers(2**32))))
    client.wait_until_ready()
    click.echo("On the lattice, from camera frames alone:")
    for goal_index in range(1, LATTICE_GOAL_COUNT + 1):
        sim_client.clear_history()
        # Every motion is reversible, so distances to the current state equal distances from it.
        step_distances = lattice.compute_step_distances(lattice.get_state(sim_client.trajectory[-1]))
        goal_state = rng.choice(np.flatnonzero(step_distances >= MIN_SHORTEST_PATH_STEPS))
        goal_image = sim_client.capture_image(lattice.poses[goal_state])
        status = client.follow(client.set_target(Picture(goal_image)))
        sim_client.wait_for_update()
        _check_arrival(status, lattice.find_state(sim_client.trajectory[-1]) == goal_state)
        click.echo(
            f"  target {goal_index}: {status.steps} steps; "
            f"the shortest path has {step_distances[goal_state]:.0f}"
        )
        gif_writer.add_episode(
            "on the lattice", grid, sim_client.get_posed_images(), lattice.poses[goal_state], goal_image
        )


def _run_robot_demo(runner: "RosRunner", gif_writer: "GifWriter", rng: np.random.Generator) -> None:
    from nav_rl_ros.evaluation.episodes import TALL_CAMERA, EpisodeSampler
    from sim_bridge.hardware.base import open_base

    runner.start_policy()
    click.echo("As a real robot, over cmd_vel, with odometry drift and a goal image from a phone camera:")
    ground_truth = open_base(DEMO_SCENE, TALL_CAMERA, int(rng.integers(2**32)))
    sampler = EpisodeSampler(ground_truth, rng)
    episode = max(
        (sampler.sample_episode(use_phone_camera=True) for _ in range(3)),
        key=lambda candidate: candidate.geodesic_distance,
    )
    runner.sim_client.start_recording()
    result = runner.run_episode(episode)
    position_error = result.final_pose.distance_to(episode.target)
    _check_arrival(result.status, position_error < 1.0)
    click.echo(
        f"  arrived {position_error:.2f} m from the goal position, after {result.path_length:.1f} m and "
        f"{result.contact_count} contacts; the shortest path is {episode.geodesic_distance:.1f} m"
    )
    gif_writer.add_episode(
        "over cmd_vel",
        ground_truth.occupancy_grid,
        runner.sim_client.get_posed_images(),
        episode.target,
        episode.goal_image.image,
    )


def _check_arrival(status: Status, is_at_goal: bool) -> None:
    if status.state != State.ARRIVED or not is_at_goal:
        raise NavError(f"the robot did not reach the target; final status: '{status.message}'")
