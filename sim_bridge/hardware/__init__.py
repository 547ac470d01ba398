"""A simulated differential-drive robot with the ROS interface of real hardware."""
