"""Aggregates the episode rows of the robot and unseen protocols."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.conditions import CONDITIONS
from nav_rl_ros.evaluation.metrics import compute_mean, compute_rate, compute_spl
from nav_rl_ros.evaluation.robot import PreparationStats

PRECISE_ARRIVAL_DISTANCE = 0.3  # meters


def summarize_results(
    preparation_stats: Sequence[PreparationStats], rows: list[dict[str, Any]]
) -> dict[str, Any]:
    """Aggregate `rows` by condition. The first condition is reported at the top level and by room type.

    The `all_*` metrics are pooled over conditions. `all_contacts` also includes the surveys' contacts.
    """
    rows_by_condition = {name: [row for row in rows if row["condition"] == name] for name in CONDITIONS}
    (primary_name, primary_rows), *other_conditions = [
        (name, condition_rows) for name, condition_rows in rows_by_condition.items() if condition_rows
    ]
    room_types = sorted({row["type"] for row in primary_rows} - {""})
    return {
        "condition": primary_name,
        **_compute_metrics(primary_rows),
        "all_episodes": len(rows),
        **compute_rate("all_false_arrivals", (row["false_arrival"] for row in rows)),
        **compute_rate("all_contact_rate", (row["contacts"] > 0 for row in rows)),
        "all_contacts": sum(row["contacts"] for row in rows)
        + sum(stats.survey_contact_count for stats in preparation_stats),
        "training_frames": sum(stats.training_frames for stats in preparation_stats),
        "longest_training_seconds": max(stats.training_seconds for stats in preparation_stats),
        "longest_survey_minutes": max(stats.survey_minutes for stats in preparation_stats),
        **{name: _compute_metrics(condition_rows) for name, condition_rows in other_conditions},
        "by_type": {
            room_type: _compute_metrics([row for row in primary_rows if row["type"] == room_type])
            for room_type in room_types
        },
        "targets": rows,
    }


def _compute_metrics(rows: list[dict[str, Any]]) -> dict[str, Any]:
    metrics = {
        "episodes": len(rows),
        **compute_rate("success", (row["success"] for row in rows)),
        **compute_rate("false_arrivals", (row["false_arrival"] for row in rows)),
        "contacts": sum(row["contacts"] for row in rows),
        **compute_rate("contact_rate", (row["contacts"] > 0 for row in rows)),
        "mean_seconds": compute_mean(row["seconds"] for row in rows if row["success"]),
        "mean_seconds_with_failures": compute_mean(
            row["seconds" if row["success"] else "time_limit"] for row in rows
        ),
    }
    if not CONDITIONS[rows[0]["condition"]].use_negative_room:
        metrics |= {
            "time_ratio": _compute_time_ratio([row for row in rows if row["success"]]),
            "spl": compute_mean(
                compute_spl(row["success"], row["shortest"], row["distance"]) for row in rows
            ),
            **compute_rate(
                "within_30_cm", (row["success"] and row["gap"] <= PRECISE_ARRIVAL_DISTANCE for row in rows)
            ),
            "mean_steps": compute_mean(row["steps"] for row in rows),
            "mean_distance": compute_mean(row["distance"] for row in rows),
            "mean_shortest": compute_mean(row["shortest"] for row in rows),
        }
    return metrics | {"endings": dict(Counter(row["ending"] for row in rows).most_common())}


def _compute_time_ratio(rows: list[dict[str, Any]]) -> float | None:
    """Return the total duration, over the total time for each shortest path and half a turn at top speed."""
    robot = RobotSettings()
    reference_seconds = sum(row["shortest"] / robot.max_speed + math.pi / robot.max_turn_rate for row in rows)
    return sum(row["seconds"] for row in rows) / reference_seconds if rows else None
