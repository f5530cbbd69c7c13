"""Finding the subjects to train on, preparing each once, and splitting them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, run
from motionmodel.imaging import BackwardField, Grid, Series
from motionmodel.io.folders import SeveralSeriesError, files_below
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry
from motionmodel.io.subjects import subject_paths
from motionmodel.modelling.fitting import find_exhale
from motionmodel.phantom import Breath, Phantom, cycle
from motionmodel.progress import Progress, part_of, silent
from motionmodel.registration import register_phases
from motionmodel.training.subjects import (
    FIELD_SPACING_MM,
    CachedSubject,
    is_cached,
    open_subject,
    store_cine,
    store_volumes,
)

FIRST_PHANTOM = 1000
"""Training phantoms have seeds from here on, so those of tests, lessons and demonstrations are unseen."""

_CACHE_VERSION = 1
_PHANTOM_PHASES = 8
_CONTRASTS = ("mri", "t1", "mri", "ct", "mri", "t1")
_VOLUMES_AT_ONCE = 10
_SEARCHED_FOR_EXHALE = 20
_LONGEST_GAP_S = 1.5
_WANTED = {"volumes": "a 4D image", "cine": "a cine"}
_FOUND = _WANTED | {"volume": "one volume", "multislice": "unsorted slices"}


def phantom_subject(number: int, contrast: str, cache: Path, atypical: bool = False) -> CachedSubject:
    """Training phantom ``number``, with its true motion. Two in three have random brightness for each tissue."""
    folder = cache / f"phantom-{_CACHE_VERSION}-{contrast}-{number}{'-atypical' * atypical}"
    if is_cached(folder):
        return open_subject(folder)
    seed, ultrasound = FIRST_PHANTOM + number, contrast == "ultrasound"
    rng = np.random.default_rng(seed)
    phantom = Phantom(
        seed,
        _CONTRASTS[number % len(_CONTRASTS)] if contrast == "mixed" else contrast,
        intensity_seed=seed if rng.random() < 2 / 3 else None,
        atypical=atypical,
    )
    grid = Grid.centred((84,) * 3, 3.0, phantom.tumour.centroid) if ultrasound else phantom.grid
    chest, coarse = rng.uniform(-0.8, 0.8), grid.with_spacing(FIELD_SPACING_MM)
    breaths = [Breath(breath.depth, breath.hysteresis, 0.0, chest) for breath in cycle(_PHANTOM_PHASES)]
    fields = (phantom.backward_field(breath, coarse) for breath in breaths)
    exhale = {_PHANTOM_PHASES // 2: phantom.image(grid, noise=0.0 if ultrasound else 0.01, seed=seed)}
    return store_volumes(folder, exhale, fields, len(breaths), ultrasound=ultrasound)


def phantom_subjects(
    count: int, contrast: str, cache: Path, progress: Progress = silent, atypical: bool = False
) -> list[CachedSubject]:
    subjects = []
    for number in range(count):
        progress("Simulating subjects", number / count)
        subjects.append(phantom_subject(number, contrast, cache, atypical))
    return subjects


def _registered(series: Series, exhale: int, device: str | None, progress: Progress) -> Iterator[BackwardField]:
    reference, grid = series.images[exhale], series.images[exhale].grid.with_spacing(FIELD_SPACING_MM)
    for first in range(0, len(series), _VOLUMES_AT_ONCE):
        numbers = range(first, min(first + _VOLUMES_AT_ONCE, len(series)))
        others = [series.images[number] for number in numbers if number != exhale]
        part = part_of(progress, "Registering", first // _VOLUMES_AT_ONCE, -(-len(series) // _VOLUMES_AT_ONCE))
        fields = iter(register_phases(reference, others, device=device, progress=part) if others else ())
        still = BackwardField(np.zeros((*grid.shape, 3), np.float32), grid)
        yield from (still if number == exhale else next(fields).inverse(grid) for number in numbers)


def series_subject(
    series: Series, folder: Path, ultrasound: bool = False, device: str | None = None, progress: Progress = silent
) -> CachedSubject:
    """Cache a cine, or a 4D image with the registration of every volume to end-exhale."""
    require_geometry(series, need_orientation=series.kind != "cine")
    if series.kind == "cine":
        return store_cine(folder, series)
    if any(not 0 < float(image.data.max()) - float(image.data.min()) < np.inf for image in series.images):
        raise InputError(f"{series.source.name} has a volume that is blank, or not all numbers.", "export it again")
    exhale = find_exhale(series.images[:_SEARCHED_FOR_EXHALE], device)
    timed = series.phases_percent is None and 0 < (series.interval_s or 0) <= _LONGEST_GAP_S and len(series) > 12
    volumes = {exhale: series.images[exhale]} | dict(enumerate(series.images))
    fields = _registered(series, exhale, device, progress)
    return store_volumes(folder, volumes, fields, len(series), series.times_s if timed else None, ultrasound)


def read_subject(path: Path, kinds: Sequence[str], overrides: Overrides = NO_OVERRIDES) -> Series:
    """The series of the first of ``kinds`` that a file or folder holds. Loose volumes on one grid are phases."""
    try:
        found = [read_series(path, overrides)]
    except SeveralSeriesError as several:
        found = [read_series(path, replace(overrides, series=c.name)) for c in several.choices]
        loose = [image for series in found if series.kind in ("volume", "volumes") for image in series.images]
        sequences = [series for series in found if series.kind == "volumes" and len(series) > 3]
        if not sequences and len(loose) > 1 and all(image.grid.matches(loose[0].grid) for image in loose):
            sequences = [Series(loose)]
        found = sequences + [series for series in found if series.kind == "cine" and len(series) > 1] or found
    for kind in kinds:
        fitting = [series for series in found if series.kind == kind and len(series) > 1]
        if len(fitting) > 1:
            raise InputError(f"{path} holds {_WANTED[kind]} more than once.", "give each a folder of its own")
        if fitting:
            return fitting[0]
    held = _FOUND[found[0].kind] if len(found[0]) > 1 else "one image"
    wanted = " or ".join(_WANTED[kind] for kind in kinds)
    remedies = [run("reconstruct", "sort them")] * (found[0].kind == "multislice")
    cause = f"{path} holds {held}, and this network learns from {wanted}."
    raise InputError(cause, *remedies, "move it out of the subjects")


def _key(path: Path, *choices: object) -> str:
    """Changes when the files do, and does not show their names."""
    files = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files_below(path)]
    return hashlib.sha256(repr((_CACHE_VERSION, files, choices)).encode()).hexdigest()[:20]


def file_subject(
    path: Path,
    kinds: Sequence[str],
    cache: Path,
    ultrasound: bool = False,
    overrides: Overrides = NO_OVERRIDES,
    device: str | None = None,
    progress: Progress = silent,
) -> CachedSubject:
    """The subject in a file or folder, which is prepared unless it is in ``cache`` already."""
    folder = cache / _key(path, kinds, ultrasound, overrides)
    if is_cached(folder):
        return open_subject(folder)
    return series_subject(read_subject(path, kinds, overrides), folder, ultrasound, device, progress)


def file_subjects(
    given: Sequence[Path],
    kinds: Sequence[str],
    cache: Path,
    ultrasound: bool = False,
    overrides: Overrides = NO_OVERRIDES,
    device: str | None = None,
    progress: Progress = silent,
) -> list[CachedSubject]:
    """The subjects among ``given``, which must be alike enough to train on together."""
    paths, subjects = subject_paths(given), []
    for number, path in enumerate(paths):
        part = part_of(progress, "Preparing subjects", number, len(paths))
        part("", 0.0)
        subjects.append(file_subject(path, kinds, cache, ultrasound, overrides, device, part))
        modalities = {subject.modality for subject in subjects} - {None}
        if "US" in modalities and len(modalities) > 1:
            mixed = " and ".join(sorted(map(str, modalities)))
            cause = f"{path} does not match the subjects before it: they mix {mixed}."
            raise InputError(cause, "train on ultrasound by itself")
    return subjects


def split(
    subjects: Sequence[CachedSubject], share: float, seed: int
) -> tuple[list[CachedSubject], list[CachedSubject]]:
    """Those to learn from and those held out, with no patient in both. A single subject is split in time."""
    if len(subjects) == 1:
        earlier, later = subjects[0].split(max(share, 0.25))
        if len(earlier.times) < 2:
            raise InputError("One subject with so few images leaves nothing to hold out.", "give more subjects")
        return [earlier], [later]
    # An anonymiser often gives everybody the same ID, which then says nothing.
    named = len({subject.patient for subject in subjects}) > 1
    groups: dict[object, list[CachedSubject]] = {}
    for number, subject in enumerate(subjects):
        groups.setdefault((named and subject.patient) or number, []).append(subject)
    patients = [list(groups.values())[number] for number in np.random.default_rng(seed).permutation(len(groups))]
    held = min(max(round(share * len(patients)), 1), len(patients) - 1)
    return [s for patient in patients[held:] for s in patient], [s for patient in patients[:held] for s in patient]
