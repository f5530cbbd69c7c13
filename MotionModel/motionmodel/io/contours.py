"""DICOM contours and points, each with the frame of a cine that its file names."""

from collections.abc import Mapping
from pathlib import Path

from motionmodel.imaging import Landmarks, Roi
from motionmodel.io.annotations import read_drawn, read_landmarks
from motionmodel.io.dicom.drawings import Instance
from motionmodel.io.dicom.rt_structures import read_points
from motionmodel.io.image_files import image_format
from motionmodel.io.images import NO_OVERRIDES, Overrides, open_series


def _frame_numbers(cine: Path | str, overrides: Overrides) -> Mapping[Instance, int]:
    """An anonymiser can give every image one UID, which then names none."""
    instances = open_series(cine, overrides).instances if Path(cine).exists() else ()
    frames = {instance: frame for frame, instance in enumerate(instances)}
    return frames if len(frames) == len(instances) else {}


def contours_by_frame(path: Path | str, cine: Path | str, overrides: Overrides = NO_OVERRIDES) -> dict[int, list[Roi]]:
    """The regions of a SEG or an RTSTRUCT on each frame of ``cine`` that it names, earliest first.

    It is empty for any other file, and for one that names no frame of this cine.
    """
    drawn = [each for each in read_drawn(Path(path)) if each.image] if image_format(Path(path)) == "dicom" else []
    frames = _frame_numbers(cine, overrides) if drawn else {}
    found: dict[int, list[Roi]] = {}
    for each in drawn:
        if each.image and each.image in frames:
            found.setdefault(frames[each.image], []).append(each.roi)
    return dict(sorted(found.items()))


def points_by_frame(path: Path, cine: Path | str, overrides: Overrides = NO_OVERRIDES) -> dict[int, Landmarks]:
    """As ``contours_by_frame``, for the points of an RTSTRUCT. Points that name no frame are left out."""
    images = [image for _, _, image in read_points(path)] if image_format(path) == "dicom" else []
    frames = _frame_numbers(cine, overrides) if any(images) else {}
    numbers = [frames.get(image) if image else None for image in images]
    found, points = {}, read_landmarks(path)
    for frame in sorted({number for number in numbers if number is not None}):
        own = [n for n, number in enumerate(numbers) if number == frame]
        found[frame] = Landmarks(tuple(points.labels[n] for n in own), points.points[own])
    return found
