"""A series as its headers describe it, before any pixel is read. Every image reader returns one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, give, omit
from motionmodel.imaging.grid import PLANE_AXES, Grid
from motionmodel.imaging.reprs import short_repr
from motionmodel.imaging.series import Series
from motionmodel.imaging.volume import Source, Volume
from motionmodel.io.limits import MAX_IMAGE_VOXELS, MAX_IMAGES, check_limit, damaged
from motionmodel.io.overrides import LONGEST_INTERVAL_S, Overrides
from motionmodel.progress import Progress, silent

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microseconds"), 1e-6),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
"""Seconds in each unit of time."""
DAY_S = 86400.0
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 1e-3, "microns": 1e-3}

READING = "Reading images"
_SIMULTANEOUS_S = 1e-6
_SHORTEST_INTERVAL_S = 0.008
"""Real-time MRI and fluoroscopy stay below 125 frames a second, and a TR is a few ms. Ultrasound is faster."""
_SPACING_RANGE_MM = (1e-4, 1e4)


_Load = Callable[[Progress], Iterable[np.ndarray]]


class FieldError(InputError):
    """A displacement field on ``grid`` was given in place of an image."""

    def __init__(self, path: Path, grid: Grid) -> None:
        super().__init__(f"{path} holds vectors, as a displacement field does.", "give an image")
        self.grid = grid


@dataclass(frozen=True, eq=False)
class LazySeries:
    """One grid for each image, and a function that loads their arrays: one at a time, where the format allows.

    ``times_s`` is on the file's own clock. ``notes`` tell the user what reading had to do. ``order`` is each
    image's index in the series that was split into this file and others. ``instances`` are the SOPInstanceUID and the
    frame, from 0, of each 2D image from DICOM.
    """

    grids: Sequence[Grid]
    load: _Load
    source: Source
    times_s: np.ndarray | None = None
    phases_percent: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    order: np.ndarray | None = None
    instances: Sequence[tuple[str, int]] = ()

    __repr__ = short_repr

    def __len__(self) -> int:
        return len(self.grids)

    def outline(self) -> Series:
        """The series with blank images, which take no memory."""
        blank = {grid: np.broadcast_to(np.uint8(0), grid.shape) for grid in set(self.grids)}
        return self._series([Volume(blank[grid], grid, self.source) for grid in self.grids])

    def images(self, progress: Progress = silent) -> Iterator[Volume]:
        """Each image in turn, with its NaN and infinite pixels filled."""
        has_numbers = False
        for loaded, grid in zip(self.load(progress), self.grids, strict=True):
            has_numbers |= _fill_gaps(array := _tidy(loaded))
            yield Volume(array, grid, self.source)
        if not has_numbers:
            raise damaged(self.source.name, "every pixel is NaN or infinite")

    def read(self, progress: Progress = silent) -> Series:
        return self._series(list(self.images(progress)))

    def taken(self, indices: Sequence[int] | np.ndarray) -> LazySeries:
        """Only these images, in this order."""

        def load(progress: Progress) -> Iterable[np.ndarray]:
            if np.all(np.diff(indices) > 0):
                return compress(self.load(progress), np.isin(np.arange(len(self)), indices))
            arrays = list(self.load(progress))
            return [arrays[index] for index in indices]

        times, phases = (None if x is None else x[np.array(indices)] for x in (self.times_s, self.phases_percent))
        grids = [self.grids[index] for index in indices]
        named = [self.instances[index] for index in indices] if self.instances else ()
        return replace(self, grids=grids, load=load, times_s=times, phases_percent=phases, order=None, instances=named)

    def noted(self, note: str) -> LazySeries:
        return replace(self, notes=(*self.notes, note))

    def _series(self, images: Sequence[Volume]) -> Series:
        if self.times_s is None:
            return Series(images, None, self.phases_percent)
        series = Series(images, np.round(self.times_s - self.times_s[0], 9), self.phases_percent)
        if series.kind == "cine" and series.times_s is not None:
            # Crossing planes can share a stamp, and a cine's clock must advance.
            for index in np.flatnonzero(np.diff(series.times_s) <= 0):
                series.times_s[index + 1] = series.times_s[index] + _SIMULTANEOUS_S
        return series


def _tidy(array: np.ndarray) -> np.ndarray:
    """The array contiguous, in this computer's byte order and at most single precision; no copy if it is already."""
    return np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("="))


def _fill_gaps(array: np.ndarray) -> bool:
    """Give NaN and infinite pixels the image's lowest value. False if it has no other pixels."""
    if array.dtype.kind != "f" or (finite := np.isfinite(array)).all():
        return True
    array[~finite] = array[finite].min() if finite.any() else 0
    return bool(finite.any())


def grey(colour: np.ndarray) -> np.ndarray:
    """The luminance (ITU-R BT.601) of an array whose last axis is RGB or RGBA, in the same dtype."""
    result = np.empty(colour.shape[:-1], colour.dtype)
    for index, part in enumerate(colour):
        luminance = part[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)
        result[index] = luminance if colour.dtype.kind == "f" else np.rint(luminance)
    return result


