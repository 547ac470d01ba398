"""Named goal images, confined to one directory."""

import unicodedata
from pathlib import Path

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.storage.atomic import atomic_write
from nav_rl_ros.storage.images import encode_png, read_image

MAX_NAME_BYTES = 200


class TargetStore:
    def __init__(self, directory: Path) -> None:
        self._directory = expand_user(directory)

    def read(self, name: str) -> Picture:
        """Read the target whose filename is `name`, with or without the extension."""
        name = _validate_name(name)
        files = sorted(
            self._list_files(), key=lambda path: path.suffix != ".png"
        )  # prefer files written by `save`
        for path in files:
            if _matches_name(path, name):
                return read_image(path)
        available_names = ", ".join(sorted(path.stem for path in files)[:10]) or "none"
        raise PictureError(
            f"there is no target '{name}' in {self._directory}; its targets: {available_names}"
        )

    def save(self, name: str, picture: Picture, overwrite: bool) -> Path:
        name = _validate_name(name).removesuffix(".png")
        if not overwrite and any(_matches_name(path, name) for path in self._list_files()):
            raise PictureError(f"there is a target '{name}' already; set overwrite to replace it")
        path = self._directory / f"{name}.png"
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(encode_png(picture))
        return path

    def _list_files(self) -> list[Path]:
        try:
            root = self._directory.resolve()
            return [path for path in root.iterdir() if path.is_file() and path.resolve().parent == root]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise PictureError(f"can't list the targets in {self._directory}: {error.strerror}") from error


def _matches_name(path: Path, name: str) -> bool:
    return name in (_normalize_name(path.name), _normalize_name(path.stem))


def _normalize_name(name: str) -> str:
    # macOS stores filenames decomposed (NFD), whereas keyboard input is composed (NFC).
    return unicodedata.normalize("NFC", name)


def _validate_name(name: str) -> str:
    name = _normalize_name(name.strip())
    if (
        not name
        or name.startswith(".")
        or "/" in name
        or not name.isprintable()
        or len(name.encode()) > MAX_NAME_BYTES
    ):
        raise PictureError(
            f"{name[:60]!r} can't name a target: use up to {MAX_NAME_BYTES} bytes, no / and no leading dot"
        )
    return name
