"""SIGINT leaves no child process and prints no traceback. test/nodes covers commands that need a robot."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from process_harness import CliProcess

from nav_rl_ros.nodes.processes import get_namespace_args

# Raises SIGINT when the import of a module begins, either directly or inside a finalizer.
SIGINT_ON_IMPORT_SCRIPT = """
import signal, sys

module, trigger = sys.argv.pop(1), sys.argv.pop(1)

class InterruptingFinalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def on_audit_event(event, arguments):
    if event == "import" and arguments[0] == module:
        InterruptingFinalizer() if trigger == "finalizer" else signal.raise_signal(signal.SIGINT)

sys.addaudithook(on_audit_event)
from nav_rl_ros.cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("module", "trigger", "command", "expected_exit_code"),
    [
        ("click", "import", "goto", 130),
        ("datetime", "import", "stop", 130),  # an extension module imports it, and panics if that fails
        ("nav_rl_ros.nodes.policy", "import", "policy", 0),
        ("torch", "import", "policy --model=demo", 0),
        ("yaml", "finalizer", "base-driver", 0),
    ],
)
def test_sigint_during_import_exits_cleanly(namespace, module, trigger, command, expected_exit_code):
    argv = [
        sys.executable,
        "-P",
        "-c",
        SIGINT_ON_IMPORT_SCRIPT,
        module,
        trigger,
        *command.split(),
        *get_namespace_args(namespace),
    ]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=100, check=False)
    assert (result.returncode, result.stderr) == (expected_exit_code, "")


@pytest.mark.parametrize("command", ["train", "pretrain", "evaluate", "compare --out=page.md"])
def test_sigint_does_not_wait_for_torch_import(command, tmp_path):
    argv = [
        sys.executable,
        "-P",
        "-X",
        "importtime",
        "-c",
        SIGINT_ON_IMPORT_SCRIPT,
        "torch",
        "import",
        *command.split(),
    ]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=100, check=False, cwd=tmp_path)
    assert result.returncode == 130
    assert "torch.nn" not in result.stderr and "Traceback" not in result.stderr


def has_dds_threads(pid):
    with suppress(OSError):  # a thread exited during the scan
        return any("dds" in path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/comm"))
    return False


@pytest.mark.parametrize("command", ["stop --timeout=200", "doctor --wait=200"])
def test_sigint_while_waiting_for_robot_exits_cleanly(namespace, command):
    with CliProcess(*command.split(), *get_namespace_args(namespace)) as process:
        process.wait_until(lambda: has_dds_threads(process.pid))
        assert process.interrupt_and_wait() == 130


def test_record_leaves_no_partial_file_on_sigint(tmp_path):
    with CliProcess("record", "--scene=bathroom", f"--out={tmp_path}/room.h5") as process:
        process.wait_for_output("recording")
        assert process.interrupt_and_wait() == 130
    assert not list(tmp_path.iterdir())


def test_compare_preserves_existing_report_on_sigint(tmp_path):
    experiment = {"question": "?", "scenes": ["grid"], "frames": 10**6, "methods": ["table"]}
    suite = {
        "methods": {"table": {"algo": "q-table", "guidance": "off", "state": "position"}},
        "studies": [experiment],
    }
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(suite))
    (report_path := tmp_path / "page.md").write_text("old")
    with CliProcess("compare", f"--plan={tmp_path}/plan.yaml", f"--out={report_path}") as process:
        process.wait_for_output("frame/s")
        assert process.interrupt_and_wait() == 130
    assert report_path.read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"plan.yaml", "page.md"}


def test_pretrain_writes_no_model_on_sigint(tmp_path):
    with CliProcess("pretrain", "--generated=1", f"--out={tmp_path}", "--seed=77") as process:
        process.wait_for_output("views")
        assert process.interrupt_and_wait() == 130
    assert not (tmp_path / "model.json").exists()


def test_lattice_evaluation_exits_cleanly_on_sigint():
    with CliProcess("evaluate", "--episodes=100000") as process:
        process.wait_for_output("room")
        assert process.interrupt_and_wait() == 130


def find_worker_pids(process, loaded_library):
    pids = [pid for pid, cmdline in process.get_session_processes().items() if "spawn_main" in cmdline]
    return [pid for pid in pids if loaded_library in Path(f"/proc/{pid}/maps").read_text()]


PARALLEL_EVALUATE_ARGS = (
    "evaluate",
    "--protocol=unseen",
    "--scene=bathroom",
    "--scene=kitchen",
    "--episodes=1000",
)


@pytest.mark.parametrize("loaded_library", ["python", "numpy"], ids=["during_startup", "during_job"])
def test_evaluate_terminates_workers_on_sigint(loaded_library):
    with CliProcess(*PARALLEL_EVALUATE_ARGS) as process:
        process.wait_until(lambda: len(find_worker_pids(process, loaded_library)) == 2)
        assert process.interrupt_and_wait() == 130


def test_evaluate_workers_exit_when_parent_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with CliProcess(*PARALLEL_EVALUATE_ARGS) as process:
        process.wait_until(lambda: len(find_worker_pids(process, "numpy")) == 2)
        process.kill()


def has_running_node(process, subcommand):
    return any(
        f"\0{subcommand}\0" in cmdline and has_dds_threads(pid)
        for pid, cmdline in process.get_session_processes().items()
    )


def test_bench_terminates_bridge_on_sigint():
    with CliProcess("bench", "--only=topics") as process:
        process.wait_until(lambda: has_running_node(process, "sim"))
        assert process.interrupt_and_wait() == 130


def test_demo_terminates_nodes_on_sigint(tmp_path):
    with CliProcess("demo", f"--out={tmp_path}/demo.gif") as process:
        process.wait_until(lambda: has_running_node(process, "sim"))
        assert process.interrupt_and_wait() == 130
    assert not (tmp_path / "demo.gif").exists()
