"""Simulator client for the demo and evaluation: sets poses, captures images and records ground truth."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import UInt32
from std_srvs.srv import Trigger

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.nodes.client import NavClient
from nav_rl_ros.ros.images import message_to_image
from nav_rl_ros.ros.messages import message_to_pose, pose_to_message, stamp_to_seconds
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.srv import CaptureView, ResetScene

UPDATE_WAIT_DURATION = 0.25  # seconds on the simulator's clock
DEADLINE_CHECK_PERIOD_S = 0.2  # wall time


class PosedImage(NamedTuple):
    pose: Pose
    image: Image


class SimClient:
    """Receives messages only while `client` spins."""

    def __init__(self, client: NavClient) -> None:
        self._client = client
        self.trajectory: list[Pose] = []  # ground-truth poses since the last `clear_history`
        self.contact_count = 0
        self._poses_by_time: dict[float, Pose] = {}
        self._frames: list[CompressedImage] = []
        self.sim_time = 0.0  # stamp of the latest ground-truth pose, in seconds
        client.node.create_subscription(PoseStamped, "ground_truth", self._on_ground_truth, 1000)
        client.node.create_subscription(UInt32, "contacts", self._on_contacts, LATCHED)

    def start_recording(self) -> None:
        topic = "camera/image_raw/compressed"
        self._client.node.create_subscription(CompressedImage, topic, self._on_frame, RELIABLE)

    def set_pose(self, pose: Pose, seed: int = 0) -> None:
        response = self._call_service(
            ResetScene, "reset_scene", use_pose=True, pose=pose_to_message(pose), seed=seed
        )
        self._client.wait_until(
            lambda: self.sim_time > stamp_to_seconds(response.pose.header.stamp), "ground_truth"
        )
        self.clear_history()

    def capture_image(self, pose: Pose) -> Image:
        return message_to_image(
            self._call_service(CaptureView, "capture_view", pose=pose_to_message(pose)).image
        )

    def clear_history(self) -> None:
        self.trajectory, self._frames = self.trajectory[-1:], self._frames[-1:]
        self._poses_by_time = {self.sim_time: self.trajectory[-1]} if self.trajectory else {}

    def wait_for_update(self) -> None:
        """Wait UPDATE_WAIT_DURATION of `sim_time`, so that the latest pose is newer than the last motion."""
        end_time = self.sim_time + UPDATE_WAIT_DURATION
        self._client.wait_until(lambda: self.sim_time > end_time, "ground_truth")

    @contextmanager
    def cancel_goal_after(self, deadline: float) -> Iterator[None]:
        """Within the context, cancel the policy node's goal once `sim_time` exceeds `deadline`."""
        node = self._client.node
        cancel_client = node.create_client(Trigger, "cancel")

        def check_deadline() -> None:
            if self.sim_time > deadline:
                cancel_client.call_async(Trigger.Request())

        timer = node.create_timer(DEADLINE_CHECK_PERIOD_S, check_deadline)
        try:
            yield
        finally:
            node.destroy_timer(timer)
            node.destroy_client(cancel_client)

    def get_posed_images(self) -> list[PosedImage]:
        """Return the frames since the last `clear_history`, each with the ground-truth pose of its stamp."""
        pairs = (
            (self._poses_by_time.get(stamp_to_seconds(frame.header.stamp)), frame) for frame in self._frames
        )
        return [PosedImage(pose, message_to_image(frame)) for pose, frame in pairs if pose is not None]

    def _call_service(self, service_type: type, service: str, **request: Any) -> Any:
        # A received pose shows that the bridge has discovered this client. An earlier response would be lost.
        self._client.wait_until(lambda: bool(self.trajectory), "ground_truth")
        response = self._client.call(service_type, service, **request)
        if not response.success:
            raise SceneError(response.message)
        return response

    def _on_ground_truth(self, message: PoseStamped) -> None:
        self.sim_time = stamp_to_seconds(message.header.stamp)
        self.trajectory.append(message_to_pose(message.pose))
        self._poses_by_time[self.sim_time] = self.trajectory[-1]

    def _on_contacts(self, message: UInt32) -> None:
        self.contact_count = message.data

    def _on_frame(self, message: CompressedImage) -> None:
        self._frames.append(message)
