"""Where voxels lie in the patient."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

PLANE_NAMES = ("sagittal", "coronal", "axial")
"""The planes whose normals are the L, P and S axes."""

PLANE_AXES = {
    "sagittal": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "axial": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
}
"""LPS directions of i, j and k for an image stored as radiologists view it."""

_SAME_PLACE_MM = 0.05
_OBLIQUE_DEGREES = 10.0
_VOXELS_AT_ONCE = 250_000


def apply_affine(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Map points (..., 3) through a 4×4 affine matrix."""
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres. It may be oblique, sheared or left-handed.

    ``size`` counts voxels along (i, j, k), and ``affine`` maps (i, j, k, 1) to LPS millimetres. Arrays on a
    grid are indexed ``[k, j, i]``, as in SimpleITK and Slicer. A slice has one voxel along k, and its third
    spacing is its thickness.
    """

    size: tuple[int, int, int]
    affine: np.ndarray

    def __repr__(self) -> str:
        return "Grid({}×{}×{} voxels of {:.3g}×{:.3g}×{:.3g} mm)".format(*self.size, *self.spacing)

    @classmethod
    def build(
        cls, size: ArrayLike, spacing: ArrayLike = 1.0, origin: ArrayLike = 0.0, direction: ArrayLike | None = None
    ) -> Grid:
        """A grid from ITK's terms. The columns of ``direction`` are the unit vectors along i, j and k."""
        affine = np.eye(4)
        affine[:3, :3] = np.reshape(np.eye(3) if direction is None else direction, (3, 3)) * np.asarray(spacing)
        affine[:3, 3] = origin
        i, j, k = (int(count) for count in np.asarray(size))
        return cls((i, j, k), affine)

    @classmethod
    def centred(
        cls, size: ArrayLike, spacing: ArrayLike, centre: ArrayLike, direction: ArrayLike | None = None
    ) -> Grid:
        """A grid whose middle lies at ``centre``."""
        return cls.build(size, spacing, np.asarray(centre) - cls.build(size, spacing, 0.0, direction).centre, direction)

    @classmethod
    def around(cls, points: ArrayLike, spacing: ArrayLike, direction: ArrayLike | None = None) -> Grid:
        """The smallest grid along the orthonormal ``direction`` that spans ``points`` (n, 3)."""
        axes = np.eye(3) if direction is None else np.asarray(direction)
        along = np.asarray(points) @ axes
        low, high = along.min(axis=0), along.max(axis=0)
        size = np.ceil((high - low) / np.asarray(spacing) - 1e-6) + 1
        return cls.centred(size, spacing, axes @ ((low + high) / 2), axes)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of an array on this grid."""
        return self.size[::-1]

    @property
    def origin(self) -> np.ndarray:
        return self.affine[:3, 3]

    @cached_property
    def spacing(self) -> np.ndarray:
        """Millimetres between voxels along i, j and k."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def direction(self) -> np.ndarray:
        """Unit vectors along i, j and k, as columns."""
        return self.affine[:3, :3] / self.spacing

    @cached_property
    def inverse(self) -> np.ndarray:
        """The 4×4 matrix from LPS to (i, j, k)."""
        return np.linalg.inv(self.affine)

    @property
    def centre(self) -> np.ndarray:
        return self.to_world((np.array(self.size) - 1) / 2)

    @property
    def extent(self) -> np.ndarray:
        """Millimetres covered along i, j and k, from edge to edge."""
        return self.spacing * self.size

    @cached_property
    def corners(self) -> np.ndarray:
        """The centres of the eight corner voxels, (8, 3)."""
        return self.to_world(list(product(*((0, count - 1) for count in self.size))))

    @property
    def is_slice(self) -> bool:
        return self.size[2] == 1

    @cached_property
    def normal(self) -> np.ndarray:
        """The unit normal of the (i, j) plane, on the side of increasing k."""
        normal = self.inverse[2, :3]
        return normal / np.linalg.norm(normal)

    @property
    def plane(self) -> str:
        """``sagittal``, ``coronal``, ``axial`` or ``oblique``: the orientation of the (i, j) plane."""
        cosines = np.abs(self.normal)
        return PLANE_NAMES[cosines.argmax()] if cosines.max() > np.cos(np.radians(_OBLIQUE_DEGREES)) else "oblique"

    def to_world(self, index: ArrayLike) -> np.ndarray:
        """LPS positions of continuous (i, j, k) indices, both (..., 3)."""
        return apply_affine(self.affine, index)

    def to_index(self, points: ArrayLike) -> np.ndarray:
        """Continuous (i, j, k) indices of LPS positions, both (..., 3)."""
        return apply_affine(self.inverse, points)

    def points(self) -> np.ndarray:
        """Every voxel centre, (k, j, i, 3) float32."""
        i, j, k = (np.outer(np.arange(n), self.affine[:3, axis]).astype(np.float32) for axis, n in enumerate(self.size))
        # numpy is slow to broadcast over a last axis of three, so whole slices are added at a time.
        first = (j[:, None] + i).reshape(-1, 3) + self.origin.astype(np.float32)
        return (np.tile(k, len(first)) + first.ravel()).reshape(*self.shape, 3)

    def slabs(self) -> Iterator[tuple[slice, Grid]]:
        """This grid in runs of slices, each small enough for an array of its points: which slices, and their grid."""
        columns, rows, slices = self.size
        thickness = max(1, _VOXELS_AT_ONCE // (columns * rows))
        for first in range(0, slices, thickness):
            count = min(thickness, slices - first)
            yield slice(first, first + count), self.cropped((0, 0, first), (columns, rows, count))

    def contains(self, points: ArrayLike, margin_mm: float = 0.0) -> np.ndarray:
        """Whether each point lies inside a voxel, or within ``margin_mm`` of one along each axis."""
        from_middle = np.abs(self.to_index(points) - (np.array(self.size) - 1) / 2)
        return np.all(from_middle <= np.array(self.size) / 2 + margin_mm / self.spacing + 1e-6, axis=-1)

    def matches(self, other: Grid) -> bool:
        """Whether both grids have the same voxels in the same places."""
        return self is other or (
            self.size == other.size and bool(np.abs(self.corners - other.corners).max() < _SAME_PLACE_MM)
        )

    def with_spacing(self, spacing: ArrayLike) -> Grid:
        """The same box in voxels of about ``spacing`` mm. An axis of one voxel stays as it is."""
        size = np.where(np.array(self.size) == 1, 1, np.maximum(np.round(self.extent / np.asarray(spacing)), 2))
        return Grid.centred(size, self.extent / size, self.centre, self.direction)

    def cropped(self, start: ArrayLike, size: ArrayLike) -> Grid:
        """``size`` voxels from index ``start``. The box may reach beyond this grid."""
        return Grid.build(size, self.spacing, self.to_world(start), self.direction)

    def transformed(self, matrix: np.ndarray) -> Grid:
        """This grid moved by a 4×4 LPS matrix."""
        return Grid(self.size, matrix @ self.affine)
