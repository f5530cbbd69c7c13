"""The voxels at which a layer is worked out, and which of them the slice views need."""

import numpy as np

from motionmodel.imaging import Grid

_ALL = slice(None)


class Sites:
    """Those voxels of ``grid`` that ``mask`` marks: their ``points`` (n, 3), and their ``indices`` in a flat array.

    A view that cuts the grid draws what it interpolates from the sites within ``reach`` voxels along each axis.
    """

    def __init__(self, grid: Grid, mask: np.ndarray, reach: float | np.ndarray = 1.0) -> None:
        self.points, self.indices = grid.points()[mask], np.flatnonzero(mask)
        self._steps_mm = grid.affine[:3, :3] * reach
        self._planes, self._needed = b"", self.indices[:0]

    def needed_by(self, planes: np.ndarray | None) -> np.ndarray | slice:
        """An index to the sites that views in ``planes`` (see ``views.planes_of``) draw. With None, to all.

        The same sites come as the same object, until others are asked for.
        """
        if planes is None:
            return _ALL
        if self._planes != planes.tobytes():
            normals, offsets = planes[:, :3], planes[:, 3:]
            reach_mm = np.abs(normals @ self._steps_mm).sum(axis=1, keepdims=True)
            near = np.abs(normals @ self.points.T + offsets) < reach_mm
            self._planes, self._needed = planes.tobytes(), np.flatnonzero(near.any(axis=0))
        return self._needed
