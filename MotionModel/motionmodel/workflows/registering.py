"""Deformable registration of two images, from files to a DVF."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, give, omit
from motionmodel.io.atomic import atomic_file
from motionmodel.io.image_files import check_image_name
from motionmodel.io.images import read_volume, require_geometry, write_field
from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.progress import Progress, silent


@dataclass(frozen=True)
class RegisterRequest:
    """``method`` is ``default``, or ``network`` for the published U-Net, with the shipped or these ``weights``."""

    reference: Path
    other: Path
    out: Path
    method: str = "default"
    weights: Path | None = None
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class RegisterResult:
    """The 99th percentile of the displacement's length, and a description of the ``device`` that computed it."""

    motion_mm: float
    device: str


def register(request: RegisterRequest, progress: Progress = silent) -> RegisterResult:
    """Write the DVF u on the grid of the reference, in LPS mm: its point x lies at x + u(x) in the other image."""
    from motionmodel import registration
    from motionmodel.device import describe_device

    method, inputs = request.method.lower(), (request.reference, request.other)
    if method not in ("default", "network"):
        raise InputError(f"There is no method called '{request.method}'.", "choose from default, network")
    if request.weights and method != "network":
        raise InputError("Only the network has weights.", give("method", "network"), omit("weights"))
    device = describe_device(request.device)
    check_image_name(request.out)
    with atomic_file(request.out, inputs, request.overwrite, "register") as file:
        fixed, moving = (read_volume(path, request.overrides, progress) for path in inputs)
        # Two images that both lack an orientation can still be compared with each other.
        oriented = any("orientation" not in volume.source.missing for volume in (fixed, moving))
        for volume in (fixed, moving):
            require_geometry(volume, need_orientation=oriented)
        if method == "network":
            from motionmodel.networks.registering import register_by_network

            field = register_by_network(
                fixed, moving, weights=request.weights, device=request.device, progress=progress
            )
        else:
            field = registration.register(fixed, moving, device=request.device, progress=progress)
        progress("Writing the field", 0.0)
        write_field(file, field.on(fixed.grid))
    return RegisterResult(float(np.percentile(np.linalg.norm(field.vectors, axis=-1), 99)), device)
