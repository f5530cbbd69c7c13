"""Registration from files to a file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from motionmodel.imaging import ForwardField
from motionmodel.io.atomic import atomic_file
from motionmodel.io.images import check_image_name, read_volume, require_geometry, write_field
from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.progress import Progress, silent
from motionmodel.registration.deformable import register
from motionmodel.registration.filters import regrid


def register_files(
    reference: Path,
    other: Path,
    out: Path,
    overrides: Overrides = NO_OVERRIDES,
    device: str | None = None,
    progress: Progress = silent,
    method: Callable[..., ForwardField] = register,
) -> ForwardField:
    """Register two images, and write the field on the grid of ``reference``. Returns it as ``method`` does."""
    check_image_name(out)
    with atomic_file(out, [reference, other]) as file:
        fixed, moving = (read_volume(path, overrides, progress) for path in (reference, other))
        # Two images that both lack an orientation can still be compared with each other.
        oriented = any("orientation" not in volume.source.missing for volume in (fixed, moving))
        for volume in (fixed, moving):
            require_geometry(volume, need_orientation=oriented)
        field = method(fixed, moving, device=device, progress=progress)
        progress("Writing the field", 0.0)
        vectors = regrid(torch.from_numpy(np.moveaxis(field.vectors, -1, 0)), field.grid, fixed.grid)
        write_field(file, ForwardField(np.moveaxis(vectors.numpy(), 0, -1), fixed.grid))
    return field
