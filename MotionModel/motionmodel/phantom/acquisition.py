"""Multi-slice acquisitions: one slice position after another, while the patient breathes freely."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Series
from motionmodel.imaging.reprs import short_repr
from motionmodel.phantom.breaths import Breath
from motionmodel.phantom.patient import CINE_NOISE, Patient
from motionmodel.progress import Progress, silent

_NAVIGATOR = -1
_FEWEST_SHARE = 0.6


@dataclass(frozen=True)
class Protocol:
    """How a stack of touching slices is filmed, centred on the tumour.

    Attributes:
        frames: At each position. With ``unequal``, each has from 60% to all of them.
        interleaved: Sweep through all positions for each frame, even ones first, instead of dwelling on each.
        navigator: The plane of a frame through the tumour that is taken before and after every other frame.
        missing: Places in the stack, from 0, that are never imaged.
        pause_s: The wait between one position's frames and the next's.
    """

    plane: str = "sagittal"
    positions: int = 20
    frames: int = 100
    interval_s: float = 0.2
    pixel_mm: float = 2.0
    thickness_mm: float = 5.0
    interleaved: bool = False
    navigator: str | None = None
    unequal: bool = False
    missing: tuple[int, ...] = ()
    pause_s: float = 0.0

    def __post_init__(self) -> None:
        if not all(0 <= place < self.positions for place in self.missing):
            raise InputError(f"A missing position must be from 0 to {self.positions - 1}.")
        if self.positions - len(set(self.missing)) < 2:
            raise InputError("A multi-slice acquisition needs at least two positions.")

    @cached_property
    def _places(self) -> np.ndarray:
        """Each frame's place in the stack."""
        shares = np.random.default_rng(self.positions).uniform(_FEWEST_SHARE, 1, self.positions)
        counts = np.ceil(self.frames * (shares if self.unequal else np.ones(self.positions))).astype(int)
        counts[list(self.missing)] = 0
        places = np.repeat(np.arange(self.positions), counts)
        if self.interleaved:
            sweeps = np.concatenate([np.arange(count) for count in counts])
            places = places[np.lexsort((places, places % 2, sweeps))]
        return np.insert(places, np.arange(len(places) + 1), _NAVIGATOR) if self.navigator else places

    @property
    def times_s(self) -> np.ndarray:
        """When each frame is taken."""
        moves = np.cumsum(np.diff(np.maximum.accumulate(self._places), prepend=self._places[:2].max()) > 0)
        return np.arange(len(moves)) * self.interval_s + (0 if self.interleaved else moves * self.pause_s)

    def grids(self, patient: Patient) -> list[Grid]:
        """Where each frame is taken."""
        middle = patient.plane(self.plane, self.pixel_mm, self.thickness_mm)
        planes = [middle.cropped((0, 0, place - self.positions // 2), middle.size) for place in range(self.positions)]
        if self.navigator:
            planes.append(patient.plane(self.navigator, self.pixel_mm, self.thickness_mm))
        return [planes[place] for place in self._places]


@dataclass(frozen=True, eq=False)
class Acquisition:
    """Slices, and for each the true LPS displacement (images, 3) of the tumour's centroid from exhale."""

    series: Series
    displacements: np.ndarray

    __repr__ = short_repr

    def sorted_displacements(self, positions: Sequence[int], frames: np.ndarray) -> np.ndarray:
        """The truth (volumes, positions, 3) of ``frames`` (volumes, positions), counted within each position."""
        own = (self.series.positions[position][column] for position, column in zip(positions, frames.T, strict=True))
        return self.displacements[np.column_stack(list(own))]

    def score(self, positions: Sequence[int], frames: np.ndarray) -> tuple[float, float]:
        """The mean distance in mm of each slice's truth from its volume's median, and the share of the median
        position's range along S that those medians span. A synthetic slice counts as the frame it was made from."""
        truth = self.sorted_displacements(positions, frames)
        medians = np.median(truth, axis=1, keepdims=True)
        typical = np.median([np.ptp(self.displacements[indices, 2]) for indices in self.series.positions])
        return float(np.linalg.norm(truth - medians, axis=-1).mean()), float(np.ptp(medians[..., 2]) / typical)


def acquire(
    patient: Patient,
    protocol: Protocol,
    breaths: Sequence[Breath],
    noise: float = CINE_NOISE,
    progress: Progress = silent,
) -> Acquisition:
    """Film ``patient``, who takes one of ``breaths`` at each of ``protocol.times_s``."""
    grids = protocol.grids(patient)
    series = patient.cine(protocol.times_s, breaths, grids, noise, progress=lambda _, done: progress("Imaging", done))
    target = patient.tumour.centroid
    displacements = np.array([patient.move(target, breath) for breath in breaths]) - patient.move(target, Breath())
    return Acquisition(series, displacements)
