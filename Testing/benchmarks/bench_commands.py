"""Each command, with its start-up and as a Python call

Seconds on the clock. The command runs in a process of its own. The call comes after it, in a process that has imported
the library, and reads and writes the same files. Small inputs are simulated (6 mm voxels, 40 frames); the others are
real.
"""

import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from motionmodel.io.summary import summarise
from motionmodel.phantom import Phantom, breathing
from motionmodel.phantom.acquisition import Protocol
from motionmodel.workflows import (
    Annotations,
    ExportRequest,
    FitRequest,
    ForecastRequest,
    TrackRequest,
    export,
    fit,
    forecast,
    track,
)
from motionmodel.workflows.reconstructing import Outputs, reconstruct_files
from motionmodel.workflows.registering import register_files
from motionmodel.workflows.reporting import CaseFiles, report_files
from motionmodel.workflows.simulated_slices import SliceScan
from motionmodel.workflows.simulating import simulate
from Testing.benchmarks.commands import measured
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

SIMULATE = "simulate --voxel 6 --pixel 4 --duration 8 --phases 4 --positions 3 --frames 60 --layout nrrd"


def _simulate(out):
    patient, times = Phantom(0, spacing_mm=6), np.arange(40) / 5
    protocol = Protocol(plane="sagittal", positions=3, frames=60, interval_s=0.2, pixel_mm=4, thickness_mm=6)
    scan = SliceScan(protocol, breathing(protocol.times_s), "nrrd")
    simulate(out, patient, times, breathing(times), [patient.plane("sagittal", 4, 6)], phases=4, scan=scan)


def _jobs():
    """Each one's input, command, output and call. Later jobs read the outputs of earlier ones."""
    small, liver = Path("simulated"), DATA.resolve() / "liver-mri/subject18"
    cine, trace = DATA.resolve() / "liver-cine/varying-depth", DATA.resolve() / "traces/tumour/lark-1.txt"
    phases, breaths = small / "4d.seq.nrrd", small / "breathing.csv"
    pair, real_pair = [small / "exhale.nrrd", small / "inhale.nrrd"], [liver / "exhale.nrrd", liver / "inhale1.nrrd"]
    drawn = Annotations(small / "landmarks.mrk.json", small / "tumour.seg.nrrd")
    marks = ["--model", "model", "--landmarks", drawn.landmarks, "--roi", drawn.roi]
    ahead = ["--horizon", 400]

    yield "small", SIMULATE.split(), "simulated", _simulate
    yield "a small 4D image", ["info", phases], None, lambda _: summarise(phases)
    yield "498 DICOM files", ["info", cine], None, lambda _: summarise(cine)
    yield "a small pair", ["register", *pair], "field.nrrd", lambda out: register_files(*pair, out)
    yield "a real pair", ["register", *real_pair], "real.nrrd", lambda out: register_files(*real_pair, out)
    yield "one real volume", ["fit", real_pair[0]], "generic", lambda out: fit(FitRequest(tuple(real_pair[:1]), out))
    yield "a small pair", ["fit", *pair], "model", lambda out: fit(FitRequest(tuple(pair), out))
    yield (
        "small, with a model",
        ["track", small / "cine.seq.nrrd", *marks, *ahead],
        "result",
        lambda out: track(TrackRequest(small / "cine.seq.nrrd", out, (400,), model=Path("model"), annotations=drawn)),
    )
    yield "498 DICOM frames", ["track", cine, *ahead], "real", lambda out: track(TrackRequest(cine, out, (400,)))
    yield (
        "40 rows",
        ["forecast", breaths, *ahead],
        "short.csv",
        lambda out: forecast(ForecastRequest(breaths, out, (400,))),
    )
    yield (
        "a real trace",
        ["forecast", trace, *ahead],
        "long.csv",
        lambda out: forecast(ForecastRequest(trace, out, (400,))),
    )
    yield "two small frames", ["export", "result"], "images", lambda out: export(ExportRequest(Path("result"), out))
    yield "two real frames", ["export", "real"], "frames", lambda out: export(ExportRequest(Path("real"), out))
    yield "small", ["report", "result"], "small.html", lambda out: report_files(CaseFiles(Path("result")), out)
    yield "498 frames", ["report", "real"], "real.html", lambda out: report_files(CaseFiles(Path("real")), out)
    yield (
        "3 × 60 small frames",
        ["reconstruct", small / "slices"],
        "sorted.seq.nrrd",
        lambda out: reconstruct_files(small / "slices", Outputs(out)),
    )


def run():
    jobs = list(_jobs())
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for what, arguments, out, call in jobs:
            seconds, memory = measured(*arguments, *(["--out", out] if out else []))
            yield Row(f"`{arguments[0]}`, {what} ({1024 * memory:.0f} MB)", seconds, "s")
            started = time.perf_counter()
            call(Path(f"python-{out}"))
            yield Row("  from Python", time.perf_counter() - started, "s")
