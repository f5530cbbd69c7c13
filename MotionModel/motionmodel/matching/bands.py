"""Saturation bands: the straight, still stripes of lost signal that a navigator or a crossing plane leaves in MRI.

Their edges are among the strongest in a frame, and would hold back the tissue that moves through them. A band differs
from dark anatomy in that it scales down whatever it crosses, between two straight and parallel edges, right across
the body. The values here were chosen on the test bed's bands, and on real cines that have none.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid, Volume
from motionmodel.matching.features import Level, noise_deviation, robust_deviation, working_grid

_SPACING_MM = 2.0
_MOST_PIXELS = 20_000
_ANGLES = np.radians(np.arange(0, 180, 1.0))
_NARROWEST_MM, _WIDEST_MM = 3.0, 80.0
_BESIDE_MM = 4.0
"""How far from an edge the signal on each side of it is read."""
_AROUND_EDGE_MM = np.arange(-6.0, 7.0)
_LEAST_SIGNAL = 0.1
"""Of the frame's bright tissue. Where there is less, as in air and most lung, no band can be seen."""
_LEAST_LENGTH_MM = 40.0
_MOST_GAIN = 0.8
_LEAST_SHARE, _CHANCE_SHARE = 0.7, 0.3
"""Of an edge's length in tissue: along how much of it the signal must fall, and along how much it would anywhere."""
_INDEPENDENT_MM = 6.0
_EVIDENCE_TO_FIND, _EVIDENCE_TO_KEEP = 6.0, 3.5
_CANDIDATES, _MOST_BANDS = 10, 3
_FILL_MM = 5.0
_BLACK_GAIN = 0.03
_NOISE_SHARE = 0.25
"""Of the noise, which is left after the blur that every match applies."""


class _Levels(NamedTuple):
    """The value of air, how far above it bright tissue is, and the standard deviation of the noise."""

    air: float
    bright: float
    noise: float

    @classmethod
    def of(cls, pixels: np.ndarray) -> _Levels:
        darkest, brightest = np.percentile(ndimage.uniform_filter(pixels, 5)[::2, ::2], (5, 95))
        noise = noise_deviation(pixels)
        air = min(darkest, 1.25 * noise)  # The mean of a magnitude image where there is no signal.
        return cls(float(air), float(brightest - air), float(noise))

    def logarithm(self, pixels: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(pixels - self.air, 0) + _LEAST_SIGNAL * self.bright)


@dataclass(frozen=True)
class _Strip:
    """Between ``low`` and ``high`` mm from the plane's centre, along the direction at ``angle`` to its i."""

    angle: float
    low: float
    high: float

    def across(self, plane: Grid) -> np.ndarray:
        """(j, i) each pixel's place along that direction."""
        i, j = ((np.arange(plane.size[axis]) - (plane.size[axis] - 1) / 2) * plane.spacing[axis] for axis in (0, 1))
        return np.add.outer(j * np.sin(self.angle), i * np.cos(self.angle))

    def lines(self, plane: Grid, offsets: np.ndarray) -> np.ndarray:
        """Pixel indices (2, offsets, places) of lines along the strip, for as far as all of them are in the frame."""
        reach = np.hypot(*plane.extent[:2]) / 2
        along, across = np.meshgrid(np.arange(-reach, reach, _SPACING_MM), offsets)
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        half = (np.array(plane.shape[1:])[:, None, None] - 1) / 2
        index = np.array([across * sin + along * cos, across * cos - along * sin]) / plane.spacing[1::-1, None, None]
        return (index + half)[:, :, (np.abs(index) <= half).all(axis=(0, 1))]


