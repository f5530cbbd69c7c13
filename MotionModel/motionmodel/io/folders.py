"""The series in a folder, and the user's choice among them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.imaging.grid import Grid
from motionmodel.io.containers import listed_in, unzipped
from motionmodel.io.image_files import FORMATS, PICTURES, image_format, open_file, readable_formats
from motionmodel.io.layouts import FRAME_RATE_FILE
from motionmodel.io.lazy_series import READING, FieldError, LazySeries
from motionmodel.io.limits import MAX_FILES, MAX_IMAGES, check_limit, check_pixels, damaged
from motionmodel.progress import Progress, silent

if TYPE_CHECKING:
    from motionmodel.io.dicom.series import DicomFolder

_LISTED = 40
_DICOM_START_BYTES = 132


@dataclass(frozen=True)
class SeriesOption:
    """A series, and the ``name`` by which ``Overrides.series`` selects it."""

    name: str
    summary: str
    open: Callable[[], LazySeries]


class SeveralSeriesError(InputError):
    """A folder holds several series, and the user has not said which to read."""

    def __init__(self, path: Path, choices: Sequence[SeriesOption], problem: str) -> None:
        lines = [f"  {choice.name}: {choice.summary}" for choice in choices[:_LISTED]]
        lines += [f"  and {len(choices) - _LISTED} more"] if len(choices) > _LISTED else []
        super().__init__("\n".join([f"{path} {problem}:", *lines, ""]), give("series", "the name of one"))
        self.choices = choices


def series_options(path: Path, progress: Progress) -> tuple[list[SeriesOption], DicomFolder | None]:
    """The series in a folder, zip or DICOM file, and its DICOM files if it has any. Other files are passed over."""
    root = unzipped(path) if image_format(path) == "zip" else path
    files = files_below(root / "images" if (root / FRAME_RATE_FILE).exists() and (root / "images").is_dir() else root)
    formats = {file: image_format(file) for file in files}
    choices, folder = [], None
    if dicom := [file for file in files if formats[file] == "dicom"]:
        from motionmodel.io.dicom.series import DicomFolder

        _refuse_lost_images(dicom, [file for file in files if formats[file] is None])
        folder = DicomFolder(path, dicom, progress)
        choices = [SeriesOption(*entry) for entry in folder.choices()]
    medical = [file for file in files if formats[file] in FORMATS and formats[file] not in PICTURES]
    choices += _file_choices(path, root, medical, progress)
    return choices or _file_choices(path, root, [file for file in files if formats[file] in PICTURES], progress), folder


def _refuse_lost_images(dicom: list[Path], others: list[Path]) -> None:
    """A copy that failed leaves a file with an image's name, and nothing in it or only zeros."""

    def pattern(file: Path) -> tuple[Path, str]:
        return file.parent, re.sub(r"[\d.]+", "0", file.name.lower())

    patterns = set(map(pattern, dicom))
    for file in others:
        if file.suffix.lower() in (".dcm", ".ima") or pattern(file) in patterns:
            with file.open("rb") as stream:
                if not any(stream.read(_DICOM_START_BYTES)):
                    raise InputError(f"{file} is empty, so an image is missing.", "copy it again", "remove it")


def open_folder(path: Path, wanted: str | None, progress: Progress) -> LazySeries:
    """The one series in a folder, zip or DICOM file, or the ``wanted`` one."""
    choices, folder = series_options(path, progress)
    if folder and wanted is not None and (series := folder.named(str(wanted))):
        return series
    if not choices:
        raise InputError(f"{path} holds no image.", f"give files of one of {readable_formats()}")
    if wanted is None:
        if len(choices) > 1:
            raise SeveralSeriesError(path, choices, f"holds {len(choices)} series")
        return choices[0].open()
    wanted = str(wanted).casefold()
    named = [choice for choice in choices if choice.name.casefold() == wanted]
    if not named and not wanted.isdigit():
        named = [choice for choice in choices if wanted in f"{choice.name} {choice.summary}".casefold()]
    if len(named) != 1:
        listing = SeveralSeriesError(path, choices, f"has no single series called {wanted}. It holds")
        raise InputError(listing.cause, *listing.remedies)  # The user has chosen, so nobody should ask them again.
    return named[0].open()


