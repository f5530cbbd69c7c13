"""``extrapolation``: each plane is registered to the reference's own slice, and its motion repeated along its normal.

Paganelli et al. 2018, as described by Mezheritsky et al. 2021.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Frame, Grid, Volume
from motionmodel.matching.slab import visible_part
from motionmodel.methods.table import TrackingInputs
from motionmodel.motion import Basis, MotionState, PatientModel
from motionmodel.motion.basis import lattice_axes
from motionmodel.tracking.estimator import ByPlane
from motionmodel.tracking.in_plane import InPlaneEstimator, in_plane_model

_MEAN_SQUARED_DEPTH = 0.4
_LONG_AGO_S = -1e6


def _repeating_model(model: PatientModel, flat: PatientModel) -> PatientModel:
    """``model``'s volume, moved by the lattices of ``flat``. It expects the error that this makes of a usual breath."""
    grid, lattices = model.basis.grid, flat.basis.lattices
    basis = Basis(grid, np.empty((*grid.shape, 3, 0), np.float32), lattices)

    def seen(coefficients: np.ndarray) -> np.ndarray:
        field = model.own_field(coefficients)
        return np.concatenate([(field.at(own.points()) @ lattice_axes(own)).ravel() for own in lattices])

    phases = np.array([seen(phase) for phase in model.phases], np.float32).reshape(-1, basis.size)
    repeating = replace(model, basis=basis, prior=flat.prior, phases=phases)
    breath = model.prior.at(1.0)
    missed = repeating.own_field(seen(breath)).vectors - model.own_field(breath).vectors
    unexplained = model.unexplained.copy()
    unexplained[..., 0] += _MEAN_SQUARED_DEPTH * (unexplained[..., 1] + (missed**2).sum(axis=-1))
    return replace(repeating, unexplained=unexplained)


class ExtrapolationEstimator:
    """Needs only the model's reference. Two crossing planes give all three axes; one gives its own two."""

    def __init__(self, request: TrackingInputs) -> None:
        assert request.model is not None
        cine, reference = request.cine, request.model.reference
        if cine.kind == "multislice":
            raise InputError(
                f"{cine.source.name} has parallel slices, and the method 'extrapolation' needs one plane or "
                "crossing planes. Choose another method."
            )
        self._setup = request.placement
        self._parts = ByPlane(lambda plane: self._part_in(reference.grid, plane))
        slices = [reference.resampled(self._parts[plane][0]) for plane in cine.grids]
        flat = in_plane_model(slices[0], [image.grid for image in slices])
        self._registration = InPlaneEstimator(flat)
        for image in slices:
            self._registration.estimate(Frame(image, _LONG_AGO_S))
        self.model = _repeating_model(request.model, flat)

    def _part_in(self, volume: Grid, plane: Grid) -> tuple[Grid, tuple[slice, ...]]:
        """The part of ``plane`` that crosses ``volume``, in the model's coordinates, and its pixels."""
        whole = plane.transformed(np.linalg.inv(self._setup))
        part = visible_part(whole, volume)
        column, row, _ = np.round(whole.to_index(part.origin)).astype(int)
        return part, np.s_[:, row : row + part.size[1], column : column + part.size[0]]

    def estimate(self, frame: Frame) -> MotionState:
        part, pixels = self._parts[frame.image.grid]
        state = self._registration.estimate(Frame(Volume(frame.image.data[pixels], part), frame.time_s))
        return replace(state, setup=self._setup)
