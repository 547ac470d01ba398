"""Result types of the `nav-rl doctor` checks."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple


class DiagnosticLevel(StrEnum):
    OK = "ok"
    NOTE = "note"
    SET = "set"  # resolved by a change in the draft settings
    FIX = "fix"


class DiagnosticResult(NamedTuple):
    level: DiagnosticLevel
    component: str
    message: str


type CheckResults = Iterator[tuple[DiagnosticLevel, str]]
