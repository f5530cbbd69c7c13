"""From live frames to answers: what is tracked, and when a position is too old to give. No sockets here."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.imaging import Frame, Grid, Series, Source, Volume
from motionmodel.live.answers import LiveAnswer
from motionmodel.live.recording import Recording
from motionmodel.methods.cine import check_annotations
from motionmodel.methods.table import METHODS, TrackingInputs, make_estimator
from motionmodel.modelling.placement import check_placement
from motionmodel.motion import TrackedMotion
from motionmodel.motion.local import LOST
from motionmodel.motion.provenance import Provenance
from motionmodel.progress import silent
from motionmodel.tracking.tracker import Tracker, Update

_LONGEST_MS = 1000 * LONGEST_HORIZON_S
_HORIZON_STEP_MS = 100.0
_CLOCK_SLACK_MS = 20.0
_MOST_AGE_MS = 10_000.0
_MOST_PLANES = 8


@dataclass(frozen=True)
class Timing:
    """A position is for the frame's timestamp, plus a horizon, plus ``latency_ms``.

    Attributes:
        latency_ms: Of the user's system, from our answer to its effect.
        horizon_ms: By default the frame's age as it is answered, so that the position is for now plus the latency.
        max_age_ms: An older frame is stale, and so is an answer that no other has followed for this long.
        stamp_on_arrival: Take a frame to have been acquired as it arrived, whatever its timestamp says.
    """

    latency_ms: float = 0.0
    horizon_ms: float | None = None
    max_age_ms: float = 500.0
    stamp_on_arrival: bool = False

    def __post_init__(self) -> None:
        latency, horizon = self.latency_ms, self.horizon_ms or 0.0
        if not (latency >= 0 and horizon >= 0 and latency + horizon <= _LONGEST_MS):
            raise InputError(f"The latency and horizon must not be negative, nor add up to over {_LONGEST_MS:g} ms.")
        if not 0 < self.max_age_ms <= _MOST_AGE_MS:
            remedy = give("max_age_ms", f"more than 0, up to {_MOST_AGE_MS:g},")
            raise InputError(f"A frame's age limit cannot be {self.max_age_ms:g} ms.", remedy)

    @property
    def horizons_ms(self) -> list[float]:
        """What to forecast. A frame's age is known only afterwards, and is interpolated between these."""
        if self.horizon_ms is not None:
            return [self.horizon_ms + self.latency_ms]
        last = min(self.latency_ms + self.max_age_ms, _LONGEST_MS)
        return np.linspace(self.latency_ms, last, math.ceil((last - self.latency_ms) / _HORIZON_STEP_MS) + 1).tolist()

    def ahead_ms(self, age_ms: float) -> float:
        return self.latency_ms + (max(age_ms, 0.0) if self.horizon_ms is None else self.horizon_ms)

    def problem(self, stamp_s: float, now_s: float) -> str:
        """Why a frame can have no position now, if it cannot."""
        age_ms, remedy = 1000 * (now_s - stamp_s), "synchronise the clocks, or have the server stamp on arrival"
        if not stamp_s:
            return "the frame has no timestamp; send one, or have the server stamp on arrival"
        if age_ms < -_CLOCK_SLACK_MS:
            return f"the frame's timestamp is {-age_ms:.0f} ms in the future; {remedy}"
        if age_ms > _MOST_AGE_MS:
            return f"stale: the frame's timestamp is {age_ms / 1000:.0f} s ago; {remedy}"
        if age_ms > self.max_age_ms or self.ahead_ms(age_ms) > _LONGEST_MS:
            return f"stale: the frame is {age_ms:.0f} ms old"
        return ""


