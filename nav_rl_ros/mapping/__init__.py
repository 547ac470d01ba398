"""Occupancy mapping, scan matching, keyframes and visual landmarks."""
