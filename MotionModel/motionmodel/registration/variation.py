"""Smoothing a field by its total variation, which keeps the jumps where organs slide."""

from __future__ import annotations

import torch
from torch import Tensor

from motionmodel.imaging import Grid
from motionmodel.registration.filters import long_axes, pairs

_HUBER = 0.02
"""Below this strain the penalty is quadratic, so that a gentle stretch does not become a staircase."""


def _inverse(matrix: Tensor) -> Tensor:
    """Invert symmetric 3×3 matrices, (3, 3, ...), by their cofactors."""
    (a, b, c), (_, d, e), (_, _, f) = matrix
    xx, xy, xz, yy, yz, zz = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
    return torch.stack([xx, xy, xz, xy, yy, yz, xz, yz, zz]).div_(a * xx + b * xy + c * xz).view(matrix.shape)


class TotalVariation:
    """Minimises a quadratic in each node's displacement plus the field's Huber total variation.

    The method is the primal-dual one of Chambolle and Pock (J. Math. Imaging Vis. 2011). The dual variable is kept
    between calls, so that a few iterations continue from the last answer. ``step`` is the primal step, in mm².
    """

    def __init__(self, grid: Grid, device: torch.device, step: float) -> None:
        self._axes = long_axes(grid)
        self._per_mm = [float(1 / grid.spacing[axis]) for axis in self._axes]
        self._dual = torch.zeros((len(self._axes), 3, *grid.shape), device=device)
        self._step = step
        self._dual_step = 1 / (4 * step * sum(scale**2 for scale in self._per_mm))
        self._shrink = 1 + self._dual_step * _HUBER

    def solve(self, field: Tensor, hessian: Tensor, slope: Tensor, iterations: int) -> Tensor:
        """The u (3, k, j, i) near the minimum of ½ dᵀ·hessian·d + slopeᵀ·d + TV(u), where d = u − ``field``."""
        system = hessian.clone()
        for axis in range(3):
            system[axis, axis] += 1 / self._step
        inverse = _inverse(system)
        linear_term = field / self._step + slope
        current, ahead = field, field
        for _ in range(iterations):
            for dual, axis, scale in zip(self._dual, self._axes, self._per_mm, strict=True):
                before, after = pairs(ahead, axis)
                pairs(dual, axis)[0].add_(after - before, alpha=self._dual_step * scale)
            parts = self._dual.flatten(0, 1)
            length = parts[0].square()
            for part in parts[1:]:
                length.addcmul_(part, part)
            self._dual.mul_(length.clamp_(min=self._shrink**2).rsqrt_())
            force = (current / self._step).sub_(linear_term)
            for dual, axis, scale in zip(self._dual, self._axes, self._per_mm, strict=True):
                force.add_(dual, alpha=scale)
                pairs(force, axis)[1].sub_(pairs(dual, axis)[0], alpha=scale)
            moved = field.addcmul(inverse[0], force[0]).addcmul_(inverse[1], force[1]).addcmul_(inverse[2], force[2])
            current, ahead = moved, current.lerp(moved, 2.0)
        return current
