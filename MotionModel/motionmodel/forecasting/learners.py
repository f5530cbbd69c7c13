"""What the forecaster learns from the samples.

Its regressions work on *rises*, (lags + 1, channels): how far each channel is above its value at each of ``LAGS_S``,
and last, above its baseline. So offsets do not matter, and every threshold is relative to the signal's own spread.
"""

import math

import numpy as np
from scipy.linalg.lapack import dposv

from motionmodel.forecasting.tuning import FORECAST
from motionmodel.imaging.series import SLACK_S

LAGS_S = np.array([0.1, 0.2, 0.4, 0.6, 0.8, 1.1, 1.5, 2.0, 2.7])
SPEED_LAG, QUICK_LAG, LEVEL = 2, 1, len(LAGS_S)
"""The rises that serve as the speed, as the speed over half that time, and as the level above the baseline."""

_RISES = LEVEL + 1
_TINY = 1e-100

# Moments are alike if these rises of the leading signal, times these gains, differ by little against its spread.
_LIKENESS = {LEVEL: 2.0, QUICK_LAG: 9.0, 4: 1.2, 7: 0.6}


def generic_filter(horizons_s: np.ndarray) -> np.ndarray:
    """The best linear map (horizons, lags + 1) from rises to the coming change, for average breathing."""
    times = np.concatenate([[0.0], -LAGS_S, horizons_s])
    apart = np.abs(times[:, None] - times)
    # Rates spread widely about one breath in 4.3 s, with a second harmonic, slow wander and noise.
    covariance = 0.5 * np.exp(-apart / 15) + 0.004 * np.eye(len(times))
    for harmonic, power in ((1, 1.0), (2, 0.12)):
        covariance += power * np.cos(2 * np.pi * harmonic * apart / 4.3) * np.exp(-((0.45 * harmonic * apart) ** 2) / 2)
    rises = np.zeros((_RISES, len(times)))
    rises[:, 0] = 1
    rises[:-1, 1:_RISES] = -np.eye(len(LAGS_S))
    changes = covariance[_RISES:] - covariance[0]
    return np.linalg.solve(rises @ covariance @ rises.T, rises @ changes.T).T * (horizons_s[:, None] > 0)


def _turn(rises: np.ndarray) -> float:
    """How much one signal has just sped up."""
    return 2 * float(rises[QUICK_LAG]) - float(rises[SPEED_LAG])


class MainSignals:
    """The channels' running mean and variance, and the orthonormal ``axes`` along which they move most."""

    def __init__(self, values: np.ndarray) -> None:
        self.baseline, self.variances = values.copy(), np.zeros(len(values))
        self.spread = self.age_s = self.step_s = self._speed = self._turn = self._alarm = 0.0
        start = np.random.default_rng(0).normal(size=(len(values), min(FORECAST.signals, len(values))))
        self.axes = np.linalg.qr(start)[0].T.copy()
        self._pull = np.zeros(self.axes.shape)

    def learn(self, values: np.ndarray, step_s: float) -> None:
        level = values - self.baseline
        # Warm-up begins with the first motion.
        self.step_s = step_s if self.spread or level.any() else 0.0
        if not self.step_s:
            return
        self.age_s += step_s
        self.baseline += level * (step_s / min(self.age_s + step_s, FORECAST.baseline_s))
        rate = step_s / min(self.age_s, FORECAST.memory_s)
        self.variances += rate * (level * level - self.variances)
        self.spread = math.sqrt(self.variances.sum())
        # One step of orthogonal iteration on the running covariance, which is never formed.
        self._pull *= 1 - rate
        self._pull += (self.axes @ level)[:, None] * (rate * level)
        axes = self._pull + (1e-6 * self.spread**2 + _TINY) * self.axes
        for index, axis in enumerate(axes):
            if index:
                axis -= (axes[:index] @ axis) @ axes[:index]
            axis *= 1 / math.sqrt(axis @ axis + _TINY**3)
        self.axes = axes

    def restraint(self, rises: np.ndarray) -> float:
        """How much of a forecast to believe: 1, unless the leading signal's ``rises`` turn as sharply as a cough."""
        turn = abs(_turn(rises))
        self._turn += (turn - self._turn) * self.step_s / (min(self.age_s, FORECAST.memory_s) + _TINY)
        sharpness = min(turn / (self._turn + _TINY), 3 * FORECAST.sharp_turn)
        self._alarm = max(sharpness, self._alarm * math.exp(-self.step_s / FORECAST.alarm_s))
        return 1 / (1 + (self._alarm / FORECAST.sharp_turn) ** 4)

    def is_jump(self, step: np.ndarray, step_s: float) -> bool:
        """Whether this step between samples is far larger than the usual one, which it then joins."""
        size, usual = math.sqrt(step @ step), self._speed * step_s
        self._speed += (size - usual) / (min(self.age_s + step_s, FORECAST.baseline_s) + _TINY)
        return self.age_s > FORECAST.warm_up_s / 2 and size > max(FORECAST.jump_steps * usual, self.spread)


