"""Choosing where torch computes, and what the user is told when that fills up."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch.nn import functional

from motionmodel.errors import InputError, give, omit


def choose_device(name: str | None = None) -> torch.device:
    """The device called ``name`` (``cpu``, ``cuda``, ``cuda:1``, ``mps``), or else the best one that works."""
    name = (name or "auto").strip().lower()
    if name == "auto":
        return torch.device(next((gpu for gpu in _gpus() if _fault(gpu) is None), "cpu"))
    kind, colon, number = name.partition(":")
    if kind not in ("cpu", "cuda", "mps") or (colon and not number.isdecimal()):
        raise InputError(
            f"There is no device called '{name}'.", give("device", "cpu, cuda, cuda:NUMBER or mps"), omit("device")
        )
    if fault := _fault(name):
        raise InputError(f"The device '{name}' cannot be used: {fault}.", give("device", "cpu"), omit("device"))
    return torch.device(name)


def describe_device(name: str | None = None) -> str:
    """What ``choose_device`` picks, for the user to read, with the reason for each GPU that it passed over."""
    device = choose_device(name)
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    if device.type == "mps":
        return "GPU (Apple MPS)"
    skipped = [] if name == "cpu" else [f"{gpu} was skipped: {_fault(gpu)}" for gpu in _gpus() if _fault(gpu)]
    return f"CPU ({'; '.join(skipped)})" if skipped else "CPU"


@contextmanager
def gpu_memory(*remedies: str) -> Iterator[None]:
    """Turn a full GPU into a message, with any further ``remedies``. This can also decorate a function."""
    try:
        yield
    except RuntimeError as error:
        # An Apple GPU has no error type of its own for this.
        if not isinstance(error, torch.cuda.OutOfMemoryError) and "MPS backend out of memory" not in str(error):
            raise
        usual = "close other programs that use it", give("device", "cpu")
        raise InputError("The GPU's memory is full.", *usual, *remedies) from error


def _gpus() -> list[str]:
    """The GPUs that torch can see, best first."""
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())] + ["mps"] * torch.backends.mps.is_available()


@cache
def _fault(name: str) -> str | None:
    """Why torch cannot compute on a device, or None.

    A GPU can be listed and still fail: it may be too old for this build of torch, full, or short of an operator.
    """
    if name.startswith("cuda") and not torch.backends.cuda.is_built():
        return "this build of torch has no CUDA support"
    if name.startswith("mps") and not torch.backends.mps.is_available():
        return "it needs a Mac with Metal support"
    try:
        with warnings.catch_warnings(action="ignore"):
            right = abs(_trial(name) - 8.0) < 0.05
    except RuntimeError as error:
        return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    return None if right else "it gave a wrong answer to a trial computation"


def _trial(name: str) -> float:
    """The number 8, by way of the operators that GPUs most often lack."""
    ones = torch.ones((1, 1, 2, 2, 2), device=name)
    plane = ones[0] @ ones[0]
    sampled = functional.grid_sample(plane, plane.new_zeros((1, 1, 1, 2)), align_corners=True)
    return float(functional.conv3d(ones, ones).sum() * sampled.mean() / 2)
