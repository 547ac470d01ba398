import signal
import time

import pytest

from nav_rl_ros.cli.workers import map_in_processes, report_progress
from nav_rl_ros.core.errors import NavError


def test_map_in_processes_preserves_input_order():
    assert map_in_processes(abs, [-3, 1, -2], 2) == [3, 1, 2]


def test_map_in_processes_raises_when_worker_is_killed():
    with pytest.raises(NavError, match="killed"):
        map_in_processes(signal.raise_signal, [signal.SIGKILL], 1)


def test_map_in_processes_forwards_progress_from_all_workers():
    events = []
    map_in_processes(report_progress, [3, 1, 2], 2, events.append)
    assert sorted(events) == [1, 2, 3]


def test_map_in_processes_raises_without_waiting_for_earlier_jobs():
    start_time = time.monotonic()
    with pytest.raises(ValueError, match="non-negative"):
        map_in_processes(time.sleep, [100, -1], 2)
    assert time.monotonic() - start_time < 100
