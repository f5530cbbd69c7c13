"""What ``report`` is asked for, and reading that into a case."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.commissioning import Tolerances
from motionmodel.clinical.names import only_planned
from motionmodel.clinical.outputs import phase_contour_name
from motionmodel.clinical.phases import is_fitted_to
from motionmodel.errors import InputError, check, give, omit, run
from motionmodel.imaging import Landmarks, Roi, Series
from motionmodel.io.annotations import read_landmarks, read_rois
from motionmodel.io.dicom.rt_dose import read_dose
from motionmodel.io.dicom.rt_series import check_same_space
from motionmodel.io.image_files import image_format
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry
from motionmodel.io.limits import existing
from motionmodel.io.models import read_model
from motionmodel.io.results import RESULT_FILES, read_result
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.progress import Progress, part_of
from motionmodel.tracking.surrogate_signal import TraceOptions, read_signals
from motionmodel.workflows.drawn_on import Annotations, named_origin, origin_in_file
from motionmodel.workflows.propagation import AnnotationMapper, Origin
from motionmodel.workflows.tracking import is_trace


@dataclass(frozen=True)
class ReportRequest:
    """``out`` is the page to write. ``target``, ``organs``, ``exclude_phases`` and ``edits`` are as in a ``Case``.

    Attributes:
        source: The folder that tracking wrote, a model, or a 4D image to fit.
        phases: The images that the model was fitted to.
        roi, landmarks: Drawn on ``drawn_on_phase``, or the image that their file refers to, or the reference. They
            join those of a result, and replace any of the same name.
        planning_itv, planning_ptv: The name of a region in ``roi``, or a file that holds one region. By default, the
            only ITV and the only PTV in ``roi``.
        photons: The user states that ``dose`` is of photons, where its RTPLAN is not at hand.
        patient: Printed at the head of the page.
        export, dicom: A folder for tables, contours and images; and the series that DICOM objects there go with.
        later_fractions: More folders that tracking wrote, which make a course with ``source``.
        scan_trace: A breathing trace that says how long amplitude bins last.
        programmed: A phantom's programme in mm, whose time 0 is ``programmed_offset_s`` after the first frame.
        identify: Print the UIDs and dates of DICOM inputs, and today's date.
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
    later_fractions: tuple[Path, ...] = ()
    planning_ptv: str | None = None
    prescription_gy: float | None = None
    scan_trace: Path | None = None
    programmed: Path | None = None
    programmed_offset_s: float = 0.0
    tolerances: Tolerances = field(default_factory=Tolerances)
    trace_options: TraceOptions = field(default_factory=TraceOptions)
    identify: bool = False
    overwrite: bool = False

    @property
    def files(self) -> dict[str, Path | None]:
        """The inputs by their roles. Of a result, it is the file of states that counts."""
        sources = [_states_in(path) or path for path in (self.source, *self.later_fractions)]
        planned = {"Planning ITV": self.planning_itv, "Planning PTV": self.planning_ptv}
        return {
            **({f"Fraction {n}": path for n, path in enumerate(sources, 1)} if sources[1:] else {"Source": sources[0]}),
            **{"Phases" + f" {n}" * (len(self.phases) > 1): path for n, path in enumerate(self.phases)},
            "Contours": self.roi,
            "Landmarks": self.landmarks,
            "Dose": self.dose,
            "Plan": self.plan,
            **{role: Path(name) for role, name in planned.items() if name and Path(name).is_file()},
            **{f"Edit of phase {phase}": path for phase, path in self.edits.items()},
            "Trace": self.scan_trace,
            "Programme": self.programmed,
        }


def _states_in(path: Path) -> Path | None:
    return next(
        (file for file in (path / RESULT_FILES[-1], path) if file.name == RESULT_FILES[-1] and file.exists()), None
    )


def _read_phases(paths: Sequence[Path], overrides: Overrides, progress: Progress) -> Series:
    series = [read_series(path, overrides, progress) for path in paths]
    for each in series:
        require_geometry(each)
    return series[0] if len(series) == 1 else Series([image for each in series for image in each.images])


def _read_source(files: ReportRequest, progress: Progress) -> tuple[PatientModel, TrackedMotion | None, Series | None]:
    source = existing(files.source)
    if is_trace(source):
        raise InputError(f"{source} is a trace, and a report needs its result.", run("track", "drive a model with it"))
    is_result = _states_in(source) is not None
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


