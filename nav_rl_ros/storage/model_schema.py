"""Schemas of the arrays that models and maps store. The validators raise ValueError on a mismatch."""

import numpy as np

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.map import Map
from nav_rl_ros.core.network_shape import Shape
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.core.recording import Recording, check_grid_limits

Arrays = dict[str, np.ndarray]
# Array key -> (NumPy dtype kind, shape). Dimensions with the same name must have the same size.
Schema = dict[str, tuple[str, tuple[int | str, ...]]]

_VISUAL_PREFIX = "visual_features/"
_DTYPE_KIND_NAMES = {"f": "float", "i": "signed integer", "u": "unsigned integer", "b": "boolean"}
_LATTICE_SCHEMA: Schema = {
    "features": ("f", ("views", "features")),
    "scenes": ("i", ("views",)),
    "poses": ("f", ("views", 4)),
    "visits": ("i", ("views",)),
    "episodes": ("i", ("episodes", 4)),
    "targets": ("i", ("targets",)),
}
# Fixed by format version 1: a camera pose has 7 values, a patch 40 channels, and a descriptor 64 bytes.
_MAP_SCHEMA: Schema = {
    "grid/blocked": ("b", ("length", "width")),
    "grid/geometry": ("f", (3,)),  # origin x, origin y and resolution
    "grid/hits": ("b", ("length", "width")),
    "visual_features/mount": ("f", (7,)),
    "visual_features/palette.mean": ("f", ("rows", "columns", "features")),
    "visual_features/palette.basis": ("f", ("features", 40)),
    "visual_features/appearance.codes": ("i", ("frames", "rows", "columns", 40)),
    "visual_features/appearance.views": ("f", ("frames", 7)),
    "visual_features/appearance.extent": ("f", (2,)),
    "visual_features/landmarks.points": ("f", ("landmarks", 3)),
    "visual_features/landmarks.covariances": ("f", ("landmarks", 3, 3)),
    "visual_features/landmarks.codes": ("u", ("landmarks", 64)),
    "visual_features/landmarks.seen": ("i", ("observations",)),
    "visual_features/landmarks.starts": ("i", ("frames + 1",)),
    "visual_features/ground.points": ("f", ("points", 2)),
}
_OPTIONAL_MAP_SCHEMA: Schema = {"visual_features/nominal_mount": ("f", (6,))}
# TableNetwork resizes its buffers to the loaded weights, so load_state_dict validates no shapes.
_Q_TABLE_SCHEMA: Schema = {
    "views": ("f", ("views", "features")),
    "goals": ("i", ("targets",)),
    "q": ("f", ("targets", "views", "motions")),
}
_DIMENSIONS_ALLOWING_ZERO = {"episodes", "landmarks", "observations"}


def validate_lattice_map(map_data: Arrays, shape: Shape) -> None:
    dimensions = _validate_schema(map_data, _LATTICE_SCHEMA, features=shape.features, targets=shape.targets)
    _validate_indices(map_data, "scenes", shape.scenes)
    _validate_indices(map_data, "targets", dimensions["views"])


def validate_q_table(weights: Arrays, shape: Shape) -> None:
    _validate_schema(weights, _Q_TABLE_SCHEMA, features=shape.features, motions=shape.motions)


def validate_finite(arrays: Arrays) -> None:
    for key, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"array '{key}' contains NaN or infinity")


def convert_map_to_arrays(map: Map) -> Arrays:
    return {
        "grid/blocked": map.grid.blocked,
        "grid/geometry": np.array([*map.grid.origin, map.grid.resolution], float),
        "grid/hits": map.hits,
        **{_VISUAL_PREFIX + key: array for key, array in map.visual_features.items()},
    }


def convert_arrays_to_map(
    arrays: Arrays, camera: Camera, encoder: EncoderSpec, keyframes: Recording | None
) -> Map:
    """Invert `convert_map_to_arrays`. Raise ValueError, or SceneError for a grid outside the limits."""
    validate_finite(arrays)
    frame_count = len(np.atleast_1d(arrays.get("visual_features/appearance.codes", ())))
    dimensions = _validate_schema(arrays, _MAP_SCHEMA, **{"frames + 1": frame_count + 1})
    _validate_schema(arrays, {key: rule for key, rule in _OPTIONAL_MAP_SCHEMA.items() if key in arrays})
    _validate_indices(arrays, "visual_features/landmarks.seen", dimensions["landmarks"])
    _validate_indices(arrays, "visual_features/landmarks.starts", dimensions["observations"] + 1)
    blocked, (x, y, resolution) = arrays["grid/blocked"], arrays["grid/geometry"].tolist()
    check_grid_limits(grid := OccupancyGrid(blocked, (x, y), resolution))
    if blocked.all():
        raise ValueError("array 'grid/blocked' has no free cell")
    visual_features = {
        key.removeprefix(_VISUAL_PREFIX): array
        for key, array in arrays.items()
        if key.startswith(_VISUAL_PREFIX)
    }
    return Map(camera, grid, arrays["grid/hits"], keyframes, encoder, visual_features)


def _validate_schema(arrays: Arrays, schema: Schema, **dimensions: int) -> dict[str, int]:
    """Validate `arrays` against `schema` and the known `dimensions`. Return every named dimension's size."""
    for key, (dtype_kind, shape_pattern) in schema.items():
        if (array := arrays.get(key)) is None:
            raise ValueError(f"array '{key}' is missing")
        if array.dtype.kind != dtype_kind:
            raise ValueError(
                f"array '{key}' has dtype {array.dtype}; expected {_DTYPE_KIND_NAMES[dtype_kind]}"
            )
        for dim, size in zip(shape_pattern, array.shape, strict=False):
            if isinstance(dim, str) and (size or dim in _DIMENSIONS_ALLOWING_ZERO):
                dimensions.setdefault(dim, size)
        expected_shape = tuple(
            dimensions.get(dim, dim) if isinstance(dim, str) else dim for dim in shape_pattern
        )
        if array.shape != expected_shape:
            raise ValueError(
                f"array '{key}' has shape {array.shape}; expected ({', '.join(map(str, expected_shape))})"
            )
    return dimensions


def _validate_indices(arrays: Arrays, key: str, size: int) -> None:
    if ((arrays[key] < 0) | (arrays[key] >= size)).any():
        raise ValueError(f"array '{key}' contains indices outside 0 to {size - 1}")
