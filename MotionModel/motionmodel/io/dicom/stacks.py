"""DICOM frames put in order: a cine, a multi-slice acquisition, a volume or a 4D image."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.volume import Source
from motionmodel.io.dicom.clocks import frame_times
from motionmodel.io.dicom.frames import CLOCKS, DicomFile, DicomFrame
from motionmodel.io.dicom.phases import untied
from motionmodel.io.dicom.pixels import read_pixels, rescaled
from motionmodel.io.dicom.planes import slice_grids
from motionmodel.io.dicom.repeats import without_copies, without_overlap
from motionmodel.io.lazy_series import READING, LazySeries, checked_grid, interpolated
from motionmodel.io.limits import check_pixels
from motionmodel.progress import Progress

_Frames = Sequence[DicomFrame]

_SAME_DEPTH_MM = 0.05
_EVEN_SHARE = 0.05
"""Positions are rounded in the files, so a slice this share of a gap from its even place counts as even."""
_WIDEST_GAP_MM = 12.0


def _in_order(frames: _Frames) -> list[DicomFrame]:
    """As they are numbered. The names of their files decide only where nothing else does."""
    return sorted(frames, key=lambda f: (f.time_point or 0, f.file.series_number.zfill(12), f.file.instance))


def assemble(path: Path, frames: _Frames) -> LazySeries:
    """Make one series of frames that belong together."""
    if len({frame.file.patient for frame in frames}) > 1:
        raise InputError(f"{path}: the chosen series are of different patients.", "choose those of one")
    check_pixels(path, [sum(math.prod(frame.file.size) for frame in frames)], frames[0].file.dtype.itemsize)
    distinct = without_copies(_in_order(frames))
    kept = without_overlap(distinct)
    phases = untied([(frame.phase, frame.limb) for frame in kept])
    series = _assembled(
        path, [f if f.phase == new else replace(f, phase=new) for f, new in zip(kept, phases, strict=True)]
    )
    if len(distinct) < len(frames):
        series = series.noted(f"{len(frames) - len(distinct)} images are second copies, and are left out.")
    if len(kept) < len(distinct):
        series = series.noted(f"{len(distinct) - len(kept)} slice(s) were acquired twice. The first of each is used.")
    if (mosaic := frames[0].file.mosaic) and not mosaic.has_normal:
        series = series.noted("The mosaic no longer states the order of its slices. Siemens's usual one is taken.")
    return series


def _assembled(path: Path, frames: _Frames) -> LazySeries:
    first = frames[0].file
    missing = {"spacing" for frame in frames if frame.spacing is None}
    missing |= {"orientation" for f in frames if f.orientation is None or f.position is None or f.in_probe}
    if len({(frame.phase, frame.limb) for frame in frames if frame.limb}) > 1:
        missing.add("durations")  # Amplitude bins do not last equally long.
    source = Source(str(path), first.modality, first.patient, first.frame_of_reference, frozenset(missing))
    grids = slice_grids(frames)
    places = list(dict.fromkeys(grids))
    times, clock = frame_times(frames, grids)
    if frames[0].position is None and len(places) == 1 and len(frames) > 1 and _is_unplaced_volume(frames, times):
        return _unplaced_volume(frames, places[0], source)
    parallel = all(place.size == places[0].size and _same_axes(place, places[0]) for place in places)
    if len(places) > 1 and parallel and (volumes := _split_into_volumes(frames, grids, times)):
        return _volumes(path, frames, grids, volumes, source, None if clock == "ContentTime" else times)
    series = LazySeries(grids, lambda progress: (values[None] for values in _each_slice(frames, progress)), source)
    series = replace(series, instances=[(frame.file.uid, frame.index) for frame in frames])
    phases = [frame.phase for frame in frames]
    if len(places) == 1 and None not in phases and len(set(phases)) == len(phases) > 1:
        return replace(series, phases_percent=np.array(phases)).taken(np.argsort(np.array(phases)))
    if times is None:
        return series
    firsts: dict[tuple, int] = {}
    for index, key in enumerate(zip(grids, times, strict=True)):
        firsts.setdefault(key, index)
    kept = np.array(list(firsts.values()))
    if len(kept) < len(frames):
        series = series.noted(f"{len(frames) - len(kept)} images repeat an earlier time stamp, and are left out.")
    if clock == "ContentTime":
        series = series.noted("Times come from ContentTime, as no acquisition time tells the frames apart.")
    return replace(series, times_s=times).taken(kept[np.argsort(times[kept], kind="stable")])


def volumes_among(frames: _Frames) -> list[list[DicomFrame]]:
    """The frames of each volume in parallel frames of one series; none if they are not volumes."""
    frames = without_overlap(without_copies(_in_order(frames)))
    grids = slice_grids(frames)
    volumes = _split_into_volumes(frames, grids, frame_times(frames, grids)[0]) if len(set(grids)) > 1 else None
    return [[frames[index] for index in volume] for volume in volumes or ()]


def _same_axes(first: Grid, second: Grid) -> bool:
    return bool(np.abs(first.affine[:3, :2] - second.affine[:3, :2]).max() < 1e-3 * first.spacing[0])


def _is_unplaced_volume(frames: _Frames, times: np.ndarray | None) -> bool:
    file = frames[0].file
    return times is None and (file.acquisition_type == "3D" or file.modality in ("CT", "PT"))


def _unplaced_volume(frames: _Frames, place: Grid, source: Source) -> LazySeries:
    """Slices with no positions: their gap is unknown, whatever their thickness."""
    grid = Grid((*place.size[:2], len(frames)), place.affine)
    source = replace(source, missing=source.missing | {"spacing"})
    return LazySeries([grid], lambda progress: [np.stack(list(_each_slice(frames, progress)))], source)


def _split_into_volumes(frames: _Frames, grids: list[Grid], times: np.ndarray | None) -> list[list[int]] | None:
    """The frames of each volume, or None if parallel slices were each acquired in their own time."""
    if len(set(grids)) == len(grids):
        return [list(range(len(frames)))]
    file = frames[0].file
    by_slice, is_ct = file.acquisition_type == "2D", file.modality in ("CT", "PT")
    labellings: list[list] = [[frame.phase for frame in frames]]
    if not by_slice or len({frame.file.series for frame in frames}) > 1:
        labellings.append([frame.file.series for frame in frames])
    if not by_slice:
        labellings += [[None if np.isnan(f.clocks[n]) else f.clocks[n] for f in frames] for n in range(len(CLOCKS))]
        if file.acquisition_type == "3D" or is_ct or times is None:
            labellings += [[frame.time_point for frame in frames], [frame.acquisition or None for frame in frames]]
    orders = [np.arange(len(frames))] if times is None else [np.arange(len(frames)), np.argsort(times, kind="stable")]
    for order in orders[::-1] if file.acquisition_type == "3D" or is_ct else ():
        visits, counts = np.empty(len(frames), int), Counter[Grid]()
        for index in order:
            counts[grids[index]] += 1
            visits[index] = counts[grids[index]]
        # A CT that dwells at each couch position in turn is not sorted yet.
        if not is_ct or np.all(np.diff(visits[order]) >= 0):
            labellings.append(visits.tolist())
    for number, labels in enumerate(labellings):
        volumes: dict[object, list[int]] = defaultdict(list)
        for index, label in enumerate(labels):
            volumes[label].append(index)
        once_each = len(set(zip(labels, grids, strict=True))) == len(frames)
        complete = min(map(len, volumes.values())) > (0 if number == 0 else max(2, 0.8 * len(set(grids))))
        if None not in volumes and once_each and complete:
            return list(volumes.values())
    return None


def _volumes(
    path: Path, frames: _Frames, grids: list[Grid], volumes: list[list[int]], source: Source, times: np.ndarray | None
) -> LazySeries:
    normal = grids[0].normal
    depths = np.array([grid.origin @ normal for grid in grids])
    phases = [frames[volume[0]].phase for volume in volumes]
    phased = len(volumes) > 1 and None not in phases and len(set(phases)) == len(phases)
    moments = None if times is None or phased else _moments(times, volumes)
    order = np.argsort(np.array(phases) if phased else np.arange(len(volumes)) if moments is None else moments)
    volumes = [sorted(volumes[index], key=depths.__getitem__) for index in order]
    grid, levels, notes = _lattice(path, grids, depths, volumes)
    step = levels[1] - levels[0]

    def load(progress: Progress) -> list[np.ndarray]:
        slices = _each_slice([frames[index] for volume in volumes for index in volume], progress)
        return [_evened(np.stack([next(slices) for _ in v]), depths[v], levels, step) for v in volumes]

    return LazySeries(
        [grid] * len(volumes),
        load,
        source,
        None if moments is None else moments[order],
        np.array(phases)[order] if phased else None,
        notes,
    )


def _moments(times: np.ndarray, volumes: list[list[int]]) -> np.ndarray | None:
    """When each volume was acquired. Volumes that overlap in time were sorted from one scan, and have no time."""
    spans = np.array(sorted((times[volume].min(), times[volume].max()) for volume in volumes))
    if len(volumes) == 1 or np.any(spans[1:, 0] <= spans[:-1, 1]):
        return None
    return np.array([times[volume].mean() for volume in volumes])


def _lattice(
    path: Path, grids: list[Grid], depths: np.ndarray, volumes: list[list[int]]
) -> tuple[Grid, np.ndarray, tuple[str, ...]]:
    """An even grid over the depths that every volume covers, the depth of each of its slices, and notes."""
    fullest = max(volumes, key=len)
    low, high = max(depths[volume[0]] for volume in volumes), min(depths[volume[-1]] for volume in volumes)
    gaps = np.concatenate([np.diff(depths[volume]) for volume in volumes])
    if high - low < 0.8 * np.ptp(depths) or gaps.min() < _SAME_DEPTH_MM:
        raise InputError(f"{path}: its slices do not make whole volumes of one region.", "export the series again")
    first, last = grids[fullest[0]], grids[fullest[-1]]
    along = (last.origin - first.origin) / np.ptp(depths[fullest])
    expected = first.origin + np.outer(depths - depths[fullest[0]], along)
    if np.abs(expected - [grid.origin for grid in grids]).max() > 0.25 * first.spacing[:2].min():
        raise InputError(f"{path}: its slices are shifted against each other.", "export one reconstruction at a time")
    usual = float(np.median(gaps))
    if gaps.max() > max(_WIDEST_GAP_MM, 2.1 * usual):
        raise InputError(
            f"{path} has a gap of {gaps.max():.1f} mm among slices {usual:.1f} mm apart, so slices are missing.",
            "export the whole series again",
        )
    fine = max(np.percentile(gaps, 20), usual / 4)
    count = len(fullest) if np.ptp(gaps) < 0.25 * usual and high - low > np.ptp(depths) - usual / 2 else 0
    levels = np.linspace(low, high, count or round((high - low) / fine) + 1)
    affine = first.affine.copy()
    affine[:3, 2], affine[:3, 3] = along * (levels[1] - levels[0]), first.origin + along * (low - depths[fullest[0]])
    grid = checked_grid(path, (*first.size[:2], len(levels)), affine)
    notes = []
    if not all(_is_even(depths[volume], levels, levels[1] - levels[0]) for volume in volumes):
        notes.append(f"Slices are {gaps.min():.3g} to {gaps.max():.3g} mm apart, and are resampled to one even grid.")
    if (tilt := np.degrees(np.arccos(min(1.0, 1 / np.linalg.norm(along))))) > 0.1:
        notes.append(f"The slices are tilted by {tilt:.1f}°, which the grid keeps as a shear.")
    return grid, levels, tuple(notes)


def _is_even(depths: np.ndarray, levels: np.ndarray, step: float) -> bool:
    return len(depths) == len(levels) and bool(np.abs(depths - levels).max() < _EVEN_SHARE * step)


def _evened(slices: np.ndarray, depths: np.ndarray, levels: np.ndarray, step: float) -> np.ndarray:
    return slices if _is_even(depths, levels, step) else interpolated(slices, depths, levels)


def _each_slice(frames: _Frames, progress: Progress) -> Iterator[np.ndarray]:
    """Each frame's values (rows, columns). A file is read once, and let go after its last frame."""
    left = Counter(frame.file for frame in frames)
    held: dict[DicomFile, np.ndarray] = {}
    for index, frame in enumerate(frames):
        progress(READING, index / len(frames))
        if frame.file not in held:
            held[frame.file] = read_pixels(frame.file)
        left[frame.file] -= 1
        yield rescaled((held[frame.file] if left[frame.file] else held.pop(frame.file))[frame.index], frame.rescale)
