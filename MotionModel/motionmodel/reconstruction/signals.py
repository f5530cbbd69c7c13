"""Each position's own breathing signal, from the motion in its frames."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid
from motionmodel.matching.features import Level, is_blank, working_grid
from motionmodel.matching.lattice import LatticeScale, lattice_for
from motionmodel.reconstruction.slab import SlicePosition

_NODES = 220
_PIXELS = 7000
_STIFFNESS = 0.012
_KEY_FRAMES = 96
_LEAST_NEAR_LIKENESS = 0.85
_NOISE_FLOOR_MM = 0.15
_LEAST_SIGNAL_TO_NOISE = 4.0


@dataclass(frozen=True, eq=False)
class SliceSurrogate:
    """What one position's frames say about breathing. Its zero and its scale are the position's own.

    Attributes:
        depths_mm: (frames,) how far the most mobile tissue has moved towards inhale.
        heights_mm: (frames,) the median motion towards the head, over the tissue that moves.
        motion: (frames, n) the evidence behind the depths: displacements in mm, or looks, of moving tissue.
        lattice: The nodes of ``rates``.
        rates: (rows, columns, 3) for each mm of depth, the LPS mm from a node to where its tissue came from.
        weights: (rows, columns) how well each node shows the depth.
        looks: (frames, pixels) each frame small, locally normalised and of unit length.
        misfits: (frames,) how unlike the frame is to any breathing state of the position; infinite if blank.
        clear: Whether any motion stands out from the noise, which it does not beyond the body or in a held breath.
    """

    depths_mm: np.ndarray
    heights_mm: np.ndarray
    motion: np.ndarray
    lattice: Grid
    rates: np.ndarray
    weights: np.ndarray
    looks: np.ndarray
    misfits: np.ndarray
    clear: bool


def shows_height(plane: Grid) -> bool:
    """Whether the main motion of breathing, from head to foot, lies mostly within ``plane``."""
    return abs(plane.normal[2]) < 0.8


def pixel_mm(plane: Grid) -> float:
    """The pixel at which frames are compared, which makes the cost of a frame the same for any scanner."""
    return max(float(np.sqrt(plane.extent[:2].prod() / _PIXELS)), float(plane.spacing[:2].max()))


def node_lattice(plane: Grid) -> Grid:
    return lattice_for(plane, max(14.0, float(np.sqrt(plane.extent[:2].prod() / _NODES))))


def seen_as(position: SlicePosition, level: Level, normalised: bool = True) -> np.ndarray:
    """The frames (frames, j, i) on ``level``'s grid."""
    return np.array([level(frame) if normalised else level.resampled(frame) for frame in position.frames])


def look_level(plane: Grid) -> Level:
    spacing = 1.4 * pixel_mm(plane)
    return Level(plane, working_grid(plane, spacing), 0.6 * spacing, max(3.0 * spacing, 10.0))


def unit_rows(images: np.ndarray) -> np.ndarray:
    rows = images.reshape(len(images), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-12))


def blank_frames(position: SlicePosition) -> np.ndarray:
    return np.array([is_blank(frame) for frame in position.frames])


