"""Plots for one target: policy, values and paths on the lattice, and training statistics."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from nav_rl_ros.core.camera import Image
from nav_rl_ros.core.lattice import Lattice
from nav_rl_ros.core.motion import LATTICE_STEP, Motion
from nav_rl_ros.core.observation_spec import ObservationSpec
from nav_rl_ros.core.pose import Pose
from nav_rl_ros.evaluation.lattice_metrics import TargetResult
from nav_rl_ros.evaluation.reports.failure_analysis import TrainingHistory
from nav_rl_ros.training.state import EpisodeRecord

WORST_PATH_COUNT = 3
FOREGROUND_COLOR, ERROR_COLOR, GOAL_COLOR, OBSTACLE_COLOR = "#1c2330", "#d62718", "#ff9d1c", "#d5d7dc"
PATH_COLORS = ("#d62718", "#2463c9", "#1a8a4a")
# Vertices in the frame of a state's pose. With rotations, each heading occupies the cell quadrant it faces.
CELL_POLYGON = LATTICE_STEP / 2 * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
QUADRANT_POLYGON = LATTICE_STEP / 2 * np.array([[0, 0], [1, -1], [1, 1]])


class _LatticePlotter:
    def __init__(self, lattice: Lattice, observation_spec: ObservationSpec, goal_state: int) -> None:
        self._poses, self._motions, self._goal_state = lattice.poses, observation_spec.motions, goal_state
        polygon = CELL_POLYGON if observation_spec.uses_compass_motions else QUADRANT_POLYGON
        self._polygons = np.array([pose.transform(polygon) for pose in lattice.poses])
        self._centers = self._polygons.mean(axis=1)
        self._arrow_length = LATTICE_STEP * (0.6 if observation_spec.uses_compass_motions else 0.3)

    def plot_states(self, axes: Axes, title: str) -> PolyCollection:
        tiles = PolyCollection(
            list(self._polygons), facecolors="white", edgecolors=OBSTACLE_COLOR, linewidths=0.3
        )
        axes.add_collection(tiles)
        goal_center = self._centers[self._goal_state]
        axes.plot(
            *goal_center, "*", color=GOAL_COLOR, markeredgecolor=FOREGROUND_COLOR, markersize=13, zorder=5
        )
        axes.set(title=title, aspect="equal", facecolor=OBSTACLE_COLOR)
        axes.locator_params(nbins=4)  # Ticks dominate the rendering time.
        return tiles

    def plot_heatmap(
        self, axes: Axes, title: str, values: np.ndarray, colormap: str, norm: Normalize
    ) -> None:
        tiles = self.plot_states(axes, title)
        tiles.set(
            array=values, cmap=colormaps[colormap].with_extremes(bad="white"), norm=norm, facecolors=None
        )
        axes.figure.colorbar(tiles, cax=axes.inset_axes((1.03, 0, 0.04, 1))).minorticks_off()

    def plot_actions(self, axes: Axes, actions: np.ndarray, is_optimal: np.ndarray) -> None:
        directions = np.array(
            [
                _compute_direction(pose, self._motions[action])
                for pose, action in zip(self._poses, actions, strict=True)
            ]
        )
        non_goal_mask = np.arange(len(directions)) != self._goal_state
        axes.quiver(
            *self._centers[non_goal_mask].T,
            *(self._arrow_length * directions[non_goal_mask]).T,
            color=np.where(is_optimal, FOREGROUND_COLOR, ERROR_COLOR)[non_goal_mask],
            pivot="middle",
            units="xy",
            scale=1,
            width=self._arrow_length / 8,
            headwidth=4,
            headlength=3.5,
            headaxislength=3,
        )

    def plot_worst_paths(self, axes: Axes, target: TargetResult) -> None:
        self.plot_states(axes, "Worst episodes; the dot is the start")
        worst_episodes = sorted(target.episodes, key=lambda episode: (episode.spl, -episode.step_count))[
            :WORST_PATH_COUNT
        ]
        for index, (episode, color) in enumerate(zip(worst_episodes, PATH_COLORS, strict=False)):
            # Offset each path so that overlapping segments stay visible.
            points = self._centers[list(episode.path)] + (index - 1) * LATTICE_STEP / 16
            suffix = "" if episode.success else ", failed"
            label = f"{episode.step_count} steps for {episode.shortest_path_steps}{suffix}"
            axes.plot(*points.T, "-o", color=color, linewidth=1.2, markevery=[0], label=label)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), frameon=False, fontsize="small", ncols=2)


def _compute_direction(pose: Pose, motion: Motion) -> np.ndarray:
    """Return the unit vector of a translation, or of the heading after a rotation."""
    next_pose = pose.after(motion)
    if motion.action.translates:
        return np.array([next_pose.x - pose.x, next_pose.y - pose.y]) / motion.amount
    return np.array([np.cos(next_pose.yaw), np.sin(next_pose.yaw)])


def _plot_learning_curve(axes: Axes, episodes: Sequence[EpisodeRecord], training_frames: int) -> None:
    for success, marker, color, label in (
        (True, ".", PATH_COLORS[1], "arrived"),
        (False, "x", ERROR_COLOR, "truncated"),
    ):
        if points := [
            (episode.end_frame, episode.length) for episode in episodes if episode.success == success
        ]:
            axes.plot(*np.transpose(points), marker, color=color, markersize=4, label=label)
    max_length = max((episode.length for episode in episodes), default=10)
    axes.set(title="Training episode length, in steps", xlabel="frames", xlim=(0, training_frames))
    axes.set(yscale="log", ylim=(0.8, 1.5 * max(max_length, 10)))
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if episodes:
        axes.legend(fontsize="small")
    else:
        axes.text(0.5, 0.5, "none", ha="center", transform=axes.transAxes)


@rc_context({"axes.titley": 1.0})  # Automatic title positioning would repeat the layout of each axes.
def render_target_figure(
    lattice: Lattice,
    observation_spec: ObservationSpec,
    target: TargetResult,
    history: TrainingHistory | None,
    training_frames: int,
) -> Image:
    figure, plotter = (
        Figure(figsize=(15, 9), dpi=90),
        _LatticePlotter(lattice, observation_spec, target.goal_state),
    )
    margins = {"left": 0.035, "right": 0.95, "top": 0.95, "bottom": 0.1, "wspace": 0.32, "hspace": 0.2}
    (learned_axes, optimal_axes, error_axes), (visit_axes, curve_axes, path_axes) = figure.subplots(
        2, 3, gridspec_kw=margins
    )
    optimal_values = target.optimal_q_values.max(axis=1)
    all_values = np.concatenate([optimal_values[target.non_goal_mask], target.values[target.non_goal_mask]])
    value_norm = Normalize(all_values.min(), all_values.max())

    def mask_goal(values: np.ndarray) -> np.ndarray:
        return np.where(target.non_goal_mask, values, np.nan)

    plotter.plot_heatmap(
        learned_axes,
        "Policy and values; red actions are suboptimal",
        mask_goal(target.values),
        "summer_r",
        value_norm,
    )
    plotter.plot_actions(learned_axes, target.greedy_actions, target.is_greedy_action_optimal)
    plotter.plot_heatmap(
        optimal_axes, "Exact policy and values", mask_goal(optimal_values), "summer_r", value_norm
    )
    plotter.plot_actions(optimal_axes, target.optimal_q_values.argmax(axis=1), target.non_goal_mask)
    error_title = (
        "Error against the exact value" if target.q_values is None else "Mean error against the exact Q"
    )
    max_error = max(target.q_errors[target.non_goal_mask].max(), 0.05)
    plotter.plot_heatmap(error_axes, error_title, mask_goal(target.q_errors), "Reds", Normalize(0, max_error))
    visit_counts = history.visit_counts if history else np.zeros(len(lattice))
    plotter.plot_heatmap(
        visit_axes,
        "Visits in training, for all targets",
        visit_counts,
        "Blues",
        LogNorm(1, max(visit_counts.max(), 10)),
    )
    _plot_learning_curve(
        curve_axes, history.episodes_by_goal_state[target.goal_state] if history else [], training_frames
    )
    plotter.plot_worst_paths(path_axes, target)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
