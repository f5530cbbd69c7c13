"""Layers that fit a 3D field to the evidence of a frame's cells.

Each finds the coefficients z that minimise |z|² / 2 plus the evidence's weighted cost of the displacements B z. The
basis B is the root of a Gaussian prior, which grows with the breath.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from motionmodel.networks.base import Batch
from motionmodel.networks.plane_motion import CellEvidence, lattice, sampled

AT_REST_MM = 2.0
"""The prior is as wide as for a breath this much deeper."""

Weighted = Sequence[tuple[CellEvidence, Tensor]]
"""Evidence, with a weight (samples, h, w) for each cell."""

_LEVER_MM = 100.0
_ASIDE = 0.1


def _summed(parts: Weighted) -> tuple[Tensor, Tensor]:
    precision = torch.stack([part.precision * weights[..., None, None] for part, weights in parts]).sum(0)
    information = torch.stack([part.information * weights[..., None] for part, weights in parts]).sum(0)
    return precision.flatten(1, 2), information.flatten(1)


def _likeliest(basis: Tensor, precision: Tensor, information: Tensor, breath_mm: Tensor) -> Tensor:
    """The coefficients (samples, rank) of ``basis`` (samples, cells, 3, rank), which is for each mm of breath."""
    size, rows = (breath_mm + AT_REST_MM)[:, None, None], basis.flatten(1, 2).mT
    normal = rows @ (precision @ basis).flatten(1, 2) + torch.eye(rows.shape[1], device=rows.device) / size.square()
    return torch.linalg.solve(normal, rows @ information[..., None])[..., 0]


@dataclass(frozen=True)
class FittedMotion:
    """A ``shift`` and a ``turn`` (samples, 3) about ``centre``, and Gaussian ``bumps`` (samples, n, 3) at ``nodes``."""

    shift: Tensor
    turn: Tensor
    centre: Tensor
    bumps: Tensor
    nodes: Tensor
    sigma_mm: float

    def at(self, points: Tensor) -> Tensor:
        """The displacements at ``points`` (samples, ..., 3)."""
        flat = points.flatten(1, -2)
        rigid = self.shift[:, None] + torch.linalg.cross(self.turn[:, None], _lever(flat, self.centre))
        return (rigid + _gaussians(flat, self.nodes, self.sigma_mm) @ self.bumps).view_as(points)


def _lever(points: Tensor, centre: Tensor) -> Tensor:
    """It levels off, since organs far apart do not turn as one."""
    return ((points - centre[:, None]) / _LEVER_MM).tanh()


def _gaussians(points: Tensor, nodes: Tensor, sigma_mm: float) -> Tensor:
    points, nodes = points / sigma_mm, nodes / sigma_mm
    halves = (points.square().sum(-1, keepdim=True) + nodes.square().sum(-1)[:, None]) / 2
    return (points @ nodes.mT - halves).clamp_min(-20).exp()


class MotionFit(nn.Module):
    """A shift, a turn and smooth bumps, whose prior is learned.

    Organs shift and turn nearly as one, so the motion through the plane says how they move beside it.
    """

    def __init__(self, nodes: int, width_mm: float, shift: list[list[float]], turn: float, bump: float) -> None:
        super().__init__()
        self._nodes, self._width_mm = nodes, width_mm
        self.shift = nn.Parameter(torch.tensor(shift).flatten())
        self.log_scales = nn.Parameter(torch.tensor([turn] * 3 + [bump] * 3).log())

    def forward(self, batch: Batch, parts: Weighted, breath_mm: Tensor) -> FittedMotion:
        """``breath_mm`` (samples,) is about how far organs have moved."""
        precision, information = _summed(parts)
        cells = lattice(batch, parts[0][1].shape[-1], self._width_mm).flatten(1, 2)
        nodes, sigma_mm = lattice(batch, self._nodes, self._width_mm).flatten(1, 2), 0.8 * self._width_mm / self._nodes
        mass = precision.detach().diagonal(0, -2, -1).sum(-1, keepdim=True) + 1e-6
        centre = (mass * cells).sum(1) / mass.sum(1)
        shift, (turn, bump) = self.shift.view(3, 3), self.log_scales.exp().chunk(2)
        turns = torch.linalg.cross(turn.diag()[None, None], _lever(cells, centre)[:, :, None]).mT
        bumps = (_gaussians(cells, nodes, sigma_mm)[:, :, None, :, None] * bump.diag()[:, None]).flatten(3)
        basis = torch.cat([shift.expand_as(turns), turns, bumps], -1)
        found = _likeliest(basis, precision, information, breath_mm).unflatten(1, (-1, 3))
        return FittedMotion(found[:, 0] @ shift.T, found[:, 1] * turn, centre, found[:, 2:] * bump, nodes, sigma_mm)


class OwnMotionFit(nn.Module):
    """The same fit for one patient, whose prior is ``modes`` (rank, 3, k, j, i) on their working box."""

    def __init__(self, modes: Tensor, width_mm: float) -> None:
        super().__init__()
        self._width_mm = width_mm
        self.modes: Tensor
        self.register_buffer("modes", modes)
        self.log_scales = nn.Parameter(modes.new_zeros(len(modes)))

    def forward(self, batch: Batch, parts: Weighted, breath_mm: Tensor) -> Tensor:
        """The field (samples, 3, k, j, i) in mm."""
        cells, scales = lattice(batch, parts[0][1].shape[-1], self._width_mm), self.log_scales.exp()
        modes = sampled(self.modes.flatten(0, 1).expand(len(cells), -1, -1, -1, -1), batch, cells)
        basis = modes.flatten(1, 2).unflatten(-1, (-1, 3)).mT * scales
        # Real frames can seem to lie a little to one side all over. That is fitted too, and is not taken for motion.
        aside = _ASIDE * batch["pose"][:, None, :, 2:3].expand(-1, basis.shape[1], -1, -1)
        found = _likeliest(torch.cat([basis, aside], -1), *_summed(parts), breath_mm)
        return torch.tensordot(found[:, :-1] * scales, self.modes, 1)
