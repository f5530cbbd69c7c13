"""``report``: one page on a target's motion, with its ITV, gates, margins and dose."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, replace

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.audit import Audit
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.commissioning import commission
from motionmodel.clinical.course import Course
from motionmodel.clinical.outputs import write_course_files, write_files
from motionmodel.clinical.report import Report
from motionmodel.errors import InputError, give, omit
from motionmodel.io.atomic import atomic_file, atomic_folder
from motionmodel.io.checksums import checksums, identifiers
from motionmodel.io.results import read_result
from motionmodel.io.tables import read_trace
from motionmodel.progress import Progress, silent
from motionmodel.tracking.surrogate_signal import columns_of
from motionmodel.workflows.report_inputs import ReportRequest, read_case

__all__ = ["ReportRequest", "ReportResult", "report"]


@dataclass(frozen=True)
class ReportResult:
    """What the page opens with.

    Attributes:
        flags: What to look at before using a figure.
        lacks_recipe: Whether PTVs await set-up errors and fractions.
        lacks_durations: Whether the mid-position, gates and dose await a trace that times the phases.
        headline: The main figures as text, under their captions.
    """

    target: str | None
    flags: tuple[str, ...]
    lacks_recipe: bool
    lacks_durations: bool
    headline: dict[str, str]


def _check(request: ReportRequest) -> None:
    choices, out, export = request.choices, request.out, request.export
    if request.dicom and not export:
        raise InputError("The DICOM objects have nowhere to go.", give("export", "a folder for them"))
    if export and export.resolve() == out.resolve():
        raise InputError(f"{out} cannot be both the page and the folder.", give("out", "a name such as report.html"))
    if (choices.systematic_mm is None) != (choices.random_mm is None):
        other = give("random_mm" if choices.random_mm is None else "systematic_mm", "the other, even if it is 0,")
        raise InputError("A margin needs both the systematic and the random error.", other)
    if request.programmed and request.later_fractions:
        raise InputError("A programme is compared with one cine.", "give one result", omit("programmed"))


def _single(request: ReportRequest, case: Case, choices: Choices, progress: Progress) -> Report:
    found = Assessment(case, request.occupancy_percent, progress)
    checked = None
    if path := request.programmed:
        options = request.trace_options
        table = read_trace(path, options.time_unit, options.interval_s)
        times, positions = table.times_s + request.programmed_offset_s, columns_of(path, table, options.column)
        checked = commission(found.target, times, positions, request.tolerances)
    return replace(Report.of(found, choices, progress), commissioning=checked)


def report(request: ReportRequest, progress: Progress = silent) -> ReportResult:
    """Write the page, and the folder of other files if one is asked for."""
    _check(request)
    choices, export, files = request.choices, request.export, request.files
    inputs = [request.source, *request.later_fractions, *files.values(), request.dicom]
    with (
        atomic_file(request.out, inputs, request.overwrite, "report") as page,
        atomic_folder(export, inputs, (), request.overwrite) if export else nullcontext() as folder,
    ):
        case = read_case(request, progress)
        if choices.fractions is None and case.dose:
            choices = replace(choices, fractions=case.dose.fractions)
        if choices.systematic_mm is not None and choices.recipe is None:
            raise InputError("A margin depends on the number of fractions.", give("fractions", "that number"))
        made: Report | Course
        if request.later_fractions:
            made = Course.of(case, [read_result(path) for path in request.later_fractions], choices, progress)
        else:
            made = _single(request, case, choices, progress)
        progress("Drawing the report", 0.0)
        named = identifiers(files | {"DICOM source": request.dicom}) if request.identify else None
        page.write_text(made.html(request.patient, Audit(checksums(files), named)), encoding="utf-8")
        if folder is not None and isinstance(made, Course):
            write_course_files(folder, made, request.dicom, progress)
        elif folder is not None and isinstance(made, Report):
            write_files(folder, made, request.dicom, progress)
    motion = (made.first if isinstance(made, Course) else made.found).motion
    lacks_recipe = isinstance(made, Report) and bool(made.plans) and choices.recipe is None
    untimed = bool(motion and not motion.has_durations)
    return ReportResult(motion.name if motion else None, tuple(made.flags), lacks_recipe, untimed, made.headline)
