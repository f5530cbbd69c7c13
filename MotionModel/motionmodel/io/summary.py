"""The main facts of any input."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid
from motionmodel.io.annotations import OnlyPointsError, first_of_each, read_drawn, read_landmarks, read_rois
from motionmodel.io.csv_reader import read_table, words
from motionmodel.io.folders import SeveralSeriesError
from motionmodel.io.image_files import image_format
from motionmodel.io.images import describe, open_series
from motionmodel.io.lazy_series import FieldError
from motionmodel.io.limits import existing
from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.io.tables import UntimedError, is_trace_file, read_trace
from motionmodel.io.transforms import is_transform_file, read_setup
from motionmodel.progress import Progress, silent

_AXIAL_OR_UNKNOWN = "A file with no patient orientation also looks axial. State the plane if you know it."


def summarise(
    path: Path | str, overrides: Overrides = NO_OVERRIDES, time_unit: str | None = None, progress: Progress = silent
) -> dict[str, Any]:
    """The kind of a file or folder, and its main facts, ready for JSON. Of an image only the headers are read."""
    path = existing(path)
    name, stored_as = path.name.lower(), "folder" if path.is_dir() else image_format(path)
    if stored_as == "dicom":
        from motionmodel.io.dicom.objects import modality

        stored_as = modality(path)
    if (path / "states.safetensors").is_file() or (stored_as is None and _start(path)[7:10] == b'\0{"'):
        return _stored(path)
    if stored_as in ("SEG", "RTSTRUCT") or name.endswith(".seg.nrrd"):
        try:
            return _segmentation(path, stored_as)
        except OnlyPointsError:
            return _landmarks(path)
    if stored_as in ("RTDOSE", "RTPLAN"):
        return {"kind": stored_as.removeprefix("RT").lower()}
    is_plain_text = stored_as is None and name.endswith(".txt") and not _start(path).startswith(b"#Insight")
    if stored_as == "REG" or (stored_as is None and is_transform_file(path) and not is_plain_text):
        return {"kind": "transform", "matrix": (read_setup(path).round(6) + 0.0).tolist()}
    if stored_as is None and name.endswith((".json", ".fcsv")):
        return _landmarks(path)
    if stored_as is None and name.endswith((".csv", ".tsv", ".txt", ".dat")):
        heads = {word for name in read_table(path).names or () for word in words(name)}
        is_points = "label" in heads and not heads & {"time", "frame"}
        return _landmarks(path) if is_points else _trace(path, time_unit, overrides.interval_s)
    if is_trace_file(path):
        return _trace(path, time_unit, overrides.interval_s)
    try:
        series = open_series(path, overrides, progress)
    except SeveralSeriesError as error:
        return {"kind": "several", "series": {choice.name: choice.summary for choice in error.choices}}
    except FieldError as error:
        return {"kind": "field"} | _extent(error.grid)
    outline = series.outline()
    ambiguous = not (outline.images[0].is_oriented or "orientation" in outline.source.missing)
    return describe(outline) | {"notes": [*series.notes, *[_AXIAL_OR_UNKNOWN] * ambiguous]}


def _extent(grid: Grid) -> dict[str, Any]:
    return {"size": list(grid.size), "spacing_mm": grid.spacing.round(6).tolist()}


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def _stored(path: Path) -> dict[str, Any]:
    """A model, or the folder of a tracked result."""
    from motionmodel.io.models import read_model
    from motionmodel.io.results import read_result

    result = read_result(path) if path.is_dir() else None
    model = read_model(path) if result is None else result.model
    return {
        "kind": "model" if result is None else "result",
        "frames": None if result is None else len(result),
        **_extent(model.reference.grid),
        "notes": [model.statement],
    }


def _segmentation(path: Path, stored_as: str | None) -> dict[str, Any]:
    drawn, points = read_drawn(path) if stored_as in ("SEG", "RTSTRUCT") else [], {}
    rois = first_of_each(drawn) or read_rois(path)
    frames = max(Counter(each.structure for each in drawn).values(), default=1)
    if stored_as == "RTSTRUCT":
        with suppress(InputError):
            points = {"points_mm": _landmarks(path)["points_mm"]}
    grid = rois[0].mask.grid
    volumes_ml = (np.count_nonzero(roi.mask.data) * abs(np.linalg.det(roi.mask.grid.affine)) / 1000 for roi in rois)
    return {
        "kind": "segmentation",
        "frames": frames,
        "positions": grid.size[2],
        **_extent(grid),
        "segments_ml": {roi.name: round(float(ml), 3) for roi, ml in zip(rois, volumes_ml, strict=True)},
        **points,
    }


def _landmarks(path: Path) -> dict[str, Any]:
    landmarks = read_landmarks(path)
    return {
        "kind": "landmarks",
        "points_mm": dict(zip(landmarks.labels, landmarks.points.round(4).tolist(), strict=True)),
    }


def _trace(path: Path, time_unit: str | None, interval_s: float | None) -> dict[str, Any]:
    try:
        trace, timed = read_trace(path, time_unit, interval_s), True
    except UntimedError:
        trace, timed = read_trace(path, interval_s=1.0), False
    timed = timed and len(trace.times_s) > 1
    return {
        "kind": "trace",
        "frames": len(trace.times_s),
        "interval_s": round(float(np.median(np.diff(trace.times_s))), 6) if timed else None,
        "duration_s": round(float(np.ptp(trace.times_s)), 6) if timed else None,
        "columns": list(trace.names),
        "missing": [] if timed else ["timing"],
        "notes": list(trace.notes),
    }
