"""Targets, doses and DICOM files with known content."""

from datetime import datetime
from functools import cache

import numpy as np
from pydicom.uid import RTDoseStorage, RTPlanStorage
from scipy.special import ndtr

from motionmodel.imaging import Grid, Roi, Series, Volume
from motionmodel.io.dicom.writing import decimals, new_study, slices_of, write_slices
from motionmodel.methods.cine import track
from motionmodel.phantom import Phantom, breathing
from Testing.io.dicom_files import item, save
from Testing.tracking.scenarios import true_model

PLAN_UID = "1.2.3.4.5"
PHASES = 6


def ball(radius=10.0, centre=(0, 0, 0), name="GTV", spacing=1.0):
    grid = Grid.centred([2 * int(radius / spacing) + 6] * 3, spacing, centre)
    return Roi(name, Volume((np.linalg.norm(grid.points() - centre, axis=-1) <= radius).view(np.uint8), grid))


def sine(peak_to_peak=20.0, seconds=40.0, rate=10.0, period=4.0):
    """Times, and shifts from exhale towards the feet. The rate is a little off, so samples cover every phase."""
    times = np.arange(0, seconds, 1.003 / rate)
    return times, np.outer(peak_to_peak / 2 * (1 - np.cos(2 * np.pi * times / period)), (0, 0, -1))


def box_dose(centre, half_mm, penumbra_mm=3.2, gray=60.0, spacing=2.0, reach_mm=50.0):
    """A box with Gaussian edges."""
    grid = Grid.centred([int(2 * reach_mm / spacing) + 1] * 3, spacing, centre)
    offsets = grid.points() - np.asarray(centre)
    edges = ndtr((half_mm - offsets) / penumbra_mm) - ndtr((-np.asarray(half_mm) - offsets) / penumbra_mm)
    return Volume((gray * edges.prod(axis=-1)).astype(np.float32), grid)


def write_dose(path, dose, plan_class=RTPlanStorage, **changes):
    grid = dose.grid
    attributes = {
        "SOPClassUID": RTDoseStorage,
        "Modality": "RTDOSE",
        "ImagePositionPatient": decimals(grid.origin),
        "ImageOrientationPatient": decimals(grid.direction.T[:2].ravel()),
        "PixelSpacing": decimals(grid.spacing[1::-1]),
        "GridFrameOffsetVector": decimals(grid.spacing[2] * np.arange(grid.size[2])),
        **dict(zip(("Columns", "Rows", "NumberOfFrames"), grid.size, strict=True)),
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "PixelRepresentation": 0,
        "BitsAllocated": 32,
        "BitsStored": 32,
        "HighBit": 31,
        "DoseGridScaling": "1e-5",
        "DoseUnits": "GY",
        "DoseType": "PHYSICAL",
        "DoseSummationType": "PLAN",
        "ReferencedRTPlanSequence": [item(ReferencedSOPClassUID=plan_class, ReferencedSOPInstanceUID=PLAN_UID)],
        "PixelData": np.rint(dose.data * 1e5).astype("<u4").tobytes(),
    }
    return save(path, **attributes | changes)


def write_plan(path, radiation="PHOTON", fractions=5, uid=PLAN_UID):
    return save(
        path,
        SOPClassUID=RTPlanStorage,
        SOPInstanceUID=uid,
        Modality="RTPLAN",
        BeamSequence=[item(RadiationType=radiation)],
        FractionGroupSequence=[item(NumberOfFractionsPlanned=fractions)],
    )


def write_phases(folder, series, patient="Quillfeather"):
    """Each image as a CT series of its own, in one study."""
    study = new_study(patient, datetime(2020, 1, 2))
    for number, image in enumerate(series.images):
        name = f"{100 * number // len(series)}%"
        write_slices(folder / str(number), slices_of(image), study, "CT", number + 1, name)
    return folder


@cache
def patient():
    return Phantom(0, spacing_mm=4)


@cache
def model():
    return true_model(patient(), PHASES)


@cache
def images():
    """The phases that ``model`` stands for."""
    series = patient().phases(PHASES)
    volumes = [model().reference if n == PHASES // 2 else image for n, image in enumerate(series.images)]
    return Series(volumes, None, series.phases_percent)


@cache
def cine():
    """A sagittal cine that breathes deeper than the phases do, and its true breaths."""
    times = np.arange(0, 16, 0.25)
    breaths = breathing(times, 1, depth=1.3)
    return patient().cine(times, breaths, patient().plane("sagittal", 3.0)), breaths


@cache
def tracked():
    return track(cine()[0], model(), rois=[patient().tumour])


def true_itv(phantom, breaths, spacing=0.7):
    """The points of a fine grid that the phantom's tumour ever covers, and its bounds (2, 3)."""
    mask = phantom.tumour.cropped().mask
    moved = np.concatenate([phantom.move(mask.grid.corners, breath) for breath in breaths])
    points = Grid.around(moved, spacing).points().reshape(-1, 3)
    inside = np.zeros(len(points), bool)
    radius = np.linalg.norm(phantom.tumour.points() - phantom.tumour.centroid, axis=1).max() + 3
    for breath in breaths:
        near = ~inside & (np.linalg.norm(points - phantom.move(phantom.tumour.centroid[None], breath), axis=1) < radius)
        inside[near] = mask.sample(phantom.unmove(points[near], breath)) >= 0.5
    return points[inside], np.array(
        [points[inside].min(axis=0) - spacing / 2, points[inside].max(axis=0) + spacing / 2]
    )


def covered(roi, points):
    """The share of ``points`` that lie in a voxel of the region."""
    index = np.rint(roi.mask.grid.to_index(points[roi.mask.grid.contains(points)])).astype(int)
    return roi.mask.data[tuple(index.T[::-1])].sum() / len(points)
