"""Validated settings: one class serves ROS parameters, command-line options and files."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from nav_rl_ros.core.errors import SettingsError, format_single_line
from nav_rl_ros.core.paths import expand_user, read_limited_bytes

MAX_YAML_MB = 1


def format_validation_error(error: ValidationError) -> str:
    """Format the first three validation errors as one line."""
    messages = []
    for detail in error.errors()[:3]:
        text = "no such setting" if detail["type"] == "extra_forbidden" else detail["msg"]
        location = ".".join(map(str, detail["loc"]))
        messages.append(f"{location}: {text}" if location else text.removeprefix("Value error, "))
    return "; ".join(messages)


class _UniqueKeyLoader(yaml.SafeLoader):
    """Reject duplicate mapping keys; PyYAML would silently keep the last value."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        key_counts = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if duplicate_keys := [name for name, count in key_counts.items() if count > 1]:
            raise ValueError(f"{duplicate_keys[0]} is given more than once")
        return node


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if not (text := read_limited_bytes(expand_user(path), MAX_YAML_MB)):
            raise ValueError("it is empty")
        values = yaml.load(text, _UniqueKeyLoader) or {}
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise SettingsError(f"can't read {path}: {format_single_line(error)}") from error
    if not isinstance(values, dict) or not all(isinstance(name, str) for name in values):
        raise SettingsError(f"{path} must be a YAML mapping of `name: value` entries")
    return values


class Settings(BaseModel):
    """A docstring under a field becomes its help text. Unknown names and NaN are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _restore_on_off_string(cls, value: Any, info: ValidationInfo) -> Any:
        """Convert a bool to "on" or "off" for non-boolean fields.

        YAML and ROS parse an unquoted on or off as a bool, which pydantic would coerce to 1 or 0.
        """
        if not isinstance(value, bool):
            return value
        annotation = cls.model_fields[str(info.field_name)].annotation
        return value if bool in (annotation, *get_args(annotation)) else "on" if value else "off"

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError(format_validation_error(error)) from error
