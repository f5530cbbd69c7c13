"""The papers' 3D networks, with their shipped weights"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from scipy.interpolate import RBFInterpolator

from motionmodel.imaging import ForwardField, Grid, Landmarks, Series
from motionmodel.io.annotations import read_landmarks
from motionmodel.io.images import read_series
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit, model_from_fields
from motionmodel.networks import base
from motionmodel.networks.blocks import ready_to_track
from motionmodel.networks.registering import register_by_network
from motionmodel.networks.sampling import population_model
from motionmodel.phantom import INHALE, Breath, Phantom, breathing, cycle
from motionmodel.training.personalising import personalise
from Testing.benchmarks.bench_liver import BANDS, depth_cine, depth_trace
from Testing.benchmarks.bench_register import liver_cases, scores
from Testing.benchmarks.plain_cvae import PlainCvae, random_batch, thesis_decoder
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA
from Testing.tracking.scenarios import truth

PAPERS = ("autoencoder", "cvae")
VARIANTS = ("cvae-gru", "cvae-conv3d", "cvae-transformer", "refiner")
STEP_S = 0.225


def errors(cine, model, landmarks, true, **options):
    """(frames, landmarks) in mm."""
    return np.linalg.norm(track(cine, model, landmarks, **options).trajectories().positions - true, axis=-1)


def phantom_case(seed, contrast, plane):
    """A pair model, a cine of two breaths, and the landmarks in view with their true positions."""
    phantom, times = Phantom(seed, contrast, spacing_mm=4.0), STEP_S * np.arange(36)
    grid, marks = phantom.grid, phantom.landmarks
    if contrast == "ultrasound":
        grid = Grid.centred((80,) * 3, 3.0, phantom.tumour.centroid)
        seen = phantom.image(grid, noise=0).sample(marks.points, outside=0) > 20
        marks = Landmarks(tuple(np.array(marks.labels)[seen]), marks.points[seen])
    model = model_from_fields(phantom.volume(grid=grid), [phantom.forward_field(INHALE, grid.with_spacing(6.0))])
    breaths = breathing(times, seed)
    return phantom.cine(times, breaths, phantom.plane(plane, 3.0)), model, marks, truth(phantom, breaths, marks.points)


def phantom_rows():
    mri = [phantom_case(*case) for case in ((1, "mri", "sagittal"), (2, "t1", "coronal"))]
    ultrasound = [phantom_case(seed, "ultrasound", "sagittal") for seed in (1, 2)]
    for name in (*PAPERS, *VARIANTS, "ultrasound"):
        found = []
        for cine, model, marks, true in ultrasound if name == "ultrasound" else mri:
            result = track(cine, model, marks, (), [2000 * STEP_S], method=name)
            now, ahead = (result.trajectories(horizon).positions for horizon in result.states.horizons_ms)
            misses = (true - marks.points, now - true, ahead[4:-2] - true[6:])
            corrected = errors(cine, model, marks, true, method=name, correct=True)
            found.append([*(np.linalg.norm(miss, axis=-1).mean() for miss in misses), corrected.mean()])
        unmoved, plain, later, corrected = np.mean(found, axis=0)
        yield Row(f"Unseen phantoms, `{name}`: removed of {unmoved:.1f} mm", 100 * (1 - plain / unmoved), "%", 60)
        yield Row(f"Unseen phantoms, `{name}`: error at 450 ms", later, "mm")
        yield Row(f"Unseen phantoms, `{name} --correct`, pair model", corrected, "mm", at_most=min(2.0, plain))
    yield from one_volume_rows(mri)


def one_volume_rows(cases):
    alone = [(cine, fit([Series([model.reference])]), marks, true) for cine, model, marks, true in cases]
    plain, corrected = (np.mean([errors(*c, method="cvae", correct=on).mean() for c in alone]) for on in (False, True))
    yield Row("Unseen phantoms, `cvae --correct`, one volume", corrected, "mm", at_most=min(2.0, plain))


def liver_rows():
    found, depth_test = defaultdict(list), defaultdict(list)
    times, depths = depth_trace(40)
    for subject in sorted((DATA / "liver-mri").glob("subject*")):
        exhale, marks = read_series(subject / "exhale.nrrd"), read_landmarks(subject / "exhale.mrk.json")
        liver, names = np.char.startswith(marks.labels, "liver"), ("inhale1", "inhale2", "exhale")
        true = np.array([read_landmarks(subject / f"{name}.mrk.json").points for name in names])
        slices = {p: [read_series(subject / f"{name}-{p}.nrrd") for name in names] for p in ("sagittal", "coronal")}
        found["unmoved"].append(np.linalg.norm(true[:2] - marks.points, axis=-1)[:, liver].mean())
        # Uncorrected, these networks see only the exhale of a pair model, so one pair serves both inhales.
        pair = fit([exhale, read_series(subject / "inhale1.nrrd")])
        apart = Series([cine.images[0] for cine in slices["sagittal"]], 60.0 * np.arange(3))
        grid = exhale.grids[0].with_spacing(6.0)
        smooth = RBFInterpolator(marks.points, true[1] - marks.points, kernel="linear", smoothing=5.0)
        field = ForwardField(smooth(grid.points().reshape(-1, 3)).reshape(*grid.shape, 3).astype(np.float32), grid)
        plane = apart.grids[0]
        moving = depth_cine(exhale.images[0], field, plane, times, depths)
        far = liver & (np.abs((marks.points - plane.origin) @ plane.normal) > 10)
        deep = marks.points + np.multiply.outer(depths, field.at(marks.points))
        for name in (*PAPERS, *VARIANTS):
            paths = track(apart, pair, marks, method=name).trajectories()
            misses = np.linalg.norm(paths.positions - true, axis=-1)
            covered = np.mean((misses <= paths.radii95_mm)[:2])
            found[name].append((misses[:2, liver].mean(), misses[2, liver].mean(), covered))
            if name in PAPERS:
                depth_test[name].append(errors(moving, pair, marks, deep, method=name)[:, far].mean(axis=1))
        generic = fit([exhale])
        for name, model in (("generic prior", generic), ("`--prior cvae`", population_model(generic, "cvae"))):
            for cines in slices.values():
                misses = np.array([errors(cines[n], model, marks, true[n])[0] for n in range(2)])
                found[name].append((misses[:, liver].mean(), misses[:, ~liver].mean()))

    unmoved = np.mean(found["unmoved"])
    for name in (*PAPERS, *VARIANTS):
        inhale, at_rest, covered = np.mean(found[name], axis=0)
        yield Row(f"liver-mri, `{name}`: liver", inhale, "mm", at_most=unmoved / 2 if name in PAPERS else None)
        if name in PAPERS:
            yield Row(f"liver-mri, `{name}`: liver, given the exhale's slice", at_rest, "mm", at_most=3)
            yield Row(f"liver-mri, `{name}`: landmarks within `radius95_mm`", 100 * covered, "%")
            for low, high in BANDS:
                error = np.mean(depth_test[name], axis=0)[(low <= depths) & (depths < high)].mean()
                yield Row(f"Depth test (simulated motion, sagittal), `{name}`: {low:g}–{high:.1f}", error, "mm")
    for name in ("generic prior", "`--prior cvae`"):
        for place, error in zip(("liver", "outside"), np.mean(found[name], axis=0), strict=True):
            yield Row(f"liver-mri, exhale alone with the {name}: {place}", error, "mm")


def registration_rows():
    liver, outside, seconds = scores(register_by_network, list(liver_cases()))
    yield Row("liver-mri, `register --method network`: liver", liver, "mm")
    yield Row("liver-mri, `register --method network`: outside", outside, "mm")
    yield Row("liver-mri, `register --method network`: time a pair", seconds, "s")
    phantom = Phantom(1)
    points = phantom.landmarks.points
    found, true = (
        register_by_network(phantom.volume(), phantom.volume(INHALE)).map(points),
        phantom.move(points, INHALE),
    )
    left = np.linalg.norm(found - true, axis=1).mean() / np.linalg.norm(points - true, axis=1).mean()
    yield Row("Unseen phantom, `register --method network`: removed", 100 * (1 - left), "%", 60)


def personalising_rows():
    """A deep chest breather with a wide loop, none of which the training phantoms have."""
    phantom, times = Phantom(7, "t1", amplitude_mm=26, spacing_mm=4.0), 0.3 * np.arange(200)

    def unusual(breaths):
        return [Breath(breath.depth, 2.5 * breath.hysteresis, chest=2.5) for breath in breaths]

    breaths, model = unusual(breathing(times, 7)), fit([Series([phantom.volume()])])
    cine = phantom.cine(times, breaths, phantom.plane("sagittal", 3.0))
    later = (Series(cine.images[160:], times[160:]), model, phantom.landmarks, truth(phantom, breaths[160:]))
    before = errors(*later, method="cvae").mean()
    phases = Series([phantom.volume(breath) for breath in unusual(cycle(8))])
    for name, series in (("4D image", phases), ("cine alone", Series(cine.images[:160], times[:160]))):
        network, started = base.load_method("cvae"), time.perf_counter()
        personalise(network, series, model)
        yield Row(f"Personalising on the {name}: time", time.perf_counter() - started, "s", at_most=120)
        with tempfile.TemporaryDirectory() as folder:
            base.save(network, Path(folder, "weights"))
            after = errors(*later, method="cvae", weights=Path(folder, "weights")).mean()
        yield Row(f"Personalising on the {name}: removed of {before:.1f} mm", 100 * (1 - after / before), "%", 30)


def least_seconds(work, repeats):
    """Processor time, which other programs disturb less than the clock."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return min(seconds)


