"""Node utilities: rclpy initialization, validated parameters, diagnostics and executors."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.executors import Executor, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.settings import Settings

SHUTDOWN_TIMEOUT = 1.0  # seconds that a signal handler or a shutdown waits for a running callback
RCLPY_PARAMETERS = ("use_sim_time", "start_type_description_service")


@contextmanager
def open_session(ros_args: Sequence[str] = ()) -> Iterator[None]:
    """Initialize rclpy without its signal handlers, and shut it down on exit.

    SIGINT raises KeyboardInterrupt and leaves the context valid, so a node can still publish a final stop.
    """
    try:
        rclpy.init(args=list(ros_args), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SettingsError(f"invalid --ros-args: {str(error).splitlines()[0]}") from error
    try:
        yield
    except InvalidParameterTypeException as error:  # for use_sim_time, which rclpy declares itself
        raise SettingsError(f"invalid --ros-args: {error}") from error
    finally:
        rclpy.try_shutdown()


class SettingsNode(Node):
    """Base class of a node that calls `declare_settings`.

    It declares every parameter override, which is the only public way to list them, misspelled ones included.
    """

    def __init__(self, node_name: str) -> None:
        super().__init__(node_name, automatically_declare_parameters_from_overrides=True)

    def declare_parameters(self, namespace: str, parameters: Any, ignore_override: bool = False) -> Any:
        if ignore_override:  # rclpy checks the types of RCLPY_PARAMETERS only if it declares them itself
            parameters = [parameter for parameter in parameters if parameter[0] not in RCLPY_PARAMETERS]
        return super().declare_parameters(namespace, parameters, ignore_override)


def declare_settings[S: Settings](
    node: SettingsNode, settings_class: type[S], cli_overrides: Mapping[str, Any]
) -> S:
    """Validate the settings, and declare each field as a read-only parameter of `node`.

    ROS parameter overrides take precedence over `cli_overrides`, and those over the defaults.
    """
    names = node.get_parameters_by_prefix("")
    ros_overrides = {name: node.get_parameter(name).value for name in names if name not in RCLPY_PARAMETERS}
    for name in ros_overrides:
        node.undeclare_parameter(name)
    settings = settings_class.from_values({**cli_overrides, **ros_overrides})
    for name, value in settings.model_dump(mode="json").items():
        description = settings_class.model_fields[name].description or ""
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        is_scalar = value is None or isinstance(value, bool | int | float | str)
        node.declare_parameter(name, value if is_scalar else str(value), descriptor, ignore_override=True)
    return settings


def get_ros_time(node: Node) -> float:
    """Return the time on the clock of `node`, in seconds."""
    return node.get_clock().now().nanoseconds * 1e-9


def create_wall_timer(node: Node, period: float, callback: Callable[[], None]) -> None:
    """Call `callback` every `period` seconds of steady time, even while simulated time is paused."""
    node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def publish_diagnostics(node: Node, get_health: Callable[[], tuple[bool, str]]) -> None:
    """Publish `get_health()`, which returns (is_ok, message), on /diagnostics at 1 Hz."""
    publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 1)

    def publish_status() -> None:
        is_ok, message = get_health()
        level = DiagnosticStatus.OK if is_ok else DiagnosticStatus.WARN
        status = DiagnosticStatus(level=level, name=node.get_fully_qualified_name(), message=message)
        diagnostics = DiagnosticArray(status=[status])
        diagnostics.header.stamp = node.get_clock().now().to_msg()
        publisher.publish(diagnostics)

    create_wall_timer(node, 1.0, publish_status)


def spin_until(
    node: Node,
    condition: Callable[[], bool],
    executor_factory: Callable[[], Executor] = SingleThreadedExecutor,
) -> None:
    """Spin `node` in the calling thread until `condition()` is True."""
    with _open_executor(node, executor_factory) as executor:
        _run_executor(executor, condition)


def spin_until_signal(node: Node, executor_factory: Callable[[], Executor] = SingleThreadedExecutor) -> None:
    """Spin `node` until SIGINT, SIGTERM or SIGHUP. Call only from the main thread.

    The signal's handler is deferred until the running callback returns, for at most SHUTDOWN_TIMEOUT.
    """
    deferred_handlers: list[Callable[[], object]] = []

    def defer_handler(handler: Callable[..., object], *arguments: Any) -> None:
        deferred_handlers.append(partial(handler, *arguments))
        signal.signal(signal.SIGALRM, lambda *_: deferred_handlers[0]())
        signal.setitimer(signal.ITIMER_REAL, SHUTDOWN_TIMEOUT)

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if callable(handler := signal.getsignal(signal_number)):
            signal.signal(signal_number, partial(defer_handler, handler))
    spin_until(node, lambda: bool(deferred_handlers), executor_factory)
    signal.setitimer(signal.ITIMER_REAL, 0)
    deferred_handlers[0]()


@contextmanager
def spin_in_thread(node: Node) -> Iterator[Callable[[], None]]:
    """Spin `node` in a background thread.

    Yield a function that blocks on that thread and re-raises any exception from a callback.
    """
    stop_event = threading.Event()
    with _open_executor(node, SingleThreadedExecutor) as executor, ThreadPoolExecutor(1) as pool:
        spin_future = pool.submit(_run_executor, executor, stop_event.is_set)
        try:
            yield spin_future.result
        except Exception:
            if spin_future.done():
                spin_future.result()  # raise the root cause; the `with` body only observed a topic timeout
            raise
        finally:
            stop_event.set()


@contextmanager
def _open_executor(node: Node, executor_factory: Callable[[], Executor]) -> Iterator[Executor]:
    executor = executor_factory()
    executor.add_node(node)
    try:
        yield executor
    finally:
        executor.remove_node(node)
        # After a KeyboardInterrupt, the executor may count a callback as running indefinitely.
        executor.shutdown(SHUTDOWN_TIMEOUT)


def _run_executor(executor: Executor, should_stop: Callable[[], bool]) -> None:
    while not should_stop():
        executor.spin_once(0.1)
