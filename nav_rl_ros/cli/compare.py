"""nav-rl compare"""

import tempfile
from functools import partial
from pathlib import Path

import click

from nav_rl_ros.cli.interrupts import exit_on_signal
from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.paths import get_resource_path
from nav_rl_ros.core.settings import read_yaml
from nav_rl_ros.storage.atomic import atomic_write
from sim_bridge.backends import open_scene

FILE_PATH_TYPE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--out", "output_path", type=FILE_PATH_TYPE, required=True, help="Markdown file to write or overwrite."
)
@click.option(
    "--plan",
    "suite_path",
    type=FILE_PATH_TYPE,
    help="YAML file that defines the methods and studies.  [config/comparison.yaml]",
)
@click.option(
    "--keep",
    "cache_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Cache directory for each training run's metrics. Cached runs are not repeated.",
)
def command(output_path: Path, suite_path: Path | None, cache_directory: Path | None) -> None:
    """Train lattice methods with equal budgets, and write a Markdown report of their metrics."""
    with exit_on_signal():
        from nav_rl_ros.evaluation.comparison import ExperimentSuite, run_experiments
        from nav_rl_ros.evaluation.reports.comparison_page import render_comparison_page

    suite = ExperimentSuite.from_values(read_yaml(suite_path or get_resource_path("config/comparison.yaml")))
    # Open the output first, so that an invalid path fails before training.
    with atomic_write(output_path) as temporary_path, tempfile.TemporaryDirectory() as temporary_directory:
        results = run_experiments(
            suite, partial(open_scene, camera=Camera()), cache_directory or Path(temporary_directory)
        )
        command_line = f"nav-rl compare --out {output_path}" + (f" --plan {suite_path}" if suite_path else "")
        temporary_path.write_text(render_comparison_page(suite, results, command_line), encoding="utf-8")
    click.echo(f"Wrote {output_path}")
