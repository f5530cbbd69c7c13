"""``serve`` and ``replay``: tracking live OpenIGTLink images, and sending a recorded cine as a scanner would."""

from __future__ import annotations

import json
import math
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from motionmodel.errors import InputError, enable, give
from motionmodel.imaging import Series
from motionmodel.io.annotations import write_landmarks, write_rois
from motionmodel.io.atomic import atomic_file, atomic_folder
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry, write_series
from motionmodel.io.models import write_model
from motionmodel.io.results import RESULT_FILES, write_result_files
from motionmodel.io.tables import write_table
from motionmodel.io.transforms import write_setup
from motionmodel.live import LOOPBACK, USUAL_PORT
from motionmodel.live.feed import Feed, Timing
from motionmodel.live.recording import Recording
from motionmodel.live.replay import replay as send_cine
from motionmodel.live.server import Server
from motionmodel.motion import TrackedMotion
from motionmodel.progress import Progress, silent
from motionmodel.workflows.drawn_on import Annotations
from motionmodel.workflows.tracking import TrackingFiles, read_inputs

_COLUMNS = (
    "frame",
    "time_s",
    "horizon_ms",
    "label",
    "l",
    "p",
    "s",
    "radius95_mm",
    "ok",
    "delay_ms",
    "problem",
    "status",
)
_RECORDING = "recording.json"


@dataclass(frozen=True)
class ServeRequest(TrackingFiles):
    """Port 0 takes any free one. Transforms are in ``ras`` or ``lps``.

    Attributes:
        seconds, stop_file: It stops after this long, once this file exists, or at an interrupt.
        connect: ``host`` or ``host:port`` of a source of images that is itself a server, as PLUS is.
        record: A folder for the tracked frames and their result, written when it stops.
        accept_unstamped: Stamp a frame that has no timestamp as it arrives.
    """

    timing: Timing = field(default_factory=Timing)
    host: str = LOOPBACK
    port: int = USUAL_PORT
    coordinates: str = "ras"
    seconds: float | None = None
    connect: str | None = None
    record: Path | None = None
    overwrite: bool = False
    stop_file: Path | None = None
    accept_unstamped: bool = False


@dataclass(frozen=True)
class Listening:
    """The event that says where clients can now connect."""

    host: str
    port: int


@dataclass(frozen=True)
class ServeResult:
    """How many frames were answered ``valid`` or ``invalid``, and how many were ``overtaken`` by a newer one.

    ``recorded`` is how many the recording holds.
    """

    valid: int
    invalid: int
    overtaken: int
    recorded: int = 0


def write_serve_request(folder: Path, result: TrackedMotion, cine: Series) -> ServeRequest:
    """Write the model, set-up and targets of a tracked ``cine``, and return the request that serves them."""
    model, landmarks, roi = result.model, None, None
    if len(result.landmarks):
        write_landmarks(landmarks := folder / "landmarks.mrk.json", result.landmarks)
    if result.rois:
        write_rois(roi := folder / "roi.seg.nrrd", result.rois)
    if not model.is_3d:
        firsts = (cine.images[frames[0]] for frames in cine.positions)
        planes = [model.reference, *(image for image in firsts if not image.grid.matches(model.reference.grid))]
        write_series(drawn_on := folder / "drawn-on.seq.nrrd", Series(planes, np.arange(float(len(planes)))))
        return ServeRequest(annotations=Annotations(landmarks, roi, drawn_on, 0), accept_unstamped=True)
    write_model(folder / "model", model)
    write_setup(folder / "setup.tfm", result.states.setups[-1])
    annotations = Annotations(landmarks, roi, drawn_on_phase=model.reference_phase)
    return ServeRequest(
        model=folder / "model", annotations=annotations, setup=folder / "setup.tfm", accept_unstamped=True
    )


