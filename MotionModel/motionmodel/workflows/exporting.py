"""``export``: images and DVFs made from a tracked result."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, give, run
from motionmodel.forecasting.horizons import with_horizons
from motionmodel.imaging import Grid, Roi, Series, Volume
from motionmodel.io.annotations import write_rois
from motionmodel.io.atomic import atomic_folder
from motionmodel.io.exchange import TRACKRAD_OUTPUT, write_slicertrack_transforms, write_trackrad_labels
from motionmodel.io.images import write_field, write_series, write_volume
from motionmodel.io.limits import check_pixels
from motionmodel.io.results import read_result
from motionmodel.io.tables import write_table
from motionmodel.motion import MotionState, TrackedMotion
from motionmodel.progress import Progress, silent

_DEFORMING_MM = 8.0


def _volume(result: TrackedMotion, state: MotionState, stem: str) -> None:
    predicted, dtype = result.model.volume(state), result.model.reference.data.dtype
    data = predicted.data.round().astype(dtype) if dtype.kind in "iu" else predicted.data
    write_volume(f"{stem}-synthetic.nrrd", Volume(data, predicted.grid, predicted.source))


def _fields(result: TrackedMotion, state: MotionState, stem: str) -> None:
    backward = result.model.field(state)
    write_field(f"{stem}-to-reference.nrrd", backward)
    write_field(f"{stem}-from-reference.nrrd", backward.inverse(result.model.basis.grid))


def _masks(result: TrackedMotion, state: MotionState, stem: str) -> None:
    write_rois(f"{stem}-masks.seg.nrrd", [result.model.move_roi(state, roi) for roi in result.rois])


def _uncertainty(result: TrackedMotion, state: MotionState, stem: str) -> None:
    write_volume(f"{stem}-radius95.nrrd", result.model.uncertainty(state))


def _jacobian(result: TrackedMotion, state: MotionState, stem: str) -> None:
    write_volume(f"{stem}-jacobian.nrrd", result.model.jacobian(state))


KINDS: dict[str, Callable[[TrackedMotion, MotionState, str], None]] = {
    "volumes": _volume,
    "fields": _fields,
    "masks": _masks,
    "uncertainty": _uncertainty,
    "jacobian": _jacobian,
}


def _only_roi(result: TrackedMotion, kind: str) -> Roi:
    if len(result.rois) != 1:
        raise InputError(f"{kind} needs one region, and the result has {len(result.rois)}.", run("track", "follow one"))
    return result.rois[0]


def _labels(result: TrackedMotion, horizon_ms: float, grid: Grid) -> Iterator[Volume]:
    """For each frame, the regions numbered from 1. Where they overlap, the smaller shows."""
    points = grid.points()
    sizes = [np.count_nonzero(roi.mask.data) * roi.mask.grid.spacing.prod() for roi in result.rois]
    for frame in range(len(result)):
        labels = np.zeros(grid.shape, np.min_scalar_type(len(sizes)))
        for number in np.argsort(sizes)[::-1]:
            mask = result.model.move_roi(result.state(frame, horizon_ms), result.rois[number]).mask
            labels[mask.sample(points) >= 0.5] = number + 1
        yield Volume(labels, grid)


def _trackrad(result: TrackedMotion, horizon_ms: float, folder: Path) -> None:
    _only_roi(result, "trackrad")
    if len(result.planes) != 1:
        raise InputError("trackrad labels are for a cine of one plane. Export masks instead.")
    write_trackrad_labels(folder / TRACKRAD_OUTPUT, list(_labels(result, horizon_ms, result.planes[0])))


def _mask_sequence(result: TrackedMotion, horizon_ms: float, folder: Path) -> None:
    """Flat regions go on the cine's pixels, and solid ones on the reference's voxels around all that they visit."""
    masks = [roi.cropped().mask for roi in result.rois]
    if all(mask.grid.is_slice for mask in masks) or not result.model.is_3d:
        if len(result.planes) != 1:
            raise InputError(
                "A sequence has one grid, and these regions lie in several planes.", "export masks instead"
            )
        grid = result.planes[0]
    else:
        centres = result.trajectories(horizon_ms).positions[:, -len(masks) :] - [roi.centroid for roi in result.rois]
        ends = np.array([centres.min(axis=0) - _DEFORMING_MM, centres.max(axis=0) + _DEFORMING_MM])
        corners = np.concatenate([mask.grid.corners + end[n] for n, mask in enumerate(masks) for end in ends])
        voxels = result.model.reference.grid
        index = voxels.to_index(Grid.around(corners, 10.0).corners).round()
        grid = voxels.cropped(index.min(axis=0), np.ptp(index, axis=0) + 1)
    check_pixels("The sequence of masks", (*grid.size, len(result)), 1)
    write_series(folder / "masks.seq.nrrd", Series(list(_labels(result, horizon_ms, grid)), result.states.times_s))
    write_table(folder / "mask-labels.csv", ("value", "name"), enumerate((roi.name for roi in result.rois), 1))


def _slicertrack(result: TrackedMotion, horizon_ms: float, folder: Path) -> None:
    drawn = _only_roi(result, "slicertrack").centroid
    write_slicertrack_transforms(folder / "Transforms.csv", result.trajectories(horizon_ms).positions[:, -1] - drawn)


WHOLE_CINE_KINDS: dict[str, Callable[[TrackedMotion, float, Path], None]] = {
    "mask-sequence": _mask_sequence,
    "trackrad": _trackrad,
    "slicertrack": _slicertrack,
}
"""These always hold every frame."""


def choose_frames(result: TrackedMotion, text: str | None) -> list[int]:
    """Frames from ``all`` or a list such as ``0,12,40-50``. By default, the trusted extremes of exhale and inhale."""
    if text is None:
        usable = np.flatnonzero(result.states.ok | ~result.states.ok.any())
        depths = result.depths()[usable]
        return sorted({int(usable[depths.argmin()]), int(usable[depths.argmax()])})
    if text.strip().lower() == "all":
        return list(range(len(result)))
    frames: set[int] = set()
    for part in re.split(r"[,;\s]+", re.sub(r"\s*[-–]\s*", "-", text.strip(" ,;"))):
        span = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
        if not span or not int(span[1]) <= int(span[2] or span[1]) < len(result):
            raise InputError(
                f"{part!r} is not among the frames.",
                give("frames", f"`all`, or frames from 0 to {len(result) - 1}, as 0,4,7-9,"),
            )
        frames.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return sorted(frames)


@dataclass(frozen=True)
class ExportRequest:
    """``result`` is the folder that ``track`` wrote, and ``out`` the folder to write.

    Attributes:
        frames: As ``choose_frames`` takes them.
        kinds: Of ``KINDS`` and ``WHOLE_CINE_KINDS``. By default, all ``KINDS`` that the result has, and
            for a TrackRAD case its labels too.
    """

    result: Path
    out: Path
    frames: str | None = None
    kinds: tuple[str, ...] = ()
    horizon_ms: float = 0.0
    overwrite: bool = False


@dataclass(frozen=True)
class ExportResult:
    """The ``frames`` and ``kinds`` that were written, and which of the motion is measured and which assumed."""

    frames: tuple[int, ...]
    untrusted_frames: int
    kinds: tuple[str, ...]
    statement: str


def export(request: ExportRequest, progress: Progress = silent) -> ExportResult:
    """Write the files of each frame, and a table of the frames."""
    result, kinds, horizon_ms = read_result(request.result), request.kinds, request.horizon_ms
    if horizon_ms not in result.states.horizons_ms:
        result = with_horizons(result, [horizon_ms])
    frames = choose_frames(result, "all" if kinds and set(kinds) <= WHOLE_CINE_KINDS.keys() else request.frames)
    for kind in kinds:
        if kind not in KINDS | WHOLE_CINE_KINDS:
            raise InputError(
                f"There is nothing called {kind!r} to export. Choose from {', '.join(KINDS | WHOLE_CINE_KINDS)}."
            )
    if {"masks", "mask-sequence"} & set(kinds) and not result.rois:
        raise InputError("The result has no region to export as masks.", run("track", "follow one"))
    challenge = ["trackrad"] * (result.provenance.is_trackrad and len(result.rois) == 1)
    kinds = kinds or (*(kind for kind in KINDS if result.rois or kind != "masks"), *challenge)
    with atomic_folder(request.out, [request.result], ["exported.csv"], request.overwrite) as folder:
        for kind in WHOLE_CINE_KINDS.keys() & kinds:
            WHOLE_CINE_KINDS[kind](result, horizon_ms, folder)
        rows = []
        for done, frame in enumerate(frames):
            progress("Exporting", done / len(frames))
            state = result.state(frame, horizon_ms)
            for kind in KINDS.keys() & kinds:
                KINDS[kind](result, state, str(folder / f"frame{frame:05}"))
            rows.append((frame, round(state.time_s, 6), horizon_ms, int(state.ok), result.statement))
        write_table(folder / "exported.csv", ("frame", "time_s", "horizon_ms", "ok", "measured_and_assumed"), rows)
    return ExportResult(tuple(frames), int((~result.states.ok[frames]).sum()), kinds, result.statement)