def weighted_median(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> float:
    order = np.argsort(values, axis=None)
    total = np.cumsum(weights.ravel()[order])
    return float(values.ravel()[order[min(np.searchsorted(total, share * total[-1]), len(order) - 1)]])


def in_plane_signal(position: SlicePosition, on_frame: Callable[[int], None]) -> SliceSurrogate:
    """Register every frame to a typical one, and keep the one pattern of motion that goes with its height."""
    plane, lattice = position.grid, node_lattice(position.grid)
    looks = unit_rows(seen_as(position, look_level(plane)))
    nodes, information, misfits = _registered(position, lattice, looks, on_frame)
    misfits[blank_frames(position)] = np.inf
    usual = misfits <= np.percentile(misfits.clip(max=2), 90)
    nodes -= nodes[usual].mean(axis=0)
    shown = information / (information + 4 * _STIFFNESS)
    upwards = plane.direction[2, :2] / np.linalg.norm(plane.direction[2, :2])
    descents = np.einsum("fnrc,n->frc", nodes, upwards.astype(np.float32))

    # The heart and the gut move too, but not all one way, so the mean descent starts the search.
    depths, rates, evidence = _one_pattern(nodes, shown, usual, np.einsum("frc,rc->f", descents, shown.mean(axis=0)))
    rates = np.einsum("nrc,xn->rcx", rates, plane.direction[:, :2])
    # Breathing in lowers the organs and lifts the front wall. Where neither shows, it is the briefer end of a breath.
    heading = np.einsum("rcx,rc->x", rates, evidence) / ((np.linalg.norm(rates, axis=-1) * evidence).sum() + 1e-12)
    sign = -1 if heading @ (0, 0.6, 1) + 0.15 * np.tanh(np.mean(depths[usual] ** 3)) < 0 else 1
    reach = np.linalg.norm(rates, axis=-1)
    scale = weighted_median(reach, evidence, 0.8) + 1e-6
    moving = reach * (shown.mean(axis=0) > 0.2 * shown.max()) >= 0.4 * scale
    moving |= evidence == evidence.max()
    return SliceSurrogate(
        (sign * depths * scale).astype(float),
        -np.median(descents[:, moving], axis=1).astype(float),
        nodes[:, :, moving].reshape(len(nodes), -1),
        lattice,
        sign * rates / scale,
        evidence,
        looks,
        misfits,
        bool(evidence.sum() > _LEAST_SIGNAL_TO_NOISE**2),
    )


def _one_pattern(
    nodes: np.ndarray, shown: np.ndarray, usual: np.ndarray, depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit ``nodes`` as depths (frames,) times rates (2, rows, columns), from a first guess at the depths.

    Nodes count by how well they are ``shown`` and explained. The third result is each node's evidence for the depth.
    """
    for _ in range(3):
        depths = depths / (depths[usual].std() + 1e-12)
        rates = np.einsum("fnrc,f->nrc", nodes[usual], depths[usual]) / usual.sum()
        unexplained = np.mean((nodes[usual] - depths[usual, None, None, None] * rates) ** 2, axis=0)
        weights = shown / (ndimage.uniform_filter(unexplained, (1, 3, 3)) + unexplained + _NOISE_FLOOR_MM**2)
        depths = np.einsum("fnrc,nrc->f", nodes, weights * rates)
    evidence = (weights * rates**2).sum(axis=0)
    depths /= evidence.sum() + 1e-12
    return depths, rates, evidence


def _registered(
    position: SlicePosition, lattice: Grid, looks: np.ndarray, on_frame: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes (frames, 2, rows, columns) to the most typical frame, the information on them, and each frame's misfit."""
    fine_mm = pixel_mm(position.grid)
    coarse, fine = (
        LatticeScale(position.grid, lattice, factor * fine_mm, _STIFFNESS, on_change=factor > 1) for factor in (2, 1)
    )
    nodes = np.zeros((len(position), 2, *lattice.shape[1:]), np.float32)
    information, misfits = np.zeros_like(nodes[0]), np.zeros(len(position))
    for count, (frame, alike) in enumerate(_chain(looks)):
        on_frame(count)
        pixels = position.frames[frame].astype(np.float32)
        if not count:
            coarse.set_reference(pixels)
            fine.set_reference(pixels)
        nodes[frame] = nodes[alike]
        if looks[frame] @ looks[alike] < _LEAST_NEAR_LIKENESS:
            blurred = coarse.level(pixels)
            for _ in range(3):
                nodes[frame] += coarse.step(blurred, nodes[frame]).change
        image = fine.level(pixels)
        for _ in range(2):
            step = fine.step(image, nodes[frame])
            nodes[frame] += step.change
        information += step.information / len(position)
        misfits[frame] = 1 - fine.agreement(image, step.warped).match
    return nodes, information, misfits


def _chain(looks: np.ndarray) -> list[tuple[int, int]]:
    """Every frame, after the frame most like it that comes earlier in the list. The most typical comes first."""
    keys = np.unique(np.linspace(0, len(looks) - 1, _KEY_FRAMES).astype(int))
    likeness = looks @ looks[keys].T
    among = likeness[keys]
    first = int(np.argmin(((1 - among) ** 2).sum(axis=1)))
    chain, waiting = [(first, first)], np.arange(len(keys)) != first
    best, parents = among[first].copy(), np.full(len(keys), first)
    while waiting.any():
        key = int(np.where(waiting, best, -np.inf).argmax())
        chain.append((key, parents[key]))
        waiting[key] = False
        parents[among[key] > best] = key
        best = np.maximum(best, among[key])
    rest = np.setdiff1d(np.arange(len(looks)), keys)
    nearest = keys[likeness[rest].argmax(axis=1)]
    return [*((keys[key], keys[parent]) for key, parent in chain), *zip(rest, nearest, strict=True)]
