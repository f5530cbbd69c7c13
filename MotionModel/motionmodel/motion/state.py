"""What is known of the motion at one instant."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from motionmodel.imaging.reprs import short_repr
from motionmodel.motion.local import LocalMotion


@dataclass(frozen=True, eq=False)
class MotionState:
    """The motion at ``time_s + horizon_ms``, as estimated from the frames up to ``time_s``.

    A ``PatientModel`` turns it into points, contours, a field, a volume or an uncertainty map.

    Attributes:
        coefficients: (size,) for the model's basis.
        factor: (rank, rank), upper triangular. ``factor @ factor.T`` is the covariance of the modes'
            coefficients, given the frame.
        deviations: (size,) further, independent errors: those of the forecast and of lattice nodes.
        setup: 4×4 rigid matrix that places the model in the room.
        ok: False if the frame could not be trusted, so that the state is only carried on from earlier ones.
        match: How well the model explains the frame, as a correlation.
        local: What the frame showed at the targets, if the method looked.
    """

    time_s: float
    horizon_ms: float
    coefficients: np.ndarray
    factor: np.ndarray
    deviations: np.ndarray
    setup: np.ndarray
    ok: bool
    match: float
    local: LocalMotion | None = None
    __repr__ = short_repr

    @property
    def covariance(self) -> np.ndarray:
        """Of the modes' coefficients, (rank, rank)."""
        return self.factor @ self.factor.T + np.diag(self.deviations[: len(self.factor)] ** 2)
