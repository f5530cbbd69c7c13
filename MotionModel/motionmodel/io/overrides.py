"""What the user says of an image that its file does not."""

import math
from dataclasses import dataclass

from motionmodel.errors import InputError, give

LONGEST_INTERVAL_S = 15
"""Anything longer could not sample breathing, and was meant in milliseconds."""


@dataclass(frozen=True)
class Overrides:
    """Each value that is given takes the place of the file's.

    ``spacing_mm`` is one number for every axis, two for a slice's columns and rows, or three. ``series`` chooses
    among the series of a folder, by the name under which it is listed; several names joined by commas are read as one.
    """

    spacing_mm: float | tuple[float, ...] | None = None
    interval_s: float | None = None
    plane: str | None = None
    series: str | None = None

    def __post_init__(self) -> None:
        if len(self.spacings) > 3 or not all(0 < value < math.inf for value in self.spacings):
            raise InputError("That is not a spacing.", give("spacing_mm", "one to three positive numbers in mm"))
        if self.interval_s is not None and not 0 < self.interval_s <= LONGEST_INTERVAL_S:
            raise InputError(
                f"An interval must be a positive number of seconds up to {LONGEST_INTERVAL_S}.",
                give("interval_s", "0.25 for 250 ms"),
            )
        if self.plane not in (None, "sagittal", "coronal", "axial"):
            raise InputError(f"There is no plane called '{self.plane}'.", give("plane", "sagittal, coronal or axial"))

    @property
    def spacings(self) -> tuple[float, ...]:
        if isinstance(self.spacing_mm, int | float):
            return (self.spacing_mm,)
        return () if self.spacing_mm is None else tuple(self.spacing_mm)


NO_OVERRIDES = Overrides()
