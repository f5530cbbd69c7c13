"""The default method: a patient model's prior, corrected by each frame."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from motionmodel.imaging import Frame, Grid
from motionmodel.matching.features import is_blank
from motionmodel.modelling.placement import inverted_setup
from motionmodel.motion import MotionState, PatientModel
from motionmodel.tracking.adaptation import CovarianceScale, ResidualTrend
from motionmodel.tracking.band_watch import BandWatch
from motionmodel.tracking.estimator import ByPlane, Matched
from motionmodel.tracking.setup_search import inverse_fits_better, search_setup, stranger_match
from motionmodel.tracking.slice_to_volume import MapEstimate, SliceToVolume
from motionmodel.tracking.tuning import GLOBAL_FIT, SETUP_SEARCH, VERDICT
from motionmodel.tracking.verdict import Verdict
from motionmodel.tracking.visibility import depth_deviation, visible_breath

_UNMOVED = np.eye(4)


@dataclass
class _Plane:
    view: SliceToVolume | None = None
    verdict: Verdict = field(default_factory=Verdict)
    bands: BandWatch = field(default_factory=BandWatch)
    chance: float = 0.0
    visible: float | None = None
    rejected_frames: int = 0
    search_at: int = 0


class ModelEstimator:
    """Tracks a cine on any planes with a 3D model, which ``setup`` (4×4) places in the room.

    Each frame is matched against the model's whole range of breaths before it is refined, so no frame depends on
    the one before having been right. The first frame, and frames that stay unexplained, also prompt a search for a
    shift or turn of the patient and a change of contrast. ``estimate`` raises ``InputError`` if the inverse of
    ``setup`` fits clearly better.
    """

    def __init__(self, model: PatientModel, setup: np.ndarray | None = None) -> None:
        self.model = model
        self.matched: Matched | None = None
        self._given = self._setup = _UNMOVED if setup is None else setup
        self._edges = False
        self._planes = ByPlane(lambda _: _Plane())
        self._trend, self._scale = ResidualTrend(model.basis.size), CovarianceScale(model)
        self._placed = self._inverted = False
        prior = model.prior
        self._unknown = VERDICT.untrusted_breaths * prior.breath
        self._breath = np.abs(prior.at(1.0) - prior.at(0.0))
        no_factor = np.zeros((model.basis.rank,) * 2, np.float32)
        self._last = MotionState(0.0, 0.0, prior.at(0.0), no_factor, self._unknown, self._setup, False, 0.0)

    def _view(self, plane: Grid) -> SliceToVolume:
        view = SliceToVolume(self.model, plane.transformed(np.linalg.inv(self._setup)), self._edges)
        if self._placed:
            view.prepare()
        return view

    def _placed_reference(self, plane: Grid) -> np.ndarray:
        return self.model.reference.resampled(plane.transformed(np.linalg.inv(self._setup))).data[0]

    def _follow(self, plane: _Plane, frame: Frame) -> MapEstimate:
        if plane.view is None:
            plane.view = self._view(frame.image.grid)
            plane.chance = stranger_match(self.model, frame.image, self._setup, self._edges)
        view = plane.view
        prior, features = self.model.prior, view.features(frame.image.data[0])
        step = view.nearest_step(features)
        residual, known = self._trend.expected(prior.depths[step])
        close = known and not plane.rejected_frames
        shift_mm = GLOBAL_FIT.loosened_shift_mm if self._trend.shifted else 0.0
        fit = view.fit(features, step, prior.path[step] + residual, GLOBAL_FIT.max_iterations, shift_mm, close)
        maybe_jumped = close and fit.agreement.match < GLOBAL_FIT.sudden_fall * plane.verdict.usual_at(
            fit.agreement.depth
        )
        if maybe_jumped or not plane.verdict.would_trust(fit.agreement, plane.chance):
            fresh = view.fit(features, step, prior.path[step], 2 * GLOBAL_FIT.max_iterations, shift_mm)
            fit = max(fit, fresh, key=lambda option: option.agreement.match)
        return fit

    def _search(self, plane: _Plane, frame: Frame) -> MapEstimate | None:
        """Adopt a new set-up and contrast if they give a frame that can be trusted, or there is nothing to lose."""
        plane.search_at = max(2 * plane.rejected_frames, SETUP_SEARCH.rejected_frames)
        found = search_setup(self.model, frame.image, self._given)
        if not self._placed and inverse_fits_better(self.model, frame.image, self._given, found):
            self._inverted = True
            raise inverted_setup(frame.image.source.name)
        if self._placed and not plane.verdict.would_trust(found.fit.agreement, found.chance):
            return None
        for _, other in self._planes.known:
            other.view = other.visible = None
        self._setup, self._edges, plane.view, plane.chance = found.setup, found.edges, found.view, found.chance
        self._trend, self._scale = ResidualTrend(self.model.basis.size), CovarianceScale(self.model)
        return found.fit

    def _fit(self, plane: _Plane, frame: Frame) -> MapEstimate:
        """Follow the frame. Search for the set-up at first, and after each longer run of rejected frames."""
        if not self._placed and plane.rejected_frames >= plane.search_at:
            return self._search(plane, frame) or self._follow(plane, frame)
        fit = self._follow(plane, frame)
        due = plane.rejected_frames >= max(plane.search_at, SETUP_SEARCH.rejected_frames)
        return (
            (self._search(plane, frame) or fit)
            if due and not plane.verdict.would_trust(fit.agreement, plane.chance)
            else fit
        )

    def _held(self, frame: Frame, match: float) -> MotionState:
        return replace(self._last, time_s=frame.time_s, deviations=self._unknown, ok=False, match=match)

    def estimate(self, frame: Frame) -> MotionState:
        if self._inverted:  # A live feed goes on sending frames.
            raise inverted_setup(frame.image.source.name)
        if is_blank(frame.image.data):
            return self._held(frame, 0.0)
        plane, prior = self._planes[frame.image.grid], self.model.prior
        frame = Frame(plane.bands.removed_from(frame.image, self._placed_reference), frame.time_s)
        fit = self._fit(plane, frame)
        match, trusted = fit.agreement.match, plane.verdict.judge(fit.agreement, plane.chance)
        plane.bands.note(trusted)
        if not trusted:
            plane.rejected_frames += 1
            if self._placed:
                return self._held(frame, match)
            return MotionState(
                frame.time_s, 0.0, fit.coefficients, fit.factor, self._unknown, self._setup, False, match
            )

        if not self._placed and plane.view:
            plane.view.prepare()
        self._placed, plane.rejected_frames, plane.search_at = True, 0, 0
        self._trend.learn(prior.depths[fit.step], fit.coefficients - prior.path[fit.step])
        moved = self._trend.shifted or not np.array_equal(self._setup, _UNMOVED)
        factor = fit.factor * self._scale.learn(fit, moved) ** 0.5
        if plane.visible is None:
            plane.visible = visible_breath(self.model, frame.image.grid.transformed(np.linalg.inv(self._setup)))
        unseen = depth_deviation(plane.visible, float(prior.depths[fit.step])) * self._breath
        self._last = MotionState(frame.time_s, 0.0, fit.coefficients, factor, unseen, self._setup, True, match)
        self.matched = Matched(frame.image, self.model.reference, not self._edges)
        return self._last
