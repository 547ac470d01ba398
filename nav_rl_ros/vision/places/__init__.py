"""Visual localization: estimate an image's pose in a surveyed scene, or reject an image of another scene."""

from nav_rl_ros.vision.places.memory import LOCALIZATION_ENCODER, PlaceMemory, PoseEstimate

__all__ = ["LOCALIZATION_ENCODER", "PlaceMemory", "PoseEstimate"]
