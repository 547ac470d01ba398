"""Tests of the simulated base's sensors, contacts and obstacles, and of InProcessRobot."""

import math
from dataclasses import replace

import numpy as np
import pytest

from nav_rl_ros.core.camera import Camera, CameraMount
from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.core.motion import Action, Motion, Outcome
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.core.status import ErrorCode, NavigationFailure
from nav_rl_ros.evaluation.in_process_robot import DecisionTimes, InProcessRobot
from nav_rl_ros.storage.scene_set import resolve_room
from sim_bridge.backends.mesh import MeshSimulator
from sim_bridge.backends.mesh.renderer import RenderScene
from sim_bridge.backends.mesh.scene import Scene
from sim_bridge.hardware.base import BASE_RADIUS, SimulatedBase
from sim_bridge.hardware.obstacles import Box, Cuboid, Panel, Person, parse_obstacle

CAMERA = Camera(96, 72, 60, 1.0)
TIME_STEP = 0.05
# Inner wall faces are at x = -3, x = 3 and y = 3. There is no floor at y < -1.5, and no wall at y = -3.
PARTS = [
    Cuboid((0, 0.75), (6, 4.5), -0.1, 0, (150, 150, 150)),
    Cuboid((0, -2.25), (6, 1.5), -0.6, -0.5, (150, 150, 150)),
    Cuboid((3.05, 0), (0.1, 6), 0, 2.5, (150, 150, 150)),
    Cuboid((-3.05, 0), (0.1, 6), 0, 2.5, (150, 150, 150)),
    Cuboid((0, 3.05), (6, 0.1), 0, 2.5, (150, 150, 150)),
    Cuboid((-2, 0), (1, 1), 0.6, 0.7, (120, 80, 40)),  # table top, above the laser
    Cuboid((0, 2), (1, 1), 0, 0.12, (40, 80, 120)),  # platform, below the laser
]
TOWARD_WALL, TOWARD_TABLE, TOWARD_PLATFORM, TOWARD_DROP = (
    Pose(yaw=yaw) for yaw in (0, math.pi, math.pi / 2, -math.pi / 2)
)


@pytest.fixture(scope="module")
def make_base():
    room = resolve_room("bathroom")
    scene = Scene([part.make_surface() for part in PARTS], room)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sim_bridge.backends.mesh.simulator.load_scene", lambda _: scene)
        simulator = MeshSimulator(room, CAMERA)

    def create_base(sensors, pose=TOWARD_WALL, **options):
        base = SimulatedBase(simulator, 0, sensors)
        base.set_pose(pose, **options)
        return base

    return create_base


def drive_for(base, seconds, linear_velocity=0.0, angular_velocity=0.0):
    for _ in range(round(seconds / TIME_STEP)):
        base.drive(linear_velocity, angular_velocity, TIME_STEP)


def get_forward_range(base):
    return base.get_scan().ranges[180]


def get_center_depth(base):
    return np.nanmedian(base.capture_depth_deferred()()[33:39, 45:51])


def compute_image_difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize(
    ("pose", "laser_range"), [(TOWARD_TABLE, 3), (TOWARD_PLATFORM, 3), (TOWARD_DROP, math.inf)]
)
def test_planar_laser_misses_hazards_that_cause_a_contact(make_base, pose, laser_range):
    assert get_forward_range(make_base("ideal", pose)) == pytest.approx(1.5, abs=0.06)
    assert get_forward_range(make_base("laser", pose)) == pytest.approx(laser_range, abs=0.06)
    for sensors, expected_contact_count in (("ideal", 0), ("laser", 1)):
        base = make_base(sensors, pose)
        InProcessRobot(base, RobotSettings()).move(Motion(Action.MOVE_AHEAD, 2))
        assert base.contact_count == expected_contact_count
        assert base.distance_driven < 1.42


