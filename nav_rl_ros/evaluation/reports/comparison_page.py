"""Renders experiment results as a Markdown page, with conclusions computed from the metrics."""

import math
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from nav_rl_ros.evaluation.comparison import ExperimentResult, ExperimentSuite, Metrics
from nav_rl_ros.evaluation.metrics import compute_rate

METRIC_FORMATS = {"steps_over_shortest": "{:.2f}", "value_bias": "{:+.3f}"}
COMPARISON_LABELS = {"steps_over_shortest": ("Better", "Worse"), "value_bias": ("Lower", "Higher")}
INCONCLUSIVE_LABEL = "No clear difference"
NEAR_RANDOM_STEP_FRACTION = 0.8  # of the random policy's steps_over_shortest


def render_comparison_page(
    suite: ExperimentSuite, results: Sequence[ExperimentResult], command_line: str
) -> str:
    sections = [
        {
            "experiment": result.experiment,
            "random_policy": result.random_policy_metrics,
            "rows": [_build_method_row(method, runs) for method, runs in result.metrics_by_method.items()],
            "baseline": _format_metric(
                result.metrics_by_method[result.experiment.methods[0]], result.experiment.measure
            ),
            "methods_by_label": classify_methods(result) | _find_near_random_methods(result),
        }
        for result in results
    ]
    environment = Environment(loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True)
    environment.filters["format_options"] = _format_options
    template = environment.get_template("comparison.md")
    false_positive_rate = f"{2 / math.comb(2 * suite.seeds, suite.seeds):.0%}"
    return template.render(
        suite=suite,
        sections=sections,
        command_line=command_line,
        false_positive_rate=false_positive_rate,
        cpu_model=_get_cpu_model(),
    )


def classify_methods(result: ExperimentResult) -> dict[str, list[str]]:
    """Group methods by comparison with the first. Two differ only if their ranges over seeds are disjoint."""
    metric_name, (baseline_method, *other_methods) = result.experiment.measure, result.experiment.methods
    lower_label, higher_label = COMPARISON_LABELS[metric_name]
    methods_by_label: dict[str, list[str]] = {lower_label: [], higher_label: [], INCONCLUSIVE_LABEL: []}
    values_by_method = {
        method: [metrics[metric_name] for metrics in runs]
        for method, runs in result.metrics_by_method.items()
    }
    for method in sorted(other_methods, key=lambda name: np.mean(values_by_method[name])):
        values, baseline_values = values_by_method[method], values_by_method[baseline_method]
        if max(values) < min(baseline_values):
            label = lower_label
        elif min(values) > max(baseline_values):
            label = higher_label
        else:
            label = INCONCLUSIVE_LABEL
        methods_by_label[label].append(
            f"{method} ({_format_metric(result.metrics_by_method[method], metric_name)})"
        )
    return {label: methods for label, methods in methods_by_label.items() if methods}


def _find_near_random_methods(result: ExperimentResult) -> dict[str, list[str]]:
    """Label the methods that perform close to the random policy; differences among them are uninformative."""
    methods = [
        method
        for method, runs in result.metrics_by_method.items()
        if np.mean([metrics["steps_over_shortest"] for metrics in runs])
        > NEAR_RANDOM_STEP_FRACTION * result.random_policy_metrics["steps_over_shortest"]
    ]
    label = f"Not learned, with over {NEAR_RANDOM_STEP_FRACTION:.0%} of random motion's steps"
    return {label: methods} if methods else {}


def _format_metric(runs: list[Metrics], metric_name: str, include_range: bool = False) -> str:
    values = [metrics[metric_name] for metrics in runs]
    mean, minimum, maximum = map(
        METRIC_FORMATS[metric_name].format, (np.mean(values), min(values), max(values))
    )
    return f"{mean} ({minimum} to {maximum})" if include_range else mean


def _build_method_row(method: str, runs: list[Metrics]) -> dict[str, Any]:
    target_rows = [row for metrics in runs for row in metrics["targets"]]
    successes = [
        index < round(row["success"] * row["episodes"])
        for row in target_rows
        for index in range(row["episodes"])
    ]
    return {
        "method": method,
        **{name: _format_metric(runs, name, include_range=True) for name in METRIC_FORMATS},
        **{name: np.mean([metrics[name] for metrics in runs]) for name in ("optimal_actions", "cpu_seconds")},
        **compute_rate("arrived", successes),
        "solved": f"{sum(metrics['targets_solved'] for metrics in runs)} of {len(target_rows)}",
    }


def _format_options(settings: dict[str, Any]) -> str:
    option_values = {
        name: str(value).lower() if isinstance(value, bool) else value for name, value in settings.items()
    }
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in option_values.items())


def _get_cpu_model() -> str:
    match = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return match[1] if match else platform.machine()
