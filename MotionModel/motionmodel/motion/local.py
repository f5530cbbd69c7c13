"""What the image showed at each target, beyond a model's own motion, and how that enters the DVF."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from motionmodel.imaging.reprs import short_repr

STATUSES = ("measured", "inferred", "lost")
MEASURED, INFERRED, LOST = range(3)
PLANE_SLOTS = 3
OFF_PLANE_MM = 30.0
"""The distance over which a plane stops saying anything of the tissue beside it."""

_OUTLINE_REACH_MM = 3.0
_LEAST_FADE_MM = 15.0
_FADE_PER_SHIFT = 1.6
"""A smooth step is at most 1.5 times as steep as its mean, so a residual that fades this slowly cannot fold."""
_SLIDING_MM = 5.0
_NEGLIGIBLE_MM = 0.02
_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class TargetLayout:
    """The targets that were measured, as they lie on the reference.

    Attributes:
        points: (targets, 3) each landmark, and each region's centroid.
        sizes_mm: (targets,) a region's RMS distance from its centroid, and 0 for a landmark.
        reaches_mm: (targets,) how far from its point a target moves as one. NaN for a region too large to do so.
        owners: (nodes,) the target of each slot for a node of an outline.
    """

    points: np.ndarray
    sizes_mm: np.ndarray
    reaches_mm: np.ndarray
    owners: np.ndarray
    __repr__ = short_repr


@dataclass(frozen=True, eq=False)
class LocalMotion:
    """The targets in one state, in the model's coordinates. A table of states has leading axes on each array.

    Attributes:
        positions: (targets, 3)
        variances: (targets,) the expected squared error of each, in mm².
        statuses: (targets,) indices into ``STATUSES``.
        outlines: (nodes, 2, 3) each node from its target's point in the reference, and from its target's position now.
            NaN in a slot that is not in use.
        blind_spots: (5,) what the planes cannot show; see ``variance``.
        planes: (``PLANE_SLOTS``, 4) the latest planes, each as the n and d for which n·x + d is the distance from it.
    """

    layout: TargetLayout
    positions: np.ndarray
    variances: np.ndarray
    statuses: np.ndarray
    outlines: np.ndarray
    blind_spots: np.ndarray
    planes: np.ndarray
    __repr__ = short_repr

    @classmethod
    def stacked(cls, states: Sequence[Self]) -> Self:
        return cls(states[0].layout, *(np.array([getattr(state, name) for state in states]) for name in ARRAYS))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """How far ``points`` (..., n, 3) are from the nearest plane."""
        return np.abs(points @ self.planes[..., :3].swapaxes(-1, -2) + self.planes[..., None, :, 3]).min(axis=-1)

    def anchors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points (..., anchors, 3) on the reference, where they are now, and their reaches, NaN if not in use."""
        layout, unused = self.layout, np.isnan(self.outlines[..., 0, 0])
        nodes = np.nan_to_num(self.outlines.astype(np.float32))
        return (
            np.concatenate(
                [np.broadcast_to(layout.points, self.positions.shape), layout.points[layout.owners] + nodes[..., 0, :]],
                -2,
            ),
            np.concatenate([self.positions, self.positions[..., layout.owners, :] + nodes[..., 1, :]], -2),
            np.concatenate(
                [np.broadcast_to(layout.reaches_mm, self.variances.shape), np.where(unused, np.nan, _OUTLINE_REACH_MM)],
                -1,
            ),
        )


ARRAYS = ("positions", "variances", "statuses", "outlines", "blind_spots", "planes")


