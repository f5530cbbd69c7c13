"""Stretches of a recording: runs of samples, and breath-holds."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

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


def runs_of(where: np.ndarray) -> np.ndarray:
    """(runs, 2) the first index of each run of True, and the one after its last."""
    return np.flatnonzero(np.diff(where, prepend=False, append=False)).reshape(-1, 2)


def sample_edges(times_s: np.ndarray) -> np.ndarray:
    """(samples + 1,) the times at which one sample gives way to the next."""
    return np.concatenate([times_s[:1], (times_s[1:] + times_s[:-1]) / 2, times_s[-1:]])


def hold_spans(times_s: np.ndarray, depths_mm: np.ndarray) -> Iterator[tuple[float, float, str]]:
    """When each breath-hold starts and stops, and whether it is at ``inhale`` or ``exhale``.

    In one, a target that otherwise breathes stays within a narrow band for ``SHORTEST_S`` or more, and may sag slowly.
    A target that hardly moves at all cannot show one.
    """
    clock, width = np.arange(times_s[0], times_s[-1] + _STEP_S / 2, _STEP_S), round(SHORTEST_S["inhale"] / _STEP_S) + 1
    level = ndimage.median_filter(np.interp(clock, times_s, depths_mm), round(_JITTER_S / _STEP_S), mode="nearest")
    exhale, inhale = np.percentile(level, (3, 97))
    if len(clock) < width or (breath := inhale - exhale) < _LEAST_BREATH_MM:
        return
    seen = np.append(np.diff(times_s), 0)[times_s.searchsorted(clock, "right") - 1] <= _LONGEST_GAP_S
    band, windows = np.clip(_BAND_SHARE * breath, *_BAND_MM), sliding_window_view(level, width)
    spans: list[list[int]] = []
    for first, stop in runs_of((np.ptp(windows, axis=1) <= band) & sliding_window_view(seen, width).all(axis=1)):
        if spans and first < spans[-1][1]:
            spans[-1][1] = stop + width - 1
        else:
            spans.append([first, stop + width - 1])
    for start, end in spans:
        kind = "inhale" if np.median(level[start:end]) > exhale + breath / 3 else "exhale"
        first, stop = np.array(_settled(level[start:end], band)) + start
        if (stop - first) * _STEP_S >= SHORTEST_S[kind] and not _is_shallow_breathing(level[first:stop]):
            yield float(clock[first]), float(clock[stop - 1]), kind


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
