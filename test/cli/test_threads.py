import subprocess
import sys

PRINT_THREAD_COUNT_SCRIPT = """
import atexit, os
atexit.register(lambda: print(__import__("numpy") and len(os.listdir("/proc/self/task"))))
from nav_rl_ros.cli.main import main
main()
"""


def test_node_command_starts_no_blas_threads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    argv = [sys.executable, "-P", "-c", PRINT_THREAD_COUNT_SCRIPT, "policy", "--help"]
    assert subprocess.check_output(argv, text=True, timeout=100).splitlines()[-1] == "1"
