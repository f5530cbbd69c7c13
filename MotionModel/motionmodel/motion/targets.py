"""Following landmarks and tumours through a model's states."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from motionmodel.imaging import Landmarks, Roi
from motionmodel.motion.local import INFERRED, LOST, LocalMotion, TargetLayout
from motionmodel.motion.model import RADIUS95_PER_RMS, PatientModel, local_of
from motionmodel.motion.state import MotionState

_STEPS_FROM_PATH = 2
_STEPS_FROM_REST = 5
_ROI_HALVINGS = 3
_POINTS_AT_ONCE = 8192
_STEPS_WITH_RESIDUAL = 4
_SAME_TARGET_MM, _SAME_SIZE = 2.0, 0.2
"""An annotation this like a measured target is that target, carried to the reference once more."""


class Located(NamedTuple):
    """Each (states, targets): ``positions`` (…, 3) in the room, 95% radii in mm, and indices into ``STATUSES``."""

    positions: np.ndarray
    radii95_mm: np.ndarray
    statuses: np.ndarray


def _representatives(roi: Roi) -> tuple[np.ndarray, np.ndarray]:
    """A few points spread through a region, and weights under which their mean is its centroid."""
    parts = [roi.points()]
    for _ in range(_ROI_HALVINGS):
        ordered = [part[np.argsort(part[:, part.var(axis=0).argmax()], kind="stable")] for part in parts]
        parts = [half for part in ordered for half in np.array_split(part, 2) if len(half)]
    counts = np.array([len(part) for part in parts])
    return np.array([part.mean(axis=0) for part in parts]), counts / counts.sum()


def rows_in(layout: TargetLayout, centres: np.ndarray, sizes_mm: np.ndarray) -> np.ndarray:
    """Which of the measured targets each annotation is, or -1."""
    if not len(layout.points):
        return np.full(len(centres), -1)
    apart, unlike = (
        np.linalg.norm(centres[:, None] - layout.points, axis=-1),
        np.abs(sizes_mm[:, None] - layout.sizes_mm),
    )
    apart = np.where(unlike > _SAME_SIZE * layout.sizes_mm, np.inf, apart + 0.1 * unlike)
    return np.where(apart.min(axis=1) < _SAME_TARGET_MM, apart.argmin(axis=1), -1)


class Targets:
    """Landmarks of the reference, then the centroids of its regions, ready to be located in any state.

    The basis maps frame to reference, so locating a point is a search. Where organs slide, a search from the
    reference position can end on the wrong side of the surface. So each point is first followed along the
    model's usual breath in small steps, and a state's search starts from the step nearest in depth.
    """

    def __init__(self, model: PatientModel, landmarks: Landmarks, rois: Sequence[Roi] = ()) -> None:
        self.model = model
        self.labels = (*landmarks.labels, *(roi.name for roi in rois))
        regions = [_representatives(roi) for roi in rois]
        self._points = np.concatenate([landmarks.points, *(points for points, _ in regions)]).astype(np.float32)
        voxels = [roi.points() for roi in rois]
        self.centres = np.vstack([landmarks.points, *(points.mean(axis=0) for points in voxels)])
        self.sizes_mm = np.array(
            [0.0] * len(landmarks) + [np.sqrt(points.var(axis=0).sum()) + 1e-3 for points in voxels]
        )
        self._rows_in = lru_cache(1)(partial(rows_in, centres=self.centres, sizes_mm=self.sizes_mm))
        self._weights = block_diag(np.empty((0, 0)), *[1.0] * len(landmarks), *(weights for _, weights in regions))
        self._starts, self._corrections = self._follow_path()
        self._between_depths = (model.prior.depths[1:] + model.prior.depths[:-1]) / 2

    def _follow_path(self) -> tuple[np.ndarray, np.ndarray]:
        """For each step of the path, each point's place and the matrix that turns a miss there into a Newton step."""
        prior, basis, count = self.model.prior, self.model.basis, len(self._points)
        starts = np.empty((len(prior.depths), count, 3), np.float32)
        corrections = np.empty((len(prior.depths), count, 3, 3), np.float32)
        reach = float(basis.grid.spacing.min()) / 2
        probes = (reach * np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)])).astype(np.float32)
        rest = int(np.abs(prior.depths).argmin())
        for steps in (range(rest, len(prior.depths)), range(rest, -1, -1)) if count else ():
            place = self._points
            for step in steps:
                for _ in range(3):
                    around = (place[:, None] + probes).reshape(1, -1, 3)
                    moved = basis.displacement(around, prior.path[step][None]).reshape(count, 7, 3)
                    slope = np.eye(3) + (moved[:, 1:4] - moved[:, 4:]).transpose(0, 2, 1) / (2 * reach)
                    # Damping keeps the step short where the field nearly folds.
                    across = slope.transpose(0, 2, 1)
                    corrections[step] = np.linalg.solve(across @ slope + 0.02 * np.eye(3), across + 0.02 * np.eye(3))
                    miss = place + moved[:, 0] - self._points
                    place = place - (corrections[step] @ miss[..., None])[..., 0]
                starts[step] = place
        return starts, corrections

    def _search(self, states: Sequence[MotionState]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Where the basis alone puts the points (states, n, 3), its modes there, the coefficients and the steps."""
        basis, coefficients = self.model.basis, np.array([state.coefficients for state in states], np.float32)
        nearest = self._between_depths.searchsorted(self.model.prior.depth(coefficients))
        places, corrections = self._starts[nearest], self._corrections[nearest]
        for _ in range(_STEPS_FROM_REST if basis.lattices else _STEPS_FROM_PATH):
            modes = basis.modes_at(places)
            miss = places + basis.displacement(places, coefficients, modes) - self._points
            places = places - (corrections @ miss[..., None])[..., 0]
        return places, modes, coefficients, corrections

    def predicted(self, state: MotionState) -> tuple[np.ndarray, np.ndarray]:
        """Where the basis alone puts the targets (targets, 3) in the model's own space, and its own variance there."""
        places, modes, _, _ = self._search([state])
        return self._weights @ places[0], self._weights @ self.model.own_variance(places, modes, [state])[0]

    def _inferred(self, states: Sequence[MotionState], local: LocalMotion | None) -> tuple[np.ndarray, np.ndarray]:
        """Positions in the model's own space, and radii, from the whole DVF."""
        model = self.model
        places, modes, coefficients, corrections = self._search(states)
        if local and (residual := model.residual(states)):
            points = np.broadcast_to(self._points, places.shape)
            start = model.residual_at(residual.reversed(local.anchors()[0]), points)
            trial, least = places + start, np.full(places.shape[:2], np.inf)
            for _ in range(_STEPS_WITH_RESIDUAL if start.any() else 0):
                miss = (
                    trial + model.basis.displacement(trial, coefficients) + model.residual_at(residual, trial) - points
                )
                size = np.linalg.norm(miss, axis=-1)
                places, least = np.where((size < least)[..., None], trial, places), np.minimum(size, least)
                trial = trial - np.einsum("snij,snj->sni", corrections, miss)
        return self._weights @ places, model.radius95(places, modes, states) @ self._weights.T

    def locate(self, states: Sequence[MotionState]) -> Located:
        """A target that was measured is where it was found. Any other is inferred, and lost in an untrusted frame."""
        shape = len(states), len(self.labels)
        statuses = np.repeat([[INFERRED if state.ok else LOST] for state in states], shape[1], axis=1)
        if not self.labels:
            return Located(np.empty((*shape, 3)), np.empty(shape), statuses)
        batch = max(1, _POINTS_AT_ONCE // len(self._points))
        if len(states) > batch:
            parts = [self.locate(states[first : first + batch]) for first in range(0, len(states), batch)]
            return Located(*map(np.concatenate, zip(*parts, strict=True)))

        local = local_of(states)
        rows = self._rows_in(local.layout) if local else np.empty(0, int)
        own = np.flatnonzero(rows >= 0)
        places, radii = (
            self._inferred(states, local) if len(own) < shape[1] else (np.empty((*shape, 3)), np.empty(shape))
        )
        if local and len(own):
            rows = rows[own]
            places[:, own] = local.positions[:, rows] + (self.centres[own] - local.layout.points[rows])
            radii[:, own], statuses[:, own] = (
                RADIUS95_PER_RMS * np.sqrt(local.variances[:, rows]),
                local.statuses[:, rows],
            )
        setups = np.array([state.setup for state in states])
        return Located(places @ setups[:, :3, :3].transpose(0, 2, 1) + setups[:, None, :3, 3], radii, statuses)
