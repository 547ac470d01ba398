"""The Environment protocol over ROS topics, with one namespace per lock-step simulator.

An episode's state is only a scene and a pose, so it can migrate to any simulator with one reset.
"""

import itertools
import math
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo

from nav_rl_ros.core.camera import Camera
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import Motion, Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros.messages import pose_to_message
from nav_rl_ros.ros.polling import POLL_TIMEOUT, PollingSubscription
from nav_rl_ros.ros.simulator_client import SimulatorClient
from nav_rl_ros.ros.simulator_pool import EpisodeState, SimulatorPool, SimulatorSlot
from nav_rl_ros.srv import ResetScene
from nav_rl_ros.training.envs.environment import SimulatorObservation, check_motion_result

RESEND_PERIOD = 0.5  # seconds
MAX_COMMAND_RETRIES = 5  # a command can become stale while the bridge loads a scene


class SimulatorPoolConfig(NamedTuple):
    """The simulator pool, and the parameters that are not available from its topics."""

    pool: SimulatorPool
    camera_height: float
    timeout: float  # seconds to wait for a simulator's response
    check_health: Callable[[], None] = lambda: None  # called while waiting; raises to abort the wait
    compressed: bool = False


class TopicEnvironment:
    """Runs the pool's episodes listed in `episode_ids`. It polls `node`, so no executor may spin it."""

    def __init__(self, node: Node, config: SimulatorPoolConfig, episode_ids: Sequence[int]) -> None:
        self.size, self._node, self._config, self._episode_ids = len(episode_ids), node, config, episode_ids
        self._pool = config.pool
        self._slots: list[SimulatorSlot] = []
        self._applied_assignment: Sequence[SimulatorSlot] | None = None
        self._clients: dict[SimulatorSlot, SimulatorClient] = {}
        self._episode_states: dict[int, EpisodeState] = {}
        # A random initial id avoids collisions with other workers that use the same simulator.
        self._command_ids = itertools.count(secrets.randbits(31))

    @property
    def camera(self) -> Camera:
        camera_info = self._call_with_failover(0, self._read_camera_info)
        vertical_fov_deg = math.degrees(2 * math.atan(camera_info.height / 2 / camera_info.k[4]))
        return Camera(
            camera_info.width, camera_info.height, round(vertical_fov_deg, 3), self._config.camera_height
        )

    def reset(self, index: int, scene: str, start: Pose | int) -> SimulatorObservation:
        return self._call_with_failover(index, lambda slot: self._reset_simulator(slot, index, scene, start))

    def step(self, motions: Sequence[Motion]) -> list[SimulatorObservation]:
        observations: dict[int, SimulatorObservation] = {}
        retry_counts: Counter[int] = Counter()
        while len(observations) < self.size:
            index_by_slot = {
                slot: index for index, slot in enumerate(self._refresh_slots()) if index not in observations
            }
            with ExitStack() as locks:
                for slot in sorted(index_by_slot, key=id):  # a global lock order prevents deadlock
                    locks.enter_context(slot.lock)
                pending_slots = [
                    slot
                    for slot, index in index_by_slot.items()
                    if self._try_operation(self._send_motion, slot, index, motions[index])
                ]
                # Wait for the last command first: the earlier results have usually arrived by then.
                for slot in reversed(pending_slots):
                    index = index_by_slot[slot]
                    if observation := self._try_operation(
                        self._receive_result, slot, index, motions[index], retry_counts
                    ):
                        observations[index] = observation
        return [observations[index] for index in range(self.size)]

    def close(self) -> None:
        self._node.destroy_node()

    def _refresh_slots(self) -> list[SimulatorSlot]:
        """Apply the pool's current assignment, and return one slot per episode, each with a client."""
        while (assignment := self._pool.slots) is not self._applied_assignment:
            self._slots = [assignment[episode_id] for episode_id in self._episode_ids if assignment]
            for slot in self._clients.keys() - self._slots:
                self._clients.pop(slot).close()
            for slot in self._slots:
                if slot not in self._clients:
                    self._clients[slot] = SimulatorClient(self._node, slot.prefix, self._config.compressed)
            if assignment:
                self._applied_assignment = assignment
            else:
                self._wait_until(self._poll_slots, SimulatorSlot("", ""))
        return self._slots

    def _poll_slots(self) -> bool:
        time.sleep(POLL_TIMEOUT)
        return bool(self._pool.slots)

    def _try_operation[T](
        self, operation: Callable[..., T], slot: SimulatorSlot, *arguments: Any
    ) -> T | None:
        """Return `operation(slot, *arguments)`, or None if the simulator failed and the pool can continue."""
        try:
            return operation(slot, *arguments)
        except SceneError as error:
            self._pool.report_failure(slot, error)
            return None

    def _call_with_failover[T](self, index: int, operation: Callable[[SimulatorSlot], T]) -> T:
        """Run `operation` on the slot of episode `index`, and retry on its new slot after a failure."""
        while True:
            with (slot := self._refresh_slots()[index]).lock:
                if (result := self._try_operation(operation, slot)) is not None:
                    return result

    def _reset_simulator(
        self, slot: SimulatorSlot, index: int, scene: str, start: Pose | int
    ) -> SimulatorObservation:
        client, request = self._clients[slot], ResetScene.Request(scene=scene)
        if isinstance(start, Pose):
            request.use_pose, request.pose = True, pose_to_message(start)
        else:
            request.seed = start
        self._wait_until(client.poll_connection, slot)
        slot.episode_state = None
        client.reset_client.send_request(request)
        self._wait_until(client.reset_client.poll_response, slot)
        response = client.reset_client.response
        if not response.success:
            raise SceneError(response.message)
        stamp_ns = Time.from_msg(response.pose.header.stamp).nanoseconds
        self._wait_until(lambda: client.poll_observation(stamp_ns), slot)
        return self._record_observation(slot, index, scene)

    def _restore_episode(self, slot: SimulatorSlot, index: int) -> None:
        if slot.episode_state is not self._episode_states[index]:
            self._reset_simulator(slot, index, *self._episode_states[index])

    def _send_motion(self, slot: SimulatorSlot, index: int, motion: Motion) -> bool:
        self._restore_episode(slot, index)
        slot.episode_state = None
        self._clients[slot].send_command(next(self._command_ids) % 2**32, motion)
        return True

    def _receive_result(
        self, slot: SimulatorSlot, index: int, motion: Motion, retry_counts: Counter[int]
    ) -> SimulatorObservation | None:
        """Return the observation after `motion`, or None if the command was rejected and must be retried."""
        client = self._clients[slot]
        self._wait_until(client.poll_result, slot, client.resend_command)
        if client.result.outcome == Outcome.REJECTED and retry_counts[index] < MAX_COMMAND_RETRIES:
            retry_counts[index] += 1
            return None
        check_motion_result(motion, client.result)
        return self._record_observation(slot, index, self._episode_states[index][0])

    def _record_observation(self, slot: SimulatorSlot, index: int, scene: str) -> SimulatorObservation:
        observation = self._clients[slot].get_observation()
        slot.episode_state = self._episode_states[index] = scene, observation.pose
        return observation

    def _read_camera_info(self, slot: SimulatorSlot) -> CameraInfo:
        self._restore_episode(slot, 0)  # a recorded scene has its own camera parameters
        with closing(
            PollingSubscription(self._node, CameraInfo, f"{slot.prefix}camera/camera_info")
        ) as subscription:
            self._wait_until(subscription.read_until_stamp, slot)
        return deserialize_message(subscription.latest_data, CameraInfo)

    def _wait_until(
        self, poll: Callable[[], bool], slot: SimulatorSlot, resend: Callable[[], None] = lambda: None
    ) -> None:
        """Call `poll` until it returns True. To avoid busy-waiting, it must block briefly otherwise."""
        start_time = last_check_time = time.monotonic()
        while not poll():
            if not slot.is_available:
                raise SceneError(f"bridge {slot.bridge_name} disconnected")
            if (now := time.monotonic()) - last_check_time > RESEND_PERIOD:
                self._config.check_health()
                if now - start_time > (timeout := self._config.timeout):
                    topic = self._node.resolve_topic_name(f"{slot.prefix}motion_command")
                    raise SceneError(f"no simulator responded on {topic} within {timeout:.0f} s")
                resend()
                last_check_time = now
