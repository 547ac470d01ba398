"""Offline mapping from a rosbag: ROS 2 (SQLite or MCAP) or ROS 1."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Connection
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan

from nav_rl_ros.core.errors import NavError, SceneError, format_single_line
from nav_rl_ros.navigation.survey import Progress, Survey
from nav_rl_ros.ros.observation_synchronizer import POSE_TYPES, ObservationSynchronizer

_IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}
_TF_MESSAGE_TYPE = "tf2_msgs/msg/TFMessage"

_Handler = Callable[[Any], None]


def map_from_bag(
    path: Path, survey: Survey, on_progress: Callable[[Progress], object] = lambda _: None
) -> bool:
    """Add the observations in the bag at `path` to `survey`.

    Return True if the whole bag was read, or False if it is longer than `survey.settings.max_minutes`.
    """
    synchronizer = ObservationSynchronizer(survey.robot_settings, uses_slam=bool(survey.settings.pose_topic))
    for handler, message in _read_messages(path, survey, synchronizer):
        if (elapsed_time := synchronizer.sensor_synchronizer.elapsed_time) > survey.settings.max_minutes * 60:
            return False
        handler(message)
        while synchronizer.observations:
            survey.mapper.update(synchronizer.observations.popleft())
            on_progress(Progress(survey.frame_count, elapsed_time, None))
    synchronizer.flush_frames(synchronizer.sensor_synchronizer.latest_time)
    for observation in synchronizer.observations:
        survey.mapper.update(observation)
    if not survey.frame_count:
        raise SceneError(f"the bag {path} has no usable frames: {synchronizer.fault or 'it is too short'}")
    return True


def _read_messages(
    path: Path, survey: Survey, synchronizer: ObservationSynchronizer
) -> Iterator[tuple[_Handler, Any]]:
    """Yield (handler, message) for each message on the robot's topics."""
    if not path.exists():
        raise SceneError(f"the bag {path} does not exist")
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY)) as reader:
            dispatch_table = _build_dispatch_table(reader.connections, survey, synchronizer)
            selected_connections = [
                connection
                for connection in reader.connections
                if (connection.topic, connection.msgtype) in dispatch_table
            ]
            # Static transforms are read first, because they also apply to frames recorded before them.
            connection_groups = [
                [connection for connection in selected_connections if connection.msgtype == _TF_MESSAGE_TYPE],
                [connection for connection in selected_connections if connection.msgtype != _TF_MESSAGE_TYPE],
            ]
            messages = chain.from_iterable(reader.messages(group) for group in connection_groups if group)
            for connection, _, data in messages:
                message_class, handler = dispatch_table[connection.topic, connection.msgtype]
                if message_class is None:  # the ROS wheels do not include tf2_msgs
                    message = reader.deserialize(data, connection.msgtype)
                else:
                    cdr = data if reader.is2 else reader.typestore.ros1_to_cdr(data, connection.msgtype)
                    message = deserialize_message(bytes(cdr), message_class)
                yield handler, message
    except NavError:
        raise
    except Exception as error:  # each storage format and decoder raises its own exception types
        raise SceneError(f"can't read the bag {path}: {format_single_line(error)}") from error


def _build_dispatch_table(
    connections: list[Connection], survey: Survey, synchronizer: ObservationSynchronizer
) -> dict[tuple[str, str], tuple[Any, _Handler]]:
    """Map each (topic, type name) to read to its (message class, handler)."""
    robot = survey.robot_settings
    dispatch_table: dict[tuple[str, str], tuple[Any, _Handler]] = {
        (connection.topic, connection.msgtype): (
            None,
            lambda message: synchronizer.static_transforms.add_transforms(message.transforms),
        )
        for connection in connections
        if connection.msgtype == _TF_MESSAGE_TYPE and connection.topic.endswith("tf_static")
    }

    def register_handler(
        setting_name: str, topics: list[str], message_types: Mapping[str, Any], handler: _Handler
    ) -> None:
        candidates = {
            connection.topic.strip("/"): connection
            for connection in connections
            if connection.msgtype in message_types
        }
        resolved_topics = [
            (topic if topic.startswith("/") else f"{robot.namespace}/{topic}").strip("/") for topic in topics
        ]
        connection = next((candidates[topic] for topic in resolved_topics if topic in candidates), None)
        if connection is None:
            available_topics = ", ".join(f"/{topic}" for topic in sorted(candidates)) or "none"
            raise SceneError(
                f"the bag has no topic /{resolved_topics[0]}; set {setting_name}. "
                f"Available topics of that type: {available_topics}"
            )
        dispatch_table[connection.topic, connection.msgtype] = message_types[connection.msgtype], handler

    register_handler(
        "image_topic",
        [robot.image_topic, f"{robot.image_topic}/compressed"],
        _IMAGE_TYPES,
        synchronizer.on_frame,
    )
    info_types = {"sensor_msgs/msg/CameraInfo": CameraInfo}
    register_handler("camera_info_topic", [robot.camera_info_topic], info_types, synchronizer.on_camera_info)
    register_handler(
        "odom_topic", [robot.odom_topic], {"nav_msgs/msg/Odometry": Odometry}, synchronizer.on_odometry
    )
    if robot.has_scan:
        scan_types = {"sensor_msgs/msg/LaserScan": LaserScan}
        register_handler("scan_topic or has_scan", [robot.scan_topic], scan_types, synchronizer.on_scan)
    if survey.settings.pose_topic:
        register_handler("pose_topic", [survey.settings.pose_topic], POSE_TYPES, synchronizer.on_slam_pose)
    return dispatch_table
