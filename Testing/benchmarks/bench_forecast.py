"""Forecasting traces"""

import time

import numpy as np
from scipy.interpolate import make_interp_spline

from motionmodel.forecasting.forecaster import Forecaster
from motionmodel.io.tables import read_trace
from motionmodel.phantom import breathing
from motionmodel.tracking.traces import forecast_trace
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

HORIZON_S = 0.4
SCORED_FROM_S = 20.0
RIDGE_SAMPLES = 10


def tumour_traces():
    return [read_trace(path) for path in sorted((DATA / "traces" / "tumour").glob("*-?.txt"))]


def online_ridge(times_s, values):
    """The peer: ridge regression from the last samples of all three columns, refitted at every row."""
    ahead = round(HORIZON_S / np.median(np.diff(times_s)))
    recent = values[np.maximum(np.arange(len(values))[:, None] - np.arange(RIDGE_SAMPLES), 0)] - values[0]
    features = np.column_stack([recent.reshape(len(values), -1), np.ones(len(values))])
    gram, cross, forecast = np.eye(features.shape[1]), np.zeros((features.shape[1], 3)), values.copy()
    for row in range(ahead, len(values)):
        gram += np.outer(features[row - ahead], features[row - ahead])
        cross += np.outer(features[row - ahead], values[row] - values[row - ahead])
        forecast[row] += features[row] @ np.linalg.solve(gram, cross)
    return forecast


def trace_errors(trace):
    """Mean 3D errors in mm, and the share of our errors that the deviations cover."""
    times, values = trace.times_s, trace.values[:, :3]
    scored = (times >= times[0] + SCORED_FROM_S) & (times + HORIZON_S <= times[-1])
    truth = make_interp_spline(times, values, k=1)(times[scored] + HORIZON_S)
    ours = forecast_trace(times, values, [HORIZON_S])
    forecasts = {"ours": ours.values[:, 0], "ridge": online_ridge(times, values), "holding": values}
    errors = {name: np.linalg.norm(found[scored] - truth, axis=1).mean() for name, found in forecasts.items()}
    return errors | {"covered": np.mean(np.abs(ours.values[scored, 0] - truth) <= 1.96 * ours.deviations[scored, 0])}


def update_ms(channels):
    """The time of each update over ten simulated minutes at 6 Hz."""
    times, rng = np.arange(0, 600, 1 / 6), np.random.default_rng(0)
    drivers = [(breath.depth, breath.hysteresis, breath.chest) for breath in breathing(times)]
    values = drivers @ (rng.normal(size=(3, channels)) * [[8], [1], [1]]) + rng.normal(0, 0.3, (len(times), channels))
    forecaster, spent = Forecaster([0.5]), []
    for sample in zip(times.tolist(), values, strict=True):
        start = time.thread_time()
        forecaster.update(*sample)
        spent.append(1000 * (time.thread_time() - start))
    return spent


def run():
    markers = [read_trace(path) for path in sorted((DATA / "traces" / "markers").glob("*.csv"))]
    for name, traces, target in (("Tumour traces", tumour_traces(), 0.72), ("Chest markers", markers, None)):
        scores = [trace_errors(trace) for trace in traces]
        mean = {key: np.mean([score[key] for score in scores]) for key in scores[0]}
        yield Row(f"{name}, 400 ms ahead", mean["ours"], "mm", at_most=target)
        yield Row(f"{name}, online ridge regression", mean["ridge"], "mm")
        yield Row(f"{name}, holding the last value", mean["holding"], "mm")
        yield Row(f"{name}, errors within 1.96 deviations", 100 * mean["covered"], "%", at_least=92, at_most=98)
    for channels, target in ((50, 0.15), (700, 0.25), (1500, None)):
        spent = update_ms(channels)
        yield Row(f"One update of {channels} channels, median", np.median(spent), "ms", at_most=target)
        yield Row(f"One update of {channels} channels, 99th percentile", np.percentile(spent, 99), "ms")
