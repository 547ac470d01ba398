"""The HDF5 map format: the occupancy grid, the visual features and the keyframes of one environment."""

from pathlib import Path

import h5py
import numpy as np
from pydantic import BaseModel, ValidationError

from nav_rl_ros.core.encoder_spec import EncoderSpec
from nav_rl_ros.core.errors import MapError, SceneError, format_single_line
from nav_rl_ros.core.map import Map
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.recording import read_survey_group, write_survey_group
from nav_rl_ros.core.settings import format_validation_error
from nav_rl_ros.storage.hdf5 import create_hdf5_file, get_numeric_dataset
from nav_rl_ros.storage.model_config import ValidatedCamera
from nav_rl_ros.storage.model_schema import Arrays, convert_arrays_to_map, convert_map_to_arrays

FORMAT = "nav_rl_ros map"
FORMAT_VERSION = 1
MAX_ARRAYS_GB = 2  # the grid and the visual features; keyframes have the limits of a recording
FILE_MODE = 0o600  # a map contains images of a home
_ARRAY_GROUPS, _KEYFRAME_GROUP = ("grid", "visual_features"), "keyframes"


class _MapHeader(BaseModel):
    camera: ValidatedCamera
    encoder: EncoderSpec


def write_map(path: Path, map: Map, model_config_text: str | None = None) -> None:
    """Write `map` atomically. A surveyed model embeds a copy of its config as `model_config_text`."""
    arrays = convert_map_to_arrays(map)
    try:
        convert_arrays_to_map(arrays, map.camera, map.encoder, map.keyframes)
    except (SceneError, ValueError) as error:
        raise MapError(f"can't write the map {path}: {error}") from error
    with create_hdf5_file(expand_user(path), FILE_MODE) as file:
        header = _MapHeader(camera=map.camera, encoder=map.encoder)
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, header=header.model_dump_json())
        if model_config_text is not None:
            file.attrs["model_config"] = model_config_text
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression=1 if array.dtype == bool else None)
        if map.keyframes is not None:
            write_survey_group(file.create_group(_KEYFRAME_GROUP), map.keyframes)


def read_map(path: Path) -> Map:
    return read_map_and_model_config(path)[0]


def read_map_and_model_config(path: Path) -> tuple[Map, str | None]:
    """Return the map, and the `model_config_text` that it was written with."""
    path = expand_user(path)
    if not path.is_file():
        raise MapError(f"there is no map file {path}")
    try:
        with h5py.File(path, "r", locking=False) as file:  # locking=False supports read-only mounts
            return _read_file(file), file.attrs.get("model_config")
    except ValidationError as error:
        raise MapError(f"can't use the map {path}: {format_validation_error(error)}") from error
    except (MapError, SceneError, ValueError) as error:
        raise MapError(f"can't use the map {path}: {format_single_line(error)}") from error
    except PermissionError as error:
        raise MapError(f"can't read the map {path}: permission denied") from error
    except (OSError, KeyError, TypeError, OverflowError, RuntimeError) as error:
        raise MapError(
            f"{path} is truncated, corrupt or not an HDF5 map: {format_single_line(error)}"
        ) from error


def _read_file(file: h5py.File) -> Map:
    if (file_format := file.attrs.get("format")) != FORMAT:
        raise MapError(f"it has format={file_format!r}; expected '{FORMAT}', which `nav-rl map build` writes")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise MapError(
            f"it has format_version={version}; expected at most {FORMAT_VERSION}: upgrade nav_rl_ros"
        )
    header = _MapHeader.model_validate_json(file.attrs["header"])
    keyframes = read_survey_group(_get_group(file, _KEYFRAME_GROUP)) if _KEYFRAME_GROUP in file else None
    return convert_arrays_to_map(_read_arrays(file), header.camera, header.encoder, keyframes)


def _get_group(file: h5py.File, name: str) -> h5py.Group:
    if not (isinstance(file.get(name, getlink=True), h5py.HardLink) and isinstance(file[name], h5py.Group)):
        raise MapError(f"it has no group '{name}'")
    return file[name]


def _read_arrays(file: h5py.File) -> Arrays:
    """Read the datasets of `_ARRAY_GROUPS`, unless their declared size exceeds MAX_ARRAYS_GB."""
    names = [f"{group}/{key}" for group in _ARRAY_GROUPS for key in _get_group(file, group)]
    datasets = {name: get_numeric_dataset(file, name) for name in names}
    if sum(dataset.nbytes for dataset in datasets.values()) > MAX_ARRAYS_GB * 10**9:
        raise MapError(f"its arrays are larger than {MAX_ARRAYS_GB} GB")
    return {name: np.asarray(dataset) for name, dataset in datasets.items()}
