"""How well a frame agrees with its prediction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_REGIONS = 4


def regions(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Number pixels by which of 4×4 parts of the image, with about equal counts, each lies in."""

    def quarter(places: np.ndarray) -> np.ndarray:
        return np.sort(places)[np.arange(1, _REGIONS) * len(places) // _REGIONS].searchsorted(places)

    return quarter(rows) * _REGIONS + quarter(columns)


@dataclass(frozen=True)
class Agreement:
    """How a frame agrees with its prediction: their correlation, and the share of the image where there is none."""

    match: float = 0.0
    lost: float = 1.0
    depth: float = 0.0
    """How far the predicted breath is from the reference, where that is known."""

    @classmethod
    def of(
        cls, seen: np.ndarray, predicted: np.ndarray, weights: np.ndarray, region: np.ndarray, depth: float = 0.0
    ) -> Agreement:
        """From normalised pixels, the weight of each, and their ``regions``."""
        weighted = weights * predicted
        both, own, other = (np.bincount(region, v) for v in (weighted * seen, weighted * predicted, weights * seen**2))
        lost = both < 0.3 * np.maximum(np.sqrt(own * other), 0.5 * own)
        total = own.sum() + 1e-12
        return cls(float(both.sum() / np.sqrt(total * other.sum() + 1e-12)), float(own @ lost / total), abs(depth))
