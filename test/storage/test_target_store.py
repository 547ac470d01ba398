import unicodedata

import numpy as np
import pytest

from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import PictureError
from nav_rl_ros.storage.target_store import TargetStore

PICTURE = Picture(np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8), 55.0)


def test_target_store_persists_targets_and_normalizes_names(tmp_path):
    TargetStore(tmp_path).save("café door", PICTURE, overwrite=False)
    for name in ("café door", " café door.png ", unicodedata.normalize("NFD", "café door")):
        loaded = TargetStore(tmp_path).read(name)
        assert np.array_equal(loaded.image, PICTURE.image)
        assert loaded.vertical_fov_deg == pytest.approx(55.0)


@pytest.mark.parametrize("name", ["", "..", "../up", "/tmp/x", "a/b", ".hidden", "a\0b", "x" * 300])
def test_target_store_rejects_invalid_and_path_traversal_names(tmp_path, name):
    with pytest.raises(PictureError, match="can't name a target"):
        TargetStore(tmp_path / "targets").save(name, PICTURE, overwrite=True)
    assert not list(tmp_path.iterdir())


def test_target_store_ignores_symlink_outside_directory(tmp_path):
    outside_path = TargetStore(tmp_path).save("private", PICTURE, overwrite=False)
    (tmp_path / "targets").mkdir()
    (tmp_path / "targets" / "link.png").symlink_to(outside_path)
    with pytest.raises(PictureError, match="no target 'link'"):
        TargetStore(tmp_path / "targets").read("link")


def test_target_store_requires_overwrite_for_existing_name(tmp_path):
    (tmp_path / "door.jpg").touch()
    for name in "door", "door.jpg":
        with pytest.raises(PictureError, match="already"):
            TargetStore(tmp_path).save(name, PICTURE, overwrite=False)


def test_target_store_reports_unlistable_directory(tmp_path):
    with pytest.raises(PictureError, match="can't list"):
        TargetStore(tmp_path / ("x" * 300)).read("door")
