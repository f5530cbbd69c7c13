import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli import options
from motionmodel.cli.options import DRAWN, option
from motionmodel.cli.reporting import progress_display, say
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
    connect: Annotated[
        str | None, option(_NETWORK, "HOST:PORT", "Also take images from this server, such as PLUS.")
    ] = None,
    coordinates: Annotated[
        str, option(_NETWORK, "NAME", "Of the transforms: ras, as Slicer reads them, or lps.")
    ] = "ras",
    record: Annotated[Path | None, option(None, "DIR", "Keep the frames as a cine, with their result.")] = None,
    overwrite: options.Overwrite = False,
    spacing: options.Spacing = None,
    interval: options.Interval = None,
    plane: options.Plane = None,
    series: options.SeriesChoice = None,
    device: options.Device = None,
) -> None:
    """Track live OpenIGTLink images, and send back each target's position and a status."""
    from motionmodel.live.feed import Timing
    from motionmodel.workflows.drawn_on import Annotations
    from motionmodel.workflows.streaming import Listening, ServeRequest, serve

    request = ServeRequest(
        Timing(latency, horizon, max_age, stamp_on_arrival),
        host,
        port,
        coordinates.lower(),
        seconds,
        connect,
        record,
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

    def announce(at: Listening) -> None:
        display.close()
        say(f"Listening on {at.host}:{at.port}. Transforms are in {coordinates.upper()}.")
        if not at.host.startswith("127."):
            say("OpenIGTLink has no password or encryption: anyone who reaches this address can send and see images.")

    with ExitStack() as display, ExitStack() as handlers:
        if record:  # Being told to end must not lose the recording.
            handlers.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        counts = serve(request, display.enter_context(progress_display()), announce)
    say(f"Stopped after {counts.valid} valid frame(s), {counts.invalid} invalid, and {counts.overtaken} overtaken.")
    if record:
        say(f"Recorded {counts.recorded} frame(s) into {record}.")
