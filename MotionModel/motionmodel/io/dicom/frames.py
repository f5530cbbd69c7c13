"""One DICOM file as a list of frames, each with its place, its clocks and a way to its pixels."""

from __future__ import annotations

import re
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError

from motionmodel.imaging.volume import Source, fingerprint
from motionmodel.io.dicom.mosaic import Mosaic, read_mosaic
from motionmodel.io.dicom.phases import named_phase
from motionmodel.io.lazy_series import DAY_S
from motionmodel.io.limits import MAX_IMAGES, check_limit, check_pixels, cut_short, damaged, parsing

CLOCKS = (
    *("frame times", "FrameReferenceDateTime", "TemporalPositionTimeOffset"),
    *("AcquisitionDateTime", "AcquisitionTime", "TriggerTime", "ContentTime"),
)
"""Where a frame's time may be, best first."""

Groups = Callable[[str], Dataset]
"""From the name of a functional group to its item for one frame."""

_NOT_IMAGES = {"SEG", "RTDOSE", "RTSTRUCT", "RTPLAN", "REG", "SR", "PR", "KO", "DOC"}
_NATIVE_SYNTAXES = {"1.2.840.10008.1.2": "<", "1.2.840.10008.1.2.1": "<", "1.2.840.10008.1.2.2": ">"}
_DIRECTORY = "1.2.840.10008.1.3.10"
_ULTRASOUND_VOLUME = "1.2.840.10008.5.1.4.1.1.6.2"
_DEFLATED = "1.2.840.10008.1.2.1.99"
_SEQUENCE_END = b"\xfe\xff\xdd\xe0"
_CENTIMETRES, _TWO_DIMENSIONAL = 3, 1


@dataclass(frozen=True, slots=True, eq=False)
class DicomFile:
    """What the frames of a file share. ``offset`` is that of plain grey pixels, and None for any other kind.

    ``padding`` is the range of stored values that lie outside a CT's field of view.
    """

    path: Path
    uid: str
    series: tuple[str, ...]
    series_number: str
    description: str
    study: str
    modality: str | None
    patient: str | None
    frame_of_reference: str | None
    acquisition_type: str
    instance: int
    shape: tuple[int, int, int]
    dtype: np.dtype
    bits: int
    offset: int | None
    colour: str
    padding: tuple[int, int] | None
    mosaic: Mosaic | None

    @property
    def size(self) -> tuple[int, int]:
        """The columns and rows of a slice."""
        across = self.mosaic.across if self.mosaic else 1
        return self.shape[2] // across, self.shape[1] // across


@dataclass(frozen=True, slots=True, eq=False)
class DicomFrame:
    """``spacing`` is between columns, then rows. ``clocks`` holds seconds for each of ``CLOCKS``, or NaN.

    ``limb`` is ``in`` or ``ex`` for an amplitude bin. An ultrasound volume may be placed only ``in_probe`` space.
    """

    file: DicomFile
    index: int
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    spacing: tuple[float, ...] | None
    thickness: float
    rescale: tuple[float, float]
    clocks: tuple[float, ...]
    phase: float | None
    limb: str
    time_point: int | None
    acquisition: str
    in_probe: bool


@contextmanager
def parsing_dicom(path: Path) -> Iterator[None]:
    """pydicom's warnings quote header values, which can identify a patient, so they are not shown."""
    with parsing(path, "DICOM", InvalidDicomError, BytesLengthException), warnings.catch_warnings(action="ignore"):
        yield


def read_header(path: Path, *keywords: str) -> Dataset:
    """All but the pixels, or only these attributes."""
    with parsing_dicom(path):
        return pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(keywords) or None)


def source_of(path: Path, dataset: Dataset, frame_of_reference: str | None = None) -> Source:
    """``frame_of_reference`` is a UID, by default the dataset's own."""
    space = text(dataset, "FrameOfReferenceUID") if frame_of_reference is None else frame_of_reference
    return Source(str(path), None, fingerprint(text(dataset, "PatientID")), fingerprint(space))