class _Edges:
    """Pairs of pixels that face each other across each edge of a strip."""

    def __init__(self, strip: _Strip, plane: Grid, levels: _Levels) -> None:
        inward, self._levels = min(_BESIDE_MM, (strip.high - strip.low) / 2), levels
        sides = ([strip.low - _BESIDE_MM, strip.low + inward], [strip.high + _BESIDE_MM, strip.high - inward])
        lines = (np.round(strip.lines(plane, np.array(offsets))).astype(int) for offsets in sides)
        self._pairs = [rows * plane.size[0] + columns for rows, columns in lines]

    def _gains(self, pairs: np.ndarray) -> np.ndarray:
        """The signal inside as a share of that outside, wherever either shows tissue."""
        air, bright, _ = self._levels
        outside, inside = ndimage.uniform_filter1d(pairs - air, 3)
        seen = np.maximum(outside, inside) > _LEAST_SIGNAL * bright
        return inside[seen] / np.maximum(outside[seen], 0.01 * bright)

    def evidence(self, pixels: np.ndarray, least_share: float = 0.0) -> float:
        """By how many standard errors the signal falls across both edges more often than by chance."""
        edges = [self._gains(pixels.take(pairs)) for pairs in self._pairs]
        if min(map(len, edges)) * _SPACING_MM < _LEAST_LENGTH_MM:
            return 0.0
        gains = np.sort(np.concatenate(edges))
        gain = max(float(gains[len(gains) // 2]), 0.0)
        share = min(np.count_nonzero(edge < (1 + gain) / 2) / len(edge) for edge in edges)
        error = np.sqrt(_CHANCE_SHARE * (1 - _CHANCE_SHARE) * _INDEPENDENT_MM / (len(gains) * _SPACING_MM))
        return float((share - _CHANCE_SHARE) / error) if gain < _MOST_GAIN and share >= least_share else 0.0


def _candidates(pixels: np.ndarray, plane: Grid, levels: _Levels) -> list[_Strip]:
    """The best pairs of a straight fall and a parallel rise, by a Hough transform of the logarithm's slopes."""
    grid = working_grid(plane, max(_SPACING_MM, np.sqrt(plane.extent[:2].prod() / _MOST_PIXELS)))
    spacing = float(grid.spacing[:2].max())
    logarithm = levels.logarithm(Level(plane, grid, 0.6 * spacing, 10.0).resampled(pixels))
    down, across = np.gradient(logarithm, *grid.spacing[1::-1])
    size = np.hypot(down, across)
    steep = size > np.percentile(size, 60)
    slopes = np.array([across[steep], down[steep]]) / (size[steep] + 0.05)
    places = np.array([_Strip(angle, 0, 0).across(grid)[steep] for angle in (0, np.pi / 2)])
    half = int(np.hypot(*grid.extent[:2]) / 2 / spacing) + 2
    votes = np.zeros((len(_ANGLES), 2 * half + 1))
    for row, direction in zip(votes, np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), strict=True):
        bins, weights = direction @ places / spacing + half, direction @ slopes
        below, weights = bins.astype(int), weights * np.abs(weights)
        upper = weights * (bins - below)
        row += np.bincount(below, weights - upper, len(row)) + np.bincount(below + 1, upper, len(row))

    def vertex(row: np.ndarray, at: int) -> float:
        near = np.arange(max(at - 1, 0), min(at + 2, len(row)))
        return (np.average(near, weights=np.maximum(row[near], 0) ** 2) - half) * spacing

    widths = np.arange(max(round(_NARROWEST_MM / spacing), 1), min(round(_WIDEST_MM / spacing) + 1, 2 * half))
    falls, rises = np.maximum(-votes, 0), np.pad(np.maximum(votes, 0), ((0, 0), (0, widths[-1])))
    pairs = np.array([np.minimum(falls, rises[:, width : width + votes.shape[1]]) for width in widths])
    strips: list[_Strip] = []
    while len(strips) < _CANDIDATES and pairs.max() > 0:
        width, angle, low = map(int, np.unravel_index(pairs.argmax(), pairs.shape))
        high = low + widths[width]
        strips.append(_Strip(_ANGLES[angle], vertex(falls[angle], low), vertex(rises[angle], high)))
        pairs[max(width - 3, 0) : width + 4, max(angle - 3, 0) : angle + 4, max(low - 2, 0) : low + 3] = 0
    return strips


def _falls(strip: _Strip, logarithm: np.ndarray, plane: Grid) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each edge: the inward fall (offsets, places) of the logarithm around it, and the brightest at each place."""
    edges = []
    for place, side in ((strip.low, -1), (strip.high, 1)):
        lines = ndimage.map_coordinates(logarithm, strip.lines(plane, place + side * _AROUND_EDGE_MM), order=1)
        lines = ndimage.uniform_filter1d(lines, 3)
        edges.append((lines[2:] - lines[:-2], lines.max(axis=0)))
    return edges


def _straightened(strip: _Strip, pixels: np.ndarray, plane: Grid, levels: _Levels) -> tuple[_Strip, float]:
    """The strip, turned a little to fit its edges, and along what share of them the steepest fall is within 1 mm."""
    logarithm, tissue = levels.logarithm(pixels), np.log(2 * _LEAST_SIGNAL * levels.bright)
    options = []
    for turn in np.radians([0, -0.25, 0.25, -0.5, 0.5]):
        option = replace(strip, angle=strip.angle + turn)
        edges = [falls[:, brightest > tissue] for falls, brightest in _falls(option, logarithm, plane)]
        if all(falls.size for falls in edges):
            steepest = [falls.argmax(axis=0) for falls in edges]
            straight = np.mean([np.mean(np.abs(places - np.median(places)) <= 1) for places in steepest])
            options.append((sum(np.square(falls.mean(axis=1)).sum() for falls in edges), option, float(straight)))
    return max(options, key=lambda option: option[0], default=(0, strip, 0.0))[1:]


def _gain(strip: _Strip, pixels: np.ndarray, plane: Grid, levels: _Levels) -> np.ndarray | None:
    """The share (j, i) of the signal that is left. None if the strip holds something too bright to have been dimmed."""
    margin = _BESIDE_MM + 0.1 * (strip.high - strip.low)
    offsets = np.linspace(strip.low - margin, strip.high + margin, 2 * round(strip.high - strip.low + 2 * margin))
    lines = ndimage.map_coordinates(pixels - levels.air, strip.lines(plane, offsets), order=1)
    lines = ndimage.uniform_filter(lines, 3)
    lines = lines[:, np.minimum(lines[0], lines[-1]) > _LEAST_SIGNAL * levels.bright]
    if lines.shape[1] * _SPACING_MM < _LEAST_LENGTH_MM / 2:
        return None
    profile = np.median(lines / np.linspace(lines[0], lines[-1], len(lines)), axis=1).clip(_BLACK_GAIN, 1)
    darkest, brightest = profile.min(), max(np.percentile(pixels, 99.5) - levels.air, lines[[0, -1]].max())
    if darkest > _MOST_GAIN or lines[profile < darkest + 0.1].max() > (1.5 * darkest + 0.25) * brightest:
        return None
    return np.interp(strip.across(plane), offsets, profile, left=1, right=1).astype(np.float32)


class Band:
    """A band that left ``gain`` (j, i) of the signal in the frame ``pixels``.

    Attributes:
        kept: (j, i) the share of detail that removing it gives back.
    """

    def __init__(self, strip: _Strip, gain: np.ndarray, pixels: np.ndarray, plane: Grid, levels: _Levels) -> None:
        self._edges, self._air = _Edges(strip, plane, levels), levels.air
        self._smooth = Level(plane, plane, _FILL_MM, _FILL_MM).resampled
        self._inside = gain < 1

        # The middle of a wide, black band shows nothing, so it is filled from the two sides.
        across, margin = strip.across(plane)[self._inside], 2 * _BESIDE_MM
        self._far_share = np.interp(across, (strip.low - margin, strip.high + margin), (0, 1)).astype(np.float32)
        per_mm = np.array([np.sin(strip.angle), np.cos(strip.angle)]) / plane.spacing[1::-1]
        steps = np.subtract.outer([strip.low - margin, strip.high + margin], across)
        sides = np.round(np.array(np.nonzero(self._inside))[:, None] + per_mm[:, None, None] * steps).astype(int)
        self._sides = np.ravel_multi_index(tuple(sides), gain.shape, mode="clip")

        # Wiener's estimate of the detail, whose signal the band has scaled while the noise is as it was.
        smooth = self._smooth(pixels)
        detail = robust_deviation((pixels - smooth)[smooth >= np.median(smooth)])
        ratio = min(_NOISE_SHARE * (levels.noise / (detail + 1e-20)) ** 2, 1) + 0.01
        self._gain, self._smooth_gain = gain[self._inside], self._smooth(gain)[self._inside]
        self._boost = (1 + ratio) * self._gain / (self._gain**2 + ratio)
        self.kept = np.ones_like(gain)
        self.kept[self._inside] = self._boost * self._gain

    def holds_in(self, pixels: np.ndarray) -> bool:
        return self._edges.evidence(pixels) > _EVIDENCE_TO_KEEP

    def remove_from(self, pixels: np.ndarray) -> None:
        """Give the band its brightness back, and as much of its detail as stands above the noise."""
        signal = pixels - self._air
        around = self._smooth(signal)
        near, far = around.take(self._sides)
        fill = near + self._far_share * (far - near)
        smooth = (around[self._inside] + _BLACK_GAIN * fill) / (self._smooth_gain + _BLACK_GAIN)
        pixels[self._inside] = self._air + smooth + self._boost * (signal[self._inside] - self._gain * smooth)


def _clearest_band(pixels: np.ndarray, plane: Grid, levels: _Levels) -> Band | None:
    for rough in _candidates(pixels, plane, levels):
        if _Edges(rough, plane, levels).evidence(pixels) > _EVIDENCE_TO_KEEP:
            strip, straightness = _straightened(rough, pixels, plane, levels)
            if straightness * _Edges(strip, plane, levels).evidence(pixels, _LEAST_SHARE) > _EVIDENCE_TO_FIND:
                gain = _gain(strip, pixels, plane, levels)
                if gain is not None:
                    return Band(strip, gain, pixels, plane, levels)
    return None


def find_bands(image: Volume) -> list[Band]:
    """The bands of a frame, in the order in which they are to be removed."""
    pixels, plane, bands = image.data[0].astype(np.float32), image.grid, list[Band]()
    if image.source.modality in ("CT", "US") or min(plane.extent[:2]) < _LEAST_LENGTH_MM or min(pixels.shape) < 8:
        return bands
    levels = _Levels.of(pixels)
    while levels.bright > 0 and len(bands) < _MOST_BANDS and (band := _clearest_band(pixels, plane, levels)):
        band.remove_from(pixels)
        bands.append(band)
    return bands


def without_bands(image: Volume, bands: list[Band]) -> Volume:
    """``image`` without those of ``bands`` that it has."""
    if not bands:
        return image
    data = image.data.astype(np.float32)
    for band in bands:
        if band.holds_in(data[0]):
            band.remove_from(data[0])
    return replace(image, data=data)
