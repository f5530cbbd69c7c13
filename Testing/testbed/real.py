"""Runs on real images, whose truth people marked."""

import csv
from functools import cache
from itertools import product

import numpy as np

import motionmodel as mm
from Testing.real_data import DATA
from Testing.testbed.imaging import pixel_centres
from Testing.testbed.runs import Run, after_first, fitted_once, no_model

LANDMARK_ALLOWANCE_MM = 1.5
EXHALE, INHALE = 6, 1
"""Phases of ``thorax-4dct``, in tenths of its cycle."""
_PHASE_S = 0.4


def _table(folder, column):
    """Labels, and their points (n, 3) for each value of ``column``."""
    with (DATA / folder / "truth.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    labels = tuple(dict.fromkeys(row["label"] for row in rows))
    points = {(int(row[column]), row["label"]): [float(row[f"{axis}_mm"]) for axis in "lps"] for row in rows}
    return labels, {key: np.array([points[key, label] for label in labels]) for key in {key for key, _ in points}}


def trackrad_runs():
    cine = mm.read_series(DATA / "trackrad/A_005")
    labels = mm.read_series(DATA / "trackrad/A_005/targets/A_005_labels.mha")
    masks, pixels = np.array([image.data[0] > 0 for image in labels.images]), pixel_centres(cine.grids[0])
    truth = after_first(np.array([[pixels[mask].mean(axis=0)] for mask in masks]))
    liver = mm.Roi("liver", mm.Volume(masks[:1].astype(np.uint8), cine.grids[0]))
    return [Run("trackrad/A_005", "none", cine, no_model, mm.Landmarks(), (liver,), truth, True, masks=masks)]


def thorax_runs():
    labels, points = _table("thorax-landmarks", "frame")
    marks, runs = mm.Landmarks(labels, points[0]), []
    for path in sorted((DATA / "thorax-landmarks").glob("plane*.seq.nrrd")):
        cine = mm.read_series(path)[: max(points) + 1]
        truth = after_first(np.array([points.get(frame, np.nan * points[0]) for frame in range(len(cine))]))
        name = f"thorax-landmarks/{path.name}"
        runs.append(Run(name, "none", cine, no_model, marks, (), truth, True, LANDMARK_ALLOWANCE_MM))
    return runs


@cache
def lung_phases():
    """``thorax-4dct``, its landmarks' labels, and their points (phases, n, 3)."""
    labels, points = _table("thorax-4dct-landmarks", "phase")
    return mm.read_series(DATA / "thorax-4dct"), labels, np.array([points[phase] for phase in sorted(points)])


def lung_runs():
    """The eight other phases in order from exhale, as a sagittal cine amid the right lung's landmarks."""
    phases, labels, points = lung_phases()
    shown = [phase for phase in (EXHALE + np.arange(1, len(phases))) % len(phases) if phase != INHALE]
    grid, marks = phases.grids[0], mm.Landmarks(labels, points[EXHALE])
    column = round(grid.to_index(np.median(marks.points[marks.points[:, 0] < 0], axis=0))[0])
    order = [1, 2, 0]
    plane = mm.Grid.build(
        (*grid.size[1:], 1), grid.spacing[order], grid.to_world((column, 0, 0)), grid.direction[:, order]
    )
    frames = [mm.Volume(phases[phase].data[None, :, :, column], plane, phases.source) for phase in shown]
    cine, runs = mm.Series(frames, _PHASE_S * np.arange(len(shown))), []
    for way, given in (("pair", (EXHALE, INHALE)), ("volume", (EXHALE,))):
        model = fitted_once(f"thorax-4dct-{way}", [mm.Series([phases[phase]]) for phase in given].copy)
        name = f"thorax-4dct-landmarks, {way}"
        runs.append(Run(name, way, cine, model, marks, (), points[shown], False, LANDMARK_ALLOWANCE_MM))
    return runs


def liver_runs():
    """One central slice of an inhale, with the exhale alone or paired with the other inhale."""
    runs = []
    for subject in sorted((DATA / "liver-mri").glob("subject*")):
        exhale, marks = mm.read_series(subject / "exhale.nrrd"), mm.read_landmarks(subject / "exhale.mrk.json")
        alone = fitted_once(f"{subject.name}-real-volume", [exhale].copy)
        for seen, unseen in (("inhale1", "inhale2"), ("inhale2", "inhale1")):
            pair = fitted_once(f"{subject.name}-real-{seen}", [exhale, mm.read_series(subject / f"{seen}.nrrd")].copy)
            truth = mm.read_landmarks(subject / f"{unseen}.mrk.json").points[None]
            for plane in ("sagittal", "coronal"):
                cine, name = mm.read_series(subject / f"{unseen}-{plane}.nrrd"), f"{subject.name} {unseen} {plane}"
                runs += [
                    Run(f"liver-mri/{name}, {way}", way, cine, model, marks, (), truth, False)
                    for way, model in (("pair", pair), ("volume", alone))
                ]
    return runs


def _liver_subjects():
    for subject in sorted((DATA / "liver-mri").glob("subject*")):
        yield (
            subject,
            {name: mm.read_landmarks(subject / f"{name}.mrk.json") for name in ("exhale", "inhale1", "inhale2")},
        )


def liver_runs_from_inhale():
    """The reference is one inhale, alone or paired with the exhale. The slice is of the other inhale, or the exhale."""
    runs = []
    for subject, marks in _liver_subjects():
        inhale, exhale = (mm.read_series(subject / f"{name}.nrrd") for name in ("inhale1", "exhale"))
        for way, given, shown in (("pair", [inhale, exhale], ["inhale2"]), ("volume", [inhale], ["inhale2", "exhale"])):
            model = fitted_once(f"{subject.name}-real-from-inhale-{way}", given.copy)
            for breath, plane in product(shown, ("sagittal", "coronal")):
                cine, name = mm.read_series(subject / f"{breath}-{plane}.nrrd"), f"{subject.name} {breath} {plane}"
                truth = marks[breath].points[None]
                runs.append(
                    Run(f"liver-mri/{name}, {way} from inhale", way, cine, model, marks["inhale1"], (), truth, False)
                )
    return runs


def liver_slice_runs():
    """No model: the exhale's central slice and then an inhale's."""
    runs = []
    for (subject, marks), breath, plane in product(_liver_subjects(), ("inhale1", "inhale2"), ("sagittal", "coronal")):
        frames = [mm.read_volume(subject / f"{name}-{plane}.nrrd") for name in ("exhale", breath)]
        truth = after_first(np.array([marks["exhale"].points, marks[breath].points]))
        cine, name = mm.Series(frames, np.array([0.0, 2.0])), f"liver-mri/{subject.name} {breath} {plane}, none"
        runs.append(Run(name, "none", cine, no_model, marks["exhale"], (), truth, True))
    return runs