_tag = lru_cache(maxsize=None)(pydicom.tag.Tag)


def text(dataset: Dataset, keyword: str) -> str:
    """An ASCII value as it is stored, or "". This is several times faster than pydicom's validated values."""
    element = dataset.get_item(_tag(keyword))
    value = None if element is None else element.value
    if isinstance(element, RawDataElement) and isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    if isinstance(value, Sequence) and not isinstance(value, str):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """A decimal string of ``count`` values, or None if it is absent."""
    if not (value := text(dataset, keyword)):
        return None
    values = tuple(map(float, value.replace(",", ".").split("\\")))
    if len(values) != count or not all(abs(value) < 1e12 for value in values):
        raise ValueError(f"{keyword} is not {count} numbers")
    return values


def _number(dataset: Dataset, keyword: str, default: float) -> float:
    return (numbers(dataset, keyword, 1) or (default,))[0]


def groups_of_frames(dataset: Dataset, count: int) -> Iterator[Groups]:
    """A frame's item is its own, else the shared one, else the file itself, where a classic image keeps the same."""
    shared = list(dataset.get("SharedFunctionalGroupsSequence") or ())[:1]
    own = list(dataset.get("PerFrameFunctionalGroupsSequence") or ())
    if own and len(own) != count:
        raise ValueError("NumberOfFrames does not match the frames described")
    for index in range(count):
        yield partial(_group, own[index : index + 1] + shared, dataset)


def _group(items: list[Dataset], dataset: Dataset, name: str) -> Dataset:
    return next((item.get(name)[0] for item in items if item.get(name)), dataset)


def read_frames(path: Path) -> list[DicomFrame]:
    """The frames of an image file, from its header alone. Other DICOM objects have none."""
    with parsing_dicom(path), path.open("rb") as stream:
        dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        modality, end = text(dataset, "Modality"), stream.tell()
        if modality in _NOT_IMAGES:
            return []
        if "Rows" not in dataset:
            kind = text(dataset.file_meta, "MediaStorageSOPClassUID")
            if "Image Storage" in pydicom.uid.UID(kind).name or not (modality or kind == _DIRECTORY):
                raise cut_short(path)
            return []
        file = _file(path, dataset, end, stream.read(12))
        is_encapsulated = text(dataset.file_meta, "TransferSyntaxUID") not in (*_NATIVE_SYNTAXES, _DEFLATED, "")
        if is_encapsulated:
            stream.seek(max(end, path.stat().st_size - 2**16))
            if _SEQUENCE_END not in stream.read():
                raise cut_short(path)
        frames = list(_frames(file, dataset))
        if file.mosaic:
            return [replace(frames[0], index=n, position=place) for n, place in enumerate(file.mosaic.positions)]
        return frames


