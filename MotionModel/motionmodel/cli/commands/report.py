import re
from pathlib import Path
from typing import Annotated, Any

import typer

from motionmodel.cli.options import (
    Device,
    Inhale,
    Overwrite,
    SeriesChoice,
    Spacing,
    TimeUnit,
    TraceColumn,
    option,
    overrides,
)
from motionmodel.cli.reporting import progress_display, say
from motionmodel.errors import InputError

_DRAWN, _PHASES, _GATE, _MARGINS, _DOSE, _FILES = "Contours", "4D image", "Gating", "Margins", "Dose", "Other files"
_PHANTOM = "Commissioning"


def _numbers(option: str, text: str | None, counts: tuple[int, ...], example: str) -> Any:
    if text is None:
        return None
    try:
        values = tuple(map(float, re.split(r"\s*(?:[,;:x×/–\s]|(?<=[\d\s])-)\s*", text.strip().replace("%", ""))))
    except ValueError:
        values = ()
    if len(values) not in counts:
        raise InputError(f"{option} cannot be {text}.", f"give it as {example}")
    return values if len(values) > 1 else values[0]


def _edits(given: list[str]) -> dict[int, Path]:
    pairs = [re.fullmatch(r"\s*(\d+)\s*=(.+)", text) for text in given]
    if None in pairs:
        raise InputError("--edit needs a phase's number and a file, as 3=contour.seg.nrrd.")
    return {int(pair[1]): Path(pair[2]).expanduser() for pair in pairs if pair}


