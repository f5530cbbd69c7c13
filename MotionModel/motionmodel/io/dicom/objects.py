"""DICOM objects that are not images: segmentations and rigid registrations."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from motionmodel.errors import InputError
from motionmodel.imaging.annotations import Roi
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.volume import Volume, fingerprint
from motionmodel.io.dicom.drawings import Drawn, Instance, Piece, by_time, image_of, instance_in
from motionmodel.io.dicom.frames import Groups, groups_of_frames, numbers, parsing_dicom, read_header, source_of, text
from motionmodel.io.dicom.pixels import decoded
from motionmodel.io.dicom.planes import slice_grid
from motionmodel.io.lazy_series import checked_grid
from motionmodel.io.limits import MAX_IMAGES, MAX_ROIS, check_limit, check_pixels, damaged


def modality(path: Path) -> str:
    return text(read_header(path, "Modality"), "Modality")


def read_segmentation(path: Path) -> list[Drawn]:
    """Each segment of a DICOM SEG at each time, on a grid that spans its frames. A fractional one is cut at a half."""
    if (found := modality(path)) != "SEG":
        raise InputError(f"{path} is DICOM {found}, and not a segmentation.", "give a SEG, RTSTRUCT or label map")
    with parsing_dicom(path):
        dataset = pydicom.dcmread(path, force=True)
        shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
        check_limit(path, shape[0], MAX_IMAGES, "frames")
        check_limit(path, len(dataset.SegmentSequence), MAX_ROIS, "segments")
        check_pixels(path, shape, 1)
        names = {item.SegmentNumber: item.get("SegmentLabel") for item in dataset.SegmentSequence}
        pieces, source, drawn = _pieces(path, dataset, shape), source_of(path, dataset), []
        for number in (number for number in names if number in pieces):
            name = str(names[number] or f"segment-{number}")
            for own in by_time(path, name, pieces[number]):
                grid = own[0].content[0]
                mask = np.zeros(grid.shape, np.uint8)
                for _, level, inside in (piece.content for piece in own):
                    mask[level][inside] = 1
                drawn.append(Drawn(number, Roi(name, Volume(mask, grid, source)), image_of(own)))
        return drawn


def _pieces(path: Path, dataset: Dataset, shape: tuple[int, int, int]) -> dict[int, list[Piece]]:
    """Each segment's frames that are not empty. Their content is a grid, the slice in it, and the marked pixels."""
    facing: dict[tuple, list[tuple[Groups, np.ndarray]]] = defaultdict(list)
    for group, frame in zip(groups_of_frames(dataset, shape[0]), decoded(path, dataset), strict=True):
        orientation = numbers(group("PlaneOrientationSequence"), "ImageOrientationPatient", 6) or (0,) * 6
        facing[next((o for o in facing if np.allclose(o, orientation, atol=0.01)), orientation)].append((group, frame))
    kind, pieces = dataset.get("SegmentationType"), defaultdict(list)
    half = dataset.MaximumFractionalValue / 2 if kind == "FRACTIONAL" else 0.5
    only = _only_source(dataset)
    for frames in facing.values():
        grid, levels = _segmentation_grid(path, [group for group, _ in frames], shape[:0:-1])
        visits = Counter[tuple]()
        for (group, frame), level in zip(frames, levels, strict=True):
            derived = group("DerivationImageSequence")
            image = only if derived is dataset else instance_in(derived.get("SourceImageSequence"))
            time_point = group("FrameContentSequence").get("TemporalPositionIndex")
            if kind == "LABELMAP":
                marked = {int(value): frame == value for value in np.unique(frame[frame > 0])}
            else:
                marked = {group("SegmentIdentificationSequence").ReferencedSegmentNumber: frame >= half}
            for number, inside in marked.items():
                visits[number, level] += 1
                moment = time_point or visits[number, level]
                if inside.any():
                    pieces[number].append(Piece((grid, level, inside), grid.normal, float(level), image, moment))
    return pieces


def _only_source(dataset: Dataset) -> Instance | None:
    """For a SEG whose frames do not each name their image."""
    lists = [item.get("ReferencedInstanceSequence", ()) for item in dataset.get("ReferencedSeriesSequence", ())]
    listed = list(dataset.get("SourceImageSequence") or (image for images in lists for image in images))
    return (
        instance_in(listed)
        if len(listed) == 1 and int(dataset.get("NumberOfFrames") or 1) <= len(dataset.SegmentSequence)
        else None
    )


