"""Deformable registration, from coarse to fine."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from motionmodel.device import choose_device, gpu_memory
from motionmodel.errors import InputError, run
from motionmodel.imaging import ForwardField, Grid, Volume
from motionmodel.progress import Progress, part_of, silent
from motionmodel.registration.filters import long_axes, regrid
from motionmodel.registration.images import DeviceImage, spacing_for
from motionmodel.registration.level import LevelRegistration, PyramidLevel
from motionmodel.registration.objects import ObjectSearch
from motionmodel.registration.surroundings import patient_box, surrounding_air

_MOST_VOXELS = 2_000_000
_COARSEST_MM = 12.0
_FINEST_MM = 1.25
_LEVEL_RATIO = 1.7
_BREATH_VOXELS = 2.5
"""How far from rest the extra starts lie, in voxels of the coarsest level: 30 mm."""
_PARALLEL_DEGREES = 10.0
_GAS_HU = -700


@gpu_memory()
def register(
    reference: Volume,
    other: Volume,
    *,
    start: ForwardField | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> ForwardField:
    """The field u for which the point x of ``reference`` lies at x + u(x) in ``other``.

    The images need like contrast, but not the same grid. If ``reference`` is one slice, motion is sought in its
    plane. ``start`` is a first guess, such as a set-up shift. The result lies on its own coarser grid, with the
    reference's axes, around the patient.
    """
    _check_pair(reference, other, start)
    return _Pyramid(reference, choose_device(device)).register([other], [progress], start)[0]


@gpu_memory()
def register_phases(
    reference: Volume, others: Sequence[Volume], device: str | None = None, progress: Progress = silent
) -> list[ForwardField]:
    """``register`` for each phase of a 4D image, given in cyclic order from the one after ``reference``.

    The fields share one grid. Each phase's answer is offered to the next as a guess, which it is free to reject.
    """
    for other in others:
        _check_pair(reference, other, None)
    parts = [part_of(progress, "Registering phases", number, len(others)) for number in range(len(others))]
    return _Pyramid(reference, choose_device(device)).register(others, parts)


def _check_pair(reference: Volume, other: Volume, start: ForwardField | None) -> None:
    names = f"{reference.source.name} and {other.source.name}"
    if other.grid.is_slice and not reference.grid.is_slice:
        raise InputError(
            f"{names} are a volume and a single slice.", "give two volumes or two slices", run("track", "follow a cine")
        )
    if other.grid.is_slice and abs(reference.grid.normal @ other.grid.normal) < np.cos(np.radians(_PARALLEL_DEGREES)):
        raise InputError(f"{names} are slices in different planes.", "give two slices of one plane")
    points = reference.grid.with_spacing(reference.grid.extent / 24).points()
    if not other.grid.contains(start.map(points) if start else points, other.grid.spacing.max()).any():
        raise InputError(f"{names} do not overlap in patient coordinates.", "align them rigidly first")


class _Pyramid:
    """The reference at every resolution, from the coarsest."""

    def __init__(self, reference: Volume, device: torch.device) -> None:
        self._device = device
        image = DeviceImage.of(reference, device)
        air = surrounding_air(image)
        box = patient_box(image.grid, air)
        length = box.extent[long_axes(box)].max()
        finest = max(spacing_for(box, _MOST_VOXELS), min(_FINEST_MM, length / 64))
        self._spacing_mm = finest
        image = image.at_spacing(finest)
        self._reference, self._box = image, box
        self._is_ct = np.nanmin(reference.data) < _GAS_HU
        image = self._prepared(image)
        coarsest = max(min(_COARSEST_MM, length / 10), finest * _LEVEL_RATIO)
        count = round(np.log(coarsest / finest) / np.log(_LEVEL_RATIO)) + 1
        self._levels = [
            PyramidLevel(image, air, float(spacing), finest) for spacing in np.geomspace(coarsest, finest, count)
        ]

    def register(
        self, others: Sequence[Volume], progresses: Sequence[Progress], start: ForwardField | None = None
    ) -> list[ForwardField]:
        """The field to each of ``others``, with the objects that move alone in any of them."""
        is_solid = min(self._box.size) > 2
        objects = ObjectSearch(self._reference.volume(), self._box) if is_solid else None
        fields, field = [], None
        for other, progress in zip(others, progresses, strict=True):
            image = self._working(other)
            field = self._match(self._prepared(image), progress, start, field)
            fields.append(self._in_lps(field))
            if objects:
                objects.look(image.volume(), fields[-1])
        if objects:
            objects.mend(fields, lambda number: self._working(others[number]).volume())
        return fields

    def _working(self, volume: Volume) -> DeviceImage:
        return DeviceImage.of(volume, self._device).at_spacing(self._spacing_mm)

    def _prepared(self, image: DeviceImage) -> DeviceImage:
        """Only CT has known levels for ``equalised``. What is dark in MRI and ultrasound is noise."""
        image = image.without_aliasing()
        return image.equalised() if self._is_ct else image

    def _match(
        self, image: DeviceImage, progress: Progress, start: ForwardField | None, neighbour: Tensor | None
    ) -> Tensor:
        """The field to ``image`` on the finest level. ``neighbour`` is an earlier result, for a similar image."""
        first, last = self._levels[0], self._levels[-1]
        work = np.cumsum([0] + [np.prod(level.grid.size) for level in self._levels])
        field, nodes = self._along_axes(start, first.nodes), first.nodes
        for number, level in enumerate(self._levels):
            progress("Registering", work[number] / work[-1])
            pair = LevelRegistration(level, image, self._along_axes(start, level.nodes))
            field, nodes = regrid(field, nodes, level.nodes), level.nodes
            if level is first:
                guesses = self._breaths(field) if neighbour is None else [regrid(neighbour, last.nodes, nodes)]
                field = pair.fuse(pair.descend(field, 6), (pair.descend(guess, 6) for guess in guesses))
            field = pair.descend(field, 2 if level is last else 3)
            for hop in () if level is last else (5, 2, 1):
                field = pair.propagate(field, hop)
            field = pair.descend(field, 2 if level is last else 6)
        progress("Registering", 1.0)
        return field

    def _in_lps(self, field: Tensor) -> ForwardField:
        nodes = self._levels[-1].nodes
        return ForwardField(np.moveaxis(field.cpu().numpy(), 0, -1) @ nodes.direction.T.astype(np.float32), nodes)

    def _along_axes(self, field: ForwardField | None, nodes: Grid) -> Tensor:
        if field is None:
            return torch.zeros((3, *nodes.shape), device=self._device)
        vectors = field.at(nodes.points()) @ np.linalg.inv(nodes.direction).T
        return torch.from_numpy(np.ascontiguousarray(np.moveaxis(vectors, -1, 0), np.float32)).to(self._device)

    def _breaths(self, field: Tensor) -> list[Tensor]:
        """``field`` moved by a deep breath each way along each axis."""
        level = self._levels[0]
        shifts = torch.eye(3, device=self._device)[level.axes] * (_BREATH_VOXELS * level.spacing_mm)
        return [field + shift.view(3, 1, 1, 1) for shift in (*shifts, *-shifts)]
