"""Rates with confidence intervals, and success weighted by path length (SPL; Anderson et al. 2018)."""

from collections.abc import Iterable

import numpy as np
from scipy.stats import binomtest


def compute_rate(name: str, outcomes: Iterable[bool]) -> dict[str, object]:
    """Return the fraction of true `outcomes` as `name`, and its 95% Wilson interval as `{name}_interval`."""
    samples = list(map(bool, outcomes))
    if not samples:
        return {name: None, f"{name}_interval": None}
    interval = binomtest(sum(samples), len(samples)).proportion_ci(method="wilson")
    return {name: sum(samples) / len(samples), f"{name}_interval": [float(bound) for bound in interval]}


def compute_spl(success: bool, shortest_path_length: float, path_length: float) -> float:
    return float(success) * shortest_path_length / max(shortest_path_length, path_length)


def compute_mean(values: Iterable[float]) -> float | None:
    samples = list(values)
    return float(np.mean(samples)) if samples else None
