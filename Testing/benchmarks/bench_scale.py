"""A clinical 4D-CT and an hour of cine, through the command line

The patient is simulated. The CT is drawn at 3 mm and enlarged to 10 × 512×512×150, and the cine repeats one minute.
elastix registers one phase to exhale, without reading files or making a field, and its time is multiplied by nine.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from motionmodel.imaging import Frame, Grid, Series
from motionmodel.io.annotations import write_landmarks, write_rois
from motionmodel.io.images import read_series, write_series
from motionmodel.io.models import read_model
from motionmodel.methods.cine import estimator_for
from motionmodel.phantom import Phantom, breathing, cycle
from motionmodel.tracking.tracker import Tracker
from Testing.benchmarks.bench_register import enlarged
from Testing.benchmarks.commands import measured
from Testing.benchmarks.peers import elastix_transform
from Testing.benchmarks.rows import Row

MINUTE = np.arange(480) / 8


def write_inputs(folder):
    phantom = Phantom(0, "ct", amplitude_mm=20)
    grid = Grid.centred((512, 512, 150), (0.98, 0.98, 2.5), phantom.grid.centre)
    phases = [enlarged(phantom.volume(breath, grid.with_spacing(3)), grid) for breath in cycle(10)]
    write_series(folder / "4dct.seq.nrrd", Series(phases, phases_percent=10.0 * np.arange(10)), compress=False)
    minute = phantom.cine(MINUTE, breathing(MINUTE))
    write_series(folder / "hour.seq.nrrd", Series(minute.images * 60, np.arange(60 * len(MINUTE)) / 8), compress=False)
    write_landmarks(folder / "marks.mrk.json", phantom.landmarks)
    write_rois(folder / "tumour.seg.nrrd", [phantom.tumour])
    return minute


def elastix_seconds(folder):
    import itk

    itk.ParameterObject  # noqa: B018 - ITK loads its libraries on first use, which is not registration.
    phases = read_series(folder / "4dct.seq.nrrd").images
    started = time.perf_counter()
    elastix_transform(phases[5], phases[0])
    return (len(phases) - 1) * (time.perf_counter() - started)


def slowing(model, minute):
    """A frame's time in a tracker that has run for an hour, over that in a new one. They take turns."""
    old, new = (Tracker(estimator_for(minute, model), horizons_ms=[400]) for _ in range(2))
    taken = {old: [], new: []}
    for count in range(61 * len(minute)):
        frame = Frame(minute.images[count % len(minute)], count / 8)
        for tracker in (old,) if count < 60 * len(minute) else (old, new)[:: (-1) ** count]:
            started = time.perf_counter()
            tracker.update(frame)
            taken[tracker].append(time.perf_counter() - started)
    return np.median(taken[old][-len(minute) :]) / np.median(taken[new])


def run():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        minute = write_inputs(folder)
        seconds, memory = measured("fit", folder / "4dct.seq.nrrd", "--out", folder / "model")
        yield Row("`fit`: time", seconds, "s", at_most=60)
        yield Row("`fit`: peak memory", memory, "GB", at_most=8)
        peer = elastix_seconds(folder)
        yield Row(f"elastix, phase by phase: its time ({peer:.0f} s) over `fit`'s", peer / seconds, "×", at_least=10)

        given = ["--model", folder / "model", "--landmarks", folder / "marks.mrk.json", "--horizon", 400]
        given += ["--roi", folder / "tumour.seg.nrrd", "--drawn-on-phase", 5]
        seconds, memory = measured("track", folder / "hour.seq.nrrd", *given, "--out", folder / "hour")
        yield Row(f"`track` on the hour ({seconds:.0f} s): peak memory", memory, "GB", at_most=8)
        ratio = slowing(read_model(folder / "model"), minute)
        yield Row("A frame's time after an hour, over that of a new tracker taking turns with it", ratio, at_most=1.1)
        seconds, memory = measured(
            "report", folder / "hour", "--phases", folder / "4dct.seq.nrrd", "--out", folder / "report.html"
        )
        yield Row(f"`report` on both ({seconds:.0f} s): peak memory", memory, "GB", at_most=8)
