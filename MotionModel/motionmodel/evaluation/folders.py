"""Subjects on disk. docs/evaluation.md describes the layouts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.evaluation.cases import EvalCase, Instant, Planning, Slicing, first_plane, in_plane_case, scoring_grid
from motionmodel.evaluation.summary import IN_3D
from motionmodel.evaluation.truth_tables import read_truth
from motionmodel.evaluation.vessels import vessel_paths
from motionmodel.imaging import Grid, Landmarks, Roi, Series, Volume
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.io.annotations import read_landmarks, read_rois
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry
from motionmodel.io.subjects import subject_paths
from motionmodel.modelling.placement import read_placement
from motionmodel.registration import register

_ROLES = {
    "marks": r"\.(mrk\.json|fcsv|json|csv|tsv|txt)",
    "roi": r"\.seg\.(nrrd|nii|nii\.gz|dcm)",
    "transform": r"\.(tfm|h5|dcm)",
    "image": r"(\.seq)?(\.(nrrd|nhdr|mha|mhd|nii|nii\.gz|dcm))?",
}


@dataclass(frozen=True)
class Reading:
    """How subjects are read: ``model_from`` is a key of ``EVIDENCE``, and cines end at ``duration_s``."""

    overrides: Overrides = NO_OVERRIDES
    model_from: str | None = None
    duration_s: float | None = None
    device: str | None = None


class _Files:
    """A subject's files by their names without suffix, in any letter case."""

    def __init__(self, path: Path) -> None:
        self.path, self._entries = path, sorted(path.iterdir()) if path.is_dir() else []

    def named(self, pattern: str, role: str = "image") -> dict[str, Path]:
        found: dict[str, Path] = {}
        for entry in self._entries:
            if match := re.fullmatch(f"({pattern}){_ROLES[role]}", entry.name.lower()):
                if match[1] in found:
                    raise InputError(f"{self.path} holds both {found[match[1]].name} and {entry.name}.", "keep one")
                found[match[1]] = entry
        return found

    def one(self, pattern: str, role: str = "image") -> Path | None:
        return next(iter(self.named(pattern, role).values()), None)

    @property
    def is_study(self) -> bool:
        with_cine = self.one("truth", "marks") or len(self._entries) == 1
        return bool(self.one("exhale") or (self.one("cine") and with_cine))


def _read(path: Path, called: str, overrides: Overrides = NO_OVERRIDES, oriented: bool = True) -> Series:
    """The images under a name that a report may print, since their file's may be a patient's."""
    series = read_series(path, overrides)
    require_geometry(series, oriented)
    return replace(series, images=[replace(one, source=replace(one.source, name=called)) for one in series.images])


def _volume(path: Path, called: str) -> Volume:
    series = _read(path, called)
    if series.kind != "volume":
        raise InputError(f"{path} is not one 3D image.", "give a single volume under that name")
    return series.images[0]


