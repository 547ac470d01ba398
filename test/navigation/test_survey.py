import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

from nav_rl_ros.core.camera import Camera, Picture
from nav_rl_ros.core.errors import NavError
from nav_rl_ros.core.motion import Outcome, Result
from nav_rl_ros.core.observation import Observation
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.recording import read_recording
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.in_process_robot import InProcessRobot
from nav_rl_ros.mapping.occupancy import draw_grids
from nav_rl_ros.navigation.survey import Survey, SurveySettings, survey_room
from nav_rl_ros.navigation.survey.saving import RecordingWriter
from sim_bridge.hardware.base import open_base

ROBOT = RobotSettings()


class GroundTruthRobot(InProcessRobot):
    """Records the true pose per odometry reading. A Result from `intercept_motion` replaces the motion."""

    def __init__(self, scene, settings=ROBOT, intercept_motion=lambda robot, motion: None):
        self.base = open_base(scene, Camera(64, 48, 60, 1.0), 3)
        self.start_pose, self.ground_truth, self.intercept_motion = self.base.pose, {}, intercept_motion
        super().__init__(self.base, settings)

    def get_observation(self):
        self.ground_truth[self.base.odometry] = self.base.pose.relative_to(self.start_pose)
        return super().get_observation()

    def move(self, motion):
        return self.intercept_motion(self, motion) or super().move(motion)


def test_survey_covers_scene_in_time_and_corrects_odometry():
    robot, progress_updates = GroundTruthRobot("kitchen"), []
    recording = survey_room(robot, ROBOT, SurveySettings(), progress_updates.append)
    grid, ground_truth = (
        robot.base.occupancy_grid,
        np.array([robot.ground_truth[pose] for pose in recording.odometry]),
    )
    assert robot.base.contact_count == 0
    assert robot.get_time() / 60 < 15 + np.count_nonzero(~grid.blocked) * grid.resolution**2
    assert progress_updates[-1].coverage == 1

    def compute_max_error(poses):
        return np.hypot(*(np.array(poses) - ground_truth)[:, :2].T).max()

    assert compute_max_error(recording.poses) < 0.03 < compute_max_error(recording.odometry)
    world_to_map = Pose().relative_to(robot.start_pose)
    free_positions = world_to_map.transform(grid.get_cell_centers(grid.clearances > 0.25))
    assert KDTree(ground_truth[:, :2]).query(free_positions)[0].max() < 0.65
    assert recording.floor.get_clearance(free_positions).min() > ROBOT.radius
    assert (
        recording.floor.get_clearance(world_to_map.transform(grid.get_cell_centers(grid.blocked))).max()
        < 0.06
    )


def test_grids_redrawn_from_keyframes_match_survey_grids():
    recording = survey_room(GroundTruthRobot("bathroom"), ROBOT, SurveySettings())
    grid, hits = draw_grids(recording)
    online_grid = recording.floor
    assert grid.get_clearance(online_grid.get_cell_centers(online_grid.clearances > 0.1)).min() > 0
    assert online_grid.get_clearance(grid.get_cell_centers(grid.clearances > 0.1)).min() > 0
    hit_errors = KDTree(online_grid.get_cell_centers(recording.hits)).query(grid.get_cell_centers(hits))[0]
    assert np.percentile(hit_errors, 99) < 0.05


def test_survey_stays_within_max_radius():
    robot = GroundTruthRobot("living_room")
    survey_room(robot, ROBOT, SurveySettings(max_radius=0.8))
    assert 0.5 < max(pose.distance_to(Pose()) for pose in robot.ground_truth.values()) < 0.83


def test_survey_stops_at_max_minutes():
    robot, survey = GroundTruthRobot("kitchen"), Survey(ROBOT, SurveySettings(max_minutes=1))
    assert not survey.explore(robot)
    assert 60 <= robot.get_time() < 65


def test_survey_does_not_retry_motions_blocked_by_undetected_obstacle():
    blocked_poses = []

    def block_at_invisible_wall(robot, motion):
        if motion.action.translates and robot.base.pose.after(motion).relative_to(robot.start_pose).x > 0.3:
            blocked_poses.append(robot.base.pose.after(motion).key)
            return Result(Outcome.BLOCKED, "no progress")
        return None

    robot, survey = (
        GroundTruthRobot("bathroom", intercept_motion=block_at_invisible_wall),
        Survey(ROBOT, SurveySettings()),
    )
    assert survey.explore(robot)
    assert 0 < len(blocked_poses) == len(set(blocked_poses)) < 15
    assert (survey.mapper.grid_mapper.get_obstacle_mask() & ~survey.mapper.grid_mapper.get_hit_mask()).any()
    assert min(pose.x for pose in robot.ground_truth.values()) < -0.5


def test_survey_explores_by_contact_without_scan():
    robot_settings = RobotSettings(has_scan=False)
    robot = GroundTruthRobot("bathroom", robot_settings)
    recording = survey_room(robot, robot_settings, SurveySettings(max_minutes=8))
    assert recording.scans is recording.hits is None
    assert robot.base.contact_count > 0
    assert np.ptp(np.array(recording.poses)[:, :2], axis=0).min() > 0.8
    assert recording.floor.get_clearance(np.array(recording.poses)[:, :2]).min() > 0.1


def run_survey_with_failure(failure):
    def raise_after_40_seconds(robot, _):
        if robot.get_time() > 40:
            raise failure

    return survey_room(
        GroundTruthRobot("kitchen", intercept_motion=raise_after_40_seconds), ROBOT, SurveySettings()
    )


def test_survey_returns_partial_recording_on_robot_failure(caplog):
    recording = run_survey_with_failure(NavError("the camera timed out"))
    assert len(recording.frames) == len(recording.poses) > 12
    assert "ended early" in caplog.text


def test_survey_propagates_keyboard_interrupt():
    with pytest.raises(KeyboardInterrupt):
        run_survey_with_failure(KeyboardInterrupt())


def test_survey_raises_with_reason_of_rejected_motion():
    robot = GroundTruthRobot(
        "kitchen", intercept_motion=lambda *_: Result(Outcome.REJECTED, "the emergency stop is latched")
    )
    with pytest.raises(NavError, match="emergency stop"):
        Survey(ROBOT, SurveySettings()).explore(robot)


def test_survey_requires_odometry_calibration_and_constant_frame_size():
    survey, image = Survey(ROBOT, SurveySettings()), np.zeros((48, 64, 3), np.uint8)
    with pytest.raises(NavError, match="odometry"):
        survey.mapper.update(Observation(Picture(image, 60)))
    with pytest.raises(NavError, match="calibration"):
        survey.mapper.update(Observation(Picture(image), Pose()))
    survey.mapper.update(Observation(Picture(image, 60), Pose()))
    with pytest.raises(NavError, match="changed size"):
        survey.mapper.update(Observation(Picture(image[:24], 60), Pose(0.5)))


def test_recording_writer_saves_both_files_and_refuses_overwrite(tmp_path):
    survey, output_path = Survey(ROBOT, SurveySettings(max_minutes=0.5)), tmp_path / "room.h5"
    survey.explore(GroundTruthRobot("kitchen"))
    RecordingWriter(survey, output_path, overwrite=False).save()
    assert read_recording(output_path).poses == survey.build_recording().poses
    with Image.open(tmp_path / "room.png") as coverage_image:
        assert np.array(coverage_image.convert("L")).std() > 10
    with pytest.raises(NavError, match="already exists"):
        RecordingWriter(survey, output_path, overwrite=False)
