"""Turning one breath into a basis: the breath at every depth, and smooth deviations from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # Its interpolate loads slowly, and so only when first used.
from numpy.typing import ArrayLike

from motionmodel.imaging import ForwardField, Grid, Volume
from motionmodel.imaging.body import body_mask
from motionmodel.imaging.excursion import excursion, moves_alone
from motionmodel.imaging.sampling import smooth
from motionmodel.modelling.tuning import BASIS, PriorScales
from motionmodel.motion import Basis, PatientModel, Prior
from motionmodel.motion.model import Evidence

SHIFT_MODES = 3
"""A model's first modes shift everything by 1 mm along L, P and S. The tracker finds the set-up through them."""

_WINDOWS = 64
_ARM_MM = 80.0
_SAMPLED_NODES = 4000


@dataclass(frozen=True, eq=False)
class BasisGrid:
    """The coarse grid of a model's basis, and how much each of its nodes counts: 1 in the body, little outside."""

    grid: Grid
    weights: np.ndarray

    @classmethod
    def of(cls, reference: Volume) -> BasisGrid:
        body = body_mask(reference)
        inside = body.grid.to_world(np.argwhere(body.data)[:, ::-1]) if body.data.any() else reference.grid.corners
        index, margin = reference.grid.to_index(inside), 12 / reference.grid.spacing
        start = np.floor(np.maximum(index.min(axis=0) - margin, 0))
        box = reference.grid.cropped(
            start, np.ceil(np.minimum(index.max(axis=0) + margin, reference.grid.size)) - start
        )
        grid = box.with_spacing(max(BASIS.finest_spacing_mm, np.cbrt(box.extent.prod() / BASIS.most_nodes)))
        return cls(grid, np.maximum(body.resampled(grid).data, 0.02))

    def principal(self, fields: np.ndarray, count: int) -> np.ndarray:
        """Up to ``count`` orthogonal modes with an RMS of 1 mm that best span ``fields`` (n, k, j, i, 3)."""
        energies, mixes = np.linalg.eigh(self.products(fields, fields))
        kept = np.flatnonzero(energies > 1e-6 * max(energies[-1], 1e-3))[::-1][:count]
        return np.tensordot((mixes[:, kept] / np.sqrt(energies[kept])).T.astype(np.float32), fields, 1)

    def products(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The mean over the body of the dot product of each of ``first`` with each of ``second``."""
        weighted = second * (self.weights / self.weights.sum())[..., None]
        return np.tensordot(first, weighted, ((1, 2, 3, 4), (1, 2, 3, 4))).astype(np.float64)

    def amplitude(self, vectors: np.ndarray) -> float:
        """How far the organs move in a field, in mm."""
        return excursion(self.lengths(vectors), 90)

    def lengths(self, vectors: np.ndarray) -> np.ndarray:
        """Of a field's displacements inside the body."""
        return np.linalg.norm(vectors, axis=-1)[self.weights > 0.5 * self.weights.max()]


def _windows(grid: Grid, length_mm: float) -> np.ndarray:
    """Smooth functions (nodes, count) whose random sum has variance 1 and decorrelates over ``length_mm``."""
    factors = []
    for count, spacing in zip(grid.shape, grid.spacing[::-1], strict=True):
        apart = np.subtract.outer(*[np.arange(count) * spacing] * 2)
        energies, shapes = np.linalg.eigh(np.exp(-0.5 * (apart / length_mm) ** 2))
        factors.append((shapes * np.sqrt(np.maximum(energies, 0))).astype(np.float32))
    energy = np.einsum("k,j,i->kji", *((factor**2).sum(axis=0) for factor in factors))
    best = np.unravel_index(np.argsort(-energy, axis=None)[:_WINDOWS], energy.shape)
    k, j, i = (factor[:, chosen] for factor, chosen in zip(factors, best, strict=True))
    return (k[:, None, None] * j[None, :, None] * i[None, None, :]).reshape(-1, len(best[0]))


def _smooth_variations(
    basis_grid: BasisGrid,
    local: Sequence[np.ndarray],
    whole: Sequence[np.ndarray],
    importance: np.ndarray,
    scales: PriorScales,
) -> tuple[np.ndarray, np.ndarray]:
    """The main components (nodes, 3, modes) of a random sum of fields, and their standard deviations.

    Each of ``local`` is multiplied by its own smooth random function, and each of ``whole`` by one random number.
    """
    windows = _windows(basis_grid.grid, scales.length_mm)
    carriers, plain = (np.stack(fields, -1, dtype=np.float32).reshape(len(windows), 3, -1) for fields in (local, whole))
    shares = np.cumsum(importance, dtype=np.float64)
    nodes = shares.searchsorted((np.arange(_SAMPLED_NODES) + 0.5) / _SAMPLED_NODES * shares[-1])
    windowed = (carriers[nodes, :, :, None] * windows[nodes, None, None]).reshape(len(nodes), 3, -1)
    samples = np.concatenate([plain[nodes], windowed], axis=-1).reshape(3 * len(nodes), -1)
    energies, mixes = np.linalg.eigh((samples.T @ samples).astype(np.float64) / len(nodes))
    deviations = np.sqrt(energies[::-1][: scales.modes])
    mixes = (mixes[:, ::-1][:, : scales.modes] / deviations).astype(np.float32)
    by_window = mixes[len(whole) :].reshape(len(local), windows.shape[1], -1).transpose(1, 0, 2)
    gains = (windows @ by_window.reshape(len(by_window), -1)).reshape(len(windows), len(local), -1)
    return carriers @ gains + plain @ mixes[: len(whole)], deviations


@dataclass(frozen=True, eq=False)
class _Path:
    """The backward field of the usual breath at each of ``depths``, as ``coefficients`` of a few ``modes``."""

    depths: np.ndarray
    modes: np.ndarray
    coefficients: np.ndarray

    def at(self, depth: ArrayLike) -> np.ndarray:
        return np.asarray(scipy.interpolate.CubicSpline(self.depths, self.coefficients)(depth), np.float32)

    def field(self, depth: ArrayLike) -> np.ndarray:
        return np.tensordot(self.at(depth), self.modes, 1)


def _breathing_path(basis_grid: BasisGrid, breath: np.ndarray, seen: tuple[float, float], is_assumed: bool) -> _Path:
    """Tissue travels in straight lines as a breath deepens.

    The inverse of that motion is not linear in the depth, so it takes a few modes. If the breath
    ``is_assumed``, the reference may have been taken anywhere in it, even at inhale.
    """
    amplitude = basis_grid.amplitude(breath)
    lowest = seen[0] - max(0.4, min(6 / amplitude, 1.0))
    highest = seen[0] + max(2.2, min(BASIS.deepest_breath_mm / amplitude, 5.0))
    knot_step = (highest - lowest) / 7
    if is_assumed:
        lowest, seen = min(lowest, -BASIS.highest_exhale_mm / amplitude), (-seen[1], seen[1])

    def multiples(step: float) -> np.ndarray:
        return step * np.arange(np.floor(lowest / step), np.ceil(highest / step) + 1)

    depths = multiples(max(BASIS.path_step_mm / amplitude, (highest - lowest) / 64))
    knots = multiples(knot_step)
    points, unit = basis_grid.grid.points(), ForwardField(breath, basis_grid.grid)
    fields = np.zeros((len(knots), *points.shape), np.float32)
    for knot in np.argsort(np.abs(knots))[1:]:  # Outwards from rest, so that each search starts near its answer.
        nearer = knot - int(np.sign(knots[knot]))
        origins = points + fields[nearer]
        start = origins - (knots[knot] - knots[nearer]) * unit.at(origins)
        fields[knot] = ForwardField(breath * np.float32(knots[knot]), basis_grid.grid).unmap(points, start) - points
    # Depths beyond what was seen matter less, and their fields may fold.
    beyond = np.maximum(knots - seen[1], 0) + np.maximum(seen[0] - knots, 0)
    modes = basis_grid.principal(
        fields / (1 + 4 * beyond**2).astype(np.float32)[:, None, None, None, None], BASIS.path_modes
    )
    return _Path(depths, modes, scipy.interpolate.CubicSpline(knots, basis_grid.products(fields, modes))(depths))


def _variations(
    basis_grid: BasisGrid,
    usual: np.ndarray,
    amplitude: float,
    scales: PriorScales,
    local_modes: Sequence[np.ndarray],
    global_modes: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The modes (k, j, i, 3, n) by which breaths differ from the ``usual`` backward field, and their deviations."""
    moving = smooth(np.minimum(np.linalg.norm(usual, axis=-1) / (0.7 * amplitude), 1), basis_grid.grid, 3.0)
    organs, wall = amplitude * moving[..., None], amplitude * (1 - moving[..., None]) ** 2
    points = basis_grid.grid.points()
    arms = (points - np.average(points.reshape(-1, 3), 0, (basis_grid.weights * moving).ravel())) / _ARM_MM
    local = [
        scales.gain * usual,
        *local_modes,
        *(share * axis for share in (scales.organs * organs, scales.wall * wall) for axis in np.eye(3)),
    ]
    rigid = [scales.rigid * organs * motion for axis in np.eye(3) for motion in (axis, np.cross(axis, arms))]
    modes, deviations = _smooth_variations(
        basis_grid, local, [*rigid, *global_modes], basis_grid.weights * (0.25 + moving), scales
    )
    return modes.reshape(*basis_grid.grid.shape, 3, -1), deviations


def _registration_error_scale(basis_grid: BasisGrid, breath: np.ndarray, voxels: Grid) -> float:
    """The size in mm of the breath for which a registration this rough is usual.

    Organs deform smoothly, so the fine scatter of a field inside them is noise, and its error goes with that.
    """
    amplitude, scatter = basis_grid.amplitude(breath), breath
    if moves_alone(basis_grid.lengths(breath)):  # Its shift was found as a whole, and its edge is no noise.
        return BASIS.least_error_scale_voxels * float(np.cbrt(voxels.spacing.prod()))
    for _ in range(2):  # Twice, so that true curvature drops out.
        scatter = scatter - smooth(scatter, basis_grid.grid, BASIS.scatter_mm)
    organs = (np.linalg.norm(breath, axis=-1) > 0.5 * amplitude) & (basis_grid.weights > 0.5 * basis_grid.weights.max())
    usual_for = float(np.median(np.linalg.norm(scatter[organs], axis=-1))) / BASIS.usual_scatter
    return max(
        usual_for, BASIS.least_error_scale * amplitude, BASIS.least_error_scale_voxels * np.cbrt(voxels.spacing.prod())
    )


def _unexplained(model: PatientModel, scale_mm: float, scales: PriorScales) -> np.ndarray:
    """See ``PatientModel``. A sliding surface is only roughly placed, and near it the error is the slide itself."""
    per_depth = scale_mm**2 * (scales.unexplained**2 + (BASIS.misplaced_slide * model.sliding.data) ** 2)
    at_rest = np.full_like(per_depth, (BASIS.at_rest_voxels * model.reference.grid.spacing.max()) ** 2)
    return np.stack([at_rest, per_depth], axis=-1, dtype=np.float32)


def build_model(
    reference: Volume,
    basis_grid: BasisGrid,
    breath: np.ndarray,
    evidence: Evidence,
    scales: PriorScales,
    phases: Sequence[tuple[float, np.ndarray]] = (),
    local_modes: Sequence[np.ndarray] = (),
    global_modes: Sequence[np.ndarray] = (),
) -> PatientModel:
    """A model around one breath. All fields are (k, j, i, 3) on the basis's grid.

    Its modes are, in order: the shifts, those of the breath's path, those of the phases, and smooth variations.

    Args:
        breath: The forward displacement for one unit of depth, towards inhale.
        phases: The depth and forward displacement of each volume that was registered. What the breath does not
            explain of them, such as hysteresis, becomes further modes.
        local_modes: Further displacements by which a breath of depth 1 may differ, each by a smooth random factor.
        global_modes: The same, but each by one random factor for the whole body.
    """
    grid, amplitude = basis_grid.grid, basis_grid.amplitude(breath)
    depths = [depth for depth, _ in phases]
    seen = (min(0.0, *depths), max(0.0, *depths)) if phases else (0.0, 1.0)
    path = _breathing_path(basis_grid, breath, seen, evidence == "volume")

    backward = np.array([ForwardField(field, grid).inverse().vectors for _, field in phases]).reshape(-1, *breath.shape)
    own_modes, own_deviations = backward[:0], np.empty(0)
    residuals = backward - path.field(depths)
    if len(phases) > 1:
        own_modes = basis_grid.principal(residuals, BASIS.phase_modes)
        own_deviations = np.sqrt(np.mean(basis_grid.products(residuals, own_modes) ** 2, axis=0))
    fitted = np.concatenate([path.modes, own_modes])

    middle = 0.7 * float(sum(seen))
    usual = path.field(middle) / middle if abs(middle) > 0.2 else path.field(0.5) - path.field(-0.5)
    variations, deviations = _variations(basis_grid, usual, amplitude, scales, local_modes, global_modes)
    shifts = np.broadcast_to(np.eye(3, dtype=np.float32), (*grid.shape, 3, 3))
    modes = np.concatenate([shifts, np.moveaxis(fitted, 0, -1), variations], axis=-1, dtype=np.float32)

    bend = np.full(len(path.modes), 0.01 * amplitude)
    drift = deviations * scales.drift_mm / (2 * scales.organs * amplitude)
    prior = Prior(
        path.depths,
        np.pad(path.coefficients, ((0, 0), (SHIFT_MODES, len(own_deviations) + len(deviations)))).astype(np.float32),
        at_rest=np.concatenate([np.full(SHIFT_MODES, BASIS.shift_mm), bend, own_deviations, drift]),
        per_depth=np.concatenate([np.zeros(SHIFT_MODES), bend, own_deviations, deviations]),
    )

    coefficients = np.zeros((len(phases), modes.shape[-1]), np.float32)
    if phases:
        gram = basis_grid.products(fitted, fitted) + 1e-5 * np.eye(len(fitted))
        known = slice(SHIFT_MODES, SHIFT_MODES + len(fitted))
        # Only what the path leaves is fitted. In rigid motion a phase's mode can repeat the path's, and would take a
        # share of the breath at random, which changes the phase's depth.
        coefficients[:, known] = np.linalg.solve(gram, basis_grid.products(fitted, residuals)).T
        coefficients[:, SHIFT_MODES : SHIFT_MODES + len(path.modes)] += path.at(depths)

    model = PatientModel(
        reference, Basis(grid, np.ascontiguousarray(modes)), prior, np.empty(0), evidence, coefficients
    )
    scale_mm = _registration_error_scale(basis_grid, breath, reference.grid) if phases else amplitude
    return replace(model, unexplained=_unexplained(model, scale_mm, scales))
