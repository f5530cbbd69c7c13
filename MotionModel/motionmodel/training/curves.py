"""Learning curves, and the file that holds them."""

from __future__ import annotations

import csv
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from motionmodel.io.tables import write_table

CURVES_FILE = "curves.csv"


@dataclass(frozen=True)
class Point:
    """One check on the held-out subjects, after ``step`` of at most ``steps``.

    ``error_mm`` is the mean error of the field, and ``unmoved_mm`` that of no motion; both are None in a stage that
    gives no field. ``seconds_left`` assumes that training does not stop early.
    """

    step: int
    steps: int
    stage: str
    training_loss: float
    validation_loss: float
    error_mm: float | None
    unmoved_mm: float | None
    learning_rate: float
    seconds: float
    seconds_left: float


OnPoint = Callable[[Point], None]


def unheard(point: Point) -> None:
    """The ``OnPoint`` of a caller who does not follow the curves."""


def write_curves(path: Path, points: Sequence[Point]) -> None:
    write_table(path, [column.name for column in fields(Point)], map(astuple, points))


def read_curves(path: Path) -> list[Point]:
    """The points that ``write_curves`` wrote."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return [
        Point(int(step), int(steps), stage, *(float(cell) if cell else None for cell in rest))  # type: ignore[arg-type]
        for step, steps, stage, *rest in rows
    ]
