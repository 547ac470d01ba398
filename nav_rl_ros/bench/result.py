"""The result of one benchmark."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BenchmarkResult:
    """The field names, `ratio` and `met` are the keys of `nav-rl bench --json`."""

    name: str
    measured: float  # this project's value
    baseline: float  # the baseline's value from the same run, or a fixed limit
    unit: str  # of `measured` and `baseline`, such as "ms", "MB" or "frames/s"
    target: float  # minimum passing `ratio`; 1 for a fixed limit
    against: str  # short description of the baseline
    lower_is_better: bool = False  # applies to `measured` and `baseline`; a higher `ratio` is always better

    @property
    def ratio(self) -> float:
        return self.baseline / self.measured if self.lower_is_better else self.measured / self.baseline

    @property
    def met(self) -> bool:
        return self.ratio >= self.target
