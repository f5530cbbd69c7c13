"""Where a network runs, and in what precision."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor
from torch.nn import functional

from motionmodel.device import choose_device
from motionmodel.errors import InputError, give


@torch.inference_mode(False)
@torch.enable_grad()
def _trial(device: torch.device) -> Tensor:
    """A gradient through the operators and the memory order that the networks use, and that an Apple GPU may lack."""
    seed = torch.randn(2, 2, 3, 3, 3, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
    kernel = seed.contiguous(memory_format=torch.channels_last_3d)
    volume = functional.conv3d(functional.conv_transpose3d(kernel, kernel, stride=2), kernel)
    volume = functional.interpolate(volume.contiguous(), scale_factor=2.0, mode="trilinear")
    in_3d = functional.grid_sample(volume, seed, padding_mode="border", align_corners=True)
    in_2d = functional.grid_sample(volume[:, :, 0], seed[:, 0, ..., :2], padding_mode="border", align_corners=True)
    solved = torch.linalg.solve(seed + 9 * torch.eye(3, device=device), torch.linalg.cross(seed, seed.mT))
    return torch.autograd.grad(in_3d.sum() + in_2d.sum() + solved.sum(), seed)[0].cpu()


def _agrees_with_cpu(device: torch.device) -> bool:
    try:
        return torch.allclose(_trial(device), _trial(torch.device("cpu")), rtol=0.01, atol=0.1)
    except RuntimeError:
        return False


def network_device(name: str | None = None) -> torch.device:
    """``choose_device``, passing over an Apple GPU on which this torch cannot run the networks."""
    device = choose_device(name)
    if device.type != "mps" or _agrees_with_cpu(device):
        return device
    if (name or "").strip().lower().startswith("mps"):
        raise InputError("This torch lacks operators that the networks need on Apple GPUs.", give("device", "cpu"))
    return torch.device("cpu")


def precision_on(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager:
    """Compute products in ``dtype``. With None, even mixed-precision training keeps the tensors' own type."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", dtype, enabled=dtype is not None)