def _segmentation_grid(path: Path, groups: list[Groups], size: tuple[int, ...]) -> tuple[Grid, np.ndarray]:
    """The grid, and each frame's slice in it. Empty frames may have been left out of the file."""
    measures = groups[0]("PixelMeasuresSequence")
    spacing = numbers(measures, "PixelSpacing", 2)
    orientation = numbers(groups[0]("PlaneOrientationSequence"), "ImageOrientationPatient", 6)
    places = [numbers(group("PlanePositionSequence"), "ImagePositionPatient", 3) for group in groups]
    if spacing is None or orientation is None or None in places:
        raise damaged(path, "it does not say where its frames lie in the patient")
    stated = abs((numbers(measures, "SpacingBetweenSlices", 1) or numbers(measures, "SliceThickness", 1) or (0,))[0])
    plane = slice_grid(path, size, places[0], orientation, spacing[::-1], stated or 1)
    positions = np.array(places)
    depths = positions @ plane.normal
    gaps = np.diff(np.sort(depths))
    if not np.any(gaps > 0.01):
        return plane, np.zeros(len(groups), int)
    # The stated spacing can be stale, so it counts only where some two frames are that far apart, or few remain.
    gaps = gaps[gaps > 0.01]
    fits = stated and len(gaps) < 2 and abs(gaps.min() / stated - round(gaps.min() / stated)) < 0.02
    step = stated if fits else np.median(gaps[gaps < 1.2 * gaps.min()])
    levels = np.rint((depths - depths.min()) / step).astype(int)
    affine = plane.affine.copy()
    affine[:3, 3] = positions[depths.argmin()]
    affine[:3, 2] = (positions[depths.argmax()] - affine[:3, 3]) / max(levels.max(), 1)
    grid = checked_grid(path, (*size, levels.max() + 1), affine)
    if np.abs(grid.to_index(positions) - np.outer(levels, (0, 0, 1))).max() > 0.3:
        raise InputError(f"{path}: its frames do not lie on one even grid.", "export it from Slicer as .seg.nrrd")
    return grid, levels


def read_registration(path: Path, model_frame: str | None, room_frame: str | None) -> np.ndarray:
    """Model to room. Each item's matrix maps its own frame of reference to the registration's (PS3.3 C.20.2)."""
    dataset = read_header(path)
    with parsing_dicom(path):
        if "RegistrationSequence" not in dataset:
            raise InputError(f"{path} is not a rigid DICOM registration.", "give one, or a transform file")
        registered = fingerprint(text(dataset, "FrameOfReferenceUID"))
        matrices = {registered: np.eye(4)}
        for number, item in enumerate(dataset.RegistrationSequence):
            frame, matrix = fingerprint(text(item, "FrameOfReferenceUID")) or f"item {number}", _matrix(item)
            if frame in matrices and not np.allclose(matrix, matrices[frame]):
                frame = f"item {number}"  # Two scans can share a frame of reference, and still need registering.
            if frame != f"item {number}" or not np.allclose(matrix, np.eye(4)):
                matrices[frame] = matrix
        if model_frame == room_frame:
            model_frame = room_frame = None
        if model_frame and model_frame not in matrices and room_frame not in matrices:
            raise InputError(f"{path} registers other scans than the model's.", "give the registration for this model")
        if model_frame not in matrices or model_frame is None:
            others = [frame for frame in matrices if frame != room_frame]
            model_frame = registered if registered in others or len(others) != 1 else others[0]
        rooms = [room_frame] if room_frame and room_frame in matrices else [f for f in matrices if f != model_frame]
        if len(rooms) > 1:
            raise InputError(f"{path} registers {len(matrices)} scans.", "export only the registration of today's")
        return np.linalg.inv(matrices[rooms[0] if rooms else model_frame]) @ matrices[model_frame]


def _matrix(item: Dataset) -> np.ndarray:
    matrix = np.eye(4)
    for step in item.MatrixRegistrationSequence[0].MatrixSequence:
        matrix = np.array(step.FrameOfReferenceTransformationMatrix, float).reshape(4, 4) @ matrix
    return matrix
