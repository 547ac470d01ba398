"""The HDF5 recording format: the frames and poses of a scene's lattice or of a survey."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike

from nav_rl_ros.core.camera import MAX_FRAME_SIDE, Camera, CameraMount, Image
from nav_rl_ros.core.errors import SceneError, format_single_line
from nav_rl_ros.core.lattice import BLOCKED
from nav_rl_ros.core.motion import LATTICE_MOTIONS
from nav_rl_ros.core.observation import Scan
from nav_rl_ros.core.occupancy_grid import MAX_GRID_EXTENT, OccupancyGrid
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.storage.frames import Hdf5Frames, JpegFrames
from nav_rl_ros.storage.hdf5 import (
    create_hdf5_file,
    get_dataset,
    make_size_range,
    read_finite_array,
    read_slices,
)
from nav_rl_ros.storage.scene_dump import convert_dump_to_lattice, write_dump_datasets

FORMAT = "nav_rl_ros recording"
FORMAT_VERSION = 1
MAX_FRAMES = 50_000
MAX_JPEG_BYTES = 2 * 10**9
MAX_SCAN_RAYS = 10**8  # summed over all scans
MAX_GRID_SIDE = 4096
_MAX_DUMP_COLUMNS = 16

FeatureExtractor = Callable[[Image], np.ndarray]


@dataclass(frozen=True, eq=False)
class Recording:
    """A lattice recording (with `transitions`) or a survey (continuous poses and the remaining fields)."""

    camera: Camera
    frames: Sequence[Image]
    poses: list[Pose]
    transitions: np.ndarray | None = None  # one column for each of LATTICE_MOTIONS
    odometry: list[Pose] | None = None
    scans: list[Scan | None] | None = None
    floor: OccupancyGrid | None = None  # occupied and unobserved cells are blocked
    hits: np.ndarray | None = None  # the cells of `floor` that contain scan endpoints
    mount: CameraMount | None = None  # None: level at `camera.mount_height` above the base origin
    mount_offsets: np.ndarray | None = None  # (frames, 3): pitch, roll and z added to a hand-held `mount`


def write_recording(
    path: Path, recording: Recording, extract_features: FeatureExtractor | None = None
) -> None:
    """Write `recording` atomically, reading each frame once.

    `extract_features` computes a lattice frame's `resnet_feature`, as in the dumps of Zhu et al. (2017).
    """
    with create_hdf5_file(Path(path)) as file:
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        if recording.transitions is None:
            write_survey_group(file, recording)
        else:
            _write_camera_and_poses(file, recording)
            _write_lattice_frames(file, recording, extract_features)
            write_dump_datasets(file, recording.poses, recording.transitions)


def _write_camera_and_poses(group: h5py.Group, recording: Recording) -> None:
    frame_count = len(recording.poses)
    if not 0 < frame_count <= MAX_FRAMES:
        raise SceneError(f"a recording must have 1 to {MAX_FRAMES} frames, not {frame_count}")
    for name in ("frames", "transitions", "odometry", "scans", "mount_offsets"):
        if (values := getattr(recording, name)) is not None and len(values) != frame_count:
            raise SceneError(f"the recording has {frame_count} poses and {len(values)} {name}")
    _check_camera(recording.camera)
    group.attrs.update(dataclasses.asdict(recording.camera))
    _write_finite_array(group, "pose", recording.poses)


def _write_finite_array(group: h5py.Group, name: str, values: ArrayLike) -> None:
    if not np.isfinite(array := np.array(values, dtype=float)).all():
        raise SceneError(f"'{name}' contains NaN or infinity")
    group[name] = array


def _check_camera(camera: Camera) -> None:
    if not camera.is_within_limits:
        raise SceneError(f"its {camera} is outside the limits")


def check_grid_limits(grid: OccupancyGrid) -> None:
    """Raise SceneError if a file that contains `grid` would be rejected on reading."""
    row_count, column_count = grid.blocked.shape
    if not (0 < row_count <= MAX_GRID_SIDE and 0 < column_count <= MAX_GRID_SIDE):
        raise SceneError(
            f"the occupancy grid has {row_count}x{column_count} cells; expected 1 to {MAX_GRID_SIDE} per side"
        )
    if not 0 < grid.resolution * max(row_count, column_count) <= MAX_GRID_EXTENT:
        raise SceneError(
            f"'floor_grid' has resolution={grid.resolution:g}, so the grid extent is not between "
            f"0 and {MAX_GRID_EXTENT} m; is it in metres?"
        )


def _write_lattice_frames(
    file: h5py.File, recording: Recording, extract_features: FeatureExtractor | None
) -> None:
    frame_count, shape = len(recording.poses), (recording.camera.height, recording.camera.width, 3)
    frames = file.create_dataset(
        "observation", (frame_count, *shape), np.uint8, chunks=(1, *shape), compression=1
    )
    feature_vectors = []
    for index, frame in enumerate(recording.frames):
        frames[index] = frame
        if extract_features:
            feature_vectors.append(extract_features(frame))
    if feature_vectors:
        file["resnet_feature"] = np.array(feature_vectors, np.float32).reshape(frame_count, 1, -1)


def write_survey_group(group: h5py.Group, recording: Recording) -> None:
    """Write a survey into `group`. Raise SceneError for one that `read_survey_group` would reject."""
    _write_camera_and_poses(group, recording)
    frames = recording.frames if isinstance(recording.frames, JpegFrames) else JpegFrames(recording.frames)
    sizes = [len(data) for data in frames.encoded]
    if sum(sizes) > MAX_JPEG_BYTES:
        raise SceneError(f"the survey's frames are too large: the limit is {MAX_JPEG_BYTES // 10**9} GB")
    group["jpeg_size"] = sizes
    group["jpeg"] = np.frombuffer(b"".join(frames.encoded), np.uint8)
    for name, values in (
        ("odometry", recording.odometry),
        ("camera_mount", recording.mount),
        ("camera_mount_offset", recording.mount_offsets),
    ):
        if values is not None:
            _write_finite_array(group, name, values)
    if recording.scans is not None:
        _write_scans(group, recording.scans)
    if (grid := recording.floor) is not None:
        check_grid_limits(grid)
        group.create_dataset("floor", data=grid.blocked, compression=1)
        _write_finite_array(group, "floor_grid", [*grid.origin, grid.resolution])
        if (hits := recording.hits) is not None:
            if hits.shape != grid.blocked.shape:
                raise SceneError(f"'hits' has the shape {hits.shape}; expected {grid.blocked.shape}")
            group.create_dataset("hits", data=hits, compression=1)


def _write_scans(group: h5py.Group, scans: list[Scan | None]) -> None:
    sizes = [len(scan.ranges) if scan else 0 for scan in scans]
    if sum(sizes) > MAX_SCAN_RAYS:
        raise SceneError(f"the survey's scans have {sum(sizes)} rays in total: the limit is {MAX_SCAN_RAYS}")
    rays = [np.column_stack([scan.angles, scan.ranges]) for scan in scans if scan]
    group["scan_rays"] = np.concatenate([np.empty((0, 2)), *rays], dtype=np.float32)
    group["scan_size"] = sizes
    _write_finite_array(group, "scan_mount", [scan.mount if scan else Pose() for scan in scans])


def read_recording(path: Path) -> Recording:
    """Read a nav_rl_ros recording or a scene dump in the format of Zhu et al. (2017)."""
    path = expand_user(path)
    if not path.is_file():
        raise SceneError(f"there is no recording {path}")
    try:
        # The file stays open for lazy reads of lattice frames. locking=False supports read-only mounts.
        file = h5py.File(path, "r", locking=False)
        return _read_native_format(file) if "format" in file.attrs else _read_dump(file)
    except SceneError as error:
        raise SceneError(f"can't use the recording {path}: {error}") from error
    except (OSError, KeyError, TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise SceneError(
            f"{path} is truncated, corrupt or not an HDF5 recording: {format_single_line(error)}"
        ) from error


def _read_poses(group: h5py.Group, name: str, frame_count: int | range) -> list[Pose]:
    return [Pose(*row) for row in read_finite_array(group, name, frame_count, len(Pose._fields)).tolist()]


def _read_graph(file: h5py.File, frame_count: int, column_count: int | range) -> np.ndarray:
    graph = read_finite_array(file, "graph", frame_count, column_count).astype(np.int64)
    if graph.min() < BLOCKED or graph.max() >= frame_count:
        raise SceneError(f"'graph' has state indices outside {BLOCKED} to {frame_count - 1}")
    return graph


def _get_observation_dataset(file: h5py.File, *shape: int | range) -> h5py.Dataset:
    frames = get_dataset(file, "observation", *shape, 3)
    if frames.dtype != np.uint8:
        raise SceneError(f"'observation' has dtype {frames.dtype}; expected 8-bit RGB")
    return frames


def _read_dump(file: h5py.File) -> Recording:
    frames = _get_observation_dataset(
        file, make_size_range(MAX_FRAMES), make_size_range(MAX_FRAME_SIDE), make_size_range(MAX_FRAME_SIDE)
    )
    frame_count, height, width, _ = frames.shape
    locations, graph = (
        read_finite_array(file, "location", frame_count, 2),
        _read_graph(file, frame_count, make_size_range(_MAX_DUMP_COLUMNS)),
    )
    rotations = read_finite_array(file, "rotation", frame_count) if "rotation" in file else None
    poses, transitions = convert_dump_to_lattice(locations, rotations, graph, file.filename)
    return Recording(Camera(width, height), Hdf5Frames(frames), poses, transitions)


def _read_native_format(file: h5py.File) -> Recording:
    attrs = file.attrs
    if attrs["format"] != FORMAT:
        raise SceneError(f"its format is '{attrs['format']}', not '{FORMAT}'")
    if attrs["format_version"] > FORMAT_VERSION:
        raise SceneError(
            f"its format version {attrs['format_version']} is newer than this nav_rl_ros; upgrade"
        )
    if "graph" not in file:
        return read_survey_group(file)
    camera, poses = _read_camera_and_poses(file)
    frames = Hdf5Frames(_get_observation_dataset(file, len(poses), camera.height, camera.width))
    return Recording(camera, frames, poses, _read_graph(file, len(poses), len(LATTICE_MOTIONS)))


def _read_camera_and_poses(group: h5py.Group) -> tuple[Camera, list[Pose]]:
    attrs = group.attrs
    width, height = int(attrs["width"]), int(attrs["height"])
    camera = Camera(width, height, float(attrs["vertical_fov_deg"]), float(attrs["mount_height"]))
    _check_camera(camera)
    return camera, _read_poses(group, "pose", make_size_range(MAX_FRAMES))


def read_survey_group(group: h5py.Group) -> Recording:
    """Read the survey in `group` into memory. Raises SceneError, or h5py's errors for a corrupt file."""
    camera, poses = _read_camera_and_poses(group)
    frame_count, frames = len(poses), JpegFrames(name=group.file.filename)
    slices, total_size = read_slices(group, "jpeg_size", frame_count, MAX_JPEG_BYTES)
    jpeg = get_dataset(group, "jpeg", total_size).astype(np.uint8)
    frames.encoded = [jpeg[frame_slice].tobytes() for frame_slice in slices]
    odometry = _read_poses(group, "odometry", frame_count) if "odometry" in group else None
    scans = _read_scans(group, frame_count) if "scan_rays" in group else None
    floor = hits = mount = mount_offsets = None
    if "floor" in group:
        blocked = read_finite_array(
            group, "floor", make_size_range(MAX_GRID_SIDE), make_size_range(MAX_GRID_SIDE)
        ).astype(bool)
        x, y, resolution = read_finite_array(group, "floor_grid", 3).tolist()
        floor = OccupancyGrid(blocked, (x, y), resolution)
        check_grid_limits(floor)
        hits = read_finite_array(group, "hits", *blocked.shape).astype(bool) if "hits" in group else None
    if "camera_mount" in group:
        mount = CameraMount(*read_finite_array(group, "camera_mount", len(CameraMount._fields)).tolist())
    if "camera_mount_offset" in group:
        mount_offsets = read_finite_array(group, "camera_mount_offset", frame_count, 3)
    return Recording(camera, frames, poses, None, odometry, scans, floor, hits, mount, mount_offsets)


def _read_scans(group: h5py.Group, frame_count: int) -> list[Scan | None]:
    slices, total_size = read_slices(group, "scan_size", frame_count, MAX_SCAN_RAYS)
    rays = get_dataset(group, "scan_rays", total_size, 2)[()]
    return [
        Scan(rays[frame_slice, 0], rays[frame_slice, 1], mount)
        if frame_slice.stop > frame_slice.start
        else None
        for frame_slice, mount in zip(slices, _read_poses(group, "scan_mount", frame_count), strict=True)
    ]
