"""Data-parallel training under `torchrun`, with a single-process fallback."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from nav_rl_ros.core.errors import NavError
from nav_rl_ros.training.device import select_device

COLLECTIVE_TIMEOUT = timedelta(hours=2)  # The first rank to finish rendering waits for the last.


class ProcessGroup(NamedTuple):
    rank: int
    world_size: int
    device: torch.device

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return a module whose backward pass averages the gradients of `module` across ranks."""
        return DistributedDataParallel(module) if self.world_size > 1 else module

    def broadcast_bytes(self, data: bytes) -> bytes:
        """Return the `data` of rank 0, since the hosts may not share a file system."""
        if self.world_size == 1:
            return data
        length = torch.tensor(len(data))
        distributed.broadcast(length, 0)
        buffer = bytearray(data.ljust(int(length))[: int(length)])
        distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
        return bytes(buffer)


@contextmanager
def join_process_group(device_name: str) -> Iterator[ProcessGroup]:
    device = select_device(device_name)
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(0, 1, device)
        return
    if device.type == "cuda" and device_name in ("auto", "cuda"):
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    # Gloo also supports CUDA tensors, so hosts with and without a GPU can be in one group.
    distributed.init_process_group("gloo", timeout=COLLECTIVE_TIMEOUT)
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), device)
    except RuntimeError as error:
        if "gloo" not in str(error):
            raise
        raise NavError(
            "another rank disconnected; rerun the commands to resume from the checkpoint"
        ) from error
    finally:
        distributed.destroy_process_group()
