"""Displacement vector fields (DVFs). The type says which way a field maps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from motionmodel.imaging.grid import Grid
from motionmodel.imaging.itk import from_image, to_image
from motionmodel.imaging.sampling import gradient, resample, sample
from motionmodel.imaging.volume import Volume

if TYPE_CHECKING:
    import SimpleITK

_INVERSION_STEPS = 40
_INVERSION_TOLERANCE_MM = 0.02


@dataclass(frozen=True, eq=False)
class Field:
    """LPS displacements in mm, ``vectors[k, j, i, 3]``: the point x maps to x + u(x)."""

    vectors: np.ndarray
    grid: Grid

    def __repr__(self) -> str:
        return f"{type(self).__name__}(on {self.grid})"

    @classmethod
    def from_sitk(cls, image: SimpleITK.Image) -> Self:
        """From an ITK displacement field. The class that is called says which way it maps."""
        vectors, grid = from_image(image, 3)
        return cls(vectors.astype(np.float32), grid)

    def to_sitk(self) -> SimpleITK.Image:
        """In double precision, as ``DisplacementFieldTransform`` needs."""
        return to_image(self.vectors.astype(np.float64), self.grid)

    def at(self, points: ArrayLike) -> np.ndarray:
        """The displacement at ``points`` (..., 3). The edge continues beyond the grid."""
        return sample(self.vectors, self.grid, points)

    def on(self, grid: Grid) -> Self:
        """The same field, with a vector at every voxel of ``grid``."""
        return type(self)(resample(self.vectors, self.grid, grid), grid)

    def map(self, points: ArrayLike) -> np.ndarray:
        """x + u(x)."""
        return np.asarray(points) + self.at(points)

    def unmap(self, points: ArrayLike, start: ArrayLike | None = None) -> np.ndarray:
        """The x whose x + u(x) is nearest each of ``points`` (..., 3), searched from ``start``.

        A step that does not help is halved, so the answer stays finite where organs slide and no exact one exists.
        """
        target = np.asarray(points, np.float64).reshape(-1, 3)
        found = target - self.at(target) if start is None else np.array(start, np.float64).reshape(-1, 3)
        miss = self.map(found) - target
        distance = np.linalg.norm(miss, axis=1)
        step = np.ones(len(target))
        for _ in range(_INVERSION_STEPS):
            active = np.flatnonzero((distance > _INVERSION_TOLERANCE_MM) & (step > 0.01))
            if not len(active):
                break
            trial = found[active] - step[active, None] * miss[active]
            trial_miss = self.map(trial) - target[active]
            trial_distance = np.linalg.norm(trial_miss, axis=1)
            # Shear can lengthen the miss for one step on the way to the answer, so full steps get some slack.
            better = trial_distance < distance[active] * np.where(step[active] == 1, 1.5, 1.0)
            step[active[trial_distance > 0.7 * distance[active]]] *= 0.6
            kept = active[better]
            found[kept], miss[kept], distance[kept] = trial[better], trial_miss[better], trial_distance[better]
        return found.reshape(np.shape(points))

    def pull(self, image: Volume, grid: Grid | None = None, outside: float | None = None) -> Volume:
        """The image whose value at x is ``image`` at x + u(x), on ``grid`` (by default that of ``image``)."""
        grid = grid or image.grid
        data = np.empty(grid.shape, np.float32)
        for part, slab in grid.slabs():
            points = slab.points()
            data[part] = image.sample(points + (self.vectors[part] if grid is self.grid else self.at(points)), outside)
        return Volume(data, grid, image.source)

    def jacobian(self) -> Volume:
        """The local volume ratio of x → x + u(x). At or below 0 the field folds."""
        slope = gradient(self.vectors, self.grid) + np.eye(3, dtype=np.float32)
        (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(slope, (-2, -1), (0, 1))
        return Volume(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g), self.grid)

    def _inverse_vectors(self, grid: Grid) -> np.ndarray:
        points = grid.points()
        return (self.unmap(points) - points).astype(np.float32)


class ForwardField(Field):
    """Reference to moved: ``map`` says where a point of the reference has gone."""

    def inverse(self, grid: Grid | None = None) -> BackwardField:
        return BackwardField(self._inverse_vectors(grid or self.grid), grid or self.grid)


class BackwardField(Field):
    """Moved to reference: ``pull`` turns the reference image into the moved one."""

    def inverse(self, grid: Grid | None = None) -> ForwardField:
        return ForwardField(self._inverse_vectors(grid or self.grid), grid or self.grid)
