"""Scalar logging to TensorBoard, with write errors reported as NavError."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tensorboard.summary.writer import event_file_writer
from torch.utils.tensorboard import SummaryWriter

from nav_rl_ros.core.errors import NavError

TENSORBOARD_DIRECTORY = "tensorboard"  # Relative to the model directory.


class TensorBoardLogger:
    """TensorBoard purges the events from `purge_step` on, which an interrupted run may have written."""

    def __init__(self, log_directory: Path, purge_step: int = 0) -> None:
        self._log_directory = log_directory
        with self._translate_write_errors():
            self._writer = SummaryWriter(str(log_directory), purge_step=purge_step)

    def log_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        with self._translate_write_errors():
            for tag, value in scalars.items():
                self._writer.add_scalar(tag, value, step)

    def close(self) -> None:
        with self._translate_write_errors():
            self._writer.close()

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NavError(f"can't write {self._log_directory}: {error}") from error


def _report_thread_exception(arguments: threading.ExceptHookArgs) -> None:
    """Omit the traceback of TensorBoard's writer thread: the next `SummaryWriter` call raises its error."""
    if type(arguments.thread).__module__ != event_file_writer.__name__:
        _previous_excepthook(arguments)


# Never restored, because the writer thread may reach the hook after the logger has raised its error.
_previous_excepthook, threading.excepthook = threading.excepthook, _report_thread_exception
