"""nav-rl evaluate"""

import json
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from nav_rl_ros.cli.interrupts import exit_on_signal
from nav_rl_ros.cli.options import add_settings_options, get_overrides, pop_settings
from nav_rl_ros.core.errors import ModelError, SettingsError
from nav_rl_ros.core.model_settings import LATTICE_DEMO_MODEL
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.settings import EvaluationSettings
from sim_bridge.backends import open_scene
from sim_bridge.settings import DEMO_SCENE, ThorSettings

LATTICE_EPISODES_PER_ROOM, MIN_TOTAL_LATTICE_EPISODES = 50, 500
PROTOCOLS_BY_OPTION = {
    **dict.fromkeys(("encoder_precision", "flicker", "report", "step_limit"), ("lattice",)),
    **dict.fromkeys(("room_type", "sensors"), ("robot", "unseen")),
    **dict.fromkeys(
        ("condition", "episodes", "over_topics", "rooms", "scene", "split"), ("lattice", "robot", "unseen")
    ),
    "images": ("photos",),
    "map": ("robot",),
}


@click.command()
@add_settings_options(EvaluationSettings)
@add_settings_options(ThorSettings)
@click.option("--json", "as_json", is_flag=True, help="Print all metrics as JSON.")
def command(as_json: bool, **options: Any) -> None:
    """Evaluate a model, by default in the demo scene. A model trained in another scene needs --scene."""
    overrides = get_overrides(options)
    thor_settings = pop_settings(ThorSettings, overrides)
    if overrides.get("protocol", "lattice") == "lattice":  # The general model has no lattice motions.
        overrides.setdefault("model", LATTICE_DEMO_MODEL)
    settings = EvaluationSettings.from_values(overrides)
    for name, protocols in PROTOCOLS_BY_OPTION.items():
        if name in overrides and settings.protocol not in protocols:
            option, expected = name.replace("_", "-"), " or ".join(protocols)
            raise SettingsError(f"--{option} requires --protocol {expected}; got {settings.protocol}")
    if settings.baseline and settings.protocol != "unseen":
        raise SettingsError(f"--baseline requires --protocol unseen; got {settings.protocol}")
    if settings.report and Path(settings.report).suffix.lower() not in (".html", ".htm"):
        raise SettingsError(f"--report={settings.report} must end in .html")
    metrics: dict[str, Any] = {"protocol": settings.protocol, "seed": settings.seed}
    if settings.protocol == "photos":
        metrics |= _run_photos_protocol(settings)
    elif settings.protocol != "lattice":
        with exit_on_signal():
            from nav_rl_ros.cli.robot_protocol import run_robot_protocol

        metrics |= run_robot_protocol(settings)
    else:
        metrics |= _run_lattice_protocol(settings, thor_settings)
    click.echo(json.dumps(metrics, indent=2) if as_json else "\n".join(_format_metrics(metrics)))


def _run_photos_protocol(settings: EvaluationSettings) -> dict[str, Any]:
    if not settings.images:
        raise SettingsError("--protocol photos requires --images, a directory of posed images")
    with exit_on_signal():
        from nav_rl_ros.evaluation.photos import evaluate_photos
        from nav_rl_ros.storage.model import load_model

    model = load_model(settings.model)
    if model.config.kind != "general":
        raise ModelError(f"--model={settings.model} is a {model.config.kind} model; expected a general model")
    return evaluate_photos(expand_user(settings.images), model, settings.encoder_folder, settings.seed)


def _run_lattice_protocol(settings: EvaluationSettings, thor_settings: ThorSettings) -> dict[str, Any]:
    with exit_on_signal():
        from nav_rl_ros.evaluation.lattice import LatticeEvalConfig, evaluate_room, summarize_results
        from nav_rl_ros.navigation.factory import make_policy
        from nav_rl_ros.navigation.lattice_agent import LatticePolicy
        from nav_rl_ros.storage.model import load_model

    rooms, model = settings.resolve_rooms([DEMO_SCENE]), load_model(settings.model)
    policy = make_policy(model, settings, RobotSettings())
    if not isinstance(policy, LatticePolicy):
        raise ModelError(f"--model={settings.model} is not a lattice model; use --protocol robot or unseen")
    settings.check_default_scene(model.config.scenes, DEMO_SCENE)
    episode_count = settings.episodes or max(
        LATTICE_EPISODES_PER_ROOM, math.ceil(MIN_TOTAL_LATTICE_EPISODES / len(rooms))
    )
    eval_config, room_results = (
        LatticeEvalConfig(settings.targets, episode_count, settings.step_limit, settings.flicker),
        [],
    )
    for room_index, room in enumerate(tqdm(rooms, unit="room")):
        with closing(open_scene(room, policy.config.camera, thor_settings)) as simulator:
            room_results.append(
                evaluate_room(policy, simulator, room, eval_config, settings.seed + room_index)
            )
    if settings.report:
        from nav_rl_ros.evaluation.reports.report import write_report

        write_report(expand_user(settings.report), settings.model, model, room_results, settings.seed)
    return {"training_frames": model.config.training_frames} | summarize_results(room_results)


def _format_metrics(metrics: dict[str, Any], indent: str = "") -> Iterator[str]:
    """Yield one line per metric, omitting the per-target rows and zero `longest_*` durations."""
    for name, value in metrics.items():
        label = f"{indent}{name.replace('_', ' ')}"
        if value == {} or (name.startswith("longest_") and not value):
            continue
        if isinstance(value, dict):
            yield label
            yield from _format_metrics(value, f"{indent}  ")
        elif interval := metrics.get(f"{name}_interval"):
            yield f"{label:28}{value:.1%}  (95%: {interval[0]:.1%} to {interval[1]:.1%})"
        elif isinstance(value, float):
            yield f"{label:28}{value:.3f}"
        elif isinstance(value, int | str):
            yield f"{label:28}{value}"
