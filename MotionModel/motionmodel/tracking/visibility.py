"""How much of a model's breath shows in a plane. One through the chest wall or the spine shows almost none."""

from __future__ import annotations

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.imaging.sampling import gradient
from motionmodel.matching.features import working_grid
from motionmodel.matching.slab import LAYER_MM, slab_around, visible_part
from motionmodel.motion import PatientModel
from motionmodel.tracking.tuning import VISIBILITY


def visible_breath(model: PatientModel, plane: Grid) -> float:
    """How far the usual breath moves the clearest-moving edges in ``plane``, as a share of how far it moves organs."""
    grid = working_grid(visible_part(plane, model.reference.grid), VISIBILITY.spacing_mm)
    slab = slab_around(model.reference, grid, np.array([0, 0, 2 * LAYER_MM])).smoothed(VISIBILITY.spacing_mm / 2)
    middle = len(slab.data) // 2
    points = slab.grid.points()[middle]
    slopes = gradient(slab.data, slab.grid)[middle] * model.reference.grid.contains(points)[..., None]
    sizes = np.linalg.norm(slopes, axis=-1)
    edges = sizes > np.percentile(sizes, VISIBILITY.edge_percentile)
    breath = model.own_field(model.prior.at(1.0) - model.prior.at(0.0))
    across = np.sort(np.abs((breath.at(points[edges]) * slopes[edges]).sum(axis=-1)) / sizes[edges])
    count = int(np.ceil(VISIBILITY.least_area_mm2 / grid.spacing[:2].prod()))
    organs_mm = np.percentile(np.linalg.norm(breath.vectors, axis=-1), VISIBILITY.organ_percentile)
    return float(across[-count] / (organs_mm + 1e-6)) if len(across) >= count else 0.0


def depth_deviation(visible: float, depth: float) -> float:
    """The error of a fitted ``depth``, in breaths, that comes of a plane showing only ``visible`` of the breath.

    Where none shows, the true depth is that of any moment of breathing, whatever was fitted.
    """
    unseen = 1 / (1 + (visible / VISIBILITY.half_seen) ** VISIBILITY.steepness)
    return float(unseen * np.hypot(depth - VISIBILITY.mean_depth, VISIBILITY.depth_spread))
