"""Resource, cache and state paths, and size-limited file reads."""

import os
from pathlib import Path


def get_resource_path(relative_path: str) -> Path:
    """Return the path of a `models/` or `config/` file in the checkout or the installed share directory."""
    parents = Path(__file__).resolve().parents
    if (parents[2] / "package.xml").is_file():
        return parents[2] / relative_path
    share_directories = (parent / "share" / "nav_rl_ros" for parent in parents)
    return next(directory for directory in share_directories if directory.is_dir()) / relative_path


def expand_user(path: Path | str) -> Path:
    """Expand a leading ~ in `path`. Unlike `Path.expanduser`, accept a filename such as ~photo.jpg."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nav_rl_ros"


def get_state_directory() -> Path:
    """Return the directory for persistent state: saved targets and the emergency stop."""
    return Path(os.environ.get("ROS_HOME") or Path.home() / ".ros") / "nav_rl_ros"


def read_limited_bytes(path: Path, max_megabytes: int) -> bytes:
    """Read `path`. Raise OSError if it exceeds `max_megabytes`, as an unbounded stream does."""
    with path.open("rb") as file:
        data = file.read(max_megabytes * 10**6 + 1)
    if len(data) > max_megabytes * 10**6:
        raise OSError(f"{path.name} is larger than {max_megabytes} MB")
    return data
