"""nav-rl map"""

import tempfile
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from nav_rl_ros.cli.options import add_settings_options
from nav_rl_ros.cli.robot import robot_option
from nav_rl_ros.core.errors import MapError, SceneError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.recording import Recording, read_recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.storage.atomic import check_overwrite_allowed
from nav_rl_ros.storage.map_file import write_map
from nav_rl_ros.storage.posed_images import INDEX_FILENAME, read_posed_images

BAG_INDEX_FILENAME = "metadata.yaml"
BAG_FILE_SUFFIXES = (".bag", ".db3", ".mcap")
# The upper bounds of SurveySettings, so that a bag is truncated only if it must be.
BAG_MAX_RADIUS, BAG_MAX_MINUTES = 25.0, 240.0
PROGRESS_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@click.group()
def command() -> None:
    """Build a map, for `nav-rl locate` and `nav-rl policy --map`."""


@command.command("build")
@click.argument("source", type=expand_user)
@click.option("--out", "output_path", type=expand_user, required=True, metavar="MAP", help="File to write.")
@click.option("--overwrite", is_flag=True, help="Overwrite the --out file if it exists.")
@robot_option
@add_settings_options(ModelSettings, "encoder_folder")
def build_map_file(
    source: Path, output_path: Path, overwrite: bool, robot: RobotSettings, **options: Any
) -> None:
    """Build a map from SOURCE: a survey recording, a rosbag, or a directory of posed images.

    --robot gives the topics and the sensor mounts of a rosbag.
    """
    from nav_rl_ros.vision.map_builder import build_map

    if not source.exists():
        raise SceneError(f"SOURCE {source} does not exist")
    _check_output_path(output_path, source, overwrite)
    recording = _read_source(source, robot)
    with tqdm(desc="Building the map", total=1.0, bar_format=PROGRESS_BAR_FORMAT) as progress_bar:
        built_map = build_map(
            recording,
            options["encoder_folder"] or "",
            lambda fraction: progress_bar.update(fraction - progress_bar.n),
        )
    write_map(output_path, built_map)
    click.echo(f"Wrote a map of {len(recording.frames)} keyframes to {output_path}")


def _check_output_path(output_path: Path, source: Path, overwrite: bool) -> None:
    if output_path.is_dir():
        raise MapError(f"--out={output_path} is a directory; expected the path of a file")
    if output_path.exists() and output_path.samefile(source):
        raise MapError(f"--out={output_path} is the same file as SOURCE; choose another name")
    check_overwrite_allowed(output_path, overwrite)
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output_path.parent).close()
    except OSError as error:
        raise MapError(f"can't write {output_path}: {error}") from error


def _read_source(source: Path, robot_settings: RobotSettings) -> Recording:
    if (source / INDEX_FILENAME).exists():
        return read_posed_images(source).survey
    if (source / BAG_INDEX_FILENAME).exists() or source.suffix in BAG_FILE_SUFFIXES:
        return _read_bag(source, robot_settings)
    if source.is_dir():
        raise SceneError(
            f"SOURCE {source} contains neither {INDEX_FILENAME} (posed images) "
            f"nor {BAG_INDEX_FILENAME} (a rosbag)"
        )
    recording = read_recording(source)
    if recording.transitions is not None:
        raise SceneError(f"SOURCE {source} is a lattice recording; expected one from `nav-rl survey`")
    return recording


def _read_bag(path: Path, robot_settings: RobotSettings) -> Recording:
    from nav_rl_ros.navigation.survey import Survey, SurveySettings
    from nav_rl_ros.ros.bags import map_from_bag

    survey = Survey(robot_settings, SurveySettings(max_radius=BAG_MAX_RADIUS, max_minutes=BAG_MAX_MINUTES))
    with tqdm(desc="Reading the bag", unit=" frames") as progress_bar:
        is_complete = map_from_bag(
            path, survey, lambda _: progress_bar.update(survey.frame_count - progress_bar.n)
        )
    if not is_complete:
        click.echo(f"Only the first {BAG_MAX_MINUTES:g} minutes of the bag are used.", err=True)
    return survey.build_recording()
