"""Time from a frame to its rows, and to a dense field and volume

Each frame gives three targets, now and 400 ms ahead; with a model, one is a tumour's contour. OpenCV's DIS optical
flow, which is 2D only, runs on the same frames just before and after. The phantom is imaged on the grid of a real
cine; the real pair model follows the depth test's simulated cine. The dense peer is the thesis's CVAE as its authors'
program configures it.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from motionmodel.imaging import Grid, Landmarks, Roi, Series, Volume
from motionmodel.io.annotations import read_landmarks, write_landmarks
from motionmodel.io.images import read_series, write_series
from motionmodel.io.models import write_model
from motionmodel.methods.cine import estimator_for, track
from motionmodel.modelling.fitting import fit
from motionmodel.phantom import Phantom, breathing
from motionmodel.tracking.tracker import Tracker
from Testing.benchmarks.bench_cine import CINES, as_bytes, optical_flow
from Testing.benchmarks.bench_liver import depth_cine, depth_trace, landmark_field
from Testing.benchmarks.commands import measured
from Testing.benchmarks.plain_cvae import PlainCvae, random_batch, thesis_decoder
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA
from Testing.tracking.scenarios import true_model

FRAMES = 400


def times_ms(work, items):
    taken = []
    for item in items:
        started = time.perf_counter()
        work(item)
        taken.append(1000 * (time.perf_counter() - started))
    return taken


def frame_rows(name, cine, *given):
    frames, flow, ours = as_bytes(cine), optical_flow(), []

    def peer_times():
        return times_ms(lambda frame: flow.calc(frames[0], frame, None), frames[:75])

    before = peer_times()
    with threadpool_limits(1, "blas"):
        track(cine, *given, [400], on_frame=lambda _, seconds: ours.append(1000 * seconds))
    peer, (median, p99) = np.median(before + peer_times()), np.percentile(ours, (50, 99))
    yield Row(f"{name}: median ({median:.2f} ms) over DIS's ({peer:.2f} ms)", median / peer, at_most=1 / 3)
    yield Row(f"{name}: 99th percentile over the median", p99 / median, at_most=2)


def real_pair():
    """A cine, a model, landmarks and a ball-shaped region of one real subject."""
    folder = DATA / "liver-mri/subject23"
    exhale, marks = read_series(folder / "exhale.nrrd"), read_landmarks(folder / "exhale.mrk.json")
    shifts = read_landmarks(folder / "inhale2.mrk.json").points - marks.points
    field = landmark_field(exhale.grids[0].with_spacing(4.0), marks.points, shifts)
    plane, box = read_series(folder / "inhale2-sagittal.nrrd").grids[0], Grid.centred((15,) * 3, 2.0, marks.points[0])
    ball = Roi("ball", Volume((np.linalg.norm(box.points() - box.centre, axis=-1) < 12).view(np.uint8), box))
    cine = depth_cine(exhale.images[0], field, plane, *depth_trace(FRAMES))
    model = fit([exhale, read_series(folder / "inhale1.nrrd")])
    return cine, model, Landmarks(marks.labels[:2], marks.points[:2]), [ball]


def dense_rows(cine, model, centre):
    tracker, grid = Tracker(estimator_for(cine, model)), Grid.centred((64, 64, 32), 3.5, centre)

    def field_and_volume(frame):
        field = model.field(tracker.update(frame).states[0], grid)
        return field, field.pull(model.reference, grid)

    ours = np.median(times_ms(field_and_volume, cine.frames()))
    yield Row("A frame to a dense 32×64×64 field and volume: median", ours, "ms")
    for name, network, target in (
        ("The CVAE", PlainCvae(), 25),
        ("The same with the lighter decoder that the thesis's text describes", PlainCvae(thesis_decoder), None),
    ):
        peer = np.median(times_ms(network.eval().predict, [random_batch()] * 7))
        yield Row(f"{name}: its time ({peer:.0f} ms) over ours", peer / ours, "×", at_least=target)


def long_cine_rows(cine, model, marks):
    with tempfile.TemporaryDirectory() as temporary:
        folder, count = Path(temporary), 10 * 60 * 6
        long = Series([cine.images[n % len(cine)] for n in range(count)], np.arange(count) / 6)
        write_series(folder / "cine.seq.nrrd", long, compress=False)
        write_model(folder / "model", model)
        write_landmarks(folder / "marks.mrk.json", marks)
        given = ["--model", folder / "model", "--landmarks", folder / "marks.mrk.json", "--horizon", 400]
        _, peak = measured("track", folder / "cine.seq.nrrd", *given, "--out", folder / "out")
        yield Row("`track` on a 10-minute cine: peak memory", peak, "GB", at_most=2)


def run():
    cines, phantom = {name: read_series(DATA / name) for name in CINES}, Phantom(3)
    real = cines["liver-cine/irregular.seq.nrrd"]
    grid, times = real.grids[0], real.times_s[:FRAMES]
    marks = Landmarks(phantom.landmarks.labels[:2], phantom.landmarks.points[:2])
    plane = Grid.centred(grid.size, grid.spacing, phantom.plane("sagittal").centre, grid.direction)
    simulated, model = phantom.cine(times, breathing(times), plane), true_model(phantom)

    yield from frame_rows("A phantom's 4D model", simulated, model, marks, [phantom.tumour])
    yield from frame_rows("A real pair model", *real_pair())
    for name, cine in cines.items():
        grid = cine.grids[0]
        spread = np.random.default_rng(0).uniform(-0.2, 0.2, (3, 2)) * grid.extent[:2]
        points = Landmarks(("a", "b", "c"), grid.centre + spread @ grid.direction[:, :2].T)
        yield from frame_rows(f"No model, `{name.removesuffix('.seq.nrrd')}`", cine, None, points, [])
    yield from dense_rows(simulated, model, phantom.tumour.centroid)
    yield from long_cine_rows(simulated, model, marks)
    for command in (["--help"], ["info", DATA / "liver-mri/subject18/exhale.nrrd"]):
        yield Row(f"`motionmodel {command[0]}`", min(measured(*command)[0] for _ in range(3)), "s", at_most=1)
