"""Painting tissues into voxels, with edges finer than a voxel."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from motionmodel.imaging import Grid
from motionmodel.phantom.tissues import Tissue

Box = tuple[slice, ...]
EVERYWHERE: Box = (slice(None),) * 3


def periodic_noise(rng: np.random.Generator, shape: Sequence[int], *sigmas: float) -> np.ndarray:
    """Noise of unit variance that tiles space, with equal power at each of the widths ``sigmas`` (voxels)."""
    k, j, i = np.ix_(fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2]))
    squared = (k * k + j * j + i * i).astype(np.float32)
    spectrum = sum(sigma**1.5 * np.exp(-2 * np.pi**2 * sigma**2 * squared) for sigma in sigmas)
    noise = fft.irfftn(fft.rfftn(rng.standard_normal(shape, np.float32)) * spectrum, shape)
    return (noise - noise.mean()) / noise.std()


def tiled(tile: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    padding = [(0, max(wanted - size, 0)) for wanted, size in zip(shape, tile.shape, strict=True)]
    return np.pad(tile, padding, "wrap")[: shape[0], : shape[1], : shape[2]]


def blend_min(a: np.ndarray, b: np.ndarray, width: float) -> np.ndarray:
    """The minimum, with its crease rounded over ``width``."""
    return np.minimum(a, b) - np.maximum(width - np.abs(a - b), 0) ** 2 / (4 * width)


def blend_max(a: np.ndarray, b: np.ndarray, width: float) -> np.ndarray:
    return -blend_min(-a, -b, width)


class TissueMap:
    """Voxels along L, P and S that each hold a ``share`` of the tissue on ``top``, and the rest of the one ``under``.

    Shapes are signed distances in mm, negative inside, over a box of voxels. Later shapes cover earlier ones.
    """

    def __init__(self, grid: Grid, background: Tissue) -> None:
        self.grid = grid
        self.top = np.full(grid.shape, background, np.uint8)
        self.under = self.top.copy()
        self.share = np.full(grid.shape, 255, np.uint8)
        self._origin, self._step = grid.origin, float(grid.spacing[0])
        self._axes = [(grid.origin[a] + self._step * np.arange(grid.size[a])).astype(np.float32) for a in range(3)]

    def box(self, points: ArrayLike, margin_mm: ArrayLike = 0.0) -> Box:
        """The voxels within ``margin_mm`` of the bounds of ``points`` (n, 3)."""
        offsets = np.reshape(points, (-1, 3)) - self._origin
        low = np.maximum((offsets.min(axis=0) - margin_mm) / self._step, 0).astype(int)
        high = np.maximum((offsets.max(axis=0) + margin_mm) / self._step + 2, 0).astype(int)
        return tuple(slice(low[axis], high[axis]) for axis in (2, 1, 0))

    def coordinates(self, box: Box = EVERYWHERE) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """L, P and S, shaped to broadcast over the box."""
        return self._axes[0][box[2]], self._axes[1][box[1], None], self._axes[2][box[0], None, None]

    def paint(self, tissue: Tissue, distance: np.ndarray, box: Box = EVERYWHERE) -> None:
        top, under, share = self.top[box], self.under[box], self.share[box]
        touched = distance < 0.6 * self._step
        edge = np.unravel_index(np.flatnonzero(touched & (distance > -0.6 * self._step)), touched.shape)
        under[edge] = np.where(share[edge] > 127, top[edge], under[edge])
        np.copyto(top, np.uint8(tissue), where=touched)
        np.copyto(share, np.uint8(255), where=touched)
        share[edge] = 255 * (0.5 - distance[edge] / (1.2 * self._step))

    def ellipsoid(self, centre: ArrayLike, radii: ArrayLike, axes: ArrayLike | None = None) -> tuple[np.ndarray, Box]:
        """The distance to an ellipsoid whose ``radii`` lie along the columns of ``axes``, and its box."""
        axes, radii = np.eye(3) if axes is None else np.asarray(axes), np.asarray(radii, float)
        box = self.box(centre, np.linalg.norm(axes * radii, axis=1) + 8)
        x, y, z = (
            along - middle for along, middle in zip(self.coordinates(box), np.asarray(centre).tolist(), strict=True)
        )
        squared = sum((a * x + b * y + c * z) ** 2 for a, b, c in (axes / radii).T.tolist())
        return (np.sqrt(squared) - 1) * float(np.sqrt(radii.min() * np.median(radii))), box

    def tubes(self, paths: Sequence[tuple[np.ndarray, float]]) -> tuple[np.ndarray, Box]:
        """The distance to tubes, each a line of points (n, 3) with a radius, and their box. Exact only near them."""
        whole = self.box(np.concatenate([path for path, _ in paths]), max(radius for _, radius in paths) + 4)
        distance = np.full(self.grid.shape, 99, np.float32)
        for path, radius in paths:
            for start, end in pairwise(path):
                box = self.box((start, end), radius + 1.5)
                x, y, z = (along - first for along, first in zip(self.coordinates(box), start.tolist(), strict=True))
                a, b, c = (end - start).tolist()
                share = ((a * x + b * y + c * z) / (a * a + b * b + c * c + 1e-6)).clip(0, 1)
                to_axis = np.sqrt((x - share * a) ** 2 + (y - share * b) ** 2 + (z - share * c) ** 2)
                np.minimum(distance[box], to_axis - float(radius), out=distance[box])
        return distance[whole], whole

    def labels(self, box: Box = EVERYWHERE) -> np.ndarray:
        """The tissue that fills most of each voxel."""
        return np.where(self.share[box] > 127, self.top[box], self.under[box])

    def render(self, values: np.ndarray) -> np.ndarray:
        """The image in which each tissue has its entry of ``values``."""
        image = values[self.top]
        edge = np.flatnonzero(self.share < 255)
        flat = image.ravel()
        flat[edge] += (1 - self.share.ravel()[edge] / np.float32(255)) * (values[self.under.ravel()[edge]] - flat[edge])
        return image
