"""Traces in, and tables of results out."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, give, run
from motionmodel.imaging.reprs import short_repr
from motionmodel.io.atomic import atomic_file
from motionmodel.io.csv_reader import CLOCK, FORMULA_STARTS, NUMBER, CsvTable, read_table, unique, words
from motionmodel.io.image_files import image_format, refuse_image
from motionmodel.io.lazy_series import DAY_S, SECONDS
from motionmodel.io.overrides import Overrides
from motionmodel.io.varian import is_vxp, read_vxp

_TIME_WORDS = {"t", "time", "times", "timestamp", "timestamps", "datetime", "elapsed", "zeit", "temps", "tiempo"}
_COUNTER_WORDS = {"frame", "frames", "index", "idx", "sample", "row", "id", "no", "nr", "number", "unnamed"}
_GIVE_INTERVAL = give("interval_s", "the seconds between rows")
_GIVE_UNIT = give("time_unit", "s, ms, us or min")


class UntimedError(InputError):
    """A table does not say when its rows were taken."""


@dataclass(frozen=True, eq=False)
class SurrogateTrace:
    """Finite ``values`` (n, m) at strictly increasing ``times_s`` (n,). ``notes`` say what reading had to mend.

    ``inhale`` is ``up`` or ``down``, where the file says which way the values go as the patient breathes in.
    """

    times_s: np.ndarray
    values: np.ndarray
    names: tuple[str, ...]
    notes: tuple[str, ...] = ()
    inhale: str | None = None

    __repr__ = short_repr


def _is_waveform(path: Path) -> bool:
    if image_format(path) != "dicom":
        return False
    from motionmodel.io.dicom.waveforms import is_waveform

    return is_waveform(path)


def is_trace_file(path: Path | str) -> bool:
    """Whether a file can only be a trace: Varian's, or a DICOM waveform. A plain table may be one too."""
    return is_vxp(Path(path)) or _is_waveform(Path(path))


def read_trace(path: Path | str, time_unit: str | None = None, interval_s: float | None = None) -> SurrogateTrace:
    """Read a table of times and values, a Varian .vxp or a DICOM waveform. Counters and text are passed over.

    Rows keep their order and their times. A stamp that does not advance and a missing value are mended from
    earlier rows only, so that cutting the file short changes no earlier row.
    """
    Overrides(interval_s=interval_s)  # It refuses an interval that cannot be meant.
    if _is_waveform(Path(path)):
        from motionmodel.io.dicom.waveforms import read_waveform

        times, values, labels = read_waveform(Path(path))
        return SurrogateTrace((np.arange(len(times)) * interval_s if interval_s else times).round(9), values, labels)
    refuse_image(Path(path), "a trace", "give a table of times and values", run("track", "forecast a cine"))
    if is_vxp(Path(path)):
        vxp = read_vxp(Path(path))
        trace = _trace(vxp.table, None, interval_s)
        return replace(trace, values=trace.values * vxp.scale, notes=trace.notes + vxp.notes, inhale=vxp.inhale)
    return _trace(read_table(Path(path)), time_unit, interval_s)


def _trace(table: CsvTable, time_unit: str | None, interval_s: float | None) -> SurrogateTrace:
    path = table.path
    numeric = [column for column in range(len(table.columns)) if table.is_numeric(column)]
    names = table.names or [""] * len(table.columns)
    counters = [c for c in numeric if table.names and set(words(names[c])) <= _COUNTER_WORDS and _rises(table, c, 0.5)]
    numeric = [column for column in numeric if column not in counters]
    time = _time_column(table, numeric, names)
    columns = [c for c in numeric if c != time and not _is_clock(table, c) and not _is_second_time(table, c, names[c])]
    if not columns:
        raise InputError(f"{path} has no column of values.", "give a table with times and at least one more column")
    values = np.column_stack([table.numbers(column) for column in columns])
    if time is None and interval_s is None:
        raise UntimedError(f"{path} has no time column.", "name one time_s", _GIVE_INTERVAL)
    stamps = np.arange(len(values), dtype=float) if time is None else _stamps(table, time)
    count, notes = len(stamps), []
    while count > 1 and stamps[count - 1] == 0 and not values[count - 1].any() and stamps[0] <= stamps[1]:
        count -= 1
    if count < len(stamps):
        notes.append(f"{len(stamps) - count} row(s) of zeros at the end are left out.")
    stamps, values = stamps[:count], values[:count]
    if count > 1 and np.all(np.diff(stamps) < 0):
        stamps, values = stamps[::-1], values[::-1]
    if interval_s is not None:
        times = np.arange(count) * interval_s
    else:
        assert time is not None
        scale = 1.0 if _is_clock(table, time) else _seconds_per_unit(table, names[time], stamps, time_unit)
        times = _advancing(table, stamps, notes) * scale
    labels = unique(names[column] or f"value{number + 1}" for number, column in enumerate(columns))
    return SurrogateTrace(times.round(9), _held(table, values, notes), labels, tuple(notes))


def _is_clock(table: CsvTable, column: int) -> bool:
    return bool(CLOCK.fullmatch(table.columns[column][0]))


