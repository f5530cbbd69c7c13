"""What users mark on an image."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from motionmodel.imaging.reprs import short_repr
from motionmodel.imaging.volume import Volume

PointMap = Callable[[np.ndarray], np.ndarray]
"""Takes LPS points (n, 3) to others."""


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Named points; ``points`` is (n, 3) in LPS millimetres."""

    labels: tuple[str, ...] = ()
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    __repr__ = short_repr

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Roi:
    """A named region. ``mask`` is non-zero inside it, and may lie on any grid."""

    name: str
    mask: Volume

    def points(self) -> np.ndarray:
        """The centres of its voxels, (n, 3)."""
        return self.mask.grid.to_world(np.argwhere(self.mask.data)[:, ::-1])

    @property
    def centroid(self) -> np.ndarray:
        return self.points().mean(axis=0)

    def cropped(self, margin: int = 2) -> Roi:
        """The same region as uint8 on its bounding box, plus ``margin`` empty voxels along each axis longer than 1."""
        index = np.argwhere(self.mask.data)
        pad = np.where(np.array(self.mask.grid.shape) > 1, margin, 0)
        start = index.min(axis=0) - pad
        data = np.zeros(index.max(axis=0) + pad + 1 - start, np.uint8)
        data[tuple((index - start).T)] = 1
        return Roi(self.name, Volume(data, self.mask.grid.cropped(start[::-1], data.shape[::-1]), self.mask.source))
