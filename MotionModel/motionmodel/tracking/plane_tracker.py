"""Following one plane of a cine, by registering each frame to the plane's first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from motionmodel.imaging import Frame, Grid
from motionmodel.matching.agreement import Agreement
from motionmodel.matching.lattice import LatticeScale, Step
from motionmodel.matching.surround import Surround, find_surround
from motionmodel.tracking.verdict import Verdict

_FINEST_MM = 1.3
_MOST_PIXELS = 26_000
_STIFFNESS, _MIDDLE_STIFFNESS = 0.014, 0.0085
_STRIDE_PER_MISFIT = 2
"""Noise in the slopes makes a Gauss-Newton step too short, so it is lengthened where the images differ."""
_SETTLED_PIXELS = 0.08
# The most steps at the coarse, middle and fine scale.
_STEPS_IF_FAMILIAR, _STEPS_IF_NEW, _STEPS_IF_LOST = (0, 1, 2), (3, 3, 2), (4, 4, 2)
_LOST_SHARE_OF_USUAL = 0.85
_FIRST_USUAL_MATCH = 0.8
_LEAST_FIRST_MATCH = 0.6
"""With no trusted frame to compare it with, a frame that looks unlike the reference must match this well."""
_MOST_FALL = 0.14
"""A lattice can bend even a stranger into a fair match, so only the sudden fall in it gives one away."""

_KEPT_FRAMES = 64
_SAME_LOOK, _FAMILIAR_LOOK = 0.965, 0.85
_RECALL_WIDTH, _REFINEMENT = 0.15, 0.2

# A node's variance is its doubt, which these weights make up, over the information that the frame gives on it.
_DOUBT_PER_MISFIT, _DOUBT_PER_STRETCH_MM2, _LEAST_DOUBT = 0.014, 0.00045, 0.00005
_LEAST_INFORMATION = 0.002


class _Memory:
    """The looks, as unit vectors, and the nodes of frames that were unlike any before. The reference always stays."""

    def __init__(self, look: np.ndarray, nodes: np.ndarray) -> None:
        self._looks = np.tile(look, (_KEPT_FRAMES, 1))
        self._nodes = np.tile(nodes.ravel(), (_KEPT_FRAMES, 1))
        self._shape, self._count = nodes.shape, 1

    def likeness(self, look: np.ndarray) -> np.ndarray:
        return self._looks[: self._count] @ look

    def recall(self, likeness: np.ndarray) -> np.ndarray:
        """The mean nodes of the frames that are about as alike as the best."""
        best = likeness.max()
        weights = np.exp((likeness - best) / (_RECALL_WIDTH * (1.01 - best)))
        return (weights / weights.sum() @ self._nodes[: self._count]).reshape(self._shape)

    def learn(self, look: np.ndarray, likeness: np.ndarray, nodes: np.ndarray) -> None:
        nearest = likeness.argmax()
        if likeness[nearest] >= _SAME_LOOK:
            self._nodes[nearest] += _REFINEMENT * (nodes.ravel() - self._nodes[nearest])
        else:
            slot = 1 + (self._count - 1) % (_KEPT_FRAMES - 1)
            self._looks[slot], self._nodes[slot] = look, nodes.ravel()
            self._count += 1


class _Fit(NamedTuple):
    nodes: np.ndarray
    last_step: Step
    agreement: Agreement


def _deviations(fit: _Fit) -> np.ndarray:
    """Each node's error in mm, along each axis.

    What the frame does not settle comes from the node's neighbours, and is as doubtful as they are unlike each other.
    """
    stretch = np.zeros_like(fit.nodes)
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:, :, :-1], np.s_[:, :, 1:])):
        squares = np.square(fit.nodes[second] - fit.nodes[first])
        stretch[first] += squares
        stretch[second] += squares
    doubt = _DOUBT_PER_STRETCH_MM2 * stretch + (_DOUBT_PER_MISFIT * fit.last_step.misfit + _LEAST_DOUBT)
    return np.sqrt(doubt / (fit.last_step.information + _LEAST_INFORMATION))


class PlaneTracker:
    """Follows ``plane``. It keeps frames that looked new, so that any state seen before is found again at once.

    Attributes:
        nodes, deviations, velocity: (2, rows, columns) on ``lattice``, in mm and mm/s, at the last trusted frame.
        time_s: Of that frame.
    """

    def __init__(self, plane: Grid, lattice: Grid) -> None:
        finest = max(_FINEST_MM, np.sqrt(plane.extent[:2].prod() / _MOST_PIXELS))
        self._fine = LatticeScale(plane, lattice, finest, _STIFFNESS, on_change=False)
        self._middle = LatticeScale(
            self._fine.level.grid, lattice, 2 * finest, _MIDDLE_STIFFNESS, on_change=True, normalise=False
        )
        self._coarse = LatticeScale(self._middle.level.grid, lattice, 4 * finest, _STIFFNESS, on_change=True)
        self._verdict = Verdict(_MOST_FALL)
        self._memory: _Memory | None = None
        self.nodes, self.deviations, self.velocity = np.zeros((3, 2, *lattice.shape[1:]), np.float32)
        self.time_s = 0.0

    def follow(self, frame: Frame) -> tuple[bool, float]:
        """Update the nodes if the frame can be trusted. Returns that verdict, and the match."""
        pixels = frame.image.data[0].astype(np.float32)
        if self._memory is None:
            self._first, self._surround = pixels, find_surround(pixels, frame.image.grid)
            self._set_reference(self._surround)
            self._memory, self.time_s = _Memory(self._look(self._middle.reference), self.nodes), frame.time_s
            return True, 1.0

        fine = self._fine.prepare(self._without_surround(pixels))
        middle = self._middle.prepare(fine)
        look = self._look(middle)
        likeness = self._memory.likeness(look)
        start = self._memory.recall(likeness)
        familiar = likeness.max() > _FAMILIAR_LOOK
        fit = self._register(middle, fine, start, _STEPS_IF_FAMILIAR) if familiar else None
        if fit is None or not self._verdict.would_trust(fit.agreement):
            fit = self._search(middle, fine, start)
        unvouched = not familiar and not self._verdict.usual and fit.agreement.match < _LEAST_FIRST_MATCH
        if unvouched or not self._verdict.judge(fit.agreement):
            self.velocity = np.zeros_like(self.nodes)
            return False, fit.agreement.match

        self._memory.learn(look, likeness, fit.nodes)
        self.velocity = (fit.nodes - self.nodes) / np.float32(max(frame.time_s - self.time_s, 0.05))
        self.nodes, self.deviations, self.time_s = fit.nodes, _deviations(fit), frame.time_s
        return True, fit.agreement.match

    def _set_reference(self, surround: Surround | None) -> None:
        self._blended = surround
        pixels, distance_mm = (self._first + surround.blend, surround.distance_mm) if surround else (self._first, None)
        for scale in (self._fine, self._middle, self._coarse):
            scale.set_reference(pixels, distance_mm)
            pixels, distance_mm = scale.reference, None if distance_mm is None else scale.level.resampled(distance_mm)

    def _look(self, middle: np.ndarray) -> np.ndarray:
        small = self._coarse.level.resampled(middle).ravel()
        return small / np.float32(np.sqrt(small @ small) + 1e-6)

    def _without_surround(self, pixels: np.ndarray) -> np.ndarray:
        """While a fixed surround holds, it is blended away here and in the reference."""
        surround = self._surround if self._surround and self._surround.holds_in(pixels) else None
        if surround is not self._blended:
            self._set_reference(surround)
        return pixels + surround.blend if surround else pixels

    def _register(self, middle: np.ndarray, fine: np.ndarray, nodes: np.ndarray, steps: tuple[int, int, int]) -> _Fit:
        images = (self._coarse.prepare(middle) if steps[0] else middle, middle, fine)
        for scale, image, count in zip((self._coarse, self._middle, self._fine), images, steps, strict=True):
            for _ in range(count):
                step = scale.step(image, nodes)
                nodes = nodes + (1 + _STRIDE_PER_MISFIT * step.misfit) * step.change
                if np.vdot(step.change, step.change) < nodes.size * (_SETTLED_PIXELS * scale.spacing_mm) ** 2:
                    break
        return _Fit(nodes, step, self._fine.agreement(fine, step.warped))

    def _search(self, middle: np.ndarray, fine: np.ndarray, start: np.ndarray) -> _Fit:
        """Register a frame of a new kind. If that goes badly, try again from the best shift of the whole image."""
        fit = self._register(middle, fine, start, _STEPS_IF_NEW)
        if fit.agreement.match >= _LOST_SHARE_OF_USUAL * (self._verdict.usual or _FIRST_USUAL_MATCH):
            return fit
        shifted = np.zeros_like(start) + self._middle.best_shift(middle)[:, None, None]
        return max(fit, self._register(middle, fine, shifted, _STEPS_IF_LOST), key=lambda fit: fit.agreement.match)
