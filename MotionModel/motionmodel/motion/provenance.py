"""What a result was made from, and what the user did to it: all that a report must own up to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from motionmodel.imaging.reprs import short_repr

Point = tuple[float, ...]


@dataclass(frozen=True)
class DrawnOn:
    """The image that an annotation was drawn on, and its ``centre`` there, in the model's coordinates.

    ``number`` is that of a phase or a frame. A plan is made around that centre, and a machine's boundary stays there.
    """

    kind: Literal["reference", "phase", "frame", "other slice", "other volume"]
    centre: Point
    number: int | None = None


@dataclass(frozen=True)
class HandCorrection:
    """The reference's ``point`` was dragged by ``moved_mm`` in ``frame``. The model's ``modes`` hold the change."""

    frame: int
    point: Point
    moved_mm: float
    modes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class BreathingTrace:
    """An external surrogate as ``levels`` that rise with inhaling, on the clock of the motion that it goes with."""

    times_s: np.ndarray
    levels: np.ndarray
    __repr__ = short_repr


@dataclass(frozen=True, eq=False)
class Provenance:
    """It names no file and no patient.

    Attributes:
        setup: The rigid 4×4 matrix that the user gave, or the identity. None if that was not recorded.
        drawn: By the name of each annotation.
        checksums: The SHA-256 of each input, by its role.
        version: Of the program that tracked.
        trace: What drove the model, or was recorded beside the cine.
        scan_trace: That of the 4D scan, in the units of ``trace``.
        is_trackrad: Whether the cine was a TrackRAD case.
    """

    setup: np.ndarray | None = None
    drawn: Mapping[str, DrawnOn] = field(default_factory=dict)
    checksums: Mapping[str, str] = field(default_factory=dict)
    version: str = ""
    trace: BreathingTrace | None = None
    scan_trace: BreathingTrace | None = None
    is_trackrad: bool = False
    __repr__ = short_repr
