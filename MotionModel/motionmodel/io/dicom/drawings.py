"""Which planes of a SEG or an RTSTRUCT make one shape, and which are the same structure at another time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset

from motionmodel.errors import InputError
from motionmodel.imaging import Roi
from motionmodel.io.dicom.frames import text

Instance = tuple[str, int]
"""An image's SOPInstanceUID, and its frame from 0."""

SAME_PLANE_MM = 0.1


@dataclass(frozen=True, eq=False)
class Piece:
    """A structure's ``content`` in one plane. ``moment`` tells times apart where no ``image`` is named."""

    content: Any
    normal: np.ndarray
    depth: float
    image: Instance | None
    moment: int | None = None


@dataclass(frozen=True, eq=False)
class Drawn:
    """A structure at one time, and the single ``image`` that it was drawn on, if the file names one."""

    structure: int
    roi: Roi
    image: Instance | None


def instance_in(references: Sequence[Dataset] | None) -> Instance | None:
    """The image that the first item of a sequence refers to."""
    if not references or not (uid := text(references[0], "ReferencedSOPInstanceUID")):
        return None
    return uid, int(text(references[0], "ReferencedFrameNumber").partition("\\")[0] or 1) - 1


def by_time(path: Path, name: str, pieces: Sequence[Piece]) -> list[list[Piece]]:
    """The pieces of each time. Parallel planes make a solid. In one plane, or in planes that cross, each image is a
    time of its own."""
    stacks = _stacks(pieces)
    if all(np.ptp([piece.depth for piece in stack]) < SAME_PLANE_MM for stack in stacks):
        times = _grouped(pieces, [(piece.image or piece.moment, _facing(piece, stacks)) for piece in pieces])
        if len(stacks) == 1 or all(piece.image for piece in pieces):
            return times
    if len(stacks) > 1:
        raise InputError(f"{path}: the contours of {name!r} do not lie in parallel planes.", "export it on one series")
    if _repeats(pieces):
        cause = f"{path} has {name!r} at several times on the same slices, as for the phases of a 4D image."
        raise InputError(cause, "export one phase's contours")
    return [list(pieces)]


def image_of(pieces: Sequence[Piece]) -> Instance | None:
    images = {piece.image for piece in pieces}
    return images.pop() if len(images) == 1 and np.ptp([piece.depth for piece in pieces]) < SAME_PLANE_MM else None


def _grouped(pieces: Sequence[Piece], keys: Sequence[object]) -> list[list[Piece]]:
    groups: dict[object, list[Piece]] = defaultdict(list)
    for piece, key in zip(pieces, keys, strict=True):
        groups[key].append(piece)
    return list(groups.values())


def _facing(piece: Piece, stacks: Sequence[Sequence[Piece]]) -> int:
    return next((n for n, stack in enumerate(stacks) if abs(stack[0].normal @ piece.normal) > 0.95), len(stacks))


def _stacks(pieces: Sequence[Piece]) -> list[list[Piece]]:
    stacks: list[list[Piece]] = []
    for piece in pieces:
        if (number := _facing(piece, stacks)) == len(stacks):
            stacks.append([])
        stacks[number].append(piece)
    return stacks


def _repeats(pieces: Sequence[Piece]) -> bool:
    """Whether one plane is drawn at two times."""
    levels = _grouped(pieces, [round(piece.depth / SAME_PLANE_MM) for piece in pieces])
    return any(len({piece.image or piece.moment for piece in level} - {None}) > 1 for level in levels)
