"""Every target's position, verdict and variance in a frame, once the whole of it has been fitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from motionmodel.imaging import Grid, Landmarks, Roi
from motionmodel.imaging.excursion import excursion
from motionmodel.imaging.padding import without_padding
from motionmodel.matching import outlines, patches
from motionmodel.matching.outlines import Shades
from motionmodel.motion import MotionState, Targets
from motionmodel.motion.local import LOST, OFF_PLANE_MM, PLANE_SLOTS, LocalMotion, TargetLayout
from motionmodel.tracking.estimator import ByPlane, Matched
from motionmodel.tracking.local import radii
from motionmodel.tracking.local.observation import GlobalFit
from motionmodel.tracking.local.probe import Probe
from motionmodel.tracking.local.tuning import OUTLINE, PATCH
from motionmodel.tracking.local.views import Drawing, TargetImage, WorkingPlane

_LANDMARK_REACH_MM = 6.0
_SLIDING_MM = 5.0


def _layout(targets: Targets, rois: Sequence[Roi]) -> TargetLayout:
    first = len(targets.labels) - len(rois)
    farthest = np.array([np.linalg.norm(roi.points() - roi.centroid, axis=1).max() for roi in rois])
    counts = np.clip(2 * np.pi * farthest / OUTLINE.node_spacing_mm, OUTLINE.least_nodes, OUTLINE.most_nodes)
    reaches = np.append(np.full(first, _LANDMARK_REACH_MM), np.where(farthest > PATCH.largest_mm, np.nan, farthest + 2))
    owners = np.repeat(first + np.arange(len(rois)), counts.astype(int))
    return TargetLayout(targets.centres, targets.sizes_mm, reaches, owners)


@dataclass(frozen=True, eq=False)
class _Plane:
    """``grid`` is the working pixels in the model's coordinates, and ``equation`` a row of ``LocalMotion.planes``."""

    pixels: WorkingPlane
    grid: Grid
    equation: np.ndarray
    probes: list[Probe]


