from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli.commands.train import report_point
from motionmodel.cli.options import Device, Interval, Overwrite, Plane, SeriesChoice, Spacing, option, overrides
from motionmodel.cli.reporting import progress_display, say


def command(
    image: Annotated[
        Path, typer.Argument(help="The patient's model from `fit`, their 4D image, or their cine with --model.")
    ],
    out: Annotated[Path, option(None, "DIR", "The folder to write.")],
    method: Annotated[str | None, option(None, "NAME", "The network: by default that of --weights, or cvae.")] = None,
    weights: Annotated[
        Path | None, option(None, "FILE", "To start from, instead of the shipped ones. They stay.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="From `fit`. A cine needs it for its volume.")] = None,
    check_on: Annotated[Path | None, option(None, "CINE", "Their cine, to judge what a model taught.")] = None,
    setup: Annotated[Path | None, option(None, "FILE", "As for `track`.")] = None,
    steps: Annotated[int | None, option(None, "N", "By default 120 or 240, to suit the network.")] = None,
    spacing: Spacing = None,
    interval: Interval = None,
    plane: Plane = None,
    series: SeriesChoice = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Fine-tune a network on one patient, and say whether that helped on breaths that it has not seen."""
    from motionmodel.workflows.training import PersonaliseRequest, personalise

    given = overrides(spacing, interval, plane, series)
    request = PersonaliseRequest(image, out, method, weights, model, setup, steps, given, device, check_on, overwrite)
    with progress_display() as progress:
        found = personalise(request, progress, report_point)
    say(f"Mean error against {found.measured_against}, where no motion gives {found.unmoved_mm:.2f} mm:")
    for name, error_mm, deep_mm in found.rows:
        say(f"  {name}: {error_mm:.2f} mm, and {deep_mm:.2f} mm in deep breaths")
    say(found.verdict)
    say(f"To run the personalised weights: --method {found.method} --weights {out}")
