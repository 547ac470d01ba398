from contextlib import closing
from functools import partial

import pytest
from fault_harness import limit_file_size, run_with_fault
from pretraining_harness import log_steps
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from nav_rl_ros.training.logger import TensorBoardLogger


def test_logger_purges_events_after_the_resume_step(tmp_path):
    for purge_step, steps, loss in ((0, range(4), 1.0), (2, [2], 0.5)):
        with closing(TensorBoardLogger(tmp_path, purge_step)) as logger:
            for step in steps:
                logger.log_scalars(step, {"loss": loss, "views": 5.0})
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in events] == [(0, 1), (1, 1), (2, 0.5)]


@pytest.mark.parametrize("max_bytes", [10, 1000], ids=["at the start", "during training"])
def test_logger_reports_full_disk_in_one_line(tmp_path, max_bytes):
    result = run_with_fault(partial(limit_file_size, max_bytes), log_steps, tmp_path, 1000)
    assert result.exit_code == 1 and result.stderr.startswith(f"Error: can't write {tmp_path}")
    assert len(result.stderr.splitlines()) == 1
