"""A whole simulated study on disk: planning images, a cine, and the truth."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, fields, replace
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid
from motionmodel.io.annotations import write_landmarks, write_rois
from motionmodel.io.atomic import Inputs, atomic_folder
from motionmodel.io.images import write_series, write_volume
from motionmodel.io.limits import check_limit
from motionmodel.io.tables import write_table
from motionmodel.io.transforms import write_setup
from motionmodel.phantom.breaths import EXHALE, INHALE, Breath
from motionmodel.phantom.patient import CINE_NOISE, Patient
from motionmodel.progress import Progress, silent
from motionmodel.workflows.simulated_slices import SliceScan

_MOST_PIXELS = 1_000_000_000
_MOST_TUMOUR_POINTS = 2000


def simulate(
    out: Path | str,
    patient: Patient,
    times_s: np.ndarray,
    breaths: Sequence[Breath],
    planes: Sequence[Grid],
    *,
    today: Patient | None = None,
    phases: int = 10,
    noise: float = CINE_NOISE,
    scan: SliceScan | None = None,
    inputs: Inputs = (),
    progress: Progress = silent,
) -> None:
    """Write the planning images of ``patient`` into the folder ``out``, and a cine with its truth.

    The cine shows ``today``, if the patient has another set-up or contrast by then. It takes ``planes`` in turn.
    With no ``phases`` there is no 4D image. A multi-slice ``scan`` is of ``patient``, as the planning images are.
    ``inputs`` are files that must not be overwritten.
    """
    if phases < 0 or phases == 1:
        raise InputError(f"A 4D image cannot have {phases} phases. Give 2 or more, or 0 for none.")
    for name, grids, count in (("The cine", planes, len(times_s)), ("The 4D image", [patient.grid], phases)):
        check_limit(name, count * max(math.prod(grid.size) for grid in grids), _MOST_PIXELS, "pixels")
    if scan is not None:
        check_limit(
            "The slices", sum(math.prod(grid.size) for grid in scan.protocol.grids(patient)), _MOST_PIXELS, "pixels"
        )
    scanned = today or patient
    with atomic_folder(out, inputs, ("cine.seq.nrrd", "exhale.nrrd", "truth.csv")) as folder:
        if scan is not None:
            scan.write(folder, patient, noise, progress)
        cine = scanned.cine(times_s, breaths, planes, noise, progress=progress)
        write_series(folder / ("cine" if len(cine.positions) > 1 else "cine.seq.nrrd"), cine, compress=False)
        header = ("frame", "time_s", "label", "l", "p", "s")
        times = (times_s - times_s[0]).round(6).tolist()
        write_table(folder / "truth.csv", header, _truth(scanned, times, breaths, progress))
        rows = ((time, *np.round(astuple(breath), 4)) for time, breath in zip(times, breaths, strict=True))
        write_table(folder / "breathing.csv", ("time_s", *(field.name for field in fields(Breath))), rows)

        write_volume(folder / "exhale.nrrd", patient.volume(EXHALE), compress=False)
        write_volume(folder / "inhale.nrrd", patient.volume(INHALE), compress=False)
        if phases:
            write_series(folder / "4d.seq.nrrd", patient.phases(phases, progress=progress), compress=False)
        landmarks = patient.landmarks
        write_landmarks(folder / "landmarks.mrk.json", landmarks)
        write_landmarks(
            folder / "landmarks-inhale.mrk.json", replace(landmarks, points=patient.move(landmarks.points, INHALE))
        )
        write_rois(folder / "tumour.seg.nrrd", [patient.tumour])
        if not np.allclose(scanned.setup, patient.setup):
            write_setup(folder / "setup.tfm", scanned.setup @ np.linalg.inv(patient.setup))
            write_volume(folder / "today.nrrd", scanned.volume(EXHALE), compress=False)


def _truth(
    patient: Patient, times_s: Sequence[float], breaths: Sequence[Breath], progress: Progress
) -> Iterator[tuple[object, ...]]:
    """A row for each landmark and for the tumour's centroid, in each frame."""
    tumour, count = patient.tumour.points(), len(patient.landmarks)
    some = np.random.default_rng(0).permutation(tumour)[:_MOST_TUMOUR_POINTS]
    points, centroid = np.concatenate([patient.landmarks.points, some]), tumour.mean(axis=0)
    labels = (*patient.landmarks.labels, patient.tumour.name)
    for frame, (time_s, breath) in enumerate(zip(times_s, breaths, strict=True)):
        progress("Writing the truth", frame / len(breaths))
        moved = patient.move(points, breath)
        positions = np.vstack([moved[:count], centroid + (moved[count:] - some).mean(axis=0)])
        for label, position in zip(labels, positions.round(4).tolist(), strict=True):
            yield frame, time_s, label, *position
