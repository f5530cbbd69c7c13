"""``track``: the targets' positions through a cine, now and ahead of time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from motionmodel.errors import InputError, give
from motionmodel.imaging import Series, Source
from motionmodel.io.atomic import atomic_folder
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_cine, require_geometry
from motionmodel.io.models import read_model
from motionmodel.io.results import RESULT_FILES, write_result_files
from motionmodel.methods.cine import OutsideError, track_inputs
from motionmodel.methods.table import DEFAULT, TrackingInputs, check_inputs
from motionmodel.modelling.placement import read_placement
from motionmodel.motion import TrackedMotion, Trajectories
from motionmodel.motion.breathing import setup_shift
from motionmodel.motion.targets import Located
from motionmodel.progress import Progress, silent
from motionmodel.tracking.tracker import Update
from motionmodel.workflows.drawn_on import Annotations, read_annotations
from motionmodel.workflows.propagation import AnnotationMapper


@dataclass(frozen=True, kw_only=True)
class TrackingFiles:
    """What is followed, and how: the part of a request that recorded and live frames share.

    Attributes:
        model: Without one, motion is in-plane.
        more_annotations: Those that were drawn on other images.
        setup: Today's volume, a transform file or a DICOM registration.
        method, weights, correct: As in ``motionmodel.track``.
    """

    model: Path | None = None
    annotations: Annotations = Annotations()
    more_annotations: tuple[Annotations, ...] = ()
    setup: Path | None = None
    method: str = DEFAULT
    weights: Path | None = None
    correct: bool = False
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None


@dataclass(frozen=True)
class TrackRequest(TrackingFiles):
    """``out`` is the folder to write. Horizon 0 is always tracked."""

    cine: Path
    out: Path
    horizons_ms: tuple[float, ...] = ()


@dataclass(frozen=True)
class TrackResult:
    """Counts of what was tracked; ``read_result`` reads the motion itself.

    Attributes:
        is_oriented: Whether positions are along the patient's axes, and not merely the image's.
        setup_shift_mm: Along L, P and S at the end of the cine, apart from breathing.
        statement: Which of the motion is measured and which is assumed.
    """

    frames: int
    trusted_frames: int
    targets: int
    is_3d: bool
    is_oriented: bool
    setup_shift_mm: tuple[float, ...]
    statement: str


def read_inputs(files: TrackingFiles, cine: Path | None, progress: Progress = silent) -> TrackingInputs:
    """What is to be tracked, with the annotations carried to the reference.

    For live frames, ``cine`` is ``drawn_on``: a recording in their planes, which a model can do without.
    """
    given, stored = files.annotations, read_model(files.model) if files.model else None
    model = stored if stored and stored.is_3d else None
    check_inputs(files.method, model, files.weights, files.correct)
    frames, room = Series([]), Source()
    if cine is not None:
        frames = read_cine(cine, files.overrides, progress)
        require_geometry(frames, need_orientation=model is not None)
        room = frames.source if frames.grids[0].is_slice else room
        if given.drawn_on and given.drawn_on.exists() and given.drawn_on.samefile(cine):
            given = replace(given, drawn_on=Path(frames.source.name))
    elif model is None or given.drawn_on_frame is not None:
        remedies = [give("drawn_on", "the recorded frame or cine that was"), give("model", "a 3D model")]
        raise InputError("Live frames cannot have been drawn on.", *remedies[: 1 if model else 2])
    setup = read_placement(model, files.setup, room, files.device, progress)
    mapper = AnnotationMapper(model, frames, setup, device=files.device, progress=progress)
    landmarks, rois, reference, drawings = read_annotations([given, *files.more_annotations], mapper, files.overrides)
    return TrackingInputs(
        frames,
        model,
        setup,
        landmarks,
        rois,
        files.method,
        files.weights,
        files.correct,
        files.device,
        progress,
        reference,
        drawings,
    )


class _Recorder:
    """Keeps each frame's rows as the tracker gave them, and the time that they took."""

    def __init__(self) -> None:
        self.rows: list[tuple[np.ndarray, ...]] = []
        self.seconds: list[float] = []

    def __call__(self, update: Update, seconds: float) -> None:
        self.rows.append((update.positions, update.radii95_mm, update.statuses))
        self.seconds.append(seconds)

    def trajectories(self, result: TrackedMotion) -> list[Trajectories]:
        labels, states = (*result.landmarks.labels, *(roi.name for roi in result.rois)), result.states
        columns = [np.stack(column, axis=1) for column in zip(*self.rows, strict=True)]
        return [
            Trajectories.of(labels, states, float(horizon), Located(*(column[n] for column in columns)))
            for n, horizon in enumerate(states.horizons_ms)
        ]

    def timing(self) -> dict[str, object]:
        median, p99 = (1000 * np.percentile(self.seconds, (50, 99))).round(3).tolist()
        return {"ms_per_frame": {"median": median, "p99": p99}}


def track(request: TrackRequest, progress: Progress = silent) -> TrackResult:
    """Read the inputs, track the cine and write the result's folder."""
    given = request.annotations
    files: tuple[Path | None, ...] = (
        request.cine,
        request.model,
        request.setup,
        request.weights,
        given.landmarks,
        given.roi,
        given.drawn_on,
    )
    files += tuple(path for more in request.more_annotations for path in (more.landmarks, more.roi, more.drawn_on))
    with atomic_folder(request.out, files, RESULT_FILES) as folder:
        inputs, recorder = read_inputs(request, request.cine, progress), _Recorder()
        try:
            with threadpool_limits(1, "blas"):  # The products are too small to gain from waking other threads.
                result = track_inputs(inputs, request.horizons_ms, recorder)
        except OutsideError as error:
            raise error.about(given.landmarks if error.label in inputs.landmarks.labels else given.roi) from None
        progress("Writing", 0.0)
        write_result_files(folder, result, recorder.trajectories(result), recorder.timing())
    return TrackResult(
        len(result),
        int(result.states.ok.sum()),
        len(result.landmarks) + len(result.rois),
        result.model.is_3d,
        result.model.reference.is_oriented,
        tuple(setup_shift(result).tolist()),
        result.statement,
    )