def command(
    source: Annotated[
        list[Path],
        typer.Argument(
            help="The folder that `track` wrote, a model from `fit`, or a 4D image. Several folders make a course."
        ),
    ],
    out: Annotated[Path, option(None, "FILE.html", "The page to write.")],
    patient: Annotated[str | None, option(None, "TEXT", "Print this name or ID on the page.")] = None,
    identify: Annotated[bool, typer.Option("--identify", help="Print UIDs and dates on the page.")] = False,
    roi: Annotated[Path | None, option(_DRAWN, "FILE", "RTSTRUCT, SEG or a segmentation, beside any tracked.")] = None,
    landmarks: Annotated[Path | None, option(_DRAWN, "FILE", "Landmarks, beside any tracked.")] = None,
    drawn_on_phase: Annotated[int | None, option(_DRAWN, "N", "Which phase they were drawn on, from 0.")] = None,
    target: Annotated[str | None, option(_DRAWN, "NAME", "By default the GTV, the CTV or the only region.")] = None,
    organ: Annotated[list[str] | None, option(_DRAWN, "NAME", "An organ at risk. May be repeated.")] = None,
    planning_itv: Annotated[
        str | None, option(_DRAWN, "NAME|FILE", "Your ITV, to check. By default, the only one in --roi.")
    ] = None,
    planning_ptv: Annotated[str | None, option(_DRAWN, "NAME|FILE", "Your PTV, likewise.")] = None,
    occupancy: Annotated[float, option(_DRAWN, "PERCENT", "The share of the time in the occupancy volume.")] = 95.0,
    phases: Annotated[list[Path] | None, option(_PHASES, "IMAGE", "What the model was fitted to.")] = None,
    exclude_phase: Annotated[list[int] | None, option(_PHASES, "N", "Leave a phase out. May be repeated.")] = None,
    edit: Annotated[list[str] | None, option(_PHASES, "N=FILE", "Your own contour of the target on phase N.")] = None,
    scan_trace: Annotated[Path | None, option(_PHASES, "TRACE", "Says how long amplitude bins last.")] = None,
    gate: Annotated[str, option(_GATE, "KIND", "amplitude, phase or boundary.")] = "amplitude",
    window: Annotated[
        str | None, option(_GATE, "FROM-TO", "In percent. By default 0-30 of the amplitude, or 30-70 of the phase.")
    ] = None,
    boundary: Annotated[float, option(_GATE, "MM", "How far the boundary lies around the target.")] = 3.0,
    around_phase: Annotated[
        int | None, option(_GATE, "N", "Put it around this phase, and not the contour as drawn.")
    ] = None,
    outside: Annotated[float, option(_GATE, "PERCENT", "The share of the target allowed outside it.")] = 5.0,
    latency: Annotated[float, option(_GATE, "MS", "From motion to the beam, for gating and tracking.")] = 300.0,
    on_latency: Annotated[float | None, option(_GATE, "MS", "That of turning the beam on, if it differs.")] = None,
    off_latency: Annotated[float | None, option(_GATE, "MS", "That of turning it off, if it differs.")] = None,
    predict: Annotated[bool, typer.Option(help="Whether tracking forecasts.", rich_help_panel=_GATE)] = True,
    systematic: Annotated[str | None, option(_MARGINS, "MM", "Σ of set-up and delineation: 2, or LR,AP,SI.")] = None,
    random: Annotated[str | None, option(_MARGINS, "MM", "σ of daily set-up, with no breathing in it.")] = None,
    fractions: Annotated[int | None, option(_MARGINS, "N", "By default, as in the RTPLAN.")] = None,
    penumbra: Annotated[float, option(_MARGINS, "MM", "Its σ: 3.2 in water, about 6.4 in lung.")] = 3.2,
    isodose: Annotated[float, option(_MARGINS, "PERCENT", "The isodose that must cover the target.")] = 95.0,
    dose: Annotated[Path | None, option(_DOSE, "FILE", "A photon RTDOSE to accumulate over the motion.")] = None,
    plan: Annotated[Path | None, option(_DOSE, "FILE", "Its RTPLAN, if that does not lie near it.")] = None,
    photons: Annotated[
        bool, typer.Option("--photons", help="State that it is of photons, with no RTPLAN.", rich_help_panel=_DOSE)
    ] = False,
    prescription: Annotated[
        float | None, option(_DOSE, "GY", "The isodose to check. By default, your PTV's D95.")
    ] = None,
    programmed: Annotated[
        Path | None, option(_PHANTOM, "TRACE", "What a motion phantom was told to do, in mm.")
    ] = None,
    programmed_offset: Annotated[float, option(_PHANTOM, "S", "The cine's time at which the programme's is 0.")] = 0.0,
    tolerances: Annotated[
        str, option(_PHANTOM, "LIST", "Of amplitude (mm), period (ms), latency (ms) and position (mm).")
    ] = "1,100,500,1",
    export: Annotated[
        Path | None, option(_FILES, "DIR", "Write the tables, ITV, PTVs and derived images here.")
    ] = None,
    dicom: Annotated[
        Path | None, option(_FILES, "SERIES", "Also export DICOM, in the study and frame of reference of this series.")
    ] = None,
    spacing: Spacing = None,
    column: TraceColumn = None,
    inhale: Inhale = None,
    time_unit: TimeUnit = None,
    series: SeriesChoice = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Report a target's motion, with its ITV, gates, breath-holds, margins and dose."""
    from motionmodel.clinical.case import Choices
    from motionmodel.clinical.commissioning import Tolerances
    from motionmodel.clinical.gating import Gate
    from motionmodel.tracking.surrogate_signal import TraceOptions
    from motionmodel.workflows.reporting import ReportRequest, report

    errors = "one standard deviation in mm, such as 1.5, or three, as 1.5,2,2.5"
    choices = Choices(
        Gate(
            gate.strip().lower(),
            _numbers("--window", window, (2,), "30-70"),
            boundary,
            outside,
            latency,
            on_latency,
            off_latency,
            around_phase,
        ),
        predict,
        _numbers("--systematic", systematic, (1, 3), errors),
        _numbers("--random", random, (1, 3), errors),
        fractions,
        penumbra,
        isodose,
    )
    request = ReportRequest(
        source[0],
        out,
        phases=tuple(phases or ()),
        roi=roi,
        landmarks=landmarks,
        drawn_on_phase=drawn_on_phase,
        target=target,
        organs=tuple(organ) if organ else None,
        exclude_phases=tuple(exclude_phase or ()),
        edits=_edits(edit or []),
        planning_itv=planning_itv,
        dose=dose,
        plan=plan,
        photons=photons,
        choices=choices,
        occupancy_percent=occupancy,
        patient=patient,
        export=export,
        dicom=dicom,
        overrides=overrides(spacing, series=series),
        device=device,
        later_fractions=tuple(source[1:]),
        planning_ptv=planning_ptv,
        prescription_gy=prescription,
        scan_trace=scan_trace,
        programmed=programmed,
        programmed_offset_s=programmed_offset,
        tolerances=Tolerances(*_numbers("--tolerances", tolerances, (4,), "1,100,500,1")),
        trace_options=TraceOptions(column, inhale and inhale.strip().lower(), time_unit),
        identify=identify,
        overwrite=overwrite,
    )
    with progress_display() as progress:
        result = report(request, progress)
    for caption, figure in result.headline.items():
        say(f"{caption}: {figure}")
    for flag in result.flags:
        say(f"Note: {flag}")
    if result.lacks_durations:
        say("--scan-trace gives these volumes their durations.")
    if result.lacks_recipe:
        say("There is no PTV without --systematic, --random and --fractions.")
    about = f" on {result.target!r}" if result.target is not None else ""
    say(f"Wrote the report{about}{', and its files' * bool(export)}.")
