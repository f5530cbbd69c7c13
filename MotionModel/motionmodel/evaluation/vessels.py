"""Reference paths for a cine that has no landmarks: small features followed by template matching.

It shares nothing with the methods that it judges, and unlike them it may look at the whole recording.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, signal

from motionmodel.errors import InputError
from motionmodel.imaging import Series, Volume

_PIXEL_MM = 1.5
_PATCH_MM, _WIDE_PATCH_MM = 9.0, 15.0
_REACH_MM = 36.0
_CANDIDATES, _FOLLOWED, _KEPT = 120, 30, 12
_SURVEYED_FRAMES = 30
_FRAMES_AT_ONCE = 256
_LEAST_MATCH = 0.6
_LEAST_MOTION_MM = 0.5
_MOST_RESIDUAL_MM = 4.0
_MOST_GAP_MM = 1.2
_COST_PER_MM2 = 0.001


def _corners(image: np.ndarray, radius: int, margin: int) -> np.ndarray:
    """The (row, column) of the patches that are best pinned down in both directions (Shi and Tomasi)."""
    down, across = np.gradient(image)
    a, b, c = (ndimage.gaussian_filter(p, radius / 2.5) for p in (down * down, down * across, across * across))
    strength = (a + c) / 2 - np.hypot((a - c) / 2, b)
    peaks = np.argwhere(strength == ndimage.maximum_filter(strength, radius + 2))
    peaks = peaks[np.all((peaks >= margin) & (peaks < np.array(image.shape) - margin), axis=1)]
    return peaks[np.argsort(-strength[tuple(peaks.T)])[:_CANDIDATES]]


class _Matcher:
    """Finds patches of the first frame in any other."""

    def __init__(self, images: Sequence[Volume]) -> None:
        plane = images[0].grid
        self.pixel_mm = max(_PIXEL_MM, *plane.spacing[:2])
        self.grid = plane.with_spacing(self.pixel_mm)
        sizes = (_PATCH_MM, _WIDE_PATCH_MM, _REACH_MM)
        self.radius, self.wide, self._reach = (max(2, round(mm / self.pixel_mm)) for mm in sizes)
        frames = (image if image.grid.matches(self.grid) else image.resampled(self.grid) for image in images)
        self.frames = [np.nan_to_num(frame.smoothed(0.7 * self.pixel_mm).data[0]) for frame in frames]

    def _correlations(
        self, corner: np.ndarray, radius: int, low: np.ndarray, frames: Sequence[np.ndarray]
    ) -> np.ndarray:
        (row, column), high = corner, corner + self._reach + radius + 1
        patch = self.frames[0][row - radius : row + radius + 1, column - radius : column + radius + 1]
        patch = (patch - patch.mean()) / (patch.std() + 1e-9)
        areas = np.array([frame[low[0] : high[0], low[1] : high[1]] for frame in frames])
        areas = (areas - areas.mean()) / (areas.std() + 1e-9)
        means, squares = (
            ndimage.uniform_filter(values, len(patch), axes=(1, 2))[:, radius:-radius, radius:-radius]
            for values in (areas, areas * areas)
        )
        products = signal.fftconvolve(areas, patch[None, ::-1, ::-1], "valid", axes=(1, 2)) / patch.size
        return products / np.sqrt(np.maximum(squares - means**2, 1e-4))

    def follow(self, corner: np.ndarray, step: int = 1, wide: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The (row, column) of a patch in every ``step``-th frame, and its correlation there."""
        radius = self.wide if wide else self.radius
        low, frames = np.maximum(corner - self._reach - radius, 0), self.frames[::step]
        last, places, matches = corner - low - radius, [], []
        cost = _COST_PER_MM2 * self.pixel_mm**2 / min(step, 8)
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            maps = self._correlations(corner, radius, low, frames[first : first + _FRAMES_AT_ONCE])
            rows, columns = np.ogrid[: maps.shape[1], : maps.shape[2]]
            for scores in maps:
                # Of two like vessels, the one nearer the last place is meant.
                nearby = scores - cost * ((rows - last[0]) ** 2 + (columns - last[1]) ** 2)
                peak, match = _summit(scores, np.array(np.unravel_index(nearby.argmax(), scores.shape)))
                last = peak if match >= _LEAST_MATCH else last
                places.append(peak + low + radius)
                matches.append(match)
        return np.array(places), np.array(matches)


