import fcntl
import os
import signal
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import settings

from nav_rl_ros.nodes.processes import get_namespace_args, make_unique_namespace, run_nav_rl_process
from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost

restrict_discovery_to_localhost()
# A shell's background job ignores SIGINT, and the subprocesses that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def list_segment_lock_files():
    return set(Path("/dev/shm").glob(f"fastrtps_{'[0-9a-f]' * 16}_el"))


@pytest.fixture(scope="session", autouse=True)
def remove_orphaned_shared_memory():
    """Fast DDS leaks the shared-memory segment of a killed node. A running node holds its segment's lock."""
    existing_lock_files = list_segment_lock_files()
    yield
    for lock_path in list_segment_lock_files() - existing_lock_files:
        with suppress(OSError), lock_path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock_path.with_name(lock_path.name.removesuffix("_el")).unlink()
            lock_path.unlink()


@pytest.fixture(autouse=True)
def isolate_ros_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros_home"))


@pytest.fixture(scope="session")
def thor_data_directory():
    """The directory that contains `rooms/` and `thor_events/`, which this project cannot redistribute."""
    if "NAV_RL_DATA" not in os.environ:
        pytest.skip("NAV_RL_DATA is not set")
    return Path(os.environ["NAV_RL_DATA"])


@pytest.fixture(scope="session")
def ros_session():
    from nav_rl_ros.ros.runtime import open_session

    with open_session():
        yield


@pytest.fixture
def namespace():
    return make_unique_namespace()


@pytest.fixture
def node(ros_session, namespace):
    """A node in the test's namespace that spins in a background thread."""
    from rclpy.node import Node

    from nav_rl_ros.ros.runtime import spin_in_thread

    node = Node("test", namespace=namespace)
    with spin_in_thread(node):
        yield node
    node.destroy_node()


@pytest.fixture
def start_process(namespace):
    """A function that starts `nav-rl ARGUMENTS` as a subprocess in the test's namespace."""
    with ExitStack() as stack:
        yield lambda *arguments, **popen_kwargs: stack.enter_context(
            run_nav_rl_process(*arguments, *get_namespace_args(namespace), **popen_kwargs)
        )
