import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from click.testing import CliRunner
from fault_harness import run_with_fault
from hosts import INTERFACE, create_host_pair
from pretraining_harness import make_random_dataset, run_rank, train_until_interrupt

from nav_rl_ros.cli.pretrain import command
from nav_rl_ros.core.errors import ModelError, SceneError
from nav_rl_ros.core.occupancy_grid import OccupancyGrid
from nav_rl_ros.networks.feature_batch import RELATIVE_POSE_ENCODER
from nav_rl_ros.networks.weights import get_weights
from nav_rl_ros.perception.encoder import Encoder, ensure_encoder_exported
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.storage.scene_set import resolve_room
from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME
from nav_rl_ros.training.pretraining import dataset
from nav_rl_ros.training.pretraining.dataset import load_dataset
from nav_rl_ros.training.pretraining.distributed import ProcessGroup
from nav_rl_ros.training.pretraining.pair_sampler import PairSampler
from nav_rl_ros.training.pretraining.settings import PretrainConfig
from nav_rl_ros.training.pretraining.trainer import RelativePoseTrainer
from sim_bridge.hardware.base import open_base

SINGLE_PROCESS = ProcessGroup(0, 1, torch.device("cpu"))
# The keys of the network in a checkpoint of versions 0.2.0 to 0.2.2, in the order of its state dict.
RELEASED_LAYERS = "first consensus overall expect second shrink gather.0 gather.1 ponder.0 ponder.2 head"
RELEASED_KEYS = ["cell_bias", "log_sharpness", "project.weight"] + [
    f"{layer}.{parameter}" for layer in RELEASED_LAYERS.split() for parameter in ("weight", "bias")
]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    cache_directory, encoder = tmp_path_factory.mktemp("datasets"), Encoder(RELATIVE_POSE_ENCODER)
    scenes = ["bathroom:1", "bathroom:2", "bathroom:3", "bathroom:4"]
    return [
        load_dataset(resolve_room(scene), 0, 64, 0, encoder, open_base, cache_directory) for scene in scenes
    ]


def test_trainer_generalizes_to_held_out_rooms(datasets, tmp_path):
    trainer = RelativePoseTrainer(PretrainConfig(updates=50), [], SINGLE_PROCESS, tmp_path)
    trainer.train_network(datasets[:2], 60)
    batch = PairSampler(datasets[2:]).sample_batch(np.random.default_rng(0))
    mismatched_batch = batch._replace(
        goals=batch.goals._replace(quantized_features=np.roll(batch.goals.quantized_features, 1, axis=0))
    )
    assert batch.compute_loss(trainer.network) < mismatched_batch.compute_loss(trainer.network) - 0.5


@pytest.mark.parametrize("version", ["current", "0.2.2", "0.2.0"])
def test_trainer_resumes_to_identical_weights(tmp_path, version):
    config, datasets = PretrainConfig(updates=2), [make_random_dataset(seed) for seed in range(2)]
    uninterrupted = RelativePoseTrainer(config, [], SINGLE_PROCESS, tmp_path / "uninterrupted")
    uninterrupted.train_network(datasets, 0)
    train_until_interrupt(RelativePoseTrainer(config, [], SINGLE_PROCESS, tmp_path), datasets, 1)
    arrays = safetensors.numpy.load((tmp_path / CHECKPOINT_FILENAME).read_bytes())
    if version != "current":
        for key, released_key in zip(uninterrupted.network.state_dict(), RELEASED_KEYS, strict=True):
            arrays[f"network.{released_key}"] = arrays.pop(f"network.{key}")
    if version == "0.2.0":
        arrays = {key.replace(".", "/", 1 + key[0].isdigit()): array for key, array in arrays.items()}
    safetensors.numpy.save_file(arrays, tmp_path / CHECKPOINT_FILENAME)
    with pytest.raises(ModelError, match="seed=0, not 1"):
        RelativePoseTrainer(PretrainConfig(updates=2, seed=1), [], SINGLE_PROCESS, tmp_path)
    resumed = RelativePoseTrainer(config, [], SINGLE_PROCESS, tmp_path)
    assert resumed.update_count == 1
    resumed.train_network(datasets, 0)
    np.testing.assert_equal(get_weights(resumed.network), get_weights(uninterrupted.network))


