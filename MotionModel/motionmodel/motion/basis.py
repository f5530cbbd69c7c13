"""The few numbers that describe a displacement field."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motionmodel.imaging import BackwardField, Grid
from motionmodel.imaging.reprs import short_repr
from motionmodel.imaging.sampling import sample, sample_each


def lattice_axes(lattice: Grid) -> np.ndarray:
    """The directions in which a lattice's nodes move, as columns: two for a slice, otherwise L, P and S."""
    return lattice.direction[:, :2] if lattice.is_slice else np.eye(3)


@dataclass(frozen=True, eq=False)
class Basis:
    """A linear map from coefficients to a backward (frame to reference) displacement in mm.

    The coefficients are first one for each of ``modes`` (k, j, i, 3, rank), which are fields on ``grid``, and
    then the displacements of the nodes of each of ``lattices``, ordered (k, j, i, axis). A patient model has
    modes. A cine tracked alone has a one-slice lattice for each of its planes, whose motion continues unchanged
    along the normal; a direction that several planes see gets their average.
    """

    grid: Grid
    modes: np.ndarray
    lattices: tuple[Grid, ...] = ()
    __repr__ = short_repr

    @property
    def rank(self) -> int:
        return self.modes.shape[-1]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each lattice's coefficients lie."""
        counts = [int(np.prod(lattice.size)) * lattice_axes(lattice).shape[1] for lattice in self.lattices]
        ends = self.rank + np.cumsum(counts, dtype=int)
        return [slice(int(end) - count, int(end)) for end, count in zip(ends, counts, strict=True)]

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.spans[-1].stop if self.lattices else self.rank

    @cached_property
    def _blends(self) -> list[np.ndarray]:
        axes = [lattice_axes(lattice) for lattice in self.lattices]
        share = np.linalg.pinv(sum((a @ a.T for a in axes), np.zeros((3, 3))), rcond=1e-3)
        return [(share @ a).T.astype(np.float32) for a in axes]

    def modes_at(self, points: np.ndarray) -> np.ndarray:
        """Every mode at ``points`` (..., 3), as (..., 3, rank)."""
        return sample(self.modes, self.grid, points) if self.rank else np.empty((*points.shape, 0), np.float32)

    def _from_lattices(self, points: np.ndarray, values: np.ndarray, power: int) -> np.ndarray:
        total = np.zeros(points.shape, np.float32)
        for span, lattice, blend in zip(self.spans, self.lattices, self._blends, strict=True):
            nodes = np.ascontiguousarray(values[:, span], np.float32).reshape(len(values), *lattice.shape, -1)
            total += sample_each(nodes, lattice, points) @ blend**power
        return total

    def displacement(self, points: np.ndarray, coefficients: np.ndarray, modes: np.ndarray | None = None) -> np.ndarray:
        """The displacement at ``points`` (states, n, 3) for ``coefficients`` (states, size).

        ``modes`` saves looking up ``modes_at(points)`` again.
        """
        if not self.rank:
            return self._from_lattices(points, coefficients, 1)
        modes = self.modes_at(points) if modes is None else modes
        total = (modes.reshape(len(points), -1, self.rank) @ coefficients[:, : self.rank, None]).reshape(points.shape)
        return total + self._from_lattices(points, coefficients, 1) if self.lattices else total

    def field(self, coefficients: np.ndarray, within: Grid | None = None) -> BackwardField:
        """The displacement at every node, or only at those around ``within``: reading the modes is most of the work."""
        grid, modes, coefficients = self.grid, self.modes, coefficients.astype(np.float32)
        if within:
            index, last = grid.to_index(within.corners), np.array(grid.size) - 1
            low, high = (np.clip(end, 0, last).astype(int) for end in (index.min(axis=0), np.ceil(index.max(axis=0))))
            grid, modes = grid.cropped(low, high + 1 - low), modes[tuple(map(slice, low[::-1], high[::-1] + 1))]
        rows = modes.reshape(*grid.shape[:2], 3 * grid.size[0], self.rank)
        vectors = (rows @ coefficients[: self.rank]).reshape(*grid.shape, 3)
        if self.lattices:
            vectors += self._from_lattices(grid.points().reshape(1, -1, 3), coefficients[None], 1).reshape(
                vectors.shape
            )
        return BackwardField(vectors, grid)

    @cached_property
    def _by_mode(self) -> np.ndarray:
        return np.ascontiguousarray(self.modes.reshape(-1, self.rank).T)

    def passing_field(self, coefficients: np.ndarray) -> BackwardField:
        """``field`` in about half the time, for playback. It keeps a second copy of the modes, one after another."""
        if self.lattices:
            return self.field(coefficients)
        return BackwardField((coefficients.astype(np.float32) @ self._by_mode).reshape(*self.grid.shape, 3), self.grid)

    def variance(
        self, points: np.ndarray, modes: np.ndarray, factors: np.ndarray, deviations: np.ndarray
    ) -> np.ndarray:
        """The expected squared error (states, n) of ``displacement``, summed over L, P and S.

        ``modes`` is ``modes_at(points)``; ``factors`` and ``deviations`` are as in ``MotionState``, one per state.
        """
        total = np.zeros(points.shape[:2], np.float32)
        if self.rank:
            rows = modes.reshape(len(points), -1, self.rank)
            covariances, diagonal = factors @ factors.transpose(0, 2, 1), np.arange(self.rank)
            covariances[:, diagonal, diagonal] += deviations[:, : self.rank] ** 2
            by_point = (*total.shape, 3 * self.rank)
            total += np.einsum("snk,snk->sn", (rows @ covariances).reshape(by_point), rows.reshape(by_point)).clip(0)
        if self.lattices:
            total += self._from_lattices(points, deviations**2, 2).sum(axis=-1)
        return total
