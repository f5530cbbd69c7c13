"""What the user says of an image by option."""

import math
from dataclasses import dataclass

from motionmodel.errors import InputError

_LONGEST_INTERVAL_S = 15
"""Anything longer could not sample breathing, and was meant in milliseconds."""


@dataclass(frozen=True)
class Overrides:
    """Each value that is given takes the place of the file's.

    ``spacing_mm`` is one number for every axis, two for a slice's columns and rows, or three. ``series`` chooses
    among the series of a folder, by the name that ``info`` lists; several names joined by commas are read as one.
    """

    spacing_mm: float | tuple[float, ...] | None = None
    interval_s: float | None = None
    plane: str | None = None
    series: str | None = None

    def __post_init__(self) -> None:
        if len(self.spacings) > 3 or not all(0 < value < math.inf for value in self.spacings):
            raise InputError("--spacing needs one to three positive numbers in mm, such as 0.5 or 1.2x1.2x4.")
        if self.interval_s is not None and not 0 < self.interval_s <= _LONGEST_INTERVAL_S:
            raise InputError(
                f"--interval needs a positive number of seconds up to {_LONGEST_INTERVAL_S}. For 250 ms, give 0.25."
            )
        if self.plane not in (None, "sagittal", "coronal", "axial"):
            raise InputError(f"--plane cannot be {self.plane}. Choose sagittal, coronal or axial.")

    @property
    def spacings(self) -> tuple[float, ...]:
        if isinstance(self.spacing_mm, int | float):
            return (self.spacing_mm,)
        return () if self.spacing_mm is None else tuple(self.spacing_mm)


NO_OVERRIDES = Overrides()
