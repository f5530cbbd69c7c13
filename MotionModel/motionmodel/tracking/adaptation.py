"""How a patient's coefficients differ from those of the model's usual breath, as learned from the cine."""

from __future__ import annotations

import math

import numpy as np

from motionmodel.modelling.modes import SHIFT_MODES
from motionmodel.motion import PatientModel
from motionmodel.tracking.slice_to_volume import MapEstimate
from motionmodel.tracking.tuning import ADAPTATION


class ResidualTrend:
    """This patient's recent residuals from the model's path, as a straight line in the depth of breath."""

    def __init__(self, size: int) -> None:
        self._moments, self._sums = np.zeros((2, 2)), np.zeros((2, size))

    def learn(self, depth: float, residual: np.ndarray) -> None:
        terms = np.array([[1.0], [depth]])
        self._moments = ADAPTATION.trend_memory * self._moments + terms * terms.T
        self._sums = ADAPTATION.trend_memory * self._sums + terms * residual

    @property
    def shifted(self) -> bool:
        """Whether the whole patient seems to lie beside the model at rest."""
        return math.hypot(*self.expected(0.0)[0][:SHIFT_MODES]) > ADAPTATION.noticed_shift_mm

    def expected(self, depth: float) -> tuple[np.ndarray, bool]:
        """The residual at ``depth``, and whether enough frames near that depth stand behind it."""
        (a, b), (_, d) = self._moments.tolist()
        a, d = a + 0.2, d + 0.1
        weights = np.array([d - b * depth, a * depth - b]) / (a * d - b * b)
        return weights @ self._sums, weights[0] + weights[1] * depth < ADAPTATION.most_leverage


class CovarianceScale:
    """The size of the patient's residuals, as a multiple of the variances that the model allows.

    The prior is wide, so that it can follow drift and unusual breaths. Recent residuals in the plane say how
    much of that width this patient uses, away from the plane too: it is their squared size over the number of modes
    that were measured (MacKay, Neural Computation 1992). Scaling a fit's covariance by it leaves the fit unchanged.
    """

    def __init__(self, model: PatientModel) -> None:
        # An assumed breath that fits in the plane is no likelier to be right away from it.
        self._least = 1.0 if model.evidence == "volume" else ADAPTATION.least_scale
        self._squares = self._measured = 0.0

    def learn(self, fit: MapEstimate, moved: bool) -> float:
        """Add a frame, and give the scale. A patient has ``moved`` who does not lie as in the model."""
        self._squares = ADAPTATION.scale_memory * self._squares + fit.squared_residual
        self._measured = ADAPTATION.scale_memory * self._measured + fit.measured_modes
        return max(self._squares / max(self._measured, 1.0), self._least, moved * ADAPTATION.least_scale_if_moved)
