"""Registering two volumes with the U-Net."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError, omit
from motionmodel.imaging import ForwardField, Grid, Volume
from motionmodel.matching.features import is_blank
from motionmodel.networks import base
from motionmodel.networks.devices import network_device
from motionmodel.networks.inputs import TensorImage, points_of
from motionmodel.networks.losses import local_mean
from motionmodel.networks.unet import Registration
from motionmodel.progress import Progress, silent

_COARSEST, _FINEST = 1.25, 0.7
"""The passes go from coarse to fine voxels, within the range that training shows."""


@gpu_memory()
def register_by_network(
    reference: Volume,
    other: Volume,
    *,
    weights: Path | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> ForwardField:
    """Where each point of ``reference`` lies in ``other``, by the shipped U-Net or the one in ``weights``."""
    for volume in (reference, other):
        if volume.grid.is_slice:
            raise InputError(f"{volume.source.name} is 2D, and the network registers volumes.", omit("method"))
        if is_blank(volume.data):
            raise InputError(f"{volume.source.name} is blank, or not all numbers.", "export it again")
    if not other.grid.contains(reference.grid.with_spacing(10.0).points()).any():
        raise InputError(
            f"{other.source.name} does not overlap {reference.source.name}.",
            "give volumes that share their coordinates",
        )
    network = base.load_method("registration", weights, network_device(device))
    assert isinstance(network, Registration)
    fixed, moving = (TensorImage.of(volume, ultrasound=False) for volume in (reference, other))
    passes = network.config.passes
    field = TensorImage(torch.zeros(3, 1, 1, 1), Grid.build((1, 1, 1)))
    for number, scale in enumerate(np.geomspace(_COARSEST, _FINEST, passes) if passes > 1 else (1.0,)):
        progress("Registering", number / passes)
        grid = Grid.around(reference.grid.corners, scale * network.config.voxel_mm)
        points = points_of(grid)
        pair = (fixed.at(points), moving.at(points + field.at(points).movedim(0, -1)))
        step = network.unet(*(image[None].to(network.device) for image in pair))
        step = local_mean(step, 3)[0].cpu() * float(grid.spacing[0])
        field = TensorImage(step + field.at(points + step.movedim(0, -1)), grid)
    return ForwardField(field.data.movedim(0, -1).contiguous().numpy(), field.grid)