def variance(blind_spots: np.ndarray, own: np.ndarray, distances: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The expected squared error (..., n) in mm² of points that are inferred, ``distances`` from the planes.

    The ``blind_spots`` ([states,] 5) weigh the model's ``own`` variance; a floor; tissue beside the plane that moves
    otherwise; a turn of the patient; and the squares of nearby ``residuals``, where the model is plainly wrong.
    """
    gain, floor, beside, turn, nearby = blind_spots.T[..., None]
    unseen = 1 - np.exp(-distances / OFF_PLANE_MM)
    return gain * own + floor + beside * unseen + turn * distances**2 + nearby * residuals


def _squared_distances(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    middle = anchors[:, :1]  # Near the points, so that float32 keeps the small distances.
    points, anchors = (points - middle).astype(np.float32), (anchors - middle).astype(np.float32)
    squares = (points * points).sum(axis=-1)[..., None] + (anchors * anchors).sum(axis=-1)[:, None]
    squares -= 2 * points @ anchors.swapaxes(1, 2)
    return np.maximum(squares, 0, out=squares)


@dataclass(frozen=True, eq=False, repr=False)
class LocalResidual:
    """A displacement that has the ``shifts`` at the ``anchors``, both (states, anchors, 3), and fades away from them.

    Anchors share a point by Shepard's weights. Each holds in full within its reach (states, anchors). Beyond that it
    also fades as the usual breath differs from ``breaths``, its own, so that it does not cross a sliding surface.
    """

    anchors: np.ndarray
    shifts: np.ndarray
    reaches_mm: np.ndarray
    breaths: np.ndarray

    def reversed(self, origins: np.ndarray) -> LocalResidual:
        """Roughly the inverse, given where the anchors lie on the reference."""
        return replace(self, anchors=origins, shifts=-self.shifts)

    def _extents(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sizes = np.linalg.norm(self.shifts, axis=-1)
        fades = np.maximum(_FADE_PER_SHIFT * sizes, _LEAST_FADE_MM).astype(np.float32)
        return sizes, fades, np.nan_to_num(self.reaches_mm, nan=-1e4).astype(np.float32)

    def reached(self, points: np.ndarray) -> np.ndarray:
        """The indices of those of ``points`` (states, n, 3) that it moves in any state."""
        sizes, fades, reaches = self._extents()
        if not (active := (sizes > _NEGLIGIBLE_MM) & (reaches > 0)).any():
            return np.empty(0, int)
        anchors, limits = self.anchors[active], (reaches + fades)[active, None]
        low, high = (anchors - limits).min(axis=0), (anchors + limits).max(axis=0)
        inside = np.ones(points.shape[:2], bool)
        for axis in range(3):
            inside &= (low[axis] < points[..., axis]) & (points[..., axis] < high[axis])
        return np.flatnonzero(inside.any(axis=0))

    def at(self, points: np.ndarray, breaths: np.ndarray) -> np.ndarray:
        """The displacement at ``points`` (states, n, 3), where the usual breath is ``breaths``."""
        _, fades, reaches = self._extents()
        total, step = np.empty(points.shape, np.float32), max(1, _PAIRS_AT_ONCE // reaches.size)
        for part in (np.s_[:, first : first + step] for first in range(0, points.shape[1], step)):
            squares = _squared_distances(points[part], self.anchors)
            out = np.clip((np.sqrt(squares) - reaches[:, None]) / fades[:, None], 0, 1)
            weights = 1 - out * out * (3 - 2 * out)
            if self.breaths.any():
                weights /= 1 + (_squared_distances(breaths[part], self.breaths) * out / _SLIDING_MM**2 * 4) ** 2
            strongest = weights.max(axis=-1, keepdims=True)
            weights /= np.square(squares + 0.05)
            total[part] = weights @ self.shifts * (strongest / (weights.sum(axis=-1, keepdims=True) + 1e-30))
        return total

    def squares_near(self, points: np.ndarray) -> np.ndarray:
        """(states, n) the largest squared shift around ``points``, falling off with distance."""
        squares = np.where(np.isnan(self.reaches_mm), 0, (self.shifts**2).sum(axis=-1))
        worst = np.argsort(-squares.max(axis=0))[:8]
        near = np.exp(-0.5 * _squared_distances(points, self.anchors[:, worst]) / OFF_PLANE_MM**2)
        return (near * squares[:, None, worst]).max(axis=-1)
