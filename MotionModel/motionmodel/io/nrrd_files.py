"""NRRD: volumes, Slicer's sequences and segmentations, PLUS recordings and displacement fields.

pynrrd parses the header. Pixels are streamed here, because it holds several copies of them.
"""

import gzip
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import nrrd
import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Grid, Source
from motionmodel.io.image_files import ImageFile
from motionmodel.io.layouts import is_plus, plus_recording
from motionmodel.io.lazy_series import (
    MILLIMETRES,
    SECONDS,
    FieldError,
    LazySeries,
    checked_grid,
    grey,
    on_one_grid,
    with_times,
)
from motionmodel.io.limits import MAX_HEADER_BYTES, check_limit, check_pixels, damaged, parsing
from motionmodel.io.payload import Payload
from motionmodel.progress import Progress, silent

_VERSION = 1
_OUR_KEY = "MotionModel"
_SPACES = {
    **dict.fromkeys(("left-posterior-superior", "lps", "lpst"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras", "rast"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las", "last"), (1, -1, 1)),
}
_TYPE_NAMES = {"float32": "float", "float64": "double"}
_COLOUR_KINDS = {"rgb-color", "rgba-color", "3-color", "4-color"}
_VECTOR_KINDS = {"vector", "covariant-vector", "3-vector"}


