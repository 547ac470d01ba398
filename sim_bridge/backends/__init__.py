"""Simulator backends, and their selection by scene name."""

from pathlib import Path

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.simulator import Simulator
from nav_rl_ros.storage.scene_set import Room, resolve_room
from sim_bridge.settings import ThorSettings

GRID_SCENE = "grid"


def open_scene(scene: str | Room, camera: Camera, thor_settings: ThorSettings | None = None) -> Simulator:
    """Create the simulator for `scene`: a built-in room, `grid`, a `.glb`, an `.h5` or `thor:FloorPlan1`."""
    room = resolve_room(scene) if isinstance(scene, str) else scene
    # Imported lazily: each backend has a large dependency of its own.
    if room.scene.startswith("thor:"):
        from sim_bridge.backends.thor import ThorSimulator

        return ThorSimulator(room.scene.removeprefix("thor:"), camera, thor_settings or ThorSettings())
    if room.scene == GRID_SCENE:
        from sim_bridge.backends.grid import GridSimulator

        return GridSimulator(camera)
    if Path(room.scene).suffix.lower() in (".h5", ".hdf5"):
        from sim_bridge.backends.recording import RecordingSimulator

        return RecordingSimulator(Path(room.scene))
    from sim_bridge.backends.mesh import MeshSimulator

    return MeshSimulator(room, camera)
