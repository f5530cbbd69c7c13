"""``forecast``: a breathing trace, ahead of time."""

from dataclasses import dataclass
from pathlib import Path

from motionmodel.errors import InputError, run
from motionmodel.io.atomic import atomic_file
from motionmodel.io.tables import read_trace, write_table
from motionmodel.progress import Progress, silent
from motionmodel.tracking.traces import forecast_trace


@dataclass(frozen=True)
class ForecastRequest:
    """``time_unit`` and ``interval_s`` are for a table that does not say when its rows were taken."""

    trace: Path
    out: Path
    horizons_ms: tuple[float, ...]
    time_unit: str | None = None
    interval_s: float | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class ForecastResult:
    """How many ``rows`` of the trace were forecast, and what reading it mended."""

    rows: int
    notes: tuple[str, ...]


def forecast(request: ForecastRequest, progress: Progress = silent) -> ForecastResult:
    """Write a row for each row of the trace and each horizon."""
    horizons = sorted(set(request.horizons_ms))
    recording = read_trace(request.trace, request.time_unit, request.interval_s)
    if "horizon_ms" in recording.names:
        raise InputError(
            f"{request.trace} is a result already.", run("track", "ask for horizons"), "forecast the original trace"
        )
    with atomic_file(request.out, [request.trace], request.overwrite, "forecast") as file:
        ahead = forecast_trace(recording.times_s, recording.values, [ms / 1000 for ms in horizons], progress)
        rows = (
            (time_s, f"{ms:g}", *(f"{value:.9g}" for value in values))
            for time_s, row in zip(recording.times_s.tolist(), ahead.values, strict=True)
            for ms, values in zip(horizons, row.tolist(), strict=True)
        )
        write_table(file, ("time_s", "horizon_ms", *recording.names), rows)
    return ForecastResult(len(recording.times_s), tuple(recording.notes))
