"""How one patient breathes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from motionmodel.imaging import BackwardField, Grid, Roi, Volume, apply_affine
from motionmodel.imaging.excursion import excursion
from motionmodel.imaging.reprs import short_repr
from motionmodel.imaging.sampling import sample, smooth
from motionmodel.imaging.shapes import carried
from motionmodel.motion.basis import Basis
from motionmodel.motion.local import LocalMotion, LocalResidual, variance
from motionmodel.motion.provenance import HandCorrection
from motionmodel.motion.state import MotionState

Evidence = Literal["4d", "pair", "volume", "cine"]
"""What a model was made from."""

_STATEMENTS: dict[Evidence, str] = {
    "4d": "Motion in the cine's plane is measured. Away from it, motion follows the pattern measured in the 4D image.",
    "pair": "Motion in the cine's plane is measured. Away from it, motion follows the pattern measured between the "
    "two volumes, and the path between them is assumed straight.",
    "volume": "Motion in the cine's plane is measured. Through the plane and away from it, motion is assumed from "
    "how people usually breathe.",
    "cine": "Motion is in-plane only. Nothing was measured through the cine's plane or away from it.",
}

_NODE_BREATH_MM = 8.0
_RESIDUAL_SPACING_MM = 2.0
_NEIGHBOURHOOD_MM = 12.0
RADIUS95_PER_RMS = 1.9
"""A Gaussian error has 95% of its mass within 1.96 RMS along a line, and within 1.61 RMS if it is round."""


def _placed(own: BackwardField, setup: np.ndarray) -> BackwardField:
    """A field in a model's coordinates as one from the room, in which ``setup`` (4×4) places the model."""
    if np.array_equal(setup, np.eye(4)):
        return own
    back = apply_affine((np.eye(4) - setup).astype(np.float32), own.grid.points())
    return BackwardField(own.vectors + back, own.grid.transformed(setup))


def local_of(states: Sequence[MotionState]) -> LocalMotion | None:
    """What the states' frames showed at the targets, stacked."""
    found = [state.local for state in states if state.local]
    return LocalMotion.stacked(found) if found else None


@dataclass(frozen=True, eq=False)
class Prior:
    """The coefficients to expect before any frame is seen.

    Attributes:
        depths: (steps,) increasing depths of breath: 0 is the reference, and 1 the breath that the model saw.
        path: (steps, size) the usual coefficients at each depth.
        at_rest: (rank,) how far each mode deviates from the path at depth 0, as a standard deviation.
        per_depth: (rank,) the part of that which grows in proportion to the depth.
    """

    depths: np.ndarray
    path: np.ndarray
    at_rest: np.ndarray
    per_depth: np.ndarray
    __repr__ = short_repr

    @cached_property
    def _gauge(self) -> tuple[np.ndarray, np.ndarray]:
        axis = self.at(1.0) - self.at(0.0)
        return axis, np.maximum.accumulate(self.path @ axis)

    @cached_property
    def breath(self) -> np.ndarray:
        """(size,) about how much each coefficient changes in a breath."""
        rank, change = len(self.per_depth), self.at(1.0) - self.at(0.0)
        return np.concatenate(
            [np.hypot(change[:rank], self.per_depth), np.full(len(change) - rank, _NODE_BREATH_MM)]
        ).astype(np.float32)

    def at(self, depth: float) -> np.ndarray:
        """The usual coefficients at any depth."""
        return np.array([np.interp(depth, self.depths, column) for column in self.path.T], np.float32)

    def depth(self, coefficients: np.ndarray) -> np.ndarray:
        """The depth of breath that ``coefficients`` (..., size) describe."""
        axis, marks = self._gauge
        return np.interp(coefficients @ axis, marks, self.depths)

    def deviations(self, depth: float) -> np.ndarray:
        return np.hypot(self.at_rest, self.per_depth * depth)


