"""Finding a small patch of a reference in a frame, by weighted normalised cross-correlation (NCC)."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np
from scipy import ndimage

_MOST_PIXELS = 420
_RAYS = 16
_OBJECT_RADII_MM = np.arange(2.0, 23.0)
_LEAST_OBJECT_CONTRAST = 1.0
"""In standard deviations of what is not explained by the distance from the centre."""


class Peak(NamedTuple):
    """A local maximum of a template's NCC. Places are in the image's pixels.

    Attributes:
        ncc: -1 if there was no maximum.
        contrast: Of the image there, in the image's units, as far as the template explains it.
        ii, jj, ij: How sharply the NCC falls away, per pixel².
        runner_up: The NCC of the next highest maximum.
        at_start: The NCC where the search was centred.
    """

    ncc: float
    i: float
    j: float
    contrast: float
    ii: float
    jj: float
    ij: float
    runner_up: float
    at_start: float


class Template:
    """The middle of a square ``patch`` (j, i) with an odd side, whose pixels count by ``window``.

    Attributes:
        contrast: Its standard deviation.
        pixels: How many pixels it is worth.
    """

    def __init__(self, patch: np.ndarray, window: np.ndarray) -> None:
        from motionmodel.matching.patch_loops import best_peak  # Slicer imports this file, and may lack numba.

        self._best_peak = best_peak
        used = window > 0.05
        rows, columns = np.nonzero(used)
        # The images are blurred, so a large template loses little by skipping pixels in staggered rows.
        kept = (columns + 2 * (rows // 2) + rows) % (1 + len(rows) // _MOST_PIXELS) == 0
        rows, columns = rows[kept], columns[kept]
        weights, values = window[rows, columns] / window[rows, columns].sum(), patch[rows, columns]
        values = values - weights @ values
        self.contrast, self.pixels = float(np.sqrt(weights @ values**2)), float(window[used].sum())
        self._offsets = np.column_stack([columns, rows]).astype(np.int32) - np.int32(len(patch) // 2)
        self._terms = np.column_stack([weights, weights * values / (self.contrast + 1e-20)]).astype(np.float32)

    def inverted(self) -> Template:
        """The same with light and dark exchanged, as another contrast may show it."""
        other = copy.copy(self)
        other._terms = self._terms * np.array([1, -1], np.float32)
        return other

    def search(self, image: np.ndarray, i: float, j: float, reach: int, apart: float = 0.0) -> Peak:
        """The best peak within ``reach`` pixels of (i, j) along each axis, and at least ``apart`` from it."""
        return Peak(*self._best_peak(image, self._offsets, self._terms, i, j, reach, apart))


def object_radius(patch: np.ndarray, pixel_mm: float) -> float:
    """The radius in mm of the light or dark object in the middle of a square ``patch``, or 0 if there is none.

    It is where most rays from the middle have come to differ from it about as much as they ever do.
    """
    angles = 2 * np.pi / _RAYS * np.arange(_RAYS)
    rays = np.multiply.outer([np.sin(angles), np.cos(angles)], np.append(0, _OBJECT_RADII_MM) / pixel_mm)
    profiles = ndimage.map_coordinates(patch, rays + len(patch) // 2, order=1, mode="nearest")
    rises = np.sort(profiles[:, 1:] - profiles[:, :2].mean(), axis=0)
    contrasts = np.maximum(rises[_RAYS // 4], -rises[-1 - _RAYS // 4])
    # Only the first crest: beyond it lies whatever the object is in, such as a lung.
    ahead = np.array([contrasts[n : n + 4].max() for n in range(len(contrasts))])
    scatter = np.maximum.accumulate(rises[-1 - _RAYS // 4] - rises[_RAYS // 4])
    edges = np.flatnonzero(
        (contrasts >= 0.88 * ahead)
        & (contrasts > _LEAST_OBJECT_CONTRAST * scatter)
        & (contrasts > 0.3 * contrasts.max())
    )
    return float(_OBJECT_RADII_MM[edges[0]]) if len(edges) else 0.0


def load_loops() -> None:
    """Search a blank image, so that no frame has to wait for the loops to be compiled or loaded."""
    Template(np.eye(3), np.ones((3, 3))).search(np.zeros((9, 9), np.float32), 4.0, 4.0, 1)
