"""What every tracking method provides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from motionmodel.imaging import Frame, Grid
from motionmodel.motion import MotionState, PatientModel

T = TypeVar("T")


class Estimator(Protocol):
    """Finds the present state of ``model`` from frames, which it is given one at a time and in order."""

    model: PatientModel

    def estimate(self, frame: Frame) -> MotionState: ...


class ByPlane(Generic[T]):
    """One object for each imaging plane, made when that plane is first seen."""

    def __init__(self, make: Callable[[Grid], T]) -> None:
        self._make = make
        self.known: list[tuple[Grid, T]] = []

    def __getitem__(self, plane: Grid) -> T:
        for grid, item in self.known:
            if grid.matches(plane):
                return item
        self.known.append((plane, self._make(plane)))
        return self.known[-1][1]
