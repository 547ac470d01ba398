"""Scheduling for the lock-step bridge and trainer, which exchange thousands of messages per second."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rclpy.node import Node

from nav_rl_ros.ros.rclpy_internals import create_events_executor
from nav_rl_ros.ros.runtime import spin_until_signal


@contextmanager
def use_batch_scheduling() -> Iterator[None]:
    """Run this process's threads under SCHED_BATCH, so that they wake without preempting others.

    Messages are then handled in batches. On shared cores, each message would otherwise cost a context
    switch and cache misses.
    """
    _switch_scheduling_policy(os.SCHED_OTHER, os.SCHED_BATCH)
    try:
        yield
    finally:
        _switch_scheduling_policy(os.SCHED_BATCH, os.SCHED_OTHER)


def _switch_scheduling_policy(old_policy: int, new_policy: int) -> None:
    for task in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # the thread has exited, or a sandbox denies the system call
            if os.sched_getscheduler(int(task.name)) == old_policy:
                os.sched_setscheduler(int(task.name), new_policy, os.sched_param(0))


class PublishQueue:
    """Defers calls, in FIFO order, until the executor has handled the messages already received.

    Copying a frame evicts the CPU cache, so handlers interleaved with publishing would run with a cold cache.
    """

    def __init__(self, node: Node) -> None:
        self._pending_calls: list[tuple[Callable[..., None], tuple]] = []
        self._node = node

    def put(self, function: Callable[..., None], *arguments: object) -> None:
        if not self._pending_calls:
            assert self._node.executor
            self._node.executor.create_task(self._run_pending_calls)
        self._pending_calls.append((function, arguments))

    def _run_pending_calls(self) -> None:
        calls, self._pending_calls = self._pending_calls, []
        for function, arguments in calls:
            function(*arguments)


def spin_events_executor(node: Node) -> None:
    """Spin `node` until a signal. The default executor would iterate over all subscriptions per message."""
    spin_until_signal(node, create_events_executor)
