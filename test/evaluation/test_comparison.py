import pytest
import yaml
from click.testing import CliRunner

from nav_rl_ros.cli.compare import command
from nav_rl_ros.core.errors import SettingsError
from nav_rl_ros.core.paths import get_resource_path
from nav_rl_ros.core.settings import read_yaml
from nav_rl_ros.evaluation.comparison import Experiment, ExperimentResult, ExperimentSuite
from nav_rl_ros.evaluation.reports.comparison_page import classify_methods

EXPERIMENT = {
    "question": "Does planning help?",
    "scenes": ["grid"],
    "frames": 600,
    "methods": ["table", "planner"],
}
SUITE = {
    "seeds": 2,
    "shared": {"state": "position"},
    "methods": {"table": {"algo": "q-table", "guidance": "off"}, "planner": {"algo": "value-iteration"}},
    "studies": [EXPERIMENT],
}


def test_compare_command_writes_page_and_reuses_cached_metrics(tmp_path):
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(SUITE))
    options = [
        f"--{name}={tmp_path / filename}"
        for name, filename in (("plan", "plan.yaml"), ("out", "page.md"), ("keep", "cache"))
    ]

    def run_and_get_cache_mtimes():
        CliRunner().invoke(command, options, catch_exceptions=False)
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}

    cache_mtimes = run_and_get_cache_mtimes()
    assert len(cache_mtimes) == 4 and run_and_get_cache_mtimes() == cache_mtimes
    page = (tmp_path / "page.md").read_text()
    assert "**Better:** planner (1.0" in page and "random motion" in page


def test_classify_methods_requires_disjoint_ranges():
    ratios_by_method = {"first": [2, 3], "better": [1, 1.5], "unclear": [1, 2.5], "worse": [4, 6]}
    metrics_by_method = {
        method: [{"steps_over_shortest": ratio} for ratio in ratios]
        for method, ratios in ratios_by_method.items()
    }
    experiment = Experiment(**EXPERIMENT | {"methods": list(ratios_by_method)})
    assert classify_methods(ExperimentResult(experiment, metrics_by_method, {})) == {
        "Better": ["better (1.25)"],
        "Worse": ["worse (5.00)"],
        "No clear difference": ["unclear (1.75)"],
    }


def test_experiment_suite_validates_method_settings_before_training():
    ExperimentSuite.from_values(read_yaml(get_resource_path("config/comparison.yaml")))
    with pytest.raises(SettingsError, match="table: double applies only to"):
        ExperimentSuite.from_values(SUITE | {"shared": {"double": True}})
