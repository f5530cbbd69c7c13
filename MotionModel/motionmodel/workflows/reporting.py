"""``report``: one page that compares an ITV, gating and tracking, with margins and dose."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.outputs import phase_contour_name, write_files
from motionmodel.clinical.report import Report
from motionmodel.clinical.wording import flags
from motionmodel.errors import InputError, check, give, omit, run
from motionmodel.imaging import Landmarks, Roi, Series
from motionmodel.io.annotations import read_landmarks, read_rois
from motionmodel.io.atomic import atomic_file, atomic_folder
from motionmodel.io.dicom.rt_dose import read_dose
from motionmodel.io.image_files import image_format
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry
from motionmodel.io.limits import existing
from motionmodel.io.models import read_model
from motionmodel.io.results import RESULT_FILES, read_result
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.progress import Progress, silent
from motionmodel.workflows.drawn_on import Annotations, named_origin, origin_in_file
from motionmodel.workflows.propagation import AnnotationMapper, Origin


@dataclass(frozen=True)
class ReportRequest:
    """``out`` is the page to write. ``target``, ``organs``, ``exclude_phases`` and ``edits`` are as in a ``Case``.

    Attributes:
        source: The folder that tracking wrote, a model, or a 4D image to fit.
        phases: The images that the model was fitted to.
        roi, landmarks: Drawn on ``drawn_on_phase``, or the image that their file refers to, or the reference. They
            join those of a result, and replace any of the same name.
        planning_itv: The name of a region in ``roi``, or a file that holds one region.
        photons: The user states that ``dose`` is of photons, where its RTPLAN is not at hand.
        patient: Printed at the head of the page.
        export, dicom: A folder for tables, contours and images; and the series that DICOM objects there go with.
    """

    source: Path
    out: Path
    phases: tuple[Path, ...] = ()
    roi: Path | None = None
    landmarks: Path | None = None
    drawn_on_phase: int | None = None
    target: str | None = None
    organs: tuple[str, ...] | None = None
    exclude_phases: tuple[int, ...] = ()
    edits: dict[int, Path] = field(default_factory=dict)
    planning_itv: str | None = None
    dose: Path | None = None
    plan: Path | None = None
    photons: bool = False
    choices: Choices = field(default_factory=Choices)
    occupancy_percent: float = 95.0
    patient: str | None = None
    export: Path | None = None
    dicom: Path | None = None
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None


@dataclass(frozen=True)
class ReportResult:
    """The target's name, what to look at before using a figure, and whether PTVs await set-up errors and fractions."""

    target: str | None
    flags: tuple[str, ...]
    lacks_recipe: bool


def _read_phases(paths: Sequence[Path], overrides: Overrides, progress: Progress) -> Series:
    series = [read_series(path, overrides, progress) for path in paths]
    for each in series:
        require_geometry(each)
    return series[0] if len(series) == 1 else Series([image for each in series for image in each.images])


def _read_source(files: ReportRequest, progress: Progress) -> tuple[PatientModel, TrackedMotion | None, Series | None]:
    source = existing(files.source)
    is_result = (source / RESULT_FILES[-1]).exists() or source.name == RESULT_FILES[-1]
    if is_result or (source.is_file() and image_format(source) is None):
        result = read_result(source) if is_result else None
        images = _read_phases(files.phases, files.overrides, progress) if files.phases else None
        return result.model if result else read_model(source), result, images
    if files.phases:
        raise InputError(f"{source} is an image already.", omit("phases"), "start from a model or a result")
    images = _read_phases([source], files.overrides, progress)
    if images.kind == "cine":
        raise InputError(f"{source} is a cine, and a report needs its tracked result.", run("track", "follow it"))
    from motionmodel.modelling.fitting import fit

    return fit([images], None, files.device, progress), None, images


def _check_inside(path: Path, name: str, point: np.ndarray, model: PatientModel) -> None:
    if not model.reference.grid.contains(point, 5.0):
        raise InputError(f"{path}: {name!r} lies outside the model's image.", "check which image it was drawn on")


def _with_regions(case: Case, files: ReportRequest, mapper: AnnotationMapper, origin: Origin) -> Case:
    """Only the target and the organs are carried, since a structure set can hold dozens of other regions."""
    assert files.roi is not None
    rois = read_rois(files.roi, replace(files.overrides, series=None))
    planned = next((roi for roi in rois if roi.name.casefold() == (files.planning_itv or "").casefold()), None)
    rois = [roi for roi in rois if roi is not planned]
    kept = [roi for roi in case.rois if roi.name not in (each.name for each in rois)]
    together = replace(case, rois=[*kept, *rois])
    wanted = [roi for roi in rois if roi in (together.target_region(), *together.organ_regions())]
    places = [path for path in (files.source, *files.phases) if path.is_dir()]
    origin = origin or origin_in_file(files.roi, wanted, mapper, places)
    for roi in mapper.carry(files.roi, origin, rois=wanted)[1] if wanted else ():
        _check_inside(files.roi, roi.name, roi.centroid, case.model)
        kept.append(roi)
    return replace(case, rois=kept, planning_itv=planned)


