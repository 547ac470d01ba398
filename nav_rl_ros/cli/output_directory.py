"""Validation of the output directory for training."""

from pathlib import Path

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.storage.atomic import check_overwrite_allowed
from nav_rl_ros.storage.model import CONFIG_FILENAME
from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME


def prepare_output_directory(path: str, overwrite: bool) -> Path:
    """Validate `path` as a model directory. With `overwrite`, delete its checkpoint.

    Raises NavError if it contains a model, has no checkpoint to resume, and `overwrite` is False.
    """
    if not path:
        raise SettingsError("--out is required: the output directory for the model")
    output_directory = expand_user(path)
    if output_directory.is_file():
        raise SettingsError(f"--out={output_directory} is a file; expected a directory")
    checkpoint_path = output_directory / CHECKPOINT_FILENAME
    if overwrite:
        checkpoint_path.unlink(missing_ok=True)
    check_overwrite_allowed(output_directory / CONFIG_FILENAME, overwrite or checkpoint_path.exists())
    return output_directory
