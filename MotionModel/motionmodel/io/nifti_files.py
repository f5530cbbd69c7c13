"""NIfTI. ITK reads and writes version 1. nibabel reads version 2, and writes the DVFs that SimpleITK cannot."""

import gzip
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Source
from motionmodel.io import itk_files
from motionmodel.io.image_files import ImageFile
from motionmodel.io.lazy_series import (
    MILLIMETRES,
    RAS_TO_LPS,
    SECONDS,
    LazySeries,
    checked_grid,
    on_one_grid,
    untimed,
)
from motionmodel.io.limits import check_pixels, parsing
from motionmodel.io.payload import Payload
from motionmodel.progress import Progress

_PADDING_BYTES = 512
_TIME_UNITS = (8, 16, 24)
_LONGEST_TR_S = 0.02
"""Converters store the MR sequence's repetition time as the time step. That of a cine's gradient echo is below this."""


def open_nifti(path: Path) -> ImageFile:
    with parsing(path, "NIfTI"), (gzip.open if _is_packed(path) else open)(path, "rb") as file:
        return Nifti2File(path) if file.read(7)[4:] == b"n+2" else Nifti1File(path)


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _is_sheared(grid: Grid) -> bool:
    return not np.allclose(grid.direction.T @ grid.direction, np.eye(3), atol=1e-4)


def _timed(series: LazySeries, stored_step: float, step_s: float) -> LazySeries:
    """Writers put 1 in the time step when they know none, whatever unit they give."""
    if len(series) < 2 or stored_step == 1 or not 0 < step_s < np.inf:
        return series
    if step_s < _LONGEST_TR_S:
        return untimed(series, step_s)
    return replace(series, times_s=np.arange(len(series)) * round(step_s, 7))


class Nifti1File(itk_files.ItkFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "NIfTI", "NiftiImageIO")

    def _read_header(self) -> tuple[dict[str, str], set[str]]:
        reader = self._reader
        reader.ReadImageInformation()
        header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        sizes = [int(header[f"dim[{axis + 1}]"]) for axis in range(int(header["dim[0]"]))]
        size = check_pixels(self.path, sizes, int(header["bitpix"]) // 8) + int(float(header["vox_offset"]))
        Payload(self.path, 0, size, _is_packed(self.path), _PADDING_BYTES).check()
        return header, {"orientation"} if header["qform_code"] == header["sform_code"] == "0" else set()

    def _affine(self) -> np.ndarray:
        """A tilted scan's matrix is its sform, which ITK passes over for the upright qform."""
        if self.header["sform_code"] != "0":
            rows = [self.header[f"srow_{axis}"].split() for axis in "xyz"]
            affine = RAS_TO_LPS @ np.array([*rows, (0, 0, 0, 1)], float)
            if _is_sheared(checked_grid(self.path, (1, 1, 1), affine)):
                return affine
        return super()._affine()

    def series(self) -> LazySeries:
        if self.count > 1 and int(self.header["xyzt_units"]) & 0x38 in _TIME_UNITS:
            return _timed(super().series(), float(self.header["pixdim[4]"]), self._reader.GetSpacing()[3])
        return super().series()


class Nifti2File(ImageFile):
    def __init__(self, path: Path) -> None:
        import nibabel
        from nibabel.filebasedimages import ImageFileError
        from nibabel.spatialimages import HeaderDataError

        super().__init__(path)
        with parsing(path, "NIfTI-2", ImageFileError, HeaderDataError):
            self._image = nibabel.Nifti2Image.from_filename(path, mmap=False)
            self._space_unit, self._time_unit = self._image.header.get_xyzt_units()
        dtype, shape = self._image.get_data_dtype(), self._image.shape
        if len(shape) < 2 or max(shape[4:], default=1) > 1 or dtype.kind not in "iuf":
            raise InputError(f"{path} is NIfTI-2 that holds vectors, colours or a surface.", "save it as NRRD")
        size = check_pixels(path, shape, dtype.itemsize) + self._image.dataobj.offset  # type: ignore[attr-defined]
        Payload(path, 0, size, _is_packed(path), _PADDING_BYTES).check()

    def series(self) -> LazySeries:
        header, size = self._image.header, [*self._image.shape, 1, 1][:4]
        is_oriented = bool(header["qform_code"] or header["sform_code"])
        affine = RAS_TO_LPS @ self._image.affine if is_oriented else np.diag([*header["pixdim"][1:4], 1.0])
        affine[:3] *= MILLIMETRES[{"meter": "m", "micron": "um"}.get(self._space_unit, "mm")]

        def load(progress: Progress) -> Iterator[np.ndarray]:
            with parsing(self.path, "NIfTI-2"):
                yield from np.asarray(self._image.dataobj).reshape(size).T

        source = Source(str(self.path), missing=frozenset(() if is_oriented else ["orientation"]))
        series = on_one_grid(checked_grid(self.path, size[:3], affine), size[3], load, source)
        step = float(header["pixdim"][4])
        return _timed(series, step, step * SECONDS.get(self._time_unit, 0))


def write_image(path: Path, array: np.ndarray, grid: Grid, source: Source, compress: bool) -> None:
    """Write (k, j, i), or a DVF (k, j, i, 3). That has the intent 1006, by which its vectors are in RAS."""
    if _is_sheared(grid):
        raise InputError(f"{path.name}: NIfTI readers would straighten this tilted image.", "write it as .nrrd")
    if array.ndim == 3:
        itk_files.write_image(path, array, grid, source, compress)
        return
    import nibabel

    affine = RAS_TO_LPS @ grid.affine
    field = nibabel.Nifti1Image((array * np.diag(RAS_TO_LPS)[:3]).transpose(2, 1, 0, 3)[:, :, :, None], affine)
    field.set_qform(affine, "scanner")
    field.set_sform(affine, "scanner")
    field.header.set_intent("displacement vector")
    field.header.set_xyzt_units("mm")
    nibabel.save(field, path)
