"""``pca-2d``: two principal components of a plane's motion, driven by navigators that a linear filter forecasts.

The thesis, section 8.3.3.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from motionmodel.imaging import Frame, Grid
from motionmodel.imaging.sampling import sample
from motionmodel.imaging.series import SLACK_S
from motionmodel.matching.features import Level, working_grid
from motionmodel.methods.baselines.planes import InPlanePredictor
from motionmodel.methods.baselines.regression import STEPS_S, RefittedForecast, linear_filter
from motionmodel.methods.table import TrackingInputs

LEARNING_S = 15.0

_COMPONENTS = 2
_MOST_FRAMES = 400
_LEAST_FRAMES = 10
_LEAST_MOTION_MM = 0.5
_PIXEL_MM = 2.0
_CANDIDATES = 40
_NAVIGATORS = 5
_TEMPLATE = 10
_REACH = 16
"""A navigator compares this many pixels either side of its middle, and searches this many either way."""


class _Navigators:
    """Narrow strips of ``template`` (j, i), at ``places`` (n, 2) along ``directions`` (n, 2), both in pixels (i, j)."""

    def __init__(self, template: np.ndarray, places: np.ndarray, directions: np.ndarray) -> None:
        along, across = np.arange(-_TEMPLATE - _REACH, _TEMPLATE + _REACH + 1), np.arange(-4, 5, 2)
        sideways = directions[:, ::-1] * (1, -1)
        strips = places.T[..., None, None] + np.multiply.outer(directions.T, along)[:, :, None]
        self._pixels = (strips + np.multiply.outer(sideways.T, across)[..., None])[::-1]
        self._templates = self._strips(template)[..., _REACH:-_REACH]

    def _strips(self, image: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(image, self._pixels, order=1, mode="nearest")

    def shifts(self, image: np.ndarray) -> np.ndarray:
        """How far each strip has slid along itself, to a fraction of a pixel."""
        windows = sliding_window_view(self._strips(image), 2 * _TEMPLATE + 1, axis=-1)
        costs = ((windows - self._templates[:, :, None]) ** 2).sum(axis=(1, 3))
        best = costs[:, 1:-1].argmin(axis=1) + 1
        before, at, after = (costs[np.arange(len(best)), best + offset] for offset in (-1, 0, 1))
        fraction = np.clip((before - after) / (2 * np.abs(before - 2 * at + after) + 1e-9), -1, 1)
        return best - _REACH + fraction


class _Components:
    """The model of one plane, from normalised ``images`` (frames, j, i) on ``grid`` and their nodes (frames, size)."""

    def __init__(self, images: np.ndarray, nodes: np.ndarray, grid: Grid, lattice: Grid) -> None:
        self._mean = nodes.mean(axis=0)
        modes = np.linalg.svd(nodes - self._mean, full_matrices=False)[2][:_COMPONENTS]
        weights = (nodes - self._mean) @ modes.T

        template = images[np.abs(weights[:, 0]).argmin()]
        motion = sample(modes[0].reshape(*lattice.shape, 2), lattice, grid.points()[0]) / grid.spacing[:2]
        crossing = (np.stack(np.gradient(template)[::-1], axis=-1) * motion).sum(axis=-1)
        worth = ndimage.gaussian_filter(crossing**2, 3.0, mode="constant")
        peaks = np.argwhere(worth == ndimage.maximum_filter(worth, 7))
        peaks = peaks[np.argsort(-worth[tuple(peaks.T)])[:_CANDIDATES]]
        places, directions = peaks[:, ::-1], motion[tuple(peaks.T)]
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12

        candidates = _Navigators(template, places, directions)
        shifts = np.array([candidates.shifts(image) for image in images])
        centred = shifts - shifts.mean(axis=0)
        best = np.argsort(-np.abs(weights[:, 0] @ centred) / (np.linalg.norm(centred, axis=0) + 1e-6))[:_NAVIGATORS]
        self._navigators = _Navigators(template, places[best], directions[best])
        self.signals = np.median(shifts[:, best], axis=1, keepdims=True)
        self._middle = self.signals.mean(axis=0)
        self._link = np.linalg.lstsq(self.signals - self._middle, weights, rcond=None)[0] @ modes

    def signal(self, image: np.ndarray) -> np.ndarray:
        """The breathing signal (1,) in pixels. The median survives a navigator that slips."""
        return np.median(self._navigators.shifts(image), keepdims=True)

    def nodes(self, signals: np.ndarray) -> np.ndarray:
        return self._mean + (signals - self._middle) @ self._link


class _Follower:
    """Reports the registration, held still, until it has seen ``LEARNING_S`` of breathing."""

    steps_s = STEPS_S

    def __init__(self, plane: Grid, lattice: Grid) -> None:
        self._level, self._lattice = Level(plane, working_grid(plane, _PIXEL_MM), 0.7 * _PIXEL_MM, 16.0), lattice
        self._seen: list[tuple[float, np.ndarray, np.ndarray]] = []
        self._components: _Components | None = None
        self._forecast = RefittedForecast(linear_filter, refit_after=0.02)

    def _learn(self, time_s: float, image: np.ndarray, nodes: np.ndarray) -> None:
        if not self._seen or time_s - self._seen[-1][0] >= LEARNING_S / _MOST_FRAMES:
            self._seen.append((time_s, image, nodes))
        if time_s + SLACK_S - self._seen[0][0] < LEARNING_S or len(self._seen) < _LEAST_FRAMES:
            return
        times, images, registered = (np.array(part) for part in zip(*self._seen, strict=True))
        self._seen = []
        if np.percentile(registered.std(axis=0), 95) >= _LEAST_MOTION_MM:
            self._components = _Components(images, registered, self._level.grid, self._lattice)
            for then_s, signal in zip(times, self._components.signals, strict=True):
                self._forecast.update(then_s, signal)

    def now(self, frame: Frame, registered: np.ndarray) -> np.ndarray:
        image = self._level(frame.image.data[0])
        if self._components is None:
            self._learn(frame.time_s, image, registered)
            self._later = np.tile(registered, (len(STEPS_S), 1))
            return registered
        signal = self._components.signal(image)
        self._later = self._components.nodes(self._forecast.update(frame.time_s, signal))
        return self._components.nodes(signal)

    def later(self) -> np.ndarray:
        return self._later


def pca_2d_estimator(request: TrackingInputs) -> InPlanePredictor:
    return InPlanePredictor(request, _Follower)
