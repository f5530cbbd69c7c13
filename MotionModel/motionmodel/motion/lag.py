"""How closely, and how late, one signal follows another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

POOR_CORRELATION = 0.8
"""Below this, a surrogate leaves more than a third of the target's variance unexplained."""

_STEP_S = 0.02
_MOST_SAMPLES = 3000
_LEAST_SAMPLES = 8
_AS_GOOD = 0.003


@dataclass(frozen=True)
class Lag:
    """The follower is ``lag_s`` late. Pearson's ``correlation`` is as recorded, and ``aligned`` with that removed."""

    lag_s: float
    correlation: float
    aligned: float


def find_lag(
    times_s: np.ndarray, follower: np.ndarray, leader_times_s: np.ndarray, leader: np.ndarray, within_s: float = 1.0
) -> Lag | None:
    """The lag at which they correlate best, with either sign; of equals, the shortest. None with no overlap."""
    times, values = (each[:: 1 + len(times_s) // _MOST_SAMPLES] for each in (times_s, follower))

    def correlation(lag_s: float) -> float:
        led = np.interp(times - lag_s, leader_times_s, leader, np.nan, np.nan)
        both = ~np.isnan(led)
        if both.sum() < _LEAST_SAMPLES or not (np.ptp(led[both]) and np.ptp(values[both])):
            return 0.0
        return float(np.corrcoef(led[both], values[both])[0, 1])

    lags = _STEP_S * np.arange(-round(within_s / _STEP_S), round(within_s / _STEP_S) + 1)
    scores = np.abs([correlation(lag) for lag in lags])
    if not scores.any():
        return None
    peaks = lags[scipy.signal.find_peaks(np.pad(scores, 1), height=scores.max() - _AS_GOOD)[0] - 1]
    nearest = peaks[np.abs(peaks).argmin()]
    bounds = nearest - _STEP_S, nearest + _STEP_S
    best = float(scipy.optimize.minimize_scalar(lambda lag: -abs(correlation(lag)), bounds=bounds).x)
    return Lag(best, correlation(0.0), correlation(best))
