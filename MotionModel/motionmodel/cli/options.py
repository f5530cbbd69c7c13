"""Options that several commands share. A command's parameter gives each its name and its default."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from motionmodel.errors import InputError
from motionmodel.io.overrides import Overrides


def option(panel: str | None, metavar: str, text: str, **more: Any) -> Any:
    """One that takes a value, listed under the heading ``panel`` in the help."""
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, **more)


_UNSAID = "Where the file does not say"
Spacing = Annotated[str | None, option(_UNSAID, "MM", "Pixel size: 0.5, or per axis, 0.5x0.6 or 1.2x1.2x4.")]
Interval = Annotated[float | None, option(_UNSAID, "S", "Seconds between frames or rows.")]
Plane = Annotated[str | None, option(_UNSAID, "NAME", "sagittal, coronal or axial, as usually viewed.")]
TimeUnit = Annotated[str | None, option(_UNSAID, "UNIT", "Unit of a table's times: s, ms, us or min.")]
TraceColumn = Annotated[str | None, option(_UNSAID, "NAME", "Which column of a trace holds the breathing.")]
Inhale = Annotated[str | None, option(_UNSAID, "WAY", "Whether a trace goes up or down with inhaling.")]
SeriesChoice = Annotated[str | None, option(None, "NAME", "Which of a folder's series to read; `info` lists them.")]
Device = Annotated[str | None, option(None, "NAME", "cpu, cuda or mps. By default, the fastest there is.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that this command did not write, or that were changed.")
]

DRAWN = "Where the annotations were drawn"
Model = Annotated[Path | None, typer.Option(help="From `fit`. Without one, motion is in-plane.")]
LandmarksFile = Annotated[Path | None, option(None, "FILE", "Markups JSON, .fcsv or a table.")]
RoiFile = Annotated[Path | None, option(None, "FILE", "A segmentation or a label map.")]
Setup = Annotated[Path | None, option(None, "FILE", "Today's volume, a transform file or a DICOM registration.")]
Method = Annotated[str, option(None, "NAME", "A published method, such as cvae. A wrong name lists them all.")]
Weights = Annotated[Path | None, option(None, "FILE", "From `train` or `personalise`, instead of the shipped ones.")]
Correct = Annotated[bool, typer.Option("--correct", help="Correct a network's motion by each frame.")]
DrawnOnPhase = Annotated[int | None, option(DRAWN, "N", "Which of the model's volumes, from 0.")]


def check_horizons(horizons_ms: Iterable[float]) -> None:
    """Refuse what can only have been meant in seconds."""
    for horizon in horizons_ms:
        if 0 < horizon < 1:
            raise InputError("--horizon is in milliseconds.", f"for {horizon:g} s, give {1000 * horizon:g}")


def overrides(
    spacing: str | None = None, interval: float | None = None, plane: str | None = None, series: str | None = None
) -> Overrides:
    """The options as the image readers take them."""
    try:
        spacing_mm = None if spacing is None else tuple(map(float, re.split(r"[x×,\s]+", spacing.strip().lower())))
    except ValueError:
        raise InputError(f"--spacing cannot be {spacing}.", "give mm as 0.5, 0.5x0.6 or 1.2x1.2x4") from None
    return Overrides(spacing_mm, interval, plane and plane.lower(), series)
