from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli.options import Interval, Overwrite, Plane, SeriesChoice, Spacing, option, overrides
from motionmodel.cli.reporting import progress_display, say
from motionmodel.live import LOOPBACK, USUAL_PORT


def command(
    cine: Annotated[Path, typer.Argument(help="A 2D cine: a file or a DICOM folder.")],
    out: Annotated[Path | None, option(None, "FILE.csv", "Write the server's answers.")] = None,
    host: Annotated[str, option(None, "ADDRESS", "Of the server.")] = LOOPBACK,
    port: Annotated[int, option(None, "N", "Of the server.")] = USUAL_PORT,
    repeat: Annotated[int, option(None, "N", "Send the cine this many times.")] = 1,
    spacing: Spacing = None,
    interval: Interval = None,
    plane: Plane = None,
    series: SeriesChoice = None,
    overwrite: Overwrite = False,
) -> None:
    """Stream a recorded cine over OpenIGTLink, at its true rate."""
    from motionmodel.workflows.streaming import ReplayRequest, replay

    request = ReplayRequest(cine, out, host, port, repeat, overrides(spacing, interval, plane, series), overwrite)
    with progress_display() as progress:
        result = replay(request, progress)
    unanswered = result.frames - result.valid - result.invalid
    parts = [f"Sent {result.frames} frame(s): {result.valid} valid, {result.invalid} invalid, {unanswered} unanswered."]
    if result.delay_ms:
        parts.append("From image to transform: median {:.1f} ms, 99th percentile {:.1f} ms.".format(*result.delay_ms))
    if result.invalid:
        parts.append(f"The last invalid one: {result.last_problem.rstrip('.')}.")
    if not result.is_oriented:
        parts.append("The cine gives no orientation, so it suits only a server without a model.")
    say(" ".join(parts))
