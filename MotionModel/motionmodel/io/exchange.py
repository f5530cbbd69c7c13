"""Results in the formats of other tracking tools."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.volume import Volume
from motionmodel.io.images import write_volume
from motionmodel.io.tables import write_table

TRACKRAD_OUTPUT = "images/mri-linac-series-targets/output.mha"
"""Where TrackRAD2025's evaluation looks, within a job's output folder."""


def write_trackrad_labels(path: Path | str, masks: Sequence[Volume]) -> None:
    """Write one 2D mask per frame as TrackRAD does: a uint8 MetaImage of 0 and 1, with time on its first axis.

    The masks lie on the cine's grid, so the file has the size and geometry of the case's frames.
    """
    grid = masks[0].grid
    if not (grid.is_slice and all(mask.grid.matches(grid) for mask in masks)):
        raise InputError(f"{path}: TrackRAD's labels are for a cine of one plane.", "export masks instead")
    labels = np.stack([mask.data[0] != 0 for mask in masks], axis=-1).view(np.uint8)
    write_volume(path, Volume(labels, Grid((len(masks), *grid.size[:2]), grid.affine[:, [2, 0, 1, 3]])))


def write_slicertrack_transforms(path: Path | str, shifts_mm: np.ndarray) -> None:
    """Write SlicerTrack's table: for each cine image, the LPS shift (n, 3) of the target from where it was drawn."""
    write_table(path, ("X", "Y", "Z"), (np.round(shifts_mm, 4) + 0.0).tolist())
