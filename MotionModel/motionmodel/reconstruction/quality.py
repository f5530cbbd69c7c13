"""How good a 4D image is, without its truth (Vázquez Romaguera 2021, section 5.4 and appendix A)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy  # Its signal loads slowly, and so only when first used.
from numpy.lib.stride_tricks import sliding_window_view

from motionmodel.imaging.reprs import short_repr
from motionmodel.reconstruction.breathing import Breathing
from motionmodel.reconstruction.diaphragm import Diaphragm
from motionmodel.reconstruction.signals import shows_height
from motionmodel.reconstruction.sorting import Sorting

_TOLERANCE_MM = 2.0
_MOST_VOLUMES_MEASURED = 30


@dataclass(frozen=True, eq=False)
class Quality:
    """The first three have a value for each volume, and the last two for each position where breathing shows.

    Attributes:
        factors: From 1, when every slice was acquired in the volume's state, to 0. A slice counts for less the
            further it is from that state, before any synthesis, and for nothing if it was not trusted.
        mismatches_mm: The mean distance of the slices' depths from their median, before any synthesis.
        depths_mm: That median, after synthesis.
        diaphragm_variance_mm2: Equation 5.9: the variance of the diaphragm's height among three neighbouring
            slices. None where no diaphragm is seen.
        slice_difference: Equation A.2, per pixel and as a share of the image's variance.
        roughness_mm: Equation 5.10: the mean distance of a position's sorted signal from its smoothed self.
        discrepancy_mm: Equation 5.11: the mean distance of that smoothed signal from the most typical position's.
        amplitudes_mm: The range of each position's smoothed signal.
        cycles: The number of breaths in it.
    """

    factors: np.ndarray
    mismatches_mm: np.ndarray
    depths_mm: np.ndarray
    diaphragm_variance_mm2: float | None
    slice_difference: float
    roughness_mm: float
    discrepancy_mm: float
    amplitudes_mm: np.ndarray
    cycles: np.ndarray

    __repr__ = short_repr


def measure(breathing: Breathing, sorting: Sorting, slices: list[list[np.ndarray]], periodic: bool) -> Quality:
    """``slices`` are those of ``sorting``. With ``periodic``, the last volume leads back to the first."""
    acquired, trusted = (
        breathing.of_frames(x, sorting.frames)[:, breathing.clear] for x in (breathing.depths_mm, breathing.trusted)
    )
    shown = acquired + sorting.shifts[:, breathing.clear] * breathing.breath_mm
    depths = np.median(shown, axis=1)
    nearness = np.exp(-(((acquired - depths[:, None]) / _TOLERANCE_MM) ** 2))
    smooth = scipy.signal.savgol_filter(shown, 5, 2, axis=0, mode="wrap" if periodic else "nearest")
    centred = smooth - smooth.mean(axis=0)
    amplitudes = np.ptp(smooth if sorting.times_s is None else scipy.signal.detrend(smooth, axis=0), axis=0)
    reference = centred[:, [np.argsort(amplitudes)[len(amplitudes) // 2]]]
    some = slices[:: len(slices) // _MOST_VOLUMES_MEASURED + 1]
    return Quality(
        (nearness * trusted).mean(axis=1),
        np.abs(acquired - np.median(acquired, axis=1, keepdims=True)).mean(axis=1),
        depths,
        _diaphragm_variance(breathing, some),
        float(np.mean([_slice_difference(np.array(volume, np.float32)) for volume in some])),
        float(np.abs(shown - smooth).mean()),
        float(np.abs(centred - reference).mean()),
        amplitudes,
        _cycles(centred),
    )


def _slice_difference(volume: np.ndarray) -> float:
    return float(np.mean(np.diff(volume, axis=0) ** 2) / (volume.var() + 1e-12))


def _diaphragm_variance(breathing: Breathing, slices: list[list[np.ndarray]]) -> float | None:
    positions = breathing.slab.positions
    if len(positions) < 3 or not shows_height(breathing.slab.grid):
        return None
    heights = []
    for position, clear, column in zip(positions, breathing.clear, zip(*slices, strict=True), strict=True):
        diaphragm = Diaphragm(position)
        heights.append(np.where(diaphragm.columns & clear, diaphragm.heights_mm(column), np.nan))
    variances = sliding_window_view(np.array(heights), 3, axis=0).var(axis=-1)
    seen = np.isfinite(variances[:, 0])
    # The thesis picks one good column by hand. Here each window takes the median of the columns that show an edge.
    windows = [
        np.median(window[:, columns], axis=1) for window, columns in zip(variances, seen, strict=True) if columns.any()
    ]
    return float(np.median(np.mean(windows, axis=1))) if windows else None


def _cycles(centred: np.ndarray) -> np.ndarray:
    """The periods, over the length of each column, of the sine that fits it best."""
    counts = np.arange(0.25, len(centred) / 2, 0.05)
    angles = 2 * np.pi * counts[:, None] * np.arange(len(centred)) / len(centred)
    sines = np.linalg.qr(np.stack([np.sin(angles), np.cos(angles), np.ones_like(angles)], axis=-1))[0]
    return counts[((sines.transpose(0, 2, 1) @ centred) ** 2).sum(axis=1).argmax(axis=0)]
