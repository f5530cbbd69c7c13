"""``pca``: the principal components of the patient's own fields, weighted to match each frame.

Pham et al. 2019, as described in the thesis, sections 7.2.1 and 7.4: boosted perceptrons forecast the weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionmodel.imaging import Frame
from motionmodel.imaging.sampling import sample
from motionmodel.matching.features import is_blank
from motionmodel.methods.baselines.regression import STEPS_S, RefittedForecast, boosted_perceptrons
from motionmodel.methods.baselines.step_forecast import StepForecast, states_ahead
from motionmodel.methods.baselines.trust import LastTrusted
from motionmodel.methods.table import TrackingInputs
from motionmodel.modelling.modes import BasisGrid
from motionmodel.motion import Basis, MotionState, PatientModel, Prior
from motionmodel.tracking.estimator import ByPlane
from motionmodel.tracking.slice_to_volume import SliceToVolume
from motionmodel.tracking.verdict import Verdict

_COMPONENTS = 3
_SPREAD = 2.0
"""A weight may deviate this many times as far as it did among the model's volumes."""


def principal_model(model: PatientModel) -> PatientModel:
    """``model`` cut down to the main components of the fields that it was fitted to. A pair has one."""
    grid, body = model.basis.grid, BasisGrid.of(model.reference)
    basis_grid = BasisGrid(grid, sample(body.weights, body.grid, grid.points()))
    fields = np.array([model.own_field(phase).vectors for phase in model.phases])
    modes = basis_grid.principal(fields, _COMPONENTS)
    phases, depths = basis_grid.products(fields, modes), model.prior.depth(model.phases)
    slope = depths @ phases / (depths @ depths)
    prior = Prior(
        model.prior.depths,
        np.outer(model.prior.depths, slope).astype(np.float32),
        at_rest=_SPREAD * np.sqrt(np.mean((phases - np.outer(depths, slope)) ** 2, axis=0)),
        per_depth=np.zeros(len(modes)),
    )
    # What the dropped modes could have explained is now error.
    squares = (model.basis.modes**2).sum(axis=-2)
    lost = np.stack([squares @ model.prior.at_rest**2, squares @ model.prior.per_depth**2], axis=-1)
    return replace(
        model,
        basis=Basis(grid, np.ascontiguousarray(np.moveaxis(modes, 0, -1))),
        prior=prior,
        unexplained=(model.unexplained + lost).astype(np.float32),
        phases=phases.astype(np.float32),
    )


class PcaEstimator:
    def __init__(self, request: TrackingInputs) -> None:
        assert request.model is not None
        self.model = model = principal_model(request.model)
        undo = np.linalg.inv(request.placement)
        self._planes = ByPlane(lambda plane: (SliceToVolume(model, plane.transformed(undo), edges=False), Verdict()))
        self._trusted = LastTrusted(model, request.placement)
        self._forecast = RefittedForecast(boosted_perceptrons, refit_after=0.4)
        self._steps = StepForecast(STEPS_S, model.prior.breath)

    def estimate(self, frame: Frame) -> MotionState:
        if is_blank(frame.image.data):
            self._now = self._trusted.state(frame.time_s)
            return self._now
        view, verdict = self._planes[frame.image.grid]
        features = view.features(frame.image.data[0])
        step = view.nearest_step(features)
        fit = view.fit(features, step, self.model.prior.path[step], max_iterations=5)
        ok = verdict.judge(fit.agreement)
        self._now = self._trusted.state(frame.time_s, fit.coefficients, ok, fit.agreement.match)
        return self._now

    def ahead(self, horizons_ms: Sequence[float]) -> list[MotionState]:
        now = self._now
        if now.ok:
            self._steps.renew(now.time_s, now.coefficients, self._forecast.update(now.time_s, now.coefficients))
        return states_ahead(now, [self._steps], horizons_ms)
