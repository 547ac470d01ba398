"""Runs the robot and unseen protocols, with one job per room and camera."""

import itertools
import os
import tempfile
import zlib
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from tqdm import tqdm

from nav_rl_ros.cli.workers import map_in_processes, report_progress
from nav_rl_ros.core.errors import NavError, SettingsError
from nav_rl_ros.core.model_settings import ModelSettings
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.evaluation.baselines import (
    BaselineRunner,
    create_lattice_agent,
    create_random_agent,
    create_rotating_agent,
)
from nav_rl_ros.evaluation.conditions import CONDITIONS, NARROW_CAMERA, STANDARD_CONDITIONS, EvaluationJob
from nav_rl_ros.evaluation.episodes import LOW_CAMERA, TALL_CAMERA
from nav_rl_ros.evaluation.in_process_runner import InProcessRunner
from nav_rl_ros.evaluation.robot import EpisodeRunner, PreparationStats, run_job
from nav_rl_ros.evaluation.robot_metrics import summarize_results
from nav_rl_ros.evaluation.settings import EvaluationSettings
from nav_rl_ros.navigation.factory import make_policy
from nav_rl_ros.navigation.lattice_agent import LatticePolicy
from nav_rl_ros.ros.isolation import restrict_discovery_to_localhost
from nav_rl_ros.storage.model import find_model, load_model
from nav_rl_ros.storage.model_config import ModelConfig
from nav_rl_ros.storage.scene_set import Room
from sim_bridge.backends.rooms import BUILT_IN_ROOMS
from sim_bridge.hardware.base import open_base
from sim_bridge.hardware.settings import HardwareSettings
from sim_bridge.settings import DEMO_SCENE

EPISODES_PER_ROOM = {"robot": 20, "unseen": 25}
REAL_TIME_FACTOR = 8.0  # with --over-topics
CACHE_NAME_SUFFIXES = {TALL_CAMERA: "", LOW_CAMERA: "_low", NARROW_CAMERA: "_narrow"}
# RoboTHOR apartments are one physical space with different partitions, so a house is their negative.
NEGATIVE_ROOM_TYPES = {"apartment": "house"}

_TaskResult = tuple[PreparationStats, list[dict[str, Any]]]


class _WorkerTask(NamedTuple):
    settings: EvaluationSettings
    job: EvaluationJob
    model_directory: Path


