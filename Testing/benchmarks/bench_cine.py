"""Forecasting 500 ms ahead on real cines, with no model

The reference is OpenCV's DIS optical flow from the first frame. Points are corners in moving tissue, kept where that
flow is itself dependable: the patch that it finds must resemble the first frame's in nine frames of ten. That
reference errs too, most of all in ultrasound, and its errors count against ``radius95_mm``. Simulated cines have exact
truth: their points lie at random in what moves, seen or featureless, and are scored within the plane.
"""

import cv2
import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from motionmodel.imaging import Landmarks
from motionmodel.io.images import read_series
from motionmodel.methods.cine import track
from motionmodel.phantom import INHALE, Breath, Phantom, breathing
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

CINES = {
    "liver-cine/deep.seq.nrrd": 15.0,
    "liver-cine/irregular.seq.nrrd": 15.0,
    "liver-cine/noisy.seq.nrrd": 15.0,
    "liver-cine/varying-depth": 15.0,
    "liver-ultrasound/cine.seq.nrrd": 7.0,
}
POINTS = 12
HORIZON_MS = 500
SIMULATED = ((11, "mri", "sagittal"), (12, "t1", "coronal"), (13, "t1", "sagittal"), (14, "mri", "coronal"))


def optical_flow():
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    return flow


def as_bytes(cine):
    frames = np.array([image.data[0] for image in cine.images])
    return (255 * np.clip(frames / np.percentile(frames, 99.5), 0, 1) ** 0.7).astype(np.uint8)


def reference_paths(cine):
    """Landmarks on the first frame, and their positions (frames, points, 3) by optical flow."""
    frames, grid, method = as_bytes(cine), cine.grids[0], optical_flow()
    flows = np.array([method.calc(frames[0], frame, None) for frame in frames])
    reach = 2 * round(8 / grid.spacing[0]) + 1
    motion = ndimage.minimum_filter(np.linalg.norm(flows.std(axis=0), axis=-1), reach, mode="constant")
    moving = (motion > 0.5 * np.percentile(motion, 95)).astype(np.uint8)
    corners = cv2.goodFeaturesToTrack(cv2.GaussianBlur(frames[0], (0, 0), 1.5), 4 * POINTS, 0.01, reach, mask=moving)[
        :, 0
    ]
    columns, rows = corners.astype(int).T
    places = corners + flows[:, rows, columns]

    def likeness(point):
        patches = [
            cv2.getRectSubPix(f, (reach, reach), p.tolist()) for f, p in zip(frames, places[:, point], strict=True)
        ]
        return np.percentile([cv2.matchTemplate(patch, patches[0], cv2.TM_CCOEFF_NORMED) for patch in patches], 10)

    best = np.argsort([-likeness(point) for point in range(len(corners))])[:POINTS]
    paths = grid.to_world(np.pad(places[:, best], ((0, 0), (0, 0), (0, 1))))
    return Landmarks(tuple(map(str, best)), paths[0]), paths


def simulated_paths(seed, contrast, plane, deep_breaths_s):
    """A phantom's cine, landmarks on it that move and stay in view, and their true positions within its plane."""
    phantom, times = Phantom(seed, contrast), np.arange(160) / 4
    grid, breaths = phantom.plane(plane), breathing(times, seed, deep_breaths_s=deep_breaths_s)
    pixels = grid.points().reshape(-1, 3)

    def within_plane(points, breath):
        moved = phantom.move(phantom.unmove(points, breaths[0]), breath)
        return moved - np.outer((moved - grid.origin) @ grid.normal, grid.normal)

    travel = np.linalg.norm(within_plane(pixels, INHALE) - pixels, axis=1)
    candidates = pixels[(travel > 0.4 * travel.max()) & grid.contains(within_plane(pixels, Breath(2.0)))]
    points = np.random.default_rng(seed).choice(candidates, 10 * POINTS, replace=False)
    landmarks = Landmarks(tuple(map(str, range(len(points)))), points)
    return phantom.cine(times, breaths, grid), landmarks, np.array([within_plane(points, b) for b in breaths])


class Scores:
    """Errors and radii (frames, points) in mm, ``now`` and ``ahead``. Forecasts are scored from ``start_s``."""

    def __init__(self, cine, landmarks, paths, start_s):
        result, times = track(cine, None, landmarks, horizons_ms=[HORIZON_MS]), cine.times_s
        present, forecast, due = result.trajectories(), result.trajectories(HORIZON_MS), times + HORIZON_MS / 1000
        scored = (times >= start_s) & (due <= times[-1])
        later, guess = make_interp_spline(times, paths, k=1)(due[scored]), forecast.positions[scored]
        self.now = np.linalg.norm(present.positions - paths, axis=-1)[1:], present.radii95_mm[1:]
        self.ahead = np.linalg.norm(guess - later, axis=-1), forecast.radii95_mm[scored]
        self.held = np.linalg.norm(paths[scored] - later, axis=-1)
        own, true = (np.linalg.norm(places.std(axis=0), axis=-1).mean() for places in (guess, later))
        self.amplitude_kept = own / true


def radius_rows(name, scores):
    for when, pairs in (("now", [own.now for own in scores]), ("ahead", [own.ahead for own in scores])):
        errors, radii, covered = np.transpose([(e.mean(), r.mean(), 100 * (e <= r).mean()) for e, r in pairs])
        spread = f" (each {covered.min():.0f} to {covered.max():.0f})" if len(scores) > 1 else ""
        yield Row(f"{name}, {when}: within `radius95_mm`{spread}", covered.mean(), "%", at_least=92)
        ratio = radii.mean() / errors.mean()
        yield Row(f"{name}, {when}: mean radius over mean error ({errors.mean():.2f} mm)", ratio, at_most=3.5)


def run():
    real = {}
    for name, start_s in CINES.items():
        cine, title = read_series(DATA / name), name.removesuffix(".seq.nrrd")
        real[name] = scores = Scores(cine, *reference_paths(cine), start_s)
        errors = scores.ahead[0]
        sizes = (
            f"mean {errors.mean():.2f}, 95th percentile {np.percentile(errors, 95):.2f}, worst {errors.max():.1f} mm"
        )
        yield Row(f"`{title}`: error against holding still ({sizes})", errors.mean() / scores.held.mean(), at_most=0.7)
        yield Row(f"`{title}`: amplitude kept", 100 * scores.amplitude_kept, "%", at_least=90)
    for folder in ("liver-cine", "liver-ultrasound"):
        yield from radius_rows(f"`{folder}`", [scores for name, scores in real.items() if name.startswith(folder)])
    for name, deep_s in (("Simulated breathing", []), ("The same with a sudden deep breath in 25 s", [25])):
        yield from radius_rows(name, [Scores(*simulated_paths(*case, deep_s), 15.0) for case in SIMULATED])