def serve(
    request: ServeRequest, progress: Progress = silent, notify: Callable[[Listening], None] = lambda _: None
) -> ServeResult:
    """Track live images, and send back each target's position and a status."""
    given = request.annotations
    if not (given.landmarks or given.roi):
        raise InputError("There is no target to follow.", give("landmarks", "landmarks"), give("roi", "a region"))
    source = None if request.connect is None else _address(request.connect)
    if request.record is None:
        return _run(request, Feed(read_inputs(request, given.drawn_on, progress), request.timing), source, notify)
    if (request.record / _RECORDING).exists() and not request.overwrite:
        cause = f"{request.record} holds a recording, which cannot be made again."
        raise InputError(cause, give("record", "another folder"), enable("overwrite", "to replace it"))
    files = (request.model, request.setup, request.weights, given.landmarks, given.roi, given.drawn_on)
    names = (_RECORDING, "cine.seq.nrrd", *RESULT_FILES)
    with (
        atomic_folder(request.record, files, names, request.overwrite) as folder,
        tempfile.TemporaryFile(dir=folder.parent) as spool,
    ):
        feed = Feed(read_inputs(request, given.drawn_on, progress), request.timing, recording := Recording(spool))
        counts = _run(request, feed, source, notify)
        if not len(recording):
            raise InputError("No frame was tracked, so there is no recording.")
        _write_recording(folder, *feed.recorded())
        (folder / _RECORDING).write_text(json.dumps(asdict(counts := replace(counts, recorded=len(recording)))))
    return counts


def _address(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"([\w.-]+)(?::(\d{1,5}))?", text.strip())) or int(match[2] or 0) > 65535:
        raise InputError(f"{text!r} is not an address.", give("connect", "a host and a port, as localhost:18944,"))
    return match[1], int(match[2] or USUAL_PORT)


def _run(
    request: ServeRequest, feed: Feed, source: tuple[str, int] | None, notify: Callable[[Listening], None]
) -> ServeResult:
    # A source on this computer has that port already, or will want it when it starts.
    port = request.port + 1 if source and source[1] == request.port else request.port
    server = Server(feed, request.host, port, request.coordinates, source, request.accept_unstamped)
    notify(Listening(server.host, server.port))
    end_s = time.monotonic() + (math.inf if request.seconds is None else request.seconds)
    with suppress(KeyboardInterrupt), threadpool_limits(1, "blas"):
        server.run(lambda: time.monotonic() > end_s or bool(request.stop_file and request.stop_file.exists()))
    return ServeResult(server.counts["valid"], server.counts["invalid"], server.counts["overtaken"])


def _write_recording(folder: Path, cine: Series, result: TrackedMotion) -> None:
    write_series(folder / ("cine" if len(cine.positions) > 1 else "cine.seq.nrrd"), cine, compress=False)
    write_result_files(folder, result, [result.trajectories(horizon) for horizon in result.states.horizons_ms], {})


@dataclass(frozen=True)
class ReplayRequest:
    """``host`` and ``port`` are the server's. Its answers go in the table ``out``, if one is given."""

    cine: Path
    out: Path | None = None
    host: str = LOOPBACK
    port: int = USUAL_PORT
    repeats: int = 1
    overrides: Overrides = NO_OVERRIDES
    overwrite: bool = False


@dataclass(frozen=True)
class ReplayResult:
    """How the frames were answered. ``delay_ms`` is the median and the 99th percentile of the valid ones, if any."""

    frames: int
    valid: int
    invalid: int
    delay_ms: tuple[float, ...]
    last_problem: str
    is_oriented: bool


def replay(request: ReplayRequest, progress: Progress = silent) -> ReplayResult:
    """Stream a recorded cine at its true rate."""
    cine = read_series(request.cine, request.overrides, progress)
    require_geometry(cine, need_orientation=False)
    delays: list[float] = []
    problems: list[str] = []

    def rows() -> Iterator[tuple[object, ...]]:
        for reply in send_cine(cine, request.host, request.port, request.repeats, progress):
            answer, when, delay = reply.answer, (reply.frame, round(reply.time_s, 4)), round(reply.delay_ms, 1)
            if answer.valid:
                delays.append(reply.delay_ms)
            else:
                problems.append(answer.problem)
            if not answer.labels:
                yield (*when, *[""] * 6, 0, delay, answer.problem, "")
            targets = zip(answer.labels, answer.positions, answer.radii95_mm, answer.status, strict=True)
            for label, position, radius, status in targets:
                found = (*position.round(3), radius, 1) if np.isfinite(position).all() else (*[""] * 4, 0)
                yield (*when, answer.horizon_ms, label, *found, delay, answer.problem, status)

    if request.out is None:
        deque(rows(), maxlen=0)
    else:
        with atomic_file(request.out, [request.cine], request.overwrite, "replay") as file:
            write_table(file, _COLUMNS, rows())
    delay_ms = tuple(np.percentile(delays, (50, 99)).tolist()) if delays else ()
    frames, is_oriented = request.repeats * len(cine), "orientation" not in cine.source.missing
    return ReplayResult(frames, len(delays), len(problems), delay_ms, "".join(problems[-1:]), is_oriented)
