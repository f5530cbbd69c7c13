"""The checks of a deformable registration that AAPM TG-132 asks for (Brock et al., Med Phys 44:e43, 2017)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.imaging import BackwardField, ForwardField, Volume
from motionmodel.imaging.shapes import spread

_NEAR_MM = 10.0
_POINTS = 3000


@dataclass(frozen=True)
class RegistrationCheck:
    """Of one DVF to the reference. A figure is NaN where there is none.

    Attributes:
        jacobian, near_jacobian: The least and the greatest determinant in the body, and around the target.
        folded_percent: Of the body, where it is not positive.
        round_trip_mm: The 95th percentile of the miss after going through the DVF and its inverse.
        reverse_mm, near_reverse_mm: That of its distance from a registration of the images the other way round.
    """

    name: str
    jacobian: tuple[float, float]
    near_jacobian: tuple[float, float]
    folded_percent: float
    round_trip_mm: float
    reverse_mm: float
    near_reverse_mm: float


def _limits(values: np.ndarray) -> tuple[float, float]:
    return (float(values.min()), float(values.max())) if values.size else (np.nan, np.nan)


def _miss95(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.percentile(np.linalg.norm(first - second, axis=1), 95)) if len(first) else np.nan


def check_dvf(
    name: str, dvf: BackwardField, body: Volume | None, target: TargetMotion | None, reverse: ForwardField | None = None
) -> RegistrationCheck:
    """``body`` is a mask on the reference; without one, all of the DVF counts."""
    nodes = dvf.grid.points()
    origins, determinants = nodes + dvf.vectors, dvf.jacobian().data
    inside, near = np.ones(dvf.grid.shape, bool), np.zeros(dvf.grid.shape, bool)
    if body is not None and (within := body.sample(origins, outside=0) > 0.5).any():
        inside = within
    if target is not None:
        low, high = (target.rest, target.rest) if target.shape is None else target.shape.bounds
        reach = max(_NEAR_MM, dvf.grid.spacing.max())
        near = np.all((origins > low - reach) & (origins < high + reach), axis=-1)
    some = spread(nodes[inside], _POINTS)
    apart = [_miss95(dvf.map(points), reverse.map(points)) if reverse else np.nan for points in (some, nodes[near])]
    return RegistrationCheck(
        name,
        _limits(determinants[inside]),
        _limits(determinants[near]),
        100 * float(np.mean(determinants[inside] <= 0)),
        _miss95(dvf.unmap(dvf.map(some)), some),
        *apart,
    )
