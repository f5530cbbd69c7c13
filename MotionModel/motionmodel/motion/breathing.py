"""Telling set-up, slow drift and breathing apart."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy  # Its signal and stats load slowly, and so only when first used.

from motionmodel.motion.measured import to_reference_space
from motionmodel.motion.model import PatientModel
from motionmodel.motion.result import TrackedMotion
from motionmodel.motion.spans import hold_spans

_LEAST_BREATH_MM = 0.5
_OVERSHOOT_S = 3.0
_BREATH_BESIDE_HOLDS_MM = 4.0
"""A hold can be many times as deep as a breath."""
_MOST_EXHALES = 300
_MOST_LOOPS = 60
"""Drift and hysteresis are medians, which so many breaths of a long recording settle."""


@dataclass(frozen=True)
class BreathingStatistics:
    """Of one target's trusted positions. A figure is None where the recording holds too few breaths for it.

    A breath that was held counts only towards the range.

    Attributes:
        range_mm: (3,) the whole span along L, P and S, drift and deep breaths included.
        amplitude_mm: The median distance from exhale to inhale.
        period_s: The median time from one inhale to the next.
        drift_mm: (3,) how far the exhale position moved over the recording, from a straight-line fit.
        hysteresis_mm: The distance between the way in and the way out, halfway through a breath.
        drift_mm_per_min: (3,) the slope of that line, positive towards the left, the back and the head.
        amplitude_variation_percent, period_variation_percent: The standard deviation over breaths, of the mean.
    """

    range_mm: np.ndarray | None = None
    amplitude_mm: float | None = None
    period_s: float | None = None
    drift_mm: np.ndarray | None = None
    hysteresis_mm: float | None = None
    drift_mm_per_min: np.ndarray | None = None
    amplitude_variation_percent: float | None = None
    period_variation_percent: float | None = None


def main_axis(positions: np.ndarray) -> np.ndarray:
    """The unit direction in which ``positions`` (n, 3) move most, pointing towards inhale."""
    centred = positions - positions.mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    # Organs inhale towards the feet. Whatever moves otherwise is told by lingering at exhale.
    towards_inhale = -axis[2] if abs(axis[2]) > 0.5 else np.mean((centred @ axis) ** 3)
    return axis if towards_inhale >= 0 else -axis


def turning_points(depths: np.ndarray, enough: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the inhales of a signal that rises with inhaling, and of the exhales between them.

    A breath spans a quarter of the signal's usual range, or ``enough``.
    """
    inhales = scipy.signal.find_peaks(depths, prominence=min(0.25 * np.ptp(np.percentile(depths, (5, 95))), enough))[0]
    exhales = [first + depths[first:last].argmin() for first, last in pairwise(inhales)]
    return inhales, np.array(exhales, int)


def usual_extremes(depths: np.ndarray) -> tuple[float, float]:
    """The median exhale and the median inhale of a signal that rises with inhaling; its ends, with no whole breath."""
    inhales, exhales = turning_points(depths)
    if not len(exhales):
        return float(depths.min()), float(depths.max())
    return float(np.median(depths[exhales])), float(np.median(depths[inhales]))


def breathing_statistics(times_s: np.ndarray, positions: np.ndarray, ok: np.ndarray) -> BreathingStatistics:
    """From one target's ``positions`` (frames, 3) in LPS mm."""
    times, places = times_s[ok], positions[ok]
    if len(times) < 2:
        return BreathingStatistics()
    span = np.ptp(places, axis=0)
    depths = places @ main_axis(places)
    holds = list(hold_spans(times, depths))
    inhales, exhales = turning_points(depths, _BREATH_BESIDE_HOLDS_MM if holds else np.inf)
    breaths = np.column_stack([inhales[:-1], exhales, inhales[1:]])
    for start_s, stop_s, _ in holds:
        # A hold often overshoots on its way in, so its peak can lie just outside it.
        breaths = breaths[(times[breaths[:, 2]] < start_s - _OVERSHOOT_S) | (times[breaths[:, 0]] > stop_s)]
    befores, exhales, afters = breaths.T
    if not len(exhales) or np.linalg.norm(span) < _LEAST_BREATH_MM:
        return BreathingStatistics(span)

    drift = per_minute = None
    if len(exhales) >= 3:
        some = exhales[:: 1 + len(exhales) // _MOST_EXHALES]
        rate = np.array([scipy.stats.theilslopes(places[some, axis], times[some]).slope for axis in range(3)])
        drift, per_minute, places = rate * np.ptp(times), 60 * rate, places - np.outer(times, rate)
    axis = main_axis(places)
    depths, gaps = places @ axis, []
    for before, exhale, after in breaths[:: 1 + len(breaths) // _MOST_LOOPS]:
        halfway = (depths[exhale] + min(depths[before], depths[after])) / 2
        out, back = (
            _crossing(places[way], depths[way], halfway)
            for way in (np.s_[before : exhale + 1], np.s_[exhale : after + 1])
        )
        gaps.append(out - back)
    amplitudes, periods = (
        np.linalg.norm(places[afters] - places[exhales], axis=1),
        _peak_times(times, depths, afters) - _peak_times(times, depths, befores),
    )
    return BreathingStatistics(
        span,
        float(np.median(amplitudes)),
        float(np.median(periods)),
        drift,
        float(np.linalg.norm(np.median(gaps, axis=0))),
        per_minute,
        *(float(100 * each.std(ddof=1) / each.mean()) if len(each) > 2 else None for each in (amplitudes, periods)),
    )


def _peak_times(times_s: np.ndarray, depths: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Where the slope passes through 0 between the samples on either side of each peak."""
    rise, fall = np.maximum(depths[peaks] - depths[[peaks - 1, peaks + 1]], 1e-9)
    before, after = (times_s[peaks] + times_s[[peaks - 1, peaks + 1]]) / 2
    return before + (after - before) * rise / (rise + fall)


def _crossing(places: np.ndarray, depths: np.ndarray, depth: float) -> np.ndarray:
    order = np.argsort(depths)
    return np.array([np.interp(depth, depths[order], column) for column in places[order].T])


def setup_shift_of(model: PatientModel, setups: np.ndarray) -> np.ndarray:
    """How far rigid ``setups`` (..., 4, 4) move the middle of the model, (..., 3) in LPS mm."""
    centre = model.basis.grid.centre
    return setups[..., :3, :3] @ centre + setups[..., :3, 3] - centre


def setup_shifts(result: TrackedMotion) -> np.ndarray:
    """That of each frame's set-up, (frames, 3)."""
    return setup_shift_of(result.model, result.states.setups)


def setup_shift(result: TrackedMotion) -> np.ndarray:
    """``setup_shifts`` at the end of the cine."""
    return setup_shifts(result)[-1]


def found_shift(result: TrackedMotion) -> np.ndarray:
    """(3,) the largest set-up shift that the tracker found in a trusted frame, beyond what the user gave."""
    shifts = setup_shift_of(result.model, to_reference_space(result) @ result.states.setups)
    return shifts[(np.linalg.norm(shifts, axis=1) * result.states.ok).argmax()]
