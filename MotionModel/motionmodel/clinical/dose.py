"""A planned dose, accumulated over measured motion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError, check
from motionmodel.imaging import Grid, Roi, Volume
from motionmodel.imaging.shapes import Shape
from motionmodel.progress import Progress, silent

CAVEAT = (
    "An estimate: it assumes that the dose stays where it was planned, and does not change as anatomy moves. "
    "It leaves out set-up errors, and the interplay of breathing with moving leaves."
)

_MOST_POSITIONS = 48
_AROUND_TARGET_MM = 25.0
_MAP_SPACING_MM = 2.0
_MAP_NODES = 60_000
_MAP_POSITIONS = 24
_DVH_POINTS = 20_000
_HOT_CC = 0.03
_HOT_POINTS = 60


@dataclass(frozen=True, eq=False)
class Dvh:
    """The rising doses of points all through a structure, its D0.03cc, and its share that the dose's grid covers."""

    doses_gy: np.ndarray = field(repr=False)
    near_maximum_gy: float
    covered: float

    def dose_to(self, percent: float) -> float:
        """The least dose in the hottest ``percent`` of the volume: D98 is ``dose_to(98)``."""
        return float(np.percentile(self.doses_gy, 100 - percent, method="hazen"))

    def volume_at(self, doses_gy: np.ndarray) -> np.ndarray:
        """The percentage of the volume that gets at least each dose."""
        return 100 - 100 * self.doses_gy.searchsorted(doses_gy) / len(self.doses_gy)


Delivery = tuple[TargetMotion, Sequence[np.ndarray]]
"""One fraction's motion, and for each way of treating, the samples in which the beam is on."""


def accumulate(
    dose: Volume,
    motion: TargetMotion,
    points: np.ndarray,
    beams: Sequence[np.ndarray],
    progress: Progress = silent,
    everywhere: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The dose (beams, n) to the tissue at ``points`` (n, 3) of the reference, and which never left the dose's grid.

    Each of ``beams`` says in which samples the beam is on. The whole dose is delivered in that time, at an even rate.
    ``everywhere`` is for points all over the body, and not only in the structure.
    """
    motion.require_scale()
    motion.require_durations()
    totals, covered = np.zeros((len(beams), len(points)), np.float32), np.ones(len(points), bool)
    for number, beam_on in enumerate(beams):
        if not (chosen := beam_on & motion.ok).any():
            raise InputError("The beam is never on, so no dose is delivered.", "widen the gate")
        groups = motion.clusters(chosen, _MAP_POSITIONS if everywhere else _MOST_POSITIONS)
        for done, group in enumerate(groups):
            progress(f"Accumulating the dose to {motion.name}", (number + done / len(groups)) / len(beams))
            sample, weights = motion.medoid(group), motion.weights[group]
            places = motion.moved(sample, points, _MAP_NODES) if everywhere else motion.moved(sample, points)
            places += np.average(motion.shifts[group], 0, weights) - motion.shifts[sample]
            inside = dose.grid.contains(places)
            totals[number] += weights.sum() / (motion.weights @ chosen) * inside * dose.sample(places)
            covered &= inside
    return totals, covered


def dvhs(dose: Volume, motion: TargetMotion, beams: Sequence[np.ndarray], progress: Progress = silent) -> list[Dvh]:
    """Of a structure held still in the reference, and then moving under each of ``beams``."""
    if motion.shape is None or motion.shape.is_flat:
        raise InputError(f"{motion.name!r} has no volume, so it has no DVH.", "draw it on a 3D image")
    return summed_dvhs(dose, motion.shape, [(motion, beams)], progress)


def summed_dvhs(dose: Volume, shape: Shape, fractions: Sequence[Delivery], progress: Progress = silent) -> list[Dvh]:
    """As ``dvhs``, with an equal part of the dose in each of ``fractions``. With none, only the still one."""

    def sampled(near: np.ndarray | None = None) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        points, each_cc = shape.scattered(_DVH_POINTS, near)
        parts = [accumulate(dose, motion, points, beams, progress) for motion, beams in fractions]
        moving = np.mean([totals for totals, _ in parts], axis=0) if parts else []
        covered = np.all([dose.grid.contains(points), *(inside for _, inside in parts)], axis=0)
        return points, each_cc, np.vstack([dose.sample(points, outside=0.0), *moving]), covered

    points, each_cc, rows, covered = sampled()
    hottest = rows
    if each_cc > _HOT_CC / _HOT_POINTS:  # In a large organ, a point or two would decide D0.03cc.
        _, each_cc, hottest, _ = sampled(points[np.argsort(rows)[:, -_HOT_POINTS:].ravel()])
    rank = min(round(_HOT_CC / each_cc), hottest.shape[1])
    return [
        Dvh(np.sort(row), float(np.sort(hot)[-rank]), float(covered.mean()))
        for row, hot in zip(rows, hottest, strict=True)
    ]


def dose_map(dose: Volume, motion: TargetMotion, grid: Grid | None = None, progress: Progress = silent) -> Volume:
    """The dose accumulated in free breathing, on the reference's anatomy: on ``grid``, or else around the target."""
    on = grid or _around(motion.shape or motion.outline, _MAP_SPACING_MM)
    totals, _ = accumulate(dose, motion, on.points().reshape(-1, 3), [motion.ok], progress, grid is not None)
    return Volume(totals.reshape(on.shape), on)


def isodose(dose: Volume, level_gy: float, around: Shape) -> Shape:
    """Where the planned dose is at least ``level_gy``, near the volume ``around``."""
    grid = _around(around, 1.0)
    if not (inside := dose.sample(grid.points(), outside=0.0) >= level_gy).any():
        raise InputError(
            f"The dose near the target does not reach {level_gy:g} Gy.", check("prescription_gy", "is the plan's")
        )
    return Shape.of(Roi(f"Isodose {level_gy:.1f} Gy", Volume(inside.view(np.uint8), grid)))


def _around(shape: Shape, spacing_mm: float) -> Grid:
    return shape.grid_around(shape.surface, _AROUND_TARGET_MM).with_spacing(spacing_mm)
