"""How a patient breathes over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import ndimage

from motionmodel.errors import InputError

DEPTH_LIMITS = (-1.0, 3.5)
"""The depths between which motion is certain to be one-to-one."""

_TICK_S = 0.02
_SHORTEST_PERIOD_S = 0.1
_DEEP_BREATH = 1.9
_HOLD_S = 10.0
_COUGH_S = 1.4
_MOST_DRIFT_MM = 20.0


@dataclass(frozen=True)
class Breath:
    """One instant of breathing. The default is end-exhale, where nothing is displaced.

    ``depth`` is 0 at exhale and 1 at a normal inhale. ``hysteresis`` says which side of the loop the organs are on:
    about 1 midway through breathing in, and -1 midway through breathing out. ``drift_mm`` is how far the organs have
    settled towards the head. ``chest`` shifts the effort from the abdomen (-1) to the chest (1).
    """

    depth: float = 0.0
    hysteresis: float = 0.0
    drift_mm: float = 0.0
    chest: float = 0.0


EXHALE = Breath()
INHALE = Breath(1.0)


def cycle(count: int) -> list[Breath]:
    """``count`` evenly timed instants of one normal breath, from end-inhale as in a 4D-CT."""
    angles = 2 * np.pi * np.arange(count) / count
    return [Breath(float(abs(np.cos(a / 2)) ** 3), float(-np.sin(a) * abs(np.cos(a / 2)) * 1.3)) for a in angles]


def breathing(
    times_s: ArrayLike,
    seed: int = 0,
    *,
    period_s: float | None = None,
    depth: float = 1.0,
    irregularity: float = 1.0,
    drift_mm_per_min: float = 0.0,
    deep_breaths_s: Sequence[float] = (),
    holds_s: Sequence[float] = (),
    coughs_s: Sequence[float] = (),
) -> list[Breath]:
    """Free breathing at ``times_s``, from end-exhale at 0 s.

    The seed chooses a period of 3.2 to 5 s unless one is given. Breaths differ in depth by about 15% and in length
    by about 10%, both times ``irregularity``. The first breath to start at or after each of ``deep_breaths_s`` is
    nearly twice as deep, and the first after each of ``holds_s`` is held at inhale. A cough starts at each of
    ``coughs_s``. Drift levels off towards 20 mm.
    """
    if period_s is not None and not period_s >= _SHORTEST_PERIOD_S:
        raise InputError(f"A breath cannot last {period_s:g} s.", f"give a period of {_SHORTEST_PERIOD_S:g} s or more")
    times = np.asarray(times_s, float)
    rng = np.random.default_rng([seed, 1])
    usual_period, inhale_share, pause = rng.uniform((3.2, 0.38, 1.2), (5.0, 0.46, 1.8))
    clock = np.arange(0.0, times.max(initial=0.0) + 2.0, _TICK_S)

    # Each breath is a run of knots: time, phase (whole at exhale), peak, floor and chest share.
    knots = [(0.0, 0.0, depth, 0.0, 0.0)]
    deep, holds, wander = sorted(deep_breaths_s), sorted(holds_s), np.zeros(4)
    while knots[-1][0] < clock[-1] + 20:
        start, phase = knots[-1][:2]
        wander = 0.55 * wander + 0.83 * np.clip(rng.normal(size=4), -2.2, 2.2)
        longer, deeper, floor, chest = wander * irregularity * (0.09, 0.13, 0.035, 0.35)
        length, peak = (period_s or usual_period) * np.exp(longer), depth * np.exp(deeper + 0.6 * longer)
        if deep and deep[0] <= start:
            deep.pop(0)
            length, peak = 1.4 * length, _DEEP_BREATH * depth
        top = start + inhale_share * length
        knots.append((top, phase + 0.5, peak, floor * depth, chest))
        if holds and holds[0] <= start:
            holds.pop(0)
            top += _HOLD_S
            knots.append((top, phase + 0.5, 0.93 * peak, floor * depth, chest))
        knots.append((top + (1 - inhale_share) * length, phase + 1, peak, floor * depth, chest))
    table = np.array(knots)
    phase, peak, floor, chest = (np.interp(clock, table[:, 0], column) for column in table.T[1:])
    depths = floor + (peak - floor) * np.abs(np.sin(np.pi * phase)) ** (2 * pause)
    for start in coughs_s:
        share = np.clip((clock - start) / _COUGH_S, 0, 1)
        depths += np.interp(share, (0, 0.35, 0.47, 0.6, 0.7, 1), (0, 0.6, -0.4, 0.05, -0.3, 0))
    depths = ndimage.gaussian_filter1d(depths, 0.04 / _TICK_S, mode="nearest")
    return _breaths(times, clock, depths, chest, drift_mm_per_min)


def recorded_breathing(
    times_s: ArrayLike, trace_times_s: ArrayLike, trace: ArrayLike, *, depth: float = 1.0, drift_mm_per_min: float = 0.0
) -> list[Breath]:
    """Breathing that follows a recording, whose first sample is at 0 s.

    ``trace`` is (n,) or (n, columns) in any unit; its direction of greatest motion is followed. The end where it
    dwells longer is exhale. Its 5th and 95th percentiles become depths of 0 and ``depth``.
    """
    times = np.asarray(times_s, float)
    stamps, first = np.unique(np.asarray(trace_times_s, float), return_index=True)
    values = np.asarray(trace, float)[first].reshape(len(stamps), -1)
    stamps = stamps - stamps[0]
    if times.max() > stamps[-1] + 1e-6 or len(stamps) < 2:
        raise InputError(f"The trace lasts {stamps[-1]:g} s, but {times.max():g} s are needed.", "shorten the duration")
    values = values - values.mean(axis=0)
    signal = values @ np.linalg.svd(values, full_matrices=False)[2][0]
    signal *= 1 if np.median(signal) <= np.percentile(signal, (5, 95)).mean() else -1
    low, high = np.percentile(signal, (5, 95))
    if high - low <= 1e-9:
        raise InputError("The trace does not move.", "give a recording of breathing")
    clock = np.arange(0.0, min(stamps[-1], times.max() + 2.0) + 2 * _TICK_S, _TICK_S)
    curve = scipy.interpolate.PchipInterpolator(stamps, depth * (signal - low) / (high - low))
    depths = curve(np.minimum(clock, stamps[-1]))
    return _breaths(times, clock, depths, np.zeros(len(clock)), drift_mm_per_min)


def _breaths(
    times: np.ndarray, clock: np.ndarray, depths: np.ndarray, chest: np.ndarray, drift_mm_per_min: float
) -> list[Breath]:
    depths = np.clip(depths, *DEPTH_LIMITS)
    # Tissue lags the effort, so the side of the loop follows the speed of the breath.
    speed = ndimage.gaussian_filter1d(depths, 0.15 / _TICK_S, order=1, mode="nearest") / _TICK_S
    depth, hysteresis, share = (np.interp(times, clock, v) for v in (depths, np.tanh(speed) * 1.4, np.tanh(chest)))
    drift = _MOST_DRIFT_MM * np.tanh(drift_mm_per_min * times / 60 / _MOST_DRIFT_MM)
    return [Breath(*row) for row in np.column_stack([depth, hysteresis, drift, share]).tolist()]
