"""The files that ``serve`` is given, and ``replay`` from a file to a table."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from motionmodel.imaging import Series
from motionmodel.io.annotations import write_landmarks, write_rois
from motionmodel.io.atomic import atomic_file
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry, write_series
from motionmodel.io.models import write_model
from motionmodel.io.tables import write_table
from motionmodel.io.transforms import write_setup
from motionmodel.live import LOOPBACK, USUAL_PORT
from motionmodel.live.replay import Reply, replay
from motionmodel.motion import TrackedMotion
from motionmodel.progress import Progress, silent

_COLUMNS = ("frame", "time_s", "horizon_ms", "label", "l", "p", "s", "radius95_mm", "ok", "delay_ms", "problem")


def write_request(folder: Path, result: TrackedMotion, cine: Series) -> list[object]:
    """Write the model, set-up and targets of a tracked ``cine``, and return ``serve``'s options for them."""
    options: list[object] = []

    def option(name: str, suffix: str = "") -> Path:
        options.extend([f"--{name}", path := folder / f"{name}{suffix}"])
        return path

    if len(result.landmarks):
        write_landmarks(option("landmarks", ".mrk.json"), result.landmarks)
    if result.rois:
        write_rois(option("roi", ".seg.nrrd"), result.rois)
    if not result.model.is_3d:
        reference = result.model.reference
        others = [cine.images[n[0]] for n in cine.positions if not cine.images[n[0]].grid.matches(reference.grid)]
        write_series(option("drawn-on", ".seq.nrrd"), Series([reference, *others], np.arange(len(others) + 1.0)))
        return [*options, "--drawn-on-frame", 0]
    write_model(option("model"), result.model)
    write_setup(option("setup", ".tfm"), result.states.setups[-1])
    return [*options, "--drawn-on-phase", result.model.reference_phase]


@dataclass
class Replayed:
    """How the frames were answered. ``delays_ms`` are those of the valid ones."""

    frames: int
    oriented: bool = True
    invalid: int = 0
    delays_ms: list[float] = field(default_factory=list)
    last_problem: str = ""

    def rows(self, replies: Iterator[Reply]) -> Iterator[tuple[object, ...]]:
        for reply in replies:
            answer, when, delay = reply.answer, (reply.frame, round(reply.time_s, 4)), round(reply.delay_ms, 1)
            if not answer.valid:
                self.invalid, self.last_problem = self.invalid + 1, answer.problem
                yield (*when, *[""] * 6, 0, delay, answer.problem)
                continue
            self.delays_ms.append(reply.delay_ms)
            for label, position, radius in zip(answer.labels, answer.positions, answer.radii95_mm, strict=True):
                yield (*when, answer.horizon_ms, label, *position.round(3), radius, 1, delay, "")

    @property
    def summary(self) -> str:
        valid = len(self.delays_ms)
        unanswered = self.frames - valid - self.invalid
        parts = [f"Sent {self.frames} frame(s): {valid} valid, {self.invalid} invalid, {unanswered} unanswered."]
        if valid:
            median, p99 = np.percentile(self.delays_ms, (50, 99))
            parts.append(f"From image to transform: median {median:.1f} ms, 99th percentile {p99:.1f} ms.")
        if self.invalid:
            parts.append(f"The last invalid one: {self.last_problem.rstrip('.')}.")
        if not self.oriented:
            parts.append("The cine gives no orientation, so it suits only a server without a model.")
        return " ".join(parts)


def replay_files(
    cine: Path,
    out: Path | None = None,
    host: str = LOOPBACK,
    port: int = USUAL_PORT,
    repeats: int = 1,
    overrides: Overrides = NO_OVERRIDES,
    progress: Progress = silent,
) -> Replayed:
    """Read a cine and ``replay`` it. The answers go in the table ``out``, if one is given."""
    series = read_series(cine, overrides, progress)
    require_geometry(series, need_orientation=False)
    replayed = Replayed(repeats * len(series), "orientation" not in series.source.missing)
    rows = replayed.rows(replay(series, host, port, repeats, progress))
    if out is None:
        deque(rows, maxlen=0)
    else:
        with atomic_file(out, [cine]) as file:
            write_table(file, _COLUMNS, rows)
    return replayed
