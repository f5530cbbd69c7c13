"""The published baselines and the in-plane networks, on real liver MRI

Vessels and their paths are those of the forecasting benchmark. "Trained" networks start from the shipped weights and
are then trained on the other three subjects, one of which only chooses when to stop.
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from skimage.metrics import structural_similarity

from motionmodel.imaging import Series
from motionmodel.io.annotations import read_landmarks
from motionmodel.io.images import read_series
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.motion.future import change_between
from motionmodel.training.jobs import train
from motionmodel.training.recipe import recipe_for
from Testing.benchmarks.bench_cine import CINES, reference_paths
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

HORIZON_MS = 333
FRAMES_AHEAD = 2
FIRST_SCORED = 120
NETWORKS = ("msed-st", "transformer-2d")
FINE_TUNING = {"start": "shipped", "steps": 120, "learning_rate": 0.001, "check_every": 60, "checked_samples": 32}


def rescanned(cine):
    """A slice as another sequence might show it, so that it is not the reference's own pixels."""
    data = np.maximum(cine.images[0].data, 0) ** 0.7
    noise = np.random.default_rng(0).normal(0, 0.04 * np.percentile(data, 99), data.shape)
    return Series([replace(cine.images[0], data=data + noise)])


def one_slice():
    errors, unmoved = defaultdict(list), []
    for subject in sorted((DATA / "liver-mri").glob("subject*")):
        marks, exhale = read_landmarks(subject / "exhale.mrk.json"), read_series(subject / "exhale-sagittal.nrrd")
        liver = np.array([label.startswith("liver") for label in marks.labels])
        for seen, unseen in (("inhale1", "inhale2"), ("inhale2", "inhale1")):
            model = fit([read_series(subject / f"{name}.nrrd") for name in ("exhale", seen)])
            inhaled = read_landmarks(subject / f"{unseen}.mrk.json").points
            unmoved.append(np.linalg.norm(inhaled - marks.points, axis=1)[liver].mean())
            inhale = read_series(subject / f"{unseen}-sagittal.nrrd")
            for case, cine, true in (
                ("inhale", inhale, inhaled),
                ("exhale", exhale, marks.points),
                ("noisy", rescanned(exhale), marks.points),
            ):
                for method in ("rigid", "pca", "extrapolation"):
                    found = track(cine, model, marks, method=method).trajectories().positions[0]
                    errors[method, case].append(np.linalg.norm(found - true, axis=1)[liver].mean())

    yield Row("No motion: liver error", np.mean(unmoved), "mm")
    for method in ("rigid", "pca"):
        inhale, exhale, noisy = (np.mean(errors[method, case]) for case in ("inhale", "exhale", "noisy"))
        yield Row(f"`{method}`, one sagittal slice: liver error", inhale, "mm", at_most=np.mean(unmoved) / 2)
        yield Row(f"`{method}`, the exhale's own slice: liver moved", exhale, "mm", at_most=3.0)
        yield Row(f"`{method}`, that slice with gamma 0.7 and 4% noise: liver moved", noisy, "mm", at_most=3.0)
    yield Row("`extrapolation`, one sagittal slice: liver error", np.mean(errors["extrapolation", "inhale"]), "mm")


def future_frame(result, cine, frame):
    """The latest frame, warped from its own state to the one forecast."""
    change = change_between(result.model, result.state(frame), result.state(frame, HORIZON_MS))
    return change.pull(cine.images[frame]).data[0]


def similarity(cine, predicted):
    scores = []
    for frame in range(FIRST_SCORED, len(cine) - FRAMES_AHEAD, 11):
        true = cine.images[frame + FRAMES_AHEAD].data[0].astype(np.float32)
        scores.append(structural_similarity(true, predicted(frame).astype(np.float32), data_range=np.ptp(true)))
    return np.mean(scores)


def vessel_error(positions, paths):
    return np.linalg.norm(positions[:-FRAMES_AHEAD] - paths[FRAMES_AHEAD:], axis=-1)[FIRST_SCORED:].mean()


def left_out_scores(left_out, others, folder):
    """The vessel error and the SSIM of each forecast, by its name."""
    cine = read_series(left_out)
    landmarks, paths = reference_paths(cine)
    scores = {
        "Holding the last frame": (vessel_error(paths, paths), similarity(cine, lambda n: cine.images[n].data[0]))
    }
    runs = {"`pca-2d`": ("pca-2d", None)}
    for method in NETWORKS:
        weights = folder / f"{method}-{left_out.name}"
        train(method, weights, others, recipe_for(method, FINE_TUNING), folder / "cache", device="cpu")
        runs |= {f"`{method}`, shipped": (method, None), f"`{method}`, trained": (method, weights)}
    for name, (method, weights) in runs.items():
        result = track(cine, None, landmarks, horizons_ms=[HORIZON_MS], method=method, weights=weights, device="cpu")
        error = vessel_error(result.trajectories(HORIZON_MS).positions, paths)
        scores[name] = error, similarity(cine, lambda n, result=result: future_frame(result, cine, n))
    return scores


def in_plane():
    subjects = [DATA / name for name in CINES if name.startswith("liver-cine")]
    with tempfile.TemporaryDirectory() as folder:
        scores = [left_out_scores(own, [s for s in subjects if s != own], Path(folder)) for own in subjects]
    table = {name: np.array([subject[name] for subject in scores]) for name in scores[0]}
    held = table["Holding the last frame"]
    for name, own in table.items():
        (error, ssim), bounds = own.mean(axis=0), held.mean(axis=0) if name.endswith("trained") else (None, None)
        yield Row(f"{name}: vessel error at {HORIZON_MS} ms", error, "mm", at_most=bounds[0])
        yield Row(f"{name}: SSIM at {HORIZON_MS} ms", ssim, at_least=bounds[1])
        if name.endswith("trained"):
            wins = (own[:, 0] < held[:, 0]) & (own[:, 1] > held[:, 1])
            yield Row(f"{name}: subjects on which it beats holding in both", wins.sum(), at_least=len(subjects))


def run():
    yield from one_slice()
    yield from in_plane()
