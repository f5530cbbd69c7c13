"""Sorting a multi-slice acquisition into a 4D image, from files to files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from motionmodel import reconstruction
from motionmodel.errors import InputError, omit
from motionmodel.io.atomic import Inputs, atomic_file
from motionmodel.io.csv_reader import read_table, words
from motionmodel.io.folders import SeveralSeriesError
from motionmodel.io.images import NO_OVERRIDES, Overrides, open_series, require_geometry, write_series
from motionmodel.io.lazy_series import LazySeries
from motionmodel.io.limits import existing
from motionmodel.io.tables import write_table
from motionmodel.progress import Progress, silent
from motionmodel.reconstruction.breathing import Breathing, Exhales, find_breathing
from motionmodel.reconstruction.methods import DEFAULT_METHOD, Reconstruction, sorter_named
from motionmodel.reconstruction.slab import FEWEST_FRAMES, slab_of
from motionmodel.reconstruction.sorting import Volumes


@dataclass(frozen=True)
class ReconstructRequest:
    """``slices`` to sort into the sequence ``out``.

    Attributes:
        by: ``phase``, ``amplitude`` or ``continuous``; by default, what is usual for the ``method``.
        bins: How many volumes; 10 by default.
        order: A table to write, of which frame each slice is.
        signal: A table to write, of the breathing signal and its end-exhales.
        quality: A JSON file to write, of the quality metrics.
        exhales: A table of corrected end-exhales, such as an edited ``signal``.
    """

    slices: Path
    out: Path
    method: str = DEFAULT_METHOD
    by: str | None = None
    bins: int | None = None
    order: Path | None = None
    signal: Path | None = None
    quality: Path | None = None
    exhales: Path | None = None
    overrides: Overrides = NO_OVERRIDES
    overwrite: bool = False


@dataclass(frozen=True)
class ReconstructResult:
    """The quality factor of each volume, a ``summary`` in sentences, and ``notes`` of what reading mended."""

    quality_factors: tuple[float, ...]
    positions: int
    synthetic_slices: int
    summary: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Outputs:
    """Where the 4D image goes, and each of the other outputs that is wanted."""

    image: Path
    order: Path | None = None
    signal: Path | None = None
    quality: Path | None = None

    def __post_init__(self) -> None:
        if not self.image.name.lower().endswith(".nrrd"):
            raise InputError(f"{self.image} is not the name of a sequence.", "end it in .seq.nrrd")
        paths = [path.resolve() for path in vars(self).values() if path is not None]
        if repeated := [path for path in paths if paths.count(path) > 1]:
            raise InputError(f"{repeated[0]} is named for two outputs.", "give each its own file")

    def staged(self, exits: ExitStack, inputs: Inputs = (), overwrite: bool = False) -> Outputs:
        """Temporary files, which take the place of these if ``exits`` closes without an error."""
        kinds = {name: f"reconstruct {name}" for name in vars(self)} | {"image": "reconstruct"}
        files = {name: atomic_file(path, inputs, overwrite, kinds[name]) for name, path in vars(self).items() if path}
        return Outputs(**{name: exits.enter_context(file) for name, file in files.items()})


def reconstruct(request: ReconstructRequest, progress: Progress = silent) -> ReconstructResult:
    """Read, sort and write. Either every output is written, or none."""
    from threadpoolctl import threadpool_limits

    method = request.method.lower()
    usual_kind = sorter_named(method).usual_kind
    volumes = Volumes((request.by or usual_kind).lower(), Volumes.count if request.bins is None else request.bins)
    if volumes.kind == "continuous" and request.bins is not None:
        raise InputError("A continuous 4D image has no bins.", omit("bins"))
    outputs = Outputs(request.out, request.order, request.signal, request.quality)
    marks = None if request.exhales is None else read_exhales(request.exhales)
    # The matrices are small, and threads only get in each other's way.
    with ExitStack() as exits, threadpool_limits(1):
        staged = outputs.staged(exits, (request.slices, request.exhales), request.overwrite)
        headers = open_slices(request.slices, request.overrides, progress)
        require_geometry(headers.outline())
        slab_of(headers.outline())
        breathing = find_breathing(headers.read(progress), marks, progress)
        result = reconstruction.reconstruct(breathing, method, volumes, progress)
        progress("Writing", 0.0)
        write_outputs(staged, result)
    factors, synthetic = tuple(result.quality.factors.tolist()), result.sorting.synthetic
    return ReconstructResult(factors, synthetic.shape[1], int(synthetic.sum()), tuple(result.summary), headers.notes)


def open_slices(path: Path, overrides: Overrides = NO_OVERRIDES, progress: Progress = silent) -> LazySeries:
    """As ``open_series``, but of several series in a folder it takes those that make one multi-slice acquisition."""
    try:
        return open_series(path, overrides, progress)
    except SeveralSeriesError as several:
        filmed = {}
        for choice in several.choices:
            with suppress(InputError):
                if len(outline := choice.open().outline()) >= FEWEST_FRAMES and outline.grids[0].is_slice:
                    filmed[choice.name] = outline
        with suppress(InputError):
            joined = open_series(path, replace(overrides, series=",".join(filmed) or None), progress)
            slab = slab_of(joined.outline())
            # A repeated scan, or a cine from later on, must not pass for part of the acquisition.
            apart = sum(len(outline.positions) for outline in filmed.values()) == len(filmed) == len(slab.positions)
            if len(filmed) == 1 or apart or slab.navigator is not None:
                return joined
        raise


def read_exhales(path: Path) -> Exhales:
    """End-exhales from columns ``position`` and ``frame``. With ``end_exhale``, only rows where that is 1 count."""
    table = read_table(existing(path))
    names = [" ".join(words(name)) for name in table.names or ()]
    if not {"position", "frame"} <= set(names):
        raise InputError(f"{path} lacks the columns position and frame.", "give a row for each end-exhale, under those")
    if "end exhale" in map(" ".join, map(words, table.empty_names)):
        raise InputError(f"{path} marks no end-exhale: that column is empty.", "put 1 in the row of each")
    wanted = [name for name in ("position", "frame", "end exhale") if name in names]
    columns = np.array([table.numbers(names.index(name)) for name in wanted])
    columns[2:] = np.nan_to_num(columns[2:])
    if len(wrong := np.flatnonzero(~np.all(columns % 1 == 0, axis=0))):
        raise table.error(wrong[0], "a value is not a whole number", f"give whole numbers for {', '.join(wanted)}")
    exhales: dict[int, list[int]] = {}
    for position, frame, *marked in columns.T.tolist():
        exhales.setdefault(int(position), []).extend([int(frame)] * all(marked))
    return exhales


def write_outputs(outputs: Outputs, result: Reconstruction) -> None:
    write_series(outputs.image, result.image, content="reconstruction")
    if outputs.order:
        write_table(outputs.order, ("volume", "position", "frame", "synthetic"), _order(result))
    if outputs.signal:
        header = ("position", "frame", "time_s", "depth_mm", "phase_percent", "end_exhale", "trusted")
        write_table(outputs.signal, header, _signal(result.breathing))
    if outputs.quality:
        figures = {field.name: getattr(result.quality, field.name) for field in fields(result.quality)}
        report = {name: None if value is None else np.round(value, 4).tolist() for name, value in figures.items()}
        report |= {
            "positions": np.array(result.position_numbers)[result.breathing.clear].tolist(),
            "synthetic_slices": result.sorting.synthetic.sum(axis=1).tolist(),
            "period_s": round(result.breathing.period_s, 3),
            "notes": list(result.breathing.slab.notes),
        }
        outputs.quality.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")


def _order(result: Reconstruction) -> Iterator[tuple[int, ...]]:
    sorting, numbers = result.sorting, result.position_numbers
    for volume, (frames, synthetic) in enumerate(zip(sorting.frames.tolist(), sorting.synthetic, strict=True)):
        for place in np.argsort(numbers):
            yield volume, numbers[place], frames[place], int(synthetic[place])


def _signal(breathing: Breathing) -> Iterator[tuple[float, ...]]:
    depths, phases = breathing.depths_mm.round(3), (100 * breathing.phases).round(1)
    columns = (depths, phases, breathing.exhales.astype(int), breathing.trusted.astype(int))
    for position, span in sorted(zip(breathing.slab.watched, breathing.spans, strict=True), key=lambda x: x[0].number):
        rows = zip(position.times_s.round(6).tolist(), *(column[span].tolist() for column in columns), strict=True)
        yield from ((position.number, frame, *row) for frame, row in enumerate(rows))
