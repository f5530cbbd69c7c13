from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli.commands.train import report_point
from motionmodel.cli.options import Device, Interval, Plane, SeriesChoice, Spacing, option, overrides
from motionmodel.cli.reporting import progress_display, say


def command(
    image: Annotated[Path, typer.Argument(help="The patient's 4D image, or their cine with --model.")],
    out: Annotated[Path, option(None, "DIR", "The folder to write.")],
    method: Annotated[str | None, option(None, "NAME", "The network: by default that of --weights, or cvae.")] = None,
    weights: Annotated[
        Path | None, option(None, "FILE", "To start from, instead of the shipped ones. They stay.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="From `fit`. A cine needs it for its volume.")] = None,
    setup: Annotated[Path | None, option(None, "FILE", "As for `track`.")] = None,
    steps: Annotated[int | None, option(None, "N", "By default 240.")] = None,
    spacing: Spacing = None,
    interval: Interval = None,
    plane: Plane = None,
    series: SeriesChoice = None,
    device: Device = None,
) -> None:
    """Fine-tune a network on one patient, and say whether that helped on breaths that it has not seen."""
    from motionmodel.workflows.training import PersonaliseRequest, personalise

    given = overrides(spacing, interval, plane, series)
    request = PersonaliseRequest(image, out, method, weights, model, setup, steps, given, device)
    with progress_display() as progress:
        found = personalise(request, progress, report_point)
    say(
        f"The error was {found.before_mm:.2f} mm before and {found.after_mm:.2f} mm after ({found.unmoved_mm:.2f} mm "
        f"unmoved), against {found.measured_against}."
    )
    say(f"Use the {found.recommended} weights: --method {found.method} --weights {out / found.recommended_weights}")