def plain_seconds(plain, batch):
    """For three horizons, and for one training sample."""
    training = least_seconds(lambda: plain.loss(batch).backward(), 2)
    return least_seconds(lambda: plain.eval().predict(batch, 3), 4), training


def speed_rows():
    batch, ours = random_batch(), base.build("cvae", "paper")
    training = least_seconds(lambda: ours.losses(batch, "")["loss"].backward(), 3)
    ready_to_track(ours.eval())
    with torch.inference_mode():
        anatomy = ours.anatomy(batch)
        inference = least_seconds(lambda: ours.predict(batch, anatomy), 4)
    peers = plain_seconds(PlainCvae(), batch), plain_seconds(PlainCvae(thesis_decoder), batch)
    for work, own, authors, alike in zip(
        ("three horizons", "one training sample"), (inference, training), *peers, strict=True
    ):
        yield Row(f"Paper-sized CVAE, {work}: processor time", 1000 * own, "ms")
        yield Row(
            f"Paper-sized CVAE, {work}: time of its authors' wider configuration over ours", authors / own, "×", 2
        )
        yield Row(f"Paper-sized CVAE, {work}: time of plain layers of our widths over ours", alike / own, "×", 2)


def run():
    for rows in (phantom_rows, liver_rows, registration_rows, personalising_rows, speed_rows):
        yield from rows()
