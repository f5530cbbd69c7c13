"""Moving a closed outline onto the edge that it had in a reference."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.linalg import circulant

_INSIDE, _OUTSIDE = 5, 4
"""A profile runs so many steps of 1 mm either side of the outline."""
_OTHER_EDGES = 6
_WEAK_EDGE = 0.5


def polygon_centroid(nodes: np.ndarray) -> tuple[np.ndarray, float]:
    """The centroid (2,) of a closed polygon (n, 2), and its signed area."""
    own = nodes - nodes[0]
    after = np.concatenate([own[1:], own[:1]])
    cross = own[:, 0] * after[:, 1] - own[:, 1] * after[:, 0]
    area = float(cross.sum()) / 2
    return nodes[0] + cross @ (own + after) / (6 * area if area else np.inf), area


def largest_outline(distance: np.ndarray, count: int) -> np.ndarray | None:
    """``count`` even nodes (i, j) round the largest piece of a region, whose ``distance`` (j, i) is negative inside."""
    from contourpy import contour_generator

    loops = contour_generator(z=np.pad(distance, 1, constant_values=1.0)).lines(0.0)
    if not len(loops):
        return None
    loop = max(map(np.asarray, loops), key=lambda loop: abs(polygon_centroid(loop)[1])) - 1
    loop = loop if polygon_centroid(loop)[1] > 0 else loop[::-1]
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(loop, axis=0), axis=1)))
    wanted = np.arange(count) * along[-1] / count
    return np.column_stack([np.interp(wanted, along, column) for column in loop.T])


def _outward(nodes: np.ndarray) -> np.ndarray:
    """The unit normals (n, 2) of a loop whose area is positive."""
    ring = np.concatenate([nodes[-2:], nodes, nodes[:2]])
    along = 2 * (ring[3:-1] - ring[1:-3]) + ring[4:] - ring[:-4]
    return along[:, ::-1] * (1, -1) / (np.hypot(along[:, :1], along[:, 1:]) + 1e-9)


class Shades(NamedTuple):
    """An image's darkest usual value and its range, by which profiles become logarithms that shading cannot change."""

    low: float
    span: float

    @classmethod
    def of(cls, image: np.ndarray) -> Shades:
        low, high = np.percentile(image, (1, 99)).tolist()
        return cls(low, max(high - low, 1e-12))

    def log(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum((values - self.low) / self.span, 0) + 0.06)


class Snap(NamedTuple):
    """How far each node is from the edge, a step of 1 mm outwards in pixels, and its mismatch before and after.

    Mismatches are shares of the variance across the outline's usual edge.
    """

    offsets_mm: np.ndarray
    steps: np.ndarray
    before: np.ndarray
    after: np.ndarray


@cache
def smoother(count: int, harmonics: float) -> np.ndarray:
    """The matrix that keeps about so many ``harmonics`` of ``count`` values round a loop."""
    kept = 1 / (1 + (np.fft.rfftfreq(count, 1 / count) / harmonics) ** 6)
    return circulant(np.fft.irfft(kept, count))


class EdgeModel:
    """The profile across an outline at each of its ``nodes`` (i, j), in a reference ``image`` of ``pixel_mm``.

    What lies beside an organ changes as it slides. So with a ``swap`` penalty, a node may also take on one of the
    outline's other typical profiles.
    """

    def __init__(
        self, image: np.ndarray, shades: Shades, nodes: np.ndarray, pixel_mm: float, swap: float | None
    ) -> None:
        from motionmodel.matching import outline_loops  # Slicer imports this file, and may lack numba.

        self._loops, self._per_mm = outline_loops, 1 / pixel_mm
        own = shades.log(
            outline_loops.profiles(image, nodes, _outward(nodes) / pixel_mm, -_INSIDE, _INSIDE + _OUTSIDE + 1)
        )
        own = ndimage.correlate1d(own - own.mean(axis=1, keepdims=True), [0.25, 0.5, 0.25], axis=0, mode="wrap")
        self.energy = float(np.mean(own**2)) + 1e-9
        groups = np.array_split(own[np.argsort(own[:, -1] - own[:, 0])], _OTHER_EDGES) if swap is not None else []
        others = [np.broadcast_to(group.mean(axis=0), own.shape) for group in groups]
        self._wanted = np.stack([own, *others], axis=1, dtype=np.float32)
        self._penalties = np.tile(np.array([0, *[(swap or 0) * self.energy] * len(others)], np.float32), (len(own), 1))
        # A flat profile would match any even tissue, so it is no better than another edge.
        weakness = np.maximum(1 - np.mean(own**2, axis=1) / (_WEAK_EDGE * self.energy), 0)
        self._penalties[:, 0] = 2 * (swap or 0) * self.energy * weakness

    def snap(
        self, image: np.ndarray, shades: Shades, nodes: np.ndarray, reach_mm: int, pull: float, bend: float
    ) -> Snap:
        """Move ``nodes`` along their normals by the offsets o, up to ``reach_mm``, that minimise
        Σ mismatch(o) + ``pull`` o² + ``bend`` (o − o of the next node)²."""
        steps = _outward(nodes) * self._per_mm
        seen = self._loops.profiles(image, nodes, steps, -_INSIDE - reach_mm, _INSIDE + _OUTSIDE + 1 + 2 * reach_mm)
        costs = self._loops.mismatches(shades.log(seen), self._wanted, self._penalties) / np.float32(self.energy)
        offsets = np.arange(-reach_mm, reach_mm + 1, dtype=np.float32)
        chosen = self._loops.cheapest_loop(costs + np.float32(pull) * offsets**2, bend)
        after = costs[np.arange(len(nodes)), np.rint(chosen).astype(int)]
        return Snap(chosen - reach_mm, steps, costs[:, reach_mm], after)


def load_loops() -> None:
    """Snap an outline to a blank image, so that no frame has to wait for the loops to be compiled or loaded."""
    image, nodes, shades = np.zeros((4, 4), np.float32), np.array([[1.0, 1], [2, 1], [2, 2]]), Shades(0.0, 1.0)
    largest_outline(-np.ones((2, 2)), 3)
    EdgeModel(image, shades, nodes, 1.0, None).snap(image, shades, nodes, 2, 0.1, 0.1)
