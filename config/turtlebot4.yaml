# TurtleBot 4 on ROS 2 Jazzy. Check it against your robot with `nav-rl doctor --robot turtlebot4`.
namespace: ""
image_topic: oakd/rgb/preview/image_raw
camera_info_topic: oakd/rgb/preview/camera_info
odom_topic: odom
scan_topic: scan
cmd_vel_topic: cmd_vel
transport: compressed
radius: 0.18
max_speed: 0.25
max_turn_rate: 1.0
# The camera's position and pitch are read from tf_static. This height overrides the one there.
camera_height: 0.25
settle_time: 0.4
# The scanner's 90-degree yaw is read from tf_static. If tf_static is unavailable, set:
# scan_mount: [-0.04, 0.0, 90.0]
