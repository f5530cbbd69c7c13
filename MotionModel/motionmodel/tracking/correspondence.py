"""Learning from a cine how targets follow an external surrogate, and placing them from the surrogate alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from motionmodel.motion import Trajectories
from motionmodel.motion.breathing import main_axis
from motionmodel.motion.lag import Lag, find_lag
from motionmodel.motion.local import INFERRED, LOST
from motionmodel.motion.model import RADIUS95_PER_RMS
from motionmodel.motion.provenance import BreathingTrace
from motionmodel.tracking.traces import forecast_trace

# Set on the eight pairs of traces of IntERAct (Alnaghy et al., 2019), with 40 s of each to learn from.
_SLOPE_OVER_S = 0.2
_SETTLING_S = 0.7
_MEMORY_S = 60.0
_RIDGES = np.array([1e-4, 0.002, 0.01, 0.2])
_RESIDUAL_FADES_S = 1.0
_DRIFT_MM, _DRIFT_SHARE = 0.5, 0.6
_DRIFT_SETTLES_S, _DRIFT_DOUBLES_S = 20.0, 600.0

_INDEPENDENT_S = 1.0
_UNLEARNED_MM, _LEARNING_S = 10.0, 3.0
_LONGEST_FRAME_S = 1.0


def _features(trace: BreathingTrace) -> np.ndarray:
    """(samples, 4) the level, its slope, its lead over its own recent past, and its square. The middle two hold
    hysteresis and lag."""
    times, levels = trace.times_s, trace.levels - trace.levels[0]
    settled, kept = levels.copy(), np.exp(-np.diff(times) / _SETTLING_S)
    for sample, share in enumerate(kept.tolist(), 1):
        settled[sample] += share * (settled[sample - 1] - levels[sample])
    return np.column_stack(
        [levels, levels - np.interp(times - _SLOPE_OVER_S, times, levels), levels - settled, levels**2]
    )


def _moments(times: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of ``rows`` (frames, n) up to each frame, with old frames slowly forgotten."""
    means, covariances = np.empty(rows.shape), np.zeros((*rows.shape, rows.shape[1]))
    means[0], total = rows[0], 1.0
    for frame, kept in enumerate(np.exp(-np.diff(times) / _MEMORY_S).tolist(), 1):
        total = kept * total + 1
        step = rows[frame] - means[frame - 1]
        means[frame] = means[frame - 1] + step / total
        covariances[frame] = (1 - 1 / total) * (covariances[frame - 1] + np.outer(step, step) / total)
    return means, covariances


