"""Converts SIGINT, SIGTERM and SIGHUP into a single KeyboardInterrupt, deferred until it is safe to raise."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
INTERRUPTED_EXIT_CODE = 128 + signal.SIGINT
RETRY_PERIOD_S = 0.02
IMPORT_TIMEOUT_S = 30.0  # After this, an import is assumed to hang and is interrupted.


@contextmanager
def interrupt_on_signal() -> Iterator[None]:
    """Raise KeyboardInterrupt on the first signal. Wrap the whole program: signals are ignored afterwards."""
    signal_times: list[float] = []

    def on_signal(_: int, frame: FrameType | None) -> None:
        # `ros2 launch` forwards the terminal's SIGINT; that duplicate must not interrupt the cleanup.
        _ignore_signals()
        signal_times.append(time.monotonic())
        raise_interrupt(signal.SIGALRM, frame)

    def raise_interrupt(_: int, frame: FrameType | None) -> None:
        # During import, an extension module may suppress the exception or abort the process.
        if not _is_importing(frame) or time.monotonic() - signal_times[0] > IMPORT_TIMEOUT_S:
            raise KeyboardInterrupt
        schedule_retry()

    def schedule_retry() -> None:
        signal.signal(signal.SIGALRM, raise_interrupt)
        signal.setitimer(signal.ITIMER_REAL, RETRY_PERIOD_S)

    def on_unraisable(event: "sys.UnraisableHookArgs") -> None:
        if signal_times and event.exc_type is KeyboardInterrupt:  # A finalizer cannot propagate it.
            schedule_retry()
        else:
            sys.__unraisablehook__(event)

    sys.unraisablehook = on_unraisable
    _install_handler(on_signal)
    try:
        yield
    except (RuntimeError, SystemError, TypeError) as error:
        # rclpy and other bindings convert a KeyboardInterrupt raised in a Python callback to these types.
        if signal_times:
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _ignore_signals()


@contextmanager
def exit_on_signal(exit_code: int = INTERRUPTED_EXIT_CODE) -> Iterator[None]:
    """Exit immediately with `exit_code` on a signal. Use around slow imports, before cleanup is needed."""
    previous_handlers = _install_handler(lambda *_: os._exit(exit_code))
    try:
        yield
    finally:
        for signum, handler in previous_handlers.items():
            signal.signal(signum, handler)


def _ignore_signals() -> None:
    _install_handler(lambda *_: None)  # Not SIG_IGN, which child processes would inherit.


def _install_handler(handler: Callable[..., None]) -> dict[int, Any]:
    """Install `handler` and return the previous handlers. An ignored SIGHUP (nohup) stays ignored."""
    signums = [
        signum
        for signum in TERMINATION_SIGNALS
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN
    ]
    return {signum: signal.signal(signum, handler) for signum in signums}


def _is_importing(frame: FrameType | None) -> bool:
    filenames = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
    return "<frozen importlib._bootstrap>" in filenames
