"""Policy node: accepts targets by service or action and navigates to them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from nav_rl_ros.action import NavigateToImage
from nav_rl_ros.core.camera import Picture
from nav_rl_ros.core.errors import ModelError, NavError, PictureError
from nav_rl_ros.core.observation_spec import ObservationSpec
from nav_rl_ros.core.paths import get_state_directory
from nav_rl_ros.core.status import State, Status
from nav_rl_ros.msg import NavigationStatus
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.navigator import Decision, Navigator
from nav_rl_ros.navigation.planner_policy import PlannerPolicy
from nav_rl_ros.navigation.visualization import compose_panels, draw_probability_bars
from nav_rl_ros.nodes.goal_executor import GoalExecutor, GoalHandle, StatusCallback
from nav_rl_ros.nodes.goal_server import GoalServer
from nav_rl_ros.nodes.locate_server import LocateServer
from nav_rl_ros.nodes.settings import PolicySettings
from nav_rl_ros.ros.images import image_to_message, message_to_picture
from nav_rl_ros.ros.messages import status_to_message
from nav_rl_ros.ros.qos import LATCHED, RELIABLE
from nav_rl_ros.ros.ros_robot import RosRobot
from nav_rl_ros.ros.runtime import SettingsNode, declare_settings, publish_diagnostics
from nav_rl_ros.srv import LocateTarget, SaveTarget, SetTarget
from nav_rl_ros.storage.images import decode_image
from nav_rl_ros.storage.model import load_model
from nav_rl_ros.storage.target_store import TargetStore
from nav_rl_ros.vision.places import PoseEstimate


class PolicyNode(SettingsNode, LifecycleNode):
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        super().__init__("policy")
        settings = declare_settings(self, PolicySettings, overrides)
        model = load_model(settings.model)
        if (
            model.config.kind == "lattice"
            and not ObservationSpec(model.config.state, model.config.shape.scenes).uses_camera
        ):
            raise ModelError(
                f"a model with state={model.config.state} requires ground truth, which a robot cannot provide"
            )
        self._policy = make_policy(model, settings, settings)
        self._is_active = False
        self._target_store = TargetStore(Path(settings.targets_dir or get_state_directory() / "targets"))
        self._robot = RosRobot(self, settings)
        navigator = Navigator(self._policy, settings.max_steps)
        self._goal_executor = GoalExecutor(
            navigator, self._robot, self._on_goal_status, self._publish_debug_image
        )
        self._status_publisher = self.create_publisher(NavigationStatus, "navigation_status", LATCHED)
        self._target_image_publisher = self.create_publisher(Image, "target_image", LATCHED)
        self._debug_image_publisher = self.create_publisher(Image, "debug_image", RELIABLE)
        self.create_service(SetTarget, "set_target", self._on_set_target)
        self.create_service(SaveTarget, "save_target", self._on_save_target)
        self.create_service(Trigger, "cancel", self._on_cancel)
        self._goal_server = GoalServer(self, self._goal_executor, self._accept_goal)
        self._locate_server = LocateServer(self, self._prepare_locate_job)
        publish_diagnostics(self, self._get_health)
        self._publish_status(Status(), 0)
        if settings.autostart:
            self.trigger_configure()
            self.trigger_activate()

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._is_active = True
        self.get_logger().info("ready for a target")
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._is_active = False
        self._goal_executor.cancel_goal("the policy node was deactivated")
        return super().on_deactivate(state)

    on_shutdown = on_deactivate

    def stop(self) -> None:
        """Cancel the active goal. Call while the node spins, so that STOP is resent until acknowledged."""
        self._is_active = False
        self._goal_executor.close()
        self._goal_server.flush()

    def _on_set_target(self, request: SetTarget.Request, response: SetTarget.Response) -> SetTarget.Response:
        try:
            response.target_id = self._accept_goal(request).target_id
            response.accepted, response.message = True, "navigating"
        except NavError as error:
            response.message = str(error)
        return response

    def _on_cancel(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = (
            True,
            "canceled" if self._goal_executor.cancel_goal() else "already idle",
        )
        return response

    def _on_save_target(
        self, request: SaveTarget.Request, response: SaveTarget.Response
    ) -> SaveTarget.Response:
        self._robot.sensor_group.poll_subscriptions()
        try:
            if fault := self._robot.camera.get_fault():
                raise fault
            path = self._target_store.save(request.name, self._robot.get_picture(), request.overwrite)
            response.saved, response.message = True, f"saved {path}"
        except NavError as error:
            response.message = str(error)
        return response

    def _accept_goal(
        self, request: SetTarget.Request | NavigateToImage.Goal, on_status: StatusCallback = lambda _: None
    ) -> GoalHandle:
        if not self._is_active:
            raise NavError("the policy node is not active")
        goal_image = self._load_goal_image(request)
        self._target_image_publisher.publish(image_to_message(self._policy.preprocess_goal_image(goal_image)))
        # Process pending sensor messages in the group's order, which the ROS executor would not preserve.
        self._robot.sensor_group.poll_subscriptions()
        return self._goal_executor.submit_goal(goal_image, on_status)

    def _prepare_locate_job(self, request: LocateTarget.Request) -> Callable[[], PoseEstimate]:
        if not isinstance(self._policy, PlannerPolicy):
            raise NavError("a lattice model has no map; pass --map, or a surveyed model as --model")
        self._robot.sensor_group.poll_subscriptions()
        policy, mount = self._policy, self._robot.get_camera_mount()
        return lambda: policy.locate_goal(self._load_goal_image(request), mount)

    def _load_goal_image(
        self, request: SetTarget.Request | NavigateToImage.Goal | LocateTarget.Request
    ) -> Picture:
        raw, compressed, fov_deg = request.image, request.compressed_image, request.vertical_fov_deg
        source_count = sum(map(bool, (raw.data or raw.width, compressed.data, request.name)))
        if source_count != 1:
            raise PictureError(
                f"expected exactly one of image, compressed_image and name; got {source_count}"
            )
        if not 0 <= fov_deg < 180:
            raise PictureError(f"vertical_fov_deg={fov_deg:g} is outside the range [0, 180)")
        if request.name:
            goal_image = self._target_store.read(request.name)
        elif compressed.data and "depth" not in compressed.format.lower():
            goal_image = decode_image(compressed.data.tobytes())
        else:
            goal_image = message_to_picture(compressed if compressed.data else raw, None)
        return replace(goal_image, vertical_fov_deg=fov_deg) if fov_deg else goal_image

    def _on_goal_status(self, goal: GoalHandle) -> None:
        status = goal.status
        # The final status of a preempted goal must not overwrite the status of the new goal.
        if goal is self._goal_executor.latest_goal:
            self._publish_status(status, goal.target_id)
        if status.state == State.FAILED:
            self.get_logger().warning(f"{status.error.name}: {status.message}")

    def _publish_status(self, status: Status, target_id: int) -> None:
        self._status_publisher.publish(status_to_message(status, target_id, self.get_clock().now().to_msg()))

    def _publish_debug_image(self, goal: GoalHandle, decision: Decision) -> None:
        if self._debug_image_publisher.get_subscription_count():
            bar_chart = draw_probability_bars(self._policy.motions, decision.probabilities)
            camera_image, goal_image = decision.observation.picture.image, goal.goal_image.image
            debug_image = compose_panels(
                ("camera", camera_image), ("target", goal_image), ("policy", bar_chart)
            )
            self._debug_image_publisher.publish(image_to_message(debug_image))

    def _get_health(self) -> tuple[bool, str]:
        if fault := self._robot.camera.get_fault():
            return False, str(fault)
        status = self._goal_executor.latest_goal.status if self._goal_executor.latest_goal else Status()
        return status.state != State.FAILED, f"{status.state.name.lower()} {status.message}".strip()
