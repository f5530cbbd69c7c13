"""The DICOM images that radiotherapy objects refer to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from motionmodel.errors import InputError, Remedy
from motionmodel.imaging import Grid, Source, Volume
from motionmodel.io.dicom.frames import DicomFrame, parsing_dicom, read_frames, read_header, text
from motionmodel.io.dicom.planes import slice_grids
from motionmodel.io.dicom.stacks import assemble, volumes_among
from motionmodel.io.folders import files_below
from motionmodel.io.image_files import image_format
from motionmodel.io.limits import existing

_SAME_IMAGE = 0.95
_COMPARED_VOXELS = 50_000
_MOST_NEIGHBOURS = 10_000


def check_same_space(given: Source, reference: Source, remedy: Remedy | str = "give one that was made on them") -> None:
    """Refuse an object that is of another patient, or whose coordinates are those of another scan."""
    for what, own, wanted in (
        ("another patient", given.patient, reference.patient),
        ("another frame of reference", given.frame_of_reference, reference.frame_of_reference),
    ):
        if own and wanted and own != wanted:
            raise InputError(f"{given.name} belongs to {what} than the model's images.", remedy)


@dataclass(frozen=True, eq=False)
class DicomVolume:
    """The frames of one 3D image."""

    path: Path
    frames: Sequence[DicomFrame]

    @cached_property
    def header(self) -> Dataset:
        return read_header(self.frames[0].file.path)

    @property
    def series_uid(self) -> str:
        return self.frames[0].file.series[0]

    @property
    def planes(self) -> list[Grid]:
        return slice_grids(self.frames)

    def read(self) -> Volume:
        return assemble(self.path, self.frames).read().images[0]

    def reference_to(self, frame: DicomFrame, with_frame_number: bool = True) -> Dataset:
        """An item that names one of its images."""
        item = Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = self.header.SOPClassUID, frame.file.uid
        if with_frame_number and frame.file.shape[0] > 1:
            item.ReferencedFrameNumber = frame.index + 1
        return item


def _volumes(path: Path, files: Iterable[Path]) -> list[DicomVolume]:
    groups: dict[tuple, list[DicomFrame]] = defaultdict(list)
    for frame in (frame for file in files for frame in read_frames(file) if frame.position):
        facing = tuple(np.round(frame.orientation or (), 2))
        groups[frame.file.series, frame.phase, frame.limb, frame.time_point, facing].append(frame)
    return [DicomVolume(path, volume) for group in groups.values() for volume in volumes_among(group)]


def find_volumes(path: Path, images: Sequence[Volume]) -> list[DicomVolume | None]:
    """For each of ``images``, the most alike of the DICOM volumes in ``path``; None if none shows it in its place."""
    volumes = _volumes(path, (file for file in files_below(existing(path)) if image_format(file) == "dicom"))
    if not volumes:
        raise InputError(f"{path} holds no DICOM volume.", "give the folder of the series that the model was fitted to")
    grid = images[0].grid
    points = grid.to_world(np.random.default_rng(0).integers(grid.size, size=(_COMPARED_VOXELS, 3)))
    wanted, likeness = [image.sample(points) for image in images], np.zeros((len(images), len(volumes)))
    for column, volume in enumerate(volumes):
        if np.ptp(values := volume.read().sample(points)):
            likeness[:, column] = np.corrcoef([values, *wanted])[0, 1:]
    return [volumes[row.argmax()] if row.max() > _SAME_IMAGE else None for row in likeness]


def _has(file: Path, keyword: str, uids: set[str]) -> bool:
    try:
        return image_format(file) == "dicom" and text(read_header(file, keyword), keyword) in uids
    except (InputError, OSError):
        return False  # A broken file that merely lies nearby is not the user's input.


def neighbours_with(path: Path, keyword: str, uids: set[str], first: Iterable[Path] = ()) -> list[Path]:
    """The DICOM files whose ``keyword`` is one of ``uids``, from the first place that has any.

    The places are ``first``, the folder of ``path``, and then the folders in it and beside it, two levels deep.
    """
    folder = path.resolve().parent
    deeper = (home.glob(pattern) for pattern in ("*/*", "*/*/*") for home in (folder, folder.parent))
    for files in (first, folder.glob("*"), *deeper) if uids else ():
        found, seen = [], 0
        for _, together in groupby(files, lambda file: file.parent):
            matches = [(file, _has(file, keyword, uids)) for file in together]
            found += [file for file, is_match in matches if is_match]
            if (seen := seen + len(matches)) > _MOST_NEIGHBOURS:
                break
        if found:
            return sorted(found)
    return []


def referenced_volume(path: Path, also_in: Sequence[Path] = ()) -> Volume | None:
    """The image that an RTSTRUCT or a SEG was drawn on, if it lies near the file or below any of ``also_in``."""
    if image_format(existing(path)) != "dicom":
        return None
    dataset = read_header(path)
    with parsing_dicom(path):
        series = [
            *dataset.get("ReferencedSeriesSequence", ()),
            *(
                item
                for space in dataset.get("ReferencedFrameOfReferenceSequence", ())
                for study in space.get("RTReferencedStudySequence", ())
                for item in study.get("RTReferencedSeriesSequence", ())
            ),
        ]
        uids = {text(item, "SeriesInstanceUID") for item in series} - {""}
        lists = (item.get("ContourImageSequence") or item.get("ReferencedInstanceSequence") or () for item in series)
        images = {text(image, "ReferencedSOPInstanceUID") for listed in lists for image in listed}
    others = [file for place in also_in for file in files_below(place)]
    volumes = _volumes(path.parent, neighbours_with(path, "SeriesInstanceUID", uids, others))
    if len(volumes) > 1:  # One series can hold every phase.
        volumes = [volume for volume in volumes if any(frame.file.uid in images for frame in volume.frames)]
    return volumes[0].read() if len(volumes) == 1 else None
