"""Deformable registration at one resolution.

The cost is log(mismatch + floor) summed over the image, where the mismatch is that of local correlation, plus the
field's total variation. ``descend`` finds the nearest minimum. ``fuse`` and ``propagate`` jump between minima,
which is what moves a sliding surface to its place.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from motionmodel.imaging import Grid
from motionmodel.registration.filters import blur, derivative, long_axes, pool, shifted, unpool
from motionmodel.registration.images import DeviceImage, LocalContrast, indices
from motionmodel.registration.surroundings import patient_box
from motionmodel.registration.variation import TotalVariation

_MISMATCH_FLOOR = 0.2
_SMOOTHNESS = {2: 0.37, 3: 0.155}
"""The weight of total variation on the finest level, by dimension: a slice gives each node less evidence. It falls
slowly with the spacing, or coarse levels would miss small organs."""
_NOISE_SHARE = 0.05
_DAMPING = 0.015
_AIR_WEIGHT = 0.05
"""Per mm. Without it nothing resists a smooth body wall being dragged along by the organs behind it."""
_AIR_SLACK_MM = 2.0
_LEAST_GAIN = 0.1
_SOLVER_ITERATIONS = 10


class PyramidLevel:
    """The reference at one resolution, and the nodes that carry its field: one to every two voxels along an axis.

    A field here is (3, k, j, i) on ``nodes``, in millimetres along the reference's i, j and k.
    """

    def __init__(self, reference: DeviceImage, air: DeviceImage, spacing_mm: float, finest_mm: float) -> None:
        # Cropping comes last, so that two images on one grid keep one lattice and are blurred alike.
        image = reference.at_spacing(spacing_mm)
        image = image.on(patient_box(image.grid, air))
        self.spacing_mm = spacing_mm
        self.grid = grid = image.grid
        self.axes = long_axes(grid)
        self.smoothness = _SMOOTHNESS[len(self.axes)] * (spacing_mm / finest_mm) ** -0.3
        cell = np.maximum(np.minimum(np.round(2 * spacing_mm / grid.spacing), np.array(grid.size) // 2), 1)
        self.cell = [int(count) for count in cell]
        origin = grid.to_world((cell - 1) / 2)
        self.nodes = Grid.build(np.ceil(grid.size / cell), grid.spacing * cell, origin, grid.direction)
        self.contrast = LocalContrast(image, spacing_mm, _NOISE_SHARE)
        self.features = self.contrast(image.data)
        self.measured = image.measured(grid)
        self.air = air.on(self.nodes).data


class LevelRegistration:
    """A level of the reference, and another image to match with it. The air is drawn towards the field ``rest``."""

    def __init__(self, level: PyramidLevel, other: DeviceImage, rest: Tensor) -> None:
        self._level = level
        self._other = other.for_sampling(level.spacing_mm)
        self._rest = rest
        self._unmoved = indices(level.grid, self._other.grid, rest.device)
        self._to_index = self._other.grid.inverse[:3, :3] @ level.grid.direction

    def descend(self, field: Tensor, steps: int) -> Tensor:
        """Take Gauss-Newton steps from ``field``."""
        level = self._level
        variation = TotalVariation(level.nodes, field.device, step=1.5 * level.spacing_mm**2)
        damping = _DAMPING / level.spacing_mm**2 / level.smoothness
        for _ in range(steps):
            hessian, cost_gradient = self._linearised(field)
            away = field - self._rest
            air_weight = away.square().sum(dim=0).add_(_AIR_SLACK_MM**2).rsqrt_().mul_(level.air).mul_(_AIR_WEIGHT)
            for axis in range(3):
                hessian[axis, axis].add_(air_weight).add_(damping)
            field = variation.solve(field, hessian, cost_gradient.addcmul_(away, air_weight), _SOLVER_ITERATIONS)
        return field

    def fuse(self, field: Tensor, candidates: Iterable[Tensor]) -> Tensor:
        """Give each node the candidate that matches best around it, if that is clearly better than ``field``."""
        cost, inside = self._cost(field)
        best = torch.full_like(cost, _LEAST_GAIN)
        for candidate in candidates:
            its_cost, its_inside = self._cost(candidate)
            gain = blur((cost - its_cost).mul_(inside).mul_(its_inside))
            field = torch.where(gain > best, candidate, field)
            best = torch.maximum(best, gain)
        return field

    def propagate(self, field: Tensor, hop: int) -> Tensor:
        """Offer each node the displacements found ``hop`` nodes away, and that of staying at rest."""
        neighbours = [shifted(field, axis, way * hop) for axis in self._level.axes for way in (1, -1)]
        return self.fuse(field, [*neighbours, self._rest])

    def _warped(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The other image's features on the reference's voxels, and where they come from inside it.

        Contrast is normalised after warping, so that a window across a sliding surface holds the same tissue twice.
        """
        level = self._level
        moved = unpool(field, level.cell, level.grid.size)
        index = self._unmoved.clone()
        for row, column in np.argwhere(np.abs(self._to_index) > 1e-7):
            index[row].add_(moved[column], alpha=self._to_index[row, column])
        values, inside = self._other.sample(index)
        return level.contrast(values), inside.mul_(level.measured)

    def _cost(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The image cost at each node, and the share of its voxels that can be compared."""
        features, inside = self._warped(field)
        mismatch = pool(features.sub_(self._level.features).square_(), self._level.cell)
        return mismatch.add_(_MISMATCH_FLOOR).log_(), pool(inside, self._level.cell)

    def _linearised(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The image cost's Hessian (3, 3, k, j, i) and slope (3, k, j, i) at each node."""
        level = self._level
        features, inside = self._warped(field)
        residual = features - level.features
        weight = inside.div_(level.contrast.mean(residual.square()).add_(_MISMATCH_FLOOR).mul_(level.smoothness))
        # The mean of both images' gradients is right to second order.
        middle = features.lerp_(level.features, 0.5)
        gradient = {axis: derivative(middle, axis, level.grid.spacing[axis]) for axis in level.axes}
        weighted = {axis: along * weight for axis, along in gradient.items()}
        hessian, cost_gradient = field.new_zeros((3, *field.shape)), torch.zeros_like(field)
        for a, b in combinations_with_replacement(level.axes, 2):
            hessian[a, b] = hessian[b, a] = blur(pool(weighted[a] * gradient[b], level.cell))
        for a in level.axes:
            cost_gradient[a] = blur(pool(weighted[a] * residual, level.cell))
        return hessian, cost_gradient
