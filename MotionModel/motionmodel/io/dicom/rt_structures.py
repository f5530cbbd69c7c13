"""Reading the contours of an RTSTRUCT as masks, and its points."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Roi, Volume
from motionmodel.io.dicom.drawings import (
    SAME_PLANE_MM,
    Drawn,
    Instance,
    Piece,
    by_time,
    image_of,
    instance_in,
)
from motionmodel.io.dicom.frames import parsing_dicom, read_header, source_of, text
from motionmodel.io.limits import MAX_IMAGE_VOXELS, MAX_ROIS, check_limit, damaged

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_NOT_ANATOMY = ("EXTERNAL", "SUPPORT", "FIXATION", "BOLUS")
_FLAT_MM = 0.3
_PIXELS_ACROSS = (60, 256)
_PIXEL_MM = 1.0
_LARGEST_MM = 3000.0

_Contours = list[np.ndarray]


def read_structures(path: Path) -> list[Drawn]:
    """Each structure that has closed contours, at each time, on a grid of its own. A contour inside another is a hole.

    The body outline, the couch and the like are passed over, unless the file has nothing else.
    """
    dataset = read_header(path)
    with parsing_dicom(path):
        listed = _listed(path, dataset)
        pieces = {int(item.ReferencedROINumber): _pieces(item) for item in dataset.ROIContourSequence}
        pieces = {number: own for number, own in pieces.items() if own}
        fullest, drawn = max(pieces.values(), key=len, default=[]), []
        for number in _unless(dataset, _NOT_ANATOMY, pieces):
            name = _name(listed, number)
            source = source_of(path, dataset, text(listed[number], "ReferencedFrameOfReferenceUID"))
            for own in by_time(path, name, pieces[number]):
                parallel = [piece.content for piece in fullest if piece.normal @ own[0].normal > 0.95]
                data, grid = _mask(path, name, [piece.content for piece in own], parallel)
                drawn.append(Drawn(number, Roi(name, Volume(data, grid, source)), image_of(own)))
        return drawn


def read_points(path: Path) -> list[tuple[str, np.ndarray, Instance | None]]:
    """The name, position and image of each POINT contour. An isocentre is passed over, unless there is no other."""
    dataset = read_header(path)
    if (modality := text(dataset, "Modality")) != "RTSTRUCT":
        raise InputError(f"{path} is DICOM {modality}, which holds no landmarks.", "give an RTSTRUCT with points")
    with parsing_dicom(path):
        listed = _listed(path, dataset)
        points = {int(item.ReferencedROINumber): _contours(item, ("POINT",)) for item in dataset.ROIContourSequence}
        wanted = _unless(dataset, ("ISOCENTER",), [number for number, own in points.items() if own])
        return [(_name(listed, n), point, image) for n in wanted for contour, image in points[n] for point in contour]


def _listed(path: Path, dataset: Dataset) -> dict[int, Dataset]:
    check_limit(path, len(dataset.StructureSetROISequence), MAX_ROIS, "structures")
    return {int(item.ROINumber): item for item in dataset.StructureSetROISequence}


def _name(listed: dict[int, Dataset], number: int) -> str:
    return str(listed[number].get("ROIName") or f"structure-{number}")


def _unless(dataset: Dataset, types: Collection[str], numbers: Collection[int]) -> list[int]:
    observations = dataset.get("RTROIObservationsSequence", ())
    others = {int(item.ReferencedROINumber) for item in observations if text(item, "RTROIInterpretedType") in types}
    return [number for number in numbers if number not in others] or list(numbers)


def _contours(item: Dataset, types: Collection[str]) -> list[tuple[np.ndarray, Instance | None]]:
    found = []
    for each in item.get("ContourSequence") or ():
        if text(each, "ContourGeometricType") in types:
            contour = np.array(text(each, "ContourData").split("\\"), float).reshape(-1, 3)
            if not np.abs(contour).max() < _LARGEST_MM:
                raise ValueError("a contour has no valid position")
            found.append((contour, instance_in(each.get("ContourImageSequence"))))
    return found


def _pieces(item: Dataset) -> list[Piece]:
    """Depths are along the normal of the largest parallel contour, since a small one's own is too rough."""
    contours = [(each, image, _area(each)) for each, image in _contours(item, _CLOSED)]
    contours = [entry for entry in contours if np.linalg.norm(entry[2]) > 1e-6]
    normals: list[np.ndarray] = []
    for contour, _, _ in sorted(contours, key=lambda entry: -np.linalg.norm(entry[2])):
        if all(np.ptp(contour @ normal) > _FLAT_MM for normal in normals):
            normals.append(_axes([contour])[:, 2])
    pieces = []
    for contour, image, _ in contours:
        normal = next((normal for normal in normals if np.ptp(contour @ normal) <= _FLAT_MM), normals[0])
        pieces.append(Piece(contour, normal, float(np.mean(contour @ normal)), image))
    return pieces


