"""Driving a patient's model from an external breathing trace, with no cine."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from motionmodel.errors import InputError, run
from motionmodel.motion import PatientModel, StateTable, TrackedMotion
from motionmodel.motion.breathing import turning_points, usual_extremes
from motionmodel.motion.cycle import Cycle
from motionmodel.motion.provenance import BreathingTrace, Provenance

METHOD = "surrogate"

_INFERRED = "Nothing was imaged: all of this motion is inferred from the trace, along the pattern of the phases."
_SCALED = "Its scale comes from the trace of the 4D scan."
_ASSUMED = "Its scale is assumed, by taking the trace's usual breath to be that of the 4D image."

_LEARNING_S, _LEARNING_BREATHS = 30.0, 4
"""The baseline is set afresh in each session, from its first breaths, as a gating system does."""
_WARM_UP_S = 8.0
_SLOPE_OVER_S = 0.3
_TURNED_PER_S = 0.25
_SCALED_ERROR, _ASSUMED_ERROR = 0.2, 0.4
"""RMS errors, as shares of a breath. The first is about what a regression leaves on real pairs of traces; the second
adds how a patient's usual depth differs between sessions, which is a judgement."""


def _learned(trace: BreathingTrace) -> tuple[np.ndarray, np.ndarray]:
    """The usual exhale, and the size of the usual breath, at each sample from those up to it. They soon freeze."""
    elapsed, levels = trace.times_s - trace.times_s[0], trace.levels
    exhales, sizes, due = np.empty(len(levels)), np.empty(len(levels)), 0.0
    while (sample := int(elapsed.searchsorted(due))) < len(levels):
        exhale, inhale = usual_extremes(levels[: sample + 1])
        exhales[sample:], sizes[sample:] = exhale, inhale - exhale
        if due >= _LEARNING_S and len(turning_points(levels[: sample + 1])[0]) > _LEARNING_BREATHS:
            break
        due = max(due + 0.25, 1.05 * due)
    lowest, early = np.minimum.accumulate(levels), elapsed < _WARM_UP_S
    return np.where(early, lowest, exhales), np.where(early, np.maximum.accumulate(levels) - lowest, sizes)


def levels_of(trace: BreathingTrace, scan: BreathingTrace | None, hindsight: bool = False) -> np.ndarray:
    """``trace`` from 0 at the usual exhale to 1 at the inhale of the 4D scan, which without ``scan`` is its own."""
    exhales, sizes = _learned(trace)
    if scan is not None or hindsight:
        sizes = np.ptp(usual_extremes((scan or trace).levels))
    return (trace.levels - (exhales[-1] if hindsight else exhales)) / np.maximum(sizes, 1e-12)


def _features(levels: np.ndarray, directions: np.ndarray) -> np.ndarray:
    within = np.clip(levels, 0, 1)
    between = within * (1 - within)
    return np.column_stack([np.ones(len(levels)), within, between, directions * np.sqrt(between)])


def _states(model: PatientModel, provenance: Provenance, hindsight: bool) -> StateTable:
    """The model's usual breath at each depth, plus what its phases do besides on the way in or out."""
    trace, scan, prior, cycle = provenance.trace, provenance.scan_trace, model.prior, Cycle.of(model)
    assert trace is not None
    times, levels, seen = trace.times_s, levels_of(trace, scan, hindsight), prior.depth(model.phases)
    path = scipy.interpolate.make_interp_spline(prior.depths, prior.path, k=1)
    depths = np.clip(seen.min() + np.ptp(seen) * levels, prior.depths[0], prior.depths[-1])

    directions = np.zeros(len(seen))
    if cycle.percents is not None and not cycle.reordered:
        ring = cycle.levels[cycle.order]
        directions[cycle.order] = np.sign(np.roll(ring, -1) - np.roll(ring, 1))
    besides = np.linalg.lstsq(_features(cycle.levels, directions), model.phases - path(seen), rcond=1e-2)[0]
    slopes = (levels - np.interp(times - _SLOPE_OVER_S, times, levels)) / _SLOPE_OVER_S
    coefficients = path(depths) + _features(levels, np.clip(slopes / _TURNED_PER_S, -1, 1)) @ besides

    error = np.full(len(times), _SCALED_ERROR if scan else _ASSUMED_ERROR) * np.maximum(levels, 1)
    error[(times < times[0] + _WARM_UP_S) & (not hindsight)] = max(_ASSUMED_ERROR, 0.5)
    count, rank = len(times), model.basis.rank
    return StateTable(
        times,
        np.zeros(1),
        coefficients.astype(np.float32)[:, None],
        np.outer(error, prior.breath).astype(np.float16)[:, None],
        np.zeros((count, rank * (rank + 1) // 2), np.float16),
        np.tile(np.eye(4) if provenance.setup is None else provenance.setup, (count, 1, 1)),
        np.ones(count, bool),
        np.full(count, np.nan, np.float32),
    )


def drive(
    model: PatientModel,
    trace: BreathingTrace,
    scan_trace: BreathingTrace | None = None,
    setup: np.ndarray | None = None,
) -> TrackedMotion:
    """A state for each sample of ``trace``, from the samples up to it. ``scan_trace`` is that of the 4D scan."""
    if not model.has_measured_breath:
        raise InputError(
            f"{model.reference.source.name} is a model of one image, and a trace shows no anatomy, so nothing would "
            "be measured.",
            run("fit", "make a model of a 4D image, or of an exhale and an inhale,"),
        )
    if not len(turning_points((scan_trace or trace).levels)[1]):
        raise InputError(f"The {'4D scan’s ' * bool(scan_trace)}trace holds no whole breath.", "give a longer one")
    provenance = Provenance(np.eye(4) if setup is None else setup, trace=trace, scan_trace=scan_trace)
    statement = f"{_INFERRED} {_SCALED if scan_trace else _ASSUMED}"
    states = _states(model, provenance, False)
    return TrackedMotion(model, states, (), method=METHOD, method_statement=statement, provenance=provenance)


def with_hindsight(result: TrackedMotion) -> TrackedMotion:
    """A result of ``drive`` with one baseline and scale from its very first sample, as a report wants it."""
    return replace(result, states=_states(result.model, result.provenance, True))
