"""What a lesson is: controls, something to show for their values, and a question."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from motionmodel.imaging.figures import Showing
from motionmodel.translation import tr as _


@dataclass(frozen=True)
class Slider:
    """A number. Play runs it round at ``per_second``, if that is given."""

    name: str
    label: str
    low: float
    high: float
    step: float
    start: float
    unit: str = ""
    tip: str = ""
    per_second: float = 0.0


@dataclass(frozen=True)
class Switch:
    """One of several texts, the first to begin with."""

    name: str
    label: str
    options: tuple[str, ...]
    tip: str = ""

    @property
    def start(self) -> str:
        return self.options[0]


@dataclass(frozen=True)
class QuizAnswer:
    """The number of the true option, and the figures that make it so."""

    option: int
    explanation: str


class Lesson(ABC):
    """A subclass's ``show`` takes the value of each of ``controls`` by its name.

    Making a lesson makes its patient.
    """

    title: ClassVar[str]
    introduction: ClassVar[str]
    steps: ClassVar[tuple[str, ...]]
    controls: ClassVar[tuple[Slider | Switch, ...]]
    question: ClassVar[str]
    options: ClassVar[tuple[str, ...]]
    show: Callable[..., Showing]

    @abstractmethod
    def answer(self) -> QuizAnswer:
        """The truth, worked out from the patient whatever the controls say."""

    @classmethod
    def starts(cls) -> Mapping[str, Any]:
        return {control.name: control.start for control in cls.controls}


def before_vote(showing: Showing) -> Showing:
    """The pictures alone, since the readings and the curves would give the answer away."""
    return replace(showing, readings={}, chart=replace(showing.chart, title=_("Vote to see the curves"), curves=()))


def nearest(value: float, candidates: ArrayLike) -> int:
    """Which of ``candidates`` is closest to ``value``."""
    return int(np.abs(np.subtract(candidates, value)).argmin())


def rms(errors: np.ndarray) -> float:
    """Of the lengths of vectors (n, 3)."""
    return float(np.sqrt(np.mean(np.sum(errors**2, axis=-1))))
