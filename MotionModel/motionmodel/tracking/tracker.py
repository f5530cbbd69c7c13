"""From a frame to the targets' positions, now and ahead of time."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from motionmodel.forecasting.horizons import Predictor, StateForecaster
from motionmodel.imaging import Frame, Landmarks, Roi
from motionmodel.imaging.padding import without_padding
from motionmodel.imaging.reprs import short_repr
from motionmodel.imaging.series import SLACK_S
from motionmodel.motion import MotionState, Targets
from motionmodel.motion.local import STATUSES
from motionmodel.tracking.estimator import ByPlane, Estimator
from motionmodel.tracking.local.measurement import LocalMeasurement
from motionmodel.tracking.local.views import Drawing

FROZEN_S = 0.5
"""Any scanner's noise changes from frame to frame, so pixels that stay the same for longer than this are stale."""


@dataclass(frozen=True, eq=False)
class Update:
    """For each horizon: the state, the targets' LPS positions (horizons, targets, 3) and their 95% radii in mm.

    ``statuses`` (horizons, targets) are indices into ``STATUSES``, and are those of the frame at every horizon.
    """

    states: list[MotionState]
    positions: np.ndarray
    radii95_mm: np.ndarray
    statuses: np.ndarray
    __repr__ = short_repr

    @property
    def status(self) -> list[str]:
        """``measured``, ``inferred`` or ``lost``, for each target."""
        return [STATUSES[number] for number in self.statuses[0]]


class Tracker:
    """Follows a cine as it arrives. ``landmarks`` and ``rois`` lie on the reference of the estimator's model.

    ``drawings`` has, by label, those that were drawn on a frame, which are sought as they looked there.
    """

    def __init__(
        self,
        estimator: Estimator,
        landmarks: Landmarks = Landmarks(),
        rois: Sequence[Roi] = (),
        horizons_ms: Iterable[float] = (),
        drawings: Mapping[str, Drawing] | None = None,
    ) -> None:
        self._estimator = estimator
        predictor = estimator if isinstance(estimator, Predictor) else None
        self._forecaster = StateForecaster(estimator.model, horizons_ms, predictor)
        self.horizons_ms = self._forecaster.horizons_ms
        self.targets = Targets(estimator.model, landmarks, rois)
        self.measurement = None
        if hasattr(estimator, "matched"):
            self.measurement = LocalMeasurement(self.targets, landmarks, rois, drawings or {})
        self._changes: ByPlane[list[Frame]] = ByPlane(lambda _: [])

    def _unless_frozen(self, frame: Frame) -> Frame:
        """``frame``, or a blank one, which no estimator trusts, if its plane has long shown the same pixels."""
        last, pixels = self._changes[frame.image.grid], frame.image.data
        if not last or not np.array_equal(last[0].image.data, pixels) or frame.time_s < last[0].time_s:
            last[:] = [replace(frame, image=replace(frame.image, data=pixels.copy()))]
        elif frame.time_s - last[0].time_s > FROZEN_S + SLACK_S:
            return replace(frame, image=replace(frame.image, data=np.zeros_like(pixels)))
        return frame

    def update(self, frame: Frame) -> Update:
        frame = self._unless_frozen(frame)
        state = self._estimator.estimate(replace(frame, image=without_padding(frame.image)))
        if self.measurement:
            state = self.measurement.measure(state, getattr(self._estimator, "matched", None))
        states = self._forecaster.update(state)
        return Update(states, *self.targets.locate(states))
