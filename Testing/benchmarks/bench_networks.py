"""The papers' 3D networks, with their shipped weights"""

import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import torch

from motionmodel.imaging import Grid, Landmarks, Series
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
from Testing.benchmarks.bench_liver import BANDS, PLANES, depth_cine, depth_trace, landmark_field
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
            present = result.trajectories()
            covered = np.linalg.norm(now - true, axis=-1) <= present.radii95_mm
            misses = (true - marks.points, now - true, ahead[4:-2] - true[6:])
            corrected = errors(cine, model, marks, true, method=name, correct=True)
            found.append([*(np.linalg.norm(miss, axis=-1).mean() for miss in misses), corrected.mean(), covered.mean()])
        unmoved, plain, later, corrected, covered = np.mean(found, axis=0)
        yield Row(f"Unseen phantoms, `{name}`: removed of {unmoved:.1f} mm", 100 * (1 - plain / unmoved), "%", 60)
        yield Row(f"Unseen phantoms, `{name}`: error at 450 ms", later, "mm")
        yield Row(f"Unseen phantoms, `{name}`: landmarks within `radius95_mm`", 100 * covered, "%")
        yield Row(f"Unseen phantoms, `{name} --correct`, pair model", corrected, "mm", at_most=min(2.0, plain))
    yield from one_volume_rows(mri)


def one_volume_rows(cases):
    alone = [(cine, fit([Series([model.reference])]), marks, true) for cine, model, marks, true in cases]
    plain, corrected = (np.mean([errors(*c, method="cvae", correct=on).mean() for c in alone]) for on in (False, True))
    yield Row("Unseen phantoms, `cvae --correct`, one volume", corrected, "mm", at_most=min(2.0, plain))


class LiverCase:
    """A model of a subject's exhale and first inhale, and what it is tried on: real slices, and the depth test."""

    def __init__(self, subject):
        self.exhale, self.marks = read_series(subject / "exhale.nrrd"), read_landmarks(subject / "exhale.mrk.json")
        points, names = self.marks.points, ("inhale1", "inhale2", "exhale")
        self.liver = np.char.startswith(self.marks.labels, "liver")
        self.true = np.array([read_landmarks(subject / f"{name}.mrk.json").points for name in names])
        self.slices = {plane: [read_series(subject / f"{name}-{plane}.nrrd") for name in names] for plane in PLANES}
        self.pair = fit([self.exhale, read_series(subject / "inhale1.nrrd")])
        field = landmark_field(self.exhale.grids[0].with_spacing(6.0), points, self.true[1] - points)
        plane, (times, self.depths) = self.slices["sagittal"][0].grids[0], depth_trace(40)
        self.moving = depth_cine(self.exhale.images[0], field, plane, times, self.depths)
        self.far = self.liver & (np.abs((points - plane.origin) @ plane.normal) > 10)
        self.deep = points + np.multiply.outer(self.depths, field.at(points))

    def misses(self, plane="sagittal", **method):
        """Errors and radii (3, landmarks), given a slice of each inhale and of the exhale."""
        apart = Series([cine.images[0] for cine in self.slices[plane]], 60.0 * np.arange(3))
        paths = track(apart, self.pair, self.marks, **method).trajectories()
        return np.linalg.norm(paths.positions - self.true, axis=-1), paths.radii95_mm

    def by_depth(self, **method):
        missed = errors(self.moving, self.pair, self.marks, self.deep, **method)[:, self.far].mean(axis=1)
        return [missed[(low <= self.depths) & (self.depths < high)].mean() for low, high in BANDS]


@cache
def liver_subjects():
    return [LiverCase(subject) for subject in sorted((DATA / "liver-mri").glob("subject*"))]


def liver_error(found, frames):
    pairs = zip(liver_subjects(), found, strict=True)
    return np.mean([missed[frames][:, case.liver].mean() for case, (missed, _) in pairs])


