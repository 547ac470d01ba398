"""Training hyperparameters. The resolved values are saved with the model."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from nav_rl_ros.core.encoder_spec import DEFAULT_ENCODER, ZHU2017_ENCODER, EncoderSpec
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.network_shape import Head
from nav_rl_ros.core.observation_spec import ObservationKind
from nav_rl_ros.core.paths import expand_user, get_resource_path
from nav_rl_ros.core.rewards import RewardFunction
from nav_rl_ros.core.settings import Settings, read_yaml

KNOWN_ENCODERS = {spec.name: spec for spec in (DEFAULT_ENCODER, ZHU2017_ENCODER)}
MAX_SIMULATORS = 256
DYNAMIC_PROGRAMMING_ALGORITHMS = ("value-iteration", "policy-iteration")
TABULAR_ALGORITHMS = ("q-table", *DYNAMIC_PROGRAMMING_ALGORITHMS)
DQN_ALGORITHMS = ("dqn", "h-dqn")
GRADIENT_ALGORITHMS = ("a3c", *DQN_ALGORITHMS)
REQUIRED_NETWORKS = {"h-dqn": "hierarchical"} | dict.fromkeys(TABULAR_ALGORITHMS, "table")
# A setting that the algorithm would ignore is rejected, so that no ablation silently has no effect.
ALGORITHMS_BY_SETTING = (
    dict.fromkeys(("worker_per_target", "rollout", "entropy_weight", "exact_critic", "lessons"), ("a3c",))
    | dict.fromkeys(
        ("batch", "replay", "target_period", "double", "prioritized", "hindsight"), DQN_ALGORITHMS
    )
    | dict.fromkeys(("history", "flicker", "shaping", "transfer"), GRADIENT_ALGORITHMS)
    | dict.fromkeys(("optimiser", "learning_rate", "gradient_clip"), GRADIENT_ALGORITHMS)
    | {"workers": ("a3c",), "dueling": DQN_ALGORITHMS, "epsilon": (*DQN_ALGORITHMS, "q-table")}
)


def read_preset(name: str) -> dict[str, Any]:
    presets = {path.stem: path for path in sorted(get_resource_path("config/presets").glob("*.yaml"))}
    if name not in presets:
        raise SettingsError(f"unknown preset '{name}'; choose from {', '.join(presets)}")
    return read_yaml(presets[name])


class TrainSettings(Settings):
    preset: str = ""
    """Name of a predefined set of these settings, such as zhu2017. Explicit settings override it."""
    algo: Literal["a3c", "dqn", "h-dqn", "q-table", "value-iteration", "policy-iteration"] = "a3c"
    """The learning algorithm."""
    guidance: Literal["on", "pretrain", "off"] = "on"
    """Frontier exploration, and imitation of shortest paths over the observed transitions. Pretrain: only for
    the first quarter of the frames. Off: learn from the reward only."""
    seed: int = Field(0, ge=0)
    """Random seed for the initial weights, start states and goals."""
    frames: int = Field(0, ge=0)
    """Frame budget. 0: with guidance on, 35 per discovered state and at least 10,000; otherwise 100,000."""
    targets: int = Field(5, ge=1)
    """Number of fixed targets per scene."""
    simulators: int = Field(4, ge=1, le=MAX_SIMULATORS)
    """Number of parallel simulators."""
    stay: int = Field(1000, ge=0)
    """Steps that a simulator runs in a scene before it may switch. A switch restarts THOR."""
    device: str = "auto"
    """The torch device. Auto selects a GPU if one is available."""
    checkpoint_seconds: float = Field(30.0, gt=0)
    """Checkpoint interval in seconds: the maximum progress lost if the process is killed."""

    network: str = "default"
    """Name of a built-in network, or a custom one as module:Class."""
    encoder: str = DEFAULT_ENCODER.name
    """The frozen encoder: the name or directory of a `transformers` vision model."""
    encoder_grid: int = Field(0, ge=0, le=7)
    """Side length of the average-pooled feature map, in cells. 0: the encoder's default."""
    encoder_size: int = Field(0, ge=0, le=1024)
    """Side length of the encoder's square input, in pixels; at least 32. 0: the encoder's default."""
    encoder_precision: Literal["auto", "int8", "float32"] = "auto"
    """Int8 is about twice as fast, or more with VNNI. Auto: int8 for the default encoder only."""
    transfer: str = ""
    """A model whose shared layers are loaded and frozen, while a new head is trained."""
    state: ObservationKind = "frames"
    """Observation type: frames or the ground-truth pose, with rotation actions; a panorama or the
    ground-truth position, with compass actions."""
    history: int = Field(1, ge=1, le=16)
    """Number of stacked frames per observation."""
    flicker: float = Field(0.0, ge=0, lt=1)
    """Probability that an input frame is replaced with a black one."""

    discount: float = Field(0.95, gt=0, lt=1)
    """Discount factor per step."""
    step_cost: float = Field(0.01, ge=0)
    """Penalty for each step that does not reach the goal."""
    shaping: float = Field(0.0, ge=0)
    """Shaping reward per metre of reduction in the Euclidean distance to the goal."""
    break_loops: bool = False
    """Replace an action with the least-taken one once the episode has taken it 3 more times in that state."""
    episode_steps: int = Field(500, ge=1)
    """Number of steps after which an episode is truncated."""
    optimiser: Literal["adam", "rmsprop"] = "adam"
    """RMSProp follows Zhu et al. (2017), with decay 0.99 and epsilon 0.1."""
    learning_rate: float = Field(7e-4, gt=0)
    """Initial learning rate. It decays linearly to zero."""
    gradient_clip: float = Field(1.0, gt=0)
    """Maximum gradient norm: global with Adam, per tensor with RMSProp."""

    workers: int = Field(2, ge=1)
    """A3C: number of asynchronous workers, among which the simulators are divided."""
    worker_per_target: bool = False
    """A3C: use one worker and one simulator per fixed target. Overrides --workers and --simulators."""
    rollout: int = Field(5, ge=1)
    """A3C: rollout length, the n of the n-step return."""
    entropy_weight: float = Field(0.01, ge=0)
    """A3C: weight of the entropy bonus."""
    lessons: int = Field(2, ge=1)
    """A3C: number of imitation updates per rollout."""
    exact_critic: bool = False
    """A3C: compute advantages and value targets by dynamic programming over the observed transitions."""

    batch: int = Field(64, ge=1)
    """DQN: number of transitions per update."""
    replay: int = Field(100_000, ge=0)
    """DQN: replay buffer capacity, in transitions. 0 learns from the latest step only."""
    target_period: int = Field(100, ge=0)
    """DQN: number of updates between target network syncs. 0 disables the target network."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """DQN and q-table: final probability of a random action, annealed from 1 over 40% of the frames."""
    double: bool = False
    """DQN: the online network selects the next action, and the target network evaluates it."""
    dueling: bool = True
    """DQN: use separate value and advantage streams."""
    prioritized: bool = False
    """DQN: sample transitions by their TD error, with importance weights."""
    hindsight: float = Field(0.0, ge=0, le=1)
    """DQN: fraction of sampled transitions whose goal is relabelled with a later state of their episode."""

    @model_validator(mode="before")
    @classmethod
    def _merge_sources(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = cls._read_config_file(values) | values
        return read_preset(str(values["preset"])) | values if values.get("preset") else values

    @classmethod
    def _read_config_file(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Return settings that override the preset and are overridden by `values`. A hook for subclasses."""
        return {}

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name, algorithms in ALGORITHMS_BY_SETTING.items():
            if (
                self.algo not in algorithms
                and getattr(self, name) != TrainSettings.model_fields[name].default
            ):
                raise ValueError(
                    f"{name} applies only to {' and '.join(algorithms)}, not to algo={self.algo}"
                )
        required_network = REQUIRED_NETWORKS.get(self.algo)
        conflicts = {
            f"algo={self.algo} requires network={required_network}, not {self.network}": (
                required_network and self.network not in ("default", required_network)
            ),
            f"network={self.network} is incompatible with algo={self.algo}": (
                not required_network and self.network in REQUIRED_NETWORKS.values()
            ),
            f"algo={self.algo} requires guidance=on to discover the transitions, not {self.guidance}": (
                self.algo in DYNAMIC_PROGRAMMING_ALGORITHMS and self.guidance != "on"
            ),
            "prioritized, hindsight and algo=h-dqn require a replay buffer, but replay=0": (
                not self.replay and (self.prioritized or self.hindsight or self.algo == "h-dqn")
            ),
            f"encoder_size={self.encoder_size} must be at least 32": 0 < self.encoder_size < 32,
            "double requires a target network, but target_period=0": self.double and not self.target_period,
            f"flicker and algo=h-dqn require state=frames, not {self.state}": (
                self.state != "frames" and (self.flicker or self.algo == "h-dqn")
            ),
            f"shaping={self.shaping} invalidates the values of guidance and exact_critic: disable both": (
                self.shaping and (self.guidance != "off" or self.exact_critic)
            ),
        }
        for message, is_violated in conflicts.items():
            if is_violated:
                raise ValueError(message)
        return self

    @property
    def rewards(self) -> RewardFunction:
        return RewardFunction(self.step_cost, self.discount)

    @property
    def network_name(self) -> str:
        return REQUIRED_NETWORKS.get(self.algo, self.network)

    @property
    def head(self) -> Head:
        if self.algo == "a3c":
            return "policy"
        return "dueling" if self.algo in DQN_ALGORITHMS and self.dueling else "q"

    @property
    def encoder_spec(self) -> EncoderSpec:
        directory = expand_user(self.encoder)
        name = str(directory.resolve()) if directory.is_dir() else self.encoder
        fallback_spec = EncoderSpec(name=name, size=224, stage=-1, grid=2, precision="float32")
        spec = KNOWN_ENCODERS.get(self.encoder, fallback_spec)
        precision = spec.precision if self.encoder_precision == "auto" else self.encoder_precision
        grid, size = self.encoder_grid or spec.grid, self.encoder_size or spec.size
        return spec.model_copy(update={"grid": grid, "size": size, "precision": precision})
