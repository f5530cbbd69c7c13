"""Regions whose surfaces are placed more finely than their voxels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from motionmodel.errors import InputError
from motionmodel.imaging.annotations import PointMap, Roi
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.volume import Volume

_FINEST_MM = 1.0
_FINEST_IN_PLANE_MM = 0.5
_TINY_MM = 0.25
_EXPORT_SLACK_MM = 0.1
_MOST_VOXELS = 300_000
_STEP_BLUR = 0.8
_MOST_REFINEMENT = 1.6
_ROOM_MM = 5.0
"""The empty space that is kept around a shape, into which it can deform."""


def _long_axes(grid: Grid) -> np.ndarray:
    return np.array(grid.size) > 1


def _box(lattice: Grid, points: np.ndarray, room_mm: ArrayLike = 0.0) -> tuple[np.ndarray, Grid]:
    """The part of an endless ``lattice`` that holds ``points``, and its first index. A slice stays in its plane."""
    index, room, long = lattice.to_index(points), np.asarray(room_mm) / lattice.spacing, _long_axes(lattice)
    start = np.floor(index.min(axis=0) - room + 1e-3) * long
    stop = np.ceil(index.max(axis=0) + room - 1e-3) * long + 1
    return start.astype(int), lattice.cropped(start, stop - start)


def _crossings(values: Volume) -> list[np.ndarray]:
    """Along each axis, the fractional (k, j, i) at which ``values`` passes through 0 between neighbouring voxels."""
    found, inside = [], values.data <= 0
    for axis, step in enumerate(np.eye(3, dtype=int)):
        index = np.argwhere(np.diff(inside, axis=axis))
        here, there = values.data[tuple(index.T)], values.data[tuple((index + step).T)]
        found.append((index + np.outer(here / (here - there), step)).astype(np.float32))
    return found


def _signed_distance(values: Volume, unit_mm: ArrayLike = 1.0) -> Volume:
    """The distance to where ``values`` is 0, in units of ``unit_mm`` along i, j and k.

    A distance transform finds the nearest voxel on the surface, and the crossings in that voxel give the fraction.
    """
    shape, steps = values.grid.shape, (values.grid.spacing / np.asarray(unit_mm))[::-1].astype(np.float32)
    crossings = _crossings(values)
    voxels = [np.ravel_multi_index(tuple(np.rint(each).astype(int).T), shape) for each in crossings]
    surface, numbers = np.unique(np.concatenate(voxels)), np.full(shape, -1, np.int32)
    numbers.flat[surface] = np.arange(len(surface))
    nearest = numbers[tuple(ndimage.distance_transform_edt(numbers < 0, steps, False, True))]
    least, own = np.full(shape, np.inf, np.float32), np.indices(shape, np.float32, sparse=True)
    for places, holders in zip(crossings, voxels, strict=True):
        table = np.full((3, len(surface)), np.inf, np.float32)
        table[:, numbers.flat[holders]] = places.T
        np.minimum(least, sum(((table[n][nearest] - own[n]) * steps[n]) ** 2 for n in range(3)), out=least)
    return Volume(np.where(values.data <= 0, -np.sqrt(least), np.sqrt(least)), values.grid)


@dataclass(frozen=True, eq=False)
class Shape:
    """A region as its distance in mm from its surface, negative inside. It is flat if it lies on one slice.

    A solid's grid runs along L, P and S. Distances are exact only near the surface; see ``within_reach``.
    """

    name: str
    distance: Volume

    @classmethod
    def of(cls, roi: Roi) -> Shape:
        """The smooth region that a mask stands for, with the mask's own volume."""
        tight, long = roi.cropped(0).mask, np.array([True, True, not roi.mask.grid.is_slice])
        extent = tight.grid.extent[long]
        finest = np.clip(extent.min() / 3, _TINY_MM, _FINEST_MM if long[2] else _FINEST_IN_PLANE_MM)
        step = max(finest, (extent.prod() / _MOST_VOXELS) ** (1 / long.sum()))
        # Resampling blurs, and then continues the edge, which must therefore stay empty.
        pad = np.ceil(2 * step / tight.grid.spacing).astype(int) * long
        padded = np.pad(tight.data, np.column_stack([pad[::-1]] * 2))
        mask = Volume(padded, tight.grid.cropped(-pad, padded.shape[::-1]))
        if mask.grid.is_slice:
            lattice = Grid.build((2, 2, 1), (step, step, mask.grid.spacing[2]), mask.grid.origin, mask.grid.direction)
        else:
            lattice = Grid.build((2, 2, 2), step, mask.grid.origin)
        grid = _box(lattice, tight.grid.corners, _ROOM_MM + max(step, tight.grid.spacing[long].max()))[1]
        share = mask.resampled(grid).data
        shape = cls(roi.name, _signed_distance(Volume(min(0.5, share.max() / 2) - share, grid)))
        # Interpolation rounds corners off, which shrinks a region of few voxels.
        wanted = max(mask.data.sum() * mask.grid.spacing[long].prod(), (2 * step) ** long.sum()) / 10 ** long.sum()
        for _ in range(3):
            per_mm = (shape._grown(step / 2).size - shape._grown(-step / 2).size) / step
            shape = shape._grown(float(np.clip((wanted - shape.size) / per_mm, -step, step)))
        return shape

    def _grown(self, mm: float) -> Shape:
        return Shape(self.name, Volume(self.distance.data - np.float32(mm), self.grid))

    @property
    def grid(self) -> Grid:
        return self.distance.grid

    @property
    def is_flat(self) -> bool:
        return self.grid.is_slice

    @cached_property
    def _filled(self) -> np.ndarray:
        return np.clip(0.5 - self.distance.data / self.grid.spacing[0], 0, 1)

    @property
    def voxel_size(self) -> float:
        """In the unit of ``size``."""
        return float((self.grid.spacing[_long_axes(self.grid)] / 10).prod())

    @property
    def size(self) -> float:
        """The volume in cm³, or the area in cm² if it is flat."""
        return float(self._filled.sum(dtype=np.float64)) * self.voxel_size

    @property
    def unit(self) -> str:
        return "cm²" if self.is_flat else "cm³"

    @cached_property
    def centroid(self) -> np.ndarray:
        return self.grid.to_world(np.array(ndimage.center_of_mass(self._filled))[::-1])

    @cached_property
    def points(self) -> np.ndarray:
        """The centres of the voxels inside, (n, 3)."""
        return self.roi().points()

    @cached_property
    def surface(self) -> np.ndarray:
        """Points (n, 3) on the surface, about a voxel apart."""
        return self.grid.to_world(np.concatenate(_crossings(self.distance))[:, ::-1])

    def scattered(self, count: int, near: np.ndarray | None = None) -> tuple[np.ndarray, float]:
        """At least about ``count`` even but irregular points inside, and the part of ``size`` that each stands for.

        Voxel centres would round a dose gradient along an axis to whole voxels. With ``near`` (n, 3), only the voxels
        around those points are filled.
        """
        voxels = self.distance.data < self.grid.spacing[0]
        if near is not None:
            around = np.zeros_like(voxels)
            around[tuple(np.rint(self.grid.to_index(near)).astype(int).T[::-1])] = True
            voxels &= ndimage.maximum_filter(around, 3)
        each = 1 + count // voxels.sum()
        index = np.repeat(np.argwhere(voxels)[:, ::-1], each, axis=0)
        points = self.grid.to_world(
            index + np.random.default_rng(0).uniform(-0.5, 0.5, index.shape) * _long_axes(self.grid)
        )
        return points[self.distance.sample(points) <= 0].astype(np.float32), self.voxel_size / each

    @property
    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and the highest L, P and S that it reaches."""
        return np.array([self.surface.min(axis=0), self.surface.max(axis=0)])

    def roi(self) -> Roi:
        return Roi(self.name, Volume((self.distance.data <= 0).view(np.uint8), self.grid))

    def fine_roi(self) -> Roi:
        """For export: on voxels half as long, and rounded outwards a little, so that a mask loses none of an ITV."""
        halved = np.where(_long_axes(self.grid), 0.5, 1.0)
        grid = Grid.build(self.grid.size / halved, self.grid.spacing * halved, self.grid.origin, self.grid.direction)
        inside = self.distance.resampled(grid).data <= _EXPORT_SLACK_MM
        return Roi(self.name, Volume(inside.view(np.uint8), grid)).cropped()

    def shifted(self, shift_mm: ArrayLike) -> Shape:
        """Moved as a whole. A flat shape moves only within its plane."""
        step = self.grid.inverse[:3, :3] @ np.asarray(shift_mm) * _long_axes(self.grid)
        return Shape(self.name, Volume(self.distance.data, self.grid.cropped(step, self.grid.size)))

    def grid_around(self, points: np.ndarray, room_mm: ArrayLike = _ROOM_MM) -> Grid:
        """Voxels in line with this shape's own that hold ``points`` (n, 3), with room to spare."""
        return _box(self.grid, points, room_mm)[1]

    def within_reach(self, points: np.ndarray) -> Shape:
        """The same region, with distances that are exact as far out as any of ``points`` (n, 3)."""
        grid = self.grid_around(np.concatenate([self.surface, points]), 2 * self.grid.spacing[0])
        return Shape(self.name, _signed_distance(self.distance.resampled(grid)))

    def expanded(self, name: str, margins_mm: ArrayLike) -> Shape:
        """Grown by an ellipsoid whose half-axes along L, P and S are ``margins_mm``.

        A flat shape needs no margin across its plane, so that one may be NaN.
        """
        margins, long = np.broadcast_to(np.asarray(margins_mm, float), 3), _long_axes(self.grid)
        cosines = self.grid.direction**2
        if (np.isnan(margins) @ cosines)[long].max() > 0.05:
            raise InputError(
                f"There is no {name}, since motion was not measured in every direction in which it would grow. "
                "Track a sagittal or coronal cine, or give a 4D image."
            )
        along = np.sqrt(np.nan_to_num(margins) ** 2 @ cosines)
        grid = self.grid_around(self.surface, along + _ROOM_MM)
        # The surface is known at points a voxel apart, and a thinner ellipsoid would slip between them.
        unit = np.maximum(along, 0.7 * grid.spacing[0])
        own = self.distance.resampled(grid)
        beyond = (_signed_distance(own, unit).data - 1) * np.float32(unit[long].min())
        if along[long].max() < unit[long].min():
            beyond = own.data - np.float32(along[long].max())
        return Shape(name, _signed_distance(Volume(beyond, grid)))

    def section(self, plane: Grid) -> Shape | None:
        """The flat shape in which a slice cuts this one, if it does. A flat shape is its own section."""
        if self.is_flat:
            return self
        step = max(_FINEST_IN_PLANE_MM, self.grid.spacing[0] / 2)
        lattice = Grid.build((2, 2, 1), (step, step, plane.spacing[2]), plane.origin, plane.direction)
        grid = _box(lattice, self.surface, _ROOM_MM)[1]
        cut = Volume(self.distance.sample(grid.points()), grid)
        return Shape(self.name, _signed_distance(cut)) if (cut.data < -step / 2).any() else None


