"""What every tracking method provides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from motionmodel.imaging import Frame, Grid, Volume
from motionmodel.motion import MotionState, PatientModel

T = TypeVar("T")


class Estimator(Protocol):
    """Finds the present state of ``model`` from frames, which it is given one at a time and in order.

    One that sets ``matched`` to the ``Matched`` of each trusted frame also has its targets measured in that frame.
    """

    model: PatientModel

    def estimate(self, frame: Frame) -> MotionState: ...


class Matched(NamedTuple):
    """A trusted frame's ``image`` as it was compared, and the ``reference`` that it was compared with.

    ``like_contrast`` is False if their brightnesses are unrelated, as between CT and MRI.
    """

    image: Volume
    reference: Volume
    like_contrast: bool = True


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
