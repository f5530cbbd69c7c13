"""The positions of a multi-slice acquisition, in order through the patient, and the grid that they fill."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.imaging import Grid, Series, Source
from motionmodel.imaging.reprs import short_repr
from motionmodel.io.lazy_series import interpolated
from motionmodel.io.limits import check_limit

FEWEST_FRAMES = 8
_MOST_PLANES = 512
_SMALLEST_PLANE = 16
_EVEN_SHARE = 0.15
"""A position this share of a step from a plane of the grid counts as that plane."""


@dataclass(frozen=True, eq=False)
class SlicePosition:
    """The frames (j, i) of one slice position, in time. Positions are numbered in the order first acquired."""

    number: int
    grid: Grid
    frames: Sequence[np.ndarray]
    times_s: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)


@dataclass(frozen=True, eq=False)
class Slab:
    """``positions`` in order along k of ``grid``, where ``planes`` says where each lies, as a continuous k.

    The ``navigator`` is a position that was revisited throughout. It may be one of ``positions``, or lie apart.
    """

    positions: Sequence[SlicePosition]
    planes: np.ndarray
    grid: Grid
    navigator: SlicePosition | None
    source: Source
    notes: tuple[str, ...] = ()

    __repr__ = short_repr

    @property
    def watched(self) -> list[SlicePosition]:
        """Every position whose frames show the breathing: ``positions``, and then a navigator that lies apart."""
        if self.navigator is None or self.navigator in self.positions:
            return list(self.positions)
        return [*self.positions, self.navigator]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each of ``watched`` lies among their frames, end to end."""
        ends = np.cumsum([len(position) for position in self.watched]).tolist()
        return [slice(start, end) for start, end in pairwise([0, *ends])]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each of those frames, its position's place in ``watched``."""
        return np.repeat(np.arange(len(self.watched)), [len(position) for position in self.watched])

    @cached_property
    def times_s(self) -> np.ndarray:
        """Of each of those frames."""
        return np.concatenate([position.times_s for position in self.watched])

    def stacked(self, slices: Sequence[np.ndarray]) -> np.ndarray:
        """One slice for each position as an array on ``grid``. Planes between positions are interpolated."""
        return interpolated(slices, self.planes, np.arange(self.grid.size[2]))


