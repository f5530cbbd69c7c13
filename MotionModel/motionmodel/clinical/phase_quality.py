"""What can be wrong with a phase of a 4D image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Volume
from motionmodel.imaging.body import body_mask
from motionmodel.motion import PatientModel

_SEAM_RATIO = 1.6
_EDGE_TRAVEL_MM = 6.0
_COMPARED_PIXELS = 128
_NEIGHBOURS = np.array([1, 1, 0, 1, 1], bool)
_FOLDED_SHARE = 0.002


@dataclass(frozen=True)
class Seam:
    """A break between two slices: ``ratio`` times the usual difference, at the LPS ``point``."""

    point: np.ndarray
    ratio: float


def _steps(image: Volume) -> np.ndarray:
    """For each two neighbouring slices, by how much they differ more than the pairs on either side do.

    The square root lets a small step across the whole slice count for more than a large one in a part of it.
    """
    block = max(1, min(image.grid.size[:2]) // _COMPARED_PIXELS)
    rows, columns = (count // block for count in image.grid.shape[1:])
    blocks = image.data[:, : rows * block, : columns * block].reshape(-1, rows, block, columns, block)
    smooth = ndimage.uniform_filter(blocks.mean(axis=(2, 4), dtype=np.float32), (1, 3, 3))
    changes = np.pad(np.abs(np.diff(smooth, axis=0)), ((1, 1), (0, 0), (0, 0)), "reflect")
    return np.sqrt(np.maximum(changes[1:-1] - np.maximum(changes[:-2], changes[2:]), 0)).mean(axis=(1, 2))


def seams(images: Sequence[Volume]) -> list[list[Seam]]:
    """The sorting artefacts of each phase, worst first.

    Slabs that were taken at unlike depths of breath meet badly. So two slices differ by more than their neighbours
    do, and, unlike at an anatomical edge, by more than any nearby do in most phases.
    """
    grid = images[0].grid
    if len(images) < 3 or grid.size[2] < len(_NEIGHBOURS) or not all(grid.matches(image.grid) for image in images):
        return [[] for _ in images]
    steps = np.array([_steps(image) for image in images])
    steps += 0.02 * steps.mean() + 1e-12
    sharpness = steps / ndimage.median_filter(steps, footprint=_NEIGHBOURS[None], mode="mirror")
    # The diaphragm's dome makes a step in every phase, but not between the same two slices.
    nearby = ndimage.maximum_filter1d(sharpness, 2 * max(1, round(_EDGE_TRAVEL_MM / grid.spacing[2])) + 1, axis=1)
    ratios = sharpness / np.maximum(np.median(nearby, axis=0), 1)
    middle = (np.array(grid.size[:2]) - 1) / 2
    return [
        [Seam(grid.to_world((*middle, k + 0.5)), float(row[k])) for k in np.argsort(-row) if row[k] > _SEAM_RATIO]
        for row in ratios
    ]


def folds(model: PatientModel) -> list[np.ndarray]:
    """For each phase, the points (n, 3) in the body at which its DVF folds over."""
    grid = model.basis.grid
    body, points = body_mask(model.reference).resampled(grid).data > 0.5, grid.points()
    return [points[body & (model.own_field(phase).jacobian().data <= 0)] for phase in model.phases]


def is_widely_folded(model: PatientModel, folded: np.ndarray) -> bool:
    """A few folds are usual where organs slide."""
    return len(folded) > _FOLDED_SHARE * math.prod(model.basis.grid.size)