def union(name: str, shapes: Iterable[Shape], grid: Grid) -> Shape:
    """Everything that any of ``shapes`` covers. ``grid`` must hold them all."""
    least = np.full(grid.shape, _ROOM_MM, np.float32)
    for shape in shapes:
        start, box = _box(grid, shape.grid.corners)
        first, stop = np.maximum(start, 0), np.minimum(start + box.size, grid.size)
        part = least[first[2] : stop[2], first[1] : stop[1], first[0] : stop[0]]
        np.minimum(part, shape.distance.resampled(grid.cropped(first, stop - first)).data, out=part)
    return Shape(name, Volume(least, grid))


@lru_cache(maxsize=16)
def _smooth_region(roi: Roi) -> tuple[Volume, Grid, np.ndarray, int]:
    """A region's signed distance, the voxels to carry it on, some points in it, and how many pieces it has."""
    shape = Shape.of(roi)
    step, long = shape.grid.spacing[0], _long_axes(shape.grid)
    # The shape of a whole organ is coarser than the mask that it was drawn as.
    finer = np.where(long, np.clip(roi.mask.grid.spacing.min(), step / _MOST_REFINEMENT, step), shape.grid.spacing)
    voxels = Grid.build(shape.grid.size, finer, shape.grid.origin, shape.grid.direction)
    # The steps of the mask's own voxels are no part of the anatomy, and add to those of wherever it is shown.
    smooth = shape.distance.smoothed(_STEP_BLUR * roi.mask.grid.spacing.min()).data
    level = np.quantile(smooth, min(shape.size / shape.voxel_size / smooth.size, 1))
    return (
        Volume(smooth - np.float32(level), shape.grid),
        voxels,
        spread(shape.points, 2000),
        ndimage.label(shape.roi().mask.data)[1],
    )


