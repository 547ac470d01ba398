"""Atomic file writes."""

import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nav_rl_ros.core.errors import NavError

_TEMPORARY_PREFIX = ".partial-"


def check_overwrite_allowed(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise NavError(f"{path} already exists; choose another name, or pass --overwrite")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` only if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale_directories(path)
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=_TEMPORARY_PREFIX) as directory,
            _try_lock_directory(Path(directory)),
        ):
            temporary_path = Path(directory) / path.name
            yield temporary_path
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
    except OSError as error:
        raise NavError(f"can't write {path}: {error}") from error


def _remove_stale_directories(path: Path) -> None:
    """Remove temporary directories left by killed writers of `path`.

    A running writer locks its directory before it creates the file.
    """
    for temporary_path in list(path.parent.glob(f"{_TEMPORARY_PREFIX}*/{glob.escape(path.name)}")):
        with suppress(OSError), _try_lock_directory(temporary_path.parent) as is_stale:
            if is_stale:
                shutil.rmtree(temporary_path.parent)


@contextmanager
def _try_lock_directory(directory: Path) -> Iterator[bool]:
    """Yield False if the lock is already held or the file system does not support locks."""
    descriptor, is_acquired = os.open(directory, os.O_RDONLY), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_acquired = True
        yield is_acquired
    finally:
        os.close(descriptor)
