"""Command-line options generated from settings classes, so that defaults and help texts are defined once."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args, get_origin

import click

from nav_rl_ros.core.settings import Settings


def add_settings_options[F: Callable[..., Any]](
    settings_class: type[Settings], *field_names: str
) -> Callable[[F], F]:
    """Return a decorator that adds an option for each of `field_names`, or for all fields if none is named.

    Option values remain strings; `settings_class` parses and validates them.
    """

    def decorator(function: F) -> F:
        for name in reversed(field_names or list(settings_class.model_fields)):
            field = settings_class.model_fields[name]
            default_text = (
                "" if field.is_required() or field.default in (None, "", ()) else f"  [{field.default}]"
            )
            option_kwargs: dict[str, Any] = {"help": f"{field.description}{default_text}", "metavar": "VALUE"}
            if field.annotation in (bool, bool | None):
                option_kwargs |= {"is_flag": False, "flag_value": "true", "metavar": "[true|false]"}
            elif get_origin(field.annotation) is Literal:
                option_kwargs["metavar"] = "|".join(map(str, get_args(field.annotation)))
            elif get_origin(field.annotation) is tuple and ... in get_args(field.annotation):
                option_kwargs["multiple"] = True
            function = click.option(f"--{name.replace('_', '-')}", **option_kwargs)(function)
        return function

    return decorator


def get_overrides(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `options` that were set. Launch files pass an unset argument as an empty string."""
    return {name: value for name, value in options.items() if value not in (None, "", (), ("",))}


def pop_settings[S: Settings](settings_class: type[S], overrides: dict[str, Any], *field_names: str) -> S:
    """Remove `field_names` (default: all fields) from `overrides`, and build `settings_class` from them."""
    return settings_class.from_values(
        {
            name: overrides.pop(name)
            for name in field_names or settings_class.model_fields
            if name in overrides
        }
    )
