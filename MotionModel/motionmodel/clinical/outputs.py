"""A report's tables, contours and images, as files for other programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motionmodel.clinical.assessment import Assessment, Doses
from motionmodel.clinical.colours import colours
from motionmodel.clinical.course import Course
from motionmodel.clinical.dose import dose_map
from motionmodel.clinical.gating import Gate
from motionmodel.clinical.report import Report
from motionmodel.errors import InputError
from motionmodel.imaging import Roi, Volume
from motionmodel.imaging.shapes import Shape, carried
from motionmodel.io.annotations import write_rois
from motionmodel.io.dicom.frames import source_of
from motionmodel.io.dicom.rt_series import DicomVolume, check_same_space, find_volumes
from motionmodel.io.dicom.rt_writing import write_derived, write_dose, write_registration, write_structures
from motionmodel.io.images import write_volume
from motionmodel.io.pages import Table
from motionmodel.io.tables import write_table
from motionmodel.progress import Progress, silent

_FIRST_SERIES_NUMBER = 9001
_MID_POSITION = "Mid-position"


class _Structure(NamedTuple):
    """A region with its DICOM type, and its red, green and blue from 0 to 255."""

    roi: Roi
    kind: str
    colour: tuple[int, ...]


def phase_contour_name(target: str, phase: int) -> str:
    return f"{target} phase {phase}"


def _structure(found: Assessment, roi: Roi, name: str | None = None) -> _Structure:
    """``roi`` with the type and the colour of the structure ``name``. DICOM has no ITV, and systems expect a CTV."""
    name = name or roi.name
    if name == found.target.name:
        kind = "CTV" if "ctv" in name.lower() else "GTV"
    elif name in (organ.name for organ in found.organs):
        kind = "ORGAN"
    else:
        kind = {"ITV": "CTV", "PTV": "PTV"}.get(name[:3], "")
    return _Structure(roi, kind, tuple(round(255 * part) for part in colours(found)[name]))


def _write_segments(path: Path, structures: Sequence[_Structure]) -> None:
    if structures:
        write_rois(path, [each.roi for each in structures], [each.colour for each in structures])


def _at_mid_position(report: Report) -> list[_Structure]:
    """The target and the organs as the mid-position image shows them, and the PTV around that target."""
    found = report.found
    if not (found.review and found.phases and found.phases.has_durations):
        return []
    dvf, own = found.phases.to_mid_position, found.review.motion
    solid = [roi for roi in found.case.organ_regions() if roi.name in colours(found) and not roi.mask.grid.is_slice]
    target, *organs = (carried(roi, dvf.map, dvf.unmap) for roi in (found.review.target, *solid))
    # Its centre follows the phases' contours, which may have been edited.
    shape = Shape.of(target)
    shape = shape.shifted(own.outline.centroid + own.mean_shift() - shape.centroid)
    moved = [
        _structure(found, replace(roi, name=f"{roi.name} mid-position"), roi.name)
        for roi in (shape.fine_roi(), *organs)
    ]
    return moved + [_structure(found, ptv.fine_roi()) for ptv in report.ptvs if ptv.name == f"PTV {_MID_POSITION}"]


def _write_tables(folder: Path, tables: Mapping[str, Table], doses: Doses | None) -> None:
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table.headings, table.rounded)
    if doses:
        curves = {
            f"{structure}, {delivery.lower()} (%)": curve
            for structure, own in (doses.structures | {name: [dvh] for name, dvh in doses.planned.items()}).items()
            for delivery, curve in zip(doses.deliveries, own, strict=False)
        }
        rows = np.column_stack([doses.levels_gy, *(curve.volume_at(doses.levels_gy) for curve in curves.values())])
        write_table(folder / "dvh.csv", ["Estimated dose (Gy)", *curves], rows.round(3).tolist())


def _write_beam_log(path: Path, found: Assessment, gate: Gate) -> None:
    """A row for each frame, as the machine would have logged it."""
    if found.motion is None or (times := found.motion.times_s) is None:
        return
    try:
        gating, signal = found.gating(gate), found.gater.signal(gate)
    except InputError:  # The report's flags say why.
        return
    motion = found.motion
    in_hold = found.holds.during_any if found.holds else np.zeros_like(motion.ok)
    states = np.column_stack([motion.ok, gate.admits(signal), gating.beam_on, in_hold]).astype(int).tolist()
    shifts = np.where(motion.ok[:, None], motion.measured.only(motion.shifts - gating.centre), np.nan)
    figures = np.column_stack([signal % 100 if gate.kind == "phase" else signal, shifts]).round(3) + 0.0
    cells = np.where(np.isnan(figures), np.array(None), figures).tolist()
    watched = "boundary_needed_mm" if gate.kind == "boundary" else f"{gate.kind}_percent"
    header = ("frame", "time_s", "ok", "gate_open", "beam_on", "in_hold", watched, "l_mm", "p_mm", "s_mm")
    write_table(path, header, ([n, time, *states[n], *cells[n]] for n, time in enumerate(times.round(6).tolist())))


@dataclass(frozen=True, eq=False)
class _DicomFolder:
    """``reference`` and ``phases`` are the series that the objects belong with, as far as they are there."""

    path: Path
    reference: DicomVolume
    phases: Sequence[DicomVolume | None]

    @classmethod
    def beside(cls, folder: Path, found: Assessment, dicom: Path, progress: Progress) -> _DicomFolder:
        case = found.case
        if case.model.reference.grid.is_slice or any(shape.is_flat for shape in found.volumes):
            raise InputError(
                "The target was followed in one plane only, so there is no volume for DICOM.",
                "leave the DICOM source out, or give a 3D contour with a 4D image, or with a volume and cines in two "
                "planes",
            )
        progress("Finding the source series", 0.0)
        first, *others = find_volumes(dicom, [case.model.reference, *(case.images.images if case.images else ())])
        if first is None:
            cause = f"{dicom} does not hold the model's reference image."
            raise InputError(cause, "give the series that it was fitted to")
        check_same_space(source_of(dicom, first.header), case.model.reference.source)
        (folder / "dicom").mkdir()
        return cls(folder / "dicom", first, others)

    @property
    def number(self) -> int:
        """The next series's."""
        return _FIRST_SERIES_NUMBER + len(list(self.path.iterdir()))

    def structures(self, name: str, structures: Sequence[_Structure], on: DicomVolume | None = None) -> None:
        if structures:
            typed, own = [each[:2] for each in structures], [each.colour for each in structures]
            write_structures(self.path / f"{name}.dcm", typed, on or self.reference, self.number, own)

    def dose(self, name: str, dose: Volume, found: Assessment, anatomy: str) -> None:
        assert found.case.dose is not None
        comment = f"Motion estimate on the {anatomy}. Not for treatment"
        write_dose(self.path / f"{name}.dcm", dose, found.case.dose.plans, self.reference, self.number, comment)


