from pathlib import Path

import pytest

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.recording import read_recording
from nav_rl_ros.core.settings import read_yaml
from nav_rl_ros.storage.images import read_image
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.storage.scene_settings import SceneSettings

TILDE_FILENAME = "~no such user.jpg"


def read_rooms(path):
    return SceneSettings(rooms=str(path)).resolve_rooms()


@pytest.mark.parametrize("read_file", [read_image, read_recording, read_yaml, read_rooms, load_model])
def test_readers_report_missing_filename_with_leading_tilde(read_file):
    with pytest.raises(NavError, match=TILDE_FILENAME):
        read_file(Path(TILDE_FILENAME))


def test_expand_user_expands_only_valid_home_prefix():
    assert (expand_user("~/sofa.jpg"), expand_user(TILDE_FILENAME)) == (
        Path.home() / "sofa.jpg",
        Path(TILDE_FILENAME),
    )
