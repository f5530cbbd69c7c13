"""4D reconstruction

Sorting is scored on real anatomy moved by real traces, with simulated motion and noise, and on two real planes.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from motionmodel.imaging import Grid, Series, Volume
from motionmodel.io.images import read_volume
from motionmodel.io.tables import read_trace
from motionmodel.phantom import animate, breathing, recorded_breathing
from motionmodel.phantom.acquisition import Protocol, acquire
from motionmodel.reconstruction import METHODS, find_breathing, reconstruct
from motionmodel.workflows.simulated_slices import write_acquisition
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA
from Testing.reconstruction.two_planes import pairing_errors_mm

PUBLISHED = ("graph", "manifold", "navigator")
USUAL = {"positions": 14, "frames": 90, "pixel_mm": 3.0, "thickness_mm": 4.0}
CASES = (
    ("sagittal", "liver-mri/subject18/exhale.nrrd", "lark-1", {}),
    ("sagittal, unequal, one missing", "static/abdomen-t2-1.nii.gz", "lark-2", {"unequal": True, "missing": (5,)}),
    ("sagittal, navigator", "liver-mri/subject23/exhale.nrrd", "lark-3", {"navigator": "sagittal", "frames": 45}),
    ("coronal", "static/abdomen-t2-2.nii.gz", "lark-4", {"plane": "coronal"}),
    ("axial", "static/abdomen-t2-4.nii.gz", "lark-5", {"plane": "axial"}),
    ("sagittal, with pauses", "static/abdomen-t2-5.nii.gz", "sabr-1", {"pause_s": 2.0}),
    ("sagittal, interleaved", "static/abdomen-t2-6.nii.gz", "sabr-2", {"interleaved": True, "frames": 60}),
    ("sagittal, very irregular", "static/abdomen-t2-3.nii.gz", "sabr-3", {}),
)
NOISE = 0.04


def scored(seed, anatomy, trace, changes):
    """Each method's (mismatch in mm, span), and the default's share of synthetic slices."""
    protocol, recording = Protocol(**USUAL | changes), read_trace(DATA / "traces" / "tumour" / f"{trace}.txt")
    breaths = recorded_breathing(protocol.times_s, recording.times_s, recording.values[:, :3])
    scan = acquire(animate(read_volume(DATA / anatomy), seed), protocol, breaths, NOISE)
    found = find_breathing(scan.series)
    results = {name: reconstruct(found, name) for name in METHODS if name != "navigator" or protocol.navigator}
    scores = {name: scan.score(result.position_numbers, result.sorting.frames) for name, result in results.items()}
    return scores, results["joint"].sorting.synthetic.mean()


def accuracy():
    cases, synthetic = zip(*(scored(seed, *case[1:]) for seed, case in enumerate(CASES)), strict=True)
    best = [min(scores[name][0] for name in PUBLISHED if name in scores) for scores in cases]
    for (title, *_), scores, rival in zip(CASES, cases, best, strict=True):
        yield Row(f"joint, {title} (best published: {rival:.2f} mm)", scores["joint"][0], "mm")
    for name in METHODS:
        mismatch, span = np.mean([scores[name] for scores in cases if name in scores], axis=0)
        which = "the navigator case" if name == "navigator" else f"{len(cases)} cases"
        target = 0.8 if name == "joint" else None
        yield Row(f"{name}, mean of {which} (span {span:.0%})", mismatch, "mm", at_most=target)
    own = np.array([scores["joint"] for scores in cases])
    yield Row("joint, over the best published sorter of each case", own[:, 0].mean() / np.mean(best), at_most=0.7)
    yield Row("joint, least span of a typical position's range", 100 * own[:, 1].min(), "%", at_least=80)
    yield Row("joint, synthetic slices, each scored as its unmoved frame", 100 * np.mean(synthetic), "%")


def large_scan(positions, frames=150):
    """176×176 frames of real anatomy, stretched towards the feet. The full simulation would take minutes."""
    volume, rng = read_volume(DATA / "static" / "abdomen-t2-1.nii.gz"), np.random.default_rng(0)
    axes = [[0, 0, -1], [1, 0, 0], [0, -1, 0]]
    slab = volume.resampled(Grid.centred((176, 176, positions), (1.7, 1.7, 3.5), volume.grid.centre - (50, 0, 0), axes))
    times, rows, images = np.arange(positions * frames) / 6, np.arange(176), []
    grids = [slab.grid.cropped((0, 0, place), (176, 176, 1)) for place in range(positions)]
    for index, breath in enumerate(breathing(times)):
        source = (rows - 9 * breath.depth * np.sin(np.pi * rows / 176)).clip(0, 174.99)
        low, share, plane = source.astype(int), source[:, None] % 1, slab.data[index // frames]
        pixels = plane[low] * (1 - share) + plane[low + 1] * share + 25 * rng.standard_normal(plane.shape, np.float32)
        images.append(Volume(np.abs(pixels).astype(np.int16)[None], grids[index // frames]))
    return Series(images, times)


def cost(positions):
    """Wall seconds, processor seconds and peak GB of the whole command, from DICOM files to a sequence."""
    with tempfile.TemporaryDirectory() as folder:
        write_acquisition(Path(folder, "in"), large_scan(positions), "dicom")
        command = [sys.executable, "-m", "motionmodel", "reconstruct", "in", "--out", "4d.seq.nrrd"]
        # A child starts with its parent's peak memory, so a small process in between does the measuring.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
            "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
        )
        start = time.perf_counter()
        cpu_s, peak = map(float, subprocess.check_output([sys.executable, "-c", measure, *command], cwd=folder).split())
        return time.perf_counter() - start, cpu_s, peak / (1e9 if sys.platform == "darwin" else 1e6)


def run():
    yield from accuracy()
    errors = pairing_errors_mm(DATA, [name for name in METHODS if name != "navigator"])
    for name, error in errors.items():
        target = errors["phase"] if name == "joint" else None
        yield Row(f"{name}, real planes: dome heights of paired frames differ by", error, "mm", at_most=target)
    small, large = cost(4), cost(40)
    yield Row("40 positions × 150 frames of 176×176, from DICOM", large[0], "s", at_most=60)
    yield Row("the same, processor time", large[1], "s")
    yield Row("the same, peak memory", large[2], "GB", at_most=4)
    yield Row("processor time, over that of 4 positions", large[1] / small[1], "×", at_most=10)
    yield Row("peak memory, over that of 4 positions", large[2] / small[2], "×", at_most=10)
