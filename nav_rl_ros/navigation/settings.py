"""The tuning values of the planner agent, by component."""

import math
from dataclasses import dataclass, field

from nav_rl_ros.localization.goal_belief import GoalBeliefSettings
from nav_rl_ros.localization.goal_estimators import GoalCheckerSettings
from nav_rl_ros.localization.robot_localizer import RobotLocalizerSettings
from nav_rl_ros.mapping.keyframes import KeyframeSettings
from nav_rl_ros.mapping.mapper import MapperSettings
from nav_rl_ros.navigation.progress_checker import ProgressSettings
from nav_rl_ros.planning.costmap import CostmapSettings
from nav_rl_ros.planning.coverage import CoverageSettings
from nav_rl_ros.planning.goal_selection import GoalSelectorSettings
from nav_rl_ros.planning.local_planner import LocalPlannerSettings
from nav_rl_ros.planning.next_best_view import NextBestViewSettings


@dataclass(frozen=True)
class SearchSettings:
    # A frame is encoded only if its viewpoint is new and it may show the goal's scene.
    max_viewpoint_similarity: float = 0.85
    min_visibility_probability: float = 0.03
    # The search ends when both the log odds and the unvisited fraction of poses fall below these.
    not_found_log_odds: float = -3.0
    min_unvisited_fraction: float = 0.05
    max_rejected_goals_per_step: int = 12
    view_heading_tolerance: float = math.radians(12)


@dataclass(frozen=True)
class PlannerSettings:
    mapper: MapperSettings = field(default_factory=MapperSettings)
    keyframes: KeyframeSettings = field(default_factory=KeyframeSettings)
    localizer: RobotLocalizerSettings = field(default_factory=RobotLocalizerSettings)
    belief: GoalBeliefSettings = field(default_factory=GoalBeliefSettings)
    goal_checker: GoalCheckerSettings = field(default_factory=GoalCheckerSettings)
    costmap: CostmapSettings = field(default_factory=CostmapSettings)
    goal_selector: GoalSelectorSettings = field(default_factory=GoalSelectorSettings)
    next_best_view: NextBestViewSettings = field(default_factory=NextBestViewSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    coverage: CoverageSettings = field(default_factory=CoverageSettings)
    local_planner: LocalPlannerSettings = field(default_factory=LocalPlannerSettings)
    progress: ProgressSettings = field(default_factory=ProgressSettings)


# A survey's map is stored, so it integrates every scan on a finer grid, and it keeps to observed space.
# Beyond the clearing range, a chair leg fits between two rays.
SURVEY_PLANNER_SETTINGS = PlannerSettings(
    mapper=MapperSettings(
        resolution=0.025,
        clearing_range=2.5,
        update_distance=0.0,
        matcher_rebuild_distance=0.2,
        collision_half_width=0.18,
    ),
    costmap=CostmapSettings(max_unknown_depth=0.0, max_unknown_depth_without_scan=1.5),
)