class Feed:
    """Tracks live frames as ``request`` says.

    With a model, ``request.cine`` is not used. Without one, its first frame in each plane is the reference. Each
    frame that is tracked goes in the ``recording``, if there is one.
    """

    def __init__(self, request: TrackingInputs, timing: Timing, recording: Recording | None = None) -> None:
        self._request, self.timing, self._recording = replace(request, progress=silent), timing, recording
        self.labels = (*request.landmarks.labels, *(roi.name for roi in request.rois))
        self._statement = "" if request.correct or request.method not in METHODS else METHODS[request.method].statement
        self.restart()
        if request.model is None:
            self._start(request.cine)
        else:
            check_annotations(request.model, request.cine, request.landmarks, request.rois)

    def restart(self) -> None:
        """Forget every live frame."""
        self._tracker: Tracker | None = None
        self._planes: list[Grid] = []
        self._last: Volume | None = None
        self._first_s = self._last_s = self._changed_s = 0.0

    def follow(self, image: Volume, stamp_s: float) -> Update:
        """Track a frame, or raise an ``InputError`` that says why not."""
        if stamp_s <= self._last_s:
            raise InputError("The frame is no newer than the one before it.")
        if self._last is None or not image.equals(self._last):
            self._changed_s = stamp_s
        self._last, self._last_s, self._first_s = image, stamp_s, self._first_s or stamp_s
        if 1000 * (stamp_s - self._changed_s) > self.timing.max_age_ms:
            raise InputError("Stale: the image is frozen.")
        update = self._tracker_for(image).update(Frame(image, stamp_s - self._first_s))
        if self._recording is not None:
            kept = [state for state in update.states if state.horizon_ms < self.timing.horizons_ms[0] + 1]
            self._recording.add(image, stamp_s, kept)
        return update

    def recorded(self) -> tuple[Series, TrackedMotion]:
        """The recording's frames, and their motion at horizon 0 and at the shortest that is served."""
        assert self._recording is not None
        request, cine = (
            self._request,
            self._recording.cine(Source() if self._model.is_3d else self._model.reference.source),
        )
        result = TrackedMotion(
            self._model,
            self._recording.states(),
            tuple(cine.grids),
            request.landmarks,
            tuple(request.rois),
            request.method,
            request.correct,
            self._statement,
            Provenance(request.placement),
        )
        return cine, result

    def answer(self, update: Update, stamp_s: float, now_s: float) -> LiveAnswer:
        if problem := self.timing.problem(stamp_s, now_s):
            return LiveAnswer(stamp_s, problem)
        values = np.concatenate([update.positions, update.radii95_mm[..., None]], axis=-1)
        if not update.states[0].ok or not np.isfinite(values).all():
            return LiveAnswer(stamp_s, "untrusted: the frame does not match the patient's model or reference")
        age_ms = 1000 * (now_s - stamp_s)
        ahead_ms, horizons = self.timing.ahead_ms(age_ms), [state.horizon_ms for state in update.states]
        shares = [np.interp(ahead_ms, horizons, row) for row in np.eye(len(horizons))]
        then = np.tensordot(shares, values, 1)
        lost = update.statuses[0] == LOST
        then[lost, :3] = np.nan
        problem = f"lost: {lost.sum()} target(s), such as {self.labels[lost.argmax()]!r}" if lost.any() else ""
        return LiveAnswer(
            stamp_s,
            problem,
            self.labels,
            then[:, :3],
            then[:, 3],
            ahead_ms,
            age_ms,
            self._statement,
            status=tuple(update.status),
        )

    def _tracker_for(self, image: Volume) -> Tracker:
        request = self._request
        if self._tracker is None:
            self._start(request.cine if request.model is None else Series([image]))
        if not any(plane.matches(image.grid) for plane in self._planes):
            if request.model is None:
                remedy = give("model", "a 3D model")
                raise InputError("The frame is not in a plane that was drawn on.", "image such a plane", remedy)
            check_placement(request.model, Series([image]), request.setup)
            # What is kept for each plane must not pile up if the plane keeps moving.
            if len(self._planes) == _MOST_PLANES:
                self._start(Series([image]))
            else:
                self._planes.append(image.grid)
        assert self._tracker is not None
        return self._tracker

    def _start(self, cine: Series) -> None:
        request = replace(self._request, cine=cine)
        estimator = make_estimator(request)
        check_annotations(estimator.model, cine, request.landmarks, request.rois)
        if request.model is None:
            for frames in cine.positions:
                any(estimator.estimate(Frame(cine.images[frame], 0.0)).ok for frame in frames)
        self._model, self._statement = estimator.model, self._statement or estimator.model.statement
        self._tracker = Tracker(estimator, request.landmarks, request.rois, self.timing.horizons_ms, request.drawings)
        self._planes = cine.grids