def _file(path: Path, dataset: Dataset, end: int, element: bytes) -> DicomFile:
    shape = (int(_number(dataset, "NumberOfFrames", 1)), int(dataset.Rows), int(dataset.Columns))
    check_limit(path, shape[0], MAX_IMAGES, "frames")
    syntax = text(dataset.file_meta, "TransferSyntaxUID") or "1.2.840.10008.1.2"
    order, colour = _NATIVE_SYNTAXES.get(syntax), text(dataset, "PhotometricInterpretation")
    kind = "i" if dataset.get("PixelRepresentation") else "u"
    if element[:4] in (b"\xe0\x7f\x08\x00", b"\xe0\x7f\x09\x00"):
        kind = "f"
    dtype = np.dtype(f"{order or '<'}{kind}{max(dataset.BitsAllocated // 8, 1)}")
    size, offset = check_pixels(path, shape, dtype.itemsize), None
    if order:
        explicit = element[4:6] in (b"OB", b"OW", b"OF", b"OD", b"UN")
        start = end + (12 if explicit else 8)
        length = struct.unpack_from(f"{order}I", element.ljust(12, b"\0"), 8 if explicit else 4)[0]
        if not size <= length <= path.stat().st_size - start:
            raise cut_short(path)
        if colour.startswith("MONOCHROME"):
            offset = start
            if length > size + max(min(shape[1:]) - 1, 2):
                raise damaged(path, "it holds more pixels than its header says")
    image_type = text(dataset, "ImageType").split("\\")
    series = (text(dataset, "SeriesInstanceUID"), "".join(image_type[2:3]), text(dataset, "EchoNumbers"))
    is_clip = text(dataset, "Modality") == "US" and shape[0] > 1  # One ultrasound series holds unrelated clips.
    mosaic = read_mosaic(path, dataset) if "MOSAIC" in image_type else None
    is_volume = mosaic or text(dataset, "SOPClassUID") == _ULTRASOUND_VOLUME or "VolumeFrameOfReferenceUID" in dataset
    return DicomFile(
        path=path,
        uid=text(dataset, "SOPInstanceUID"),
        series=(*series, text(dataset, "SOPInstanceUID")) if is_clip else series,
        series_number=text(dataset, "SeriesNumber"),
        description=str(dataset.get("SeriesDescription") or ""),
        study=text(dataset, "StudyInstanceUID"),
        modality=text(dataset, "Modality") or None,
        patient=fingerprint(text(dataset, "PatientID")),
        frame_of_reference=fingerprint(text(dataset, "FrameOfReferenceUID")),
        acquisition_type="3D" if is_volume else text(dataset, "MRAcquisitionType"),
        instance=int(_number(dataset, "InstanceNumber", 0)),
        shape=shape,
        dtype=dtype,
        bits=int(dataset.get("BitsStored") or 8 * dtype.itemsize),
        offset=offset,
        colour=colour,
        padding=_padding(dataset, dtype),
        mosaic=mosaic,
    )


def _padding(dataset: Dataset, dtype: np.dtype) -> tuple[int, int] | None:
    ends = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if text(dataset, "Modality") != "CT" or dtype.kind == "f" or not isinstance(ends[0], int):
        return None
    # Writers often give a signed value the unsigned type.
    stored = np.array([end for end in ends if isinstance(end, int)]).astype(dtype)
    return int(stored.min()), int(stored.max())


def _rescale(group: Groups) -> tuple[float, float]:
    scaling = group("PixelValueTransformationSequence")
    return _number(scaling, "RescaleSlope", 1) or 1, _number(scaling, "RescaleIntercept", 0)


def _parts(file: DicomFile, groups: list[Groups]) -> list[DicomFile]:
    """Each frame's series. Enhanced MR can mix magnitude, phase and echoes in one, and ultrasound tissue and flow."""
    if len(groups) < 2:
        return [file]
    kinds = [
        text(group("ImageDataTypeSequence"), "DataType").lower()
        or f"{text(group('MRImageFrameTypeSequence'), 'ComplexImageComponent').lower()}, "
        f"TE {group('MREchoSequence').get('EffectiveEchoTime') or 0:.1f} ms"
        for group in groups
    ]
    parts = {k: replace(file, series=(*file.series, k), description=f"{file.description} {k}") for k in set(kinds)}
    return [parts[kind] if len(parts) > 1 else file for kind in kinds]


