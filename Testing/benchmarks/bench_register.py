"""Registration"""

import time
from itertools import pairwise

import numpy as np
import torch

from motionmodel.imaging import Grid, Volume, apply_affine
from motionmodel.io.annotations import read_landmarks
from motionmodel.io.images import read_volume
from motionmodel.phantom import EXHALE, INHALE, Phantom, cycle
from motionmodel.registration import SAME_PATIENT_SCORE, register, register_phases, register_rigid
from motionmodel.registration.filters import regrid
from Testing.benchmarks.peers import convex_adam, demons, elastix
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA


def liver_cases():
    """Each real exhale and inhale, with their landmarks."""
    for path in sorted((DATA / "liver-mri").glob("subject*/inhale?.nrrd")):
        pair = (path.with_stem("exhale"), path)
        yield *map(read_volume, pair), *(read_landmarks(one.with_suffix(".mrk.json")) for one in pair)


def scores(method, cases):
    """Mean liver error and outside error in mm, and seconds a pair."""
    results = []
    for exhale, inhale, before, after in cases:
        started = time.perf_counter()
        field = method(exhale, inhale)
        seconds = time.perf_counter() - started
        errors = np.linalg.norm(field.map(before.points) - after.points, axis=1)
        liver = np.char.startswith(before.labels, "liver")
        results.append((errors[liver].mean(), errors[~liver].mean(), seconds))
    return np.mean(results, axis=0)


def on_cpu(reference, other):
    return register(reference, other, device="cpu")


def liver_rows(peers):
    cases = list(liver_cases())
    liver, outside, seconds = scores(on_cpu, cases)
    yield Row("liver-mri: liver landmarks", liver, "mm", at_most=1.51)
    yield Row("liver-mri: outside landmarks", outside, "mm", at_most=1.9)
    yield Row("liver-mri: time a pair", seconds, "s")
    for name, peer in peers.items():
        its_liver, its_outside, its_seconds = scores(peer, cases)
        yield Row(f"{name}: liver landmarks", its_liver, "mm")
        yield Row(f"{name}: outside landmarks", its_outside, "mm")
        yield Row(f"{name}: its time over ours", its_seconds / seconds, "×", 3 if peer is convex_adam else None)


def clinical_ct_rows():
    """A simulated 4D-CT of clinical size. It is drawn at 3 mm and enlarged, which leaves the work the same."""
    phantom = Phantom(0, "ct", amplitude_mm=20)
    grid = Grid.centred((512, 512, 150), (0.98, 0.98, 2.5), phantom.grid.centre)
    breaths = np.roll(cycle(10), -5)
    reference, *others = (enlarged(phantom.volume(breath, grid.with_spacing(3)), grid) for breath in breaths)
    started = time.perf_counter()
    fields = register_phases(reference, others, "cpu")
    yield Row("Simulated 4D-CT, 512×512×150: all 10 phases", time.perf_counter() - started, "s", at_most=40)
    points = phantom.landmarks.points
    errors = [
        np.linalg.norm(field.map(points) - phantom.move(points, breath), axis=1).mean()
        for field, breath in zip(fields, breaths[1:], strict=True)
    ]
    yield Row("Simulated 4D-CT: landmarks in the worst phase", max(errors), "mm")


def setup_rows():
    """Simulated patients planned at exhale, and imaged today at inhale, 10 mm and 4° away."""
    planned = Phantom(2, "ct", amplitude_mm=20)
    breath, tumour = planned.forward_field(INHALE, planned.grid.with_spacing(5)), planned.tumour.centroid
    still = Volume(1 / (1 + (np.linalg.norm(breath.vectors, axis=-1) / 2) ** 2), breath.grid)
    for modality in ("ct", "mri"):
        today = Phantom(2, modality, amplitude_mm=20).with_setup((4, -6, 7), (2, -2, 3))
        matrix, score = register_rigid(planned.volume(), today.volume(INHALE), weights=still, device="cpu")
        miss = np.linalg.norm(apply_affine(matrix, tumour) - today.move(tumour, EXHALE))
        yield Row(f"Simulated set-up, CT to {modality.upper()}: error at the tumour", miss, "mm", at_most=1)
        yield Row(f"Simulated set-up, CT to {modality.upper()}: score", score, at_least=SAME_PATIENT_SCORE)
    people = [read_volume(path) for path in sorted((DATA / "static").glob("abdomen-t2-?.nii.gz"))]
    highest = max(register_rigid(*pair, device="cpu")[1] for pair in pairwise(people))
    yield Row("Real MRI of two different people: highest score", highest, at_most=SAME_PATIENT_SCORE)


def enlarged(volume, grid):
    return Volume(regrid(torch.from_numpy(volume.data).float(), volume.grid, grid).short().numpy(), grid)


def run():
    yield from liver_rows({"ConvexAdam": convex_adam, "Demons": demons, "elastix": elastix})
    yield from clinical_ct_rows()
    yield from setup_rows()