class LocalMeasurement:
    """Adds a ``LocalMotion`` to each state. ``drawings`` has, by label, the targets that were drawn on a frame.

    Attributes:
        sources: Of the last frame's errors.
    """

    def __init__(
        self, targets: Targets, landmarks: Landmarks, rois: Sequence[Roi], drawings: Mapping[str, Drawing]
    ) -> None:
        self._targets, self._model, model = targets, targets.model, targets.model
        self._annotations: list[np.ndarray | Roi] = [*landmarks.points, *rois]
        self._drawings = [drawings.get(label) for label in targets.labels]
        self._layout = layout = _layout(targets, rois)
        self._slots = [np.flatnonzero(layout.owners == number) for number in range(len(layout.points))]
        self._residuals = np.zeros_like(layout.points)
        self._planes: ByPlane[_Plane] | None = None
        self._seen_as: tuple[np.ndarray, bool] = (np.zeros((4, 4)), True)
        self._equations: list[np.ndarray] = []

        breaths, squares = model.breath.at(layout.points), cdist(layout.points, layout.points, "sqeuclidean")
        together = 1 / (1 + (cdist(breaths, breaths) / _SLIDING_MM) ** 4)
        self._sharing = np.exp(-0.5 * squares / PATCH.shared_mm**2) * together * ~np.eye(len(squares), dtype=bool)
        self._nearness = np.exp(-0.5 * squares / OFF_PLANE_MM**2)
        if len(layout.points):
            patches.load_loops()
        if len(rois):
            outlines.load_loops()
        self.weights = radii.WEIGHTS["with_model" if model.is_3d else "in_plane"]
        self._voxel_mm = float(model.reference.grid.spacing[: 3 if model.is_3d else 2].max())
        self._breath_mm = excursion(np.linalg.norm(model.breath.vectors, axis=-1), 95)
        self._exhale = float(model.prior.depth(model.phases).min(initial=0.0))

    def _new_plane(self, matched: Matched, setup: np.ndarray) -> _Plane:
        pixels, reference = WorkingPlane(matched.image), without_padding(matched.reference)
        grid = pixels.grid.transformed(np.linalg.inv(setup))
        frames = matched.image.grid
        shades = Shades.of(reference.sample(frames.transformed(np.linalg.inv(setup)).points()))
        probes = []
        for annotation, drawing, slots in zip(self._annotations, self._drawings, self._slots, strict=True):
            if drawing and abs(drawing.image.grid.normal @ frames.normal) > 0.99:
                own = Shades.of(drawing.image.data)
                probes.append(
                    Probe(
                        TargetImage(
                            drawing.image, drawing.annotation, pixels, pixels.grid, own, len(slots), drawing.there
                        ),
                        True,
                    )
                )
            else:
                probes.append(
                    Probe(TargetImage(reference, annotation, pixels, grid, shades, len(slots)), matched.like_contrast)
                )
        return _Plane(pixels, grid, np.append(grid.normal, -grid.normal @ grid.origin), probes)

    def _plane(self, matched: Matched, setup: np.ndarray) -> _Plane:
        if not (np.array_equal(setup, self._seen_as[0]) and matched.like_contrast == self._seen_as[1]):
            self._seen_as, self._planes, self._equations = (setup, matched.like_contrast), None, []
            self._residuals[:] = 0
        self._matched = matched
        self._planes = self._planes or ByPlane(lambda _: self._new_plane(self._matched, setup))
        plane = self._planes[matched.image.grid]
        self._equations = [plane.equation, *(e for e in self._equations if e is not plane.equation)][:PLANE_SLOTS]
        return plane

    def _pixels(self, state: MotionState, plane: _Plane, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the tissue that lay under each target in the reference should now show, and the targets' heights."""
        heights, feet = places @ plane.equation[:3] + plane.equation[3], places
        if self._model.is_3d and np.abs(heights).max() > 2.0:
            feet = places - np.outer(heights, plane.equation[:3])
            own, under = self._model.basis.displacement(
                np.vstack([places, feet])[None], state.coefficients[None]
            ).reshape(2, -1, 3)
            feet = feet + (own - under) * [[probe.target.shape is None] for probe in plane.probes]
        return plane.grid.to_index(feet)[:, :2], heights

    def _observe(self, state: MotionState, matched: Matched, places: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Update the residuals and the outlines' ``slots``. Gives statuses, variances, further errors and misfits."""
        plane, points = self._plane(matched, state.setup), self._layout.points
        if not len(places):
            return np.empty((4, 0))
        image, grid = plane.pixels.image(matched.image), plane.grid
        pixels, heights = self._pixels(state, plane, places)
        held, steps = self._residuals @ grid.inverse[:2, :3].T, grid.affine[:3, :2].T
        seen = [
            probe.observe(
                image,
                tuple(pixel),
                tuple(shift),
                height,
                GlobalFit(self._model.basis, state.coefficients, grid, place - point),
            )
            for probe, pixel, shift, height, place, point in zip(
                plane.probes, pixels.tolist(), held.tolist(), heights.tolist(), places, points, strict=True
            )
        ]
        statuses, weights, variances, unsure, misfits = np.array(
            [(s.status, s.weight, s.variance, s.unsure_mm, s.misfit_mm) for s in seen]
        ).T
        shifts, donors = np.array([each.shift for each in seen]), self._sharing * weights
        borrowed = donors @ shifts / np.maximum(donors.sum(axis=1, keepdims=True), 1)
        # A target that this plane does not show keeps what another plane, or an earlier frame, found of it.
        kept = (statuses == LOST) | ((len(self._equations) > 1) & (np.abs(heights) > PATCH.beside_mm) & (weights == 0))
        shifts = weights[:, None] * shifts + (1 - weights[:, None]) * np.where(kept[:, None], held, borrowed)
        changes, first = (shifts - held) @ steps, self._model.reference.grid
        if not self._model.is_3d and abs(first.normal @ grid.normal) < 0.9:
            # This plane's reference was taken a frame later, so it adds only what the first plane cannot show.
            in_both = np.abs((points - first.origin) @ first.normal) < PATCH.beside_mm
            changes[in_both] = np.outer(changes[in_both] @ first.normal, first.normal)
        self._residuals += changes
        for number, each in enumerate(seen):
            if each.outline and each.nodes is not None:
                nodes, residual = grid.origin + each.nodes @ steps, self._residuals[number]
                # The plane says nothing of motion through it, so there the nodes go with their target.
                back = self._model.basis.displacement(nodes[None], state.coefficients[None])[0]
                gap = np.outer((nodes + back - residual - each.outline.origins) @ grid.normal, grid.normal)
                slots[self._slots[number], 0] = each.outline.origins + gap - points[number]
                slots[self._slots[number], 1] = nodes - places[number] - residual
        return np.array([statuses, variances, unsure, misfits])

    def _inhaled_mm(self, state: MotionState) -> float:
        if not self._model.is_3d:
            # About the RMS over the half of a slice that moves.
            return float(np.sqrt(4 * np.mean(state.coefficients**2)))
        depth = float(self._model.prior.depth(state.coefficients))
        self._exhale = min(self._exhale, depth) if state.ok and not self._model.has_measured_breath else self._exhale
        return self._breath_mm * max(depth - self._exhale, abs(depth))

    def measure(self, state: MotionState, matched: Matched | None) -> MotionState:
        """``matched`` is that of the state's frame, if it was trusted."""
        layout, count = self._layout, len(self._layout.points)
        places, own = self._targets.predicted(state) if count else (layout.points, np.empty(0))
        slots = np.full((len(layout.owners), 2, 3), np.nan, np.float16)
        found = np.array([[LOST], [0], [0], [0]]).repeat(count, axis=1)
        if state.ok and matched:
            found = self._observe(state, matched, places, slots)
        positions, statuses = places + self._residuals, found[0].astype(np.uint8)
        planes = np.resize(self._equations or np.zeros(4), (PLANE_SLOTS, 4)).astype(np.float32)
        squares = (self._residuals**2).sum(axis=1)
        self.sources = radii.ErrorSources(
            self._voxel_mm,
            self._inhaled_mm(state),
            not np.array_equal(state.setup, np.eye(4)),
            statuses,
            own,
            np.abs(positions @ planes[:, :3].T + planes[:, 3]).min(axis=1),
            (self._nearness * np.maximum(squares, found[3] ** 2)).max(axis=1, initial=0),
            squares,
            found[1],
            found[2] ** 2,
        )
        spots = radii.blind_spots(self.weights, self.sources)
        variances = radii.target_variances(self.weights, spots, self.sources).astype(np.float32)
        local = LocalMotion(layout, positions.astype(np.float32), variances, statuses, slots, spots, planes)
        return replace(state, local=local)
