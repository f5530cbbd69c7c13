"""Subjects prepared for training, and kept on disk. Only the parts that a sample needs are ever in memory."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from motionmodel.imaging import BackwardField, Grid, Series, Volume
from motionmodel.imaging.body import body_mask
from motionmodel.io.atomic import atomic_folder
from motionmodel.networks.inputs import TensorImage, body_bounds, brightness_range, prepared, volume_grid

FIELD_SPACING_MM = 7.0

_DESCRIPTION = "subject.json"
_MOVING_POINTS = 200
_WEIGHT_OF_AIR = 0.03


@lru_cache(maxsize=128)
def _mapped(path: Path) -> np.ndarray:
    """Files stay mapped, since mapping a page again costs more than the sample that reads it."""
    return np.load(path, mmap_mode="c")


@dataclass(frozen=True, eq=False)
class PriorModes:
    """Backward fields (rank, 3, k, j, i), and the standard ``deviations`` (times, rank) of their coefficients."""

    modes: np.ndarray
    deviations: np.ndarray


@dataclass(frozen=True, eq=False)
class CachedSubject:
    """A 4D image with its motion, or a cine. Samples may use only the ``times`` given, counted from 0.

    Attributes:
        grid: Of the images. A cine's is its own plane.
        field_grid: Of the fields; None for a cine, which has none.
        times_s: When each image was acquired; None for the phases of one breath, which then repeats.
        imaged: The times that have an image, in the order of ``images``. The reference is ``imaged[0]``.
        bounds: (2, 3) the LPS box around the body.
        moving: (n, 3) LPS points of the organs that move most.
        patient: A fingerprint of the patient's ID, if it is known.
        present: If not empty, the only phases that a sample may take as the present.
        prior: How breaths depart from ``fields``, for a subject that is made of a patient model.
    """

    folder: Path
    grid: Grid
    field_grid: Grid | None
    times: tuple[int, ...]
    times_s: np.ndarray | None
    imaged: tuple[int, ...]
    bounds: np.ndarray
    moving: np.ndarray
    modality: str | None
    patient: str | None
    present: tuple[int, ...] = ()
    prior: PriorModes | None = None

    @property
    def images(self) -> np.ndarray:
        """(imaged, k, j, i), mapped from disk, from 0 to about 1. A cine has every frame, in order."""
        return _mapped(self.folder / "images.npy")

    @property
    def fields(self) -> np.ndarray:
        """(times, 4, k, j, i), mapped from disk: each backward field in LPS mm, then the weight of each node."""
        return _mapped(self.folder / "fields.npy")

    @cached_property
    def deepest(self) -> int:
        """The time at which the organs have moved furthest."""
        fields = self.fields[:, :, ::4, ::4, ::4]
        return max(self.times, key=lambda time: (fields[time, :3] ** 2 * fields[time, 3]).sum())

    def image(self, number: int = 0) -> TensorImage:
        """One of ``images``: by default the reference, or a cine's first frame."""
        return TensorImage(torch.from_numpy(self.images[number : number + 1]), self.grid)

    def split(self, later_share: float) -> tuple[CachedSubject, CachedSubject]:
        """The earlier and the later times. One breath has no later part, so every fourth phase is set apart."""
        if self.times_s is None:
            apart = tuple(time for time in self.times if time != self.imaged[0])[::4]
            return replace(self, times=tuple(t for t in self.times if t not in apart)), replace(self, present=apart)
        first = min(max(round(len(self.times) * (1 - later_share)), 1), len(self.times) - 1)
        return replace(self, times=self.times[:first]), replace(self, times=self.times[first:])


def is_cached(folder: Path) -> bool:
    return (folder / _DESCRIPTION).exists()


