"""The image formats that are one file each, and which of them a file is in."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from motionmodel.errors import InputError, Remedy

if TYPE_CHECKING:
    from motionmodel.imaging import ForwardField
    from motionmodel.io.lazy_series import LazySeries


class ImageFile(ABC):
    """A file's header. Making one reads no pixels."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def series(self) -> LazySeries:
        """Its images."""

    def field(self) -> ForwardField | None:
        """Its displacement field, if it holds one in place of images."""
        return None


@dataclass(frozen=True)
class Format:
    """A row of the table. Its code is imported only when a file needs it.

    Attributes:
        suffixes: In lower case.
        reader: ``module:name`` of what makes its ``ImageFile``.
        written: The suffixes that ``write_image``, in the reader's module, can write.
        signature: How a file begins, if that tells it under any name.
    """

    suffixes: tuple[str, ...]
    reader: str
    written: tuple[str, ...] = ()
    signature: bytes = b""


FORMATS = {
    "NRRD": Format((".nrrd", ".nhdr"), "motionmodel.io.nrrd_files:NrrdFile", (".nrrd",), b"NRRD000"),
    "MetaImage": Format((".mha", ".mhd"), "motionmodel.io.itk_files:MetaFile", (".mha",)),
    "NIfTI": Format((".nii", ".nii.gz"), "motionmodel.io.nifti_files:open_nifti", (".nii", ".nii.gz")),
    "video": Format((".mp4", ".avi", ".mov", ".m4v", ".mkv", ".wmv"), "motionmodel.io.picture_files:VideoFile"),
    "picture": Format((".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"), "motionmodel.io.picture_files:PictureFile"),
}
PICTURES = ("video", "picture")
"""Screenshots and previews lie beside many an export, so in a folder these count only where there is nothing else."""


def readable_formats() -> str:
    """Their names and suffixes, for a message."""
    return ", ".join(["DICOM", *(f"{name} ({', '.join(row.suffixes)})" for name, row in FORMATS.items())])


def image_format(path: Path) -> str | None:
    """A name in ``FORMATS``, ``zip``, or ``dicom``, which may have any name. None for a folder or any other file."""
    if not path.is_file():
        return None
    if named := next((name for name, row in FORMATS.items() if path.name.lower().endswith(row.suffixes)), None):
        return named
    if path.suffix.lower() == ".zip":
        return "zip"
    with path.open("rb") as file:
        start = file.read(132)
    # Old DICOM files have no preamble, and begin with one of the first tags of group 0002 or 0008.
    bare = start[:2] in (b"\x02\x00", b"\x08\x00") and len(start) == 132 and start[2] <= 0x18 and start[3] == 0
    if start[128:] == b"DICM" or bare:
        return "dicom"
    return next((name for name, row in FORMATS.items() if row.signature and start.startswith(row.signature)), None)


def refuse_image(path: Path, wanted: str, *remedies: Remedy | str) -> None:
    """Stop if an image was given in the place of ``wanted``."""
    if image_format(path):
        raise InputError(f"{path} is an image, not {wanted}.", *remedies)


def open_file(path: Path) -> ImageFile:
    if (name := image_format(path)) not in FORMATS:
        raise InputError(f"{path} is not an image that MotionModel reads.", f"give one of {readable_formats()}")
    return pkgutil.resolve_name(FORMATS[name].reader)(path)


def check_image_name(path: Path | str) -> None:
    """Refuse an output name that says no format, before the work that would fill it."""
    written = tuple(suffix for row in FORMATS.values() for suffix in row.written)
    if not str(path).endswith(written):
        raise InputError(f"{path} names no format that MotionModel writes.", f"end it in one of {', '.join(written)}")


def writer_for(path: Path | str) -> Callable[..., None]:
    """The ``write_image`` of the format that ``path`` names."""
    check_image_name(path)
    reader = next(row.reader for row in FORMATS.values() if str(path).endswith(row.written))
    return pkgutil.resolve_name(reader.partition(":")[0]).write_image
