"""Reading and writing images, series and displacement fields, whatever their format."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.imaging.field import Field, ForwardField
from motionmodel.imaging.series import Series
from motionmodel.imaging.volume import Source, Volume
from motionmodel.io.atomic import atomic_file, atomic_folder
from motionmodel.io.folders import open_folder
from motionmodel.io.image_files import image_format, open_file, writer_for
from motionmodel.io.lazy_series import LazySeries, overridden
from motionmodel.io.limits import damaged, existing
from motionmodel.io.nrrd_files import our_fields, write_nrrd
from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.io.streamed_series import StreamedSeries
from motionmodel.progress import Progress, silent


def open_series(path: Path | str, overrides: Overrides = NO_OVERRIDES, progress: Progress = silent) -> LazySeries:
    """Read only the headers of an image file or a folder."""
    path = existing(path)
    if path.is_dir() or image_format(path) in ("dicom", "zip"):
        return overridden(open_folder(path, overrides.series, progress), overrides)
    return overridden(open_file(path).series(), overrides)


def read_series(path: Path | str, overrides: Overrides = NO_OVERRIDES, progress: Progress = silent) -> Series:
    """Read an image file, or a folder of DICOM or other images.

    Geometry that the file lacks is a placeholder, named in ``source.missing``. With ``overrides.interval_s``, a
    single 3D image is a cine whose third axis is time. Whatever had to be mended is logged as a warning.
    """
    return _with_notes_logged(open_series(path, overrides, progress)).read(progress)


def read_cine(path: Path | str, overrides: Overrides = NO_OVERRIDES, progress: Progress = silent) -> Series:
    """As ``read_series``, for going through in order: of a long recording, only the start is kept in memory."""
    return StreamedSeries.of(_with_notes_logged(open_series(path, overrides, progress)), progress)


def _with_notes_logged(series: LazySeries) -> LazySeries:
    for note in series.notes:
        logging.getLogger(__name__).warning(note)
    return series


def read_volume(path: Path | str, overrides: Overrides = NO_OVERRIDES, progress: Progress = silent) -> Volume:
    """Read a single 3D or 2D image."""
    series = _with_notes_logged(open_series(path, replace(overrides, interval_s=None), progress))
    if len(series) > 1:
        raise InputError(f"{path} holds {len(series)} images, and one is needed here.", "give a single volume or slice")
    return series.read(progress).images[0]


def require_geometry(series: Series | Volume, need_orientation: bool = True) -> None:
    """Ask for the spacing, and if needed the orientation, that the file did not give."""
    asks = {
        "spacing": give("spacing_mm", "the spacing in mm"),
        "orientation": give("plane", "sagittal, coronal or axial"),
    }
    lacking = [what for what in asks if what in series.source.missing and (need_orientation or what == "spacing")]
    if lacking:
        both = ", and both are needed" if len(lacking) > 1 else ""
        cause = f"{series.source.name} gives no usable {' or '.join(lacking)}{both}."
        raise InputError(cause, *(asks[what] for what in lacking))


def describe(series: Series) -> dict[str, Any]:
    """The main facts of a series. ``frames`` counts per position in a multi-slice series."""
    grid, missing = series.images[0].grid, series.source.missing
    steps = np.diff([] if series.times_s is None else series.times_s)
    steps = steps[steps > 1e-5]
    untimed = len(series) > 1 and series.times_s is None and series.phases_percent is None
    return {
        "kind": series.kind,
        "frames": max(map(len, series.positions)) if series.kind == "multislice" else len(series),
        "positions": len(series.positions) if grid.is_slice else grid.size[2],
        "size": list(grid.size),
        "spacing_mm": None if "spacing" in missing else grid.spacing.round(6).tolist(),
        "interval_s": round(float(np.median(steps)), 6) if len(steps) else None,
        "duration_s": None if series.times_s is None else round(float(series.times_s[-1]), 6),
        "phases_percent": None if series.phases_percent is None else np.asarray(series.phases_percent).tolist(),
        "planes": None if "orientation" in missing else list(dict.fromkeys(place.plane for place in series.grids)),
        "origin_mm": None if "orientation" in missing else (grid.origin.round(4) + 0.0).tolist(),
        "direction": None if "orientation" in missing else (grid.direction.T.round(6) + 0.0).tolist(),
        "modality": series.source.modality,
        "missing": [what for what in ("spacing", "orientation") if what in missing] + ["timing"] * untimed,
    }


def write_volume(path: Path | str, volume: Volume, compress: bool = True) -> None:
    """Write .nrrd, .mha, .nii or .nii.gz. Only NRRD keeps the source's modality, fingerprints and gaps."""
    write = writer_for(path)
    with atomic_file(path) as file:
        write(file, volume.data, volume.grid, volume.source, compress)


def write_field(path: Path | str, field: Field) -> None:
    """Write an ITK displacement field: LPS vectors in mm, with which x maps to x + u(x)."""
    write = writer_for(path)
    with atomic_file(path) as file:
        write(file, field.vectors.astype(np.float64), field.grid, Source(), False)


def read_field(path: Path | str) -> ForwardField:
    """Read an ITK displacement field. The file does not say which image its grid belongs to; the caller knows."""
    if (field := open_file(existing(path)).field()) is None:
        raise InputError(f"{path} is not a displacement field.", "give an image with three components in each voxel")
    if not np.isfinite(field.vectors).all():
        raise damaged(path, "some of its displacements are not numbers")
    return field


def write_series(path: Path | str, series: Series, compress: bool = True, content: str = "images") -> None:
    """Write a Slicer sequence (.seq.nrrd), with its times or phases.

    A NRRD file has one grid, so a series with several positions becomes a folder at ``path``, with a sequence for
    each. ``read_series`` gives the same series back from either. ``content`` is stored, for a command to know its own.
    """
    if len(series.positions) > 1:
        with atomic_folder(path, overwrite=True) as folder:
            for number, indices in enumerate(series.positions):
                _write_sequence(folder / f"position{number:03}.seq.nrrd", series, indices, compress, content)
        return
    if not str(path).lower().endswith(".nrrd"):
        raise InputError(f"{path} is not the name of a sequence.", "end it in .seq.nrrd")
    with atomic_file(path) as file:
        _write_sequence(file, series, series.positions[0], compress, content)


def _write_sequence(path: Path, series: Series, indices: np.ndarray, compress: bool, content: str) -> None:
    times, phases = (None if x is None else np.asarray(x)[indices] for x in (series.times_s, series.phases_percent))
    label, unit, values = "frame", "", indices
    if phases is not None and len(set(phases)) == len(phases):
        label, unit, values = "phase", "%", phases
    elif times is not None:
        label, unit, values = "time", "s", times
    keys = {
        "DataNodeClassName": "vtkMRMLScalarVolumeNode",
        "axis 3 index type": "numeric",
        "axis 3 index values": " ".join(np.format_float_positional(value, 9, trim="-") for value in values),
    } | our_fields(
        series.source,
        content,
        times_s=None if label == "time" else times,
        phases_percent=None if label == "phase" else phases,
        order=indices if len(indices) < len(series) else None,
    )
    first = series.images[indices[0]]
    dtype = np.result_type(*{series.images[index].data.dtype for index in indices})
    parts = (series.images[index].data for index in indices)
    write_nrrd(path, parts, dtype, first.grid, keys, index=(label, unit, len(indices)), compress=compress)
