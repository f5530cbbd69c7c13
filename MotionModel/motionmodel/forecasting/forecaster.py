"""Forecasting breathing signals, learning as they arrive.

A forecast is the sum of three parts. A generic filter suits average breathing from the first samples. A regression on
the past moments most like the present corrects the few main signals, so it knows phase and depth. One learned filter,
shared by all channels, corrects what is not the leading signal. Each part costs time in proportion to the channels.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from motionmodel.errors import InputError
from motionmodel.forecasting.history import History
from motionmodel.forecasting.learners import (
    LAGS_S,
    LEVEL,
    QUICK_LAG,
    SPEED_LAG,
    AmplitudeCorrection,
    ErrorScale,
    LocalRegression,
    MainSignals,
    SharedFilter,
    generic_filter,
)
from motionmodel.forecasting.tuning import FORECAST
from motionmodel.imaging.reprs import short_repr
from motionmodel.imaging.series import SLACK_S

LONGEST_HORIZON_S = 1.0


@dataclass(frozen=True, eq=False)
class Forecast:
    """``values`` and ``deviations``, both (horizons, channels). About 95% of errors are within 1.96 deviations."""

    values: np.ndarray
    deviations: np.ndarray
    __repr__ = short_repr


class _Moment(NamedTuple):
    """A forecast that waits to be compared with what happened.

    Its parts are changes from ``values``. ``levels`` are those forecast for the leading signal, before stretching.
    """

    time_s: float
    values: np.ndarray
    features: np.ndarray
    rest: np.ndarray
    generic: np.ndarray
    shared: np.ndarray
    change: np.ndarray
    levels: np.ndarray
    deviations: np.ndarray


def check_horizons(horizons_s: Sequence[float]) -> np.ndarray:
    """The horizons as an array, if all can be forecast."""
    for horizon_s in horizons_s:
        if not 0 <= horizon_s <= LONGEST_HORIZON_S:
            raise InputError(f"{1000 * horizon_s:g} ms cannot be forecast. Give 0 to {1000 * LONGEST_HORIZON_S:g} ms.")
    return np.array(horizons_s, float)


class Forecaster:
    """Forecasts channels that share a unit, at each of ``horizons_s``.

    ``amplitude``, for all channels or for each, is the expected size of a breath. It only keeps the deviations honest
    for the first seconds, before any motion has been seen.
    """

    def __init__(self, horizons_s: Sequence[float], amplitude: ArrayLike = 0.0) -> None:
        self.horizons_s = check_horizons(horizons_s)
        # One more horizon, of our own, carries the signal across untrusted samples.
        self._ahead_s = np.append(self.horizons_s, FORECAST.bridge_s)
        self._wait_s = float(self._ahead_s.max()) - SLACK_S
        self._generic = generic_filter(self._ahead_s)
        self._amplitude = np.abs(amplitude)
        self._started = False

    def update(self, time_s: float, values: ArrayLike, trusted: bool = True) -> Forecast:
        """Take the sample ``values`` (channels,) and forecast from it and the earlier ones.

        A sample that is not ``trusted``, or not finite, is replaced by its own prediction.
        """
        now = np.array(values, float, ndmin=1)
        trusted = trusted and math.isfinite(now.sum())
        if not self._started:
            if not trusted:
                held = np.tile(np.nan_to_num(now, posinf=0, neginf=0), (len(self.horizons_s), 1))
                return Forecast(held, np.zeros(held.shape) + self._amplitude / 2)
            self._start(time_s, now)
        if now.shape != self._signals.baseline.shape:
            raise InputError(f"A sample has {now.size} values, but the first had {self._signals.baseline.size}.")
        step_s = self._history.tick(time_s)
        self._inflation *= math.exp(-step_s / FORECAST.gap_s)
        if trusted:
            self._accept(now, step_s)
        else:
            now = self._bridge(step_s)
        self._history.append(now)
        return self._forecast(now, trusted)

    def _start(self, time_s: float, values: np.ndarray) -> None:
        self._started = True
        self._history = History(time_s, values)
        self._signals = MainSignals(values)
        self._regression = LocalRegression(len(self._signals.axes), len(self._ahead_s))
        self._filter = SharedFilter(len(self._ahead_s))
        self._amplitude_correction = AmplitudeCorrection(len(self._ahead_s))
        self._errors = ErrorScale(self._ahead_s, np.broadcast_to(self._amplitude, values.shape))
        self._waiting: deque[_Moment] = deque()
        self._last_rise, self._next_change = np.zeros((2, len(values)))
        self._trusted_s, self._settled_s = 0.0, FORECAST.settling_s
        self._inflation = 0.0
        """Extra uncertainty after a break in the samples, as a share of each channel's spread."""

    def _accept(self, now: np.ndarray, step_s: float) -> None:
        history = self._history
        unseen_s, step = history.now_s - self._trusted_s, now - history.latest
        broken = unseen_s > FORECAST.gap_s + SLACK_S
        # A step in the history would be extrapolated as speed, so the history is moved to meet the new sample.
        if unseen_s > step_s + 1e-6:
            history.bend(self._trusted_s, now - self._expected(step_s))
        elif not broken and self._signals.is_jump(step, step_s):
            history.shift(step)
            broken = True
        if broken:
            self._waiting.clear()
            self._settled_s, self._inflation = (
                history.now_s + FORECAST.settling_s,
                max(self._inflation, FORECAST.inflation_after_break),
            )
        self._signals.learn(now, min(step_s, FORECAST.gap_s))
        self._trusted_s = history.now_s

    def _bridge(self, step_s: float) -> np.ndarray:
        unseen_s = self._history.now_s - self._trusted_s
        self._inflation = max(self._inflation, min(FORECAST.inflation_per_s * unseen_s, FORECAST.most_inflation))
        # After a breath or two the phase is unknown, and the baseline is the best guess.
        kept = math.exp(-3 * step_s * unseen_s**2 / FORECAST.forgets_phase_s**3)
        return self._signals.baseline + kept * (self._expected(step_s) - self._signals.baseline)

    def _expected(self, step_s: float) -> np.ndarray:
        """The next sample, on a parabola through the last one, an earlier one and our own forecast."""
        step_s = min(step_s, 2 * FORECAST.bridge_s)
        before, after = self._last_rise / LAGS_S[QUICK_LAG], self._next_change / FORECAST.bridge_s
        return self._history.latest + step_s * (
            after + (after - before) * (step_s - FORECAST.bridge_s) / (FORECAST.bridge_s + LAGS_S[QUICK_LAG])
        )

    def _forecast(self, now: np.ndarray, trusted: bool) -> Forecast:
        time_s, signals = self._history.now_s, self._signals
        rises = now - self._look_back(learning=trusted)
        leading_axis, main = signals.axes[0], rises @ signals.axes.T
        rest = rises - main[:, :1] * leading_axis
        features = self._regression.describe(main, signals.spread)
        correction, difficulty = self._regression.predict(features)
        generic, shared = self._generic @ rises, self._filter.weights @ rest
        restraint = signals.restraint(main[:, 0])
        if restraint < FORECAST.restrained:
            self._inflation = max(self._inflation, 1 - restraint)
        change = restraint * (generic + self._limited(shared + correction @ signals.axes))
        self._last_rise, self._next_change = rises[QUICK_LAG], change[-1]
        levels = main[LEVEL, 0] + change @ leading_axis
        change = change + (self._amplitude_correction.shares * levels)[:, None] * leading_axis

        deviations = self._errors.deviations(difficulty, rises[SPEED_LAG], signals.age_s)
        if trusted and time_s + SLACK_S >= self._settled_s and signals.step_s:
            self._waiting.append(_Moment(time_s, now, features, rest, generic, shared, change, levels, deviations))
        return Forecast(now + change[:-1], self._inflated(deviations[:-1], trusted))

    def _look_back(self, learning: bool) -> np.ndarray:
        """The values at each lag, and last the baseline. The newest forecast that has fallen due is learned from."""
        history, due = self._history, None
        while learning and self._waiting and self._waiting[0].time_s + self._wait_s <= history.now_s:
            due = self._waiting.popleft()
        outcomes_s = due.time_s + self._ahead_s if due else ()
        values = history.at(np.concatenate([history.now_s - LAGS_S, [history.now_s], outcomes_s]))
        values[LEVEL] = self._signals.baseline
        if due:
            self._learn(due, values[LEVEL + 1 :] - due.values)
        return values[: LEVEL + 1]

    def _limited(self, learned: np.ndarray) -> np.ndarray:
        """Far from anything seen before, and so in the first breath, a regression can run away."""
        if self._signals.age_s < FORECAST.first_breath_s:
            learned = learned * (self._signals.age_s / FORECAST.first_breath_s) ** 2
        most = FORECAST.most_learned * self._signals.spread * math.sqrt(len(learned))
        size = math.sqrt(np.vdot(learned, learned))
        return learned * (most / size) if size > most else learned

    def _inflated(self, deviations: np.ndarray, trusted: bool) -> np.ndarray:
        if self._inflation < FORECAST.least_inflation:
            return deviations
        signals = self._signals
        spreads = (
            np.sqrt(signals.variances) if signals.age_s > FORECAST.forgets_phase_s else self._errors.expected_spread
        )
        # A trusted sample is itself certain, however uncertain what follows it.
        reach = np.minimum(self.horizons_s[:, None] / FORECAST.gap_s + (not trusted), 1)
        return np.sqrt(deviations**2 + (self._inflation * reach * spreads) ** 2)

    def _learn(self, moment: _Moment, change: np.ndarray) -> None:
        signals = self._signals
        surprise = self._errors.learn(change - moment.change, moment.deviations, signals.step_s)
        unexplained, weight = change - moment.generic, 1 / max(1.0, surprise / FORECAST.outlier)
        self._amplitude_correction.learn(
            moment.features[LEVEL] + change @ signals.axes[0], moment.levels, signals.step_s
        )
        self._filter.learn(moment.rest, unexplained, weight, signals)
        outcome = (unexplained - moment.shared) @ signals.axes.T
        self._regression.learn(moment.time_s, moment.features, outcome, weight, surprise)
