"""Personalising a model from landmarks that a user has put right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from motionmodel.imaging import apply_affine
from motionmodel.imaging.sampling import sample
from motionmodel.motion.basis import lattice_axes
from motionmodel.motion.local import MEASURED
from motionmodel.motion.model import Prior
from motionmodel.motion.provenance import HandCorrection
from motionmodel.motion.result import TrackedMotion
from motionmodel.motion.targets import rows_in

_LENGTHS_MM = np.array([30.0, 90.0])
_SHARES = np.array([0.25, 0.75])
_IN_PLANE_SHRINK = 0.4
_OWN_LENGTH_MM = 10.0
_OFF_PLANE_MM = 30.0
_TOGETHER = 0.6
_BROAD = 0.1
"""The usual error that a region shares, as a share of the breath."""
_MOST_SHARED = 8.0
"""The largest, in units of that."""
_AT_REST = 0.15
"""An error at rest, as a share of the error in a full breath."""
_NOISE = 0.02
_STEPS = 8


@dataclass(frozen=True, eq=False)
class Correction:
    """In ``frame``, the reference's ``reference_point`` is really at ``position`` in the room. Both are LPS mm."""

    frame: int
    reference_point: np.ndarray
    position: np.ndarray


class _ErrorCovariance:
    """How alike the model's errors are at two places, per unit of depth.

    Errors are alike if the places are close and move together, so a correction does not cross a sliding surface.
    """

    def __init__(self, result: TrackedMotion, depths: np.ndarray) -> None:
        per_depth = depths @ result.states.coefficients[:, 0] / max(depths @ depths, 1e-6)
        self._model, self._breath = result.model, result.model.own_field(per_depth)
        self._amplitude = max(np.percentile(np.linalg.norm(self._breath.vectors, axis=-1), 95), 5.0)
        self._in_plane = bool(result.model.basis.lattices)
        back = np.linalg.inv(result.states.setups[-1])
        self._planes = [plane.transformed(back) for plane in result.planes]

    def _alike(self, first: np.ndarray, second: np.ndarray, lengths_mm: np.ndarray, shares: np.ndarray) -> np.ndarray:
        near = np.exp(-0.5 * cdist(first, second, "sqeuclidean")[..., None] / lengths_mm**2) @ shares
        apart = cdist(self._breath.at(first), self._breath.at(second), "sqeuclidean")
        return near * np.exp(-0.5 * apart / (_TOGETHER * self._amplitude) ** 2)

    def _broad_mm(self, points: np.ndarray) -> np.ndarray:
        """The error that a region shares. With a 3D model there is none in a plane, where the image has had its say."""
        size = np.full(len(points), _BROAD * self._amplitude)
        if self._in_plane or not self._planes:
            return size
        distance = np.min([np.abs((points - plane.origin) @ plane.normal) for plane in self._planes], axis=0)
        return size * np.sqrt(1 - np.exp(-((distance / _OFF_PLANE_MM) ** 2)))

    def __call__(self, points: np.ndarray, places: np.ndarray, misses_mm: np.ndarray) -> np.ndarray:
        """The covariance (points, places) in mm², given the miss at each of ``places``.

        A place also has an error of its own, such as that of a small vessel registered to its neighbour. It is as large
        as the model expects there, and takes whatever part of a miss is too large to be shared.
        """
        lengths = _LENGTHS_MM * (_IN_PLANE_SHRINK if self._in_plane else 1.0)
        broad = self._broad_mm(places)
        shared = self._alike(points, places, lengths, _SHARES) * np.outer(self._broad_mm(points), broad)
        expected = sample(self._model.unexplained, self._model.basis.grid, places).sum(axis=1)
        own = np.maximum(expected, misses_mm**2 - (_MOST_SHARED * broad) ** 2)
        return shared + own * self._alike(points, places, np.array([_OWN_LENGTH_MM]), np.ones(1))


