from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli import options
from motionmodel.cli.options import DRAWN, option
from motionmodel.cli.reporting import progress_display, say
from motionmodel.errors import InputError
from motionmodel.live import LOOPBACK, USUAL_PORT

_TIMING, _NETWORK = "Timing", "Network"


def command(
    model: options.Model = None,
    landmarks: options.LandmarksFile = None,
    roi: options.RoiFile = None,
    setup: options.Setup = None,
    method: options.Method = "default",
    weights: options.Weights = None,
    correct: options.Correct = False,
    drawn_on: Annotated[
        Path | None,
        option(DRAWN, "IMAGE", "The image, if not the reference. Without a model, a recording in the live plane."),
    ] = None,
    drawn_on_frame: Annotated[int | None, option(DRAWN, "N", "Which image of --drawn-on, from 0.")] = None,
    drawn_on_phase: options.DrawnOnPhase = None,
    latency: Annotated[float, option(_TIMING, "MS", "Your system's delay, which is added to the horizon.")] = 0.0,
    horizon: Annotated[
        float | None,
        option(_TIMING, "MS", "From the frame's timestamp. By default, the frame's age as it is answered."),
    ] = None,
    max_age: Annotated[float, option(_TIMING, "MS", "An older frame, or a longer silence, is invalid.")] = 500.0,
    stamp_on_arrival: Annotated[
        bool, typer.Option("--stamp-on-arrival", help="Ignore the frames' own timestamps.", rich_help_panel=_TIMING)
    ] = False,
    seconds: Annotated[float | None, option(_TIMING, "S", "Stop after this long, not at Ctrl+C.", min=0)] = None,
    host: Annotated[str, option(_NETWORK, "ADDRESS", "Anyone who can reach it sees the images.")] = LOOPBACK,
    port: Annotated[int, option(_NETWORK, "N", "0 takes any free one.")] = USUAL_PORT,
    coordinates: Annotated[
        str, option(_NETWORK, "NAME", "Of the transforms: ras, as Slicer reads them, or lps.")
    ] = "ras",
    spacing: options.Spacing = None,
    interval: options.Interval = None,
    plane: options.Plane = None,
    series: options.SeriesChoice = None,
    device: options.Device = None,
) -> None:
    """Track live OpenIGTLink images, and send back each target's position and a status."""
    import time
    from contextlib import suppress

    from threadpoolctl import threadpool_limits

    from motionmodel.live.feed import Feed, Timing
    from motionmodel.live.server import Server
    from motionmodel.workflows.drawn_on import Annotations
    from motionmodel.workflows.tracking import TrackingFiles, read_inputs

    timing = Timing(latency, horizon, max_age, stamp_on_arrival)
    if not (landmarks or roi):
        raise InputError("There is no target to follow. Give --landmarks or --roi.")
    drawn = Annotations(landmarks, roi, drawn_on, drawn_on_frame, drawn_on_phase)
    given = options.overrides(spacing, interval, plane, series)
    files = TrackingFiles(
        model=model,
        annotations=drawn,
        setup=setup,
        method=method.lower(),
        weights=weights,
        correct=correct,
        overrides=given,
        device=device,
    )
    with progress_display() as progress:
        request = read_inputs(files, drawn_on, progress)
    server = Server(Feed(request, timing), host, port, coordinates.lower())
    say(f"Listening on {server.host}:{server.port}. Transforms are in {coordinates.upper()}.")
    if not server.host.startswith("127."):
        say("OpenIGTLink has no password or encryption: anyone who reaches this address can send and see images.")
    started = time.monotonic()
    with suppress(KeyboardInterrupt), threadpool_limits(1, "blas"):
        server.run(lambda: seconds is not None and time.monotonic() - started > seconds)
    counts = server.counts
    say(f"Stopped after {counts.valid} valid frame(s), {counts.invalid} invalid, and {counts.overtaken} overtaken.")
