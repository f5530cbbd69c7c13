"""Where in the patient a DICOM frame lies."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from motionmodel.imaging.grid import Grid
from motionmodel.io.dicom.frames import DicomFrame
from motionmodel.io.lazy_series import checked_grid
from motionmodel.io.limits import damaged


def slice_grids(frames: Sequence[DicomFrame]) -> list[Grid]:
    """Each frame's grid. Frames in one place share one object."""
    exact: dict[tuple, Grid] = {}
    nearby: dict[tuple, list[Grid]] = defaultdict(list)
    grids = []
    for frame in frames:
        key = (frame.position, frame.orientation, frame.spacing, size := frame.file.size)
        if key not in exact:
            grid = slice_grid(frame.file.path, size, frame.position, frame.orientation, frame.spacing, frame.thickness)
            cell = round(float(grid.origin.sum()))
            candidates = (other for step in (0, -1, 1) for other in nearby[grid.size, cell + step])
            exact[key] = next((other for other in candidates if other.matches(grid)), grid)
            if exact[key] is grid:
                nearby[grid.size, cell].append(grid)
        grids.append(exact[key])
    return grids


def slice_grid(
    path: Path,
    size: Sequence[int],
    position: Sequence[float] | None,
    orientation: Sequence[float] | None,
    spacing: Sequence[float] | None,
    thickness: float,
) -> Grid:
    """The grid of one plane of (columns, rows), with placeholders for what is not given."""
    row, column = np.reshape(orientation or (1, 0, 0, 0, 1, 0), (2, 3))
    if max(abs(row @ row - 1), abs(column @ column - 1), abs(row @ column)) > 0.02:
        raise damaged(path, "its ImageOrientationPatient is not two perpendicular unit vectors")
    row, column = row / np.linalg.norm(row), column / np.linalg.norm(column)
    direction = np.column_stack([row, column, np.cross(row, column)])
    grid = Grid.build((*size, 1), (*(spacing or (1, 1)), thickness), position or 0.0, direction)
    return checked_grid(path, grid.size, grid.affine)
