"""Finding a small patch of a reference in a frame, by weighted normalised cross-correlation (NCC)."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np
from scipy import ndimage

_MOST_PIXELS = 420
_RAYS = 16
_OBJECT_RADII_MM = np.arange(24.0)
_EVEN_INSIDE, _FAVOUR_SMALL = 0.7, 0.96
"""An edge counts less as the shade within it varies, and by the second factor for each mm of its radius."""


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
        step: How much lighter than its surroundings is the object whose inside is ``core``; 0 without one.
    """

    def __init__(self, patch: np.ndarray, window: np.ndarray, core: np.ndarray | None = None) -> None:
        from motionmodel.matching import patch_loops  # Slicer imports this file, and may lack numba.

        self._best_peak = patch_loops.best_peak
        used = window > 0.05
        rows, columns = np.nonzero(used)
        # The images are blurred, so a large template loses little by skipping pixels in staggered rows.
        kept = (columns + 2 * (rows // 2) + rows) % (1 + len(rows) // _MOST_PIXELS) == 0
        rows, columns = rows[kept], columns[kept]
        weights, values = window[rows, columns] / window[rows, columns].sum(), patch[rows, columns]
        self.step, self._core_terms = 0.0, None
        if core is not None and 0 < (inside := core[rows, columns]).sum() < len(inside) - 3:
            self.step = float(np.median(values[inside]) - np.median(values[~inside]))
            self._unit = patch_loops.OUTLIER_STEPS * self.step or 1e-20
            shades = np.maximum((values - values[inside].mean()) / self._unit, patch_loops.FARTHEST_SHADE)
            self._core_terms = np.column_stack([weights, shades, inside / inside.sum()]).astype(np.float32)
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
        return Peak(*self._best_peak(image, self._offsets, self._terms, i, j, reach, apart, 0.0))

    def search_robustly(self, image: np.ndarray, i: float, j: float, reach: int, gain: float) -> Peak:
        """The same for an object with neighbours that come and go, in an image ``gain`` times as bright.

        It minimises Σ w r² / (1 + r²), where r is a pixel's residual once the cores agree, in parts of the step.
        """
        unit = gain * self._unit
        return Peak(*self._best_peak(image, self._offsets, self._core_terms, i, j, reach, 0.0, unit))._replace(
            contrast=gain * self.contrast
        )


def object_radius(patch: np.ndarray, pixel_mm: float, least_step: float) -> float:
    """The radius in mm of the light or dark object in the middle of a square ``patch``, or 0 if there is none."""
    angles = 2 * np.pi / _RAYS * np.arange(_RAYS)
    rays = np.multiply.outer([np.sin(angles), np.cos(angles)], _OBJECT_RADII_MM / pixel_mm)
    profiles = ndimage.map_coordinates(patch, rays + len(patch) // 2, order=1, mode="nearest")
    middle = profiles[:, :3].mean()
    best, radius = 0.0, 0.0
    for sign in (1, -1):
        away = sign * (profiles - middle)
        # An edge rises over 4 mm on most rays, and leaves the middle's shade as it does.
        rises = np.sort(np.minimum(away[:, 4:] - away[:, :-4], away[:, 4:]), axis=0)[_RAYS // 4 : -_RAYS // 4].mean(
            axis=0
        )
        within = np.maximum.accumulate(np.median(np.abs(away), axis=0))[:-4]
        scores = (rises - _EVEN_INSIDE * within) * _FAVOUR_SMALL ** _OBJECT_RADII_MM[2:-2]
        if scores.max() > best and rises[scores.argmax()] > least_step:
            best, radius = scores.max(), float(_OBJECT_RADII_MM[2 + scores.argmax()])
    return radius


def load_loops() -> None:
    """Search a blank image, so that no frame has to wait for the loops to be compiled or loaded."""
    Template(np.eye(3), np.ones((3, 3))).search(np.zeros((9, 9), np.float32), 4.0, 4.0, 1)
