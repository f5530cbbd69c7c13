"""MetaImage, and what NIfTI shares with it: SimpleITK. That does not report every file that is cut short."""

from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Grid, Source
from motionmodel.imaging.itk import to_image
from motionmodel.io.image_files import ImageFile, open_file
from motionmodel.io.itk_paths import itk_path
from motionmodel.io.layouts import is_plus, plus_recording, trackrad_or_plain
from motionmodel.io.lazy_series import FieldError, LazySeries, checked_grid, grey, on_one_grid
from motionmodel.io.limits import MAX_HEADER_BYTES, check_limit, check_pixels, damaged, existing, parsing
from motionmodel.io.payload import Payload
from motionmodel.progress import Progress, silent

_META_KINDS = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8", "FLOAT": "f4", "DOUBLE": "f8"}


class ItkFile(ImageFile):
    """What the two formats share. ``title`` names the format in messages."""

    def __init__(self, path: Path, title: str, image_io: str) -> None:
        super().__init__(path)
        self._title, self._reader = title, sitk.ImageFileReader()
        self._reader.SetImageIO(image_io)
        with parsing(path, title), itk_path(path) as name:
            self._reader.SetFileName(name)
            self.header, missing = self._read_header()
            dimension, size = self._reader.GetDimension(), [*self._reader.GetSize(), 1, 1]
            self.components, self.count = self._reader.GetNumberOfComponents(), size[3]
            if dimension < 2 or max(size[4:], default=1) > 1:
                raise damaged(path, "it is not a 2D or 3D image, or a sequence of them")
            self.grid = checked_grid(path, size[:3], self._affine())
        self.source = Source(str(path), missing=frozenset(missing | ({"orientation"} if dimension == 2 else set())))
        self._is_colour = self.components in (3, 4) and self._reader.GetPixelID() == sitk.sitkVectorUInt8
        self._is_field = self.components == 3 and self.count == 1 and not self._is_colour

    @abstractmethod
    def _read_header(self) -> tuple[dict[str, str], set[str]]:
        """Check the file's length, and have ITK read its header. Returns the fields, and the geometry they lack."""

    def _affine(self) -> np.ndarray:
        reader, affine = self._reader, np.eye(4)
        used = min(reader.GetDimension(), 3)
        steps = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
        affine[:used, :used], affine[:used, 3] = steps[:used, :used], reader.GetOrigin()[:used]
        return affine

    def _pixels(self, progress: Progress) -> Iterable[np.ndarray]:
        """(k, j, i, components) for each time point."""
        with parsing(self.path, self._title), itk_path(self.path):
            return sitk.GetArrayFromImage(self._reader.Execute()).reshape(self.count, *self.grid.shape, self.components)

    def _arrays(self, progress: Progress) -> Iterable[np.ndarray]:
        """Components that are not colours are taken for time points."""
        for pixels in self._pixels(progress):
            yield from [grey(pixels)] if self._is_colour else np.moveaxis(pixels, -1, 0)

    def field(self) -> ForwardField | None:
        if not self._is_field:
            return None
        (vectors,) = self._pixels(silent)
        return ForwardField(np.ascontiguousarray(vectors, np.float32), self.grid)

    def series(self) -> LazySeries:
        if self._is_field or (self.components > 1 and self.count > 1 and not self._is_colour):
            raise FieldError(self.path, self.grid)
        count = self.count if self._is_colour else self.count * self.components
        return on_one_grid(self.grid, count, self._arrays, self.source)


class MetaFile(ItkFile):
    def __init__(self, path: Path) -> None:
        self._payload: tuple[Payload, np.dtype] | None = None
        super().__init__(path, "MetaImage", "MetaImageIO")

    def _read_header(self) -> tuple[dict[str, str], set[str]]:
        header: dict[str, str] = {}
        with self.path.open("rb") as file:
            while "ElementDataFile" not in header and (line := file.readline(MAX_HEADER_BYTES + 1)):
                check_limit(self.path, file.tell(), MAX_HEADER_BYTES, "bytes of header")
                key, _, value = line.decode(errors="replace").partition("=")
                header[key.strip()] = value.strip()
            name, offset = header["ElementDataFile"], file.tell()
        sizes = [*map(int, header["DimSize"].split()), int(header.get("ElementNumberOfChannels", 1))]
        if int(header["NDims"]) != len(sizes) - 1:
            raise damaged(self.path, "its NDims and DimSize disagree")
        kind = header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")
        flags = {key for key, value in header.items() if value.lower() in ("true", "1")}
        order = ">" if flags & {"BinaryDataByteOrderMSB", "ElementByteOrderMSB"} else "<"
        dtype = np.dtype(order + _META_KINDS[kind.removeprefix("U")].replace("i", "u" if kind[0] == "U" else "i"))
        size = check_pixels(self.path, sizes, dtype.itemsize)
        is_text = "BinaryData" in header.keys() - flags
        if not (name.upper().startswith("LIST") or "%" in name or is_text or int(header.get("HeaderSize", 0))):
            data, offset = (self.path, offset) if name.upper() == "LOCAL" else (existing(self.path.parent / name), 0)
            self._payload = Payload(data, offset, size, "CompressedData" in flags), dtype
            self._payload[0].check(int(header.get("CompressedDataSize", 0)))
        self._reader.ReadImageInformation()
        stated = {
            "spacing": {"ElementSpacing", "ElementSize"},
            "orientation": {"TransformMatrix", "Orientation", "Rotation"},
        }
        return header, {what for what, keys in stated.items() if not keys & header.keys()}

    def _pixels(self, progress: Progress) -> Iterable[np.ndarray]:
        if self._payload is None:
            return super()._pixels(progress)
        payload, dtype = self._payload
        return payload.arrays(dtype, (*self.grid.shape, self.components), progress)

    def series(self) -> LazySeries:
        series = super().series()
        with parsing(self.path, "a PLUS recording"):
            return plus_recording(series, self.header) if is_plus(self.header) else trackrad_or_plain(series, self.path)


def write_image(path: Path, array: np.ndarray, grid: Grid, source: Source, compress: bool) -> None:
    """Write (k, j, i) or (k, j, i, 3) in the format of the suffix. Neither format has a place for the source."""
    try:
        with itk_path(path) as name:
            sitk.WriteImage(to_image(array, grid), name, compress and array.dtype.kind != "f", 1)
        open_file(path)  # ITK does not notice every failed write.
    except (RuntimeError, InputError) as error:
        raise InputError(f"{path.name} could not be written.", "check the space left on the disk") from error
