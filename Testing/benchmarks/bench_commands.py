"""Each command, with its start-up and as a Python call

Seconds on the clock. The command runs in a process of its own. The call comes after it, in a process that has imported
the library, and reads and writes the same files. Small inputs are simulated (6 mm voxels, 40 frames); the others are
real.
"""

import tempfile
import time
from contextlib import chdir
from pathlib import Path

from motionmodel import workflows as w
from Testing.benchmarks.commands import measured
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

SIMULATE = "simulate --voxel 6 --pixel 4 --duration 8 --phases 4 --positions 3 --frames 60 --layout nrrd"


def _simulate(out):
    w.simulate(
        w.SimulateRequest(out, voxel_mm=6, pixel_mm=4, duration_s=8, phases=4, positions=3, frames=60, layout="nrrd")
    )


def _jobs():
    """Each one's input, command, output and call. Later jobs read the outputs of earlier ones."""
    small, liver = Path("simulated"), DATA.resolve() / "liver-mri/subject18"
    cine, trace = DATA.resolve() / "liver-cine/varying-depth", DATA.resolve() / "traces/tumour/lark-1.txt"
    phases, breaths = small / "4d.seq.nrrd", small / "breathing.csv"
    pair, real_pair = [small / "exhale.nrrd", small / "inhale.nrrd"], [liver / "exhale.nrrd", liver / "inhale1.nrrd"]
    drawn = w.Annotations(small / "landmarks.mrk.json", small / "tumour.seg.nrrd")
    marks = ["--model", "model", "--landmarks", drawn.landmarks, "--roi", drawn.roi]
    ahead = ["--horizon", 400]

    yield "small", SIMULATE.split(), "simulated", _simulate
    yield "a small 4D image", ["info", phases], None, lambda _: w.info(w.InfoRequest(phases))
    yield "498 DICOM files", ["info", cine], None, lambda _: w.info(w.InfoRequest(cine))
    yield "a small pair", ["register", *pair], "field.nrrd", lambda out: w.register(w.RegisterRequest(*pair, out))
    yield (
        "a real pair",
        ["register", *real_pair],
        "real.nrrd",
        lambda out: w.register(w.RegisterRequest(*real_pair, out)),
    )
    yield (
        "one real volume",
        ["fit", real_pair[0]],
        "generic",
        lambda out: w.fit(w.FitRequest(tuple(real_pair[:1]), out)),
    )
    yield "a small pair", ["fit", *pair], "model", lambda out: w.fit(w.FitRequest(tuple(pair), out))
    yield (
        "small, with a model",
        ["track", small / "cine.seq.nrrd", *marks, *ahead],
        "result",
        lambda out: w.track(
            w.TrackRequest(small / "cine.seq.nrrd", out, (400,), model=Path("model"), annotations=drawn)
        ),
    )
    yield "498 DICOM frames", ["track", cine, *ahead], "real", lambda out: w.track(w.TrackRequest(cine, out, (400,)))
    yield (
        "40 rows",
        ["forecast", breaths, *ahead],
        "short.csv",
        lambda out: w.forecast(w.ForecastRequest(breaths, out, (400,))),
    )
    yield (
        "a real trace",
        ["forecast", trace, *ahead],
        "long.csv",
        lambda out: w.forecast(w.ForecastRequest(trace, out, (400,))),
    )
    yield "two small frames", ["export", "result"], "images", lambda out: w.export(w.ExportRequest(Path("result"), out))
    yield "two real frames", ["export", "real"], "frames", lambda out: w.export(w.ExportRequest(Path("real"), out))
    yield "small", ["report", "result"], "small.html", lambda out: w.report(w.ReportRequest(Path("result"), out))
    yield "498 frames", ["report", "real"], "real.html", lambda out: w.report(w.ReportRequest(Path("real"), out))
    yield (
        "3 × 60 small frames",
        ["reconstruct", small / "slices"],
        "sorted.seq.nrrd",
        lambda out: w.reconstruct(w.ReconstructRequest(small / "slices", out)),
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
