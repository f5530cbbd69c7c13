"""Finding from one frame where the patient lies and how the cine's contrast relates to the model's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Volume, apply_affine
from motionmodel.imaging.sampling import sample
from motionmodel.matching.features import Level, working_grid
from motionmodel.matching.slab import slab_around, visible_part
from motionmodel.modelling.modes import SHIFT_MODES
from motionmodel.modelling.placement import overlaps
from motionmodel.motion import Basis, PatientModel, Prior
from motionmodel.tracking.slice_to_volume import MapEstimate, SliceToVolume
from motionmodel.tracking.tuning import GLOBAL_FIT, SETUP_SEARCH, VERDICT
from motionmodel.tracking.verdict import Verdict, best_match, chance_match

_THROUGH_PLANE_MM = np.arange(-SETUP_SEARCH.through_plane_mm, SETUP_SEARCH.through_plane_mm + 1, SETUP_SEARCH.layer_mm)


@dataclass(frozen=True, eq=False)
class SetupEstimate:
    """A way of seeing the model, and how well it explained the frame that it was found from."""

    setup: np.ndarray
    edges: bool
    view: SliceToVolume
    fit: MapEstimate
    chance: float

    @property
    def is_plausible(self) -> bool:
        return Verdict().would_trust(self.fit.agreement, self.chance)

    def beats(self, other: SetupEstimate, least_gain: float = SETUP_SEARCH.least_gain) -> bool:
        return 1 - self.fit.agreement.match < (1 - least_gain) * (1 - other.fit.agreement.match)


def _shifted(setup: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The set-up after the patient has moved by ``shift``, in the model's axes."""
    moved = setup.copy()
    moved[:3, 3] += setup[:3, :3] @ shift
    return moved


def _edge_directions(images: np.ndarray, grid: Grid) -> np.ndarray:
    """Each edge's direction as a complex number at twice its angle, which is the same in any contrast."""
    down, across = np.gradient(images, *grid.spacing[1::-1].astype(np.float32), axis=(-2, -1))
    edges = (across + 1j * down).astype(np.complex64) ** 2
    strength = np.abs(edges)
    return edges / (strength + 0.3 * strength.mean(axis=(-2, -1), keepdims=True) + 1e-20)


def _search(model: PatientModel, image: Volume) -> np.ndarray:
    """The shift of the patient under which some depth of breath best lines up with a frame, in model coordinates."""
    grid = working_grid(visible_part(image.grid, model.reference.grid), SETUP_SEARCH.spacing_mm)
    slab = slab_around(model.reference, grid, np.array([20.0, 20.0, 40.0])).smoothed((1.5, 1.5, 0))
    inside = model.reference.grid.contains(slab.grid.points())
    table = np.stack([slab.data, inside], -1, dtype=np.float32)
    reach = np.ceil(SETUP_SEARCH.in_plane_mm / grid.spacing[1::-1]).astype(int)
    shape = [fft.next_fast_len(int(n)) for n in grid.shape[1:] + reach]
    rows, columns = (np.arange(-r, r + 1) for r in reach)
    seen = fft.fft2(_edge_directions(Level(image.grid, grid, 2.0, 16.0).resampled(image.data[0]), grid), shape)

    steps = np.arange(0, len(model.prior.depths), 3)
    scores = []
    for offset in _THROUGH_PLANE_MM:
        points = (grid.points() - offset * grid.normal).reshape(-1, 3).astype(np.float32)
        sources = points + np.moveaxis(model.basis.modes_at(points) @ model.prior.path[steps].T, -1, 0)
        slices = sample(table, slab.grid, sources).reshape(len(steps), *grid.shape[1:], 2)
        edges = _edge_directions(slices[..., 0], grid) * slices[..., 1]
        overlap = fft.ifft2(seen * fft.fft2(edges, shape).conj()).real[:, rows][:, :, columns]
        scores.append(overlap / np.sqrt((np.abs(edges) ** 2).sum(axis=(1, 2), keepdims=True) + 1))
    layer, _, row, column = np.unravel_index(np.argmax(scores), np.shape(scores))
    return grid.affine[:3, :2] @ (columns[column], rows[row]) + _THROUGH_PLANE_MM[layer] * grid.normal


def _in_model(image: Volume, setup: np.ndarray) -> Volume:
    return Volume(image.data, image.grid.transformed(np.linalg.inv(setup)))


def stranger_match(model: PatientModel, image: Volume, setup: np.ndarray, edges: bool) -> float:
    """The best match that ``image`` could reach if it were another patient's."""
    plane, scale = _in_model(image, setup).grid, GLOBAL_FIT.levels[-1]
    grid = working_grid(visible_part(plane, model.reference.grid), scale.spacing_mm)
    ceiling = best_match(image.data[0], Level(plane, grid, scale.blur_mm, scale.window_mm))
    return ceiling * chance_match(grid) - edges * VERDICT.chance_less_for_edges


