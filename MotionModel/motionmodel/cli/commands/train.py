import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from motionmodel.cli.options import Device, Interval, Overwrite, Spacing, option, overrides
from motionmodel.cli.reporting import progress_display, say

if TYPE_CHECKING:
    from motionmodel.training.curves import Point


def report_point(point: "Point") -> None:
    """Tell of one check."""
    error = "" if point.error_mm is None else f", error {point.error_mm:.2f} mm"
    say(
        f"Step {point.step} of {point.steps} ({point.stage}): loss {point.training_loss:.3g}, held out "
        f"{point.validation_loss:.3g}{error}. About {point.seconds_left / 60:.1f} min left."
    )


def command(
    out: Annotated[Path, option(None, "DIR", "The folder for weights, curves and the checkpoint.")],
    subjects: Annotated[
        list[Path] | None, typer.Argument(help="A folder of subjects, or each one's images. Without any, phantoms.")
    ] = None,
    method: Annotated[
        str, option(None, "NAME", "The network; `shipped` makes all the shipped weights again.")
    ] = "cvae",
    recipe: Annotated[Path | None, option(None, "FILE.toml", "Settings in place of the usual.")] = None,
    steps: Annotated[int | None, option(None, "N", "In place of the recipe's.")] = None,
    seed: Annotated[int | None, option(None, "N", "In place of the recipe's.")] = None,
    cache: Annotated[
        Path | None, option(None, "DIR", "For prepared subjects, if several trainings share them.")
    ] = None,
    spacing: Spacing = None,
    interval: Interval = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a network on your own subjects, or on simulated ones. Repeat the command to resume."""
    from motionmodel.workflows.training import TrainRequest, train

    given = overrides(spacing, interval)
    request = TrainRequest(out, tuple(subjects or ()), method, recipe, steps, seed, cache, given, device, overwrite)
    try:
        with progress_display() as progress:
            found = train(request, progress, report_point)
    except KeyboardInterrupt:
        say("Stopped. Repeat the command to resume.")
        raise
    if os.environ.get("RANK", "0") != "0":  # Of the processes that torchrun starts, the first speaks for all.
        return
    say(f"Wrote the weights of every network in {out}." if found.weights == out else f"Wrote {found.weights}.")
    if found.error_mm is not None:
        say(f"Held-out error: {found.error_mm:.2f} mm, against {found.unmoved_mm:.2f} mm unmoved.")