class CineSubject:
    """A recorded cine, with whatever volumes and truth lie beside it."""

    def __init__(self, files: _Files, reading: Reading) -> None:
        self._files, self._reading = files, reading
        exhale, path = files.one("exhale"), files.one("cine") or files.path
        cine = _read(path, "the cine", reading.overrides, exhale is not None)
        if cine.kind != "cine" or len(cine) < 2:
            raise InputError(f"{path} is not a cine.", "move it out of the subjects, or see docs/evaluation.md")
        if cine.times_s is None:
            raise InputError(f"{path} does not say when its frames were acquired.", give("interval_s", "the interval"))
        count = int(np.sum(cine.times_s < (reading.duration_s or np.inf)))
        self._cine = Series(cine.images[:count], cine.times_s[:count])
        truth, marks = files.one("truth", "marks"), files.one("landmarks|exhale", "marks")
        self._paths = {label: own[:count] for label, own in read_truth(truth, len(cine)).items()} if truth else {}
        self.truth = (
            "given with the subject" if truth else "vessels and edges followed automatically, by template matching"
        )
        self._exhale = _volume(exhale, "the exhale") if exhale else None
        self._drawn: dict[str, np.ndarray] = {}
        if marks:
            landmarks = read_landmarks(marks)
            self._drawn = dict(zip(landmarks.labels, landmarks.points, strict=True))
        roi = files.one("tumour|tumor|exhale", "roi")
        self._rois = read_rois(roi) if roi else []
        self._drawn |= {roi.name: roi.centroid for roi in self._rois}
        if truth and self._drawn and not self._drawn.keys() & self._paths.keys():
            raise InputError(f"{truth} names none of the landmarks in {marks or roi}.", "use the same labels in both")

    def cases(self, view: Slicing, task: str) -> list[EvalCase]:
        if view.shift_mm:
            raise InputError("A recorded cine cannot be taken again in another place.")
        frames = [n for n, image in enumerate(self._cine.images) if not view.planes or image.grid.plane in view.planes]
        if set(view.planes) - {grid.plane for grid in self._cine.grids}:
            raise InputError(f"The cine is not {' and '.join(view.planes)}.")
        assert self._cine.times_s is not None
        cine = Series([self._cine.images[n] for n in frames], self._cine.times_s[frames])
        paths = {label: own[frames] for label, own in self._paths.items()}
        return [self._in_3d(cine, paths) if task == IN_3D else self._in_plane(cine, paths)]

    def _in_plane(self, cine: Series, paths: dict[str, np.ndarray]) -> EvalCase:
        if not paths:
            cine = first_plane(cine)
            found = vessel_paths(cine)
            return in_plane_case(cine, [f"feature-{n + 1}" for n in range(found.shape[1])], found)
        for label, point in self._drawn.items():
            if self._exhale is None and label in paths and np.isnan(paths[label][0]).any():
                paths[label][0] = point
        return in_plane_case(cine, list(paths), np.stack(list(paths.values()), axis=1))

    @cached_property
    def _planning(self) -> tuple[Planning, np.ndarray | None]:
        assert self._exhale is not None
        files, device = self._files, self._reading.device
        found = {"4d": files.one("4d"), "pair": files.one("inhale")}
        others = {kind: partial(_read, path, "the planning image") for kind, path in found.items() if path}
        planning = Planning(self._exhale, others, self._reading.model_from, device)
        setup = files.one("setup", "transform") or files.one("today")
        return planning, read_placement(planning.model(), setup, self._cine.source, device) if setup else None

    def _in_3d(self, cine: Series, paths: dict[str, np.ndarray]) -> EvalCase:
        labels = tuple(label for label in self._drawn if label in paths)
        if self._exhale is None or not labels:
            raise InputError("3D motion needs an exhale volume, landmarks drawn on it, and their truth.csv.")
        landmarks = Landmarks(labels, np.array([self._drawn[label] for label in labels]))
        return EvalCase(cine, landmarks, np.stack([paths[label] for label in labels], axis=1), *self._planning)


class _Breath:
    """One marked volume other than the exhale, and the slices taken of it."""

    def __init__(self, files: _Files, name: str, path: Path, drawn: Landmarks) -> None:
        self.volume, marks = _volume(path, "an inhale"), files.one(re.escape(name), "marks")
        self.positions = None
        if marks:
            own = read_landmarks(marks)
            if not set(own.labels) & set(drawn.labels):
                raise InputError(f"{marks} names none of the exhale's landmarks.", "use the same labels in both")
            points = dict(zip(own.labels, own.points, strict=True))
            self.positions = np.array([points.get(label, np.full(3, np.nan)) for label in drawn.labels])
        roi = files.one(re.escape(name), "roi")
        self.rois = read_rois(roi) if roi else []
        slices = {plane: files.one(f"{re.escape(name)}-{plane}") for plane in PLANE_AXES}
        self._slices = {plane: _read(file, "the slice").images[0] for plane, file in slices.items() if file}

    def slice(self, name: str, view: Slicing) -> Volume:
        """The given slice, or else one cut from the volume: through its middle, unless it is shifted."""
        given, box = self._slices.get(name), self.volume.grid
        if given and not view.shift_mm:
            return given
        axes = np.array(PLANE_AXES[name], float).T
        size = np.ptp(box.corners @ axes, axis=0)[:2] // box.spacing.min() + 1
        plane = given.grid if given else Grid.centred((*size, 1), (*[box.spacing.min()] * 2, 5.0), box.centre, axes)
        imaged = view.imaged(plane)
        return Volume(self.volume.sample(imaged.points()), imaged if view.reported else plane, self.volume.source)


