"""A patient model as one imaging plane sees it, and the fit of its coefficients to a frame."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import lapack

from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.excursion import excursion, moves_alone
from motionmodel.imaging.padding import padded_region
from motionmodel.imaging.sampling import gradient, sample
from motionmodel.matching.agreement import Agreement, regions
from motionmodel.matching.features import Level, working_grid
from motionmodel.matching.slab import LAYER_MM, breathing_slab, visible_part
from motionmodel.modelling.modes import SHIFT_MODES
from motionmodel.motion import PatientModel
from motionmodel.tracking.tuning import GLOBAL_FIT, FitLevel


@dataclass(frozen=True, eq=False)
class MapEstimate:
    """Coefficients that explain a frame, under the prior at ``step`` of the model's path.

    Attributes:
        factor: As in ``MotionState``.
        squared_residual: How far the coefficients are from the path, in the prior's variances.
        measured_modes: How many modes the frame has settled, rather than the prior.
    """

    step: int
    coefficients: np.ndarray
    factor: np.ndarray
    squared_residual: float
    measured_modes: float
    agreement: Agreement


@dataclass(frozen=True, eq=False)
class _Pixels:
    """The pixels to compare: flat indices, LPS points, weights in the fit and in the verdict, and their regions."""

    indices: np.ndarray
    points: np.ndarray
    trust: np.ndarray
    emphasis: np.ndarray
    regions: np.ndarray


class _ScaledView:
    """One scale of a view: the slab that is warped, and the pixels worth comparing at each depth of breath."""

    def __init__(self, model: PatientModel, slab: Volume, plane: Grid, scale: FitLevel, edges: bool) -> None:
        self.scale = scale
        grid = working_grid(visible_part(plane, model.reference.grid), scale.spacing_mm)
        self.level = Level(plane, grid, scale.blur_mm, scale.window_mm, edges)
        self.points = grid.points().reshape(-1, 3)
        self.modes = model.basis.modes_at(self.points)

        slab_grid = slab.grid.with_spacing((*grid.spacing[:2], LAYER_MM))
        layers = Level(slab.grid, slab_grid, scale.blur_mm, scale.window_mm, edges)(slab.data)
        layers = Volume(layers, slab_grid).smoothed((0, 0, 0.5 * scale.blur_mm)).data
        inside = model.reference.grid.contains(slab_grid.points(), margin_mm=1.0)
        if padding := padded_region(model.reference):
            inside &= padding.sample(slab_grid.points()) == 0
        self._table = np.concatenate(
            [layers[..., None], gradient(layers, slab_grid), inside[..., None]], -1, dtype=np.float32
        )
        self._slab = slab_grid

        prior = model.prior
        motion = np.linalg.norm(self.modes @ (prior.at(1.0) - prior.at(0.0)), axis=1)
        self.moving = np.minimum(motion / (excursion(motion, 90) + 1e-6), 1).astype(np.float32)
        trust = 1 / (1 + (model.sliding.sample(self.points) / GLOBAL_FIT.half_weight_sliding) ** 2)
        self._trust = np.minimum(trust / np.percentile(trust[self.moving >= 0.6 * self.moving.max()], 90), 1)
        coarseness = max(float(np.sqrt(grid.spacing[:2].prod())) / scale.spacing_mm, 1.0)
        self._trust /= max(GLOBAL_FIT.pixel_redundancy / coarseness**2, GLOBAL_FIT.least_redundancy)
        self._sampling_keys = np.random.default_rng(0).random(len(self.points), np.float32) + 0.05
        self._path = prior.path
        self.chosen = cache(self._choose)

    def predict(self, points: np.ndarray, modes: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """At ``points`` of the frame: the predicted value, its three derivatives, and whether the reference has it."""
        shifts = (modes.reshape(-1, len(coefficients)) @ coefficients).reshape(-1, 3)
        return sample(self._table, self._slab, points + shifts)

    def _choose(self, step: int) -> _Pixels:
        """Pixels drawn in proportion to their gradient and motion at a step of the path."""
        seen = self.predict(self.points, self.modes, self._path[step])
        worth = np.einsum("nc,nc->n", seen[:, 1:4], seen[:, 1:4]) * (seen[:, 4] * (0.35 + self.moving)) ** 2
        count = min(self.scale.pixels, len(worth))
        best = np.sort(np.argpartition(-worth / self._sampling_keys, count - 1)[:count])
        where = regions(*np.divmod(best, self.level.grid.size[0]))
        return _Pixels(best, self.points[best], self._trust[best], 0.3 + self.moving[best], where)


class SliceToVolume:
    """Fits a model to frames on one plane.

    Args:
        plane: The frames' grid, in the model's coordinates.
        edges: Compare edges, not brightness, because the cine's contrast is unlike the reference's.
    """

    def __init__(self, model: PatientModel, plane: Grid, edges: bool) -> None:
        self._prior = prior = model.prior
        partial_volume_mm = (
            GLOBAL_FIT.assumed_partial_volume_mm if model.evidence == "volume" else GLOBAL_FIT.partial_volume_mm
        )
        least_mm = GLOBAL_FIT.partial_volume_voxels * model.reference.grid.spacing.min()
        self._through = (max(partial_volume_mm, least_mm) * plane.normal).astype(np.float32)
        # A phantom repeats its path, and the sections of its smooth shapes say little of motion through the plane.
        breath = model.basis.modes[::2, ::2, ::2] @ (prior.at(1.0) - prior.at(0.0))
        doubt = 1 - GLOBAL_FIT.phantom_through_plane if moves_alone(np.linalg.norm(breath, axis=-1)) else 0.0
        self._believed = (np.eye(3) - doubt * np.outer(plane.normal, plane.normal)).astype(np.float32)
        slab = breathing_slab(
            model, working_grid(visible_part(plane, model.reference.grid), GLOBAL_FIT.levels[-1].spacing_mm)
        )
        self._scales = [_ScaledView(model, slab, plane, scale, edges) for scale in GLOBAL_FIT.levels]

        coarse = self._scales[0]
        seen = np.array([coarse.predict(coarse.points, coarse.modes, coefficients) for coefficients in prior.path])
        self._shown = seen[..., 4] * (0.3 + coarse.moving)
        library = seen[..., 0] * self._shown
        self._library = library / np.sqrt((library * seen[..., 0]).sum(axis=1, keepdims=True) + 1e-6)
        self._precision = cache(self._prior_precision)

    def prepare(self) -> None:
        """Do now what would otherwise be done the first time that a frame reaches each depth."""
        for step in range(len(self._prior.depths)):
            self._precision(step, 0.0)
            for scale in self._scales:
                scale.chosen(step)

    def _prior_precision(self, step: int, shift_mm: float) -> np.ndarray:
        prior, depth = self._prior, self._prior.depths[step]
        deviations = prior.deviations(depth) + 1e-3
        deviations[:SHIFT_MODES] += shift_mm
        near = slice(max(step - 1, 0), step + 2)
        tangent = (
            np.diff(prior.path[near], axis=0).sum(axis=0) / np.ptp(prior.depths[near]) * GLOBAL_FIT.depth_deviation
        )
        return np.linalg.inv(np.diag(deviations**2) + np.outer(tangent, tangent))

    def features(self, pixels: np.ndarray) -> list[np.ndarray]:
        """A frame (j, i) at each scale, flattened."""
        pixels = pixels.astype(np.float32, copy=False)
        return [scale.level(pixels).ravel() for scale in self._scales]

    def nearest_step(self, features: list[np.ndarray]) -> int:
        """The step of the model's path that looks most like the frame."""
        return int(np.argmax(self._library @ features[0] / np.sqrt(self._shown @ features[0] ** 2 + 1e-6)))

    def fit(
        self,
        features: list[np.ndarray],
        step: int,
        start: np.ndarray,
        max_iterations: int,
        shift_mm: float = 0.0,
        close: bool = False,
    ) -> MapEstimate:
        """Robust Gauss-Newton from ``start``, under the prior at ``step``, at each scale in turn.

        It minimises Σ w log(1 + r² / s²) + (c − c̄)ᵀ P (c − c̄), where r is a pixel's residual under the coefficients c,
        and c̄ and P are the prior's mean and precision.

        ``shift_mm`` loosens the prior on a shift of the whole patient. A search for the set-up loosens it
        most, and takes the frame's word on motion through the plane. A start known to be ``close`` skips the coarse
        scale.
        """
        precision, expected = self._precision(step, shift_mm), self._prior.path[step]
        coefficients = start.astype(np.float32)
        believed = np.eye(3, dtype=np.float32) if shift_mm > GLOBAL_FIT.loosened_shift_mm else self._believed
        for view, image in list(zip(self._scales, features, strict=True))[int(close) :]:
            pixels = view.chosen(step)
            modes, seen = view.modes.take(pixels.indices, 0), image.take(pixels.indices)
            for _ in range(max_iterations):
                predicted = view.predict(pixels.points, modes, coefficients)
                value, slope, inside = predicted[:, 0], predicted[:, 1:4], predicted[:, 4]
                residual = seen - value
                roots = np.sqrt(pixels.trust * _weights(residual, slope @ self._through, inside))
                rows = ((slope @ believed * roots[:, None])[:, None] @ modes)[:, 0]
                descent = (roots * residual) @ rows + precision @ (expected - coefficients)
                root, change, _ = lapack.dposv(rows.T @ rows + precision, descent, lower=True)
                coefficients = coefficients + change.astype(np.float32)
                if change @ change < view.scale.settled_mm**2 / max_iterations:
                    break
        factor, departure = np.triu(lapack.dtrtri(root, lower=True)[0].T), coefficients - expected
        measured = len(departure) - float(np.vdot(precision @ factor, factor))
        agreement = Agreement.of(seen, value, inside * pixels.emphasis, pixels.regions, float(self._prior.depths[step]))
        return MapEstimate(
            step, coefficients, factor.astype(np.float32), float(departure @ precision @ departure), measured, agreement
        )


def _weights(residual: np.ndarray, partial_volume: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """One over each pixel's variance: the frame's noise, its own partial-volume error, and more for an outlier."""
    squares = residual * residual
    robust = inside / (1 + squares / GLOBAL_FIT.outlier_residual**2)
    noise = (robust @ squares + 0.5) / (robust.sum() + 1) + 0.01
    return robust / (noise + partial_volume * partial_volume)
