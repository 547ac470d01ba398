"""Simulator backends and the ROS nodes that expose them as topics."""