@dataclass(frozen=True, eq=False)
class PatientModel:
    """A reference image, the ways in which it can move, and which of them are likely.

    The model has its own coordinates, those of ``reference``. A state's ``setup`` places it in the room.

    Attributes:
        unexplained: (k, j, i, 2) on the basis's grid: the squared error in mm² that no coefficients can remove,
            at rest and per squared depth of breath.
        phases: (phases, size) the coefficients of each volume that the model was fitted to, in their order.
        reference_phase: Which of those the reference is.
        reference_chosen: Whether the user chose the reference. If not, annotations must say where they belong.
        phases_percent: The place in the cycle that the images gave each phase, if they did.
        corrections: What the user has put right by hand.
    """

    reference: Volume
    basis: Basis
    prior: Prior
    unexplained: np.ndarray
    evidence: Evidence
    phases: np.ndarray
    reference_phase: int = 0
    reference_chosen: bool = True
    phases_percent: np.ndarray | None = None
    corrections: tuple[HandCorrection, ...] = ()
    __repr__ = short_repr

    @property
    def is_3d(self) -> bool:
        """Whether it was made from a volume. A cine alone has a model too, whose motion stays in the plane."""
        return self.evidence != "cine"

    @property
    def has_measured_breath(self) -> bool:
        """Whether its breath comes from registering the patient's own volumes."""
        return self.evidence in ("pair", "4d")

    @property
    def statement(self) -> str:
        """Which of the tracked motion is measured and which is assumed, for the user."""
        return _STATEMENTS[self.evidence]

    @cached_property
    def breath(self) -> BackwardField:
        """The usual breath, from depth 0 to 1. A cine alone has none."""
        return self.own_field(self.prior.at(1.0) - self.prior.at(0.0))

    @cached_property
    def sliding(self) -> Volume:
        """How much the usual breath differs between neighbouring places, as a share of its size.

        It is near 0 inside an organ or the body wall, and about 0.5 where one slides past the other.
        """
        breath, grid = self.breath.vectors, self.basis.grid
        squares = np.einsum("...c,...c", breath, breath)
        mean = smooth(breath, grid, _NEIGHBOURHOOD_MM)
        variance = smooth(squares, grid, _NEIGHBOURHOOD_MM) - np.einsum("...c,...c", mean, mean)
        return Volume(
            np.sqrt(np.maximum(variance, 0) / (excursion(np.sqrt(squares), 95) ** 2 + 1e-6), dtype=np.float32), grid
        )

    def own_variance(self, points: np.ndarray, modes: np.ndarray, states: Sequence[MotionState]) -> np.ndarray:
        """The squared error in mm² (states, n) that the model expects of itself at ``points`` (states, n, 3).

        ``modes`` is ``basis.modes_at(points)``.
        """
        coefficients, factors, deviations = (
            np.array([getattr(state, name) for state in states], np.float32)
            for name in ("coefficients", "factor", "deviations")
        )
        floor, depths = sample(self.unexplained, self.basis.grid, points), self.prior.depth(coefficients)
        return (
            self.basis.variance(points, modes, factors, deviations)
            + floor[..., 0]
            + floor[..., 1] * depths[:, None] ** 2
        )

    def radius95(self, points: np.ndarray, modes: np.ndarray, states: Sequence[MotionState]) -> np.ndarray:
        """The radius in mm that holds the truth 95% of the time, for points that are inferred; see ``own_variance``."""
        own = self.own_variance(points, modes, states)
        if local := local_of(states):
            residual, distances = self.residual(states), local.distances(points)
            nearby = residual.squares_near(points) if residual else np.zeros_like(own)
            own = np.maximum(variance(local.blind_spots, own, distances, nearby), own * [[not s.ok] for s in states])
        return RADIUS95_PER_RMS * np.sqrt(own)

    def residual(self, states: Sequence[MotionState]) -> LocalResidual | None:
        """What must be added to the basis's displacement for the targets to be where they were found, if any were."""
        if not (local := local_of(states)) or not len(local.layout.points):
            return None
        origins, anchors, reaches = local.anchors()
        own = self.basis.displacement(anchors, np.array([state.coefficients for state in states], np.float32))
        return LocalResidual(anchors, (origins - anchors - own).astype(np.float32), reaches, self.breath.at(anchors))

    def residual_at(self, residual: LocalResidual | None, points: np.ndarray) -> np.ndarray:
        """A ``residual`` at ``points`` (states, n, 3) of the model's own space."""
        total = np.zeros(points.shape, np.float32)
        if residual and len(reached := residual.reached(points)):
            total[:, reached] = residual.at(points[:, reached], self.breath.at(points[:, reached]))
        return total

    def displacement(self, state: MotionState, points: np.ndarray) -> np.ndarray:
        """From ``points`` (n, 3) of the model's own space to the reference, without set-up."""
        own = self.basis.displacement(points[None], state.coefficients[None])
        return (own + self.residual_at(self.residual([state]), points[None]))[0]

    def _with_residual(self, own: BackwardField, state: MotionState) -> BackwardField:
        if residual := self.residual([state]):
            own.vectors[:] += self.residual_at(residual, own.grid.points().reshape(1, -1, 3)).reshape(own.vectors.shape)
        return own

    def own_field(self, coefficients: np.ndarray) -> BackwardField:
        """The breathing alone, without set-up, in the model's coordinates."""
        return self.basis.field(coefficients)

    def field(self, state: MotionState, grid: Grid | None = None) -> BackwardField:
        """From the room to the reference, set-up included: ``pull`` gives the predicted volume.

        It lies on ``grid`` in the room, or by default on the basis's own coarse grid, placed there.
        """
        within = grid.transformed(np.linalg.inv(state.setup)) if grid else None
        own = self.basis.field(state.coefficients, within)
        if within and state.local and len(state.local.positions):  # An outline has finer detail than the basis.
            own = own.on(
                within.cropped(
                    -np.sign(np.array(within.size) - 1), within.size + 2 * np.sign(np.array(within.size) - 1)
                ).with_spacing(np.maximum(within.spacing, _RESIDUAL_SPACING_MM))
            )
        field = _placed(self._with_residual(own, state), state.setup)
        return field.on(grid) if grid else field

    def to_reference(self, state: MotionState, points: np.ndarray) -> np.ndarray:
        """Where ``points`` (..., 3) of the room lie on the reference."""
        own = apply_affine(np.linalg.inv(state.setup), points)
        return own + self.displacement(state, own.reshape(-1, 3)).reshape(own.shape)

    def from_reference(self, state: MotionState, points: np.ndarray) -> np.ndarray:
        """Where ``points`` (n, 3) of the reference are in the room, to within the basis's grid."""
        own = self.own_field(state.coefficients)
        places = own.unmap(points)
        if state.local and (residual := self.residual([state])):
            start = places + self.residual_at(residual.reversed(state.local.anchors()[0][None]), points[None])[0]
            places = self._with_residual(own, state).unmap(points, start)
        return apply_affine(state.setup, places)

    def passing_field(self, state: MotionState) -> BackwardField:
        """``field``, for a caller that wants one for every frame; see ``Basis.passing_field``."""
        return _placed(self._with_residual(self.basis.passing_field(state.coefficients), state), state.setup)

    def volume(self, state: MotionState, grid: Grid | None = None) -> Volume:
        """The predicted, synthetic image on ``grid`` in the room: by default the reference's grid, placed there."""
        return self.field(state).pull(self.reference, grid or self.reference.grid.transformed(state.setup))

    def uncertainty(self, state: MotionState) -> Volume:
        """The 95% radius in mm, throughout the room."""
        grid = self.basis.grid
        points = grid.points().reshape(1, -1, 3)
        modes = self.basis.modes.reshape(*points.shape, self.basis.rank)
        radius = self.radius95(points, modes, [state])
        return Volume(radius.reshape(grid.shape).astype(np.float32), grid.transformed(state.setup))

    def jacobian(self, state: MotionState) -> Volume:
        """How much the tissue at each place in the room has grown since the reference; 0 where the field folds."""
        shrinkage = self.field(state).jacobian()
        growth = np.where(shrinkage.data > 0, 1 / np.maximum(shrinkage.data, 0.1), 0)
        return Volume(growth.astype(np.float32), shrinkage.grid)

    def move_roi(self, state: MotionState, roi: Roi) -> Roi:
        """Where a region of the reference is in the room."""

        def back(points: np.ndarray) -> np.ndarray:
            return self.field(state, Grid.around(points, _RESIDUAL_SPACING_MM, axes)).map(points)

        axes = np.linalg.qr(roi.mask.grid.direction)[0]
        return carried(roi, lambda points: self.from_reference(state, points), back)
