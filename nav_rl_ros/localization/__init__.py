"""Estimation of the robot pose and the goal pose."""