def coverage_row(name, found, frames):
    covered = np.concatenate([(missed <= radii)[frames].ravel() for missed, radii in found])
    return Row(f"{name}: landmarks within `radius95_mm`", 100 * covered.mean(), "%", 90, 98)


def depth_rows(name, bands, at_most=None):
    for (low, high), error in zip(BANDS, np.mean(bands, axis=0), strict=True):
        yield Row(f"Depth test (simulated motion, sagittal), {name}: {low:g}–{high:.1f}", error, "mm", at_most=at_most)


def liver_rows():
    """Uncorrected, the shipped networks see only the exhale of a pair model, so one pair serves both inhales."""
    cases, inhales, found = liver_subjects(), [0, 1], {}
    for name in (*PAPERS, *VARIANTS):
        found[name], title = [case.misses(method=name) for case in cases], f"liver-mri, `{name}`"
        yield Row(f"{title}: liver", liver_error(found[name], inhales), "mm", at_most=3.3 if name in PAPERS else None)
        yield coverage_row(title, found[name], inhales)
        if name in PAPERS:
            yield Row(f"{title}: liver, given the exhale's slice", liver_error(found[name], [2]), "mm", at_most=3)
            coronal = [case.misses("coronal", method=name) for case in cases]
            yield Row(f"{title}: liver, from a coronal slice", liver_error(coronal, inhales), "mm")
            yield from depth_rows(f"`{name}`", [case.by_depth(method=name) for case in cases])
    gain = 1 - liver_error(found["refiner"], inhales) / liver_error(found["cvae"], inhales)
    yield Row("liver-mri, `refiner`: removed of the error of `cvae`", 100 * gain, "%", 10)


def pair_model_rows():
    """Only the second inhale is scored, since the model was made of the first."""
    for name in PAPERS:
        found, bands, seconds, title = [], [], [], f"`{name}` personalised on the pair model"
        for case in liver_subjects():
            with personalised(name, None, case.pair) as (weights, taken_s):
                found.append(case.misses(method=name, weights=weights))
                bands.append(case.by_depth(method=name, weights=weights))
                seconds.append(taken_s)
        yield Row(f"liver-mri, {title}: liver", liver_error(found, [1]), "mm", at_most=2.1)
        yield coverage_row(f"liver-mri, {title}", found, [1])
        yield from depth_rows(title, bands, 2.5)
        yield Row(f"liver-mri, {title}: processor time", max(seconds), "s", at_most=60)
    default = liver_error([case.misses() for case in liver_subjects()], [1])
    yield Row("liver-mri, the default on those models and slices: liver", default, "mm")


@contextmanager
def personalised(name, series, model):
    """The weights' file, and the processor time that they took."""
    network, started = base.load_method(name), time.process_time()
    personalise(network, series, model)
    seconds = time.process_time() - started
    with tempfile.TemporaryDirectory() as folder:
        base.save(network, Path(folder, "weights"))
        yield Path(folder, "weights"), seconds


def prior_rows():
    found = defaultdict(list)
    for case in liver_subjects():
        generic = fit([case.exhale])
        for name, model in (("generic prior", generic), ("`--prior cvae`", population_model(generic, "cvae"))):
            for cines in case.slices.values():
                misses = np.array([errors(cines[n], model, case.marks, case.true[n])[0] for n in range(2)])
                found[name].append((misses[:, case.liver].mean(), misses[:, ~case.liver].mean()))
    for name, means in found.items():
        for place, error in zip(("liver", "outside"), np.mean(means, axis=0), strict=True):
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
        with personalised("cvae", series, model) as (weights, seconds):
            after = errors(*later, method="cvae", weights=weights).mean()
        yield Row(f"Personalising on the {name}: processor time", seconds, "s", at_most=120)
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
    for rows in (
        phantom_rows,
        liver_rows,
        pair_model_rows,
        prior_rows,
        registration_rows,
        personalising_rows,
        speed_rows,
    ):
        yield from rows()
