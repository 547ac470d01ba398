"""Tests of the lattice protocol and its report, using Q tables with injected faults."""

import json
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from click.testing import CliRunner
from lattice_harness import GRID_ROOM, compute_metrics, evaluate_model, train_model

from nav_rl_ros.cli.evaluate import command
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.evaluation.lattice_metrics import LatticeEpisodeResult
from nav_rl_ros.evaluation.reports.failure_analysis import TrainingHistory, diagnose_failures
from nav_rl_ros.evaluation.reports.report import write_report
from nav_rl_ros.storage.model import save_model

ROTATE_LEFT_INDEX = 2


@pytest.fixture(scope="module")
def optimal_model(tmp_path_factory):
    model = train_model(
        tmp_path_factory.mktemp("optimal"), [GRID_ROOM], algo="value-iteration", state="pose", targets=3
    )
    episodes = np.array([[100, goal, 10, True] for goal in model.map_data["targets"]])
    return replace(model, map_data=model.map_data | {"episodes": episodes})


def replace_second_target_q(model, q_values):
    q_table = model.weights["q"].copy()
    q_table[1] = q_values
    return replace(model, weights=model.weights | {"q": q_table})


def inject_rotation_loop(model):
    return replace_second_target_q(model, np.eye(4)[ROTATE_LEFT_INDEX])


def get_failure_messages(model):
    result = evaluate_model(model, GRID_ROOM)
    history = TrainingHistory.from_model(model, result)
    return [" ".join(diagnose_failures(result, target, history)) for target in result.targets]


def test_episode_result_counts_collisions_and_revisits_separately():
    episode = LatticeEpisodeResult(True, 6, 2, [0, 0, 0, 1, 0, 1, 2])
    assert (episode.collision_count, episode.revisit_count, episode.spl) == (2, 2, pytest.approx(1 / 3))


def test_evaluate_room_reports_optimal_metrics_and_no_failures_for_optimal_policy(optimal_model):
    metrics = compute_metrics(optimal_model, GRID_ROOM)
    assert 1 <= metrics["steps_over_shortest"] < 1.05  # Q_EPSILON is 0.01
    assert (metrics["targets_solved"], metrics["optimal_actions"]) == (3, 1)
    assert metrics["value_bias"] == pytest.approx(0, abs=1e-5)
    assert get_failure_messages(optimal_model) == ["", "", ""]


def test_evaluate_room_counts_loops_at_step_limit_from_identical_starts(optimal_model):
    optimal_metrics = compute_metrics(optimal_model, GRID_ROOM)
    faulty_metrics = compute_metrics(inject_rotation_loop(optimal_model), GRID_ROOM)
    assert (faulty_metrics["targets_solved"], faulty_metrics["targets"][1]["mean_steps"]) == (2, 100)
    assert faulty_metrics["mean_shortest"] == optimal_metrics["mean_shortest"]
    expected_ratio = faulty_metrics["mean_steps"] / faulty_metrics["mean_shortest"]
    assert faulty_metrics["steps_over_shortest"] == pytest.approx(expected_ratio)
    assert "Loops in 10 of 10 episodes" in get_failure_messages(inject_rotation_loop(optimal_model))[1]


def test_diagnose_failures_detects_goal_confusion(optimal_model):
    messages = get_failure_messages(replace_second_target_q(optimal_model, optimal_model.weights["q"][0]))
    assert not messages[0] and "Goal confusion with the target at (4.00, -3.50, 90 deg)" in messages[1]


def test_diagnose_failures_detects_missing_goal_reward(optimal_model):
    episodes = optimal_model.map_data["episodes"].copy()
    episodes[2, 3] = False
    messages = get_failure_messages(
        replace(optimal_model, map_data=optimal_model.map_data | {"episodes": episodes})
    )
    assert messages == ["", "", "No goal reward: none of its 1 training episodes succeeded."]


def test_report_is_self_contained_escapes_names_and_sorts_worst_first(optimal_model, tmp_path):
    name, model = "<script>alert('$x^')</script>", inject_rotation_loop(optimal_model)
    result = replace(evaluate_model(model, GRID_ROOM), room=GRID_ROOM.model_copy(update={"name": name}))
    write_report(tmp_path / "report.html", name, model, [result], 0)
    html = (tmp_path / "report.html").read_text()
    assert "<script" not in html and name in unescape(html)
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:", "#targ"}
    assert html.count("<img") == 2 * 3
    assert ["Loops in" in row for row in html.split("</table>")[0].split("<tr>")[2:]] == [True, False, False]


def test_evaluate_command_writes_report_and_json_metrics(optimal_model, tmp_path):
    save_model(tmp_path, optimal_model)
    options = [f"--model={tmp_path}", "--scene=grid", "--targets=1", f"--report={tmp_path}/out.html"]
    result = CliRunner().invoke(command, [*options, "--json"], catch_exceptions=False)
    assert json.loads(result.stdout)["targets_solved"] == 1
    assert "Targets, worst first" in (tmp_path / "out.html").read_text()


def test_evaluate_command_requires_scene_for_model_of_another_scene(optimal_model, tmp_path):
    save_model(tmp_path, optimal_model)
    with pytest.raises(SettingsError, match=r"--scene or --rooms is required: .* was trained in grid"):
        CliRunner().invoke(command, [f"--model={tmp_path}"], catch_exceptions=False)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--protocol=robot", "--report=a.html"], "requires --protocol lattice"),
        (["--report=model.json"], "must end in .html"),
    ],
)
def test_evaluate_command_rejects_invalid_report_option_before_evaluation(options, expected_message):
    with pytest.raises(SettingsError, match=expected_message):
        CliRunner().invoke(command, options, catch_exceptions=False)