def _with_landmarks(case: Case, path: Path, mapper: AnnotationMapper, origin: Origin) -> Case:
    marks = mapper.carry(path, origin, read_landmarks(path))[0]
    points = dict(zip(case.landmarks.labels, case.landmarks.points, strict=True))
    for label, point in zip(marks.labels, marks.points, strict=True):
        _check_inside(path, label, point, case.model)
        points[label] = point
    return replace(case, landmarks=Landmarks(tuple(points), np.array(list(points.values()))))


def _one_region(path: Path, *names: str) -> Roi:
    rois = read_rois(path)
    named = [roi for name in names for roi in rois if roi.name.casefold() == name.casefold()]
    if len(rois) > 1 and not named:
        raise InputError(f"{path} holds {len(rois)} regions, none called {names[0]!r}.", "keep only the one meant")
    return (named or rois)[0]


def _read_case(files: ReportRequest, progress: Progress) -> Case:
    """Fitting a 4D image, or carrying contours from an image that is none of the phases, needs torch."""
    if (files.plan or files.photons) and not files.dose:
        raise InputError("A plan, or a statement of photons, only vouches for a dose.", give("dose", "the RTDOSE"))
    dose = read_dose(files.dose, files.plan, files.photons) if files.dose else None
    model, result, images = _read_source(files, progress)
    drawn = (result.landmarks, result.rois) if result is not None else (Landmarks(), ())
    case = Case(model, result, *drawn, images, files.target, files.organs, files.exclude_phases, dose=dose)
    mapper = AnnotationMapper(model, phases=images.images if images else (), device=files.device, progress=progress)
    origin = named_origin(Annotations(drawn_on_phase=files.drawn_on_phase), mapper)
    if files.landmarks:
        case = _with_landmarks(case, files.landmarks, mapper, origin)
    if files.roi:
        case = _with_regions(case, files, mapper, origin)
    if files.planning_itv and case.planning_itv is None:
        if not Path(files.planning_itv).exists():
            raise InputError(f"{files.planning_itv} was not found.", check("planning_itv", "is a file or a region"))
        case = replace(case, planning_itv=_one_region(Path(files.planning_itv), "ITV", "ITV 4D"))
    if files.edits:
        if (target := case.target_region()) is None:
            raise InputError("An edit replaces the target's contour, and there is none.", give("roi", "the target"))
        edits = {n: _one_region(p, phase_contour_name(target.name, n), target.name) for n, p in files.edits.items()}
        for number, roi in edits.items():
            _check_inside(files.edits[number], roi.name, roi.centroid, model)
        case = replace(case, edits=edits)
    return case


def report(request: ReportRequest, progress: Progress = silent) -> ReportResult:
    """Write the page, and the folder of other files if one is asked for."""
    choices, out, export = request.choices, request.out, request.export
    if request.dicom and not export:
        raise InputError("The DICOM objects have nowhere to go.", give("export", "a folder for them"))
    if export and export.resolve() == out.resolve():
        raise InputError(f"{out} cannot be both the page and the folder.", give("out", "a name such as report.html"))
    if (choices.systematic_mm is None) != (choices.random_mm is None):
        other = give("random_mm" if choices.random_mm is None else "systematic_mm", "the other, even if it is 0,")
        raise InputError("A margin needs both the systematic and the random error.", other)
    planned = Path(request.planning_itv) if request.planning_itv else None
    drawn = [request.roi, request.landmarks, *request.edits.values(), planned]
    inputs = [request.source, *request.phases, *drawn, request.dose, request.plan, request.dicom]
    with atomic_file(out, inputs) as page, atomic_folder(export, inputs) if export else nullcontext() as folder:
        case = _read_case(request, progress)
        if choices.fractions is None and case.dose:
            choices = replace(choices, fractions=case.dose.fractions)
        if choices.systematic_mm is not None and choices.recipe is None:
            raise InputError("A margin depends on the number of fractions.", give("fractions", "that number"))
        made = Report.of(Assessment(case, request.occupancy_percent, progress), choices, progress)
        progress("Drawing the report", 0.0)
        page.write_text(made.html(request.patient), encoding="utf-8")
        if folder is not None:
            write_files(folder, made, request.dicom, progress)
    target = made.found.motion.name if made.found.motion else None
    return ReportResult(target, tuple(flags(made.found, choices)), bool(made.plans) and choices.recipe is None)