def _area(contour: np.ndarray) -> np.ndarray:
    centred = contour - contour.mean(axis=0)
    return np.cross(centred, np.roll(centred, -1, axis=0)).sum(axis=0) / 2


def _axes(contours: _Contours) -> np.ndarray:
    """Two directions in the contours' plane and its normal, as columns."""
    normal = max(map(_area, contours), key=np.linalg.norm)
    normal = normal / np.copysign(np.linalg.norm(normal), normal[np.abs(normal).argmax()])
    across = np.eye(3)[np.abs(normal).round(3).argmin()]
    across = across - (across @ normal) * normal
    across /= np.linalg.norm(across)
    return np.column_stack([across, np.cross(normal, across), normal])


def _planes(contours: _Contours, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct depths of contours, and which of them each lies at."""
    depths = np.array([(contour @ normal).mean() for contour in contours])
    ordered = np.sort(depths)
    planes = ordered[np.append(True, np.diff(ordered) > SAME_PLANE_MM)]
    return planes, planes.searchsorted(depths, "right") - 1


def _slabs(planes: np.ndarray, usual: float) -> tuple[np.ndarray, np.ndarray]:
    """Where the slab of each plane begins and ends. A lone wide gap parts two pieces; a run of them is thick slices."""
    gaps = np.diff(planes)
    around = np.pad(gaps, 1, constant_values=np.inf)
    repeated = np.minimum(np.abs(around[:-2] - gaps), np.abs(around[2:] - gaps)) < SAME_PLANE_MM
    halves = np.where((gaps < 1.6 * usual) | repeated, gaps, usual) / 2
    halves = np.pad(halves, 1, "edge") if len(halves) else np.full(2, usual / 2)
    return planes - halves[:-1], planes + halves[1:]


def _mask(path: Path, name: str, contours: _Contours, fullest: _Contours) -> tuple[np.ndarray, Grid]:
    axes = _axes(contours)
    flat = [contour @ axes for contour in contours]
    if max(np.ptp(contour[:, 2]) for contour in flat) > _FLAT_MM:
        raise InputError(f"{path}: the contours of {name!r} do not lie in parallel planes.", "export it on one series")
    planes, owners = _planes(contours, axes[:, 2])
    gaps = np.diff(planes if len(planes) > 2 else _planes([*fullest, *contours], axes[:, 2])[0])
    lows, highs = _slabs(planes, float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else 1.0)

    corners = np.concatenate(flat)[:, :2]
    span = np.ptp(corners, axis=0)
    pixel = np.clip(_PIXEL_MM, span.max() / _PIXELS_ACROSS[1], span.max() / _PIXELS_ACROSS[0])
    size = np.maximum(np.rint(np.append(span / pixel, (highs[-1] - lows[0]) / (highs - lows).min())), 1).astype(int)
    spacing = np.append(span, highs[-1] - lows[0]) / size
    room = np.array([1, 1, len(gaps) > 0])
    if np.prod(size + 2.0 * room) > MAX_IMAGE_VOXELS:
        raise damaged(path, f"the contours of {name!r} are spaced too unevenly to make a volume")
    origin = np.append(corners.min(axis=0), lows[0]) + (0.5 - room) * spacing
    grid = Grid.build(size + 2 * room, spacing, axes @ origin, axes)

    data, depths = np.zeros(grid.shape, np.uint8), origin[2] + spacing[2] * np.arange(grid.size[2])
    for owner, contour in zip(owners, flat, strict=True):
        levels = slice(*depths.searchsorted((lows[owner], highs[owner])))
        data[levels] ^= _filled((contour[:, :2] - origin[:2]) / spacing[:2], grid.shape[1:])
    return data, grid


def _filled(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels (rows, columns) whose centres lie in a polygon of (column, row) points, by the even-odd rule."""
    start, stop = polygon, np.roll(polygon, -1, axis=0)
    first, last = np.ceil(np.sort([start[:, 1], stop[:, 1]], axis=0)).astype(int)
    edges = np.repeat(np.arange(len(polygon)), last - first)
    rows = first[edges] + np.arange(len(edges)) - np.repeat(np.cumsum(last - first) - (last - first), last - first)
    start, step = start[edges], (stop - start)[edges]
    columns = np.ceil(start[:, 0] + (rows - start[:, 1]) * step[:, 0] / step[:, 1]).astype(int)
    crossings = np.zeros(shape, np.uint8)
    np.bitwise_xor.at(crossings, (rows, columns), 1)
    return np.bitwise_xor.accumulate(crossings, axis=1)