def _follow(
    trace: BreathingTrace, features: np.ndarray, times: np.ndarray, places: np.ndarray, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One target's position and radius at each sample, by ridge regression on its trusted frames up to then."""
    seen = np.column_stack([np.interp(times, trace.times_s, column) for column in features.T])
    means, joint = _moments(times, np.hstack([seen, places]))
    own, cross, spread = joint[:, :4, :4], joint[:, :4, 4:], np.einsum("fii->f", joint[:, 4:, 4:])
    variance = own[:, :1, 0]
    ridges = _RIDGES * variance ** np.array([1, 1, 1, 2])
    # Features are scaled to the same size first, since a trace's unit may be anything.
    sizes = np.sqrt(np.einsum("fii->fi", own) + ridges)
    sizes = np.where(sizes > 0, sizes, np.inf)
    scaled = (own + ridges[:, None] * np.eye(4)) / sizes[:, None] / sizes[..., None] + 1e-9 * np.eye(4)
    inverse = np.linalg.inv(scaled) / sizes[:, None] / sizes[..., None]
    gains = inverse @ cross
    unexplained = np.maximum(spread - np.einsum("fij,fij->f", gains, cross), 0)
    misses = places - means[:, 4:] - np.einsum("fi,fij->fj", seen - means[:, :4], gains)

    last = np.maximum(times.searchsorted(trace.times_s, "right") - 1, 0)
    age = np.maximum(trace.times_s - times[last], 0)
    # A parabola must not be carried beyond the depths that it was fitted to.
    bent = np.clip(features[:, 0], *(limit.accumulate(seen[:, 0])[last] for limit in (np.minimum, np.maximum))) ** 2
    offsets = np.column_stack([features[:, :3], bent]) - means[last, :4]
    positions = means[last, 4:] + np.einsum("si,sij->sj", offsets, gains[last])
    positions += misses[last] * np.exp(-age / _RESIDUAL_FADES_S)[:, None]

    learned_s = np.cumsum(np.minimum(np.diff(times, prepend=times[0]), _LONGEST_FRAME_S))[last]
    leverage = (1 + np.einsum("si,sij,sj->s", offsets, inverse[last], offsets)) / (1 + learned_s / _INDEPENDENT_S)
    growth = age / (age + _DRIFT_SETTLES_S) + age / _DRIFT_DOUBLES_S
    squares = unexplained[last] * (1 + leverage) + (_DRIFT_MM**2 + _DRIFT_SHARE**2 * spread[last]) * growth
    squares += _UNLEARNED_MM**2 * np.exp(-((learned_s / _LEARNING_S) ** 2)) * np.minimum(age + 0.05, 1)
    usual_radii = (np.cumsum(radii) / np.arange(1, len(radii) + 1))[last]
    return positions, np.hypot(RADIUS95_PER_RMS * np.sqrt(squares), usual_radii)


def _usable(paths: Trajectories, trace: BreathingTrace) -> np.ndarray:
    return paths.target_ok & ((paths.times_s >= trace.times_s[0]) & (paths.times_s <= trace.times_s[-1]))[:, None]


def follow_surrogate(paths: Trajectories, trace: BreathingTrace) -> Trajectories:
    """The targets at each sample of ``trace``, from it and the frames of ``paths`` up to that moment.

    They are all inferred, or lost before a target's first trusted frame. After the last, radii keep growing.
    """
    shape, features = (len(trace.times_s), len(paths.labels)), _features(trace)
    positions, statuses = np.tile(paths.positions[0], (shape[0], 1, 1)), np.full(shape, LOST)
    radii = np.full(shape, RADIUS95_PER_RMS * _UNLEARNED_MM)
    for target, ok in enumerate(_usable(paths, trace).T):
        if ok.any():
            known = trace.times_s >= paths.times_s[ok][0]
            found = _follow(
                trace, features, paths.times_s[ok], paths.positions[ok, target], paths.radii95_mm[ok, target]
            )
            positions[known, target], radii[known, target] = (each[known] for each in found)
            statuses[known, target] = INFERRED
    return Trajectories(paths.labels, trace.times_s, 0.0, positions, radii, (statuses != LOST).all(axis=1), statuses)


def forecasts(now: Trajectories, horizons_ms: list[float]) -> list[Trajectories]:
    """What ``follow_surrogate`` gave, at horizons above 0."""
    if not (horizons_ms and now.labels):
        return []
    ahead = forecast_trace(now.times_s, now.positions.reshape(len(now.times_s), -1), [h / 1000 for h in horizons_ms])
    positions, errors = (
        each.swapaxes(0, 1).reshape(-1, *now.positions.shape) for each in (ahead.values, ahead.deviations)
    )
    radii = np.hypot(now.radii95_mm, RADIUS95_PER_RMS * np.linalg.norm(errors, axis=-1))
    return [
        replace(now, horizon_ms=horizon, positions=positions[n], radii95_mm=radii[n])
        for n, horizon in enumerate(horizons_ms)
    ]


def agreement(paths: Trajectories, trace: BreathingTrace) -> dict[str, Lag | None]:
    """How each target's main motion follows ``trace``, over the whole cine."""
    found: dict[str, Lag | None] = dict.fromkeys(paths.labels)
    for label, places, ok in zip(paths.labels, paths.positions.swapaxes(0, 1), _usable(paths, trace).T, strict=True):
        if ok.any():
            found[label] = find_lag(paths.times_s[ok], places[ok] @ main_axis(places[ok]), trace.times_s, trace.levels)
    return found
