"""``fit`` and ``track`` as one job, which is what the Track button asks for."""

from dataclasses import dataclass, replace

from motionmodel.progress import Progress, silent
from motionmodel.workflows.fitting import FitRequest, fit
from motionmodel.workflows.tracking import TrackRequest, TrackResult, track


@dataclass(frozen=True)
class FitAndTrackRequest:
    """``fit``, if there is one, writes the model of ``track``. Annotations that name no image lie on its reference."""

    fit: FitRequest | None
    track: TrackRequest


def fit_and_track(request: FitAndTrackRequest, progress: Progress = silent) -> TrackResult:
    given = request.track.annotations
    if request.fit is not None:
        phase = fit(request.fit, progress).reference_phase
        if given.drawn_on_frame is None and given.drawn_on_phase is None:
            given = replace(given, drawn_on_phase=phase)
    return track(replace(request.track, annotations=given), progress)
