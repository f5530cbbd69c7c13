from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli.options import Interval, Overwrite, Plane, SeriesChoice, Spacing, option, overrides
from motionmodel.cli.reporting import progress_display, say


def command(
    slices: Annotated[Path, typer.Argument(help="The frames of several parallel slices: a folder, or a DICOM file.")],
    out: Annotated[Path, option(None, "FILE.seq.nrrd", "The 4D image to write.")],
    method: Annotated[str, option(None, "NAME", "joint, graph, manifold, navigator, phase or amplitude.")] = "joint",
    by: Annotated[
        str | None, option(None, "NAME", "What the volumes are: phase or amplitude bins, or a continuous stretch.")
    ] = None,
    bins: Annotated[int | None, option(None, "N", "How many bins; 10 by default.")] = None,
    order: Annotated[Path | None, option(None, "FILE.csv", "Write which frame each slice is.")] = None,
    signal: Annotated[
        Path | None, option(None, "FILE.csv", "Write the breathing signal, with its end-exhales.")
    ] = None,
    quality: Annotated[Path | None, option(None, "FILE.json", "Write the quality metrics.")] = None,
    exhales: Annotated[
        Path | None, option(None, "FILE.csv", "Corrected end-exhales, such as an edited --signal.")
    ] = None,
    spacing: Spacing = None,
    interval: Interval = None,
    plane: Plane = None,
    series: SeriesChoice = None,
    overwrite: Overwrite = False,
) -> None:
    """Sort slices that were filmed in free breathing into a 4D image."""
    from motionmodel.workflows.reconstructing import ReconstructRequest, reconstruct

    given = overrides(spacing, interval, plane, series)
    request = ReconstructRequest(slices, out, method, by, bins, order, signal, quality, exhales, given, overwrite)
    with progress_display() as progress:
        result = reconstruct(request, progress)
    for line in (*result.summary, *result.notes):
        say(line)