def _with_modes(
    result: TrackedMotion, added: np.ndarray, depths: np.ndarray, corrected_points: np.ndarray
) -> TrackedMotion:
    """``result`` with two more modes (k, j, i, 3, 2): one constant, and one times ``depths`` (frames, horizons).

    Targets move with the tissue, except where the image measured one that holds none of the ``corrected_points``.
    """
    model, states = result.model, result.states
    basis, prior, rank = model.basis, model.prior, model.basis.rank

    def extended(coefficients: np.ndarray, depth: np.ndarray | float, constant: float = 1.0) -> np.ndarray:
        longer = np.insert(coefficients, [rank, rank], constant, axis=-1)
        longer[..., rank + 1] = depth
        return longer

    _, columns = np.triu_indices(rank + 2)
    factors = np.zeros((len(result), len(columns)), np.float16)
    factors[:, columns < rank] = states.factors
    at_rest, per_depth = extended(prior.at_rest, 0.0, 0.0), extended(prior.per_depth, 0.0, 0.0)
    model = replace(
        model,
        basis=replace(basis, modes=np.concatenate([basis.modes, added], axis=-1, dtype=np.float32)),
        prior=Prior(prior.depths, extended(prior.path, prior.depths), at_rest, per_depth),
        phases=extended(model.phases, prior.depth(model.phases)),
    )
    coefficients, deviations = extended(states.coefficients, depths), extended(states.deviations, 0.0, 0.0)
    local = states.local
    if local and len(local.layout.points):
        positions, amounts = local.positions, np.stack([np.ones_like(depths), depths], axis=-1)
        for _ in range(_STEPS):
            moved = local.positions - np.einsum("fhtcm,fhm->fhtc", sample(added, basis.grid, positions), amounts)
            positions = (0.3 * positions + 0.7 * moved).astype(np.float32)
        corrected_here = cdist(local.layout.points, corrected_points).min(axis=1) <= local.layout.reaches_mm
        kept = (local.statuses == MEASURED) & ~corrected_here
        kept = kept.reshape(len(result), -1, len(corrected_here), 1)
        local = replace(local, positions=np.where(kept, local.positions, positions))
    states = replace(states, coefficients=coefficients, deviations=deviations, factors=factors, local=local)
    return replace(result, model=model, states=states)


def _miss(result: TrackedMotion, correction: Correction, place: np.ndarray) -> np.ndarray:
    """What the displacement at ``place``, in the model's own space, lacks."""
    state, point = result.state(correction.frame), correction.reference_point
    if state.local and (row := rows_in(state.local.layout, point[None], np.zeros(1))[0]) >= 0:
        return state.local.positions[row] + point - state.local.layout.points[row] - place
    return point - place - result.model.displacement(state, place[None])[0]


def corrected(result: TrackedMotion, corrections: Sequence[Correction]) -> TrackedMotion:
    """``result`` with its model changed to honour ``corrections``, in every frame and for the tissue around them.

    The change is a Gaussian-process regression of the misses on place and depth of breath. It adds two modes, one
    constant and one that grows with the depth, so the new model can also track other cines.
    """
    if not corrections:
        return result
    basis, states = result.model.basis, result.states
    depths = np.column_stack([result.depths(horizon) for horizon in states.horizons_ms])
    frames = [correction.frame for correction in corrections]
    places = np.array([apply_affine(np.linalg.inv(states.setups[c.frame]), c.position) for c in corrections])
    misses = np.array([_miss(result, correction, place) for correction, place in zip(corrections, places, strict=True)])
    if len(basis.lattices) == 1:  # A cine alone knows nothing through its plane.
        axes = lattice_axes(basis.lattices[0])
        misses = misses @ axes @ axes.T

    at = depths[frames, 0]
    per_depth = np.linalg.norm(misses, axis=1) / np.hypot(_AT_REST, at)
    at_nodes = _ErrorCovariance(result, depths[:, 0])(basis.grid.points().reshape(-1, 3), places, per_depth)
    # Read back from the nodes, as the new modes will be, so that a landmark stays where it was put.
    alike = sample(at_nodes.reshape(*basis.grid.shape, -1), basis.grid, places) * (_AT_REST**2 + np.outer(at, at))
    weights = np.linalg.solve(alike + _NOISE * np.diag(np.diag(alike) + 1e-3), misses)
    terms = weights[:, :, None] * np.column_stack([np.full(len(at), _AT_REST**2), at])[:, None]
    added = at_nodes @ terms.reshape(len(at), 6)
    made = tuple(
        HandCorrection(int(c.frame), tuple(map(float, c.reference_point)), float(mm), (basis.rank, basis.rank + 1))
        for c, mm in zip(corrections, np.linalg.norm(misses, axis=1), strict=True)
    )
    result = replace(result, model=replace(result.model, corrections=result.model.corrections + made))
    points = np.array([correction.reference_point for correction in corrections])
    return _with_modes(result, added.reshape(*basis.grid.shape, 3, 2), depths, points)
