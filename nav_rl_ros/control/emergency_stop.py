"""The latched emergency stop state, stored as a file so that it persists across restarts."""

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.paths import get_state_directory
from nav_rl_ros.storage.atomic import atomic_write


class EmergencyStopFile:
    """One file per namespace, so that robots on the same host are independent."""

    def __init__(self, namespace: str) -> None:
        self._path = get_state_directory() / f"emergency_stop{namespace.rstrip('/').replace('/', '.')}"

    def is_set(self) -> bool:
        try:
            self._path.stat()  # `exists` would return False for an unreadable directory
        except OSError as error:
            return not isinstance(error, FileNotFoundError | NotADirectoryError)  # fail safe if unknown
        return True

    def set(self) -> None:
        with atomic_write(self._path) as temporary_path:
            temporary_path.touch()

    def clear(self) -> None:
        try:
            if self.is_set():
                self._path.unlink()
        except OSError as error:
            raise NavError(f"can't remove {self._path}: {error}") from error
