from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli.options import Device, Overwrite, Plane, SeriesChoice, Spacing, option, overrides
from motionmodel.cli.reporting import progress_display, say


def command(
    volumes: Annotated[list[Path], typer.Argument(help="One volume, an exhale and an inhale, or a 4D image.")],
    out: Annotated[Path, option(None, "MODEL", "The model file to write.")],
    reference: Annotated[
        str | None,
        option(
            None,
            "N",
            "The reference: one of the files, or a volume's number from 0. By default the first file, or "
            "end-exhale in a 4D image.",
        ),
    ] = None,
    prior: Annotated[
        Path | None,
        option(None, "WEIGHTS", "For one volume: a network's weights, or the name of shipped ones (cvae)."),
    ] = None,
    spacing: Spacing = None,
    plane: Plane = None,
    series: SeriesChoice = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a patient's motion model from 3D imaging."""
    from motionmodel.workflows import FitRequest, fit

    chosen = None if reference is None else int(reference) if reference.lstrip("-").isdecimal() else Path(reference)
    request = FitRequest(tuple(volumes), out, chosen, prior, overrides(spacing, None, plane, series), device, overwrite)
    with progress_display() as progress:
        model = fit(request, progress)
    how = "as chosen" if model.reference_chosen else "found to be end-exhale"
    say(f"Fitted {model.volumes} volume(s). The reference is volume {model.reference_phase}, {how}.")
    say(model.statement)
