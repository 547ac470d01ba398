"""Conversions of stored arrays from earlier format versions."""

from nav_rl_ros.storage.model_schema import Arrays

_RELATIVE_POSE_LAYERS = {
    "project": "descriptor_projection",
    "cell_bias": "patch_bias",
    "log_sharpness": "log_inverse_temperatures",
    "first": "match_projection",
    "consensus": "spatial_conv",
    "overall": "global_context",
    "expect": "flow_head",
    "second": "refine_projection",
    "shrink": "downsample",
    "gather": "flatten_projection",
    "ponder": "residual_mlp",
}
_GRID_KEYS = {"floor.blocked": "grid/blocked", "floor.grid": "grid/geometry", "hits": "grid/hits"}


def migrate_relative_pose_keys(arrays: Arrays) -> Arrays:
    """Rename the layers in a version 1 state dict of RelativePoseNetwork. Other keys are unchanged."""
    migrated = {}
    for key, array in arrays.items():
        layer, separator, parameter = key.partition(".")
        migrated[_RELATIVE_POSE_LAYERS.get(layer, layer) + separator + parameter] = array
    return migrated


def migrate_general_weights(weights: Arrays) -> Arrays:
    """Return the relative-pose network's weights in a version 1 general model, which also had an actor."""
    prefix = "sighting."
    return migrate_relative_pose_keys(
        {key.removeprefix(prefix): array for key, array in weights.items() if key.startswith(prefix)}
    )


def migrate_map_keys(arrays: Arrays) -> Arrays:
    """Rename the `memory.*` arrays of a version 1 surveyed model to the datasets of a map file."""
    return {
        _GRID_KEYS.get(key, key.replace("places.", "visual_features/", 1)): array
        for key, array in arrays.items()
    }