class VolumesSubject:
    """An exhale and inhales with matching landmarks. Each inhale is found from one slice, by a model of another."""

    truth = "landmarks given on each volume; the true field is our own registration of the whole volumes"

    def __init__(self, files: _Files, exhale: Path, reading: Reading) -> None:
        marks, inhales = files.one("exhale|landmarks", "marks"), files.named(r"inhale[-_ ]?\d*")
        self._exhale, self._device = _volume(exhale, "the exhale"), reading.device
        self._landmarks = read_landmarks(marks) if marks else Landmarks()
        self._breaths = [_Breath(files, name, path, self._landmarks) for name, path in inhales.items() if marks]
        if all(breath.positions is None for breath in self._breaths):
            raise InputError(
                f"{files.path} has no cine, and no inhale to score.",
                "add a cine, or exhale.mrk.json and inhale1.nrrd with inhale1.mrk.json",
            )
        roi = files.one("exhale|tumour|tumor", "roi")
        self._roi = read_rois(roi)[0] if roi else None
        self._plannings = []
        for seen in self._breaths[1:] + self._breaths[:1]:
            others = {"pair": partial(Series, [seen.volume])} if len(self._breaths) > 1 else {}
            self._plannings.append(Planning(self._exhale, others, reading.model_from, reading.device))
        self._instants: dict[_Breath, Instant] = {}

    def _instant(self, breath: _Breath, _: int, tissue: np.ndarray) -> Instant:
        if breath not in self._instants:
            grid, field = scoring_grid(breath.volume.grid), register(self._exhale, breath.volume, device=self._device)
            same: list[Roi] = [roi for roi in breath.rois if self._roi and roi.name == self._roi.name]
            image = Volume(breath.volume.sample(grid.points()), grid)
            self._instants[breath] = Instant(image, field.map(tissue), next(iter(same), None))
        return self._instants[breath]

    def cases(self, view: Slicing, task: str) -> list[EvalCase]:
        if task != IN_3D:
            raise InputError("In-plane tracking needs a cine, and there are only single slices.")
        cases = []
        for breath, planning in zip(self._breaths, self._plannings, strict=True):
            if breath.positions is not None:
                images = [breath.slice(name, view) for name in view.planes or ("sagittal",)]
                # Crossing slices of one breath come in turn, and only the last has a truth to be scored by.
                positions = np.full((len(images), *breath.positions.shape), np.nan)
                positions[-1] = breath.positions
                cine, truth = Series(images, 0.2 * np.arange(len(images))), partial(self._instant, breath)
                cases.append(EvalCase(cine, self._landmarks, positions, planning, None, self._roi, truth))
        return cases


def open_subject(path: Path, reading: Reading = Reading()) -> CineSubject | VolumesSubject:
    files = _Files(path)
    exhale = files.one("exhale")
    return VolumesSubject(files, exhale, reading) if exhale and not files.one("cine") else CineSubject(files, reading)


def find_subjects(given: Sequence[Path]) -> list[Path]:
    """As for training, except that one folder with a subject's own files in it is that subject."""
    paths = list(given) if len(given) == 1 and _Files(given[0]).is_study else subject_paths(given)
    resolved = [path.resolve() for path in paths]
    for path in paths:
        if resolved.count(path.resolve()) > 1:
            raise InputError(f"{path} is given twice, and would count as two subjects.", "give it once")
    return paths
