"""Selection of the torch device, and transfer of arrays to it."""

import numpy as np
import torch
from torch import Tensor

from nav_rl_ros.core.errors import SettingsError


def select_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SettingsError(f"device='{name}' is unavailable: {str(error).splitlines()[0]}") from error


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Return `array` on `device`, with floating-point types converted to float32."""
    return torch.as_tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=device)
