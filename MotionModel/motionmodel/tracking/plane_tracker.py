"""Following one plane of a cine, by registering each frame to the plane's first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from motionmodel.imaging import Frame, Grid
from motionmodel.matching.agreement import Agreement
from motionmodel.matching.lattice import LatticeScale, LatticeStep, pooled_agreement
from motionmodel.matching.surround import Surround, find_surround
from motionmodel.tracking.tuning import IN_PLANE, Detail
from motionmodel.tracking.verdict import Verdict, best_match, chance_match


class _KeyFrames:
    """The thumbnails, as unit vectors, and the nodes of frames that were unlike any before. The reference stays."""

    def __init__(self, thumbnail: np.ndarray, nodes: np.ndarray) -> None:
        self._thumbnails = np.tile(thumbnail, (IN_PLANE.key_frames, 1))
        self._nodes = np.tile(nodes.ravel(), (IN_PLANE.key_frames, 1))
        self._shape, self._count = nodes.shape, 1

    def likeness(self, thumbnail: np.ndarray) -> np.ndarray:
        return self._thumbnails[: self._count] @ thumbnail

    def recall(self, likeness: np.ndarray) -> np.ndarray:
        """The mean nodes of the frames that are about as alike as the best."""
        best = likeness.max()
        weights = np.exp((likeness - best) / (IN_PLANE.recall_width * (1.01 - best)))
        return (weights / weights.sum() @ self._nodes[: self._count]).reshape(self._shape)

    def learn(self, thumbnail: np.ndarray, likeness: np.ndarray, nodes: np.ndarray) -> None:
        nearest = likeness.argmax()
        if likeness[nearest] >= IN_PLANE.same_likeness:
            self._nodes[nearest] += IN_PLANE.refinement * (nodes.ravel() - self._nodes[nearest])
        else:
            slot = 1 + (self._count - 1) % (IN_PLANE.key_frames - 1)
            self._thumbnails[slot], self._nodes[slot] = thumbnail, nodes.ravel()
            self._count += 1


class _LatticeFit(NamedTuple):
    nodes: np.ndarray
    last_step: LatticeStep
    agreement: Agreement


def _deviations(fit: _LatticeFit) -> np.ndarray:
    """Each node's error in mm, along each axis.

    What the frame does not settle comes from the node's neighbours, and is as uncertain as they are unlike each other.
    """
    stretch = np.zeros_like(fit.nodes)
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:, :, :-1], np.s_[:, :, 1:])):
        squares = np.square(fit.nodes[second] - fit.nodes[first])
        stretch[first] += squares
        stretch[second] += squares
    variance = IN_PLANE.variance_per_stretch * stretch + (
        IN_PLANE.variance_per_misfit * fit.last_step.misfit + IN_PLANE.least_variance
    )
    return np.sqrt(variance / (fit.last_step.information + IN_PLANE.least_information))


class PlaneTracker:
    """Follows ``plane``. It keeps frames that looked new, so that any state seen before is found again at once.

    Attributes:
        nodes, deviations, velocity: (2, rows, columns) on ``lattice``, in mm and mm/s, at the last trusted frame.
        time_s: Of that frame.
    """

    def __init__(self, plane: Grid, lattice: Grid) -> None:
        finest = max(IN_PLANE.finest_mm, np.sqrt(plane.extent[:2].prod() / IN_PLANE.most_pixels))
        self._fine = LatticeScale(plane, lattice, finest, IN_PLANE.stiffness, on_change=False)
        self._middle = LatticeScale(
            self._fine.level.grid, lattice, 2 * finest, IN_PLANE.middle_stiffness, on_change=True
        )
        self._coarse = LatticeScale(self._middle.level.grid, lattice, 4 * finest, IN_PLANE.stiffness, on_change=True)
        self._verdict = Verdict(IN_PLANE.most_fall)
        self._chance_match = max(chance_match(plane), IN_PLANE.least_first_match)
        self._kept: np.ndarray | None = None
        self._key_frames: _KeyFrames | None = None
        self.nodes, self.deviations, self.velocity = np.zeros((3, 2, *lattice.shape[1:]), np.float32)
        self.time_s = 0.0

    def discount(self, kept: np.ndarray | None) -> None:
        """From now on, only this share (j, i) of each pixel's detail is real; with None, all of it."""
        if kept is not self._kept:
            self._kept = kept
            if self._key_frames:
                self._set_reference(self._blended)

    def follow(self, frame: Frame) -> tuple[bool, float]:
        """Update the nodes if the frame can be trusted. Returns that verdict, and the match."""
        pixels = frame.image.data[0].astype(np.float32)
        if self._key_frames is None:
            self.reference = frame.image
            self._first, self._surround = pixels, find_surround(pixels, frame.image.grid)
            self._choose_detail(pixels)
            self._set_reference(self._surround)
            self._key_frames, self.time_s = (
                _KeyFrames(self._thumbnail(self._middle.reference), self.nodes),
                frame.time_s,
            )
            return True, 1.0

        small = self._fine.level.resampled(self._without_surround(pixels))
        fine, middle = self._fine.level.normalised(small), self._middle.prepare(small)
        thumbnail = self._thumbnail(middle)
        likeness = self._key_frames.likeness(thumbnail)
        start = self._key_frames.recall(likeness)
        familiar = likeness.max() > IN_PLANE.familiar_likeness
        fit = self._register(middle, fine, start, IN_PLANE.steps_if_familiar) if familiar else None
        if fit is None or not self._verdict.would_trust(fit.agreement):
            fit = self._search(middle, fine, start)
        unvouched = not familiar and not self._verdict.usual and fit.agreement.match < IN_PLANE.least_first_match
        strange = likeness.max() < IN_PLANE.strange_likeness and fit.agreement.match < self._chance_match
        if unvouched or strange or not self._verdict.judge(fit.agreement):
            self.velocity = np.zeros_like(self.nodes)
            return False, fit.agreement.match

        self._key_frames.learn(thumbnail, likeness, fit.nodes)
        self.velocity = (fit.nodes - self.nodes) / np.float32(max(frame.time_s - self.time_s, 0.05))
        self.nodes, self.deviations, self.time_s = fit.nodes, _deviations(fit), frame.time_s
        if fit.agreement.match < IN_PLANE.least_fine_match and self._detail is not IN_PLANE.details[-1]:
            self._use(IN_PLANE.details[-1])
            self._set_reference(self._blended)
        return True, fit.agreement.match

    def _choose_detail(self, pixels: np.ndarray) -> None:
        """Compare the finest detail that stands above the noise, since broad edges reach across a sliding surface."""
        for detail in IN_PLANE.details:
            self._use(detail)
            if best_match(pixels, self._fine.level) >= detail.least_match:
                return

    def _use(self, detail: Detail) -> None:
        self._detail, self._fine.stiffness, self._fine.stride = detail, detail.stiffness, detail.stride
        self._fine.level.keep_detail(detail.window_pixels * self._fine.spacing_mm)

    def _set_reference(self, surround: Surround | None) -> None:
        self._blended, kept = surround, self._kept
        pixels, distance_mm = (self._first + surround.blend, surround.distance_mm) if surround else (self._first, None)
        for scale in (self._fine, self._middle, self._coarse):
            scale.set_reference(pixels, distance_mm)
            pixels = scale.level.resampled(pixels) if scale is self._fine else scale.reference
            distance_mm = None if distance_mm is None else scale.level.resampled(distance_mm)
            kept = None if kept is None else scale.discount(kept)

    def _thumbnail(self, middle: np.ndarray) -> np.ndarray:
        small = self._coarse.level.resampled(middle).ravel()
        return small / np.float32(np.sqrt(small @ small) + 1e-6)

    def _without_surround(self, pixels: np.ndarray) -> np.ndarray:
        """While a fixed surround holds, it is blended away here and in the reference."""
        surround = self._surround if self._surround and self._surround.holds_in(pixels) else None
        if surround is not self._blended:
            self._set_reference(surround)
        return pixels + surround.blend if surround else pixels

    def _register(
        self, middle: np.ndarray, fine: np.ndarray, nodes: np.ndarray, steps: tuple[int, int, int]
    ) -> _LatticeFit:
        images = (self._coarse.prepare(middle) if steps[0] else middle, middle, fine)
        for scale, image, count in zip((self._coarse, self._middle, self._fine), images, steps, strict=True):
            for _ in range(count):
                step = scale.step(image, nodes)
                nodes = nodes + scale.stride * (1 + IN_PLANE.stride_per_misfit * step.misfit) * step.change
                if np.vdot(step.change, step.change) < nodes.size * (IN_PLANE.settled_pixels * scale.spacing_mm) ** 2:
                    break
        # Noise and motion through the plane spoil the finest detail of a good frame, so broader detail counts as much.
        samples = self._fine.judged(fine, step.warped), self._middle.judged(middle, self._middle.warp(nodes))
        return _LatticeFit(nodes, step, pooled_agreement(*samples))

    def _search(self, middle: np.ndarray, fine: np.ndarray, start: np.ndarray) -> _LatticeFit:
        """Register a frame of a new kind. If that goes badly, try again from the best shift of the whole image."""
        fit = self._register(middle, fine, start, IN_PLANE.steps_if_new)
        if fit.agreement.match >= IN_PLANE.lost_share_of_usual * (self._verdict.usual or IN_PLANE.first_usual_match):
            return fit
        shifted = np.zeros_like(start) + self._middle.best_shift(middle)[:, None, None]
        return max(
            fit, self._register(middle, fine, shifted, IN_PLANE.steps_if_lost), key=lambda fit: fit.agreement.match
        )
