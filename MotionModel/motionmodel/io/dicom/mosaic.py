"""A Siemens mosaic: one picture whose tiles are the slices of a volume."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from motionmodel.errors import InputError


@dataclass(frozen=True)
class Mosaic:
    """The ``positions`` of its slices, which fill rows of ``across`` tiles. ``has_normal`` if it states their order."""

    across: int
    positions: tuple[tuple[float, ...], ...]
    has_normal: bool


def read_mosaic(path: Path, dataset: Dataset) -> Mosaic:
    from nibabel.nicom import csareader

    count, stated = None, None
    with suppress(csareader.CSAError):
        if header := csareader.get_csa_header(dataset, "image"):
            count, stated = csareader.get_n_mosaic(header), csareader.get_slice_normal(header)
    with suppress(KeyError):
        value = dataset.private_block(0x0019, "SIEMENS MR HEADER")[0x0A].value
        count = count or (int.from_bytes(value, "little") if isinstance(value, bytes) else value)
    across, gap = math.ceil(math.sqrt(count or 0)), dataset.get("SpacingBetweenSlices")
    if not (count and gap) or dataset.Rows % across or dataset.Columns % across:
        raise InputError(
            f"{path} is a Siemens mosaic that no longer says how many slices it holds, or how far apart.",
            "export it with its private tags",
        )
    row, column = np.array(dataset.ImageOrientationPatient, float).reshape(2, 3)
    normal = np.cross(row, column)
    # Unless told otherwise, Siemens counts slices towards the left, the back or the head.
    normal *= np.sign(normal[np.abs(normal).argmax()] if stated is None else normal @ stated)
    # The stated position is the corner of an image as large as the whole mosaic, centred on the first slice.
    between_rows, between_columns = map(float, dataset.PixelSpacing)
    extent = row * between_columns * dataset.Columns + column * between_rows * dataset.Rows
    first = np.array(dataset.ImagePositionPatient, float) + extent * (1 - 1 / across) / 2
    positions = first + np.outer(np.arange(count), normal * abs(float(gap)))
    return Mosaic(across, tuple(map(tuple, positions.tolist())), stated is not None)


def untiled(picture: np.ndarray, mosaic: Mosaic) -> np.ndarray:
    """From (1, rows, columns) to (slices, rows, columns) of a tile."""
    rows, columns = (size // mosaic.across for size in picture.shape[1:])
    tiles = picture.reshape(mosaic.across, rows, mosaic.across, columns).swapaxes(1, 2)
    return tiles.reshape(-1, rows, columns)[: len(mosaic.positions)]
