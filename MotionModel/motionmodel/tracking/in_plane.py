"""Tracking a cine with no 3D model: each frame is registered to the first of its plane."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Frame, Grid, Volume
from motionmodel.matching.features import is_blank
from motionmodel.matching.lattice import lattice_for, load_loops
from motionmodel.motion import Basis, MotionState, PatientModel, Prior
from motionmodel.tracking.band_watch import BandWatch
from motionmodel.tracking.estimator import ByPlane, Matched
from motionmodel.tracking.plane_tracker import PlaneTracker
from motionmodel.tracking.tuning import IN_PLANE, VERDICT

_SMALLEST_PLANE = 8
_SHOWN_MM, _SHOWN_ACROSS_PLANES_MM = 4.0, 7.0
"""The spacing of the grid on which fields are shown. It is finer than the lattices, to hold a target's own motion."""


def _lattice(plane: Grid) -> Grid:
    return lattice_for(plane, max(IN_PLANE.node_spacing_mm, np.sqrt(plane.extent[:2].prod() / IN_PLANE.most_nodes)))


def in_plane_model(reference: Volume, planes: Sequence[Grid]) -> PatientModel:
    """A model that knows only ``reference``, a frame, and lets each of ``planes`` move within itself."""
    if min(min(plane.size[:2]) for plane in planes) < _SMALLEST_PLANE:
        raise InputError(f"{reference.source.name} is too small to track. Frames need {_SMALLEST_PLANE} pixels a side.")
    lattices = tuple(_lattice(plane) for plane in planes)
    first = lattices[0]
    if len(planes) == 1:
        # Whole parts of a cell, so that the grid holds the lattice's field exactly.
        parts = np.maximum(np.round(first.spacing[:2] / _SHOWN_MM), 1)
        size, spacing = (first.size[:2] - np.ones(2)) * parts + 1, first.spacing[:2] / parts
        grid = Grid.centred((*size, 3), (*spacing, first.spacing[2]), first.centre, first.direction)
    else:
        grid = Grid.around(np.concatenate([lattice.corners for lattice in lattices]), _SHOWN_ACROSS_PLANES_MM)
    basis = Basis(grid, np.empty((*grid.shape, 3, 0), np.float32), lattices)
    prior = Prior(np.zeros(1), np.zeros((1, basis.size), np.float32), np.empty(0), np.empty(0))
    unexplained = np.zeros((*grid.shape, 2), np.float32)
    unexplained[..., 0] = (0.1 * reference.grid.spacing[:2].max()) ** 2
    return PatientModel(reference, basis, prior, unexplained, "cine", prior.path)


class InPlaneEstimator:
    """Tracks the planes of an ``in_plane_model``. The first usable frame of each plane is its reference."""

    def __init__(self, model: PatientModel) -> None:
        self.model = model
        self.matched: Matched | None = None
        self._trackers = ByPlane(self._new_tracker)
        self._bands = ByPlane(lambda _: BandWatch())
        self._spans: dict[PlaneTracker, slice] = {}
        load_loops()

    def _new_tracker(self, plane: Grid) -> PlaneTracker:
        lattice, basis = _lattice(plane), self.model.basis
        span = next((s for own, s in zip(basis.lattices, basis.spans, strict=True) if own.matches(lattice)), None)
        if span is None:
            raise InputError("The cine has moved to a new plane. Track it with a 3D model, or start again from here.")
        tracker = PlaneTracker(plane, lattice)
        self._spans[tracker] = span
        return tracker

    def _follow(self, frame: Frame) -> tuple[bool, float]:
        tracker, bands = self._trackers[frame.image.grid], self._bands[frame.image.grid]
        image = bands.removed_from(frame.image)
        tracker.discount(bands.kept)
        ok, match = tracker.follow(Frame(image, frame.time_s))
        bands.note(ok)
        if ok:
            self.matched = Matched(image, tracker.reference)
        return ok, match

    def estimate(self, frame: Frame) -> MotionState:
        ok, match = (False, 0.0) if is_blank(frame.image.data) else self._follow(frame)
        coefficients, deviations = np.zeros((2, self.model.basis.size), np.float32)
        for tracker, span in self._spans.items():
            # Alternating planes are a frame behind each other, so the older one is carried on to now.
            nodes = tracker.nodes + tracker.velocity * (
                min(frame.time_s - tracker.time_s, IN_PLANE.longest_carry_s) if ok else 0.0
            )
            coefficients[span] = nodes.transpose(1, 2, 0).ravel()
            deviations[span] = tracker.deviations.transpose(1, 2, 0).ravel()
        if not ok:
            deviations = VERDICT.untrusted_breaths * self.model.prior.breath
        return MotionState(
            frame.time_s, 0.0, coefficients, np.empty((0, 0), np.float32), deviations, np.eye(4), ok, match
        )
