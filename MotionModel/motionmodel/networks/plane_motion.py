"""Fixed layers that say how each cell of the present frame has moved.

Positions and displacements are in mm along the working box's axes, from its centre. A batch holds the ``slab`` and
``pose`` of ``inputs.slab_inputs``.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from motionmodel.networks.base import Batch
from motionmodel.networks.frames import correlations, shifts_searched
from motionmodel.networks.inputs import SLAB_STEP_PIXELS
from motionmodel.networks.losses import local_mean

SEARCH_CUES, LINEAR_CUES = 8, 4

_SEEN = ("frames", "slice", "valid")
_COLUMNS = range(-3, 4)
_SHARPNESS = 35.0
_WINDOW_PIXELS = 11


@dataclass(frozen=True)
class CellEvidence:
    """Gaussian evidence on the displacement u of each cell: it costs uᵀ ``precision`` u / 2 − uᵀ ``information``.

    Attributes:
        precision: (samples, h, w, 3, 3).
        information: (samples, h, w, 3).
        cues: (samples, channels, h, w), from which a network can judge it.
    """

    precision: Tensor
    information: Tensor
    cues: Tensor


def lattice(batch: Batch, count: int, width_mm: float) -> Tensor:
    """The centres (samples, count, count, 3) of the cells of a square slice."""
    pose = batch["pose"][:, None, None]
    along = ((torch.arange(count, device=pose.device) + 0.5) / count - 0.5).to(pose.dtype) * width_mm
    return pose[..., 3] + along[:, None] * pose[..., 0] + along[:, None, None] * pose[..., 1]


def resized(vectors: Tensor, count: int) -> Tensor:
    """(samples, h, w, 3) on ``count`` × ``count`` cells of the same square."""
    maps = vectors.movedim(-1, 1)
    mode = "area" if count < maps.shape[-1] else "bilinear"
    return functional.interpolate(maps, (count, count), mode=mode).movedim(1, -1)


def searched(batch: Batch, pixel_mm: float, binning: int) -> CellEvidence:
    """The peak of each cell's correlation with the reference's slice, and its width. It holds in any contrast."""
    frame, reference, valid = (functional.avg_pool2d(batch[name][:, -1:], binning) for name in _SEEN)
    scores = correlations(frame, reference, valid.floor(), _COLUMNS)[:, 0]
    shifts = shifts_searched(_COLUMNS, scores.device).to(scores) * (pixel_mm * binning)
    # Sharp, since a soft mean is drawn to the middle of the search and reads a deep breath as shallower.
    chances = (_SHARPNESS * local_mean(scores, 3).add(scores).div(2)).softmax(1).movedim(1, -1)
    mean = chances @ shifts
    variance = (chances @ shifts.square() - mean.square()).clamp_min(0) + 0.15 * (pixel_mm * binning) ** 2
    inside = functional.adaptive_avg_pool2d(valid, scores.shape[-1])
    axes, weights = batch["pose"][:, None, None, :, :2], inside[:, 0, ..., None] / variance
    usual = (mean.square() * weights).sum((1, 2, 3), keepdim=True) / weights.sum((1, 2, 3), keepdim=True).add(1e-6)
    cues = torch.cat([mean / 15, mean / (usual + 2).sqrt() / 2, variance.log() / 2 - 1.5], -1).movedim(-1, 1)
    return CellEvidence(
        (axes * weights[..., None, :]) @ axes.mT,
        (axes * (weights * mean)[..., None, :]).sum(-1),
        torch.cat([cues, scores.amax(1, keepdim=True), inside], 1),
    )


def linearised(batch: Batch, pixel_mm: float, shifts: Tensor, cells: int) -> CellEvidence:
    """One Lucas-Kanade step from the backward ``shifts`` (samples, h, w, 3), through the plane as well as in it."""
    slab, axes, pixels = batch["slab"], batch["pose"][..., :3], batch["slab"].shape[-1]
    reach = slab.new_tensor((pixels, pixels, SLAB_STEP_PIXELS * slab.shape[1])) * pixel_mm / 2
    along = (2 * torch.arange(pixels, device=slab.device).to(slab.dtype) + 1) / pixels - 1
    own = torch.stack(torch.broadcast_tensors(along, along[:, None], along.new_zeros(1)), -1)
    places = own + resized(shifts, pixels) @ axes[:, None] / reach
    beside = slab.new_tensor([[0, 0, -1], [0, 0, 1]])[:, None, None] / slab.shape[1]
    layers = functional.grid_sample(slab[:, None], places[:, None] + beside, padding_mode="border", align_corners=False)
    images = torch.cat([batch["frames"][:, -1:], layers[:, 0]], 1)
    images = (images + local_mean(images, 3)) / 2
    detail = images - local_mean(images, _WINDOW_PIXELS)
    pair, valid = torch.stack([detail[:, 0], detail[:, 1:].mean(1)], 1), batch["valid"]
    variance = local_mean(pair.square(), _WINDOW_PIXELS)
    usual = (variance * valid).sum((2, 3), keepdim=True) / valid.sum((2, 3), keepdim=True).clamp_min(1)
    gain = (variance + 0.05 * usual + 1e-8).rsqrt()
    seen, known = (pair * gain).unbind(1)
    up, across = torch.gradient((seen + known) / 2, spacing=pixel_mm, dim=(1, 2))
    through = (detail[:, 2] - detail[:, 1]) * gain[:, 1] / (SLAB_STEP_PIXELS * pixel_mm)
    terms = torch.stack([across, up, through, seen - known, known], 1) * valid * (places.abs().amax(-1) < 1)[:, None]
    by_cell = terms.unflatten(3, (cells, -1)).unflatten(2, (cells, -1)).permute(0, 2, 4, 1, 3, 5).flatten(4)
    moments = by_cell @ by_cell.mT / by_cell.shape[-1]
    residual, energy = moments[..., 3, 3], moments[..., 4, 4]
    weight, axes = 20 / (residual + 0.1)[..., None, None], axes[:, None, None]
    precision = axes @ (weight * moments[..., :3, :3]) @ axes.mT
    information = precision @ resized(shifts, cells)[..., None] + axes @ (weight * moments[..., :3, 3:4])
    ncc = (moments[..., 3, 4] + energy) / ((residual + 2 * moments[..., 3, 4] + energy) * energy + 1e-3).sqrt()
    contrast = functional.adaptive_avg_pool2d(variance[:, 1:] / (usual[:, 1:] + 1e-8), cells)[:, 0]
    cues = torch.stack([ncc, residual, energy, (contrast + 0.02).log() / 2], 1)
    return CellEvidence(precision, information[..., 0], cues)


def voxel_centres(batch: Batch, grid: tuple[int, ...]) -> Tensor:
    """(samples, k, j, i, 3)."""
    spacing = batch["spacing"]
    axes = [torch.arange(count, device=spacing.device).to(spacing.dtype) - (count - 1) / 2 for count in grid[::-1]]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1) * spacing[:, None, None, None]


def sampled(fields: Tensor, batch: Batch, points: Tensor) -> Tensor:
    """``fields`` (samples, channels, k, j, i) on the box, at ``points`` (samples, h, w, 3), with channels last."""
    places = 2 * points / (batch["spacing"] * points.new_tensor(fields.shape[:1:-1]))[:, None, None]
    values = functional.grid_sample(fields, places[:, None], padding_mode="border", align_corners=False)
    return values[:, :, 0].movedim(1, -1)
