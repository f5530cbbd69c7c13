"""The default method: a patient model's prior, corrected by each frame."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from motionmodel.imaging import Frame, Grid
from motionmodel.matching.features import is_blank
from motionmodel.motion import MotionState, PatientModel
from motionmodel.tracking.adaptation import CovarianceScale, ResidualTrend
from motionmodel.tracking.estimator import ByPlane
from motionmodel.tracking.setup_search import search_setup
from motionmodel.tracking.slice_to_volume import MapEstimate, SliceToVolume
from motionmodel.tracking.verdict import Verdict

_UNMOVED = np.eye(4)
_PATIENCE = 3
_SUDDEN_FALL = 0.9
_DOUBTS_BEFORE_RELOCK = 3
_SHIFT_MM = 2.0
"""The prior holds the whole patient tightly, since one plane says little on a shift through it. Once a shift shows
all the same, the prior on it is loosened by this."""


@dataclass
class _Plane:
    view: SliceToVolume | None = None
    verdict: Verdict = field(default_factory=Verdict)
    doubts: int = 0
    relock_at: int = 0


class ModelEstimator:
    """Tracks a cine on any planes with a 3D model, which ``setup`` (4×4) places in the room.

    Each frame is matched against the model's whole range of breaths before it is refined, so no frame depends on
    the one before having been right. The first frame, and frames that stay unexplained, also prompt a search for a
    set-up shift and a change of contrast.
    """

    def __init__(self, model: PatientModel, setup: np.ndarray | None = None) -> None:
        self.model = model
        self._given = self._setup = _UNMOVED if setup is None else setup
        self._edges = False
        self._planes = ByPlane(lambda _: _Plane())
        self._habit, self._spread = ResidualTrend(model.basis.size), CovarianceScale(model)
        self._locked = False
        prior = model.prior
        self._unknown = 0.7 * prior.breath
        no_factor = np.zeros((model.basis.rank,) * 2, np.float32)
        self._last = MotionState(0.0, 0.0, prior.at(0.0), no_factor, self._unknown, self._setup, False, 0.0)

    def _view(self, plane: Grid) -> SliceToVolume:
        view = SliceToVolume(self.model, plane.transformed(np.linalg.inv(self._setup)), self._edges)
        if self._locked:
            view.prepare()
        return view

    def _follow(self, plane: _Plane, frame: Frame) -> MapEstimate:
        plane.view = view = plane.view or self._view(frame.image.grid)
        prior, features = self.model.prior, view.features(frame.image.data[0])
        step = view.nearest_step(features)
        stray, known = self._habit.expected(prior.depths[step])
        close = known and not plane.doubts
        shift_mm = _SHIFT_MM if self._habit.shifted else 0.0
        fit = view.fit(features, step, prior.path[step] + stray, _PATIENCE, shift_mm, close)
        maybe_jumped = close and fit.agreement.match < _SUDDEN_FALL * plane.verdict.usual_at(fit.agreement.depth)
        if maybe_jumped or not plane.verdict.would_trust(fit.agreement):
            fresh = view.fit(features, step, prior.path[step], 2 * _PATIENCE, shift_mm)
            fit = max(fit, fresh, key=lambda option: option.agreement.match)
        return fit

    def _relock(self, plane: _Plane, frame: Frame) -> MapEstimate | None:
        """Adopt a new set-up and contrast if they give a frame that can be trusted, or there is nothing to lose."""
        plane.relock_at = max(2 * plane.doubts, _DOUBTS_BEFORE_RELOCK)
        lock = search_setup(self.model, frame.image, self._given)
        if self._locked and not plane.verdict.would_trust(lock.fit.agreement):
            return None
        for _, other in self._planes.known:
            other.view = None
        self._setup, self._edges, plane.view = lock.setup, lock.edges, lock.view
        self._habit, self._spread = ResidualTrend(self.model.basis.size), CovarianceScale(self.model)
        return lock.fit

    def _fit(self, plane: _Plane, frame: Frame) -> MapEstimate:
        """Follow the frame. Lock on afresh at first, and after each longer run of frames that are not explained."""
        if not self._locked and plane.doubts >= plane.relock_at:
            return self._relock(plane, frame) or self._follow(plane, frame)
        fit = self._follow(plane, frame)
        due = plane.doubts >= max(plane.relock_at, _DOUBTS_BEFORE_RELOCK)
        return (self._relock(plane, frame) or fit) if due and not plane.verdict.would_trust(fit.agreement) else fit

    def _held(self, frame: Frame, match: float) -> MotionState:
        return replace(self._last, time_s=frame.time_s, deviations=self._unknown, ok=False, match=match)

    def estimate(self, frame: Frame) -> MotionState:
        if is_blank(frame.image.data):
            return self._held(frame, 0.0)
        plane, prior = self._planes[frame.image.grid], self.model.prior
        fit = self._fit(plane, frame)
        match = fit.agreement.match
        if not plane.verdict.judge(fit.agreement):
            plane.doubts += 1
            if self._locked:
                return self._held(frame, match)
            return MotionState(
                frame.time_s, 0.0, fit.coefficients, fit.factor, self._unknown, self._setup, False, match
            )

        if not self._locked and plane.view:
            plane.view.prepare()
        self._locked, plane.doubts, plane.relock_at = True, 0, 0
        self._habit.learn(prior.depths[fit.step], fit.coefficients - prior.path[fit.step])
        moved = self._habit.shifted or not np.array_equal(self._setup, _UNMOVED)
        factor, certain = fit.factor * self._spread.learn(fit, moved) ** 0.5, np.zeros_like(self._unknown)
        self._last = MotionState(frame.time_s, 0.0, fit.coefficients, factor, certain, self._setup, True, match)
        return self._last
