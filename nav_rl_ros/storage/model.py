"""The model directory: model.json and one data file, which is a map or a safetensors file of weights."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import xxhash
from pydantic import TypeAdapter, ValidationError

from nav_rl_ros.core.errors import MapError, ModelError, SceneError
from nav_rl_ros.core.map import Map
from nav_rl_ros.core.motion import Motion
from nav_rl_ros.core.paths import expand_user, get_resource_path, read_limited_bytes
from nav_rl_ros.core.settings import format_validation_error
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.map_file import read_map_and_model_config, write_map
from nav_rl_ros.storage.migrations import migrate_general_weights, migrate_map_keys
from nav_rl_ros.storage.model_config import FORMAT_VERSION, ModelConfig, SurveyedModelConfig
from nav_rl_ros.storage.model_schema import (
    convert_arrays_to_map,
    validate_finite,
    validate_lattice_map,
    validate_q_table,
)

CONFIG_FILENAME, WEIGHTS_FILENAME, MAP_FILENAME = "model.json", "weights.safetensors", "map.h5"
PLANNER_MODEL_NAME = "planner"  # the rule-based agent, which uses the network of the bundled general model
MAX_CONFIG_MB, MAX_WEIGHTS_GB = 16, 4
_SUPPORTED_DTYPES = {"BOOL", "U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "F32", "F64"}
_READ_ERRORS = (OSError, ValueError, TypeError, RecursionError, safetensors.SafetensorError)
_FINGERPRINT_KEY = "fingerprint"  # a hash of the config at save time, so manual edits do not change it

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    weights: dict[str, np.ndarray]
    map_data: dict[str, np.ndarray]  # the state graph of a lattice model
    name: str = "in training"
    map: Map | None = None  # of a surveyed model

    @property
    def motions(self) -> list[Motion]:
        """The motions of a lattice model's network. The other kinds define none."""
        return [Motion(*pair) for pair in self.config.motions] if self.config.kind == "lattice" else []

    def make_weight_mismatch_error(self) -> ModelError:
        return ModelError(f"the model {self.name} is invalid: its weights do not match its network")


