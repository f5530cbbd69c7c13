"""From a cine of any size, orientation and rate to what the in-plane networks see. Training and tracking share this."""

from __future__ import annotations

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.matching.features import Level
from motionmodel.networks.inputs import upright_plane

_BLUR_PIXELS = 0.7
_WINDOW_PIXELS = 6.0


class SquareView:
    """Shows ``part`` of ``plane``, by default all, as ``pixels`` × ``pixels`` locally normalised values.

    They lie on ``grid``, whose axes are the plane's own, swapped and reversed so that the head is nearly up.
    """

    def __init__(self, plane: Grid, pixels: int, part: Grid | None = None) -> None:
        part = part or plane
        square = Grid.centred((pixels, pixels, 1), part.extent / (pixels, pixels, 1), part.centre, plane.direction)
        pixel_mm = float(np.sqrt(square.spacing[:2].prod()))
        self._level = Level(plane, square, _BLUR_PIXELS * pixel_mm, _WINDOW_PIXELS * pixel_mm)
        cosines = upright_plane(plane.normal, plane.centre, 1, 1.0).direction[:, :2].T @ plane.direction[:, :2]
        self._swapped = bool(abs(cosines[1, 0]) > abs(cosines[1, 1]))
        order = [1, 0, 2] if self._swapped else [0, 1, 2]
        self._signs = [1 if cosines[axis, order[axis]] >= 0 else -1 for axis in (0, 1)]
        direction = plane.direction[:, order] * (*self._signs, 1)
        self.grid = Grid.centred(square.size, square.spacing[order], square.centre, direction)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """(..., pixels, pixels) from frames (..., j, i) of the plane."""
        images = self._level(frames)
        images = images.swapaxes(-1, -2) if self._swapped else images
        return np.ascontiguousarray(images[..., :: self._signs[1], :: self._signs[0]])


def at_times(
    values: np.ndarray, times_s: np.ndarray, wanted_s: np.ndarray, rows: np.ndarray | None = None
) -> np.ndarray:
    """``values`` (times, ...), or their ``rows``, blended linearly in time. The first and the last continue."""
    places = np.interp(wanted_s, times_s, np.arange(len(times_s)))
    pairs = np.minimum(places.astype(int) + np.array([[0], [1]]), len(times_s) - 1)
    before, after = values[pairs if rows is None else rows[pairs]].astype(np.float32)
    return before + (places % 1).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1)) * (after - before)
