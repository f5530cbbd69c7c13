"""How near a target comes to an organ at risk."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.imaging.shapes import Shape, spread

_FACING_MM = 12.0
_ORGAN_POINTS = 1500
_MOST_POSITIONS = 80


def clearances(target: TargetMotion, organ: TargetMotion) -> np.ndarray:
    """(samples,) the least distance in mm between the two surfaces: 0 where they meet, and NaN where untrusted.

    The organ's facing side deforms with the tissue. If motion was measured in one plane, so is the distance.
    """
    own = target.outline
    other = organ.outline.section(own.grid) if own.is_flat else organ.shape
    if other is None or not _comparable(own, other) or not (own.is_flat or organ.measured.directions == 3):
        raise InputError(
            f"{organ.name!r} was not measured where {target.name!r} was, so their distance is not known.",
            "acquire a cine through both, or fit the model to a 4D image",
        )
    at_rest = KDTree(own.surface).query(other.surface)[0]
    reach = _FACING_MM + np.linalg.norm(np.ptp(target.shifts[target.ok], axis=0))
    nearest = np.argsort(at_rest)[: (at_rest <= at_rest.min() + reach).sum()]
    facing = other.surface[np.union1d(nearest[: _ORGAN_POINTS // 3], spread(nearest, _ORGAN_POINTS))]

    groups = target.clusters(target.ok, _MOST_POSITIONS)
    samples = [target.medoid(group) for group in groups]
    relative = [organ.moved(sample, facing) - target.shifts[sample] for sample in samples]
    limits = np.array([np.min(relative, (0, 1)), np.max(relative, (0, 1))])
    beyond = own.within_reach(limits).distance
    distances = np.full(len(target.ok), np.nan)
    for group, points in zip(groups, relative, strict=True):
        distances[group] = max(beyond.sample(points).min(), 0.0)
    return 0 * distances if other.distance.sample(own.centroid) <= 0 else distances


def _comparable(own: Shape, other: Shape) -> bool:
    """Whether both are solid, or both lie in one plane."""
    return own.is_flat == other.is_flat and (not own.is_flat or abs(own.grid.normal @ other.grid.normal) > 0.99)
