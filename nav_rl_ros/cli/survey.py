"""nav-rl survey"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import click
from tqdm import tqdm

from nav_rl_ros.cli.options import add_settings_options, get_overrides
from nav_rl_ros.cli.robot import get_robot_ros_args, robot_option
from nav_rl_ros.core.paths import expand_user
from nav_rl_ros.core.robot_settings import RobotSettings
from nav_rl_ros.navigation.survey import Progress, Survey
from nav_rl_ros.navigation.survey.settings import SurveyorSettings


@click.command()
@add_settings_options(SurveyorSettings)
@robot_option
@click.pass_obj
def command(ros_args: list[str], robot: RobotSettings, **options: Any) -> None:
    """Explore a room, and record it. Ctrl-C stops the robot and saves the partial recording.

    Requires a running base driver, except with --manual or --bag.
    """
    from nav_rl_ros.nodes.surveyor import SurveyorNode, run_autonomous_survey, run_manual_survey
    from nav_rl_ros.ros.runtime import open_session, spin_in_thread

    overrides = get_overrides(options)
    if "bag" in overrides:  # needs no ROS session
        _record_from_bag(robot, SurveyorSettings.from_values(overrides))
        return
    with open_session([*ros_args, *get_robot_ros_args(robot)]), ExitStack() as stack:
        node = SurveyorNode(overrides)
        stack.callback(node.destroy_node)
        if node.settings.bag:
            _record_from_bag(robot, node.settings)
            return
        stack.enter_context(spin_in_thread(node))
        _record_survey(
            partial(run_manual_survey if node.settings.manual else run_autonomous_survey, node),
            robot,
            node.settings,
            node.set_progress,
        )


def _record_from_bag(robot_settings: RobotSettings, settings: SurveyorSettings) -> None:
    from nav_rl_ros.ros.bags import map_from_bag

    _record_survey(partial(map_from_bag, expand_user(settings.bag)), robot_settings, settings)


def _record_survey(
    run_survey: Callable[[Survey, Callable[[Progress], None]], bool | None],
    robot_settings: RobotSettings,
    settings: SurveyorSettings,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> None:
    from nav_rl_ros.cli.survey_progress import track_survey_progress

    survey = Survey(robot_settings, settings)
    with track_survey_progress(
        survey, expand_user(settings.out), settings.overwrite, on_progress
    ) as report_progress:
        try:
            if not run_survey(survey, report_progress):
                tqdm.write(
                    f"Stopped at the limit of {settings.max_minutes:g} minutes; --max-minutes sets it."
                )
        except KeyboardInterrupt:
            if not (settings.manual and survey.frame_count):  # Ctrl-C is the normal end of a manual survey.
                raise
