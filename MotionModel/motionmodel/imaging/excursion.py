"""How far the moving part of a DVF moves. Each function takes the lengths of its displacements."""

import numpy as np

_PART_SHARES = (0.001, 0.15)
"""Of all the places. The insert of a phantom carries from 1% to 10% of it."""
_LEAST_MM = 2.0
_MOST_FRINGE = 1.4
"""How many more places move a quarter as far as the furthest than half as far. In lung it is 3 times as many.
The liver can move as sharply as a phantom's insert, but fills over a quarter of an image of the belly."""


def _half_way_mm(lengths_mm: np.ndarray) -> float:
    return float(np.quantile(lengths_mm, 1 - _PART_SHARES[0])) / 2


def moves_alone(lengths_mm: np.ndarray) -> bool:
    """Whether one small part moves as a whole and the rest is still, as in a commissioning phantom."""
    half_mm = _half_way_mm(lengths_mm)
    part, with_fringe = np.mean(lengths_mm > half_mm), np.mean(lengths_mm > half_mm / 2)
    return bool(2 * half_mm > _LEAST_MM and part < _PART_SHARES[1] and with_fringe < _MOST_FRINGE * part)


def excursion(lengths_mm: np.ndarray, percent: float) -> float:
    """A high percentile of them all, or of a part that moves alone."""
    moving = lengths_mm[lengths_mm > _half_way_mm(lengths_mm)] if moves_alone(lengths_mm) else lengths_mm
    return float(np.percentile(moving, percent))
