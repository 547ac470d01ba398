"""ROS nodes and clients. They connect the other packages to ROS interfaces and contain no algorithms."""
