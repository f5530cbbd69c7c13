"""What a sorter is asked for, and what it gives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging.reprs import short_repr

KINDS = ("phase", "amplitude", "continuous")
MOST_BINS = 100


@dataclass(frozen=True)
class Volumes:
    """``count`` bins of ``phase`` from end-inhale or of ``amplitude`` from exhale, or one ``continuous`` stretch."""

    kind: str = "phase"
    count: int = 10

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"Volumes cannot be sorted by '{self.kind}'.", f"choose from {', '.join(KINDS)}")
        if not 2 <= self.count <= MOST_BINS:
            raise InputError(f"A 4D image cannot have {self.count} bins.", f"give from 2 to {MOST_BINS}")

    @property
    def shares(self) -> np.ndarray:
        """Each bin's share of the cycle, or of the way from exhale to inhale."""
        return np.linspace(0, 1, self.count, endpoint=self.kind == "amplitude")


@dataclass(frozen=True, eq=False)
class Sorting:
    """The frame (volumes, positions) behind each slice, counted within its position.

    ``shifts`` are the levels by which each is to be moved, and are 0 for a slice that is used as it was acquired.
    ``times_s`` are those of continuous volumes.
    """

    frames: np.ndarray
    shifts: np.ndarray
    times_s: np.ndarray | None = None

    __repr__ = short_repr

    @property
    def synthetic(self) -> np.ndarray:
        return self.shifts != 0


def as_acquired(frames: np.ndarray, times_s: np.ndarray | None = None) -> Sorting:
    return Sorting(frames, np.zeros(frames.shape), None if times_s is None else times_s - times_s[0])


def phase_gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between phases round the cycle, from 0 to 0.5."""
    return np.abs((first - second + 0.5) % 1 - 0.5)


def cheapest_path(tolls: Sequence[np.ndarray] | np.ndarray, edges: Iterable[np.ndarray]) -> list[int]:
    """The vertex in each layer, given the toll of each vertex and the weights (from, to) between layers (Viterbi)."""
    costs, parents = tolls[0], []
    for edge, toll in zip(edges, tolls[1:], strict=True):
        options = costs[:, None] + edge
        parents.append(options.argmin(axis=0))
        costs = options.min(axis=0) + toll
    path = [int(costs.argmin())]
    for parent in reversed(parents):
        path.append(int(parent[path[-1]]))
    return path[::-1]


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between every row of ``first`` and every row of ``second``."""
    return ((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T).clip(0)