@pytest.mark.parametrize("sensors", ["laser", "ideal"])
def test_fall_ends_motion_unless_ideal(make_base, sensors):
    base = make_base(sensors, TOWARD_DROP)
    drive_for(base, 7, 0.25)
    final_pose = base.pose
    drive_for(base, 1, -0.25)
    assert base.contact_count == 1
    assert base.has_fallen == (base.pose == final_pose) == (sensors == "laser")


@pytest.mark.parametrize(("sensors", "min_count", "max_count"), [("laser", 12, 28), ("ideal", 0, 0)])
def test_wheels_slip_in_half_of_contacts(make_base, sensors, min_count, max_count):
    base, slip_count = make_base(sensors), 0
    for _ in range(40):
        base.set_pose(Pose(2.75, 0))
        drive_for(base, 1.5, 0.25)
        assert base.contact_count == 1
        assert base.pose.x < 3 - BASE_RADIUS
        slip_count += base.odometry.x > 0.3
    assert min_count <= slip_count <= max_count


def test_scan_is_one_sweep_old_at_the_sampled_rate(make_base):
    base, scan_times, positions, last_scan = make_base("laser"), [], {0.0: 0.0}, None
    for _ in range(100):
        base.drive(0.25, 0, TIME_STEP)
        positions[base.time] = base.pose.x
        if (scan := base.get_scan()) is not last_scan and base.time > 0.5:
            scan_times.append(base.get_scan_time())
            assert base.scan_period <= base.time - scan_times[-1] <= base.scan_period + 2 * TIME_STEP
            expected_range = 3 - 0.0125 - positions[scan_times[-1]]  # minus half a grid cell
            forward_ranges = (scan.ranges * np.cos(scan.angles))[165:196]
            assert forward_ranges.mean() == pytest.approx(expected_range, abs=0.008)
        last_scan = scan
    assert np.diff(scan_times).mean() == pytest.approx(base.scan_period, abs=0.005)
    rates = [base.set_pose(TOWARD_WALL) or 1 / base.scan_period for _ in range(30)]
    assert 5 <= min(rates) < 6
    assert 9 < max(rates) <= 10


@pytest.mark.parametrize(("sensors", "latency", "is_blurred"), [("camera", 0.1, True), ("ideal", 0, False)])
def test_frames_have_latency_and_motion_blur(make_base, sensors, latency, is_blurred):
    def measure_edge(base):
        """Return the subpixel column of the panel's left edge, and the edge's largest gradient."""
        profile = base.capture_deferred()()[20:40, :, 2].mean(axis=0)
        gradients = np.diff(profile) / (profile[-5:].mean() - profile[:5].mean())
        column = gradients.argmax()
        return np.average(
            range(column - 4, column + 5), weights=gradients[column - 4 : column + 5]
        ), gradients.max()

    base, static_base = make_base(sensors, Pose(yaw=-0.5)), make_base(sensors)
    for each_base in (base, static_base):
        each_base.add_obstacle(Panel((1, 0), (1, -1.4)))
    drive_for(base, 0.6 - latency, angular_velocity=1)
    static_base.set_pose(base.pose)
    drive_for(base, latency, angular_velocity=1)
    (column, gradient), (expected_column, static_gradient) = measure_edge(base), measure_edge(static_base)
    assert column == pytest.approx(expected_column, abs=1)  # 0.1 s is 6 pixels
    if is_blurred:
        assert gradient < 0.5 < static_gradient
    else:
        assert gradient > 0.4


def test_depth_measures_floor_and_drop_with_noise_and_holes(make_base):
    pitch = math.radians(25)
    base = make_base("depth", TOWARD_WALL, camera_pitch=pitch)
    row_slopes = (np.arange(CAMERA.height)[:, None] - 35.5) / CAMERA.focal_length
    floor_depths = 1 / (math.sin(pitch) + row_slopes * math.cos(pitch))
    errors = (base.capture_depth_deferred()() - floor_depths)[40:, 20:76]
    assert abs(np.nanmean(errors)) < 0.02
    assert 0.003 < np.nanstd(errors) < 0.03
    assert 0.005 < np.isnan(errors).mean() < 0.1
    base.set_pose(Pose(0, 0.5, -math.pi / 2), pitch)
    assert get_center_depth(base) == pytest.approx(1.5 / math.sin(pitch), abs=0.15)
    for out_of_range_pose in (Pose(2.78, 0), Pose(-2.5, 1)):
        base.set_pose(out_of_range_pose)
        assert np.isnan(base.capture_depth_deferred()()[30:40, 40:56]).all()


