"""nav-rl bench"""

import json
import os
import sys
from contextlib import redirect_stdout

import click
from tqdm import tqdm

from nav_rl_ros.bench.table import (
    BENCHMARK_GROUPS,
    check_baselines_installed,
    format_table,
    run_benchmark_group,
    serialize_result,
)
from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost

# The libraries read these at import time, which is after `command` has set them.
SINGLE_THREAD_CPU_ENV = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


@click.command()
@click.option(
    "--only",
    type=click.Choice(list(BENCHMARK_GROUPS)),
    multiple=True,
    help="Benchmark group to run. Repeatable.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as a JSON list.")
def command(only: tuple[str, ...], as_json: bool) -> None:
    """Run the benchmarks and their baselines with equal thread counts. A higher ratio is better.

    Takes about three minutes and needs an otherwise idle machine. A missed target is not an error.
    """
    groups = [group for group in BENCHMARK_GROUPS if group in only or not only]
    check_baselines_installed(groups)
    os.environ.update(SINGLE_THREAD_CPU_ENV)
    restrict_discovery_to_localhost()
    results = []
    try:
        with redirect_stdout(sys.stderr), tqdm(groups, unit="group") as progress_bar:
            for group in progress_bar:
                progress_bar.set_description(group)
                results += run_benchmark_group(group)
    finally:
        if results:  # Also print partial results after a failure or Ctrl-C.
            click.echo(
                json.dumps(list(map(serialize_result, results)), indent=2)
                if as_json
                else format_table(results)
            )