def _named(rois: Sequence[Roi], name: str | None) -> Roi | None:
    return next((roi for roi in rois if name and roi.name.casefold() == name.strip().casefold()), None)


def _with_regions(case: Case, files: ReportRequest, mapper: AnnotationMapper, origin: Origin) -> Case:
    """Only the target and the organs are carried, since a structure set can hold dozens of other regions."""
    assert files.roi is not None
    rois = read_rois(files.roi, replace(files.overrides, series=None))
    own = [_named(rois, name) for name in (files.planning_itv, files.planning_ptv)]
    rois = [roi for roi in rois if roi not in own]
    kept = [roi for roi in case.rois if roi.name not in (each.name for each in rois)]
    together = replace(case, rois=[*kept, *rois])
    wanted = [roi for roi in rois if roi in (together.target_region(), *together.organ_regions())]
    places = [path for path in (files.source, *files.phases) if path.is_dir()]
    origin = origin or origin_in_file(files.roi, wanted, mapper, places)
    for roi in mapper.carry(files.roi, origin, rois=wanted)[1] if wanted else ():
        _check_inside(files.roi, roi.name, roi.centroid, case.model)
        kept.append(roi)
    for number, (kind, name) in enumerate((("ITV", files.planning_itv), ("PTV", files.planning_ptv))):
        usual = _named(rois, only_planned(kind, [roi.name for roi in rois]))
        if usual and name is None and together.target_region():
            with suppress(InputError):  # One of another scan cannot be checked where it lies.
                check_same_space(usual.mask.source, case.model.reference.source)
                own[number] = usual
    return replace(case, rois=kept, planning_itv=own[0], planning_ptv=own[1])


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


def _planned(case: Case, option: str, name: str, *usual: str) -> Roi:
    """A volume that ``roi`` does not hold: one of the result's that was not carried anywhere, or that of a file."""
    if (roi := _named(case.rois, name)) and (place := case.drawn_on.get(roi.name)) and place.kind == "reference":
        return roi
    if not Path(name).exists():
        raise InputError(f"{name} was not found.", check(option, "is a file, or a region of the contours' file"))
    return _one_region(Path(name), *usual)


def _registered_back(case: Case, images: Series, device: str | None, progress: Progress) -> Case:
    """Register the phase that is farthest from the reference the other way round, to check inverse consistency."""
    from motionmodel.registration import register

    model = case.model
    depths = np.abs(model.prior.depth(model.phases)) * ~np.isin(np.arange(len(model.phases)), list(case.excluded))
    phase, checking = int(depths.argmax()), part_of(progress, "Checking the registration", 0, 1)
    return replace(
        case, reverse_dvfs={phase: register(images[phase], model.reference, device=device, progress=checking)}
    )


def read_case(files: ReportRequest, progress: Progress) -> Case:
    """With the phases' images, or contours on an image that is none of them, this needs torch."""
    if files.prescription_gy is not None and not (files.dose and files.prescription_gy > 0):
        raise InputError("A prescription is a positive dose, and goes with a dose file.", give("dose", "the RTDOSE"))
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
        case = replace(case, planning_itv=_planned(case, "planning_itv", files.planning_itv, "ITV", "ITV 4D"))
    if files.planning_ptv and case.planning_ptv is None:
        case = replace(case, planning_ptv=_planned(case, "planning_ptv", files.planning_ptv, "PTV"))
    if files.edits:
        if (target := case.target_region()) is None:
            raise InputError("An edit replaces the target's contour, and there is none.", give("roi", "the target"))
        edits = {n: _one_region(p, phase_contour_name(target.name, n), target.name) for n, p in files.edits.items()}
        for number, roi in edits.items():
            _check_inside(files.edits[number], roi.name, roi.centroid, model)
        case = replace(case, edits=edits)
    if images is not None and model.has_measured_breath and is_fitted_to(model, images):
        case = _registered_back(case, images, files.device, progress)
    trace = read_signals([files.scan_trace], files.trace_options)[0][0] if files.scan_trace else None
    return replace(case, drawn=mapper.drawn, scan_trace=trace, prescription_gy=files.prescription_gy)