@pytest.mark.parametrize(
    ("sensors", "has_scan", "has_depth"),
    [("laser", 1, 0), ("laser_depth", 1, 1), ("depth", 0, 1), ("camera", 0, 0), ("ideal", 1, 0)],
)
def test_observation_has_the_sensor_set_and_camera_mount(make_base, sensors, has_scan, has_depth):
    observation = InProcessRobot(make_base(sensors, camera_pitch=0.2), RobotSettings()).get_observation()
    assert (observation.scan is not None, observation.depth is not None) == (has_scan, has_depth)
    assert observation.picture.mount == CameraMount(z=1.0, pitch=0.2)


def test_camera_pitch_tilts_frames_but_not_the_base(make_base):
    base = make_base("laser", TOWARD_PLATFORM, camera_pitch=0.4)
    is_platform = np.diff(base.capture_deferred()()[..., ::2].astype(int))[..., 0] > 35
    assert is_platform[36, 48]
    assert base.pose == TOWARD_PLATFORM


@pytest.mark.parametrize("text", ["box:1.3,0,90,1,0.6,1.2", "panel:1,-1,1,1"])
def test_obstacle_reaches_all_sensors_until_it_is_removed(make_base, text):
    base, obstacle = make_base("laser_depth"), parse_obstacle(text)
    empty_frame = base.capture_deferred()()
    base.add_obstacle(obstacle)
    assert (get_forward_range(base), get_center_depth(base)) == pytest.approx((1, 1), abs=0.05)
    assert compute_image_difference(base.capture_deferred()(), empty_frame) > 10
    assert base.occupancy_grid.get_clearance(np.array([0.5, 0])) == pytest.approx(0.5, abs=0.04)
    drive_for(base, 4, 0.25)
    assert (base.contact_count, base.pose.x) == (1, pytest.approx(1 - BASE_RADIUS, abs=0.04))
    base.remove_obstacle(obstacle)
    base.set_pose(TOWARD_WALL)
    assert (get_forward_range(base), get_center_depth(base)) == pytest.approx((3, 3), abs=0.05)
    drive_for(base, 6, 0.25)
    assert base.contact_count == 0


@pytest.mark.parametrize(("sensors", "expected_range"), [("laser", 3), ("ideal", 1)])
def test_low_box_is_below_the_planar_laser(make_base, sensors, expected_range):
    base = make_base(sensors)
    base.add_obstacle(Box(Pose(1.3, 0), height=0.1))
    assert get_forward_range(base) == pytest.approx(expected_range, abs=0.05)


def test_person_walks_yields_and_can_be_hit(make_base):
    base, person = make_base("laser"), Person([(2, 0), (-1, 0)], speed=1)
    base.add_obstacle(person)
    drive_for(base, 2)
    assert person.pose.x == pytest.approx(0.6, abs=0.06)
    assert base.get_scan().ranges[165:196].min() == pytest.approx(0.55, abs=0.08)
    assert base.contact_count == 0
    drive_for(base, 2.5)
    assert person.pose.x > 1, "the person must reverse after YIELD_TIMEOUT"
    base.add_obstacle(Person([(0.55, 0), (-1, 0)]))
    drive_for(base, 1.5, 0.25)
    assert base.contact_count == 1


def test_lazy_frame_shows_people_at_capture_time(make_base):
    base = make_base("camera")
    base.add_obstacle(Person([(1.5, 0), (1.5, 2.5)]))
    render = base.capture_deferred()
    frame = render()
    drive_for(base, 2)
    assert np.array_equal(render(), frame)
    assert compute_image_difference(base.capture_deferred()()[:, 40:56], frame[:, 40:56]) > 15