class NrrdFile(ImageFile):
    """A NRRD header, with its axes sorted into space, colour and one more: time, layers or vector components."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with parsing(path, "NRRD", nrrd.NRRDError), np.errstate(invalid="ignore"):
            with path.open("rb") as file:
                self.header: dict[str, Any] = nrrd.read_header(self._lines(file))
                self._offset = file.tell()
            self.sizes = [int(size) for size in self.header["sizes"]]
            self.dtype = nrrd.reader._determine_datatype(self.header)
            self._payload = self._find_payload(check_pixels(path, self.sizes, self.dtype.itemsize))
            self._sort_axes()
            self._ours = json.loads(self.header.get(_OUR_KEY, "{}"))
            if self._ours.get("version", _VERSION) > _VERSION:
                raise InputError(f"{path} was written by a newer MotionModel.", "update MotionModel to read it")
            self.grid, missing = self._geometry()
            known = (self._ours.get(key) for key in ("modality", "patient", "frame_of_reference"))
            modality, patient, frame = (value and str(value) for value in known)
            self.source = Source(
                str(path), modality, patient, frame, missing | frozenset(self._ours.get("missing", ()))
            )

    def _lines(self, file: BinaryIO) -> Iterator[str]:
        # Given bytes, pynrrd would drop the accents from segment names.
        while line := file.readline(MAX_HEADER_BYTES + 1):
            check_limit(self.path, file.tell(), MAX_HEADER_BYTES, "bytes of header")
            yield line.decode(errors="replace")

    def _find_payload(self, size: int) -> Payload | None:
        header = {key.replace(" ", ""): value for key, value in self.header.items()}
        encoding, skip = header["encoding"].lower(), header.get("byteskip", 0)
        if encoding not in ("raw", "gz", "gzip") or header.get("lineskip") or (skip and encoding != "raw"):
            return None
        file, offset = (self.path.parent / header["datafile"], 0) if "datafile" in header else (self.path, self._offset)
        start = file.stat().st_size - size if skip == -1 else offset + skip
        payload = Payload(file, start, size, encoding != "raw")
        payload.check()
        return payload

    def _sort_axes(self) -> None:
        count = len(self.sizes)
        self._kinds = [kind.lower() for kind in self.header.get("kinds", ["domain"] * count)]
        self._directions = self.header.get("space directions")
        spatial = [self._kinds[axis] in ("domain", "space", "???", "none") for axis in range(count)]
        if self._directions is not None:
            spatial = [spatial[axis] and not np.isnan(self._directions[axis]).all() for axis in range(count)]
        self._space = [axis for axis in range(count) if spatial[axis]][:3]
        others = [axis for axis in range(count) if axis not in self._space and self.sizes[axis] > 1]
        self._colour = next((axis for axis in others if self._is_colour(axis)), None)
        others = [axis for axis in others if axis != self._colour]
        if len(self._space) < 2 or len(others) > 1:
            raise damaged(self.path, "its axes are not those of a 2D or 3D image, or of a sequence of them")
        single = (axis for axis in reversed(range(count)) if axis not in (*self._space, self._colour))
        self._list = others[0] if others else next(single, None)
        self.count = 1 if self._list is None else self.sizes[self._list]

    def _is_colour(self, axis: int) -> bool:
        kind = self._kinds[axis]
        return self.sizes[axis] in (3, 4) and (kind in _COLOUR_KINDS or (kind == "vector" and self.dtype == np.uint8))

    @property
    def _is_field(self) -> bool:
        return self._list is not None and self.count == 3 and self._kinds[self._list] in _VECTOR_KINDS

    @property
    def _to_lps(self) -> np.ndarray | None:
        """The signs that turn the file's coordinates into LPS, if it names an anatomical space."""
        # ITK has no name for its four-dimensional space, whose first three axes are LPS.
        name = self.header.get("space", "lps" if self.header.get("space dimension") == 4 else "")
        signs = _SPACES.get(name.lower().removesuffix("-time"))
        return None if signs is None else np.array(signs, float)

    def _geometry(self) -> tuple[Grid, frozenset[str]]:
        affine, missing = np.eye(4), set()
        if self._directions is None:
            spacings = np.array([self.header.get("spacings", [np.nan] * len(self.sizes))[axis] for axis in self._space])
            missing = {"orientation"} if np.isfinite(spacings).all() else {"orientation", "spacing"}
            affine[range(len(spacings)), range(len(spacings))] = np.nan_to_num(spacings, nan=1.0)
        else:
            columns = self._directions[self._space, :3].T
            affine[: len(columns), : len(self._space)] = columns
            affine[: len(columns), 3] = self.header.get("space origin", np.zeros(3))[: len(columns)]
            affine[:3] *= MILLIMETRES[self.header.get("space units", [""])[0].lower() or "mm"]
            if len(self._space) == 2:
                normal = np.cross(affine[:3, 0], affine[:3, 1])
                affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
            if self._to_lps is None:
                missing = {"orientation"}
            else:
                affine[:3] *= self._to_lps[:, None]
        size = [*(self.sizes[axis] for axis in self._space), 1][:3]
        return checked_grid(self.path, size, affine), frozenset(missing)

    def _arrays(self, progress: Progress) -> Iterator[np.ndarray]:
        """The pixels (k, j, i) of each item of the list, with colour turned to grey."""
        shape = self.sizes[::-1]
        if self._list == len(shape) - 1:
            shape[0] = 1  # The items follow one another, so each can be read alone.
        if self._payload:
            parts = self._payload.arrays(self.dtype, shape, progress)
        else:
            with self.path.open("rb") as file, parsing(self.path, "NRRD", nrrd.NRRDError):
                file.seek(self._offset)
                parts = iter([nrrd.read_data(self.header, file, str(self.path), index_order="C").copy()])
        first = [len(shape) - 1 - axis for axis in (self._list, *self._space[::-1], self._colour) if axis is not None]
        order = [*first, *(axis for axis in range(len(shape)) if axis not in first)]
        channels = () if self._colour is None else (self.sizes[self._colour],)
        for part in parts:
            items = part.transpose(order).reshape(-1, *self.grid.shape, *channels)
            yield from grey(items) if channels else items

    def layers(self) -> LazySeries:
        """The items of the list, whatever they stand for."""
        return on_one_grid(self.grid, self.count, self._arrays, self.source)

    def field(self) -> ForwardField | None:
        if not self._is_field:
            return None
        vectors = np.stack(list(self._arrays(silent)), axis=-1, dtype=np.float32)
        if self._to_lps is not None:
            vectors *= self._to_lps
        return ForwardField(vectors, self.grid)

    def series(self) -> LazySeries:
        if self._is_field:
            raise FieldError(self.path, self.grid)
        series = self.layers()
        with parsing(self.path, "NRRD"):
            if is_plus(self.header):
                return plus_recording(series, self.header)
            series = self._indexed(series)
            for key in ("times_s", "phases_percent", "order"):
                if key in self._ours:
                    series = replace(series, **{key: np.array(self._ours[key], float).reshape(len(series))})  # type: ignore[arg-type]
            return series

    def _indexed(self, series: LazySeries) -> LazySeries:
        """Add the times or phases of the list axis."""
        axis, header = self._list, self.header
        if axis is None:
            return series
        label, unit = (header.get(key, [""] * len(self.sizes))[axis].strip().lower() for key in ("labels", "units"))
        if "MultiVolume.FrameLabels" in header:
            words = header["MultiVolume.FrameLabels"].split(",")
            label = header.get("MultiVolume.FrameIdentifyingDICOMTagName", "").lower()
            unit = header.get("MultiVolume.FrameIdentifyingDICOMTagUnits", "") if "time" in label else ""
        else:
            words = [unquote(word) for word in header.get(f"axis {axis} index values", "").split()]
        if words and all(word.endswith("%") for word in words):
            words, unit = [word.rstrip("%") for word in words], "%"
        if not words and unit in SECONDS and (step := header.get("spacings", [0] * len(self.sizes))[axis]) > 0:
            return with_times(series, np.arange(len(series)) * step * SECONDS[unit])
        if words and unit == "%":
            return replace(series, phases_percent=np.array(words, float).reshape(len(series)))
        # Slicer's unit stays at seconds when a user renames the index to phase or frame.
        if words and unit in SECONDS and label not in ("phase", "frame", "index"):
            return with_times(series, np.array(words, float) * SECONDS[unit])
        return series


