"""Training samples for the in-plane networks. See ``networks.in_plane.CineNetwork``.

A cine is registered once, and a 4D image is turned into a few short cines once. Both are kept beside the subject.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Series, Volume
from motionmodel.imaging.sampling import sample
from motionmodel.io.atomic import atomic_file
from motionmodel.methods.cine import track
from motionmodel.networks.base import Batch
from motionmodel.networks.cine_inputs import SquareView, at_times
from motionmodel.networks.in_plane import CELL, CineConfig
from motionmodel.networks.inputs import TensorImage, points_of
from motionmodel.phantom import breathing
from motionmodel.training.augmentation import noise, random_box, random_gamma, random_plane, rescanned
from motionmodel.training.subjects import CachedSubject

_CLIPS = 10
_CLIP_FRAMES = 64
_CLIP_PIXELS = 72
_PERIOD_S = (2.4, 6.0)

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class _Clip:
    """``frames`` (n, j, i) on ``plane``; and at ``times_s``, those ``numbers`` with their ``nodes`` on ``lattice``.

    Nodes (times, j, i, 2) are in mm along the plane's axes, from each frame to any one reference.
    """

    frames: np.ndarray
    plane: Grid
    numbers: np.ndarray
    times_s: np.ndarray
    nodes: np.ndarray
    lattice: Grid


def _kept(path: Path, make: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        with atomic_file(path) as file:
            np.savez(file, **make())  # type: ignore[arg-type]
    with np.load(path) as stored:
        return dict(stored)


def _slice_grid(values: np.ndarray, affine: np.ndarray) -> Grid:
    return Grid((values.shape[2], values.shape[1], 1), affine)


def _registration(subject: CachedSubject) -> Arrays:
    result = track(Series([Volume(image[None], subject.grid) for image in subject.images[:, 0]], subject.times_s))
    lattice, trusted = result.model.basis.lattices[0], np.flatnonzero(result.states.ok)
    nodes = result.states.coefficients[trusted, 0].reshape(len(trusted), *lattice.shape[1:], 2)
    return {"numbers": trusted, "nodes": nodes, "lattice": lattice.affine}


def _rendering(subject: CachedSubject, number: int) -> Arrays:
    """A random slice of the reference that breathes irregularly, along the subject's deepest field and their loop."""
    assert subject.field_grid is not None
    rng = np.random.default_rng((number, zlib.crc32(subject.moving.tobytes())))
    box, focus = random_box(subject, (2, 2, 2), rng)
    plane = random_plane(box, focus, _CLIP_PIXELS, rng.uniform(2.6, 5.4), rng)
    points, some = points_of(plane)[0], subject.times[:: 1 + len(subject.times) // 20]
    fields = [TensorImage(torch.from_numpy(subject.fields[time, :3]), subject.field_grid).at(points) for time in some]
    deepest = max(fields, key=torch.linalg.vector_norm)
    residuals = (field - deepest * (field * deepest).sum() / (deepest.square().sum() + 1e-9) for field in fields)
    patterns = torch.stack([deepest, max(residuals, key=torch.linalg.vector_norm)]).movedim(1, -1)

    times_s = rng.uniform(0, 20) + np.arange(_CLIP_FRAMES) / rng.uniform(3, 7)
    holds = [times_s[0]] if rng.random() < 0.04 else []
    seed, depth, irregularity = int(rng.integers(2**31)), rng.uniform(0.35, 1.6), rng.uniform(0.7, 2.5)
    period_s = float(np.exp(rng.uniform(*np.log(_PERIOD_S))))
    breaths = breathing(times_s, seed, period_s=period_s, depth=depth, irregularity=irregularity, holds_s=holds)
    if rng.random() < 0.3:  # Some people breathe out more quickly than in.
        breaths = breaths[::-1]
    shifts = torch.tensordot(points.new_tensor([(b.depth, b.hysteresis) for b in breaths]), patterns, 1)
    frames = rescanned(subject.image().at(points + shifts)[0], rng, random_gamma(rng))
    # Flowing blood makes patches of a real cine flicker.
    flicker = functional.interpolate(noise(frames[None, :, ::4, ::4], rng) ** 3, frames.shape[1:], mode="bilinear")[0]
    frames = frames * (0.03 * rng.random() * flicker).exp() + 0.04 * rng.random() * noise(frames, rng)
    in_plane = (shifts @ points.new_tensor(plane.direction[:, :2])).movedim(-1, 1)
    return {
        "frames": frames.half().numpy(),
        "plane": plane.affine,
        "times_s": times_s,
        "nodes": functional.avg_pool2d(in_plane, CELL).movedim(1, -1).half().numpy(),
        "lattice": plane.with_spacing(CELL * plane.spacing).affine,
    }


@lru_cache(maxsize=400)
def _clip(subject: CachedSubject, number: int) -> _Clip:
    if subject.field_grid is None:
        assert subject.times_s is not None
        kept = _kept(subject.folder / "registered.npz", lambda: _registration(subject))
        own = np.isin(kept["numbers"], subject.times)
        numbers, lattice = kept["numbers"][own], _slice_grid(kept["nodes"], kept["lattice"])
        return _Clip(subject.images[:, 0], subject.grid, numbers, subject.times_s[numbers], kept["nodes"][own], lattice)
    name = f"clip-{number}-of-{subject.times[0]}-{subject.times[-1]}.npz"
    kept = _kept(subject.folder / name, lambda: _rendering(subject, number))
    plane, lattice = _slice_grid(kept["frames"], kept["plane"]), _slice_grid(kept["nodes"], kept["lattice"])
    return _Clip(kept["frames"], plane, np.arange(_CLIP_FRAMES), kept["times_s"], kept["nodes"], lattice)


def _random_part(plane: Grid, rng: Generator) -> Grid:
    size = np.round(np.array(plane.size[:2]) * rng.uniform(0.7, 1.0, 2))
    return plane.cropped((*(plane.size[:2] - size) * rng.random(2), 0), (*size, 1))


def cine_sample(subject: CachedSubject, config: CineConfig, rng: Generator, varied: bool = True) -> Batch:
    """Frames around a random moment. If ``varied`` they are cropped, mirrored or turned, and run fast or slow."""
    clip = _clip(subject, 0 if subject.field_grid is None else int(rng.integers(_CLIPS)))
    offsets_s = config.offsets_s * (rng.uniform(0.75, 1.3) if varied else 1)
    if len(clip.times_s) < 2 or np.ptp(clip.times_s) < np.ptp(config.offsets_s):
        raise InputError(
            f"A cine has under {np.ptp(config.offsets_s):.1f} s of frames that can be tracked, in the part to learn "
            "from or the part held out.",
            "give longer cines",
        )
    first, last = clip.times_s.searchsorted(clip.times_s[[0, -1]] - offsets_s[[0, -1]])
    present = min(rng.integers(min(first, last), max(first, last) + 1), len(clip.times_s) - 1)
    wanted_s = clip.times_s[present] + offsets_s
    view = SquareView(clip.plane, config.pixels, _random_part(clip.plane, rng) if varied else None)
    frames = view(at_times(clip.frames, clip.times_s, wanted_s, clip.numbers))

    nodes, square = at_times(clip.nodes, clip.times_s, wanted_s[config.frames - 1 :]), view.grid
    cells = square.with_spacing(CELL * square.spacing)
    table = np.moveaxis(nodes, 0, 2)[None]
    along_plane = sample(table, clip.lattice, cells.points()[0])
    registered = (along_plane @ (square.inverse[:2, :3] @ clip.plane.direction[:, :2]).T).transpose(2, 3, 0, 1)
    spacing = square.spacing[:2]
    if varied and rng.random() < 0.5:
        frames, registered = frames[..., ::-1], registered[..., ::-1] * np.array([-1, 1])[:, None, None]
    if varied and rng.random() < 0.15:  # Not every file says where the head is.
        frames, registered, spacing = frames.swapaxes(1, 2), registered[:, ::-1].swapaxes(2, 3), spacing[::-1]
    past, future = np.split(frames, [config.frames])
    arrays = {"frames": past, "future": future, "registered": registered, "spacing": spacing}
    return {name: torch.from_numpy(np.ascontiguousarray(array, np.float32)) for name, array in arrays.items()}