def run_robot_protocol(settings: EvaluationSettings) -> dict[str, Any]:
    all_rooms, is_surveyed = settings.resolve_rooms([DEMO_SCENE]), settings.protocol == "robot"
    rooms = _select_room_type(all_rooms, settings.room_type)
    model_directory = (
        None
        if is_surveyed and not {"model", "map"} & settings.model_fields_set
        else find_model(settings.model)
    )
    config = load_model(model_directory).config if model_directory else None
    if config and config.kind == "surveyed":
        if not is_surveyed:
            raise SettingsError(f"--model={settings.model} is a surveyed model; use --protocol robot")
        settings.check_default_scene(config.scenes, DEMO_SCENE)
    condition_groups = _group_conditions_by_camera(settings, config)
    if condition_groups == [["elsewhere"]] and not any(
        _find_negative_room(room, all_rooms) for room in rooms
    ):
        raise SettingsError("--condition=elsewhere requires two rooms of the same type")
    restrict_discovery_to_localhost()
    if settings.jobs > 1:  # one thread per worker process
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = expand_user(settings.keep or temporary_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        tasks = []
        for conditions, room in itertools.product(condition_groups, rooms):
            seed = zlib.crc32(f"{settings.seed} {room.name}".encode()) >> 1
            episode_count = settings.episodes or EPISODES_PER_ROOM[settings.protocol]
            job = EvaluationJob(
                room,
                _find_negative_room(room, all_rooms),
                conditions,
                episode_count,
                seed,
                is_surveyed,
                settings.sensors,
            )
            tasks.append(
                _WorkerTask(settings, job, model_directory or cache_directory / _get_cache_name(job))
            )
        results = _run_tasks(tasks, settings.jobs)
    return {"sensors": settings.sensors} | summarize_results(
        [stats for stats, _ in results], [row for _, rows in results for row in rows]
    )


def _select_room_type(rooms: list[Room], room_type: str) -> list[Room]:
    if selected_rooms := [room for room in rooms if room_type in ("", room.type)]:
        return selected_rooms
    available_types = ", ".join(sorted({room.type for room in rooms} - {""})) or "none"
    raise SettingsError(f"--room-type={room_type} matches no room; the rooms' types: {available_types}")


def _get_cache_name(job: EvaluationJob) -> str:
    """Return the name of the job's survey and model in --keep. It differs by camera and sensor set."""
    sensor_suffix = "" if job.sensors == "ideal" else f"_{job.sensors}"
    return f"{Path(job.room.name).name}{CACHE_NAME_SUFFIXES[job.camera]}{sensor_suffix}"


def _group_conditions_by_camera(settings: EvaluationSettings, config: ModelConfig | None) -> list[list[str]]:
    if unknown_names := set(settings.condition) - set(CONDITIONS):
        raise SettingsError(
            f"--condition={min(unknown_names)} is unknown; expected one of {', '.join(CONDITIONS)}"
        )
    selected_names = settings.condition or (
        ["own_camera"] if settings.protocol == "unseen" else STANDARD_CONDITIONS
    )
    names_by_camera = {
        camera: [name for name in CONDITIONS if name in selected_names and CONDITIONS[name].camera == camera]
        for camera in CACHE_NAME_SUFFIXES
    }
    if config and config.kind == "surveyed" and not settings.condition:
        return [names_by_camera.get(config.camera) or names_by_camera[TALL_CAMERA]]
    return [names for names in names_by_camera.values() if names]


def _find_negative_room(room: Room, rooms: list[Room]) -> Room | None:
    """Return another room of the type in NEGATIVE_ROOM_TYPES or else of the same type, or None."""
    room_type, _, seed = room.scene.partition(":")
    if room_type in BUILT_IN_ROOMS:
        return Room(name=room_type, scene=f"{room_type}:{int(seed) + 1 if seed.isdecimal() else 1}")
    same_type_rooms = [candidate for candidate in rooms if candidate.type == room.type]
    room_index = same_type_rooms.index(room)
    if negatives := [
        candidate for candidate in rooms if candidate.type == NEGATIVE_ROOM_TYPES.get(room.type)
    ]:
        return negatives[room_index % len(negatives)]
    return same_type_rooms[room_index - 1] if len(same_type_rooms) > 1 else None


def _run_tasks(tasks: list[_WorkerTask], worker_count: int) -> list[_TaskResult]:
    """Run `tasks` in worker processes, with a progress bar over all their episodes."""
    successes: list[bool] = []
    episode_count = sum(len(task.job.runnable_conditions) * task.job.episode_count for task in tasks)
    with tqdm(total=episode_count, unit="episode", smoothing=0) as progress_bar:

        def update_progress(row: dict[str, Any]) -> None:
            successes.append(row["success"])
            progress_bar.set_postfix_str(f"success {sum(successes) / len(successes):.0%}", refresh=False)
            progress_bar.update()

        return map_in_processes(_run_task, tasks, worker_count, update_progress)


def _run_task(task: _WorkerTask) -> _TaskResult:
    try:
        with ExitStack() as stack:
            return run_job(_create_runner(task, stack), open_base, task.job, report_progress)
    except NavError as error:
        raise NavError(f"room {task.job.room.name}: {error}") from error
    except Exception as error:
        error.add_note(f"room: {task.job.room.name}")
        raise


def _create_runner(task: _WorkerTask, stack: ExitStack) -> EpisodeRunner:
    settings, scene, camera, seed = task.settings, task.job.room.scene, task.job.camera, task.job.seed
    model_settings = ModelSettings(
        **settings.model_dump(include=set(ModelSettings.model_fields)) | {"model": str(task.model_directory)}
    )
    create_base = partial(open_base, scene, camera, seed, settings.sensors)
    if settings.baseline:
        agent_factory = create_random_agent if settings.baseline == "random" else create_rotating_agent
        return BaselineRunner(create_base(), agent_factory, 0, seed)
    if not task.job.is_surveyed and (model := load_model(task.model_directory)).config.kind == "lattice":
        policy = cast(LatticePolicy, make_policy(model, model_settings, RobotSettings()))
        training_frames = model.config.training_frames
        return BaselineRunner(create_base(), partial(create_lattice_agent, policy), training_frames, seed)
    if not settings.over_topics:
        return InProcessRunner(create_base(), model_settings)
    from nav_rl_ros.cli.ros_runner import RosRunner
    from nav_rl_ros.ros.runtime import open_session

    stack.enter_context(open_session())
    hardware_settings = HardwareSettings(
        scene=scene,
        width=camera.width,
        height=camera.height,
        camera_height=camera.mount_height,
        speed=REAL_TIME_FACTOR,
        seed=seed,
        vertical_fov_deg=camera.vertical_fov_deg,
        sensors=settings.sensors,
    )
    return stack.enter_context(RosRunner(hardware_settings, model_settings))
