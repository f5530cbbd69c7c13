from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from motionmodel.cli import options
from motionmodel.cli.reporting import progress_display, say
from motionmodel.errors import InputError


def command(
    reference: Annotated[Path, typer.Argument(help="The volume or slice whose tissue is followed.")],
    other: Annotated[Path, typer.Argument(help="The same anatomy, with like contrast, at another moment.")],
    out: Annotated[Path, typer.Option(metavar="FIELD.nrrd", help="The displacement field: .nrrd, .mha or .nii.gz.")],
    method: Annotated[
        str, typer.Option(help="default, or network for the published U-Net.", metavar="NAME")
    ] = "default",
    weights: Annotated[
        Path | None, typer.Option(help="The network's, from `train`, instead of the shipped ones.", metavar="FILE")
    ] = None,
    device: options.Device = None,
    spacing: options.Spacing = None,
    plane: options.Plane = None,
) -> None:
    """Find where each point of REFERENCE lies in OTHER.

    Writes an ITK displacement field u on the grid of REFERENCE, in LPS mm: the point x lies at x + u(x) in OTHER.
    """
    import numpy as np

    from motionmodel.device import describe_device
    from motionmodel.registration import register
    from motionmodel.workflows.registering import register_files

    if method.lower() not in ("default", "network"):
        raise InputError(f"There is no method called '{method}'. Choose from default, network.")
    chosen: Callable = register
    if method.lower() == "network":
        from motionmodel.networks.registering import register_by_network

        chosen = partial(register_by_network, weights=weights)
    elif weights:
        raise InputError("Only the network has weights. Add --method network, or leave --weights out.")
    where = describe_device(device)
    with progress_display() as progress:
        field = register_files(reference, other, out, options.overrides(spacing, plane=plane), device, progress, chosen)
    motion_mm = np.percentile(np.linalg.norm(field.vectors, axis=-1), 99)
    say(f"Wrote {out}. Tissue moves by up to {motion_mm:.1f} mm (99th percentile). Computed on the {where}.")
