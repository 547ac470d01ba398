"""Writes the lattice protocol's report as a self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import PIL.Image
from jinja2 import Environment, PackageLoader, StrictUndefined
from tqdm import tqdm

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.observation_spec import ObservationSpec
from nav_rl_ros.evaluation.lattice import summarize_results
from nav_rl_ros.evaluation.lattice_metrics import RoomResult, build_target_row
from nav_rl_ros.evaluation.reports.failure_analysis import TrainingHistory, diagnose_failures
from nav_rl_ros.evaluation.reports.figures import render_target_figure
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.model import Model

THUMBNAIL_SIZE = 160  # pixels


def write_report(
    path: Path, model_name: str, model: Model, room_results: Sequence[RoomResult], seed: int
) -> None:
    config, rows = model.config, list[dict[str, Any]]()
    assert config.kind == "lattice"
    observation_spec = ObservationSpec(config.state, config.shape.scenes)
    for room_result in tqdm(room_results, desc="Plotting", unit="room"):
        history = TrainingHistory.from_model(model, room_result)
        for target in room_result.targets:
            figure = render_target_figure(
                room_result.lattice, observation_spec, target, history, config.training_frames
            )
            scale = THUMBNAIL_SIZE / max(target.goal_image.shape)
            report_fields = {
                "failures": diagnose_failures(room_result, target, history),
                "thumbnail": _encode_data_uri(
                    cv2.resize(target.goal_image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
                ),
                "figure": _encode_data_uri(figure),
            }
            rows.append(build_target_row(room_result, target) | report_fields)
    rows.sort(key=lambda row: (row["success"], row["spl"], row["optimal_actions"]))
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    html = environment.get_template("report.html").render(
        model_name=model_name,
        config=config,
        observation_spec=observation_spec,
        seed=seed,
        metrics=summarize_results(room_results),
        rows=rows,
    )
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


def _encode_data_uri(image: Image) -> str:
    PIL.Image.fromarray(image).save(buffer := io.BytesIO(), "webp", quality=85, method=2)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
