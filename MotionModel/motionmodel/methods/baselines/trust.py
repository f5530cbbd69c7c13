"""What a baseline reports for a frame that it cannot trust."""

from __future__ import annotations

import numpy as np

from motionmodel.motion import MotionState, PatientModel
from motionmodel.tracking.tuning import VERDICT


class LastTrusted:
    """Makes the states of ``model``. An untrusted frame repeats the last trusted one, with a breath's uncertainty."""

    def __init__(self, model: PatientModel, setup: np.ndarray) -> None:
        self._setup, self._unknown = setup, VERDICT.untrusted_breaths * model.prior.breath
        self._factor = np.zeros((model.basis.rank,) * 2, np.float32)
        self._coefficients, self._ever_trusted = model.prior.at(0.0), False

    def state(
        self, time_s: float, found: np.ndarray | None = None, ok: bool = False, match: float = 0.0
    ) -> MotionState:
        """Until a frame has been trusted, any coefficients that were ``found`` are better than none."""
        if found is not None and (ok or not self._ever_trusted):
            self._coefficients, self._ever_trusted = found.astype(np.float32), ok
        deviations = np.zeros_like(self._unknown) if ok else self._unknown
        return MotionState(time_s, 0.0, self._coefficients, self._factor, deviations, self._setup, ok, match)
