"""The part of a reference that an imaging plane can see."""

import numpy as np

from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.padding import without_padding
from motionmodel.matching.features import working_grid
from motionmodel.motion import PatientModel

LAYER_MM = 2.5
_MARGIN_MM = 10.0
_OVERHANG_MM = 35.0


def slab_around(reference: Volume, plane: Grid, reach_mm: np.ndarray) -> Volume:
    """The reference as ``plane`` would image it, on layers parallel to it, ``reach_mm`` beyond it along each axis."""
    thickness = plane.spacing[2]
    direction = np.column_stack([plane.direction[:, :2], plane.normal])
    layer = Grid.build(plane.size, (*plane.spacing[:2], LAYER_MM), plane.origin, direction)
    margin = np.ceil(reach_mm / layer.spacing)
    slab = without_padding(reference).resampled(layer.cropped(-margin, layer.size + 2 * margin))
    own = max(float(np.linalg.norm(plane.normal @ reference.grid.affine[:3, :3])), LAYER_MM)
    return slab.smoothed((0, 0, np.sqrt(max(thickness**2 - own**2, 0) / 12)))


def visible_part(plane: Grid, reference: Grid) -> Grid:
    """``plane`` cut down to the rectangle in which it crosses ``reference``; whole if it hardly does."""
    rows, columns = np.nonzero(reference.contains(plane.points()[0], margin_mm=4.0))
    if len(rows) < 64 or min(np.ptp(rows), np.ptp(columns)) < 7:
        return plane
    return plane.cropped(np.array([columns.min(), rows.min(), 0]), np.array([np.ptp(columns), np.ptp(rows), 0]) + 1)


def breathing_slab(model: PatientModel, plane: Grid) -> Volume:
    """``slab_around``, far enough for whatever any breath of the model can bring into ``plane``."""
    extremes = model.basis.modes_at(working_grid(plane, 10.0).points()) @ model.prior.path[[0, -1]].T
    through = np.percentile(np.abs(plane.normal @ extremes), 98) + _MARGIN_MM
    index = plane.to_index(model.reference.grid.corners)[:, :2]
    beyond = np.maximum(-index.min(axis=0), index.max(axis=0) + 1 - plane.size[:2]) * plane.spacing[:2]
    return slab_around(model.reference, plane, np.array([*np.clip(beyond, 0, _OVERHANG_MM), through]))
