"""``track``: the targets' positions through a cine or a breathing trace, now and ahead of time."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from motionmodel import __version__
from motionmodel.errors import InputError, check, give, omit, run
from motionmodel.forecasting.horizons import with_horizons
from motionmodel.imaging import Series, Source
from motionmodel.io.atomic import atomic_folder
from motionmodel.io.checksums import checksums
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_cine, require_geometry
from motionmodel.io.limits import existing
from motionmodel.io.models import read_model
from motionmodel.io.results import RESULT_FILES, write_positions, write_result_files
from motionmodel.io.tables import is_trace_file
from motionmodel.io.trackrad import trackrad_case
from motionmodel.methods.cine import OutsideError, check_annotations, track_inputs
from motionmodel.methods.table import DEFAULT, TrackingInputs, check_inputs
from motionmodel.modelling.placement import read_placement
from motionmodel.motion import TrackedMotion, Trajectories
from motionmodel.motion.breathing import setup_shift
from motionmodel.motion.lag import POOR_CORRELATION
from motionmodel.motion.provenance import BreathingTrace, DrawnOn
from motionmodel.motion.targets import Located
from motionmodel.progress import Progress, silent
from motionmodel.tracking import correspondence
from motionmodel.tracking.surrogate_signal import TraceOptions, read_signals
from motionmodel.tracking.trace_driven import drive
from motionmodel.tracking.tracker import Update
from motionmodel.workflows.contour_scores import contour_scores
from motionmodel.workflows.drawn_on import Annotations, read_annotations
from motionmodel.workflows.propagation import AnnotationMapper

_SURROGATE_FILE = "surrogate.csv"
_TABLES = (".csv", ".tsv", ".txt", ".dat")
_LEAST_SHARED_S = 3.0
_MOST_NOTED = 5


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
    """``out`` is the folder to write. Horizon 0 is always tracked.

    Attributes:
        cine: Or an external breathing trace that drives the model, or the folder of a TrackRAD case.
        scan_trace: With a trace: that of the 4D scan, from the same device, which gives the scale.
        surrogate: With a cine: a trace whose time 0 is ``surrogate_offset_s`` after the first frame.
    """

    cine: Path
    out: Path
    horizons_ms: tuple[float, ...] = ()
    scan_trace: Path | None = None
    surrogate: Path | None = None
    surrogate_offset_s: float = 0.0
    trace_options: TraceOptions = field(default_factory=TraceOptions)
    overwrite: bool = False

    @property
    def files(self) -> dict[str, Path | None]:
        """The inputs by their roles."""
        files = {"Recording": self.cine, "Model": self.model, "Set-up": self.setup, "Weights": self.weights}
        for number, drawn in enumerate((self.annotations, *self.more_annotations)):
            own = {"Landmarks": drawn.landmarks, "Contours": drawn.roi, "Image drawn on": drawn.drawn_on}
            files |= {role + f" {number + 1}" * bool(number): path for role, path in own.items()}
        return files | {"Trace of the 4D scan": self.scan_trace, "Surrogate": self.surrogate}


@dataclass(frozen=True)
class TrackResult:
    """Counts of what was tracked; ``read_result`` reads the motion itself.

    Attributes:
        is_oriented: Whether positions are along the patient's axes, and not merely the image's.
        setup_shift_mm: Along L, P and S at the end of the cine, apart from breathing.
        statement: Which of the motion is measured and which is assumed.
        notes: What was made of a trace, and of contours on further frames.
    """

    frames: int
    trusted_frames: int
    targets: int
    is_3d: bool
    is_oriented: bool
    setup_shift_mm: tuple[float, ...]
    statement: str
    is_from_trace: bool = False
    notes: tuple[str, ...] = ()


def is_trace(path: Path) -> bool:
    """Whether a file holds a breathing trace, and no images."""
    return not path.is_dir() and (path.suffix.lower() in _TABLES or (path.is_file() and is_trace_file(path)))


def read_inputs(files: TrackingFiles, cine: Path | None, progress: Progress = silent) -> TrackingInputs:
    """What is to be tracked, with the annotations carried to the reference.

    For live frames, ``cine`` is ``drawn_on``: a recording in their planes, which a model can do without.
    """
    return _read_drawn_inputs(files, cine, progress)[0]


def _read_drawn_inputs(
    files: TrackingFiles, cine: Path | None, progress: Progress
) -> tuple[TrackingInputs, dict[str, DrawnOn]]:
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
    ), mapper.drawn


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


@dataclass(frozen=True, eq=False)
class _Tracked:
    """``extra`` joins the summary. ``from_surrogate`` is the targets as a surrogate places them, at each horizon."""

    result: TrackedMotion
    paths: list[Trajectories]
    extra: dict[str, object]
    notes: list[str] = field(default_factory=list)
    from_surrogate: list[Trajectories] = field(default_factory=list)


def _from_cine(request: TrackRequest, inputs: TrackingInputs) -> _Tracked:
    trace, notes, recorder = None, list[str](), _Recorder()
    if request.surrogate:
        (trace,), notes = read_signals([request.surrogate], request.trace_options)
        trace = replace(trace, times_s=trace.times_s + request.surrogate_offset_s)
        last_s = 0.0 if inputs.cine.times_s is None else inputs.cine.times_s[-1]
        if (
            inputs.cine.times_s is not None
            and not min(last_s, trace.times_s[-1]) - max(0, trace.times_s[0]) >= _LEAST_SHARED_S
        ):
            raise InputError(
                f"{request.surrogate} runs from {trace.times_s[0]:.1f} to {trace.times_s[-1]:.1f} s, and the cine from "
                f"0 to {last_s:.1f} s, so they share no breath.",
                give("surrogate_offset_s", "the seconds to add to the trace's times"),
                check("surrogate", "was recorded with this cine"),
            )
    with threadpool_limits(1, "blas"):  # The products are too small to gain from waking other threads.
        result = track_inputs(inputs, request.horizons_ms, recorder)
    tracked = _Tracked(result, recorder.trajectories(result), recorder.timing(), notes)
    if scores := contour_scores(request.annotations, request.cine, tracked.paths[0], request.overrides):
        tracked.extra["scored_against_contours"] = scores
        said = "{0!r}: mean error {mean_error_mm} mm against its contours on frames {frames}."
        notes += [said.format(name, **score) for name, score in scores.items()]
    return _with_surrogate(tracked, trace) if trace else tracked


def _with_surrogate(tracked: _Tracked, trace: BreathingTrace) -> _Tracked:
    paths, figures, notes = tracked.paths, dict[str, object](), list(tracked.notes)
    for label, lag in correspondence.agreement(paths[0], trace).items():
        correlation, lag_ms = (round(abs(lag.correlation), 3), round(1000 * lag.lag_s)) if lag else (None, None)
        figures[label] = {"correlation": correlation, "lag_ms": lag_ms}
        if lag and len(figures) <= _MOST_NOTED:
            poorly = " That is poor: check the trace's offset." * (abs(lag.correlation) < POOR_CORRELATION)
            notes.append(f"{label!r} and the surrogate: correlation {correlation:.2f}, lag {lag_ms} ms.{poorly}")
    now = correspondence.follow_surrogate(paths[0], trace)
    return _Tracked(
        replace(tracked.result, provenance=replace(tracked.result.provenance, trace=trace)),
        paths,
        tracked.extra | {"surrogate": figures},
        notes,
        [now, *correspondence.forecasts(now, [each.horizon_ms for each in paths[1:]])],
    )


def _from_trace(request: TrackRequest, inputs: TrackingInputs) -> _Tracked:
    assert inputs.model is not None
    check_annotations(inputs.model, inputs.cine, inputs.landmarks, inputs.rois)
    options = replace(
        request.trace_options, interval_s=request.trace_options.interval_s or request.overrides.interval_s
    )
    (*scan, trace), notes = read_signals([*filter(None, [request.scan_trace]), request.cine], options)
    inputs.progress("Driving the model", 0.0)
    started = time.perf_counter()
    result = drive(inputs.model, trace, next(iter(scan), None), inputs.setup)
    result = replace(result, landmarks=inputs.landmarks, rois=tuple(inputs.rois))
    result = with_horizons(result, request.horizons_ms) if any(request.horizons_ms) else result
    paths = [result.trajectories(horizon) for horizon in result.states.horizons_ms.tolist()]
    # Samples are worked out together, so each takes the same time.
    each = dict.fromkeys(("median", "p99"), round(1000 * (time.perf_counter() - started) / len(result), 3))
    return _Tracked(result, paths, {"ms_per_frame": each, "scale": "4D scan" if scan else "assumed"}, notes)


def _check_recording(request: TrackRequest) -> None:
    """Refuse what suits only the other kind."""
    if not is_trace(request.cine):
        if request.scan_trace:
            raise InputError("A cine measures the scale for itself.", omit("scan_trace"))
        return
    name = f"{existing(request.cine)} is a trace"
    if request.model is None:
        raise InputError(
            f"{name}, which shows no anatomy.",
            give("model", "a model of a 4D image"),
            run("forecast", "predict the trace itself"),
        )
    for option, is_given in (
        ("surrogate", request.surrogate),
        ("method", request.method != DEFAULT),
        ("drawn_on_frame", request.annotations.drawn_on_frame is not None and not request.annotations.drawn_on),
    ):
        if is_given:
            raise InputError(f"{name}, and has no frames.", omit(option))


def track(request: TrackRequest, progress: Progress = silent) -> TrackResult:
    """Read the inputs, track the cine or the trace, and write the result's folder."""
    if case := trackrad_case(request.cine):
        drawn = (
            request.annotations
            if request.annotations != Annotations() or request.model
            else Annotations(roi=case.first_label)
        )
        request = replace(request, cine=case.frames, annotations=drawn)
    _check_recording(request)
    given, from_trace = request.annotations, is_trace(request.cine)
    names = (*RESULT_FILES, *[_SURROGATE_FILE] * bool(request.surrogate))
    with atomic_folder(request.out, request.files.values(), names, request.overwrite) as folder:
        inputs, places = _read_drawn_inputs(request, None if from_trace else request.cine, progress)
        try:
            tracked = (_from_trace if from_trace else _from_cine)(request, inputs)
        except OutsideError as error:
            raise error.about(given.landmarks if error.label in inputs.landmarks.labels else given.roi) from None
        progress("Writing", 0.0)
        known = replace(tracked.result.provenance, drawn=places, checksums=checksums(request.files))
        result = replace(tracked.result, provenance=replace(known, version=__version__, is_trackrad=case is not None))
        write_result_files(folder, result, tracked.paths, tracked.extra)
        if tracked.from_surrogate:
            write_positions(folder / _SURROGATE_FILE, tracked.from_surrogate)
    return TrackResult(
        len(result),
        int(result.states.ok.sum()),
        len(result.landmarks) + len(result.rois),
        result.model.is_3d,
        result.model.reference.is_oriented,
        tuple(setup_shift(result).tolist()),
        result.statement,
        from_trace,
        tuple(tracked.notes),
    )
