"""A report's tables, contours and images, as files for other programs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from motionmodel.clinical.dose import dose_map
from motionmodel.clinical.report import Report
from motionmodel.errors import InputError
from motionmodel.imaging import Roi, Volume
from motionmodel.io.annotations import write_rois
from motionmodel.io.dicom.frames import source_of
from motionmodel.io.dicom.rt_series import DicomVolume, check_same_space, find_volumes
from motionmodel.io.dicom.rt_writing import write_derived, write_registration, write_structures
from motionmodel.io.images import write_volume
from motionmodel.io.tables import write_table
from motionmodel.progress import Progress, silent

_FIRST_SERIES_NUMBER = 9001


def phase_contour_name(target: str, phase: int) -> str:
    return f"{target} phase {phase}"


def write_files(folder: Path, report: Report, dicom: Path | None = None, progress: Progress = silent) -> None:
    """Fill ``folder``, which the caller makes atomic. With ``dicom``, the source series, write DICOM objects too."""
    found, phases = report.found, report.found.phases
    sources = _sources(report, dicom, progress) if dicom else []
    _write_tables(folder, report)
    if rois := [shape.fine_roi() for shape in (*found.volumes, *report.ptvs)]:
        write_rois(folder / "structures.seg.nrrd", rois)
    if review := found.review:
        contours = (replace(c, name=phase_contour_name(review.target.name, n)) for n, c in enumerate(review.contours))
        write_rois(folder / "phase-contours.seg.nrrd", [contour.roi() for contour in contours])
    if found.case.dose and report.doses:
        estimate = dose_map(found.case.dose.dose, found.target, found.target.ok, progress)
        write_volume(folder / "dose-estimate.nrrd", estimate)
    images = phases.derived_images(progress) if phases and phases.images else {}
    for name, image in images.items():
        write_volume(folder / f"{name.lower()}.nrrd", image)
    if sources:
        progress("Writing DICOM", 0.0)
        _write_dicom(folder / "dicom", report, rois, images, sources)


def _write_tables(folder: Path, report: Report) -> None:
    for name, table in report.tables.items():
        write_table(folder / f"{name}.csv", table.headings, table.rounded)
    if report.doses:
        curves = {
            f"{structure}, {delivery.lower()} (%)": curve
            for structure, own in report.doses.structures.items()
            for delivery, curve in zip(report.doses.deliveries, own, strict=True)
        }
        levels = report.doses.levels_gy
        rows = np.column_stack([levels, *(curve.volume_at(levels) for curve in curves.values())])
        write_table(folder / "dvh.csv", ["Estimated dose (Gy)", *curves], rows.round(3).tolist())


def _sources(report: Report, dicom: Path, progress: Progress) -> list[DicomVolume | None]:
    """The DICOM volume of the reference, and then that of each phase, as far as they are there."""
    case = report.found.case
    if case.model.reference.grid.is_slice or any(shape.is_flat for shape in report.found.volumes):
        raise InputError(
            "The target was followed in one plane only, so there is no volume for DICOM.",
            "leave the DICOM source out, or give a 3D contour with a 4D image, or with a volume and cines in two "
            "planes",
        )
    progress("Finding the source series", 0.0)
    sources = find_volumes(dicom, [case.model.reference, *(case.images.images if case.images else ())])
    if (first := sources[0]) is None:
        raise InputError(f"{dicom} does not hold the model's reference image.", "give the series that it was fitted to")
    check_same_space(source_of(dicom, first.header), case.model.reference.source)
    return sources


def _interpreted_type(roi: Roi, report: Report) -> str:
    """DICOM has no term for an ITV, and planning systems expect a CTV."""
    if roi.name in (shape.name for shape in report.ptvs):
        return "PTV"
    if roi.name in (shape.name for shape in report.found.itvs):
        return "CTV"
    if roi.name == report.found.target.name:
        return "CTV" if "ctv" in roi.name.lower() else "GTV"
    return ""


def _write_dicom(
    folder: Path, report: Report, rois: list[Roi], images: dict[str, Volume], sources: list[DicomVolume | None]
) -> None:
    reference, *others = sources
    assert reference is not None
    folder.mkdir()
    if typed := [(roi, _interpreted_type(roi, report)) for roi in rois]:
        write_structures(folder / "structures.dcm", typed, reference, _FIRST_SERIES_NUMBER)
    for number, (name, image) in enumerate(images.items(), _FIRST_SERIES_NUMBER + 1):
        write_derived(folder / name.lower(), image, reference, number, f"{name} of the phases (MotionModel)")
    if (phases := report.found.phases) is None:
        return
    for phase, other in enumerate(others):
        if other and other is not reference and phases.included[phase]:
            path, number = folder / f"registration-phase{phase}.dcm", _FIRST_SERIES_NUMBER + 10 + phase
            write_registration(path, phases.dvfs[phase], reference, other, number, f"Reference to phase {phase}")
