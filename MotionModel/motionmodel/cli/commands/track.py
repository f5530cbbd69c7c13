from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli import options
from motionmodel.cli.options import DRAWN, option
from motionmodel.cli.reporting import progress_display, say

_TRACES = "Breathing traces"


def command(
    cine: Annotated[Path, typer.Argument(help="A 2D cine, a TrackRAD case, or a breathing trace to drive --model.")],
    out: Annotated[Path, typer.Option(help="The folder to write.", metavar="DIR")],
    model: options.Model = None,
    landmarks: options.LandmarksFile = None,
    roi: options.RoiFile = None,
    horizon: Annotated[
        list[float] | None, option(None, "MS", "Also predict this far ahead, up to 1000. May be repeated.")
    ] = None,
    method: options.Method = "default",
    weights: options.Weights = None,
    correct: options.Correct = False,
    setup: options.Setup = None,
    drawn_on: Annotated[Path | None, option(DRAWN, "IMAGE", "The image, if not the reference.")] = None,
    drawn_on_frame: Annotated[
        int | None, option(DRAWN, "N", "Which image of --drawn-on, or of the cine, from 0.")
    ] = None,
    drawn_on_phase: options.DrawnOnPhase = None,
    scan_trace: Annotated[
        Path | None, option(_TRACES, "TRACE", "That of the 4D scan, which gives a trace its scale.")
    ] = None,
    surrogate: Annotated[Path | None, option(_TRACES, "TRACE", "One that was recorded with the cine.")] = None,
    surrogate_offset: Annotated[float, option(_TRACES, "S", "The cine's time at which the surrogate's is 0.")] = 0.0,
    column: options.TraceColumn = None,
    inhale: options.Inhale = None,
    time_unit: options.TimeUnit = None,
    spacing: options.Spacing = None,
    interval: options.Interval = None,
    plane: options.Plane = None,
    series: options.SeriesChoice = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Follow landmarks and tumours through a cine or a trace, now and ahead of time."""
    from motionmodel.tracking.surrogate_signal import TraceOptions
    from motionmodel.workflows import Annotations, TrackRequest, track

    options.check_horizons(horizon or ())
    request = TrackRequest(
        cine,
        out,
        tuple(horizon or ()),
        scan_trace,
        surrogate,
        surrogate_offset,
        TraceOptions(column, inhale and inhale.strip().lower(), time_unit),
        overwrite,
        model=model,
        annotations=Annotations(landmarks, roi, drawn_on, drawn_on_frame, drawn_on_phase),
        setup=setup,
        method=method.lower(),
        weights=weights,
        correct=correct,
        overrides=options.overrides(spacing, interval, plane, series),
        device=device,
    )
    with progress_display() as progress:
        result = track(request, progress)
    mostly_untrusted = result.trusted_frames < result.frames / 2
    if result.is_from_trace:
        say(f"Drove the model with {result.frames} samples. {result.statement}")
    else:
        say(f"Tracked {result.frames} frame(s), of which {result.trusted_frames} can be trusted. {result.statement}")
    for note in result.notes:
        say(note)
    if not result.targets:
        say("Nothing was marked, so landmarks.csv has no rows. Give --landmarks or --roi to follow a target.")
    if not result.is_oriented:
        say("The cine has no patient orientation, so l runs across the image and p down it. --plane gives it one.")
    if mostly_untrusted and not result.is_3d:
        say("Most frames do not match the first. Check that the plane, or the probe, stays still.")
    if mostly_untrusted and result.is_3d:
        say("Most frames do not match the model. Check that both are of one patient, and give --setup if they moved.")
    if any(shift := result.setup_shift_mm):
        say("Set-up shift, apart from breathing: L {:+.1f}, P {:+.1f}, S {:+.1f} mm.".format(*shift))