def _summit(scores: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
    """The top of a paraboloid through the scores around ``start``, and the score. At the edge there is no match."""
    row, column = start
    if not (0 < row < scores.shape[0] - 1 and 0 < column < scores.shape[1] - 1):
        return start, 0.0
    (nw, n, ne), (w, middle, e), (sw, s, se) = scores[row - 1 : row + 2, column - 1 : column + 2].tolist()
    a, b, c = n + s - 2 * middle, (nw + se - ne - sw) / 4, w + e - 2 * middle
    if a >= 0 or a * c <= b * b:
        return start, 0.0
    step = np.array([b * (e - w) - c * (s - n), b * (s - n) - a * (e - w)]) / (2 * (a * c - b * b))
    return start + step.clip(-1.5, 1.5), middle


def _residuals(paths: np.ndarray) -> np.ndarray:
    """How far each of ``paths`` (features, frames, 2) is from following the breathing that most of them show."""
    centred = paths - np.median(paths, axis=1, keepdims=True)
    alike = centred / (np.linalg.norm(centred, axis=(1, 2), keepdims=True) + 1e-9)
    common = np.linalg.svd(alike.swapaxes(0, 1).reshape(paths.shape[1], -1), full_matrices=False)[2][0].reshape(-1, 2)
    shares = np.linalg.norm(common, axis=1)
    voters = shares > shares.max() / 2
    depths = np.median(np.einsum("nta,na->nt", alike[voters], common[voters] / shares[voters, None]), axis=0)
    terms = np.column_stack([np.ones(len(depths)), depths, depths**2, np.gradient(depths)])
    return np.linalg.norm(paths - terms @ (np.linalg.pinv(terms) @ paths), axis=-1)


def vessel_paths(cine: Series) -> np.ndarray:
    """LPS positions (frames, features, 3) in a cine of one plane; NaN where a feature could not be found."""
    lacking = InputError("No moving feature could be followed through the cine.", "give its positions in truth.csv")
    matcher = _Matcher(cine.images)
    corners, step = _corners(matcher.frames[0], matcher.radius, matcher.wide), max(1, len(cine) // _SURVEYED_FRAMES)
    if len(cine) < 3 or not len(corners):
        raise lacking
    places, matches = map(np.array, zip(*(matcher.follow(corner, step) for corner in corners), strict=True))
    likeness = np.percentile(matches, 10, axis=1)
    motion = matcher.pixel_mm * np.linalg.norm(np.subtract(*np.percentile(places, (85, 15), axis=1)), axis=-1)
    # A patch that hops between look-alikes moves far, but not with the breath.
    motion[(likeness < _LEAST_MATCH) | (matcher.pixel_mm * _residuals(places).mean(axis=1) > motion / 8)] = 0
    moving = np.flatnonzero(motion > max(_LEAST_MOTION_MM, 0.5 * np.percentile(motion, 95)))
    # Where organs slide past each other, a wider patch goes another way.
    gaps = [np.linalg.norm(matcher.follow(corners[n], step, wide=True)[0] - places[n], axis=1) for n in moving]
    moving = moving[[matcher.pixel_mm * np.percentile(gap, 80) <= _MOST_GAP_MM for gap in gaps]]
    if not len(moving):
        raise lacking

    corners = corners[moving[np.argsort(-likeness[moving])[:_FOLLOWED]]]
    places, matches = map(np.array, zip(*map(matcher.follow, corners), strict=True))
    places[(matches < _LEAST_MATCH) | (matcher.pixel_mm * _residuals(places) > _MOST_RESIDUAL_MM)] = np.nan
    places[:, 0] = corners
    lost = np.isnan(places[..., 0]).mean(axis=1)
    kept = [number for number in np.argsort(-np.percentile(matches, 10, axis=1)) if lost[number] <= 0.1][:_KEPT]
    if not kept:
        raise lacking
    return matcher.grid.to_world(np.pad(places[kept].swapaxes(0, 1)[..., ::-1], ((0, 0), (0, 0), (0, 1))))