def our_fields(source: Source, content: str = "", **arrays: np.ndarray | None) -> dict[str, str]:
    """The key-value field that keeps what NRRD has no place for. The source's name is never stored."""
    ours = {key: getattr(source, key) for key in ("modality", "patient", "frame_of_reference")}
    ours |= {"version": _VERSION, "content": content, "missing": sorted(source.missing)}
    ours |= {key: np.asarray(array).tolist() for key, array in arrays.items() if array is not None}
    return {_OUR_KEY: json.dumps({key: value for key, value in ours.items() if value})}


def write_image(path: Path, array: np.ndarray, grid: Grid, source: Source, compress: bool) -> None:
    """Write an image (k, j, i) or a displacement field (k, j, i, 3)."""
    if array.ndim == 3:
        write_nrrd(path, [array], array.dtype, grid, our_fields(source), compress=compress)
    else:  # Slicer takes a vector image for a transform only if it carries NIfTI's code for displacements.
        write_nrrd(path, [array], array.dtype, grid, {"intent_code": "1006"}, components=("vector", 3))


def write_nrrd(
    path: Path,
    parts: Iterable[np.ndarray],
    dtype: np.dtype,
    grid: Grid,
    keys: Mapping[str, str],
    *,
    components: tuple[str, int] | None = None,
    index: tuple[str, str, int] | None = None,
    compress: bool = True,
) -> None:
    """Stream ``parts`` into one file. ``components`` (kind, size) is a fastest axis, ``index`` (label, unit, size)
    a slowest one. Floating-point pixels are left raw, since packing them is slow and saves little."""
    dtype = np.dtype(np.uint8 if dtype.kind == "b" else np.float32 if dtype == np.float16 else dtype).newbyteorder("<")
    compress = compress and dtype.kind != "f"
    axes = [("domain", grid.size[axis], nrrd.format_vector(grid.affine[:3, axis])) for axis in range(3)]
    axes = [(*components, "none"), *axes] if components else axes
    axes = [*axes, ("list", index[2], "none")] if index else axes
    kinds, sizes, directions = (" ".join(map(str, column)) for column in zip(*axes, strict=True))
    lines = [
        "NRRD0004",
        f"type: {_TYPE_NAMES.get(dtype.name, dtype.name)}",
        f"dimension: {len(axes)}",
        "space: left-posterior-superior",
        f"sizes: {sizes}",
        f"space directions: {directions}",
        f"kinds: {kinds}",
        *([f'labels: "" "" "" "{index[0]}"', f'units: "" "" "" "{index[1]}"'] if index else []),
        "endian: little",
        f"encoding: {'gzip' if compress else 'raw'}",
        f"space origin: {nrrd.format_vector(grid.origin)}",
        *(f"{key}:={' '.join(value.splitlines())}" for key, value in keys.items()),
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if compress else nullcontext(file) as stream:
            for part in parts:
                stream.write(np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8).data)
