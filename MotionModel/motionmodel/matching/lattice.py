"""2D registration of a frame to a reference, as displacements of a coarse lattice."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid
from motionmodel.matching.agreement import Agreement, regions
from motionmodel.matching.features import Level, working_grid

Judged = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A sample of the pixels of a frame and of its prediction, and their ``regions``."""

_JUDGED_PIXELS = 2500
_LEAST_KEPT = 0.65


def lattice_for(plane: Grid, spacing_mm: float) -> Grid:
    """Nodes about ``spacing_mm`` apart, from edge to edge of ``plane``."""
    cells = np.maximum(np.round(plane.extent[:2] / spacing_mm), 2)
    spacing = (*plane.extent[:2] / cells, plane.spacing[2])
    return Grid.centred((*cells + 1, 1), spacing, plane.centre, plane.direction)


def _places(pixels: int, nodes: int) -> np.ndarray:
    """Where each pixel's centre lies along one axis, counted in nodes."""
    return ((np.arange(pixels) + 0.5) * (nodes - 1) / pixels).astype(np.float32)


class LatticeStep(NamedTuple):
    """What one step found.

    Attributes:
        change: Of the nodes, that best explains the frame.
        information: How firmly the frame holds each node, along each axis: the mean squared slope around it.
        warped: The reference as it looked before the change, and 0 where it has nothing to show.
        misfit: (rows, columns) the mean squared difference from the frame around each node, with outliers capped.
    """

    change: np.ndarray
    information: np.ndarray
    warped: np.ndarray
    misfit: np.ndarray


class LatticeScale:
    """Gauss-Newton steps at one resolution.

    They minimise Σ log(1 + r² / s²) over the pixels' residuals r, plus ``stiffness`` times the nodes' total variation.
    Node displacements are (2, rows, columns) in mm, along the plane's i and j, from frame to reference.

    Args:
        stiffness: How strongly neighbouring nodes are tied, against the image's gradients.
        on_change: Tie only the change of each step, which lets a coarse scale keep the detail of a finer one.

    Attributes:
        stride: The share of each step's change that the caller should take.
    """

    def __init__(self, plane: Grid, lattice: Grid, spacing_mm: float, stiffness: float, on_change: bool) -> None:
        from motionmodel.matching import lattice_loops  # Slicer's own process imports this file, and may lack numba.

        self._loops = lattice_loops
        grid = working_grid(plane, spacing_mm)
        if min(grid.size[:2]) < 2:
            raise InputError("Images one pixel wide cannot be registered. Give whole slices.")
        self.level = Level(plane, grid, 0.6 * spacing_mm, max(3.0 * spacing_mm, 10.0))
        self.prepare = self.level
        self._per_mm = (1 / grid.spacing[:2]).astype(np.float32)
        self.spacing_mm, self._longest_step = float(spacing_mm), 1.5 * float(spacing_mm)
        self.stiffness, self.stride, self._on_change = stiffness, 1.0, on_change
        self._area = grid.spacing[:2].prod() / lattice.spacing[:2].prod()
        self._judged = np.s_[:: max(1 if on_change else 5, int(np.prod(grid.size)) // _JUDGED_PIXELS)]
        self._regions = regions(*np.indices(grid.shape[1:]).reshape(2, -1))[self._judged].copy()

        # Rows of pixels are shared among nodes by the compiled loops, and columns by products with these.
        columns, self._rows = (_places(grid.size[axis], lattice.size[axis]) for axis in (0, 1))
        self._hats = hats = np.maximum(1 - np.abs(columns[:, None] - np.arange(lattice.size[0], dtype=np.float32)), 0)
        self._to_pixels = self._per_mm[:, None, None] * hats.T.copy()
        self._hat_pairs = np.zeros((len(hats), 2 * lattice.size[0] + 1), np.float32)
        self._hat_pairs[:, 1::2], self._hat_pairs[:, 2:-1:2] = hats * hats, hats[:, :-1] * hats[:, 1:]

    def set_reference(self, pixels: np.ndarray, surround_mm: np.ndarray | None = None) -> None:
        """``surround_mm`` is each pixel's distance from a fixed surround, whose edge is then ignored."""
        self.reference = self.prepare(pixels)
        self._weights, self._shown = np.full_like(self.reference, self._area), self.reference
        if surround_mm is not None:
            self._weights *= np.clip(self.level.resampled(surround_mm) / self._longest_step - 1, 0, 1)

    def discount(self, kept: np.ndarray) -> np.ndarray:
        """After ``set_reference``, allow for a still artefact that has ``kept`` a share of each pixel's detail.

        It spoils the same places of the frame and of the reference. Returns ``kept`` on this scale's grid.
        """
        kept = self.level.resampled(kept)
        self._weights *= kept**4
        self._shown = self.reference * (kept > _LEAST_KEPT)
        return kept

    def warp(self, nodes: np.ndarray) -> np.ndarray:
        """The reference as ``nodes`` move it, and 0 where it has nothing to show."""
        warped = np.empty_like(self._shown)
        self._loops.warp(self._shown, nodes @ self._to_pixels, self._rows, warped)
        return warped

    def step(self, image: np.ndarray, nodes: np.ndarray) -> LatticeStep:
        """One step from ``nodes`` towards ``image``, which ``prepare`` made."""
        loops, (_, rows, columns) = self._loops, nodes.shape
        warped = self.warp(nodes)
        gradients = np.zeros((3, rows, image.shape[1]), np.float32)
        terms = np.zeros((3, 2 * rows + 1, image.shape[1]), np.float32)
        loops.sum_rows(image, warped, self._weights, self._per_mm, self._rows, gradients, terms)
        gradients, terms = gradients @ self._hats, terms @ self._hat_pairs
        information = terms[:2, 1::2, 1::2].copy()
        misfit = gradients[2]

        loops.tie_neighbours(nodes, self.stiffness, self._on_change, gradients, terms)
        change = np.zeros((2, rows + 2, columns + 2), np.float32)
        loops.relax(terms, gradients, change)
        return LatticeStep(
            change[:, 1:-1, 1:-1].clip(-self._longest_step, self._longest_step), information, warped, misfit
        )

    def best_shift(self, image: np.ndarray) -> np.ndarray:
        """The one displacement (2,) that best explains the middle of ``image``."""
        window = np.outer(*map(np.hanning, image.shape))
        own, other = np.fft.rfft2(window * (self.reference, image))
        overlap = np.fft.fftshift(np.fft.irfft2(own * other.conj(), image.shape))
        shift = np.unravel_index(overlap.argmax(), image.shape) - np.array(image.shape) // 2
        return shift[::-1].astype(np.float32) / self._per_mm

    def judged(self, image: np.ndarray, warped: np.ndarray) -> Judged:
        return image.ravel()[self._judged], warped.ravel()[self._judged], self._regions

    def agreement(self, image: np.ndarray, warped: np.ndarray) -> Agreement:
        return pooled_agreement(self.judged(image, warped))


def pooled_agreement(*samples: Judged) -> Agreement:
    """Over one or more scales."""
    seen, predicted, parts = map(np.concatenate, zip(*samples, strict=True))
    return Agreement.of(seen, predicted, predicted != 0, parts)


def load_loops() -> None:
    """Take one step on a small blank image, so that no frame has to wait for the loops to be compiled or loaded."""
    plane = Grid.build((16, 16, 1))
    scale = LatticeScale(plane, lattice_for(plane, 8.0), 1.0, 1.0, on_change=False)
    scale.set_reference(np.zeros(plane.shape[1:], np.float32))
    scale.step(scale.reference, np.zeros((2, 3, 3), np.float32))