def add_prefixes(**groups: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Merge `groups` under keys "<keyword>.<name>", in C order, because safetensors ignores strides."""
    merged = {
        f"{prefix}.{name}": array for prefix, arrays in groups.items() for name, array in arrays.items()
    }
    return {key: np.asarray(array, order="C") for key, array in merged.items()}


def strip_prefix(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Return the group that `add_prefixes` stored under `prefix`."""
    return {
        key.removeprefix(f"{prefix}."): array for key, array in arrays.items() if key.startswith(f"{prefix}.")
    }


def save_model(directory: Path, model: Model) -> None:
    """Two files cannot be renamed atomically, so commit the data file first, with a copy of the config."""
    fingerprint = xxhash.xxh3_64_hexdigest(model.config.model_dump_json().encode())
    fields = model.config.model_dump(mode="json") | {_FINGERPRINT_KEY: fingerprint}
    config_text = json.dumps(fields, indent=2, ensure_ascii=False)
    data_path, previous_path = directory / _get_data_filename(model.config), None
    with suppress(ModelError, *_READ_ERRORS):
        previous_path = directory / _get_data_filename(_read_config(directory, directory)[0])
    with atomic_write(directory / CONFIG_FILENAME) as config_path:
        config_path.write_text(config_text + "\n", encoding="utf-8")
        if model.config.kind == "surveyed" and model.map is not None:
            write_map(data_path, model.map, config_text)
        else:
            arrays = add_prefixes(network=model.weights, memory=model.map_data)
            with atomic_write(data_path) as weights_path:
                weights_path.write_bytes(safetensors.numpy.save(arrays, {CONFIG_FILENAME: config_text}))
    if previous_path and previous_path != data_path:
        with suppress(OSError):
            previous_path.unlink()


def save_map_model(directory: Path, map: Map, name: str, seconds: float) -> None:
    """Save `map` as a surveyed model of the scene `name`. `seconds` is the time that building it took."""
    config = SurveyedModelConfig(
        encoder=map.encoder,
        camera=map.camera,
        scenes=[name],
        training_frames=len(map.visual_features["appearance.views"]),
        training_seconds=round(seconds, 1),
        settings={},
    )
    save_model(directory, Model(config, {}, {}, map=map))


def find_model(name: str | Path) -> Path:
    """Return the model directory for `name`, which is a path or the name of a bundled model."""
    bundled_name = "general" if name == PLANNER_MODEL_NAME else name
    for directory in (expand_user(name), get_resource_path("models") / bundled_name):
        if (directory / CONFIG_FILENAME).is_file():
            return directory
    raise ModelError(f"there is no model at {name}: expected a directory that contains {CONFIG_FILENAME}")


def load_model(name: str | Path) -> Model:
    """Load the model `name`, migrated to the current format version of its kind."""
    directory = find_model(name)
    try:
        return _read_model(directory, str(name))
    except ValidationError as error:
        raise ModelError(
            f"{directory / CONFIG_FILENAME} is not a valid model config: {format_validation_error(error)}"
        ) from error
    except (MapError, SceneError, *_READ_ERRORS) as error:
        raise ModelError(f"the model {name} is invalid: {error}") from error


def _get_data_filename(config: ModelConfig) -> str:
    return MAP_FILENAME if config.kind == "surveyed" and config.format_version > 1 else WEIGHTS_FILENAME


def _read_model(directory: Path, name: str) -> Model:
    config, fingerprint = _read_config(directory, name)
    data_path = directory / _get_data_filename(config)
    if data_path.name == MAP_FILENAME:
        map, embedded_text = read_map_and_model_config(data_path)
        # A map file that was written on its own has no embedded config, and may replace a model's map.
        if embedded_text:
            config = _select_config(config, fingerprint, embedded_text, data_path, name)
        config = config.model_copy(update={"camera": map.camera, "encoder": map.encoder})
        return Model(config, {}, {}, name, map)
    arrays, embedded_text = _read_weights(data_path)
    config = _select_config(config, fingerprint, embedded_text, data_path, name)
    weights, map_data = strip_prefix(arrays, "network"), strip_prefix(arrays, "memory")
    validate_finite(arrays)
    if config.kind == "lattice":
        validate_lattice_map(map_data, config.shape)
        if config.network == "table":
            validate_q_table(weights, config.shape)
        return Model(config, weights, map_data, name)
    if config.kind == "general" and config.format_version == FORMAT_VERSION:
        return Model(config, weights, {}, name)
    config = config.model_copy(update={"format_version": FORMAT_VERSION})
    if config.kind == "general":
        return Model(config, migrate_general_weights(weights), {}, name)
    map = convert_arrays_to_map(migrate_map_keys(map_data), config.camera, config.encoder, None)
    return Model(config, {}, {}, name, map)


def _select_config(
    config: ModelConfig, fingerprint: str | None, embedded_text: str | None, data_path: Path, name: str
) -> ModelConfig:
    """Return `config`, or the config embedded in `data_path` if that was written by another save."""
    embedded_config, embedded_fingerprint = (
        _parse_config(embedded_text, name) if embedded_text else (None, None)
    )
    if fingerprint == embedded_fingerprint:
        return config
    mismatch = f"{CONFIG_FILENAME} and {data_path.name} are from different training runs"
    if embedded_config is None or _get_data_filename(embedded_config) != data_path.name:
        raise ValueError(mismatch)
    _logger.warning("%s: %s; using the config embedded in %s", data_path.parent, mismatch, data_path.name)
    return embedded_config


def _read_config(directory: Path, model_name: str | Path) -> tuple[ModelConfig, str | None]:
    return _parse_config(read_limited_bytes(directory / CONFIG_FILENAME, MAX_CONFIG_MB), model_name)


def _parse_config(text: str | bytes, model_name: str | Path) -> tuple[ModelConfig, str | None]:
    fields = json.loads(text)
    if isinstance(fields, dict) and fields.get("format_version", 0) > FORMAT_VERSION:
        raise ModelError(
            f"the model {model_name} has format_version={fields['format_version']}; "
            f"expected at most {FORMAT_VERSION}: upgrade nav_rl_ros"
        )
    return TypeAdapter(ModelConfig).validate_python(fields), fields.get(_FINGERPRINT_KEY)


def _read_weights(path: Path) -> tuple[dict[str, np.ndarray], str | None]:
    """Return the arrays and the embedded config text, which is None in files from version 0.1.0."""
    if path.stat().st_size > MAX_WEIGHTS_GB * 10**9:
        raise ValueError(f"{WEIGHTS_FILENAME} is larger than {MAX_WEIGHTS_GB} GB")
    with safetensors.safe_open(path, "numpy") as file:
        for key in file.offset_keys():
            if (dtype := file.get_slice(key).get_dtype()) not in _SUPPORTED_DTYPES:
                raise ValueError(f"array '{key}' has unsupported dtype {dtype}")
        return {key: file.get_tensor(key) for key in file.offset_keys()}, (file.metadata() or {}).get(
            CONFIG_FILENAME
        )