def interpolated(slices: Sequence[np.ndarray] | np.ndarray, depths: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Parallel ``slices`` at rising ``depths``, interpolated linearly at ``levels``, in their own dtype."""
    result = np.empty((len(levels), *slices[0].shape), np.result_type(*{image.dtype for image in slices}))
    for level, place in enumerate(np.interp(levels, depths, np.arange(len(depths)))):
        below, share = int(place), place % 1
        blend = slices[below] * (1 - share) + slices[below + 1] * share if share else slices[below]
        result[level] = np.rint(blend) if share and result.dtype.kind != "f" else blend
    return result


def checked_grid(path: Path | str, size: Sequence[int], affine: np.ndarray) -> Grid:
    """A grid from a header, which may be lying."""
    i, j, k = (int(count) for count in size)
    check_limit(path, i * j * k, MAX_IMAGE_VOXELS, "voxels in one image")
    grid = Grid((i, j, k), affine)
    low, high = _SPACING_RANGE_MM
    if not (np.all(np.abs(affine) < 1e7) and low < grid.spacing.min() and grid.spacing.max() < high):
        raise damaged(path, "its spacing or position is zero, not a number, or far beyond a patient's size")
    if abs(np.linalg.det(grid.direction)) < 0.1:
        raise damaged(path, "its axes point the same way")
    return grid


def on_one_grid(grid: Grid, count: int, load: _Load, source: Source) -> LazySeries:
    """``count`` images from arrays (k, j, i). An axis that is one voxel thick becomes k."""
    check_limit(source.name, count, MAX_IMAGES, "images")
    axes = (0, 1, 2) if grid.is_slice or 1 not in grid.size else (1, 2, 0) if grid.size[0] == 1 else (0, 2, 1)
    i, j, k = (grid.size[axis] for axis in axes)
    turned, order = Grid((i, j, k), grid.affine[:, [*axes, 3]]), [2 - axis for axis in axes[::-1]]
    return LazySeries([turned] * count, lambda progress: (array.transpose(order) for array in load(progress)), source)


def as_frames(lazy: LazySeries, axis: int) -> LazySeries:
    """A single 3D image whose ``axis`` (0 for i, 2 for k) is really time."""
    grid = lazy.grids[0]
    i, j, k = (1 if index == axis else count for index, count in enumerate(grid.size))

    def load(progress: Progress) -> np.ndarray:
        (whole,) = lazy.load(progress)
        return np.expand_dims(np.moveaxis(whole, 2 - axis, 0), 3 - axis)

    return on_one_grid(Grid((i, j, k), grid.affine), grid.size[axis], load, lazy.source)


def with_times(lazy: LazySeries, times_s: np.ndarray) -> LazySeries:
    """Images of one place, in order of their stamps. A few repeated stamps are repeated frames, and are dropped."""
    if len(times_s) != len(lazy) or not np.all(np.abs(times_s) < 1e12):
        raise damaged(lazy.source.name, f"its {len(lazy)} images do not each have one valid time")
    distinct, first = np.unique(times_s, return_index=True)
    if len(distinct) < 0.8 * len(lazy):
        return lazy.noted("Many images share a time stamp, so the stamps are not used.")
    if len(distinct) < len(lazy):
        lazy = lazy.noted(f"{len(lazy) - len(distinct)} images repeat an earlier time stamp, and are left out.")
    return replace(lazy, times_s=times_s).taken(first)


def _with_possible_times(lazy: LazySeries) -> LazySeries:
    """Without times that no scanner could have given. Converters store the MR sequence's TR, or a wrong unit."""
    first = lazy.grids[0]
    own = np.empty(0) if lazy.times_s is None else lazy.times_s[[grid is first for grid in lazy.grids]]
    if len(own) < 2:
        return lazy
    step = float(np.median(np.diff(own)))
    shortest = _SHORTEST_INTERVAL_S / (10 if lazy.source.modality == "US" else 1)
    if step >= shortest and (step <= LONGEST_INTERVAL_S or not first.is_slice or len(set(lazy.grids)) > 1):
        return lazy
    return untimed(lazy, step)


def untimed(lazy: LazySeries, step_s: float) -> LazySeries:
    note = f"The file puts its frames {step_s:.3g} s apart, which cannot be the frame rate, so its times are not used."
    return replace(lazy, times_s=None).noted(note)


def overridden(lazy: LazySeries, overrides: Overrides) -> LazySeries:
    """The series with what the user said in place of what the file said."""
    if overrides.interval_s is not None:
        if len(lazy) == 1 and not lazy.grids[0].is_slice:
            lazy = as_frames(lazy, 2)
        lazy = replace(lazy, times_s=np.arange(len(lazy)) * overrides.interval_s)
    else:
        lazy = _with_possible_times(lazy)
    if not overrides.spacings and overrides.plane is None:
        return lazy
    changed = {grid: _overridden_grid(grid, lazy.source, overrides) for grid in set(lazy.grids)}
    if len(changed) > 1 and overrides.plane and any(grid.plane != overrides.plane for grid in changed):
        raise InputError(f"{lazy.source.name} has several planes, so no one plane can apply to it.", omit("plane"))
    given = {name for name, value in (("spacing", overrides.spacings), ("orientation", overrides.plane)) if value}
    source = replace(lazy.source, missing=lazy.source.missing - given)
    return replace(lazy, grids=[changed[grid] for grid in lazy.grids], source=source)


def _overridden_grid(grid: Grid, source: Source, overrides: Overrides) -> Grid:
    spacing, direction, given = grid.spacing.copy(), grid.direction, overrides.spacings
    if len(given) == 2 and not grid.is_slice and "spacing" in source.missing:
        raise InputError(f"{source.name} is a volume.", give("spacing_mm", "the spacing of all three axes"))
    spacing[: (2 if grid.is_slice else 3) if len(given) == 1 else len(given)] = given
    if overrides.plane and ("orientation" in source.missing or grid.plane != overrides.plane):
        direction = np.transpose(PLANE_AXES[overrides.plane])
    if overrides.plane and grid.is_slice and np.allclose(direction, np.eye(3)):
        # The identity reads as no orientation at all. Facing the other way moves no pixel of a slice.
        direction = np.diag([1.0, 1.0, -1.0])
    return Grid.build(grid.size, spacing, grid.origin, direction)
