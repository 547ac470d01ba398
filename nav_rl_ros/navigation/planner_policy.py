"""Creates the planner agent for a goal image, on an empty or a loaded map."""

from nav_rl_ros.core.camera import CameraMount, Image, Picture
from nav_rl_ros.core.map import Map
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.localization.goal_estimators import MapGoalEstimator, RelativePoseEstimator, locate_goal
from nav_rl_ros.localization.robot_localizer import MultiHypothesisLocalizer
from nav_rl_ros.mapping.mapper import Mapper
from nav_rl_ros.mapping.occupancy import get_static_grid
from nav_rl_ros.mapping.scan_matcher import ScanMatcher
from nav_rl_ros.navigation.image_goal_task import ImageGoalTask
from nav_rl_ros.navigation.planner_agent import PlannerAgent
from nav_rl_ros.navigation.settings import PlannerSettings
from nav_rl_ros.perception.relative_pose import RelativePoseModel
from nav_rl_ros.planning.motion_primitives import MOTIONS
from nav_rl_ros.storage.model import Model
from nav_rl_ros.vision.map_builder import load_place_memory
from nav_rl_ros.vision.places import PoseEstimate


class PlannerPolicy:
    """With `loaded_map`, goals are localized in it. Otherwise the network of `model` searches for them."""

    max_steps = 200
    motions = MOTIONS

    def __init__(
        self,
        model: Model,
        loaded_map: Map | None,
        model_settings: ModelSettings,
        robot_radius: float,
        settings: PlannerSettings,
    ) -> None:
        self.map, self._settings = loaded_map, settings
        self._robot_radius, self._search_radius = robot_radius, model_settings.search_radius
        if loaded_map is None:
            self._relative_pose_model = RelativePoseModel(model, model_settings.encoder_folder)
            self._encoder = self._relative_pose_model.encoder
        else:
            self._visual_map = load_place_memory(loaded_map, model_settings.encoder_folder)
            self._encoder, self._static_grid = self._visual_map.encoder, get_static_grid(loaded_map)
            self._scan_matcher = (
                ScanMatcher(loaded_map.grid, loaded_map.hits) if loaded_map.hits.any() else None
            )

    def preprocess_goal_image(self, goal_image: Picture) -> Image:
        return self._encoder.resize_image(goal_image.image)

    def locate_goal(self, goal_image: Picture, mount: CameraMount | None = None) -> PoseEstimate:
        """Return the pose of `goal_image` in the map, for a robot whose camera is at `mount`."""
        if self.map is None:
            raise NavigationFailure(
                ErrorCode.NOT_FOUND, "no map is loaded; pass --map, or a surveyed model as --model"
            )
        return locate_goal(self._visual_map, goal_image, mount)

    def create_agent(self, goal_image: Picture) -> PlannerAgent:
        settings, radius = self._settings, self._robot_radius
        if self.map is None:
            estimator = RelativePoseEstimator(self._relative_pose_model, goal_image, settings.goal_checker)
            mapper = Mapper(radius, settings.mapper, self._search_radius)
            return PlannerAgent(ImageGoalTask(estimator, settings), mapper, settings)
        map_estimator = MapGoalEstimator(
            self._visual_map, self._static_grid, radius, goal_image, settings.goal_checker
        )
        mapper = Mapper(radius, settings.mapper, initial_map=self.map, uses_external_pose=True)
        localizer = MultiHypothesisLocalizer(self._visual_map, self._scan_matcher, settings.localizer)
        return PlannerAgent(ImageGoalTask(map_estimator, settings), mapper, settings, localizer)
