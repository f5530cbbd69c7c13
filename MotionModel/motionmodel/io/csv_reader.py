"""Text tables as people save them: any separator or decimal mark, with titles, blank rows and totals."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mode

import numpy as np

from motionmodel.errors import InputError, Remedy
from motionmodel.io.limits import MAX_COLUMNS, MAX_LINE_LENGTH, MAX_ROWS, check_limit, parsing, read_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NUMBER = re.compile(r"[-+−–]?(\d{1,3}([ ,.'’\xa0\u202f]\d{3})+([.,]\d+)?|\d+([.,]\d*)?|[.,]\d+)(?<!,)([eE][-+]?\d+)?")
CLOCK = re.compile(r"(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ])?(\d+:)?\d\d?:\d\d([.,]\d+)?(Z|[-+]\d\d:?\d\d)?")
MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "–", "—", "inf", "-inf"}

_UNIT = r"(?:[mµμu]?s|sec|min|[cm]m|deg|°|%)"
_WITH_UNIT = re.compile(rf"(.*\d)\s?({_UNIT})")
_UNIT_CELL = re.compile(rf"[\[(]?({_UNIT}|[-–]|)[\])]?")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|mean|average)\W*")
_SEPARATORS = (";", "\t", "|", ",", " ")
_SAMPLE_ROWS = 300
_SIGNS_AND_GAPS = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys(" '’\xa0\u202f"))
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, eq=False)
class CsvTable:
    """Cells by column. ``names`` is None without a header, and ``lines`` numbers each row as an editor does.

    Columns with no cells are left out, and only their ``empty_names`` are kept.
    """

    path: Path
    names: list[str] | None
    columns: list[Sequence[str]]
    lines: list[int]
    separator: str
    empty_names: list[str]

    def is_numeric(self, column: int) -> bool:
        cells = [cell for cell in self.columns[column] if cell.lower() not in MISSING][:_SAMPLE_ROWS]
        return 2 * sum(map(_is_value, cells)) > len(cells)

    def numbers(self, column: int) -> np.ndarray:
        """A column's values, NaN where a cell is blank or says so."""
        cells = self.columns[column]
        mark = _decimal_mark(cells) or self._usual_mark
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() not in MISSING:
                values[row] = self._number(cell, mark, row)
        return np.where(np.isfinite(values), values, np.nan)

    @cached_property
    def _usual_mark(self) -> str:
        cells = [cell for column in self.columns for cell in column[:_SAMPLE_ROWS] if NUMBER.fullmatch(cell)]
        return _decimal_mark(cells) or ("," if self.separator != "," and any("," in cell for cell in cells) else ".")

    def _number(self, cell: str, mark: str, row: int) -> float:
        other = "." if mark == "," else ","
        if NUMBER.fullmatch(cell):
            text = cell if cell.isascii() and " " not in cell and "'" not in cell else cell.translate(_SIGNS_AND_GAPS)
            if other in text and _decimal_mark([text]) == other:
                mark, other = other, mark
            if text.count(mark) < 2:
                return float(text.replace(other, "").replace(mark, "."))
        raise self.error(row, f"“{cell[:40]}” is not a number", "correct it")

    def error(self, row: int, cause: str, *remedies: Remedy | str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}.", *remedies)


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that shows it. 1,234 and 1.234 do not."""
    for cell in cells:
        if ("." in cell or "," in cell) and not _THOUSANDS_OR_DECIMAL.fullmatch(cell.translate(_SIGNS_AND_GAPS)):
            last, other = ".," if cell.rfind(".") > cell.rfind(",") else ",."
            return last if cell.count(last) == 1 else other
    return None


def _is_value(cell: str) -> bool:
    with_unit = _WITH_UNIT.fullmatch(cell)
    return bool(NUMBER.fullmatch(with_unit[1] if with_unit else cell) or CLOCK.fullmatch(cell))


def _is_comment(row: list[str]) -> bool:
    """A row can also begin with a spreadsheet's #DIV/0!, or a label such as #1."""
    return row[0].startswith("#") and (row[0][1:2] in ("", " ", "#") or not any(map(_is_value, row)))


