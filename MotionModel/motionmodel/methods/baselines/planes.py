"""In-plane methods that forecast for themselves, on a cine of one plane or of a few that alternate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from motionmodel.imaging import Frame, Grid
from motionmodel.methods.baselines.step_forecast import StepForecast, states_ahead
from motionmodel.methods.cine import default_estimator
from motionmodel.methods.table import TrackingInputs
from motionmodel.motion import MotionState
from motionmodel.tracking.estimator import ByPlane


class PlaneFollower(Protocol):
    """A method's work on one plane. Nodes are a lattice's coefficients, from frame to reference, flattened."""

    steps_s: np.ndarray

    def now(self, frame: Frame, registered: np.ndarray) -> np.ndarray:
        """The nodes of a trusted frame, given those that registering it to the plane's first frame found."""

    def later(self) -> np.ndarray:
        """The nodes (steps, size) at ``steps_s`` after that frame."""


class InPlanePredictor:
    """Registers and judges frames as the default method does, and leaves the rest to a follower for each plane.

    ``follower`` is given a plane and its lattice.
    """

    def __init__(self, request: TrackingInputs, follower: Callable[[Grid, Grid], PlaneFollower]) -> None:
        self._registration = default_estimator(request)
        self.model = self._registration.model
        planes, basis = request.cine.grids, self.model.basis
        self._numbers = ByPlane(lambda plane: [plane.matches(known) for known in planes].index(True))
        self._followers = [follower(*pair) for pair in zip(planes, basis.lattices, strict=True)]
        breaths = [self.model.prior.breath[span] for span in basis.spans]
        self._forecasts = [
            StepForecast(own.steps_s, breath) for own, breath in zip(self._followers, breaths, strict=True)
        ]

    def estimate(self, frame: Frame) -> MotionState:
        self._now = state = self._registration.estimate(frame)
        if state.ok:
            self._plane = self._numbers[frame.image.grid]
            span, coefficients = self.model.basis.spans[self._plane], state.coefficients.copy()
            coefficients[span] = self._followers[self._plane].now(frame, state.coefficients[span])
            deviations = np.hypot(state.deviations, coefficients - state.coefficients)
            self._now = replace(state, coefficients=coefficients, deviations=deviations)
        return self._now

    def ahead(self, horizons_ms: Sequence[float]) -> list[MotionState]:
        now = self._now
        if now.ok:
            nodes = now.coefficients[self.model.basis.spans[self._plane]]
            self._forecasts[self._plane].renew(now.time_s, nodes, self._followers[self._plane].later())
        return states_ahead(now, self._forecasts, horizons_ms)
