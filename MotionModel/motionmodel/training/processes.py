"""Sharing the work among the processes that torchrun starts. With one process, all of this does nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

from motionmodel.networks.devices import network_device


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank() -> int:
    return distributed.get_rank() if _joined() else 0


def count() -> int:
    return distributed.get_world_size() if _joined() else 1


@contextmanager
def joined(device_name: str | None) -> Iterator[torch.device]:
    """Join the other processes, if there are any, and yield this one's device: under CUDA, a GPU of its own."""
    device = network_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or _joined():
        yield device
        return
    if device.type == "cuda":
        device = network_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    # The others wait while the first prepares the subjects, which can take hours.
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=24))
    try:
        yield device
    finally:
        distributed.destroy_process_group()


@contextmanager
def first_process_first() -> Iterator[None]:
    """The first process runs the block before the others do, so that they find its files."""
    if _joined() and rank():
        distributed.barrier()
    yield
    if _joined() and not rank():
        distributed.barrier()


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each of ``tensors`` by its mean over the processes."""
    if _joined():
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, mean in zip(tensors, (flat / count()).split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))