def _frames(file: DicomFile, dataset: Dataset) -> Iterator[DicomFrame]:
    count = file.shape[0]
    offsets, is_timed = np.zeros(count), False
    if count > 1 and text(dataset, "FrameTimeVector"):
        offsets, is_timed = np.cumsum(numbers(dataset, "FrameTimeVector", count) or 0) / 1000, True
    elif count > 1 and (step := _number(dataset, "FrameTime", 0) or 1000 / (_number(dataset, "CineRate", 0) or np.inf)):
        offsets, is_timed = np.arange(count) * step / 1000, True
    clocks = (
        _date_time(text(dataset, "AcquisitionDateTime")),
        _seconds(text(dataset, "AcquisitionDate"), text(dataset, "AcquisitionTime")),
        _number(dataset, "TriggerTime", np.nan) / 1000,
        _seconds(text(dataset, "ContentDate"), text(dataset, "ContentTime")),
    )
    start = next((clock for clock in clocks if not np.isnan(clock)), 0.0)
    named, limb = named_phase(file.description)
    if named is None:
        named, limb = named_phase(text(dataset, "ImageComments"), whole=True)
    groups = list(groups_of_frames(dataset, count))
    for index, (group, part) in enumerate(zip(groups, _parts(file, groups), strict=False)):
        content, measures = group("FrameContentSequence"), group("PixelMeasuresSequence")
        own_time = _date_time(text(content, "FrameAcquisitionDateTime"))
        offset = group("TemporalPositionSequence").get("TemporalPositionTimeOffset")
        own_clocks = (
            start + offsets[index] if is_timed and np.isnan(own_time) else own_time,
            _date_time(text(content, "FrameReferenceDateTime")),
            np.nan if offset is None else float(offset),
        )
        phase = group("RespiratorySynchronizationSequence").get("NominalPercentageOfRespiratoryPhase")
        time_point = content.get("TemporalPositionIndex") or text(dataset, "TemporalPositionIdentifier")
        spacing = numbers(measures, "PixelSpacing", 2)
        position = numbers(group("PlanePositionSequence"), "ImagePositionPatient", 3)
        orientation = numbers(group("PlaneOrientationSequence"), "ImageOrientationPatient", 6)
        in_probe = None if position and orientation else group("PlanePositionVolumeSequence").get("ImagePositionVolume")
        if in_probe:
            position = tuple(in_probe)
            orientation = tuple(group("PlaneOrientationVolumeSequence").get("ImageOrientationVolume") or ()) or None
        yield DicomFrame(
            file=part,
            index=index,
            position=position,
            orientation=orientation,
            spacing=spacing[::-1] if spacing and min(spacing) > 0 else _region_spacing(dataset),
            thickness=abs(_number(measures, "SliceThickness", 0) or _number(measures, "SpacingBetweenSlices", 0)) or 1,
            rescale=_rescale(group),
            clocks=(*own_clocks, *clocks),
            phase=named if phase is None else float(phase),
            limb=limb if phase is None else "",
            time_point=int(time_point) if time_point else None,
            acquisition=text(dataset, "AcquisitionNumber"),
            in_probe=bool(in_probe),
        )


def _region_spacing(dataset: Dataset) -> tuple[float, ...] | None:
    """An ultrasound image's calibration, unless its regions disagree or outgrow the image, as after resizing."""
    found = set()
    for region in dataset.get("SequenceOfUltrasoundRegions") or ():
        units = (region.get("PhysicalUnitsXDirection"), region.get("PhysicalUnitsYDirection"))
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL and units == (_CENTIMETRES, _CENTIMETRES):
            if region.RegionLocationMaxX1 > dataset.Columns or region.RegionLocationMaxY1 > dataset.Rows:
                return None
            found.add((round(10 * abs(region.PhysicalDeltaX), 6), round(10 * abs(region.PhysicalDeltaY), 6)))
    return found.pop() if len(found) == 1 and all(min(found)) else None


def _date_time(value: str) -> float:
    return _seconds(value[:8], re.split(r"[-+]", value[8:])[0]) if value else np.nan


def _seconds(day: str, time: str) -> float:
    """Seconds since 2000 from DICOM's DA and TM. NaN without a valid time; a missing date counts as day 0."""
    time = time.replace(":", "")
    try:
        seconds = int(time[:2]) * 3600 + int(time[2:4] or 0) * 60 + float(time[4:] or 0)
    except ValueError:
        return np.nan
    try:
        return (date.fromisoformat(day.replace(".", "")) - date(2000, 1, 1)).days * DAY_S + seconds
    except ValueError:
        return seconds
