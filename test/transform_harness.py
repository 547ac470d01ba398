"""Static transforms of a mock robot."""

import math

import pytest
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header

from nav_rl_ros.core.camera import CameraMount
from nav_rl_ros.ros.qos import LATCHED

OPTICAL_ROTATION = CameraMount(yaw=-math.pi / 2, roll=-math.pi / 2)  # as in a camera's URDF


def make_transform(parent_frame, child_frame, mount):
    quaternion = Rotation.from_euler("ZYX", [mount.yaw, mount.pitch, mount.roll]).as_quat().tolist()
    transform = Transform(
        translation=Vector3(x=mount.x, y=mount.y, z=mount.z),
        rotation=Quaternion(**dict(zip("xyzw", quaternion, strict=True))),
    )
    return TransformStamped(
        header=Header(frame_id=parent_frame), child_frame_id=child_frame, transform=transform
    )


def publish_camera_transform(node, mount):
    """Latch the transforms from base_link to `camera_optical` on tf_static in the namespace of `node`."""
    message_type = pytest.importorskip("tf2_msgs.msg").TFMessage
    transforms = [
        make_transform("base_link", "camera_link", mount),
        make_transform("camera_link", "camera_optical", OPTICAL_ROTATION),
    ]
    node.create_publisher(message_type, "tf_static", LATCHED).publish(message_type(transforms=transforms))
