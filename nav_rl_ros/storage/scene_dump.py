"""The HDF5 datasets of scene dumps from Zhu et al. (2017) and from third-party generators.

`location` is THOR's (x, z), and `rotation` its yaw: degrees, clockwise from +z.
"""

import logging
import math
from collections.abc import Sequence

import h5py
import numpy as np

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.lattice import BLOCKED, build_reversed_graph, compute_step_distances
from nav_rl_ros.core.motion import LATTICE_MOTIONS, LATTICE_STEP, Action
from nav_rl_ros.core.pose import Pose, wrap_angle

_TOLERANCE = 0.05  # metres and radians
_QUARTER_TURN = math.pi / 2
_GOAL_BATCH_SIZE = 256
_INVERSE_ACTION_INDICES = (3, 2, 1, 0)

_logger = logging.getLogger(__name__)


def write_dump_datasets(file: h5py.File, poses: Sequence[Pose], transitions: np.ndarray) -> None:
    state_count = len(poses)
    file["location"] = np.array([(-pose.y, pose.x) for pose in poses], dtype=float)
    file["rotation"] = np.array([round(-math.degrees(pose.yaw)) % 360 for pose in poses], dtype=float)
    file["graph"] = transitions
    chunks = (min(state_count, _GOAL_BATCH_SIZE),) * 2
    distances = file.create_dataset(
        "shortest_path_distance", (state_count, state_count), "i4", chunks=chunks, compression=1
    )
    graph = build_reversed_graph(transitions)
    for batch_start in range(0, state_count, _GOAL_BATCH_SIZE):
        goals = np.arange(batch_start, min(batch_start + _GOAL_BATCH_SIZE, state_count))
        distances[:, batch_start : batch_start + len(goals)] = np.nan_to_num(
            compute_step_distances(graph, goals).T, posinf=-1
        )


def convert_dump_to_lattice(
    locations: np.ndarray, rotations: np.ndarray | None, graph: np.ndarray, name: str
) -> tuple[list[Pose], np.ndarray]:
    """Return poses and transitions in LATTICE_MOTIONS order, for any column order of `graph`."""
    # Some generators encode a collision as a self-loop.
    columns = np.where(np.arange(len(graph)) == graph.T, BLOCKED, graph.T)
    columns = columns[(columns >= 0).any(axis=1)]
    points = np.column_stack([locations[:, 1], -locations[:, 0]]).astype(float)
    step_lengths = [np.median(np.hypot(*_compute_deltas(points, column).T)) for column in columns]
    translation_columns, rotation_columns = (
        columns[np.greater(step_lengths, _TOLERANCE)],
        columns[np.less_equal(step_lengths, _TOLERANCE)],
    )
    if not len(translation_columns) or not len(rotation_columns):
        raise SceneError("'graph' needs a translation column and a rotation column")
    if abs(max(step_lengths) - LATTICE_STEP) > _TOLERANCE:
        _logger.warning("%s: step length %.3g is rescaled to %g m", name, max(step_lengths), LATTICE_STEP)
        points *= LATTICE_STEP / max(step_lengths)
    yaws = None if rotations is None else -np.radians(rotations.astype(float))
    transitions = None if yaws is None else _reorder_transitions(points, yaws, columns)
    if yaws is None or transitions is None:
        _logger.warning(
            "%s has no `rotation` consistent with its graph: "
            "the first translation column is assumed to be MOVE_AHEAD",
            name,
        )
        yaws = _infer_yaws_from_graph(points, translation_columns[0], rotation_columns[0])
        transitions = _reorder_transitions(points, yaws, columns)
    if transitions is None:
        raise SceneError("'graph' does not consist of equal steps forward and 90-degree rotations")
    return _snap_to_lattice(points, yaws), transitions


def _snap_to_lattice(points: np.ndarray, yaws: np.ndarray) -> list[Pose]:
    """Round poses to the lattice: Unity positions have about 1 mm of noise, and poses are lookup keys."""
    points = points[0].round(2) + np.rint((points - points[0]) / LATTICE_STEP) * LATTICE_STEP
    yaws = wrap_angle(np.rint(yaws / _QUARTER_TURN) * _QUARTER_TURN)
    poses = [Pose(x, y, yaw) for (x, y), yaw in zip(points.tolist(), yaws.tolist(), strict=True)]
    if len({pose.key for pose in poses}) < len(poses):
        raise SceneError(
            "several states have the same position and heading; tilted cameras are not supported"
        )
    return poses


def _compute_deltas(values: np.ndarray, column: np.ndarray) -> np.ndarray:
    return values[column[column >= 0]] - values[column >= 0]


def _reorder_transitions(points: np.ndarray, yaws: np.ndarray, columns: np.ndarray) -> np.ndarray | None:
    matched_columns = [
        next(
            (
                column
                for column in columns
                if _matches_displacement(column, Pose().after(motion), points, yaws)
            ),
            None,
        )
        for motion in LATTICE_MOTIONS
    ]
    transitions = np.full((len(points), len(LATTICE_MOTIONS)), BLOCKED)
    for action_index, column in enumerate(matched_columns):
        inverse_column = matched_columns[_INVERSE_ACTION_INDICES[action_index]]
        if column is not None:
            transitions[:, action_index] = column
        elif inverse_column is not None and LATTICE_MOTIONS[action_index].action != Action.MOVE_AHEAD:
            transitions[inverse_column[inverse_column >= 0], action_index] = np.flatnonzero(
                inverse_column >= 0
            )
        else:
            return None
    return transitions


def _matches_displacement(
    column: np.ndarray, displacement: Pose, points: np.ndarray, yaws: np.ndarray
) -> bool:
    source_yaws = yaws[column >= 0]
    position_error = _compute_deltas(points, column) - displacement.x * np.column_stack(
        [np.cos(source_yaws), np.sin(source_yaws)]
    )
    yaw_error = wrap_angle(_compute_deltas(yaws, column) - displacement.yaw)
    return bool(np.abs(position_error).max() < _TOLERANCE and np.abs(yaw_error).max() < _TOLERANCE)


def _infer_yaws_from_graph(
    points: np.ndarray, forward_column: np.ndarray, rotation_column: np.ndarray
) -> np.ndarray:
    """Infer yaws from forward displacements, and propagate them by rotation to states facing a wall."""
    yaws = np.full(len(points), np.nan)
    yaws[forward_column >= 0] = np.arctan2(*_compute_deltas(points, forward_column).T[::-1])
    # In a straight corridor the rotation direction is ambiguous; assume clockwise, as in Zhu et al.
    angle = (
        _QUARTER_TURN if np.nansum(np.sin(_compute_deltas(yaws, rotation_column))) > 0.5 else -_QUARTER_TURN
    )
    for start in np.argsort(np.isnan(yaws)):  # known headings first
        state, yaws[start] = start, np.nan_to_num(yaws[start])
        while rotation_column[state] >= 0 and np.isnan(yaws[rotation_column[state]]):
            yaws[rotation_column[state]], state = yaws[state] + angle, rotation_column[state]
    return yaws
