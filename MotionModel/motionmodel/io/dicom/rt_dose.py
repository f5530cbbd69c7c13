"""Reading an RTDOSE, with what its plan says of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import RTIonPlanStorage

from motionmodel.errors import InputError, enable, give
from motionmodel.imaging import Volume
from motionmodel.io.dicom.frames import numbers, parsing_dicom, read_header, source_of, text
from motionmodel.io.dicom.planes import slice_grid
from motionmodel.io.dicom.rt_series import neighbours_with
from motionmodel.io.image_files import image_format
from motionmodel.io.lazy_series import checked_grid, interpolated
from motionmodel.io.limits import MAX_IMAGE_VOXELS, MAX_IMAGES, check_limit, check_pixels, damaged, existing

_WHOLE_COURSE = ("PLAN", "MULTI_PLAN", "PLAN_OVERVIEW", "FRACTION")
_WHY_PHOTONS = (
    "Motion changes the range of particles, so their dose does not stay in place as anatomy moves, and this estimate "
    "would be wrong."
)
_RECALCULATE = "recalculate it on each phase in the planning system"


class UnconfirmedPhotonsError(InputError):
    """A dose is usable in every other way, but no RTPLAN says that it is of photons."""


@dataclass(frozen=True, eq=False)
class PlannedDose:
    """``dose`` is in Gy. ``plan_seen`` is whether its RTPLAN was there to confirm photons, and give ``fractions``.

    ``plans`` are the UIDs of those that it refers to.
    """

    dose: Volume
    fractions: int | None = None
    plan_seen: bool = False
    plans: tuple[str, ...] = field(default=(), repr=False)


def _header_of(path: Path, *modalities: str) -> Dataset:
    header = read_header(path) if image_format(existing(path)) == "dicom" else Dataset()
    if text(header, "Modality") not in modalities:
        raise InputError(
            f"{path} is not a DICOM {modalities[0]} file.", "give the one that the planning system exports"
        )
    return header


def read_dose(path: Path | str, plan: Path | str | None = None, photons: bool = False) -> PlannedDose:
    """The dose of a whole photon plan. Without ``plan``, the RTPLAN is looked for near the dose.

    ``photons`` is the user's word in place of an RTPLAN that is not there. It never overrules one that is.
    """
    path = Path(path)
    header = _header_of(path, "RTDOSE")
    with parsing_dicom(path):
        named = {
            text(item, "ReferencedSOPInstanceUID"): text(item, "ReferencedSOPClassUID")
            for item in header.get("ReferencedRTPlanSequence", ())
        }
    if RTIonPlanStorage in named.values():
        raise InputError(f"{path} is the dose of a proton or ion plan. {_WHY_PHOTONS}", _RECALCULATE)
    files = [Path(plan)] if plan else neighbours_with(path, "SOPInstanceUID", set(named))
    fractions = dict(_photon_plan(file, set(named)) for file in files)
    plan_seen = bool(fractions) and named.keys() <= fractions.keys()  # A summed dose names several plans.
    if text(header, "DoseType") != "PHYSICAL" and not (plan_seen and text(header, "DoseType") == "EFFECTIVE"):
        raise InputError(
            f"{path} is not a physical dose, so it may be of protons or ions.",
            "put its RTPLAN beside it",
            give("plan", "it"),
        )
    if text(header, "DoseUnits") != "GY":
        raise InputError(f"{path} holds relative doses.", "export it in Gy")
    if text(header, "DoseSummationType") not in _WHOLE_COURSE:
        raise InputError(f"{path} is only a part of the plan's dose, such as one beam.", "export the plan's total")
    dose, counts = _dose(path, header), set(fractions.values())
    if not (plan_seen or photons):
        raise UnconfirmedPhotonsError(
            f"The RTPLAN of {path} was not found, so it may be a dose of protons or ions, for which this estimate is "
            "wrong.",
            "put the RTPLAN beside it",
            give("plan", "it"),
            enable("photons", "to state that it is a photon dose"),
        )
    return PlannedDose(
        dose, counts.pop() if plan_seen and len(counts) == 1 else None, plan_seen, tuple(filter(None, named))
    )


def _photon_plan(path: Path, wanted: set[str]) -> tuple[str, int | None]:
    """The UID of a plan that is among ``wanted`` and of photons, and its number of fractions."""
    plan = _header_of(path, "RTPLAN")
    with parsing_dicom(path):
        beams = [beam for beam in plan.get("BeamSequence", ()) if text(beam, "TreatmentDeliveryType") != "SETUP"]
        kinds = {text(beam, "RadiationType").lower() for beam in beams}
        if "IonBeamSequence" in plan or text(plan, "SOPClassUID") == RTIonPlanStorage or kinds & {"proton", "ion"}:
            raise InputError(f"{path} is a proton or ion plan. {_WHY_PHOTONS}", _RECALCULATE)
        if kinds != {"photon"}:
            raise InputError(
                f"{path} is not a plan of photon beams alone, which this estimate needs.",
                "give the dose of a photon plan",
            )
        if wanted and text(plan, "SOPInstanceUID") not in wanted:
            raise InputError(f"{path} is not the plan that the dose was calculated for.", "give that plan")
        planned = (int(group.get("NumberOfFractionsPlanned") or 0) for group in plan.get("FractionGroupSequence", ()))
        return text(plan, "SOPInstanceUID"), sum(planned) or None


def _dose(path: Path, header: Dataset) -> Volume:
    with parsing_dicom(path):
        count = int(header.get("NumberOfFrames") or 1)
        if count < 2 or "Rows" not in header:
            raise InputError(f"{path} holds no 3D dose.", "export the dose volume")
        check_limit(path, count, MAX_IMAGES, "frames")
        check_pixels(path, (count, header.Rows, header.Columns), 4)
        position = numbers(header, "ImagePositionPatient", 3)
        orientation = numbers(header, "ImageOrientationPatient", 6)
        spacing, offsets = numbers(header, "PixelSpacing", 2), numbers(header, "GridFrameOffsetVector", count)
        if not (position and orientation and spacing and offsets):
            raise damaged(path, "it does not say where its dose lies in the patient")
        dataset = pydicom.dcmread(path, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        gray = dataset.pixel_array.astype(np.float32) * np.float32(float(text(header, "DoseGridScaling")))
        # Offsets count along the normal from the first plane, or else are the planes' own z (PS3.3 C.8.8.3.2).
        depths = np.array(offsets) - offsets[0]
        gaps = np.diff(depths) * np.sign(depths[-1])
        if gaps.min() < 0.01 or not np.isfinite(gray).all():
            raise damaged(path, "its planes are out of order, or its doses are not numbers")
        levels = count if np.ptp(gaps) < 0.02 else round(abs(depths[-1]) / gaps.min()) + 1
        check_limit(path, levels * gray[0].size, MAX_IMAGE_VOXELS, "voxels")
        plane = slice_grid(path, gray.shape[:0:-1], position, orientation, spacing[::-1], 1.0)
    if levels != count:
        gray = interpolated(gray, np.abs(depths), np.linspace(0, abs(depths[-1]), levels))
    grid = checked_grid(path, (*plane.size[:2], levels), plane.affine * (1, 1, depths[-1] / (levels - 1), 1))
    return Volume(gray, grid, source_of(path, header))
