"""nav-rl locate"""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nav_rl_ros.cli.options import add_settings_options
from nav_rl_ros.core.errors import MapError, NavError, PictureError
from nav_rl_ros.core.map import Map
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.storage.images import PLAUSIBLE_FOV_DEG, read_image
from nav_rl_ros.storage.map_file import read_map
from nav_rl_ros.storage.model import find_model, load_model


@click.command()
@click.argument("photo", type=click.Path(path_type=Path))
@click.option(
    "--map",
    "map_name",
    required=True,
    metavar="MAP",
    help="A map file, or a surveyed model's directory or name.",
)
@click.option(
    "--json", "prints_json", is_flag=True, help="Print found, x, y, yaw (radians) and confidence as JSON."
)
@click.option(
    "--vertical-fov-deg",
    type=float,
    help="Vertical field of view of PHOTO, in degrees. By default it is read from EXIF, or else estimated.",
)
@add_settings_options(ModelSettings, "encoder_folder")
def command(
    photo: Path, map_name: str, prints_json: bool, vertical_fov_deg: float | None, **options: Any
) -> None:
    """Print the pose in MAP from which PHOTO was taken. Exits 0 only if it is found. Needs no robot."""
    from nav_rl_ros.vision.map_builder import load_place_memory

    picture = read_image(photo)
    if vertical_fov_deg is not None:
        min_fov_deg, max_fov_deg = PLAUSIBLE_FOV_DEG
        if not min_fov_deg <= vertical_fov_deg <= max_fov_deg:
            raise PictureError(
                f"--vertical-fov-deg={vertical_fov_deg:g} is outside the range "
                f"[{min_fov_deg:g}, {max_fov_deg:g}]"
            )
        picture = replace(picture, vertical_fov_deg=vertical_fov_deg)
    estimate = load_place_memory(_load_map(map_name), options["encoder_folder"] or "").locate(picture)
    if estimate is None:
        if prints_json:
            click.echo(json.dumps({"found": False, "x": None, "y": None, "yaw": None, "confidence": 0.0}))
        raise NavError(f"{photo} was not found in the map {map_name}")
    x, y, yaw, confidence = map(float, (*estimate.pose[:3], estimate.confidence))
    if prints_json:
        click.echo(json.dumps({"found": True, "x": x, "y": y, "yaw": yaw, "confidence": confidence}))
    else:
        click.echo(
            f"x={x:z.2f} m, y={y:z.2f} m, yaw={math.degrees(yaw):z.1f} degrees, confidence={confidence:.2f}"
        )


def _load_map(name: str) -> Map:
    if expand_user(name).is_file():
        return read_map(Path(name))
    try:
        find_model(name)
    except NavError as error:
        raise MapError(f"--map={name} is neither a map file nor a model") from error
    if (model_map := load_model(name).map) is None:
        raise MapError(f"--map={name} is a model without a map; expected a surveyed model or a map file")
    return model_map
