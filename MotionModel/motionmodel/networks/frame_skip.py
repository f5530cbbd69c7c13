"""A skip connection from the present frame to the field, which the papers' networks lack.

Through their code alone, a small network learns how deep a breath is, and gives it the direction and shape that were
usual in training. This carries the frame's own.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionmodel.networks import plane_motion
from motionmodel.networks.base import Batch
from motionmodel.networks.blocks import block, convolution
from motionmodel.networks.devices import precision_on
from motionmodel.networks.motion_fit import MotionFit, OwnMotionFit, Weighted

SUMMARY_LENGTH = 6

# Where learning starts, as shares of the breath: organs that descend also move forwards.
_SHIFT = [[0.15, 0.0, 0.0], [0.0, 0.2, 0.3], [0.0, 0.0, 1.0]]
_TURN, _BUMP = 0.25, 0.06
_NODES = 5
_REACH_MM = 60.0
_OWN_STEPS = 3
_OWN_ODDS = 6.0  # A patient's own modes hold the body wall's motion too.


@dataclass(frozen=True)
class FrameMotion:
    """How the organs have moved in one frame.

    Attributes:
        field: (samples, 3, k, j, i) in mm, as if they filled the box.
        organs: (samples, 1, k, j, i) the log odds, by the frame alone, that a voxel moves with them.
        summary: (samples, 6) the field's rigid part.
        scalable: (samples or 1, n, 1) for each field to decode, 0 if it is this one and 1 if it may be scaled.
    """

    field: Tensor
    organs: Tensor
    summary: Tensor
    scalable: Tensor | float = 1.0


class FrameSkip(nn.Module):
    """Searches in the plane, then takes one step in 3D. It learns which cells to believe, and how organs move."""

    def __init__(
        self, grid: tuple[int, ...], pixels: int, pixel_mm: float, binning: int, own_modes: int, horizons: int
    ) -> None:
        super().__init__()
        self._grid, self._pixel_mm, self._width_mm, self._binning = grid, pixel_mm, pixels * pixel_mm, binning
        self._horizons = horizons
        self.features = nn.Sequential(block(2, plane_motion.SEARCH_CUES + 7, 24), block(2, 24, 24), block(2, 24, 16))
        self.first = nn.Conv2d(16, 1, 1)
        self.second = nn.Sequential(block(2, 16 + plane_motion.LINEAR_CUES + 1, 16), convolution(2, 16, 3))
        self.fit = MotionFit(_NODES, self._width_mm, _SHIFT, _TURN, _BUMP)
        self.own = OwnMotionFit(torch.zeros(own_modes, 3, *grid[::-1]), self._width_mm) if own_modes else None

    def forward(self, batch: Batch) -> FrameMotion:
        with precision_on(batch["slab"].device, None):
            coarse = plane_motion.searched(batch, self._pixel_mm, self._binning)
            cells, peaks = coarse.cues.shape[-1], 15 * coarse.cues[:, :2].movedim(1, -1)
            context = [functional.adaptive_avg_pool2d(batch[name], cells) for name in ("slice", "places")]
            features = self.features(torch.cat([coarse.cues, *context], 1))
            weights = (3 * self.first(features)[:, 0] - 1).sigmoid()
            mass = weights.detach() * coarse.precision.diagonal(0, -2, -1).sum(-1) + 1e-9
            breath_mm = (mass * peaks.norm(dim=-1)).sum((1, 2)) / mass.sum((1, 2))
            points, evidence = plane_motion.lattice(batch, cells, self._width_mm), [(coarse, weights)]
            for _ in range(_OWN_STEPS if self.own else 1):
                with torch.no_grad():
                    shifts = self._shifts(batch, evidence, breath_mm, points)
                    fine = plane_motion.linearised(batch, self._pixel_mm, shifts, cells)
                    apart = (shifts @ batch["pose"][:, None, :, :2] - peaks).norm(dim=-1).log1p()[:, None]
                odds = 2 * self.second(torch.cat([features, fine.cues, apart], 1))
                evidence = [(coarse, weights * odds[:, 0].sigmoid()), (fine, weights * odds[:, 1].sigmoid())]
            motion, voxels = self.fit(batch, evidence, breath_mm), plane_motion.voxel_centres(batch, self._grid)
            organs, summary = self._beside(batch, odds[:, 2:], voxels), torch.cat([motion.shift, motion.turn], 1)
            if self.own:
                later = batch.get("horizons", torch.arange(self._horizons, device=organs.device)[None]) > 0
                return FrameMotion(self.own(batch, evidence, breath_mm), organs + _OWN_ODDS, summary, later[..., None])
            return FrameMotion(motion.at(voxels).movedim(-1, 1), organs, summary)

    def specialise(self, modes: Tensor) -> None:
        """Take one patient's prior in place of the population's; see ``OwnMotionFit``."""
        self.own = OwnMotionFit(modes.to(self.first.weight), self._width_mm)

    def _shifts(self, batch: Batch, evidence: Weighted, breath_mm: Tensor, points: Tensor) -> Tensor:
        if self.own:
            return plane_motion.sampled(self.own(batch, evidence, breath_mm), batch, points)
        return self.fit(batch, evidence, breath_mm).at(points)

    def _beside(self, batch: Batch, maps: Tensor, voxels: Tensor) -> Tensor:
        """``maps`` of the cells, carried along the plane's normal to ``voxels`` and fading with the distance."""
        pose = batch["pose"]
        places = ((voxels.flatten(1, 3) - pose[:, None, :, 3]) @ pose[..., :3])[:, None]
        carried = functional.grid_sample(maps, 2 * places[..., :2] / self._width_mm, align_corners=False)
        return (carried[:, 0] / (1 + (places[..., 2] / _REACH_MM).square())).unflatten(2, voxels.shape[1:4])
