"""The default sorter: each volume is one state on the scale that all positions share."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress

import numpy as np

from motionmodel.progress import Progress
from motionmodel.reconstruction.binning import bin_phases, mean_breath
from motionmodel.reconstruction.breathing import Breathing
from motionmodel.reconstruction.sorting import Sorting, Volumes, cheapest_path

SYNTHESIS_MM = 1.0
"""A slice is synthesised when its position has no frame this near the state of the volume."""

_COVERED = 0.94
"""The share of a typical position's range that the bins span. Its very ends were each seen only once."""
_CANDIDATES = 10
_JUMP_MM = 0.15
_LAG_LIMITS_S = (0.015, 0.15)
_STRETCH_S = (20.0, 60.0)
_SHORTEST_STEP_S = 0.1


@dataclass(frozen=True, eq=False)
class _States:
    """What each volume should show, and the time from one to the next."""

    levels: np.ndarray
    speeds: np.ndarray
    step_s: float
    times_s: np.ndarray | None = None


def sort_jointly(breathing: Breathing, volumes: Volumes, progress: Progress) -> Sorting:
    """The trusted frames nearest each state, in depth and in direction, taken in runs where that costs little."""
    states = _stretch(breathing) if volumes.kind == "continuous" else _bins(breathing, volumes)
    lag_s, columns = _lag_s(breathing), list[np.ndarray]()
    for position, span in zip(breathing.slab.positions, breathing.sorted_spans, strict=True):
        progress("Sorting", len(columns) / len(breathing.slab.positions))
        trusted = np.flatnonzero(breathing.trusted[span])
        deeper = states.levels[:, None] - breathing.levels[span][trusted]
        faster = states.speeds[:, None] - breathing.speeds[span][trusted]
        misses_mm = breathing.breath_mm * np.hypot(deeper, lag_s * faster)
        columns.append(trusted[_steadiest(misses_mm, position.times_s[trusted], states.step_s)])
    frames = np.column_stack(columns)
    shifts = states.levels[:, None] - breathing.of_frames(breathing.levels, frames)
    unseen = breathing.clear & (np.abs(shifts) * breathing.breath_mm > SYNTHESIS_MM)
    return Sorting(frames, shifts * unseen, states.times_s)


def _ranges(breathing: Breathing) -> tuple[np.ndarray, np.ndarray]:
    seen = [
        breathing.levels[span][breathing.trusted[span]] for span in compress(breathing.sorted_spans, breathing.clear)
    ]
    return np.array([levels.min() for levels in seen]), np.array([levels.max() for levels in seen])


def _bins(breathing: Breathing, volumes: Volumes) -> _States:
    """The mean breath, as deep as a typical position's range, on the baseline that most positions saw."""
    shape = mean_breath(breathing)
    grid = np.arange(len(shape)) / len(shape)
    slopes = (np.roll(shape, -1) - np.roll(shape, 1)) * len(shape) / (2 * breathing.period_s)
    phases = bin_phases(breathing, volumes)
    levels, speeds = (np.interp(phases, grid, values, period=1) for values in (shape, slopes))
    lows, highs = _ranges(breathing)
    wanted = _COVERED * np.median(highs - lows)
    scale, levels = 1 / max(np.ptp(levels), 1e-6), levels - levels.min()
    baselines = np.linspace(lows.min(), lows.max(), 100)
    # Where the baseline has wandered, the usual position falls short at one end, and the breath is deepened to suit.
    for depth in wanted * np.linspace(1, 1.5, 11):
        tried = (baselines[:, None] + levels * scale * depth)[..., None]
        best = tried[(np.abs(tried - tried.clip(lows, highs)) ** 1.5).sum(axis=(1, 2)).argmin()]
        if np.ptp(np.median(best.clip(lows, highs), axis=1)) > 0.97 * wanted:
            break
    return _States(best[:, 0], speeds * scale * depth, breathing.period_s / len(levels))


def _stretch(breathing: Breathing) -> _States:
    """The patient's own breathing, over the stretch of the scan that is most typical and has fewest coughs."""
    timeline, (lows, highs) = breathing.timeline, _ranges(breathing)
    stretches = []
    for run in timeline.runs:
        duration_s = np.ptp(timeline.times_s[run])
        pieces = int(duration_s / _STRETCH_S[0]) if duration_s > _STRETCH_S[1] else 1
        stretches += [piece for piece in np.array_split(run, pieces) if breathing.trusted[piece].any()]

    def oddness(frames: np.ndarray) -> float:
        levels = breathing.levels[frames]
        brief = np.ptp(timeline.times_s[frames]) < breathing.period_s
        shallow = max(_COVERED * np.median(highs - lows) - np.ptp(levels), 0)
        beyond = abs(levels.min() - np.median(lows)) + abs(levels.max() - np.median(highs))
        return float(beyond + 2 * shallow + 5 * (1 - breathing.trusted[frames].mean()) + 10 * brief)

    frames = min(stretches, key=oddness)
    frames = frames[breathing.trusted[frames]]
    seen_s = timeline.times_s[frames] - timeline.times_s[frames[0]]
    step_s = timeline.interval_s * np.ceil(_SHORTEST_STEP_S / timeline.interval_s - 0.01)
    times = np.arange(0, seen_s[-1] + step_s / 2, step_s)
    levels, speeds = (np.interp(times, seen_s, values[frames]) for values in (breathing.levels, breathing.speeds))
    return _States(levels, speeds, float(step_s), times)


def _lag_s(breathing: Breathing) -> float:
    """The hysteresis: a frame's speed displaces its tissue as much as this many seconds of that speed would."""
    lags = []
    for signal, span in zip(breathing.signals, breathing.spans, strict=True):
        good = breathing.trusted[span]
        causes = np.column_stack([breathing.levels[span], breathing.speeds[span], np.ones(len(good))])[good]
        of_level, of_speed, _ = np.linalg.norm(np.linalg.pinv(causes) @ signal.motion[good], axis=1)
        lags += [of_speed / (of_level + 1e-9)] * signal.clear
    return float(np.clip(np.median(lags), *_LAG_LIMITS_S))


def _steadiest(misses_mm: np.ndarray, times_s: np.ndarray, step_s: float) -> np.ndarray:
    """The cheapest path through ``misses_mm`` (volumes, frames), where leaving the flow of time has a price."""
    candidates = np.argsort(misses_mm, axis=1, kind="stable")[:, :_CANDIDATES]
    misses, times = np.take_along_axis(misses_mm, candidates, axis=1), times_s[candidates]
    gaps_s = times[1:, None, :] - times[:-1, :, None]
    jumps = _JUMP_MM * ((gaps_s <= 0) | (gaps_s > 2.5 * step_s))
    return candidates[np.arange(len(misses)), cheapest_path(misses, jumps)]
