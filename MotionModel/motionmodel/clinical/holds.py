"""Breath-holds: finding them, and how still and how alike they are."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.motion.breathing import runs_of

SHORTEST_S = {"inhale": 5.0, "exhale": 7.0}
"""Longer than an ordinary breath lingers there."""

# Chosen by eye on TrackRAD2025's traces of 50 patients, whose contours jitter by about a millimetre.
_STEP_S = 0.1
_JITTER_S = 0.9
_LEAST_BREATH_MM = 5.0
_BAND_SHARE = 0.19
_BAND_MM = (1.0, 3.0)
_LONGEST_GAP_S = 1.0
_SWING_MM = 0.8
_SLOWEST_BREATH_S = 8.0


@dataclass(frozen=True, eq=False)
class Hold:
    """``kind`` is ``inhale`` or ``exhale``. ``mean`` (3,) is the target's shift, and ``stability_mm`` its travel."""

    start_s: float
    stop_s: float
    kind: str
    mean: np.ndarray
    stability_mm: float
    samples: np.ndarray = field(repr=False)

    @property
    def length_s(self) -> float:
        return self.stop_s - self.start_s


@dataclass(frozen=True, eq=False)
class Holds:
    """``each`` hold of a recording. ``treated`` are those of the kind that lasts longest, in which one would treat."""

    each: tuple[Hold, ...]
    motion: TargetMotion = field(repr=False)

    def __len__(self) -> int:
        return len(self.each)

    @property
    def treated(self) -> list[Hold]:
        kinds = [[hold for hold in self.each if hold.kind == kind] for kind in ("inhale", "exhale")]
        return max(kinds, key=lambda holds: sum(hold.length_s for hold in holds))

    @property
    def during(self) -> np.ndarray:
        """Whether each sample lies in one of ``treated``."""
        return np.isin(np.arange(len(self.motion.ok)), [n for hold in self.treated for n in hold.samples])

    @property
    def reproducibility_mm(self) -> np.ndarray:
        """(3,) the standard deviation of the mean position from hold to hold. NaN with fewer than two."""
        means = [hold.mean for hold in self.treated]
        return self.motion.measured.only(np.std(means, axis=0, ddof=1) if len(means) > 1 else np.full(3, np.nan))


def find_holds(motion: TargetMotion) -> Holds:
    """The stretches of ``SHORTEST_S`` or more in which a target that otherwise breathes stays within a narrow band.

    A hold may sag slowly. A target that hardly moves at all cannot show one.
    """
    if motion.times_s is None:
        return Holds((), motion)
    times, depths = motion.times_s[motion.ok], motion.depths_mm[motion.ok]
    clock, width = np.arange(times[0], times[-1] + _STEP_S / 2, _STEP_S), round(SHORTEST_S["inhale"] / _STEP_S) + 1
    level = ndimage.median_filter(np.interp(clock, times, depths), round(_JITTER_S / _STEP_S), mode="nearest")
    ends = np.percentile(level, (3, 97))
    if len(clock) < width or (breath := np.ptp(ends)) < _LEAST_BREATH_MM:
        return Holds((), motion)
    seen = np.append(np.diff(times), 0)[times.searchsorted(clock, "right") - 1] <= _LONGEST_GAP_S
    band, windows = np.clip(_BAND_SHARE * breath, *_BAND_MM), sliding_window_view(level, width)
    still = (np.ptp(windows, axis=1) <= band) & sliding_window_view(seen, width).all(axis=1)
    spans: list[list[int]] = []
    for first, stop in runs_of(still):
        if spans and first < spans[-1][1]:
            spans[-1][1] = stop + width - 1
        else:
            spans.append([first, stop + width - 1])
    holds = []
    for first, stop in spans:
        kind = "inhale" if np.median(level[first:stop]) > ends[0] + breath / 3 else "exhale"
        first, stop = np.array(_settled(level[first:stop], band)) + first
        if (stop - first) * _STEP_S < SHORTEST_S[kind] or _is_shallow_breathing(level[first:stop]):
            continue
        samples = np.flatnonzero(motion.ok & (motion.times_s >= clock[first]) & (motion.times_s <= clock[stop - 1]))
        mean = np.average(motion.shifts[samples], 0, motion.weights[samples])
        travel = float(np.linalg.norm(np.ptp(motion.shifts[samples], axis=0)))
        holds.append(Hold(float(clock[first]), float(clock[stop - 1]), kind, mean, travel, samples))
    return Holds(tuple(holds), motion)


def _settled(level: np.ndarray, band: float) -> tuple[int, int]:
    """The part of a hold between arriving in it and leaving it, which the band alone would let in."""
    second = round(1 / _STEP_S)
    ends = (np.median(level[second : 2 * second]), np.median(level[-2 * second : -second]))
    first, last = (np.abs(way[:second] - end) > band / 4 for way, end in zip((level, level[::-1]), ends, strict=True))
    return int(np.cumprod(first).sum()), len(level) - int(np.cumprod(last).sum())


def _is_shallow_breathing(level: np.ndarray) -> bool:
    """Whether it swings to and fro all along, as small breaths after a sigh do. Heartbeats are smoothed away."""
    swings = scipy.signal.find_peaks(ndimage.uniform_filter1d(level, round(1 / _STEP_S)), prominence=_SWING_MM)[0]
    return len(swings) >= max(3, len(level) * _STEP_S / _SLOWEST_BREATH_S)
