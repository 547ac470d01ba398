"""Transition storage."""
