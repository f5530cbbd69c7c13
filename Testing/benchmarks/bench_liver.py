"""3D motion from one slice, on real liver MRI

Two subjects each have an exhale and two inhales, with 32 liver and 20 outside landmarks. A pair model is fitted to the
exhale and one inhale, and given a central slice of the other. The depth test instead warps the exhale by a field
through the other inhale's landmarks, scaled along a real trace, and scores the liver over 10 mm from the plane.
"""

from collections import defaultdict

import numpy as np
from scipy.interpolate import RBFInterpolator

from motionmodel.imaging import ForwardField, Series, Volume
from motionmodel.io.annotations import read_landmarks
from motionmodel.io.images import read_series
from motionmodel.io.tables import read_trace
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.registration import register
from Testing.benchmarks.radii import radius_rows
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

PLANES = ("sagittal", "coronal")
BANDS = ((0.0, 0.5), (0.5, 1.0), (1.0, 1.41))
TARGETS_MM = {"Pair model": (1.65, 2.5), "Exhale alone": (2.0, 4.0)}


def depth_trace(count=100):
    """Times, and depths from 0 to 1.4 along a real trace, with one sudden jump of a whole breath."""
    trace = read_trace(DATA / "traces/tumour/lark-1.txt")
    values = trace.values[100 : 100 + count, :3]
    signal = values[:, values.std(axis=0).argmax()]
    depths = 1.4 * (signal.max() - signal) / np.ptp(signal)
    jump = count // 2 + depths[count // 2 : -10].argmin()
    depths[jump + 1 :] = np.roll(depths[jump + 1 :], -depths[jump + 1 :].argmax())
    return 0.2 * np.arange(count), depths


def depth_cine(exhale, field, plane, times, depths):
    """The exhale warped by ``field`` at each depth: 8 mm thick, with gamma 0.7 and 4% noise."""
    grid = plane.build(plane.size, (*plane.spacing[:2], 8.0), plane.origin, plane.direction)
    points = grid.points() + np.multiply.outer((-3.0, -1.0, 1.0, 3.0), grid.normal)[:, None, None]
    rng, images = np.random.default_rng(0), []
    for depth in depths:
        sources = ForwardField(field.vectors * np.float32(depth), field.grid).unmap(points)
        data = exhale.sample(sources).mean(axis=0, keepdims=True) ** 0.7
        images.append(Volume(data + rng.normal(0, 0.04 * np.percentile(data, 99), data.shape), grid))
    return Series(images, times)


def landmark_field(grid, points, shifts):
    """A smooth field through the landmarks' displacements."""
    vectors = RBFInterpolator(points, shifts, kernel="linear", smoothing=5.0)(grid.points().reshape(-1, 3))
    return ForwardField(vectors.reshape(*grid.shape, 3).astype(np.float32), grid)


def best_scaled_error(registered, true):
    """The error of displacements ``registered`` (n, 3), at whichever scale brings them nearest to ``true``."""
    return np.linalg.norm(np.multiply.outer(np.arange(0.5, 2, 0.005), registered) - true, axis=-1).mean(axis=1).min()


def run():
    one_slice, errors, radii, frames = defaultdict(list), defaultdict(list), defaultdict(list), []
    times, depths = depth_trace()
    for subject in sorted((DATA / "liver-mri").glob("subject*")):
        exhale, marks = read_series(subject / "exhale.nrrd"), read_landmarks(subject / "exhale.mrk.json")
        liver = np.array([label.startswith("liver") for label in marks.labels])
        alone = fit([exhale])
        for seen, unseen in (("inhale1", "inhale2"), ("inhale2", "inhale1")):
            inhale = read_series(subject / f"{seen}.nrrd")
            pair, registered = fit([exhale, inhale]), register(exhale.images[0], inhale.images[0]).at(marks.points)
            shifts = read_landmarks(subject / f"{unseen}.mrk.json").points - marks.points
            field = landmark_field(exhale.grids[0].with_spacing(4.0), marks.points, shifts)
            for plane in PLANES:
                cine = read_series(subject / f"{unseen}-{plane}.nrrd")
                for name, model in (("Pair model", pair), ("Exhale alone", alone)):
                    paths = track(cine, model, marks).trajectories()
                    missed = np.linalg.norm(paths.positions[0] - marks.points - shifts, axis=1)
                    one_slice[name, plane].append((missed[liver].mean(), missed[~liver].mean()))
                    errors[name].append(missed)
                    radii[name].append(paths.radii95_mm[0])

                place, unit = cine.grids[0], field.at(marks.points)
                paths = track(depth_cine(exhale.images[0], field, place, times, depths), pair, marks).trajectories()
                far = liver & (np.abs((marks.points - place.origin) @ place.normal) > 10)
                missed = np.linalg.norm(paths.positions - marks.points - np.multiply.outer(depths, unit), axis=-1)
                bound = depths * best_scaled_error(registered[far], unit[far])
                frames.append((depths, missed[:, far].mean(axis=1), bound, paths.ok))
                errors["Depth test"].append(missed[:, far].ravel())
                radii["Depth test"].append(paths.radii95_mm[:, far].ravel())

    for (name, plane), means in sorted(one_slice.items(), reverse=True):
        for part, error, target in zip(("liver", "outside"), np.mean(means, axis=0), TARGETS_MM[name], strict=True):
            yield Row(f"{name}, {plane} slice: {part}", error, "mm", at_most=target)
    depth, error, bound, ok = np.concatenate(frames, axis=1)
    for low, high in BANDS:
        band = (low <= depth) & (depth < high)
        yield Row(f"Depth test (simulated motion), depth {low:g}–{high:.1f}", error[band].mean(), "mm", at_most=1.6)
    yield Row("The deepest band, if the truth chose the scale of the pair's field", bound[band].mean(), "mm")
    yield Row("Depth test: frames `ok`", 100 * ok.mean(), "%", at_least=90)
    yield Row("Depth test: worst `ok` frame", error[ok == 1].max(), "mm", at_most=8.0)
    for name in errors:
        yield from radius_rows(name, errors[name], radii[name])
