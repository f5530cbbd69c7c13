"""One breathing signal from the table of an RPM, Anzai, bellows or surface system."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.io.csv_reader import words
from motionmodel.io.tables import SurrogateTrace, read_trace
from motionmodel.motion.breathing import turning_points
from motionmodel.motion.provenance import BreathingTrace

_SIGNAL_WORDS = {"amplitude", "amp", "level", "resplevel", "signal", "surrogate"}
_OTHER_WORDS = {"phase", "respphase", "flag", "valid", "mark", "ttl", "ttlin", "ttlout", "beam", "gate", "trigger"}
_FASTEST_HZ = 60.0
_FIRST_S = 60.0
_UPSIDE_DOWN = 0.56
"""Breathing lingers at exhale, so a signal that is high for this share of its usual breath falls with inhaling."""


@dataclass(frozen=True)
class TraceOptions:
    """What a trace's file does not say.

    Attributes:
        column: The name of the one that holds the breathing. By default it is that of the amplitude, or else the main
            direction of the first three.
        inhale: ``up`` or ``down``. By default as the file says, or else up, unless it clearly lingers at its top.
        time_unit, interval_s: As ``read_trace`` takes them.
    """

    column: str | None = None
    inhale: str | None = None
    time_unit: str | None = None
    interval_s: float | None = None

    def __post_init__(self) -> None:
        if self.inhale not in (None, "up", "down"):
            raise InputError(f"A trace cannot go '{self.inhale}' with inhaling.", give("inhale", "up or down"))


def columns_of(path: Path, table: SurrogateTrace, column: str | None) -> np.ndarray:
    """(samples, 1 to 3) the values that hold the motion."""
    names = [name.casefold() for name in table.names]
    if column is not None:
        if column.strip().casefold() not in names:
            raise InputError(f"{path} has no column {column!r}.", give("column", f"one of {', '.join(table.names)}"))
        return table.values[:, [names.index(column.strip().casefold())]]
    usable = [n for n, name in enumerate(table.names) if not _OTHER_WORDS & set(words(name))]
    named = [n for n in usable if _SIGNAL_WORDS & set(words(table.names[n]))]
    if not usable:
        raise InputError(f"{path} has no column of amplitudes.", give("column", "the one that holds the breathing"))
    return table.values[:, named[:1] or usable[:3]]


def _share_high(signal: np.ndarray) -> float:
    """Of the median breath's time, in its upper half."""
    breaths = [signal[first:last] for first, last in pairwise(turning_points(signal)[0])]
    return float(np.median([np.mean(b > (b.min() + b.max()) / 2) for b in breaths])) if len(breaths) > 2 else 0.5


def read_signals(paths: list[Path], options: TraceOptions = TraceOptions()) -> tuple[list[BreathingTrace], list[str]]:
    """Traces of one device, all read along the direction that the first one's first minute gives; and notes on that."""
    tables = [read_trace(path, options.time_unit, options.interval_s) for path in paths]
    values = [columns_of(path, table, options.column) for path, table in zip(paths, tables, strict=True)]
    notes = [note for table in tables for note in table.notes]
    for path, own in zip(paths, values, strict=True):
        if own.shape[1] != values[0].shape[1]:
            raise InputError(f"{path} has other columns than {paths[0]}.", "give two traces of the same device")
        if len(own) < 3 or not np.ptp(own, axis=0).any():
            raise InputError(f"{path} shows no breathing.", give("column", "the one that holds it"))
    first = values[0][tables[0].times_s <= tables[0].times_s[0] + _FIRST_S]
    axis = np.linalg.eigh(np.atleast_2d(np.cov(first.T)))[1][:, -1]
    axis *= np.sign(axis[np.abs(axis).argmax()])
    inhale = options.inhale or tables[0].inhale
    if inhale is None and _share_high(first @ axis) > (_UPSIDE_DOWN if len(axis) == 1 else 0.5):
        axis = -axis
        notes.append("The trace lingers at its top, as breathing does at exhale, so it is taken to fall with inhaling.")
    axis *= -1 if inhale == "down" else 1
    traces = []
    for table, own in zip(tables, values, strict=True):
        step = max(1, int(np.ceil(1 / (_FASTEST_HZ * np.median(np.diff(table.times_s))) - 0.05)))
        notes += [f"The trace is faster than {_FASTEST_HZ:g} Hz, so one sample in {step} is used."] * (step > 1)
        traces.append(BreathingTrace(table.times_s[::step], own[::step] @ axis))
    return traces, list(dict.fromkeys(notes))
