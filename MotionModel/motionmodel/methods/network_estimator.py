"""Tracking with a network that predicts 3D motion from frames."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from motionmodel.imaging import Frame, Volume
from motionmodel.imaging.series import SLACK_S
from motionmodel.matching.agreement import Agreement, regions
from motionmodel.matching.features import Level, is_blank
from motionmodel.methods.baselines.step_forecast import StepForecast, states_ahead
from motionmodel.methods.baselines.trust import LastTrusted
from motionmodel.methods.table import TrackingInputs
from motionmodel.motion import MotionState
from motionmodel.networks import base
from motionmodel.networks.blocks import ready_to_track
from motionmodel.networks.devices import network_device
from motionmodel.networks.inputs import TensorImage
from motionmodel.networks.patient import NetworkView, PatientNetwork, patient_network
from motionmodel.networks.sampling import NetworkSpan, correctable_model
from motionmodel.tracking.estimator import ByPlane, Estimator
from motionmodel.tracking.model_estimator import ModelEstimator
from motionmodel.tracking.tuning import IN_PLANE
from motionmodel.tracking.verdict import Verdict

_BLUR_MM = 5.0
_WINDOW_MM = 22.0


def recent_frames(past: Sequence[tuple[float, Tensor]], count: int, step_s: float) -> Tensor:
    """Of timed frames, those nearest to ``count`` times ``step_s`` apart that end at the last. One will do for all."""
    times = np.array([time for time, _ in past])[::-1]
    nearest = [np.abs(times - (times[0] + SLACK_S - step_s * step)).argmin() for step in range(count)][::-1]
    return torch.stack([past[-1 - number][1] for number in nearest])


class _Plane:
    """One plane's recent frames, and the judge of how well a field explains them."""

    def __init__(self, patient: PatientNetwork, view: NetworkView) -> None:
        self.view, self.verdict, self._patient = view, Verdict(IN_PLANE.most_fall), patient
        self.past: deque[tuple[float, Tensor]] = deque()
        self._levels = [Level(view.upright, view.upright, _BLUR_MM, _WINDOW_MM, edges) for edges in (False, True)]
        self._shown = np.flatnonzero((view.inputs["valid"] * view.shown).numpy())
        self._regions = regions(*np.divmod(self._shown, view.upright.size[0])) if len(self._shown) else self._shown

    def see(self, time_s: float, image: Volume) -> Tensor:
        """Remember a frame, and give the frames (times, h, w) that the network reads with it."""
        past, config = self.past, self._patient.network.config
        step_s = config.step_ms / 1000
        if past and time_s < past[-1][0]:  # The source's clock has restarted.
            past.clear()
        while past and past[0][0] + SLACK_S < time_s - config.frames * step_s:
            past.popleft()
        past.append((time_s, self._patient.frame(self.view, image)))
        return recent_frames(past, config.frames, step_s)

    def agreement(self, frame: Tensor, field: Tensor) -> Agreement:
        """By brightness or by edges, whichever is better, since the cine's contrast may be unlike the reference's."""
        shifts = TensorImage(field, self._patient.box).at(self.view.pixels).movedim(0, -1)
        pair = torch.stack([frame, self._patient.reference.at(self.view.pixels + shifts)[0]]).numpy()
        weights = np.ones(len(self._shown))
        pairs = (level(pair).reshape(2, -1)[:, self._shown] for level in self._levels)
        options = [Agreement.of(seen, predicted, weights, self._regions) for seen, predicted in pairs]
        return max(options, key=lambda option: option.match)


class NetworkEstimator:
    """Reports the network's field as it is. The frame only decides whether that can be trusted."""

    def __init__(self, patient: PatientNetwork, views: Sequence[NetworkView], setup: np.ndarray) -> None:
        self._patient, self._undo = patient, np.linalg.inv(setup)
        self._span = NetworkSpan(patient, views)
        self.model = self._span.model
        self._planes = ByPlane(lambda plane: _Plane(patient, patient.view(plane)))
        self._trusted = LastTrusted(self.model, setup)
        self.now = self._trusted.state(0.0)
        self.fields = torch.empty(0)
        """The network's own fields (horizons, 3, k, j, i) for the last frame that it saw."""

    def estimate(self, frame: Frame) -> MotionState:
        if is_blank(frame.image.data):
            self.now = self._trusted.state(frame.time_s)
            return self.now
        image = Volume(frame.image.data, frame.image.grid.transformed(self._undo))
        plane = self._planes[image.grid]
        frames = plane.see(frame.time_s, image)
        self.fields = self._patient.fields(plane.view, frames[None], [self._patient.sigma(image)])[0]
        agreement = plane.agreement(frames[-1], self.fields[0])
        ok, coefficients = plane.verdict.judge(agreement), self._span.coefficients(self.fields)
        state = self._trusted.state(frame.time_s, coefficients[0], ok, agreement.match)
        self.now = replace(state, factor=self._span.factor)
        if ok:
            self._renew_forecast(coefficients)
        else:
            plane.past.pop()
        return self.now

    def _renew_forecast(self, coefficients: np.ndarray) -> None:
        """Take the coefficients (horizons, rank) of a trusted frame, if there is a use for the later ones."""


class ForecastingEstimator(NetworkEstimator):
    """For a network with horizons of its own. Others are read off the line between them."""

    def __init__(self, patient: PatientNetwork, views: Sequence[NetworkView], setup: np.ndarray) -> None:
        super().__init__(patient, views, setup)
        config = patient.network.config
        self._forecast = StepForecast(config.step_ms / 1000 * np.arange(1, config.horizons), self.model.prior.breath)

    def _renew_forecast(self, coefficients: np.ndarray) -> None:
        self._forecast.renew(self.now.time_s, coefficients[0], coefficients[1:])

    def ahead(self, horizons_ms: Sequence[float]) -> list[MotionState]:
        return states_ahead(self.now, [self._forecast], horizons_ms)


def network_estimator(request: TrackingInputs) -> Estimator:
    """The factory of every method whose network is a ``MotionNetwork``."""
    assert request.model is not None
    request.progress("Preparing the network", 0.0)
    network = base.load_method(request.method, request.weights, network_device(request.device))
    ready_to_track(network)
    planes = [plane.transformed(np.linalg.inv(request.placement)) for plane in request.cine.grids]
    targets = [*request.landmarks.points, *(roi.centroid for roi in request.rois)]
    patient = patient_network(network, request.model, planes[0].centre, targets)
    views = [patient.view(plane) for plane in planes]
    if request.correct:
        return ModelEstimator(correctable_model(patient, views), request.setup)
    estimator = ForecastingEstimator if network.config.horizons > 1 else NetworkEstimator
    return estimator(patient, views, request.placement)
