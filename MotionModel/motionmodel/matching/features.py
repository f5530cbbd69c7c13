"""Frames as the trackers compare them: locally normalised, so that brightness, contrast and shading drop out."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid

_BLOCK_ROWS = 24
_FLAT_SHARE = 0.08
"""Detail weaker than this share of the image's usual contrast is noise, and is not amplified."""


def _gaussian(to: np.ndarray, source: np.ndarray, sigma: float) -> np.ndarray:
    distance = np.subtract.outer(to, source) / sigma
    weights = np.exp(-0.5 * (distance**2 - (distance**2).min(axis=1, keepdims=True)))
    weights[weights < 1e-4] = 0  # Denormal numbers would slow every product.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


class _Banded:
    """A matrix whose rows each touch only a few columns. Products go a block at a time, and skip its zeros."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._length, self._blocks = len(matrix), []
        for rows in np.array_split(np.arange(len(matrix)), max(1, len(matrix) // _BLOCK_ROWS)):
            used = np.flatnonzero(matrix[rows].any(axis=0))
            where = np.s_[rows[0] : rows[-1] + 1, used[0] : used[-1] + 1]
            self._blocks.append((*where, matrix[where].copy()))

    def down(self, images: np.ndarray) -> np.ndarray:
        """``matrix @ images``."""
        out = np.empty((*images.shape[:-2], self._length, images.shape[-1]), np.float32)
        for rows, columns, block in self._blocks:
            np.matmul(block, images[..., columns, :], out=out[..., rows, :])
        return out

    def across(self, images: np.ndarray) -> np.ndarray:
        """``images @ matrix.T``."""
        out = np.empty((*images.shape[:-1], self._length), np.float32)
        for rows, columns, block in self._blocks:
            np.matmul(images[..., columns], block.T, out=out[..., rows])
        return out


class _Window:
    """A local mean of images on ``grid``, by way of knots about ``width_mm`` apart."""

    def __init__(self, grid: Grid, width_mm: float) -> None:
        self._down, self._up = [], []
        for axis in (1, 0):
            places = np.arange(grid.size[axis]) * grid.spacing[axis]
            knots = np.linspace(0, places[-1], int(places[-1] / width_mm) + 2)
            self._down.append(_gaussian(knots, places, 0.75 * width_mm))
            self._up.append(_gaussian(places, knots, 0.65 * width_mm))

    def at_knots(self, images: np.ndarray) -> np.ndarray:
        return self._down[0] @ images @ self._down[1].T

    def at_pixels(self, knots: np.ndarray) -> np.ndarray:
        return self._up[0] @ knots @ self._up[1].T


class Level:
    """Turns images on ``source`` into normalised ones on ``grid``, which has the same axes.

    Every filter is a pair of small matrix products, which is far quicker than convolving. With ``edges``
    the result shows the strength of edges instead of brightness, which suits images of unlike contrast.
    """

    def __init__(self, source: Grid, grid: Grid, blur_mm: float, window_mm: float, edges: bool = False) -> None:
        self.grid, self._edges = grid, edges
        self._resample = []
        start = source.to_index(grid.origin) * source.spacing
        for axis in (1, 0):
            places = start[axis] + np.arange(grid.size[axis]) * grid.spacing[axis]
            pixels = np.arange(source.size[axis]) * source.spacing[axis]
            self._resample.append(_Banded(_gaussian(places, pixels, max(blur_mm, 0.45 * source.spacing[axis]))))
        self._window = _Window(grid, window_mm)
        self._mean: list[_Banded] = []

    def keep_detail(self, width_mm: float) -> None:
        """Take the local mean over ``width_mm``, so that only finer detail is left."""
        axes = (np.arange(self.grid.size[axis]) * self.grid.spacing[axis] for axis in (1, 0))
        self._mean = [_Banded(_gaussian(places, places, width_mm)) for places in axes]

    def resampled(self, images: np.ndarray) -> np.ndarray:
        """``images`` (..., j, i) as float32 on this level's grid."""
        return self._resample[1].across(self._resample[0].down(images.astype(np.float32, copy=False)))

    def normalised(self, images: np.ndarray) -> np.ndarray:
        """Images on this level's grid, less their local mean and divided by their local contrast."""
        if self._mean:
            detail = images - self._mean[1].across(self._mean[0].down(images))
        else:
            detail = images - self._window.at_pixels(self._window.at_knots(images))
        variance = self._window.at_knots(detail * detail)
        variance += (
            _FLAT_SHARE * variance.mean(axis=(-2, -1), keepdims=True)
            + 1e-9 * np.mean(images[..., ::8, ::8] ** 2)
            + 1e-30
        )
        detail *= self._window.at_pixels(variance**-0.5)
        return detail

    def __call__(self, images: np.ndarray) -> np.ndarray:
        images = self.resampled(images)
        if self._edges:
            down, across = np.gradient(images, *self.grid.spacing[1::-1].tolist(), axis=(-2, -1))
            images = np.sqrt(np.sqrt(down * down + across * across))
        return self.normalised(images)


def working_grid(plane: Grid, spacing_mm: float) -> Grid:
    """``plane`` with pixels no smaller than ``spacing_mm``."""
    return plane.with_spacing(np.maximum(plane.spacing, spacing_mm))


def robust_deviation(values: np.ndarray) -> float:
    """The standard deviation about 0 of the bulk of ``values``."""
    return float(np.median(np.abs(values))) / 0.6745


def noise_deviation(pixels: np.ndarray) -> float:
    """Of the white noise in the brighter half of a frame (j, i)."""
    pixels = pixels.astype(np.float32, copy=False)
    smooth = ndimage.uniform_filter(pixels, 5)
    return robust_deviation(ndimage.laplace(pixels)[smooth >= np.median(smooth)]) / 20**0.5


def is_blank(pixels: np.ndarray) -> bool:
    """Whether a frame has nothing to track: it is constant, or holds values that are not numbers."""
    return not 0 < float(pixels.max()) - float(pixels.min()) < np.inf
