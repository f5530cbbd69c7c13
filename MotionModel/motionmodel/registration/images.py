"""Images on the device: their working resolution, and sampling them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.registration.filters import blur, long_axes, regrid

_INTENSITY_SAMPLES = 200_000
_LEAST_CONTRAST = 0.003
_NOISE_SHARE = 0.15


def coarsened(grid: Grid, spacing_mm: float) -> Grid:
    """The same box in voxels of about ``spacing_mm``. An axis that is nearly that coarse already is left alone."""
    return grid.with_spacing(np.where(grid.spacing > 0.85 * spacing_mm, grid.spacing, spacing_mm))


def spacing_for(grid: Grid, voxels: float) -> float:
    """The finest spacing at which ``coarsened`` has no more than so many voxels."""
    spacing = float(grid.spacing[long_axes(grid)].min())
    while np.prod(coarsened(grid, spacing).size) > voxels:
        spacing *= 1.02
    return spacing


def indices(grid: Grid, within: Grid, device: torch.device) -> Tensor:
    """Where the voxels of ``grid`` lie in ``within``: continuous (i, j, k), as (3, k, j, i)."""
    points = grid.transformed(within.inverse).points()
    return torch.from_numpy(np.ascontiguousarray(np.moveaxis(points, -1, 0))).to(device)


class LocalContrast:
    """Scales an image's detail to unit variance in every small window, so that shading and contrast drop out.

    Detail well below what is typical of ``image`` is taken for noise, and is not scaled up.
    """

    def __init__(self, image: DeviceImage, spacing_mm: float) -> None:
        self._passes = [round(2 * (spacing_mm / step) ** 2 + 0.2) for step in image.grid.spacing]
        variance = self.mean((image.data - self.mean(image.data)).square_()).flatten()[::7]
        brightness = image.data.flatten()[::7]
        typical = variance[brightness >= torch.minimum(brightness.mean() / 2, brightness.max())].median()
        self._noise = _NOISE_SHARE * float(typical) + _LEAST_CONTRAST**2

    def mean(self, data: Tensor) -> Tensor:
        """The mean over each window."""
        return blur(data, self._passes)

    def __call__(self, data: Tensor) -> Tensor:
        detail = data - self.mean(data)
        return detail.mul_(self.mean(detail.square()).add_(self._noise).rsqrt_())


@dataclass(frozen=True, eq=False)
class DeviceImage:
    """``data[k, j, i]`` as float32 on a device, scaled so that nearly all of it lies between 0 and 1."""

    data: Tensor
    grid: Grid

    @classmethod
    def of(cls, volume: Volume, device: torch.device) -> DeviceImage:
        """Voxels that hold no number count as the darkest."""
        if len(long_axes(volume.grid)) < 2:
            raise InputError(f"{volume.source.name} is a single row of voxels.", "give a slice or a volume")
        data = torch.from_numpy(np.array(volume.data, np.float32, order="C"))
        some = data.numpy().ravel()
        if len(some) > _INTENSITY_SAMPLES:
            some = np.random.default_rng(0).choice(some, _INTENSITY_SAMPLES)
        some = some[np.isfinite(some)]
        if not len(some) or some.min() == some.max():
            raise InputError(f"{volume.source.name} is blank, so there is nothing to register.", "choose another image")
        low, high = np.percentile(some, (0.5, 99.5))
        if low == high:
            low, high = some.min(), some.max()
        data = data.to(device).sub_(float(low)).div_(float(high - low)).nan_to_num_(0.0, 0.0, 0.0)
        return cls(data.clamp_(-1.0, 2.0), volume.grid)

    def volume(self) -> Volume:
        return Volume(self.data.cpu().numpy(), self.grid)

    def on(self, grid: Grid) -> DeviceImage:
        """This image on a grid with the same axes."""
        return DeviceImage(regrid(self.data, self.grid, grid), grid)

    def at_spacing(self, spacing_mm: float) -> DeviceImage:
        return self.on(coarsened(self.grid, spacing_mm))

    def sample(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """Trilinear values at continuous (i, j, k) indices (3, ...), and how far each is inside, from 0 to 1.

        On a CPU only the 2D ``grid_sample`` is vectorised, and on Apple's GPUs only it is sure to exist. So the
        slices are stacked into one tall picture, with each slice's successor as a second channel.
        """
        columns, rows, slices = self.grid.size
        i, j, k = (index[axis].clamp(0, count - 1) for axis, count in enumerate(self.grid.size))
        inside = torch.ones_like(i)
        for axis in long_axes(self.grid):
            inside.sub_((index[axis] - (i, j, k)[axis]).abs_())
        below = k.floor()
        i.mul_(2 / max(columns - 1, 1)).sub_(1)
        j.add_(below, alpha=rows).mul_(2 / max(rows * slices - 1, 1)).sub_(1)
        # Torch gives each item of a batch to one thread.
        batches = next(count for count in (8, 6, 5, 4, 3, 2, 1) if i.numel() % count == 0)
        places = torch.stack([i, j], dim=-1).view(batches, 1, -1, 2)
        values = functional.grid_sample(self._stacked.expand(batches, -1, -1, -1), places, align_corners=True)
        value = values[:, 0].lerp(values[:, -1], k.sub_(below).view(batches, 1, -1))
        return value.view(i.shape), inside.clamp_(min=0)

    @cached_property
    def _stacked(self) -> Tensor:
        channels = [self.data] if self.grid.is_slice else [self.data, torch.cat([self.data[1:], self.data[-1:]])]
        return torch.stack(channels).flatten(1, 2)[None]