def test_ranks_resume_to_identical_weights_without_a_shared_directory(tmp_path):
    world_size = 3  # With 2 ranks, the order of summation cannot affect the rounding.
    with ThreadPoolExecutor(world_size) as pool:
        results = pool.map(
            lambda rank: run_with_fault(None, run_rank, rank, world_size, tmp_path), range(world_size)
        )
        for result in results:
            assert result.exit_code == 0 and "Warning" not in result.stderr, result.stderr
    expected, *others = map(safetensors.numpy.load_file, tmp_path.glob("*.safetensors"))
    np.testing.assert_equal(others, [expected] * (2 * world_size - 1))


def test_pretrain_accepts_lessons_with_a_warning(tmp_path):
    result = CliRunner().invoke(command, ["--lessons=1", "--generated=0", f"--out={tmp_path}"])
    assert "--lessons=1 is ignored" in result.stderr
    assert "at least 2 rooms" in str(result.exception)


@pytest.mark.parametrize(
    ("spec_changes", "is_cache_hit"),
    [
        ({"grid": 1}, True),
        ({"name": "other/encoder"}, False),
        ({"precision": "float32"}, False),
        ({"revision": "other"}, False),
        ({"size": 64}, False),
        ({"stage": 2}, False),
    ],
    ids=str,
)
def test_dataset_cache_is_keyed_by_the_encoder(tmp_path, monkeypatch, spec_changes, is_cache_hit):
    rendered_specs = []

    def render_views(renderer, camera, view_count, encoder, rng):
        rendered_specs.append(encoder.spec)
        return dict.fromkeys(("poses", *dataset.FEATURE_CACHE_KEYS), np.zeros(1))

    monkeypatch.setattr(dataset, "_render_views", render_views)
    renderer = SimpleNamespace(occupancy_grid=SimpleNamespace(clearances=np.ones(1)))
    for spec in (RELATIVE_POSE_ENCODER, RELATIVE_POSE_ENCODER.model_copy(update=spec_changes)):
        load_dataset(
            resolve_room("bathroom"), 0, 16, 0, SimpleNamespace(spec=spec), lambda *_: renderer, tmp_path
        )
    assert len(rendered_specs) == (1 if is_cache_hit else 2)


def test_load_dataset_rejects_room_without_clearance(tmp_path):
    renderer = SimpleNamespace(
        occupancy_grid=OccupancyGrid(np.pad(np.zeros((4, 4), bool), 1, constant_values=True), (0, 0), 0.05)
    )
    with pytest.raises(SceneError, match="bathroom has no free space"):
        load_dataset(
            resolve_room("bathroom"), 0, 16, 0, Encoder(RELATIVE_POSE_ENCODER), lambda *_: renderer, tmp_path
        )


def test_pretrain_trains_one_model_on_two_hosts_under_torchrun(tmp_path, monkeypatch):
    ensure_encoder_exported(RELATIVE_POSE_ENCODER)  # The isolated hosts cannot download it.
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", INTERFACE)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    scene_options = [f"--scene=bathroom:{seed}" for seed in range(4)]
    options = [*scene_options, "--generated=0", "--cameras=1", "--views=16", "--updates=6", "--lessons=2"]
    with create_host_pair() as hosts, ExitStack() as stack:
        processes = [
            stack.enter_context(
                host.run_process(
                    *(sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={rank}"),
                    *(f"--master-addr={hosts[0].address}", "-m", "nav_rl_ros.cli", "pretrain", *options),
                    f"--out={tmp_path / str(rank)}",
                )
            )
            for rank, host in enumerate(hosts)
        ]
        assert [process.wait(200) for process in processes] == [0, 0]
        received_bytes = hosts[0].get_received_bytes()
    model = load_model(tmp_path / "0")
    assert (model.config.settings["learners"], len(model.config.scenes)) == (2, 4)
    # Gradients are exchanged on every update.
    assert received_bytes > 5 * sum(weight.nbytes for weight in model.weights.values())
    assert not (tmp_path / "1").exists()