def files_below(path: Path) -> list[Path]:
    """Every visible file below ``path``, with numbers in names sorted by value. A zip or a DICOMDIR is a folder."""
    if image_format(path) == "zip":
        return files_below(unzipped(path))
    if path.is_file() and path.stem.upper() == "DICOMDIR":
        return listed_in(path, files_below(path.parent))
    if path.is_file():
        return [path]
    found: list[Path] = []
    visited = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        visited.add(os.path.realpath(folder))
        folders[:] = [x for x in folders if x[0] != "." and os.path.realpath(Path(folder, x)) not in visited]
        found += (Path(folder, name) for name in names if name[0] != ".")
        check_limit(path, len(found), MAX_FILES, "or more files")
    return sorted(filter(Path.is_file, found), key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _file_choices(path: Path, root: Path, files: list[Path], progress: Progress) -> list[SeriesOption]:
    """Files of one folder whose names differ only in numbers make one series, if their images fit together."""
    groups: dict[tuple, dict[Path, LazySeries]] = defaultdict(dict)
    for index, file in enumerate(files):
        progress("Reading headers", index / len(files))
        if file.name.lower().endswith(".seg.nrrd"):
            continue
        try:
            series = open_file(file).series()
        except FieldError:
            continue
        grid = series.grids[0]
        pattern = re.sub(r"\d+([-_ ]?(sag|cor|ax|tra)[a-z]*)?", "", file.name.lower())
        groups[file.parent, pattern, (grid.is_slice and not series.source.missing) or grid.size][file] = series
    choices = []
    for group in groups.values():
        for members in [list(group)] if _belong_together(list(group.values())) else [[file] for file in group]:
            parts = [group[file] for file in members]
            size = "×".join(map(str, parts[0].grids[0].size))
            summary = f"{sum(map(len, parts))} × {size}" + (f", in {len(members)} files" if members[1:] else "")
            name = members[0].relative_to(root).as_posix()
            choices.append(SeriesOption(name, summary, partial(_joined, path, parts)))
    return choices


def _belong_together(parts: list[LazySeries]) -> bool:
    first = parts[0].grids[0]
    if len({series.source.patient for series in parts}) > 1:
        return False
    if all(series.order is not None for series in parts):
        return True
    if all(len(series) == 1 for series in parts):
        return first.is_slice or all(series.grids[0].matches(first) for series in parts)
    # Sequences belong together as the slices of one stack: alike, and set apart only along their normal.
    depths = [float((series.grids[0].origin - first.origin) @ first.normal) for series in parts]
    moved = (Grid.build(first.size, first.spacing, first.origin + d * first.normal, first.direction) for d in depths)
    aligned = all(series.grids[0].matches(grid) for series, grid in zip(parts, moved, strict=True))
    return first.is_slice and aligned and len(set(np.round(depths, 1))) == len(parts)


def _joined(path: Path, parts: list[LazySeries]) -> LazySeries:
    if len(parts) == 1:
        return parts[0]
    shared: dict[tuple, Grid] = {}
    grids = [shared.setdefault((g.size, g.affine.tobytes()), g) for series in parts for g in series.grids]
    check_limit(path, len(grids), MAX_IMAGES, "images")
    check_pixels(path, [sum(int(np.prod(grid.size)) for grid in grids)], 2)

    def load(progress: Progress) -> Iterator[np.ndarray]:
        for index, series in enumerate(parts):
            progress(READING, index / len(parts))
            yield from series.load(silent)

    def gathered(name: str) -> np.ndarray | None:
        values = [getattr(series, name) for series in parts]
        return None if any(part is None for part in values) else np.concatenate(values)

    missing = frozenset().union(*(series.source.missing for series in parts))
    source = replace(parts[0].source, name=str(path), missing=missing)
    times, order = gathered("times_s"), gathered("order")
    if times is not None and len(set(zip(grids, times, strict=True))) < len(grids):
        times = None
    whole = LazySeries(grids, load, source, times, gathered("phases_percent"))
    if order is not None and not np.array_equal(np.sort(order), np.arange(len(order))):
        raise damaged(path, "some of its files are missing, or come from another series")
    key = times if order is None else order
    return whole if key is None else whole.taken(np.argsort(key, kind="stable"))
