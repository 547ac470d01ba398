"""Distributes per-room jobs over a process pool."""

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from multiprocessing import resource_tracker
from multiprocessing.queues import SimpleQueue
from typing import Any

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.nodes.processes import set_parent_death_signal

PROGRESS_POLL_INTERVAL_S = 0.2

_progress_queue: "SimpleQueue[Any]"  # set in each worker


def report_progress(event: object) -> None:
    """In a worker, send `event` to the `on_progress` callback of `map_in_processes`."""
    _progress_queue.put(event)


def _initialize_worker(progress_queue: "SimpleQueue[Any]") -> None:
    global _progress_queue
    _progress_queue = progress_queue
    set_parent_death_signal()


def map_in_processes[Job, Output](
    function: Callable[[Job], Output],
    jobs: Sequence[Job],
    worker_count: int,
    on_progress: Callable[[Any], None] = lambda _: None,
) -> list[Output]:
    """Return `function(job)` for each job, in order. Workers exit with the call, or if this process dies."""
    resource_tracker.ensure_running()  # Starting it later would unblock the SIGINT blocked below.
    existing_children = set(multiprocessing.active_children())
    context = multiprocessing.get_context("spawn")
    progress_queue = context.SimpleQueue()
    with ProcessPoolExecutor(worker_count, context, _initialize_worker, (progress_queue,)) as pool:
        try:
            # Only the parent handles SIGINT. Workers inherit the mask; an initializer would run too late.
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                futures = [pool.submit(function, job) for job in jobs]
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
            pending = set(futures)
            while pending:
                finished, pending = wait(pending, PROGRESS_POLL_INTERVAL_S, FIRST_EXCEPTION)
                for future in finished:
                    future.result()  # Raises a job's exception without waiting for the other jobs.
                while not progress_queue.empty():
                    on_progress(progress_queue.get())
            return [future.result() for future in futures]
        except BrokenProcessPool as error:
            raise NavError(
                f"a worker was killed; if it ran out of memory, lower --jobs={worker_count}"
            ) from error
        except BaseException:
            for worker in set(multiprocessing.active_children()) - existing_children:
                worker.terminate()
            raise
