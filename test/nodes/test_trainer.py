"""Tests of the trainer and the bridge as separate processes that communicate only over topics."""

from process_harness import CliProcess
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nav_rl_ros.nodes.processes import get_namespace_args
from nav_rl_ros.training.checkpoint import CHECKPOINT_FILENAME

SCENE = "bathroom"
FRAME_COUNT = 4000  # With half as many, A3C often ends near the thresholds asserted below.


def make_train_arguments(output_directory, *options):
    base_options = ("--scene", SCENE, "--out", output_directory, "--frames", FRAME_COUNT, "--encoder-grid", 2)
    return ("train", *base_options, *options)


def assert_model_converged(model_directory):
    """For comparison, an untrained network has a steps_over_shortest of about 50."""
    with CliProcess(
        "evaluate", "--model", model_directory, "--scene", SCENE, "--episodes", 60, "--json"
    ) as evaluation:
        metrics = evaluation.read_json_output()
    assert metrics["steps_over_shortest"] < 1.5
    assert metrics["targets_solved"] == 5
    assert metrics["success"] >= 0.9
    assert FRAME_COUNT - 20 <= metrics["training_frames"] <= FRAME_COUNT


def get_resume_frame(process):
    return int(process.wait_for_output(r"Resuming from frame (\d+)")[1])


def test_a3c_converges_after_sigint_and_sigkill(tmp_path):
    output_directory, checkpoint_path = tmp_path / "model", tmp_path / "model" / CHECKPOINT_FILENAME
    with CliProcess(*make_train_arguments(output_directory)) as first_run:
        first_run.wait_for_output(rf" [1-9]\d*/{FRAME_COUNT}")
        assert first_run.interrupt_and_wait() == 130
    assert not (output_directory / "model.json").exists()
    initial_mtime_ns = checkpoint_path.stat().st_mtime_ns

    with CliProcess(*make_train_arguments(output_directory, "--checkpoint-seconds", 1)) as second_run:
        second_run.wait_until(lambda: checkpoint_path.stat().st_mtime_ns > initial_mtime_ns)
        second_run.kill()  # This also terminates its bridge.
        first_resume_frame = get_resume_frame(second_run)

    with CliProcess(*make_train_arguments(output_directory)) as final_run:
        assert final_run.wait_for_exit() == 0, final_run.output
        assert 0 < first_resume_frame < get_resume_frame(final_run) < FRAME_COUNT
    assert not checkpoint_path.exists()
    assert_model_converged(output_directory)


def test_dqn_converges_on_attached_bridge_and_logs_to_tensorboard(namespace, tmp_path):
    with (
        CliProcess("sim", "--scene", SCENE, "--simulators", 4, *get_namespace_args(namespace)),
        CliProcess(
            *make_train_arguments(tmp_path, "--algo", "dqn", "--attach"), *get_namespace_args(namespace)
        ) as trainer,
    ):
        assert trainer.wait_for_exit() == 0, trainer.output
    assert_model_converged(tmp_path)
    losses = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert losses[-1].step > FRAME_COUNT - 20
    assert losses[-1].value < losses[0].value


def test_train_does_not_overwrite_existing_model(tmp_path):
    (tmp_path / "model.json").write_text("existing model")
    with CliProcess(*make_train_arguments(tmp_path)) as process:
        assert process.wait_for_exit() == 1 and "--overwrite" in process.output
    assert (tmp_path / "model.json").read_text() == "existing model"


def test_train_reports_unknown_scene_in_one_line(tmp_path):
    with CliProcess("train", "--out", tmp_path / "model", "--scene", "ballroom") as process:
        assert process.wait_for_exit() == 1
        (line,) = process.output.splitlines()
    assert "there is no scene 'ballroom'" in line
    assert not (tmp_path / "model").exists()
