"""The air around the patient, which does not move and need not be registered."""

from __future__ import annotations

import numpy as np
import torch

from motionmodel.imaging import Grid
from motionmodel.imaging.body import tissue_mask
from motionmodel.registration.filters import long_axes
from motionmodel.registration.images import DeviceImage

_SPACING_MM = 4.0
_THINNEST_PATIENT_MM = 180.0
_MARGIN_MM = 12.0


def surrounding_air(image: DeviceImage) -> DeviceImage:
    """1 where no tissue lies between a voxel and the side of the image, and 0 elsewhere, on a coarse grid.

    Lung is as dark as air, so only axes that cross the trunk, and are long enough to span it, are followed.
    """
    coarse = image.at_spacing(_SPACING_MM)
    grid = coarse.grid
    tissue = tissue_mask(coarse.volume()).data
    air = np.zeros(grid.shape, bool)
    for axis in long_axes(grid):
        if abs(grid.direction[2, axis]) < np.sqrt(0.5) and grid.extent[axis] > _THINNEST_PATIENT_MM:
            dim = 2 - axis
            air |= ~np.maximum.accumulate(tissue, dim) | ~np.flip(np.maximum.accumulate(np.flip(tissue, dim), dim), dim)
    return DeviceImage(torch.from_numpy(air.astype(np.float32)).to(image.data.device), grid)


def patient_box(grid: Grid, air: DeviceImage) -> Grid:
    """The part of ``grid`` that holds the patient, with a margin."""
    body = air.data.cpu().numpy() < 0.5
    if not body.any():
        return grid
    spans = [np.flatnonzero(body.any(axis=others))[[0, -1]] for others in ((0, 1), (0, 2), (1, 2))]
    low, high = grid.to_index(air.grid.to_world(np.transpose(spans)))
    first = np.maximum(np.floor(low - _MARGIN_MM / grid.spacing), 0)
    return grid.cropped(first, np.minimum(np.ceil(high + _MARGIN_MM / grid.spacing) + 1, grid.size) - first)
