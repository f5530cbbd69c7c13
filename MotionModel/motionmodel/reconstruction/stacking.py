"""Making volumes of sorted frames, and the slices that were never seen."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from motionmodel.imaging import BackwardField, Series, Volume
from motionmodel.io.limits import check_limit
from motionmodel.progress import Progress, silent
from motionmodel.reconstruction.breathing import Breathing
from motionmodel.reconstruction.signals import shows_height
from motionmodel.reconstruction.slab import Slab, like
from motionmodel.reconstruction.sorting import Sorting, Volumes

_MOST_VOXELS = 2_000_000_000


def sorted_slices(breathing: Breathing, sorting: Sorting, progress: Progress = silent) -> list[list[np.ndarray]]:
    """The slice (j, i) of each position of each volume. One that is not synthetic is the frame itself."""
    slab = breathing.slab
    check_limit("The 4D image", len(sorting.frames) * math.prod(slab.grid.size), _MOST_VOXELS, "voxels")
    slices: list[list[np.ndarray]] = []
    for frames, shifts in zip(sorting.frames, sorting.shifts, strict=True):
        progress("Stacking the volumes", len(slices) / len(sorting.frames))
        slices.append(
            [_moved(breathing, place, *chosen) for place, chosen in enumerate(zip(frames, shifts, strict=True))]
        )
    return slices


def as_image(slab: Slab, slices: list[list[np.ndarray]], sorting: Sorting, volumes: Volumes) -> Series:
    lacks = ["durations"] * (volumes.kind == "amplitude") + ["slices"] * bool(sorting.synthetic.any())
    source = replace(slab.source, missing=slab.source.missing | set(lacks))
    images = [Volume(slab.stacked(planes), slab.grid, source) for planes in slices]
    return Series(images, sorting.times_s, 100 * volumes.shares if volumes.kind == "phase" else None)


def unsorted(slab: Slab) -> Volume:
    """The first frame of every position, as a scanner would stack them with no regard for breathing."""
    return Volume(slab.stacked([position.frames[0] for position in slab.positions]), slab.grid, slab.source)


def _moved(breathing: Breathing, place: int, frame: int, shift: float) -> np.ndarray:
    """A frame as it would look ``shift`` levels deeper in the breath."""
    slab, signal = breathing.slab, breathing.signals[place]
    position = slab.positions[place]
    pixels = position.frames[frame]
    if not shift:
        return pixels
    vectors = (signal.rates[None] * (shift * breathing.mm_per_level[place])).astype(np.float32)
    index = position.grid.to_index(BackwardField(vectors, signal.lattice).map(position.grid.points()[0]))
    if shows_height(slab.grid):
        moved = ndimage.map_coordinates(pixels, (index[..., 1], index[..., 0]), np.float32, order=3, mode="nearest")
        return like(moved.clip(pixels.min(), pixels.max()), pixels)
    # What comes into an axial slice is found in its neighbours, at the level of the frame.
    level = breathing.levels[breathing.spans[place]][frame]
    planes = slab.grid.to_index(position.grid.to_world(index))[..., 2]
    places = np.interp(planes, slab.planes, np.arange(len(slab.planes)))
    moved = np.zeros(pixels.shape, np.float32)
    for other in range(int(places.min()), math.ceil(places.max()) + 1):
        span = breathing.spans[other]
        nearest = np.where(breathing.trusted[span], np.abs(breathing.levels[span] - level), np.inf).argmin()
        moved += (1 - np.abs(places - other)).clip(0) * slab.positions[other].frames[int(nearest)]
    return like(moved, pixels)
