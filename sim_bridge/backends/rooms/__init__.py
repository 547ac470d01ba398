"""Procedurally generated furnished rooms, which require no asset files."""

import re
import zlib

import numpy as np

from nav_rl_ros.core.errors import SceneError
from sim_bridge.backends.rooms.house import build_house
from sim_bridge.backends.rooms.layouts import ROOM_LAYOUTS
from sim_bridge.backends.surface import Surface

_LAYOUTS = ROOM_LAYOUTS | {"house": build_house}
BUILT_IN_ROOMS = tuple(_LAYOUTS)
# Pretraining checkpoints store their scene list, so changing this tuple prevents them from resuming.
PRETRAINING_ROOMS = ("kitchen", "living_room", "bedroom", "bathroom", "flat")


def build_room(scene: str) -> list[Surface]:
    """Generate the surfaces of `scene`, which is NAME or NAME:SEED with NAME in BUILT_IN_ROOMS."""
    name, colon, seed = scene.partition(":")
    if colon and not re.fullmatch("[0-9]{1,18}", seed):
        raise SceneError(
            f"the seed in scene={scene!r} must be a non-negative integer of at most 18 digits, as in {name}:3"
        )
    return _LAYOUTS[name](np.random.default_rng([int(seed or 0), zlib.crc32(name.encode())]))