def carried(roi: Roi, there: PointMap, back: PointMap) -> Roi:
    """The region after its points have moved by ``there``, whose inverse is ``back``.

    It is on fine voxels, so that its place is not rounded to those of a coarse image.
    """
    distance, voxels, inside, own_pieces = _smooth_region(roi)
    index, room = voxels.to_index(there(inside)), np.ceil(_ROOM_MM / voxels.spacing) + 1
    start, size = np.floor(index.min(axis=0)) - room, np.ceil(np.ptp(index, axis=0)) + 2 * room + 2
    if voxels.is_slice:
        start[2], size[2] = index[:, 2].mean(), 1
    grid = voxels.cropped(start, size)
    moved = distance.sample(back(grid.points().reshape(-1, 3))).reshape(grid.shape)
    # A region of a few voxels must not vanish between the new voxel centres.
    pieces, count = ndimage.label(moved <= max(moved.min(), 0), np.ones((3, 3, 3)))
    # Motion makes no new piece, but where a DVF folds it leads a second place back into the region.
    kept = np.zeros(count + 1, np.uint8)
    kept[1 + np.argsort(-np.bincount(pieces.ravel())[1:])[:own_pieces]] = 1
    return Roi(roi.name, Volume(kept[pieces], grid))


def spread(points: np.ndarray, count: int) -> np.ndarray:
    """Up to ``count`` of ``points``, the same ones every time, in no pattern that a grid could alias with."""
    return points[np.random.default_rng(0).permutation(len(points))[:count]]
