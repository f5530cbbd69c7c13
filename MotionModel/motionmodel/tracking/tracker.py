"""From a frame to the targets' positions, now and ahead of time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from motionmodel.forecasting.horizons import Predictor, StateForecaster
from motionmodel.imaging import Frame, Landmarks, Roi
from motionmodel.imaging.reprs import short_repr
from motionmodel.motion import MotionState, Targets
from motionmodel.tracking.estimator import Estimator


@dataclass(frozen=True, eq=False)
class Update:
    """For each horizon: the state, the targets' LPS positions (horizons, targets, 3) and their 95% radii in mm."""

    states: list[MotionState]
    positions: np.ndarray
    radii95_mm: np.ndarray
    __repr__ = short_repr


class Tracker:
    """Follows a cine as it arrives. ``landmarks`` and ``rois`` lie on the reference of the estimator's model."""

    def __init__(
        self,
        estimator: Estimator,
        landmarks: Landmarks = Landmarks(),
        rois: Sequence[Roi] = (),
        horizons_ms: Iterable[float] = (),
    ) -> None:
        self._estimator = estimator
        predictor = estimator if isinstance(estimator, Predictor) else None
        self._forecaster = StateForecaster(estimator.model, horizons_ms, predictor)
        self.horizons_ms = self._forecaster.horizons_ms
        self.targets = Targets(estimator.model, landmarks, rois)

    def update(self, frame: Frame) -> Update:
        states = self._forecaster.update(self._estimator.estimate(frame))
        return Update(states, *self.targets.locate(states))