def _rises(table: CsvTable, column: int, share: float = 0.8) -> bool:
    if _is_clock(table, column):
        return True
    return int(np.sum(np.diff(table.numbers(column)) > 0)) >= share * (len(table.lines) - 1)


def _is_second_time(table: CsvTable, column: int, name: str) -> bool:
    return bool(set(words(name)) & _TIME_WORDS) and _rises(table, column)


def _time_column(table: CsvTable, numeric: list[int], names: list[str]) -> int | None:
    named = [column for column, name in enumerate(names) if set(words(name)) & _TIME_WORDS]
    if named and not set(named) & set(numeric):
        return named[0]  # Reading it says which cell is not a time.
    named = [column for column in named if column in numeric]
    # A lone s or ms heads a time column, but s is also a coordinate.
    in_units = [column for column in numeric if set(words(names[column])) & SECONDS.keys()]
    rising = (c for c in (*named, *in_units, *numeric[: len(numeric) > 1]) if _rises(table, c))
    time = next(rising, named[0] if named else None)
    is_bare_pair = table.names is None and table.separator == "," and len(table.columns) == 2
    if time is None and is_bare_pair and all(cell.isdigit() for cell in table.columns[1]):
        raise table.error(0, "the comma may be a decimal mark or a separator", "add a header row")
    return time


def _stamps(table: CsvTable, column: int) -> np.ndarray:
    """A time column as numbers. Clock times become seconds from the first row."""
    if not _is_clock(table, column):
        return table.numbers(column)
    stamps = np.empty(len(table.lines))
    for row, cell in enumerate(table.columns[column]):
        match = CLOCK.fullmatch(cell)
        try:
            if match is None:
                raise ValueError(cell)
            if match["date"] and cell[4] == "-":
                stamps[row] = (
                    datetime.fromisoformat(cell) - datetime.fromisoformat(table.columns[column][0])
                ).total_seconds()
            else:
                parts = cell.removeprefix(match["date"] or "").replace(",", ".").split(":")
                stamps[row] = sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))
        except (ValueError, TypeError):
            raise table.error(row, f"“{cell[:40]}” is not a time", "write it as the other rows do") from None
    return np.unwrap(stamps - stamps[0], period=DAY_S)


def _seconds_per_unit(table: CsvTable, name: str, stamps: np.ndarray, time_unit: str | None) -> float:
    if time_unit is not None and time_unit.lower() not in SECONDS:
        raise InputError(f"There is no unit of time called '{time_unit}'.", _GIVE_UNIT)
    if stated := [word for word in (time_unit and time_unit.lower(), *words(name)) if word and word in SECONDS]:
        return SECONDS[stated[0]]
    steps = np.diff(stamps)
    step = np.median(steps[steps > 0]) if np.any(steps > 0) else 0.0
    # Breathing is sampled more often than once a second, and less often than once a millisecond.
    if step < 1 and (step > 0.0009 or step == 0):
        return 1.0
    if 8 <= step < 1000:
        return 1e-3
    raise UntimedError(
        f"{table.path} does not say the unit of its times, which are {step:g} apart.",
        _GIVE_UNIT,
        give("interval_s", "the seconds between rows, if the times only count them,"),
    )


def _advancing(table: CsvTable, stamps: np.ndarray, notes: list[str]) -> np.ndarray:
    """Place each row whose stamp is missing or goes back one usual step on, and a repeated stamp half a step."""
    if np.isnan(stamps[0]):
        raise table.error(0, "the first row has no time", "give it one, or remove the row")
    latest = np.fmax.accumulate(stamps)
    bad = np.flatnonzero(~(stamps[1:] > latest[:-1])) + 1
    if len(bad) > max(min(3, len(stamps) // 4), 0.1 * len(stamps)):
        cause = f"time stops advancing here, and in {len(bad) - 1} more rows"
        raise table.error(bad[0], cause, "sort the rows by time", "correct the stamps", _GIVE_INTERVAL)
    times = stamps.copy()
    for row in range(bad[0] if len(bad) else len(times), len(times)):
        if not times[row] > times[row - 1]:
            if row < 2:
                raise table.error(row, "time does not advance", "correct the stamp, or remove the row")
            step = np.median(np.diff(times[max(0, row - 20) : row]))
            times[row] = times[row - 1] + step * (0.5 if stamps[row] >= latest[row - 1] else 1)
    if len(bad):
        notes.append(f"{len(bad)} time stamps do not advance, first on line {table.lines[bad[0]]}, and are estimated.")
    return times


def _held(table: CsvTable, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """Each missing value replaced by the one before it."""
    gaps = np.isnan(values)
    if gaps[0].any():
        raise table.error(0, "the first row lacks a value", "fill it in, or remove the row")
    if gaps.any():
        first = table.lines[gaps.any(axis=1).argmax()]
        notes.append(f"{gaps.sum()} values are missing, first on line {first}, and repeat the value before.")
    return np.take_along_axis(values, np.maximum.accumulate(~gaps * np.arange(len(values))[:, None]), axis=0)


def as_text(cell: object) -> object:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) and not NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_table(path: Path | str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV, taking the rows one at a time."""
    with atomic_file(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
