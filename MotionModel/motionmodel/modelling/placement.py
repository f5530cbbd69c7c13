"""Placing a model in the room where the cine was taken."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, check, give, omit
from motionmodel.imaging import Grid, Series, Source, Volume
from motionmodel.matching.features import working_grid
from motionmodel.motion import PatientModel
from motionmodel.progress import Progress, silent

_LEAST_OVERLAP_MM2 = 50.0**2
_GIVE_SETUP = give("setup", "today's volume, a transform file or a DICOM registration")


def setup_without_model() -> InputError:
    return InputError("A set-up places a 3D model in the room.", give("model", "that model"), omit("setup"))


def inverted_setup(name: str) -> InputError:
    return InputError(
        f"{name} fits the model clearly better with the inverse of the set-up than with the set-up as given.",
        "invert the transform",
        give("setup", "today's volume"),
    )


def _differ(first: str | None, second: str | None) -> bool:
    return first is not None and second is not None and first != second


def check_same_patient(first: Source, second: Source) -> None:
    if _differ(first.patient, second.patient):
        raise InputError(
            f"{second.name} has another patient ID than {first.name}. Give images of one patient, under one ID."
        )


def overlaps(model: PatientModel, plane: Grid, setup: np.ndarray | None) -> bool:
    """Whether enough of ``plane`` to track lies in the model's volume, once ``setup`` has placed that."""
    placed = model.reference.grid if setup is None else model.reference.grid.transformed(setup)
    coarse = working_grid(plane, 4.0)
    inside = placed.contains(coarse.points(), margin_mm=2.0)
    return bool(inside.mean() >= 0.5 or inside.sum() * coarse.spacing[:2].prod() >= _LEAST_OVERLAP_MM2)


def check_placement(model: PatientModel, cine: Series, setup: np.ndarray | None) -> None:
    """Refuse a cine that is plainly another patient's, or not where the model is."""
    own, name = model.reference.source, cine.source.name
    check_same_patient(own, cine.source)
    remedy = _GIVE_SETUP
    if setup is None and _differ(own.frame_of_reference, cine.source.frame_of_reference):
        raise InputError(f"{name} has another frame of reference than the model.", remedy)
    if all(overlaps(model, plane, setup) for plane in cine.grids):
        return
    if setup is not None:
        remedy = check("setup", "belongs to this model and this cine")
        if all(overlaps(model, plane, np.linalg.inv(setup)) for plane in cine.grids):
            cause = f"{name} lies outside the model's volume, but would lie inside it with the inverse of the set-up."
            raise InputError(cause, "invert the transform", remedy)
    raise InputError(f"{name} lies outside the model's volume, so they do not share coordinates.", remedy)


def setup_from_volume(
    model: PatientModel, today: Volume, device: str | None = None, progress: Progress = silent
) -> np.ndarray:
    """The rigid 4×4 matrix from the model to today's volume, judged by the tissue that breathing leaves still."""
    from motionmodel.registration import SAME_PATIENT_SCORE, register_rigid

    check_same_patient(model.reference.source, today.source)
    breath = model.own_field(model.prior.at(1.0) - model.prior.at(0.0))
    motion = np.linalg.norm(breath.vectors, axis=-1)
    still = Volume(1 / (1 + (motion / 2.0) ** 2), breath.grid)
    matrix, match = register_rigid(model.reference, today, weights=still, device=device, progress=progress)
    if match < SAME_PATIENT_SCORE:
        raise InputError(
            f"{today.source.name} does not look like the model's patient in any position. Check that it is theirs, "
            "or place the model with a transform file."
        )
    return matrix


def read_placement(
    model: PatientModel | None, setup: Path | None, room: Source, device: str | None = None, progress: Progress = silent
) -> np.ndarray | None:
    """The 4×4 matrix from model to room that ``setup`` gives: a transform file, or today's volume.

    ``room`` is the source of the cine.
    """
    if setup is None:
        return None
    if model is None:
        raise setup_without_model()
    # Slicer imports this file before the readers' packages are installed.
    from motionmodel.io.images import read_series, require_geometry
    from motionmodel.io.transforms import is_transform_file, read_setup

    if is_transform_file(setup):
        return read_setup(setup, model.reference.source.frame_of_reference, room.frame_of_reference)
    today = read_series(setup, progress=progress)
    require_geometry(today)
    if today.images[0].grid.is_slice:
        raise InputError(f"{setup} is 2D.", _GIVE_SETUP)
    return setup_from_volume(model, today.images[len(today) // 2], device, progress)
