"""Huge-page allocation for the tensors that every update reads or writes: 50 MB for the siamese network."""

import mmap
from contextlib import suppress

import torch
from torch import Tensor

MIN_BYTES = 4 * 2**20  # Two huge pages.


def allocate_on_huge_pages(template: Tensor) -> Tensor:
    """Return `torch.empty_like(template)` on huge pages. Most Linux systems require MADV_HUGEPAGE."""
    if not (template.is_cpu and template.is_contiguous() and template.nbytes >= MIN_BYTES):
        return torch.empty_like(template)
    memory = mmap.mmap(-1, template.nbytes, mmap.MAP_PRIVATE)
    with suppress(OSError):  # The kernel may not support transparent huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=template.dtype).view(template.shape)