def _whole_dose(fractions: Sequence[Assessment], progress: Progress, everywhere: bool) -> Volume:
    """In free breathing. Far from the target, motion is known only from phases."""
    case = fractions[0].case
    assert case.dose is not None
    grid = case.dose.dose.grid if everywhere and case.model.has_measured_breath else None
    parts = (dose_map(case.dose.dose, found.target, grid, progress) for found in fractions)
    first = next(parts)
    return Volume(sum((part.data for part in parts), first.data) / len(fractions), first.grid)


def write_files(folder: Path, report: Report, dicom: Path | None = None, progress: Progress = silent) -> None:
    """Fill ``folder``, which the caller makes atomic. With ``dicom``, the source series, write DICOM objects too."""
    found, phases, review = report.found, report.found.phases, report.found.review
    objects = _DicomFolder.beside(folder, found, dicom, progress) if dicom else None
    _write_tables(folder, report.tables, report.doses)
    _write_beam_log(folder / "beam-log.csv", found, report.choices.gate)
    structures = [_structure(found, shape.fine_roi()) for shape in (*found.volumes, *report.ptvs)]
    contours = [
        _structure(found, replace(shape.roi(), name=phase_contour_name(found.target.name, n)), found.target.name)
        for n, shape in enumerate(review.contours if review else ())
    ]
    middle = _at_mid_position(report)
    for name, own in (("structures", structures), ("phase-contours", contours), ("mid-position", middle)):
        _write_segments(folder / f"{name}.seg.nrrd", own)
    if report.doses:
        write_volume(folder / "dose-estimate.nrrd", _whole_dose([found], progress, False))
    images = phases.derived_images(progress) if phases and phases.images else {}
    for name, image in images.items():
        write_volume(folder / f"{name.lower()}.nrrd", image)
    if objects is None:
        return

    progress("Writing DICOM", 0.0)
    objects.structures("structures", structures)
    for name, image in images.items():
        description = f"{name} of the phases (MotionModel)"
        write_derived(objects.path / name.lower(), image, objects.reference, objects.number, description)
    if _MID_POSITION in images:
        (series,) = find_volumes(objects.path / _MID_POSITION.lower(), [images[_MID_POSITION]])
        objects.structures("structures-mid-position", middle, series)
    if report.doses:
        objects.dose("dose-estimate", dose := _whole_dose([found], progress, True), found, "reference")
        if phases and _MID_POSITION in images:
            objects.dose(
                "dose-estimate-mid-position", phases.to_mid_position.inverse().pull(dose), found, "mid-position"
            )
    for phase, other in enumerate(objects.phases):
        if other and phases and phases.included[phase]:
            objects.structures(f"structures-phase{phase}", contours[phase : phase + 1], other)
            if other is not objects.reference:
                path, description = objects.path / f"registration-phase{phase}.dcm", f"Reference to phase {phase}"
                write_registration(path, phases.dvfs[phase], objects.reference, other, objects.number, description)


def write_course_files(folder: Path, course: Course, dicom: Path | None = None, progress: Progress = silent) -> None:
    """As ``write_files``."""
    first = course.first
    objects = _DicomFolder.beside(folder, first, dicom, progress) if dicom else None
    _write_tables(folder, course.tables, course.doses)
    for number, found in enumerate(course.fractions, 1):
        _write_beam_log(folder / f"beam-log-{number}.csv", found, course.choices.gate)
    structures = [
        _structure(first, shape.fine_roi()) for shape in ((first.volumes[0], course.itv) if course.itv else ())
    ]
    _write_segments(folder / "structures.seg.nrrd", structures)
    if course.doses:
        write_volume(folder / "dose-estimate.nrrd", _whole_dose(course.fractions, progress, False))
    if objects:
        objects.structures("structures", structures)
        if course.doses:
            objects.dose("dose-estimate", _whole_dose(course.fractions, progress, True), first, "reference")
