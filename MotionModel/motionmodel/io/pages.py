"""Self-contained HTML pages of tables and pictures. A page's template extends ``page.html``."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from motionmodel import __version__

Cell = str | float | None


@dataclass(frozen=True)
class Table:
    """A cell is None where there is no figure. Figures are rounded to ``decimals``, which may differ by column."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    decimals: int | Sequence[int] = 1

    def _decimals(self, column: int) -> int:
        return self.decimals if isinstance(self.decimals, int) else self.decimals[column]

    @property
    def rounded(self) -> list[list[Cell]]:
        return [[self._rounded(cell, column) for column, cell in enumerate(row)] for row in self.rows]

    def _rounded(self, cell: Cell, column: int) -> Cell:
        if cell is None or isinstance(cell, str):
            return cell
        return None if math.isnan(cell) else round(float(cell), self._decimals(column)) + 0.0

    def _text(self, cell: Cell, column: int) -> str:
        return "–" if cell is None else cell if isinstance(cell, str) else f"{cell:.{self._decimals(column)}f}"

    @property
    def texts(self) -> list[list[str]]:
        return [[self._text(cell, column) for column, cell in enumerate(row)] for row in self.rounded]


def sentences(*parts: str) -> str:
    """Those that are not empty, once each."""
    return " ".join(filter(None, dict.fromkeys(parts)))


def said_once(tables: Mapping[str, Table], said: Iterable[str]) -> dict[str, Table]:
    """The tables, without any sentence of a note that ``said`` or an earlier note holds."""
    seen, trimmed = " ".join(said), {}
    for name, table in tables.items():
        note = " ".join(sentence for sentence in re.split(r"(?<=\.) (?=[A-Z0-9])", table.note) if sentence not in seen)
        seen, trimmed[name] = f"{seen} {note}", replace(table, note=note)
    return trimmed


def render(
    template: Path,
    tables: Mapping[str, Table],
    pictures: Mapping[str, bytes | None],
    dated: object = True,
    **facts: object,
) -> str:
    """The page, with the PNG ``pictures`` inside it. All text is escaped."""
    import jinja2

    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(template.name).render(
        made=f"{date.today()}, " * bool(dated) + f"MotionModel {__version__}",
        tables=tables,
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items() if png},
        **facts,
    )
