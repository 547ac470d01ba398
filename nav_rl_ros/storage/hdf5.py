"""Atomic HDF5 writes and validated dataset reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.storage.atomic import atomic_write


@contextmanager
def create_hdf5_file(path: Path, mode: int = 0o666) -> Iterator[h5py.File]:
    """Build the file in memory and write it atomically; HDF5 crashes the process on a full disk."""
    with atomic_write(path) as temporary_path:
        with h5py.File(temporary_path, "w", driver="core", backing_store=False) as file:
            yield file
            file.flush()
            data = file.id.get_file_image()
        temporary_path.touch(mode)
        temporary_path.write_bytes(data)


def get_numeric_dataset(file: h5py.Group, name: str) -> h5py.Dataset:
    dataset = file.get(name)
    if not isinstance(dataset, h5py.Dataset) or dataset.dtype.kind not in "buif":
        raise SceneError(f"it has no numeric dataset '{name}'")
    if dataset.file != file.file or dataset.external or dataset.is_virtual:
        raise SceneError(f"'{name}' is stored in another file")
    return dataset


def get_dataset(file: h5py.Group, name: str, *shape: int | range) -> h5py.Dataset:
    """Return dataset `name` after validating its declared shape, so that oversized data is never read."""
    dataset = get_numeric_dataset(file, name)
    allowed_sizes = [
        dimension if isinstance(dimension, range) else range(dimension, dimension + 1) for dimension in shape
    ]
    if dataset.ndim != len(shape) or any(
        size not in dimension for size, dimension in zip(dataset.shape, allowed_sizes, strict=True)
    ):
        expected_shape = ", ".join(
            f"{dimension[0]} to {dimension[-1]}" if len(dimension) > 1 else str(dimension[0])
            for dimension in allowed_sizes
        )
        raise SceneError(f"'{name}' has the shape {dataset.shape}, outside the limits ({expected_shape})")
    return dataset


def read_finite_array(file: h5py.Group, name: str, *shape: int | range) -> np.ndarray:
    values = get_dataset(file, name, *shape)[()]
    if not np.isfinite(values).all():
        raise SceneError(f"'{name}' contains NaN or infinity")
    return values


def make_size_range(limit: int) -> range:
    return range(1, limit + 1)


def read_slices(file: h5py.Group, name: str, frame_count: int, limit: int) -> tuple[list[slice], int]:
    """Read the per-frame sizes in dataset `name`.

    Return each frame's slice of the concatenated dataset, and the total length (at most `limit`).
    """
    sizes = read_finite_array(file, name, frame_count).astype(np.int64)
    if sizes.min() < 0 or sum(sizes.tolist()) > limit:
        raise SceneError(f"'{name}' has a negative size or a total above the limit of {limit}")
    end_offsets = np.cumsum(sizes).tolist()
    return list(map(slice, [0, *end_offsets], end_offsets)), end_offsets[-1]