def like(values: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Interpolated ``values`` in the dtype of ``model``."""
    return (values if model.dtype.kind == "f" else np.rint(values)).astype(model.dtype)


def slab_of(series: Series) -> Slab:
    """Group the slices of ``series``, or say why they cannot make a 4D image."""
    name = series.source.name
    if series.kind != "multislice":
        what = {"volume": "one volume", "volumes": "already a 4D image", "cine": "a cine, with no parallel slices"}
        raise InputError(
            f"{name} is not a multi-slice series: it is {what[series.kind]}.",
            "give the frames of two or more parallel slice positions",
        )
    times = np.array([frame.time_s for frame in series.frames()])
    every = []
    for number, indices in enumerate(series.positions):
        indices = indices[np.argsort(times[indices], kind="stable")]
        frames = [series.images[index].data[0] for index in indices]
        every.append(SlicePosition(number, series.images[indices[0]].grid, frames, times[indices]))

    navigator = _navigator(every)
    normals = np.array([position.grid.normal for position in every])
    parallel = np.abs(normals @ normals.T) > 0.999
    stack = [position for position, kept in zip(every, parallel[parallel.sum(axis=1).argmax()], strict=True) if kept]
    if navigator in stack and not _completes(navigator, [position for position in stack if position is not navigator]):
        stack.remove(navigator)
    oblique = [position.number for position in every if position not in stack and position is not navigator]
    if oblique:
        raise InputError(
            f"{name}: position {oblique[0]} is not parallel to the others, and is no navigator.",
            "give the slices of one stack",
        )
    for position in every:
        _check_frames(position, name)
    normal = stack[0].grid.normal
    stack.sort(key=lambda position: position.grid.origin @ normal)
    planes, grid, notes = _grid(stack, name)
    if navigator is not None:
        notes += (f"Position {navigator.number} is a navigator.",)
    return Slab(stack, planes, grid, navigator, series.source, notes)


def _check_frames(position: SlicePosition, name: str) -> None:
    if len(position) < FEWEST_FRAMES:
        raise InputError(
            f"{name} has too few frames: position {position.number} has {len(position)}, and each needs at "
            f"least {FEWEST_FRAMES}.",
            "film every position for several breaths",
        )
    if min(position.grid.size[:2]) < _SMALLEST_PLANE:
        raise InputError(f"{name} is too small to show breathing.", f"give {_SMALLEST_PLANE} pixels a side or more")
    if np.any(np.diff(position.times_s) <= 0):
        raise InputError(
            f"{name}: frames of position {position.number} share a time.",
            give("interval_s", "the seconds between frames"),
        )


def _navigator(positions: list[SlicePosition]) -> SlicePosition | None:
    """The position with far more frames than the others, if they fall between the others' from start to end."""
    *others, most = sorted(positions, key=len)
    times = np.sort(np.concatenate([position.times_s for position in others]))
    before = np.searchsorted(times, most.times_s)
    between = np.count_nonzero(np.diff(before)) > 0.7 * min(len(most), len(times)) and np.ptp(before) > 0.9 * len(times)
    in_turn = len(np.unique(np.append(times, most.times_s))) > 0.95 * (len(times) + len(most))
    busy = len(most) > 1.5 * np.median([len(position) for position in others])
    return most if len(others) > 1 and between and in_turn and busy else None


def _completes(navigator: SlicePosition, others: list[SlicePosition]) -> bool:
    """Whether a navigator is also a slice of the stack, in a place that no other position fills."""
    if len(others) < 2:
        return True
    first = others[0].grid
    depths = np.sort([(position.grid.origin - navigator.grid.origin) @ first.normal for position in others])
    steps = np.abs(depths).min() / np.percentile(np.diff(depths), 25, method="lower")
    return _lines_up(navigator.grid, first) and abs(steps - 1) < _EVEN_SHARE


def _lines_up(grid: Grid, first: Grid) -> bool:
    """Whether ``grid`` is ``first``, moved along its normal."""
    apart = first.to_index(grid.corners)[:, :2] - first.to_index(first.corners)[:, :2]
    return grid.size == first.size and bool(np.abs(apart).max() < 0.5)


def _grid(stack: list[SlicePosition], name: str) -> tuple[np.ndarray, Grid, tuple[str, ...]]:
    first = stack[0].grid
    for position in stack:
        if not _lines_up(position.grid, first):
            raise InputError(
                f"{name}: position {position.number} differs from the others in size, pixel or field of view.",
                "give the slices of one stack",
            )
    normal = first.normal * np.sign((stack[-1].grid.origin - first.origin) @ first.normal)
    depths = np.array([(position.grid.origin - first.origin) @ normal for position in stack])
    gaps = np.diff(depths)
    usual = np.percentile(gaps, 25, method="lower")
    if gaps.min() < 0.1 * max(usual, first.spacing[2]):
        close = [position.number for position in stack[gaps.argmin() :][:2]]
        raise InputError(f"{name}: positions {close[0]} and {close[1]} lie in one place.", "leave one of them out")
    steps = int(np.round(gaps / usual).clip(1).sum())
    check_limit(name, steps + 1, _MOST_PLANES, "slice planes")
    planes = depths * (steps / depths[-1])
    notes: tuple[str, ...] = ()
    if np.abs(planes - planes.round()).max() > _EVEN_SHARE:
        notes = (f"Positions are {gaps.min():.3g} to {gaps.max():.3g} mm apart, and are resampled to one even grid.",)
    else:
        planes = planes.round()
        if absent := sorted(set(range(steps)) - set(planes.tolist())):
            listed = ", ".join(map(str, absent))
            notes = (f"These slices of each volume were never acquired, and are interpolated: {listed} (from 0).",)
    affine = first.affine.copy()
    affine[:3, 2] = normal * (depths[-1] / steps)
    return planes, Grid((*first.size[:2], steps + 1), affine), notes
