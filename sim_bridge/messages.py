"""Message helpers shared by the lock-step bridge and the hardware bridge."""

from collections.abc import Callable

from builtin_interfaces.msg import Time
from nav_rl_ros.srv import CaptureView
from std_msgs.msg import Header

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.ros.images import image_to_message
from nav_rl_ros.ros.messages import message_to_pose

CAMERA_FRAME, BASE_FRAME, ODOM_FRAME, MAP_FRAME = "camera_optical_frame", "base_link", "odom", "map"


def make_header(stamp_ns: int, frame_id: str) -> Header:
    sec, nanosec = divmod(stamp_ns, 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def handle_capture_view(
    render: Callable[[Pose], Image], request: CaptureView.Request
) -> CaptureView.Response:
    try:
        image = render(message_to_pose(request.pose))
    except NavError as error:
        return CaptureView.Response(message=str(error))
    return CaptureView.Response(success=True, image=image_to_message(image, Header(frame_id=CAMERA_FRAME)))