def open_subject(folder: Path) -> CachedSubject:
    _mapped.cache_clear()
    stored = json.loads((folder / _DESCRIPTION).read_bytes())
    grids = [grid and Grid(tuple(grid[0]), np.array(grid[1])) for grid in stored["grids"]]
    return CachedSubject(
        folder,
        grids[0],
        grids[1],
        tuple(range(stored["count"])),
        None if stored["times_s"] is None else np.array(stored["times_s"]),
        tuple(stored["imaged"]),
        np.array(stored["bounds"]),
        np.array(stored["moving"]),
        stored["modality"],
        stored["patient"],
    )


def _stream(path: Path, count: int, arrays: Iterable[np.ndarray]) -> None:
    with path.open("wb") as file:
        for number, array in enumerate(arrays):
            if not number:
                header = {"descr": "<f4", "fortran_order": False, "shape": (count, *array.shape)}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(array.astype("<f4").tobytes())


def _describe(folder: Path, image: Volume, grids: Sequence[Grid | None], **facts: object) -> None:
    facts |= {"grids": [grid and (grid.size, grid.affine) for grid in grids]}
    facts |= {"modality": image.source.modality, "patient": image.source.patient}
    (folder / _DESCRIPTION).write_text(json.dumps(facts, default=np.ndarray.tolist))


def store_volumes(
    folder: Path,
    volumes: dict[int, Volume],
    fields: Iterable[BackwardField],
    count: int,
    times_s: np.ndarray | None = None,
    ultrasound: bool = False,
) -> CachedSubject:
    """Cache ``count`` fields on one grid, and ``volumes`` by their time. The first of those is the reference."""
    reference = next(iter(volumes.values()))
    grid, limits = volume_grid(reference), brightness_range(reference.data)
    region = prepared(reference, grid, True, limits) if ultrasound else body_mask(reference)
    fields = iter(fields)
    first = next(fields)
    weights = np.maximum(Volume(region.data > 0, region.grid).resampled(first.grid).data, _WEIGHT_OF_AIR)
    reach_mm = np.zeros(first.grid.shape, np.float32)

    def weighted(field: BackwardField) -> np.ndarray:
        np.maximum(reach_mm, np.linalg.norm(field.vectors, axis=-1) * weights, out=reach_mm)
        return np.concatenate([np.moveaxis(field.vectors, -1, 0), weights[None]])

    with atomic_folder(folder) as staging:
        images = (prepared(volume, grid, ultrasound, limits).data for volume in volumes.values())
        _stream(staging / "images.npy", len(volumes), images)
        _stream(staging / "fields.npy", count, map(weighted, chain([first], fields)))
        moving = first.grid.points()[reach_mm >= 0.5 * np.percentile(reach_mm, 99.5)]
        # Halfway between two of them is seldom at the body's edge, where nobody would put a cine.
        moving = moving[np.random.default_rng(0).integers(len(moving), size=(2, _MOVING_POINTS))].mean(axis=0)
        facts = {"count": count, "times_s": times_s, "imaged": list(volumes), "moving": moving}
        _describe(staging, reference, (grid, first.grid), bounds=body_bounds(reference), **facts)
    return open_subject(folder)


def store_cine(folder: Path, cine: Series) -> CachedSubject:
    """Cache the frames of a cine's first plane, at their own size."""
    frames = list(cine.frames())
    frames = [frames[number] for number in cine.positions[0]]
    first = frames[0].image
    low, high = brightness_range(frames[len(frames) // 2].image.data)
    with atomic_folder(folder) as staging:
        images = (np.nan_to_num((frame.image.data.astype(np.float32) - low) / (high - low)) for frame in frames)
        _stream(staging / "images.npy", len(frames), (image.clip(0, 1.5) for image in images))
        corners = first.grid.corners
        facts = {"times_s": [frame.time_s for frame in frames], "imaged": list(range(len(frames))), "moving": []}
        bounds = [corners.min(axis=0), corners.max(axis=0)]
        _describe(staging, first, (first.grid, None), count=len(frames), bounds=bounds, **facts)
    return open_subject(folder)