def _split(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line number."""
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _separator(lines: Sequence[str]) -> str:
    """The separator that leaves the most characters in cells that are numbers."""
    sample = [line for line in lines if line.strip() and line[0] != "#"][:_SAMPLE_ROWS]

    def score(separator: str) -> tuple[int, bool]:
        rows = [row for _, row in _split(sample, separator)]
        digits = sum(sum(map(str.isdigit, cell)) for row in rows for cell in row if _is_value(cell))
        header = [row for row in rows[: len(rows) // 2 + 1] if not any(map(_is_value, row))][-1:]
        return digits, all(len(row) > 1 for row in [*header, *rows[-1:]])

    scores = {separator: score(separator) for separator in _SEPARATORS}
    # A space also splits the numbers out of labels such as "point 1", so it must win clearly.
    scores[" "] = (scores[" "][0] * 4 // 5 + 1, scores[" "][1])
    return max(scores, key=scores.__getitem__)


def read_table(path: Path) -> CsvTable:
    """Find the block of rows with numbers in a text file, and the header above it."""
    text = read_text(path)
    check_limit(path, text.count("\n"), MAX_ROWS, "lines")
    lines = text.splitlines(keepends=True)
    check_limit(path, max(map(len, lines), default=0), MAX_LINE_LENGTH, "characters in one line")
    with parsing(path, "CSV", csv.Error):
        separator = _separator(lines)
        rows = list(_split(lines, separator))
    check_limit(path, max((len(row) for _, row in rows), default=0), MAX_COLUMNS, "columns")
    first, needed = _first_data_row(path, [row for _, row in rows[:_SAMPLE_ROWS]])
    above = [row for _, row in rows[:first]]
    names = _header(above, separator, needed)
    body = [(line, row) for line, row in rows[first:] if not _is_comment(row) and row not in above[-2:]]
    while len(body) > 1 and (not any(map(_is_value, body[-1][1])) or _TOTAL.fullmatch(body[-1][1][0])):
        body.pop()
    width = len(names) if names else mode(len(row) for _, row in body)
    for line, row in body:
        if any(row[width:]) or (separator == " " and len(row) < needed and line != body[-1][0]):
            raise InputError(
                f"{path}, line {line}: the row has {len(row)} cells, and the table has {width} columns.",
                "name every column, and use semicolons between numbers with decimal commas",
            )
    columns: list[Sequence[str]] = list(zip(*((row + [""] * width)[:width] for _, row in body), strict=True))
    for column, cells in enumerate(columns):
        if names and (match := _WITH_UNIT.fullmatch(cells[0])) and _is_value(cells[0]):
            names[column] += f" ({match[2]})"
            columns[column] = [cell.removesuffix(match[2]).strip() for cell in cells]
    kept = [column for column in range(width) if any(columns[column])]
    empty = [name for column, name in enumerate(names or ()) if column not in kept]
    names = names and [names[column] for column in kept]
    return CsvTable(path, names, [columns[column] for column in kept], [line for line, _ in body], separator, empty)


def _first_data_row(path: Path, rows: list[list[str]]) -> tuple[int, int]:
    """The index of the first row of data, and how many cells a row needs to hold all its numbers."""
    patterns = [() if _is_comment(row) else tuple(n for n, cell in enumerate(row) if _is_value(cell)) for row in rows]
    if not any(patterns):
        raise InputError(f"{path} has no rows of numbers.", "give a table as CSV or plain text")
    usual = max(Counter(filter(None, patterns)).items(), key=lambda item: item[1] * len(item[0]))[0]
    if len(usual) < 3 and 2 * sum(map(len, patterns)) < sum(not _is_comment(row) for row in rows):
        raise InputError(f"{path} is text with a few numbers in it, not a table.", "give a table as CSV or plain text")
    first = next(n for n, pattern in enumerate(patterns) if set(pattern) >= set(usual))
    # Rows with numbers just below a header are data, however damaged.
    headers = [n for n in range(first) if not patterns[n] and len(rows[n]) > usual[-1]]
    if headers and all(patterns[headers[-1] + 1 : first]):
        return headers[-1] + 1, usual[-1] + 1
    while first and patterns[first - 1] and len(rows[first - 1]) == len(rows[first]):
        if not all(n in patterns[first - 1] or rows[first - 1][n].lower() in MISSING for n in usual):
            break
        first -= 1
    return first, usual[-1] + 1


def _header(above: list[list[str]], separator: str, needed: int) -> list[str] | None:
    """The names in the row above the data, joined with their units if those have a row of their own."""
    rows = []
    for row in above[-2:]:
        if separator == " ":
            row = re.findall(r"[^\s#]+(?: [\[(][^\])]*[\])])?", " ".join(row))
        rows.append([as_typed(cell.lstrip("# ")) for cell in row])
    if len(rows) == 2 and len(rows[0]) == len(rows[1]) and all(map(_UNIT_CELL.fullmatch, rows[1])):
        units = (cell.strip("[]()-–") for cell in rows[1])
        return [f"{name} ({unit})" if unit else name for name, unit in zip(rows[0], units, strict=True)]
    if not rows or sum(map(bool, rows[-1])) < min(2, needed - 1) or any(map(NUMBER.fullmatch, rows[-1][:2])):
        return None
    return None if separator == " " and len(rows[-1]) != needed else rows[-1]


def as_typed(cell: str) -> str:
    """Text without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def words(name: str) -> list[str]:
    """The lower-case words of a column's name: ``TimeStamp_ms`` gives time, stamp and ms."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def unique(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a number added to each repeat."""
    names = list(names)
    taken, counts, result = set(names), dict.fromkeys(names, 0), []
    for name in names:
        counts[name] += 1
        while counts[name] > 1 and f"{name} ({counts[name]})" in taken:
            counts[name] += 1
        result.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return tuple(result)
