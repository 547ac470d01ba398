"""Exceptions with user-facing messages."""


class NavError(Exception):
    """Printed as one line, without a traceback. A running node reports it and continues."""


class SceneError(NavError):
    """An invalid scene, recording or scene set, or a simulator failure."""


class PictureError(NavError):
    """An invalid goal image or camera frame."""


class ModelError(NavError):
    """A corrupt, missing or incompatible model or encoder."""


class MapError(NavError):
    """A corrupt, missing or incompatible map file."""


class SettingsError(NavError):
    """An unknown or out-of-range parameter."""


def format_single_line(error: BaseException) -> str:
    """Return the message of `error` with whitespace collapsed, for inclusion in a NavError."""
    return " ".join(str(error).split())
