"""Tests of the bundled THOR scene set, against the fake Unity process."""

from lattice_harness import compute_metrics, make_environment_factory, make_training_state

from nav_rl_ros.storage.scene_set import read_scene_set
from nav_rl_ros.storage.scene_settings import SceneSettings
from nav_rl_ros.training.runner import train


def load_bundled_rooms():
    return SceneSettings(rooms="thor", split="paper").resolve_rooms()


def test_scene_set_lists_paper_rooms(thor_data_directory):
    paper_rooms = read_scene_set(thor_data_directory / "rooms" / "rooms.json", "paper")
    assert [room.scene for room in load_bundled_rooms()] == [f"thor:{room.name}" for room in paper_rooms]


def test_training_derives_lattices_and_targets_with_few_unity_restarts(fake_thor_settings, tmp_path):
    assert len(load_bundled_rooms()) == 20
    rooms = load_bundled_rooms()[::10]
    state = make_training_state(rooms, algo="value-iteration", targets=5, simulators=1, episode_steps=10)
    model = train(state, make_environment_factory(rooms, fake_thor_settings), tmp_path / "model")
    assert len(state.episodes) > 50
    assert len((tmp_path / "pids").read_text().split()) <= 4  # two launches per scene: targets, exploration
    for room in rooms:
        metrics = compute_metrics(model, room, thor=fake_thor_settings)
        assert metrics["targets_solved"] == 5 and metrics["optimal_actions"] == 1
