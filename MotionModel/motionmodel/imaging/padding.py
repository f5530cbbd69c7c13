"""The value that a CT scanner writes outside the circle that it reconstructs. It is no measurement."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from motionmodel.imaging.grid import Grid
from motionmodel.imaging.volume import Volume

_AIR_HU = -1000
_BELOW_ANY_AIR_HU = -1100
_AIR_TO_TISSUE_HU = 800
_LEAST_SHARE = 0.005
_SPACING_MM = 3.0


@dataclass(frozen=True, eq=False)
class _Padding:
    """Its value, that of air in the same image, and where it lies on a coarse grid, with a margin of one voxel."""

    value: float
    air: float
    region: Volume


def _beyond_circle(grid: Grid) -> np.ndarray:
    """Each voxel's distance from the scanner's axis, over the radius of the circle that just spans the image."""
    across = np.argsort(np.abs(grid.direction[2]))[:2]
    index = np.ogrid[tuple(slice(count) for count in grid.shape)][::-1]
    first, second = ((index[axis] - (grid.size[axis] - 1) / 2) * grid.spacing[axis] for axis in across)
    return np.broadcast_to(2 * np.hypot(first, second) / grid.extent[across].max(), grid.shape)


def _find(image: Volume) -> _Padding | None:
    """Padding is a frequent value far below air, or any one value that fills all outside the circle and stops there."""
    if image.grid.is_slice and not image.data.min() < _BELOW_ANY_AIR_HU:
        return None
    steps = np.maximum(_SPACING_MM // image.grid.spacing, 1).astype(int)
    some = image.data[:: steps[2], :: steps[1], :: steps[0]]
    grid = Grid.build(some.shape[::-1], image.grid.spacing * steps, image.grid.origin, image.grid.direction)
    value = some.min()
    padded = some <= float(value) + 2
    if not (value < _BELOW_ANY_AIR_HU and padded.mean() > _LEAST_SHARE):
        value, radii = some[0, 0, 0], _beyond_circle(grid)
        padded = (some == value) & (radii > 0.95)
        outside, rim = padded[radii > 1.03], padded[(radii > 0.95) & (radii < 0.98)]
        if not (len(outside) and len(rim) and outside.all() and rim.mean() < 0.5):
            return None
    # Resampling blends the padding into its neighbours.
    padded = ndimage.maximum_filter(padded | (some < _BELOW_ANY_AIR_HU), 3)
    if padded.all():
        return None
    darkest, brightest = np.nanpercentile(some[~padded], (1, 99))
    if value < _BELOW_ANY_AIR_HU and brightest - darkest < _AIR_TO_TISSUE_HU:
        darkest = min(darkest, _AIR_HU)
    return _Padding(float(value), float(darkest), Volume(padded, grid))


def padded_region(image: Volume) -> Volume | None:
    """Where ``image`` is padding or borders on it, on a coarse grid; None if it has no padding."""
    padding = _find(image)
    return padding.region if padding else None


def without_padding(image: Volume) -> Volume:
    """``image`` with air in place of any padding."""
    if not (padding := _find(image)):
        return image
    air = image.data.dtype.type(padding.air)
    if padding.value <= padding.air:
        return Volume(np.maximum(image.data, air), image.grid, image.source)
    # Tissue may have the same value.
    padded = (image.data == padding.value) & (_beyond_circle(image.grid) > 0.95)
    return Volume(np.where(padded, air, image.data), image.grid, image.source)
