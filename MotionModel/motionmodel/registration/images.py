"""Images on the device: their working resolution, and sampling them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.padding import padded_region, without_padding
from motionmodel.registration.filters import blur, doubled, long_axes, regrid

_INTENSITY_SAMPLES = 200_000
_LEAST_CONTRAST = 0.003
_THICK_VOXEL_MM = 3.0
"""Vessels are finer than this, so thicker voxels alias them."""
_THICK_VOXEL_BLUR = 0.72
"""The share of a [1, 2, 1] filter that gives a standard deviation of 0.6 voxels."""
_LEAST_TISSUE = 0.3
_SHADE_WIDTH = 0.1
"""Of the step from air to tissue: about 100 HU."""
_SOFT_TISSUE_WEIGHT = 0.4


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

    Variance below ``noise_share`` of what is typical of ``image`` is taken for noise, and is not scaled up.
    """

    def __init__(self, image: DeviceImage, spacing_mm: float, noise_share: float) -> None:
        self._passes = [round(2 * (spacing_mm / step) ** 2 + 0.2) for step in image.grid.spacing]
        variance = self.mean((image.data - self.mean(image.data)).square_()).flatten()[::7]
        brightness = image.data.flatten()[::7]
        typical = variance[brightness >= torch.minimum(brightness.mean() / 2, brightness.max())].median()
        self._noise = noise_share * float(typical) + _LEAST_CONTRAST**2

    def mean(self, data: Tensor) -> Tensor:
        """The mean over each window."""
        return blur(data, self._passes)

    def __call__(self, data: Tensor) -> Tensor:
        detail = data - self.mean(data)
        return detail.mul_(self.mean(detail.square()).add_(self._noise).rsqrt_())


@dataclass(frozen=True, eq=False)
class DeviceImage:
    """``data[k, j, i]`` as float32 on a device, scaled so that nearly all of it lies between 0 and 1.

    ``padding`` is 1 where the scanner measured nothing, on a grid of its own with the same axes.
    """

    data: Tensor
    grid: Grid
    padding: DeviceImage | None = None

    @classmethod
    def of(cls, volume: Volume, device: torch.device) -> DeviceImage:
        """Padding, and voxels that hold no number, count as the darkest."""
        if len(long_axes(volume.grid)) < 2:
            raise InputError(f"{volume.source.name} is a single row of voxels.", "give a slice or a volume")
        data = torch.from_numpy(np.array(without_padding(volume).data, np.float32, order="C"))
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
        region = padded_region(volume)
        padding = cls(data.new_tensor(region.data), region.grid) if region else None
        return cls(data.clamp_(-1.0, 2.0), volume.grid, padding)

    def volume(self) -> Volume:
        return Volume(self.data.cpu().numpy(), self.grid)

    def on(self, grid: Grid) -> DeviceImage:
        """This image on a grid with the same axes."""
        return DeviceImage(regrid(self.data, self.grid, grid), grid, self.padding)

    def at_spacing(self, spacing_mm: float) -> DeviceImage:
        return self.on(coarsened(self.grid, spacing_mm))

    def measured(self, grid: Grid) -> Tensor | float:
        """On a grid with the same axes: 1, falling to 0 where a voxel or its neighbour holds padding."""
        return (1 - 4 * blur(self.padding.on(grid).data)).clamp_(min=0) if self.padding else 1.0

    def _thick_axes(self) -> list[int]:
        return [axis for axis in long_axes(self.grid) if self.grid.spacing[axis] > _THICK_VOXEL_MM]

    def without_aliasing(self) -> DeviceImage:
        """Slightly blurred along thick voxels, whose finest detail depends on where they happened to lie."""
        passes = [int(axis in self._thick_axes()) for axis in range(3)]
        return replace(self, data=self.data.lerp(blur(self.data, passes), _THICK_VOXEL_BLUR))

    def equalised(self) -> DeviceImage:
        """A CT with the shades of lung and of soft tissue spread out, and the step between them narrowed.

        Otherwise one dense vessel, or the lung's edge, drowns all the fainter detail in its window.
        """
        some = self.data.flatten()[::7]
        tissue = max(float(some[some >= some.max().clamp(max=_LEAST_TISSUE)].median()), _LEAST_TISSUE)

        def curve(shades: Tensor) -> Tensor:
            widths = shades.clamp(min=0) / (_SHADE_WIDTH * tissue)
            return (widths - 1 / _SHADE_WIDTH).asinh_().mul_(_SOFT_TISSUE_WEIGHT).add_(widths.log1p())

        low, high = curve(self.data.new_tensor([0.0, 1.0]))
        return replace(self, data=curve(self.data).sub_(low).div_(high - low))

    def for_sampling(self, spacing_mm: float) -> DeviceImage:
        """``at_spacing``, but twice as fine along thick voxels that it leaves alone.

        Linear interpolation blurs most halfway between voxels, which would draw a match towards whole ones.
        """
        image = self.at_spacing(spacing_mm)
        data, factors = image.data, np.ones(3)
        for axis in self._thick_axes():
            if image.grid.size[axis] == self.grid.size[axis]:
                data, factors[axis] = doubled(data, axis), 2
        grid = Grid.build(data.shape[::-1], image.grid.spacing / factors, image.grid.origin, image.grid.direction)
        return DeviceImage(data, grid, self.padding)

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
        if self.padding:
            inside.clamp_(min=0).mul_(self._measured.sample(index)[0])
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
    def _measured(self) -> DeviceImage:
        return DeviceImage(torch.ones_like(self.data) * self.measured(self.grid), self.grid)

    @cached_property
    def _stacked(self) -> Tensor:
        channels = [self.data] if self.grid.is_slice else [self.data, torch.cat([self.data[1:], self.data[-1:]])]
        return torch.stack(channels).flatten(1, 2)[None]
