"""The registry of benchmark groups, and result formatting."""

import dataclasses
import importlib.util
import pkgutil
from collections.abc import Sequence
from typing import Any

from nav_rl_ros.bench.result import BenchmarkResult
from nav_rl_ros.core.errors import NavError

# Values are "module:function" strings, so that only the selected groups are imported.
BENCHMARK_GROUPS = {
    "default": "decisions:measure_default_model",
    "published": "decisions:measure_zhu2017",
    "a3c": "training:measure_a3c",
    "dqn": "training:measure_dqn",
    "topics": "topics:measure_topic_throughput",
    "policy-node": "policy_node:measure_policy_node",
}
SB3_GROUPS = ("a3c", "dqn")


def check_baselines_installed(groups: Sequence[str]) -> None:
    if set(groups) & set(SB3_GROUPS) and not importlib.util.find_spec("stable_baselines3"):
        raise NavError(
            "the a3c and dqn benchmarks require Stable-Baselines3: `pip install stable-baselines3`, "
            "run `make bench`, or select other benchmarks with --only"
        )


def run_benchmark_group(group: str) -> list[BenchmarkResult]:
    return pkgutil.resolve_name(f"{__package__}.{BENCHMARK_GROUPS[group]}")()


def serialize_result(result: BenchmarkResult) -> dict[str, Any]:
    return {"name": result.name, "ratio": result.ratio, "met": result.met} | dataclasses.asdict(result)


def format_table(results: Sequence[BenchmarkResult]) -> str:
    rows = [("", "measured", "baseline", "ratio", "target", "", "against")]
    for result in results:
        measured, baseline = (
            f"{value:,.{1 if value < 100 else 0}f} {result.unit}"
            for value in (result.measured, result.baseline)
        )
        ratios = f"{result.ratio:.2f}x", f"{result.target:g}x"
        rows.append(
            (result.name, measured, baseline, *ratios, "met" if result.met else "MISSED", result.against)
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map("{:{}{}}".format, row, "<>>>><<", widths)).rstrip() for row in rows)
