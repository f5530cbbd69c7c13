"""What a frame says of one target, and the fit of the whole that it is set against."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.motion import Basis
from motionmodel.motion.local import INFERRED
from motionmodel.tracking.local.views import RegionSection

_INNER_STEPS = 3


class Observation(NamedTuple):
    """What a frame says of a target.

    Attributes:
        shift: (i, j) in pixels, from where the fit of the whole puts it.
        weight: How much of that applies, from 0 to 1.
        variance: Of the match, in mm².
        unsure_mm: A further error that the frame points to: motion through the plane, or a rival match.
        outline, nodes: Its section, and where that lies in the frame (n, 2).
        misfit_mm: How far a good match was from the fit of the whole, whether or not it was followed.
    """

    status: int = INFERRED
    shift: tuple[float, float] = (0.0, 0.0)
    weight: float = 0.0
    variance: float = 0.0
    unsure_mm: float = 0.0
    outline: RegionSection | None = None
    nodes: np.ndarray | None = None
    misfit_mm: float = 0.0


class GlobalFit(NamedTuple):
    """The fit of the whole frame, whose working pixels are ``grid``, around a target that it has moved by ``shift``."""

    basis: Basis
    coefficients: np.ndarray
    grid: Grid
    shift: np.ndarray

    def moved(self, points: np.ndarray) -> np.ndarray:
        """The pixels (n, 2) at which it puts ``points`` (n, 3) of the reference that lie well inside an organ."""
        places = (points + self.shift)[None]
        for _ in range(_INNER_STEPS):
            places = points - self.basis.displacement(places, self.coefficients[None])
        return self.grid.to_index(places[0])[:, :2]

    def back(self, pixels: np.ndarray) -> np.ndarray:
        """The points (n, 3) of the reference that it shows at ``pixels`` (n, 2)."""
        places = self.grid.origin + pixels @ self.grid.affine[:3, :2].T
        return places + self.basis.displacement(places[None], self.coefficients[None])[0]


def ramp(value: float, zero: float, one: float) -> float:
    """0 at ``zero`` and 1 at ``one``, and level beyond them."""
    return min(max((value - zero) / (one - zero), 0.0), 1.0)