def test_low_light_is_dark_and_noisy_and_night_is_warm_and_uneven(make_base):
    near_wall = Pose(2, 1)
    normal_frame, dim_frame = (
        make_base("camera", near_wall, lighting=lighting).capture_deferred()()
        for lighting in ("normal", "dim")
    )
    assert dim_frame.mean() < 0.4 * normal_frame.mean()
    assert dim_frame[..., 0].std() > 2 * normal_frame[..., 0].std()
    night_photo = make_base("camera").capture_image(near_wall, lighting="night")
    assert night_photo[..., 0].mean() > 1.4 * night_photo[..., 2].mean()
    block_means = night_photo[..., 0].reshape(6, 12, 8, 12).mean(axis=(1, 3))
    assert block_means.max() > 1.8 * block_means.min()


def test_decisions_take_simulated_time_and_frames_are_lazy(make_base):
    base, person = make_base("laser_depth"), Person([(2, -1), (2, 2.5)], speed=1)
    base.add_obstacle(person)
    robot = InProcessRobot(base, RobotSettings(), DecisionTimes(goal_preparation=2, decision=0.12, frame=0.3))
    robot.get_observation()
    observation = replace(robot.get_observation(), last_motion=None)
    assert observation.picture.mount == observation.depth.mount
    assert robot.get_time() == pytest.approx(2.24)
    assert observation.picture.image is observation.picture.image
    assert observation.depth.depths.shape == (72, 96)
    assert robot.get_time() == pytest.approx(2.84)
    assert person.pose.y == pytest.approx(1.84)


def test_time_limit_counts_from_creation_and_permits_stop(make_base):
    base = make_base("laser")
    drive_for(base, 5)
    robot = InProcessRobot(base, RobotSettings(), time_limit=1)
    assert robot.move(Motion(Action.MOVE_AHEAD, 0.5)).outcome == Outcome.DONE
    for call in (robot.get_observation, lambda: robot.move(Motion(Action.ROTATE_LEFT, 1))):
        with pytest.raises(NavigationFailure, match="time_limit=1") as error:
            call()
        assert error.value.code == ErrorCode.STEP_LIMIT
    assert robot.move(Motion(Action.STOP, 0)).outcome == Outcome.DONE


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: parse_obstacle("sofa:1,2"), "obstacle='sofa:1,2': expected box:"),
        (lambda _: parse_obstacle("box:1,nan"), "finite"),
        (lambda _: parse_obstacle("box:1,2,0,1,-1,1"), "width=-1"),
        (lambda _: parse_obstacle("panel:1,1,1,1"), "length=0"),
        (lambda _: parse_obstacle("person:1,1"), "at least 2 waypoints"),
        (lambda base: base.add_obstacle(Box(Pose(0.4, 0))), "overlaps the base"),
        (lambda base: base.add_obstacle(Person([(2, 0), (4, 0)])), "through an obstacle"),
        (lambda base: base.remove_obstacle(Box(Pose())), "does not contain"),
        (lambda base: base.set_pose(Pose(), camera_pitch=25), "camera_pitch=1432"),
        (lambda base: base.set_pose(Pose(), lighting="night"), "lighting='night'"),
        (lambda base: base.get_scan(), "requires sensors=laser"),
    ],
)
def test_invalid_input_names_its_cause(make_base, call, message):
    with pytest.raises(SceneError, match=message):
        call(make_base("camera"))


@pytest.mark.parametrize(("distance", "expected_depth"), [(7.5, 7.5), (9, math.inf), (20, math.inf)])
def test_rendered_depth_is_infinite_beyond_its_range(distance, expected_depth):
    wall = RenderScene([Cuboid((distance + 0.5, 0), (1, 10), 0, 5, (150, 150, 150)).make_surface()])
    assert wall.render_depth(Pose(), CAMERA)[32, 48] == pytest.approx(expected_depth, abs=0.01)
