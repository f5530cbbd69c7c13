"""States ahead of time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from motionmodel.forecasting.forecaster import Forecaster, check_horizons
from motionmodel.forecasting.tuning import FORECAST
from motionmodel.motion import MotionState, PatientModel, StateTable, TrackedMotion


@runtime_checkable
class Predictor(Protocol):
    """An estimator that forecasts for itself."""

    def ahead(self, horizons_ms: Sequence[float]) -> list[MotionState]:
        """The state at each horizon, all above 0, after the frame that it last estimated."""


class StateForecaster:
    """Turns each present state into one for every horizon. ``horizons_ms`` increases, and always starts with 0.

    The states ahead come from ``predictor`` if there is one, and otherwise from a ``Forecaster``.
    """

    def __init__(self, model: PatientModel, horizons_ms: Iterable[float], predictor: Predictor | None = None) -> None:
        self.horizons_ms = sorted({0.0, *map(float, horizons_ms)})
        ahead = [horizon / 1000 for horizon in self.horizons_ms if horizon]
        check_horizons([0.0, *ahead])
        self._predictor = predictor if ahead else None
        self._ahead_s, self._breath = ahead, model.prior.breath
        self._forecaster: Forecaster | None = None

    def update(self, now: MotionState) -> list[MotionState]:
        if self._predictor:
            return [now, *self._predictor.ahead(self.horizons_ms[1:])]
        if not self._ahead_s:
            return [now]
        # A target's own path is forecast beside the coefficients, since it may move alone.
        size, local = len(now.coefficients), now.local
        channels = np.concatenate([now.coefficients, local.positions.ravel()]) if local else now.coefficients
        if self._forecaster is None:
            amplitude = np.concatenate([self._breath, np.full(len(channels) - size, FORECAST.target_breath_mm)])
            self._forecaster = Forecaster(self._ahead_s, amplitude)
        forecast = self._forecaster.update(now.time_s, channels, now.ok)
        states = [now]
        for horizon, values, errors in zip(self.horizons_ms[1:], forecast.values, forecast.deviations, strict=True):
            ahead = local and replace(
                local,
                positions=values[size:].reshape(-1, 3),
                variances=local.variances + (errors[size:] ** 2).reshape(-1, 3).sum(axis=1),
            )
            deviations = np.hypot(errors[:size], now.deviations)
            states.append(
                replace(now, horizon_ms=horizon, coefficients=values[:size], deviations=deviations, local=ahead)
            )
        return states


def with_horizons(result: TrackedMotion, horizons_ms: Iterable[float]) -> TrackedMotion:
    """``result`` with these horizons instead of its own, as if it had been tracked with them.

    If it has them all, they are kept. Otherwise the ``Forecaster`` makes them, whatever the method was.
    """
    forecaster = StateForecaster(result.model, horizons_ms)
    table = StateTable.empty(len(result), forecaster.horizons_ms, result.state(0))
    tracked = set(forecaster.horizons_ms) <= set(result.states.horizons_ms.tolist())
    kept = [result.horizon_index(horizon) for horizon in forecaster.horizons_ms] if tracked else [0]
    for frame in range(len(result)):
        states = [result.states.get(frame, horizon) for horizon in kept]
        table.put(frame, states if tracked else forecaster.update(states[0]))
    return replace(result, states=table)
