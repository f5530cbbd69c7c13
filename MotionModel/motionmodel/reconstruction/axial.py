"""Breathing signals of axial slices, through which the organs pass instead of moving within them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Volume
from motionmodel.reconstruction.signals import (
    SliceSurrogate,
    blank_frames,
    look_level,
    node_lattice,
    seen_as,
    unit_rows,
    weighted_median,
)
from motionmodel.reconstruction.slab import SlicePosition
from motionmodel.reconstruction.sorting import cheapest_path

_COMPONENTS = 6
_LEAST_SIGNAL_TO_NOISE = 6.0
_CURVE_POINTS = 200
_WINDOW_MM = 10.0
_USUAL_SPREAD_MM = 3.5


@dataclass(frozen=True, eq=False)
class _Path:
    """How one position's frames change: ``along`` is standardised, and ``change`` is the image's rate along it."""

    mean: np.ndarray
    change: np.ndarray
    scores: np.ndarray
    along: np.ndarray
    looks: np.ndarray
    misfits: np.ndarray
    clear: bool


def through_plane_signals(positions: Sequence[SlicePosition], on_done: Callable[[float], None]) -> list[SliceSurrogate]:
    """The distance along the curve that each position's frames trace, scaled by the anatomy above and below."""
    paths: list[_Path] = []
    for position in positions:
        on_done(len(paths) / len(positions))
        paths.append(_path(position))
    heights = np.array([position.grid.origin[2] for position in positions])
    slopes = np.gradient([path.mean for path in paths], heights, axis=0)
    signs = _signs(paths, slopes)
    return [_signal(*each) for each in zip(positions, paths, slopes, signs, strict=True)]


def _path(position: SlicePosition) -> _Path:
    level = look_level(position.grid)
    frames, blank = seen_as(position, level, normalised=False), blank_frames(position)
    looks = unit_rows(level.normalised(frames))
    frames[blank] = mean = frames[~blank].mean(axis=0) if not blank.all() else frames[0]
    scores, along, misfits, clear = _curve((frames - mean).reshape(len(frames), -1))
    misfits[blank] = np.inf
    return _Path(mean, np.einsum("fji,f->ji", frames - mean, along) / len(along), scores, along, looks, misfits, clear)


def _signs(paths: list[_Path], slopes: np.ndarray) -> list[int]:
    """Which way along each path is inhale.

    At inhale a slice shows what lay above it, so it changes as the anatomy does with height. Breathing also lingers
    at exhale, and neighbours change alike. The best chain of signs is found by dynamic programming.
    """
    changes, slopes = unit_rows(np.array([path.change for path in paths])), unit_rows(slopes)
    alone = (changes * slopes).sum(axis=1) + 0.3 * np.array([np.tanh(np.mean(path.along**3)) for path in paths])
    alike, both = 2 * (changes[1:] * changes[:-1]).sum(axis=1), np.array([1, -1])
    return both[cheapest_path(-np.outer(alone, both), (-link * np.outer(both, both) for link in alike))].tolist()


def _signal(position: SlicePosition, path: _Path, slope: np.ndarray, sign: int) -> SliceSurrogate:
    plane, grid, lattice = position.grid, look_level(position.grid).grid, node_lattice(position.grid)
    both, of_slope, of_change = (
        ndimage.gaussian_filter(x, _WINDOW_MM / grid.spacing[0]) + 1e-12
        for x in (sign * path.change * slope, slope**2, path.change**2)
    )
    rates, evidence = (both / (of_slope + 0.02 * of_slope.mean())).clip(0), both.clip(0) ** 2 / of_slope
    agreement = both.sum() / np.sqrt(of_slope.sum() * of_change.sum())
    scale = max(weighted_median(rates, evidence), 1e-3) if agreement > 0.2 else _USUAL_SPREAD_MM
    rates, evidence = (Volume(x[None], grid).resampled(lattice).data[0] for x in (rates / scale, evidence))
    depths, upwards = sign * scale * path.along, plane.normal * np.sign(plane.normal[2])
    rates = rates.clip(0, 1.5)[..., None] * upwards
    return SliceSurrogate(depths, -depths, path.scores, lattice, rates, evidence, path.looks, path.misfits, path.clear)


def _curve(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The main components of centred ``rows``, each row's standardised arc length, its distance from the curve,
    and whether the curve stands out from the noise."""
    keys = rows[:: len(rows) // 200 + 1]
    values, vectors = np.linalg.eigh(keys @ keys.T)
    main = unit_rows(vectors[:, : -_COMPONENTS - 1 : -1].T @ keys)
    scores = (rows @ main.T).astype(float) / np.sqrt(values[-1] / len(keys) + 1e-20)
    along = scores[:, 0]
    if np.ptp(along) == 0:
        return scores, along, np.zeros(len(rows)), False
    for _ in range(6):
        along = (along - along.min()) / np.ptp(along) * 2 - 1
        coefficients = np.polynomial.chebyshev.chebfit(along, scores, min(4, len(rows) // 6))
        curve = np.polynomial.chebyshev.chebval(np.linspace(-1.05, 1.05, _CURVE_POINTS), coefficients).T
        lengths = np.cumsum(np.linalg.norm(np.diff(curve, axis=0, prepend=curve[:1]), axis=1))
        nearest = ((curve**2).sum(axis=1) - 2 * scores @ curve.T).argmin(axis=1)
        along = lengths[nearest]
    clear = bool(values[-1] > _LEAST_SIGNAL_TO_NOISE * np.median(values))
    explained = (curve[nearest] * np.sqrt(values[-1] / len(keys))).astype(np.float32) @ main
    misfits = ((rows - explained) ** 2).sum(axis=1)
    return scores, (along - along.mean()) / (along.std() + 1e-12), misfits / (20 * np.median(misfits) + 1e-20), clear