class LocalRegression:
    """Locally weighted regression on past moments of the main signals, and what followed each."""

    def __init__(self, signals: int, horizons: int) -> None:
        features = len(self.describe(np.zeros((_RISES, signals)), 0.0))
        self._features = np.zeros((features, FORECAST.moments))
        self._outcomes = np.zeros((FORECAST.moments, horizons * signals))
        self._weights, self._surprises = np.zeros((2, FORECAST.moments))
        self._count, self._last_s = 0, 0.0
        self._ridge = FORECAST.ridge * np.eye(features)
        self._gain = np.where(np.arange(signals), FORECAST.minor_signals_gain, 1.0)
        self._compared, self._units = np.array(list(_LIKENESS)), np.square(list(_LIKENESS.values()))

    @staticmethod
    def describe(rises: np.ndarray, spread: float) -> np.ndarray:
        """The features of a moment: the leading signal's rises, the others' speed and level, and last the spread.

        Four more let the forecast depend on how deep the breath is, and on whether it is going in or out.
        """
        leading = rises[:, 0]
        level, speed, quick = leading[LEVEL].item(), leading[SPEED_LAG].item(), leading[QUICK_LAG].item()
        side, way = math.tanh(level / (spread + _TINY)), math.tanh(2 * speed / (spread + _TINY))
        phase = abs(level) / 2, abs(speed), side * quick, way * _turn(leading)
        return np.concatenate([leading, rises[SPEED_LAG, 1:], rises[LEVEL, 1:], (*phase, spread)])

    def learn(self, time_s: float, features: np.ndarray, outcome: np.ndarray, weight: float, surprise: float) -> None:
        if time_s - self._last_s + SLACK_S >= FORECAST.moment_spacing_s:
            slot = self._count % FORECAST.moments
            self._weights *= 1 - min(time_s - self._last_s, 1.0) / FORECAST.memory_s
            self._features[:, slot], self._outcomes[slot] = features, (outcome * self._gain).ravel()
            self._weights[slot], self._surprises[slot] = weight, min(surprise, 4.0)
            self._count, self._last_s = self._count + 1, time_s

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, float]:
        """The outcome (horizons, signals), and how hard such moments were to forecast, where 1 is usual."""
        known, variance = self._features, float(features[-1]) ** 2 + _TINY
        apart = self._units @ (known[self._compared] - features[self._compared, None]) ** 2
        weights = ((variance / (variance + apart)) ** 2 + FORECAST.likeness_floor) * self._weights
        weighted = known * weights
        solution = dposv(weighted @ known.T + variance * self._ridge, features)[1]
        outcome = ((solution @ weighted) @ self._outcomes).reshape(-1, len(self._gain))
        return outcome, float(weights @ self._surprises + 1) / float(weights.sum() + 1)


class SharedFilter:
    """Ridge regression from rises to changes, in which every channel is one more example."""

    def __init__(self, horizons: int) -> None:
        self.weights = np.zeros((horizons, _RISES))
        self._gram, self._cross = np.zeros((_RISES, _RISES)), np.zeros((_RISES, horizons))
        self._ridge = FORECAST.ridge * np.eye(_RISES)

    def learn(self, rises: np.ndarray, changes: np.ndarray, weight: float, signals: MainSignals) -> None:
        kept = 1 - signals.step_s / FORECAST.memory_s
        self._gram = kept * self._gram + weight * (rises @ rises.T)
        self._cross = kept * self._cross + weight * (rises @ changes.T)
        self.weights = dposv(self._gram + (signals.spread**2 + _TINY) * self._ridge, self._cross)[1].T


class AmplitudeCorrection:
    """The share by which to stretch the leading signal's forecasts, since regression shrinks them to the baseline."""

    def __init__(self, horizons: int) -> None:
        self.shares = np.zeros(horizons)
        self._powers = np.full((2, horizons), _TINY)

    def learn(self, actual: np.ndarray, forecast: np.ndarray, step_s: float) -> None:
        """Both are levels above the baseline, one for each horizon."""
        self._powers = (1 - step_s / FORECAST.error_memory_s) * self._powers + np.square((actual, forecast)) + _TINY
        self.shares = np.minimum(np.maximum(np.sqrt(self._powers[0] / self._powers[1]) - 1, 0), FORECAST.most_stretch)


class ErrorScale:
    """Each channel's usual error at each horizon, and a factor steered so that 95% of errors are covered."""

    def __init__(self, horizons_s: np.ndarray, amplitude: np.ndarray) -> None:
        self.expected_spread = amplitude / 2
        """What each channel's spread may turn out to be, judged during warm-up from its fastest motion."""
        self._horizons_s = horizons_s[:, None]
        self._usual, self._factor = np.zeros((len(horizons_s), len(amplitude))), np.full((len(horizons_s), 1), 1.45)
        self._seen_s = self._usual_size = 0.0

    def learn(self, errors: np.ndarray, deviations: np.ndarray, step_s: float) -> float:
        """Compare errors with the deviations promised for them. Returns their size, where 1 is usual."""
        errors = np.abs(errors)
        self._seen_s += step_s
        # Channels that never move say nothing about coverage.
        missed, moving = (errors > 1.96 * deviations).sum(axis=1), int(np.count_nonzero(errors[-1])) or 1
        self._factor[:, 0] *= 1 + (0.3 * step_s / moving) * (missed - 0.05 * moving)
        np.minimum(np.maximum(self._factor, 0.9), 4.0, out=self._factor)
        rate = step_s / (min(self._seen_s, FORECAST.error_memory_s) + _TINY)
        size = math.sqrt(np.vdot(errors, errors))
        self._usual += rate * (errors - self._usual)
        self._usual_size += rate * (size - self._usual_size)
        return size / (self._usual_size + _TINY)

    def deviations(self, difficulty: float, rise: np.ndarray, age_s: float) -> np.ndarray:
        """(horizons, channels). ``rise`` is the one over the speed lag."""
        deviations = (difficulty * self._factor) * self._usual
        if self._seen_s < FORECAST.warm_up_s:
            speed = np.abs(rise) / np.clip(age_s, 0.05, LAGS_S[SPEED_LAG])
            # Early on, the fastest part of the breath has probably not been seen yet.
            self.expected_spread = np.maximum(self.expected_spread, speed * (0.5 + 1 / (1 + age_s)))
            unknown = 0.6 / (1 + (self._seen_s / FORECAST.first_errors_s) ** 2)
            deviations += unknown * self._horizons_s * self.expected_spread
        return deviations
