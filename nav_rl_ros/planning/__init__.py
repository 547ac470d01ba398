"""Costmaps, grid planning, goal selection, coverage and collision checking."""
