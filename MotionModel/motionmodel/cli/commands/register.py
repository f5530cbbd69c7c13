from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli import options
from motionmodel.cli.options import option
from motionmodel.cli.reporting import progress_display, say


def command(
    reference: Annotated[Path, typer.Argument(help="The volume or slice whose tissue is followed.")],
    other: Annotated[Path, typer.Argument(help="The same anatomy, with like contrast, at another moment.")],
    out: Annotated[Path, option(None, "FIELD.nrrd", "The displacement field: .nrrd, .mha or .nii.gz.")],
    method: Annotated[str, option(None, "NAME", "default, or network for the published U-Net.")] = "default",
    weights: Annotated[
        Path | None, option(None, "FILE", "The network's, from `train`, instead of the shipped ones.")
    ] = None,
    device: options.Device = None,
    spacing: options.Spacing = None,
    plane: options.Plane = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find where each point of REFERENCE lies in OTHER.

    Writes an ITK displacement field u on the grid of REFERENCE, in LPS mm: the point x lies at x + u(x) in OTHER.
    """
    from motionmodel.workflows.registering import RegisterRequest, register

    given = options.overrides(spacing, plane=plane)
    request = RegisterRequest(reference, other, out, method, weights, given, device, overwrite)
    with progress_display() as progress:
        result = register(request, progress)
    motion = f"Tissue moves by up to {result.motion_mm:.1f} mm (99th percentile)"
    say(f"Wrote {out}. {motion}. Computed on the {result.device}.")
