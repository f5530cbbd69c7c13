"""Writing structure sets, doses, derived series and deformable registrations that belong with existing DICOM images.

Each takes its patient, study and frame of reference from those images, and has new UIDs. The caller makes the
write atomic.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset
from pydicom.tag import Tag
from pydicom.uid import (
    UID,
    DeformableSpatialRegistrationStorage,
    RTDoseStorage,
    RTPlanStorage,
    RTStructureSetStorage,
    generate_uid,
)
from scipy.spatial import KDTree

from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Grid, Roi, Volume
from motionmodel.io.annotations import ROI_COLOURS
from motionmodel.io.dicom.frames import parsing_dicom, text
from motionmodel.io.dicom.rt_series import DicomVolume
from motionmodel.io.dicom.writing import decimals, new_series, save, slices_of, study_of, write_slices

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_MOST_POINTS = 2000
"""With more, a contour would outgrow the 64 kB that an explicit decimal string can hold."""


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _study(source: DicomVolume) -> Dataset:
    if not (text(source.header, "StudyInstanceUID") and text(source.header, "FrameOfReferenceUID")):
        raise InputError(
            f"{source.path} names no study or frame of reference to belong to.", "give the scanner's export"
        )
    with parsing_dicom(source.path):
        return study_of(source.header)


def _new_object(source: DicomVolume, sop_class: UID, modality: str, number: int, description: str) -> Dataset:
    dataset = new_series(_study(source), sop_class, modality, number, description)
    dataset.SOPInstanceUID, dataset.InstanceNumber = generate_uid(), 1
    dataset.InstanceCreationDate, dataset.InstanceCreationTime = f"{datetime.now():%Y%m%d %H%M%S}".split()
    return dataset


def _short(name: str) -> str:
    """As a long string, which has up to 64 bytes and no backslash or control character."""
    plain = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in name)
    return plain.encode()[:64].decode(errors="ignore")


def write_structures(
    path: Path,
    structures: Sequence[tuple[Roi, str]],
    source: DicomVolume,
    number: int,
    colours: Sequence[Sequence[int]] = ROI_COLOURS,
) -> None:
    """An RTSTRUCT on the slices of ``source``. Each region comes with its interpreted type, such as ``PTV``."""
    dataset = _new_object(source, RTStructureSetStorage, "RTSTRUCT", number, "Motion structures, for research")
    dataset.StructureSetLabel, dataset.OperatorsName, dataset.ApprovalStatus = "MotionModel", "", "UNAPPROVED"
    dataset.StructureSetDate, dataset.StructureSetTime = dataset.InstanceCreationDate, dataset.InstanceCreationTime
    series = _item(
        SeriesInstanceUID=source.series_uid, ContourImageSequence=[source.reference_to(f) for f in source.frames]
    )
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    space = dataset.FrameOfReferenceUID
    dataset.ReferencedFrameOfReferenceSequence = [_item(FrameOfReferenceUID=space, RTReferencedStudySequence=[study])]
    dataset.StructureSetROISequence, dataset.ROIContourSequence, dataset.RTROIObservationsSequence = [], [], []
    for count, (roi, kind) in enumerate(structures, 1):
        dataset.StructureSetROISequence.append(
            _item(
                ROINumber=count,
                ReferencedFrameOfReferenceUID=space,
                ROIName=_short(roi.name),
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        dataset.ROIContourSequence.append(
            _item(
                ReferencedROINumber=count,
                ROIDisplayColor=list(colours[(count - 1) % len(colours)]),
                ContourSequence=_contour_items(roi, source),
            )
        )
        dataset.RTROIObservationsSequence.append(
            _item(ObservationNumber=count, ReferencedROINumber=count, RTROIInterpretedType=kind, ROIInterpreter="")
        )
    save(dataset, path)


def _contour_items(roi: Roi, source: DicomVolume) -> list[Dataset]:
    mask = roi.cropped().mask
    items = [
        _item(
            ContourImageSequence=[source.reference_to(frame)],
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points),
            ContourData=decimals(points.round(3).ravel()),
        )
        for frame, plane in zip(source.frames, source.planes, strict=True)
        for points in _outlines(mask, plane)
    ]
    if not items:
        raise InputError(f"{roi.name!r} crosses no slice of {source.path}.", "give the series that it lies in")
    return items


def _outlines(mask: Volume, plane: Grid) -> Iterator[np.ndarray]:
    """The closed outlines (n, 3) in which a plane cuts a mask. A hole is joined to its outline by a slit."""
    import contourpy

    heights = (mask.grid.corners - plane.origin) @ plane.normal
    if heights.min() > 0 or heights.max() < 0:
        return
    step = min(mask.grid.spacing.min(), plane.spacing[:2].min())
    grid = Grid.around(mask.grid.corners - np.outer(heights, plane.normal), step, plane.direction)
    shares = mask.sample(grid.points()[0], outside=0)
    for points, starts in zip(
        *contourpy.contour_generator(z=shares, fill_type="OuterOffset").filled(0.499, 2), strict=True
    ):
        thinning = 1 + len(points) // _MOST_POINTS
        ring, *holes = (part[:-1:thinning] for part in np.split(points, starts[1:-1]))
        for hole in holes:
            distances, nearest = KDTree(ring).query(hole)
            inner, outer = distances.argmin(), nearest[distances.argmin()]
            ring = np.concatenate([ring[: outer + 1], hole[inner:], hole[: inner + 1], ring[outer:]])
        if len(ring) > 2:
            yield grid.to_world(np.pad(ring, ((0, 0), (0, 1))))


def write_dose(path: Path, dose: Volume, plans: Sequence[str], source: DicomVolume, number: int, comment: str) -> None:
    """An RTDOSE in Gy that was deformed from that of the RTPLANs with the UIDs ``plans``, if those are known."""
    if not np.allclose(dose.grid.direction, np.eye(3)):  # Planning systems take only axial planes.
        grid = Grid.around(dose.grid.corners, dose.grid.spacing.min())
        dose = Volume(dose.sample(grid.points(), outside=0.0), grid)
    grid, scaling = dose.grid, decimals([max(float(dose.data.max()), 1e-6) / 65_000])[0]
    dataset = _new_object(source, RTDoseStorage, "RTDOSE", number, comment)
    dataset.OperatorsName, dataset.SliceThickness, dataset.DoseComment = "", None, _short(comment)
    dataset.ImagePositionPatient, dataset.ImageOrientationPatient = decimals(grid.origin.round(6)), [1, 0, 0, 0, 1, 0]
    dataset.PixelSpacing = decimals(grid.spacing[1::-1])
    dataset.Columns, dataset.Rows, dataset.NumberOfFrames = grid.size
    dataset.FrameIncrementPointer = Tag("GridFrameOffsetVector")
    dataset.GridFrameOffsetVector = decimals((grid.spacing[2] * np.arange(grid.size[2])).round(6))
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 16, 15, 0
    dataset.DoseUnits, dataset.DoseType, dataset.DoseGridScaling = "GY", "PHYSICAL", scaling
    dataset.SpatialTransformOfDose, dataset.ReferencedSpatialRegistrationSequence = "NON_RIGID", []
    # Every standard term needs a plan to refer to. They are defined terms, to which one may add (PS3.3 C.8.8.3).
    dataset.DoseSummationType = ("ESTIMATE", "PLAN", "MULTI_PLAN")[min(len(plans), 2)]
    if plans:
        named = [_item(ReferencedSOPClassUID=RTPlanStorage, ReferencedSOPInstanceUID=uid) for uid in plans]
        dataset.ReferencedRTPlanSequence = named
    stored = np.rint(np.maximum(dose.data, 0).astype(np.float64) / float(scaling))
    dataset.add_new("PixelData", "OW", stored.astype("<u2").tobytes())
    save(dataset, path)


def write_derived(folder: Path, image: Volume, source: DicomVolume, number: int, description: str) -> None:
    """A series of slices that was computed from ``source`` and its fellow phases."""
    kept = ("PatientPosition", "WindowCenter", "WindowWidth", "KVP")
    with parsing_dicom(source.path):
        attributes = {keyword: source.header.get(keyword) for keyword in kept if text(source.header, keyword)}
    attributes["DerivationDescription"] = description
    modality = text(source.header, "Modality")
    write_slices(folder, slices_of(image), _study(source), modality, number, description, attributes=attributes)


def write_registration(
    path: Path, field: ForwardField, reference: DicomVolume, other: DicomVolume, number: int, description: str
) -> None:
    """A deformable registration: the point x of ``reference`` lies at x + u(x) in ``other``.

    DICOM's grid lies in the registered space, and its offsets lead to the source (PS3.3 C.20.3.1.1). So a system
    that loads this deforms ``other`` onto ``reference``.
    """
    dataset = _new_object(reference, DeformableSpatialRegistrationStorage, "REG", number, description)
    dataset.ContentDate, dataset.ContentTime = dataset.InstanceCreationDate, dataset.InstanceCreationTime
    dataset.ContentLabel, dataset.ContentDescription, dataset.ContentCreatorName = "MOTION", description[:64], ""
    dataset.DeviceSerialNumber, dataset.Laterality = "0", ""
    # DICOM's grid is always right-handed and square, which ours need not be.
    grid = Grid.around(field.grid.corners, field.grid.spacing.min())
    offsets = _item(
        ImagePositionPatient=decimals(grid.origin),
        ImageOrientationPatient=decimals(grid.direction.T[:2].ravel()),
        GridDimensions=list(grid.size),
        GridResolution=grid.spacing.tolist(),
        VectorGridData=field.at(grid.points()).astype("<f4").tobytes(),
    )
    dataset.DeformableRegistrationSequence = [
        _registered(reference, "125021", "Frame of Reference Identity"),
        _registered(other, "125024", "Image Content-based Alignment", DeformableRegistrationGridSequence=[offsets]),
    ]
    instances: dict[str, dict[str, Dataset]] = defaultdict(dict)
    for volume in (reference, other):
        instances[volume.series_uid] |= {f.file.uid: volume.reference_to(f, False) for f in volume.frames}
    dataset.ReferencedSeriesSequence = [
        _item(SeriesInstanceUID=uid, ReferencedInstanceSequence=list(items.values()))
        for uid, items in instances.items()
    ]
    save(dataset, path)


def _registered(volume: DicomVolume, code: str, meaning: str, **more: Any) -> Dataset:
    return _item(
        SourceFrameOfReferenceUID=_study(volume).FrameOfReferenceUID,
        ReferencedImageSequence=[volume.reference_to(frame) for frame in volume.frames],
        RegistrationTypeCodeSequence=[_item(CodeValue=code, CodingSchemeDesignator="DCM", CodeMeaning=meaning)],
        **more,
    )
