"""Scene sets (room sets): JSON lists of scenes, with optional free space and fixed targets."""

import difflib
import logging
import math
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, model_validator

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.paths import expand_user, read_limited_bytes
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.settings import format_validation_error

FORMAT_VERSION = 1
MAX_SCENE_SET_MB = 64

_logger = logging.getLogger(__name__)


class Target(BaseModel, allow_inf_nan=False):
    x: float
    y: float
    yaw_deg: float

    @property
    def pose(self) -> Pose:
        return Pose(self.x, self.y, math.radians(self.yaw_deg))


class CellGraph(BaseModel, allow_inf_nan=False):
    cells: list[tuple[float, float]]
    edges: list[tuple[int, int]]


class Room(BaseModel, allow_inf_nan=False):
    name: str
    scene: str = ""  # defaults to NAME.glb in the scene set's directory
    type: str = ""
    split: str = ""
    reachable: list[tuple[float, float]] | None = None
    lattice: CellGraph | None = None
    targets: list[Target] = []

    @model_validator(mode="before")
    @classmethod
    def _warn_about_misspelled_fields(cls, fields: Any) -> Any:
        """Warn instead of raising, because scene sets may contain arbitrary metadata fields."""
        for name in fields.keys() - cls.model_fields if isinstance(fields, dict) else ():
            for suggestion in difflib.get_close_matches(
                name.lower(), cls.model_fields.keys() - fields, 1, 0.75
            ):
                _logger.warning(
                    "room %s: '%s' is ignored; did you mean '%s'?", fields.get("name"), name, suggestion
                )
        return fields


class _VersionHeader(BaseModel):
    format_version: int = FORMAT_VERSION


class _SceneSet(BaseModel):
    rooms: list[Room]


@lru_cache(maxsize=4)
def _parse_scene_set(text: str) -> list[Room]:
    if (version := _VersionHeader.model_validate_json(text).format_version) > FORMAT_VERSION:
        raise ValueError(f"its format version {version} is newer than this nav_rl_ros; upgrade")
    return _SceneSet.model_validate_json(text).rooms


def read_scene_set(path: Path, split: str = "") -> list[Room]:
    """Return the rooms in the comma-separated `split` (all if empty), with absolute scene paths."""
    try:
        listed_rooms = _parse_scene_set(read_limited_bytes(path, MAX_SCENE_SET_MB).decode("utf-8-sig"))
        rooms = [
            room.model_copy(update={"scene": _resolve_scene_path(room, path.parent)}) for room in listed_rooms
        ]
    except ValidationError as error:
        raise SceneError(f"{path} is not a room set: {format_validation_error(error)}") from error
    except (OSError, ValueError) as error:
        raise SceneError(f"can't read the room set {path}: {error}") from error
    requested_splits = {name.strip() for name in split.split(",")}
    selected_rooms = [room for room in rooms if not split or room.split in requested_splits]
    if not selected_rooms or (split and requested_splits - {room.split for room in rooms}):
        available_splits = ", ".join(sorted({room.split for room in rooms})) or "none"
        raise SceneError(f"{path} has no rooms in split '{split}'; its splits: {available_splits}")
    return selected_rooms


def _resolve_scene_path(room: Room, directory: Path) -> str:
    scene = room.scene or f"{room.name}.glb"
    return str((directory / scene).resolve()) if Path(scene).suffix else scene


def resolve_room(scene: str) -> Room:
    """Return the entry for `scene` in the rooms.json of its directory, or a Room without metadata."""
    path = expand_user(scene)
    if not path.is_file():
        return Room(name=scene, scene=scene)
    scene = str(path.resolve())
    scene_set_path = path.with_name("rooms.json")
    listed_rooms = read_scene_set(scene_set_path) if scene_set_path.is_file() else []
    return next((room for room in listed_rooms if room.scene == scene), Room(name=path.stem, scene=scene))
