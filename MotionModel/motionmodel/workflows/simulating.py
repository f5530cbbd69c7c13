"""A whole simulated study on disk: planning images, a cine, and the truth."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.io.annotations import read_landmarks, read_rois, write_landmarks, write_rois
from motionmodel.io.atomic import atomic_folder
from motionmodel.io.images import Overrides, read_volume, require_geometry, write_series, write_volume
from motionmodel.io.limits import check_limit
from motionmodel.io.tables import read_trace, write_table
from motionmodel.io.transforms import write_setup
from motionmodel.phantom import EXHALE, INHALE, Breath, Patient, Phantom, animate, breathing, recorded_breathing
from motionmodel.phantom.acquisition import Protocol
from motionmodel.progress import Progress, silent
from motionmodel.workflows.simulate_request import SimulateRequest as SimulateRequest
from motionmodel.workflows.simulated_slices import LAYOUTS, SliceScan

_MOST_PIXELS = 1_000_000_000
_MOST_TUMOUR_POINTS = 2000


@dataclass(frozen=True)
class SimulateResult:
    """How many ``frames`` the cine has. A multi-slice acquisition has ``slice_frames``, in the folder ``slices``."""

    frames: int
    slices: Path | None
    slice_frames: int


def simulate(request: SimulateRequest, progress: Progress = silent) -> SimulateResult:
    """Write a patient's planning images, and a cine with its truth.

    The cine may have another set-up or contrast. A multi-slice acquisition has those of the planning images.
    """
    times_s = np.arange(max(round(request.duration_s * request.rate_hz), 1)) / request.rate_hz
    breathe, phases, noise = _breathing(request), request.phases, request.noise
    breaths, scan = breathe(times_s, depth=request.depth), _slice_scan(request, breathe)
    patient, scanned = _patients(request, progress)
    is_ultrasound = (request.cine_contrast or request.contrast or "").lower() == "ultrasound"
    pixel_mm = request.pixel_mm or (1.0 if is_ultrasound else 2.0)
    planes = [patient.plane(name.lower(), pixel_mm, request.thickness_mm) for name in request.planes]
    for name, grids, count in (("The cine", planes, len(times_s)), ("The 4D image", [patient.grid], phases)):
        check_limit(name, count * max(math.prod(grid.size) for grid in grids), _MOST_PIXELS, "pixels")
    if scan is not None:
        check_limit(
            "The slices", sum(math.prod(grid.size) for grid in scan.protocol.grids(patient)), _MOST_PIXELS, "pixels"
        )
    inputs = (request.volume, request.landmarks, request.roi, request.trace)
    with atomic_folder(request.out, inputs, ("cine.seq.nrrd", "exhale.nrrd", "truth.csv"), request.overwrite) as folder:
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
    if scan is None:
        return SimulateResult(len(times_s), None, 0)
    return SimulateResult(len(times_s), Path(request.out, "slices"), len(scan.breaths))


def _breathing(request: SimulateRequest) -> Callable[..., Sequence[Breath]]:
    """A function from times to the breath at each."""
    if request.trace:
        recording = read_trace(request.trace, request.time_unit, request.interval_s)
        # Further columns are rotations or other markers, in other units.
        times_s, values, drift = recording.times_s, recording.values[:, :3], request.drift_mm_per_min
        return partial(recorded_breathing, trace_times_s=times_s, trace=values, drift_mm_per_min=drift)
    shared = ("seed", "period_s", "drift_mm_per_min", "deep_breaths_s", "holds_s", "coughs_s")
    irregularity = 1.0 if request.irregularity is None else request.irregularity
    return partial(breathing, irregularity=irregularity, **{name: getattr(request, name) for name in shared})


def _slice_scan(request: SimulateRequest, breathe: Callable[..., Sequence[Breath]]) -> SliceScan | None:
    if not request.positions:
        return None
    protocol = Protocol(
        plane=request.planes[0].lower(),
        positions=request.positions,
        frames=request.frames or Protocol.frames,
        interval_s=1 / request.rate_hz,
        pixel_mm=request.pixel_mm or Protocol.pixel_mm,
        thickness_mm=request.thickness_mm,
        interleaved=request.interleaved,
        navigator=request.navigator and request.navigator.lower(),
        unequal=request.unequal,
        missing=request.missing,
        pause_s=request.pause_s or 0.0,
    )
    return SliceScan(protocol, breathe(protocol.times_s), (request.layout or LAYOUTS[0]).lower())


def _patients(request: SimulateRequest, progress: Progress) -> tuple[Patient, Patient]:
    """The patient at planning, and in the cine."""
    planned: Patient
    if request.volume:
        image = read_volume(request.volume, Overrides(series=request.series), progress)
        require_geometry(image)
        tumours = read_rois(request.roi) if request.roi else [None]
        if len(tumours) > 1:
            raise InputError(f"{request.roi} holds {len(tumours)} regions.", "give a file with only the tumour")
        planned = scanned = animate(
            image,
            request.seed,
            tumour=tumours[0],
            landmarks=read_landmarks(request.landmarks) if request.landmarks else None,
            amplitude_mm=request.amplitude_mm,
            wall_mm=request.wall_mm,
            spacing_mm=request.voxel_mm,
        )
    else:
        contrast, site = request.contrast or "mri", (request.tumour_site or "liver").lower()
        amplitude_mm, voxel_mm = request.amplitude_mm, request.voxel_mm or 3.0
        planned, scanned = (
            Phantom(request.seed, name.lower(), tumour_site=site, amplitude_mm=amplitude_mm, spacing_mm=voxel_mm)
            for name in (contrast, request.cine_contrast or contrast)
        )
    return planned, scanned.with_setup(request.shift_mm, request.turn_degrees)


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
