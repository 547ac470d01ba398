"""Mapping runs, which record posed frames and an occupancy grid."""

from nav_rl_ros.navigation.survey.settings import SurveySettings
from nav_rl_ros.navigation.survey.survey import Progress, Survey, survey_room

__all__ = ["Progress", "Survey", "SurveySettings", "survey_room"]
