"""Writing images as classic DICOM: one MR or CT file for each slice."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, CTImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from motionmodel import __version__
from motionmodel.errors import InputError
from motionmodel.imaging import Volume
from motionmodel.progress import Progress, silent

_STUDY_KEYWORDS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    "PositionReferenceIndicator",
)
"""What every object of a study must hold, if only as empty."""
_KEPT_KEYWORDS = ("StudyInstanceUID", "FrameOfReferenceUID", "IssuerOfPatientID", "StudyDescription")
_CLASSES = {"MR": MRImageStorage, "CT": CTImageStorage}
_OF_MODALITY: dict[str, dict[str, object]] = {
    "MR": {"ScanningSequence": "RM", "SequenceVariant": "NONE"}
    | dict.fromkeys(("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength")),
    "CT": dict.fromkeys(("KVP", "AcquisitionNumber")),
}
_INT16 = np.iinfo(np.int16)


def study_of(dataset: Dataset) -> Dataset:
    """The patient, study and frame of reference of an existing object, for new objects that belong with it."""
    study = Dataset()
    study.SpecificCharacterSet = "ISO_IR 192"
    for keyword in _STUDY_KEYWORDS:
        setattr(study, keyword, str(dataset.get(keyword) or ""))
    for keyword in _KEPT_KEYWORDS:
        if value := dataset.get(keyword) or (generate_uid() if keyword.endswith("UID") else None):
            setattr(study, keyword, str(value))
    return study


def new_study(patient_id: str, start: datetime) -> Dataset:
    """A study and a frame of reference of their own, for a patient who is known only by ``patient_id``."""
    given = Dataset()
    given.PatientName, given.PatientID, given.StudyID = f"{patient_id}^", patient_id, "1"
    given.StudyDate, given.StudyTime = _date_and_time(start)
    return study_of(given)


def new_series(study: Dataset, sop_class: UID, modality: str, number: int, description: str) -> Dataset:
    """The attributes that every object of a new series shares."""
    dataset = copy.deepcopy(study)
    dataset.SOPClassUID, dataset.Modality = sop_class, modality
    dataset.SeriesInstanceUID, dataset.SeriesNumber = generate_uid(), number
    dataset.SeriesDescription = description[:64]
    dataset.Manufacturer = dataset.ManufacturerModelName = "MotionModel"
    dataset.SoftwareVersions = __version__
    return dataset


def save(dataset: Dataset, path: Path) -> None:
    """Write an object that has its SOP class and instance UIDs. The caller makes the write atomic."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    if int(pydicom.__version__.split(".")[0]) < 3:
        dataset.is_little_endian, dataset.is_implicit_VR = True, False
        dataset.save_as(path, False)
    else:
        dataset.save_as(path, enforce_file_format=True)


def decimals(values: Iterable[float]) -> list[str]:
    """Numbers as decimal strings, which may have 16 characters."""
    return [f"{value + 0.0:.9g}" for value in values]


def slices_of(volume: Volume) -> list[Volume]:
    """Each plane of ``volume`` along k, sharing its memory."""
    grids = (volume.grid.cropped((0, 0, k), (*volume.grid.size[:2], 1)) for k in range(volume.grid.size[2]))
    return [Volume(plane[None], grid, volume.source) for plane, grid in zip(volume.data, grids, strict=True)]


def write_slices(
    folder: Path,
    slices: Sequence[Volume],
    study: Dataset,
    modality: str,
    number: int,
    description: str,
    *,
    acquired: Sequence[datetime] | None = None,
    attributes: Mapping[str, object] | None = None,
    progress: Progress = silent,
) -> tuple[str, list[str]]:
    """Write one series into ``folder``, which the caller makes atomic. Returns its UID, and those of its images.

    The images are marked as derived. ``attributes``, by keyword, are added to each and override ours. Whole values
    within 16 bits are stored exactly, and others with a rescale.
    """
    if modality not in _CLASSES:
        raise InputError(f"{slices[0].source.name} is neither MR nor CT, so it cannot be written as DICOM slices.")
    dataset = new_series(study, _CLASSES[modality], modality, number, description)
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER" if modality == "MR" else "AXIAL"]
    dataset.PatientPosition, dataset.ImageLaterality = "HFS", "U"
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 16, 15, 1
    slope = _slope(slices)
    if modality == "CT" or slope != 1:
        dataset.RescaleSlope, dataset.RescaleIntercept = decimals((slope, 0))
    for keyword, value in (_OF_MODALITY[modality] | dict(attributes or {})).items():
        setattr(dataset, keyword, value)

    folder.mkdir(parents=True, exist_ok=True)
    uids = []
    for index, image in enumerate(slices):
        progress("Writing DICOM", index / len(slices))
        grid = image.grid
        dataset.SOPInstanceUID, dataset.InstanceNumber = generate_uid(), index + 1
        dataset.Columns, dataset.Rows = grid.size[:2]
        dataset.ImagePositionPatient = decimals(grid.origin.round(6))
        dataset.ImageOrientationPatient = decimals(grid.direction.T[:2].ravel().round(9))
        dataset.PixelSpacing = decimals(grid.spacing[1::-1])
        dataset.SliceThickness = decimals([grid.affine[:3, 2] @ grid.normal])[0]
        if acquired is not None:
            dataset.AcquisitionDate, dataset.AcquisitionTime = _date_and_time(acquired[index])
        dataset.add_new("PixelData", "OW", np.rint(image.data / slope).astype("<i2").tobytes())
        save(dataset, folder / f"{modality}{number:04}-{index + 1:06}.dcm")
        uids.append(str(dataset.SOPInstanceUID))
    return str(dataset.SeriesInstanceUID), uids


def moments(start: datetime, times_s: Iterable[float]) -> list[datetime]:
    return [start + timedelta(seconds=float(time)) for time in times_s]


def _date_and_time(moment: datetime) -> tuple[str, str]:
    return f"{moment:%Y%m%d}", f"{moment:%H%M%S.%f}"


def _slope(slices: Sequence[Volume]) -> float:
    largest = max(max(float(image.data.max()), -float(image.data.min())) for image in slices)
    whole = all(image.data.dtype.kind != "f" or not np.any(image.data % 1) for image in slices)
    return 1.0 if whole and largest <= _INT16.max else float(f"{largest / (_INT16.max - 1):.8g}")
