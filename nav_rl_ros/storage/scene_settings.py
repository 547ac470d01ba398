"""Settings that select scenes."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.paths import expand_user, get_resource_path
from nav_rl_ros.core.settings import Settings
from nav_rl_ros.storage.scene_set import Room, read_scene_set, resolve_room


def _wrap_string_in_tuple(value: object) -> object:
    return (value,) if isinstance(value, str) else value


class SceneSettings(Settings):
    scene: Annotated[tuple[str, ...], BeforeValidator(_wrap_string_in_tuple)] = ()
    """A built-in room, a .glb, an .h5 recording, or thor:FloorPlan1. May be repeated."""
    rooms: str = ""
    """A room set's JSON file, or the name of a bundled one. Alternative to --scene."""
    split: str = ""
    """Comma-separated splits of the room set. Empty selects all rooms."""

    def resolve_rooms(self, default: Sequence[str] = ()) -> list[Room]:
        if (self.scene and self.rooms) or (self.split and not self.rooms):
            raise SettingsError("give either --scene, or --rooms with --split")
        if self.rooms:
            bundled_path = get_resource_path(f"config/{self.rooms}.json")
            return read_scene_set(
                bundled_path if bundled_path.is_file() else expand_user(self.rooms), self.split
            )
        if not (self.scene or default):
            raise SettingsError("give --scene or --rooms")
        return [resolve_room(scene) for scene in self.scene or default]
