"""Forecasts made in fixed steps of time, read at any horizon, with the uncertainty that their past errors show."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionmodel.forecasting.history import History
from motionmodel.imaging.series import SLACK_S
from motionmodel.motion import MotionState

_MEMORY = 0.99
_PRIOR_WEIGHT = 3.0
_BREATHS_PER_S = 0.7
"""Before any error is known, a forecast is taken to err by this share of a breath each second."""
_TAILS = 1.15
"""Forecast errors have heavier tails than a Gaussian's."""


def _between(rows: np.ndarray, steps_s: np.ndarray, ahead_s: float) -> np.ndarray:
    """``rows``, one for each step, at ``ahead_s``. The last step's slope continues for at most one more."""
    later = int(np.clip(steps_s.searchsorted(ahead_s), 1, len(steps_s) - 1))
    share = np.clip((ahead_s - steps_s[later - 1]) / (steps_s[later] - steps_s[later - 1]), 0, 2)
    return (rows[later - 1] + share * (rows[later] - rows[later - 1])).astype(np.float32)


class StepForecast:
    """The newest forecast of some coefficients, at ``steps_s`` after its frame.

    ``breath`` (size,) is about how much each coefficient changes in a breath.
    """

    def __init__(self, steps_s: np.ndarray, breath: np.ndarray) -> None:
        self._steps_s = np.append(0.0, steps_s)
        self._path = np.zeros((len(self._steps_s), len(breath)), np.float32)
        self._squares = np.outer(_BREATHS_PER_S * self._steps_s, breath) ** 2
        self._weight, self._time_s = _PRIOR_WEIGHT, 0.0
        self._history: History | None = None
        self._waiting: deque[tuple[float, np.ndarray]] = deque(maxlen=256)

    def renew(self, time_s: float, now: np.ndarray, later: np.ndarray) -> None:
        """Take a trusted frame's coefficients, and those forecast from it (steps, size)."""
        self._history = history = self._history or History(time_s, now)
        history.tick(time_s)
        history.append(now)
        while self._waiting and self._waiting[0][0] + self._steps_s[-1] <= history.now_s + SLACK_S:
            made_s, path = self._waiting.popleft()
            self._weight = _MEMORY * self._weight + 1
            self._squares += ((history.at(made_s + self._steps_s) - path) ** 2 - self._squares) / self._weight
        self._time_s, self._path = time_s, np.vstack([now, later])
        self._waiting.append((history.now_s, self._path))

    def at(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients at ``time_s``, and the standard deviations of their forecast."""
        ahead_s = time_s - self._time_s
        deviations = _between(np.sqrt(self._squares), self._steps_s, ahead_s)
        return _between(self._path, self._steps_s, ahead_s), _TAILS * deviations


def states_ahead(
    now: MotionState, forecasts: Sequence[StepForecast], horizons_ms: Sequence[float]
) -> list[MotionState]:
    """The state at each horizon after ``now``. The ``forecasts`` hold its coefficients between them, in order."""
    if not now.ok:
        return [replace(now, horizon_ms=horizon) for horizon in horizons_ms]
    states = []
    for horizon in horizons_ms:
        values, errors = np.hstack([steps.at(now.time_s + horizon / 1000) for steps in forecasts])
        states.append(
            replace(now, horizon_ms=horizon, coefficients=values, deviations=np.hypot(errors, now.deviations))
        )
    return states