def _attempt(
    model: PatientModel, image: Volume, setup: np.ndarray, edges: bool, shift_mm: float = 0.0
) -> SetupEstimate:
    view = SliceToVolume(model, _in_model(image, setup).grid, edges)
    features = view.features(image.data[0])
    step = view.nearest_step(features)
    fit = view.fit(features, step, model.prior.path[step], SETUP_SEARCH.max_iterations, shift_mm)
    return SetupEstimate(setup, edges, view, fit, stranger_match(model, image, setup, edges))


def _placed_or_shifted(
    model: PatientModel, image: Volume, setup: np.ndarray, shift: np.ndarray, edges: bool
) -> SetupEstimate:
    placed = _attempt(model, image, setup, edges)
    if not shift.any():
        return placed
    moved = _attempt(model, image, _shifted(setup, shift), edges, shift_mm=5.0)
    # The basis maps frame to reference, so its shift is the opposite of the patient's.
    shift = shift - moved.fit.coefficients[:SHIFT_MODES]
    if np.linalg.norm(shift) < SETUP_SEARCH.least_shift_mm or not moved.beats(placed):
        return placed
    return _attempt(model, image, _shifted(setup, shift), edges)


def _with_turns(model: PatientModel, pivot: np.ndarray) -> PatientModel:
    """``model`` with three last modes, which turn the whole patient by a degree about L, P and S through ``pivot``."""
    grid, prior = model.basis.grid, model.prior
    turns = np.stack([np.cross(axis, grid.points() - pivot) for axis in np.radians(np.eye(3))], -1, dtype=np.float32)
    at_rest = np.append(prior.at_rest, [SETUP_SEARCH.turn_degrees] * 3)
    return replace(
        model,
        basis=Basis(grid, np.concatenate([model.basis.modes, turns], -1)),
        prior=Prior(prior.depths, np.pad(prior.path, ((0, 0), (0, 3))), at_rest, np.pad(prior.per_depth, (0, 3))),
    )


def _turned(model: PatientModel, image: Volume, found: SetupEstimate) -> SetupEstimate:
    """``found``, or the patient turned from there if that is clearly better. The prior holds back an unseen turn."""
    pivot, setup = visible_part(_in_model(image, found.setup).grid, model.reference.grid).centre, found.setup
    turning = _with_turns(model, pivot)
    for _ in range(SETUP_SEARCH.turn_rounds):
        fit = _attempt(turning, image, setup, found.edges, shift_mm=3.0).fit
        shift, degrees = fit.coefficients[:SHIFT_MODES], fit.coefficients[-3:]
        deviations = np.linalg.norm(np.linalg.solve(fit.factor[-3:, -3:], degrees))
        if setup is found.setup and deviations < SETUP_SEARCH.least_turn_deviations:
            return found
        back = np.eye(4)
        back[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        back[:3, 3] = pivot - back[:3, :3] @ pivot + shift
        setup = setup @ np.linalg.inv(back)
        if np.linalg.norm(degrees) < SETUP_SEARCH.settled_degrees:
            break
    turned = _attempt(model, image, setup, found.edges)
    return turned if turned.beats(found, least_gain=0.0) else found


def search_setup(model: PatientModel, image: Volume, setup: np.ndarray) -> SetupEstimate:
    """The simplest account of a frame that no other clearly beats.

    The patient lies as ``setup`` says, or shifted or turned from there; the cine has the reference's contrast, or
    another.
    """
    shift = _search(model, _in_model(image, setup))
    found = _placed_or_shifted(model, image, setup, shift, edges=False)
    if found.fit.agreement.match <= SETUP_SEARCH.good_match:
        by_edges = _placed_or_shifted(model, image, setup, shift, edges=True)
        found = max(
            found,
            by_edges,
            key=lambda option: (option.is_plausible, option.fit.agreement.match - option.fit.agreement.lost),
        )
    return _turned(model, image, found)


def inverse_fits_better(model: PatientModel, image: Volume, given: np.ndarray, found: SetupEstimate) -> bool:
    """Whether the patient plainly lies as the inverse of ``given`` says. ``found`` is the search from ``given``."""
    inverse, points = np.linalg.inv(given), working_grid(image.grid, 20.0).points().reshape(-1, 3)

    def apart_mm(first: np.ndarray, second: np.ndarray) -> float:
        offsets = apply_affine(np.linalg.inv(first), points) - apply_affine(np.linalg.inv(second), points)
        return float(np.linalg.norm(offsets, axis=1).mean())

    span_mm = apart_mm(given, inverse)
    if span_mm < SETUP_SEARCH.least_inverse_mm or not overlaps(model, image.grid, inverse):
        return False
    other = search_setup(model, image, inverse)
    # A patient who lies where the model does is half way between the two, and is no sign of an inverse.
    if apart_mm(other.setup, inverse) > SETUP_SEARCH.near_inverse * span_mm or found.beats(other):
        return False
    return other.is_plausible and other.beats(_attempt(model, image, given, other.edges))
