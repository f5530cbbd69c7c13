"""A patient model from whatever 3D imaging exists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from motionmodel.errors import InputError, give, run
from motionmodel.imaging import ForwardField, Grid, Series, Volume
from motionmodel.imaging.padding import without_padding
from motionmodel.modelling.modes import BasisGrid, build_model
from motionmodel.modelling.placement import check_same_patient
from motionmodel.modelling.population_prior import generic_model
from motionmodel.modelling.tuning import BASIS, PRIOR_SCALES
from motionmodel.motion import PatientModel
from motionmodel.motion.model import Evidence
from motionmodel.progress import Progress, part_of, silent


def _coarse(box: Grid) -> Grid:
    return box.with_spacing(np.maximum(box.spacing, np.cbrt(box.extent.prod() / 60_000)))


def _check_alike(reference: Volume, other: Volume, field: ForwardField) -> None:
    """Refuse a volume whose detail still does not correlate with the reference's after registration."""
    reference, other, grid = without_padding(reference), without_padding(other), _coarse(reference.grid)
    places = field.map(grid.points())
    blurred = other.resampled(other.grid.with_spacing(np.maximum(other.grid.spacing, grid.spacing.min())))
    shared = other.grid.contains(places)
    images = (reference.resampled(grid).data.astype(np.float32), blurred.sample(places).astype(np.float32))
    ours, theirs = ((image - ndimage.uniform_filter(image, 5))[shared] for image in images)
    if ours @ theirs <= BASIS.least_likeness * np.linalg.norm(ours) * np.linalg.norm(theirs):
        raise InputError(
            f"{other.source.name} does not look like {reference.source.name}, even after registration. Give volumes "
            "of one patient, with the same contrast and the same coordinates."
        )


def _depths(basis_grid: BasisGrid, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The main component of forward ``fields``, towards inhale, and the depth of each; they span 1 with depth 0."""
    main = basis_grid.principal(fields, 1)
    if not len(main):
        return np.zeros_like(fields[0]), np.zeros(len(fields))
    depths = basis_grid.products(fields, main)[:, 0]
    # The largest motion of an inhale is towards the feet.
    towards_head = (basis_grid.weights * np.linalg.norm(main[0], axis=-1) * main[0, ..., 2]).sum()
    scale = -np.copysign(np.ptp([0, *depths]), towards_head)
    return main[0] * np.float32(scale), depths / scale


def _on_basis_grid(basis_grid: BasisGrid, fields: Sequence[ForwardField]) -> np.ndarray:
    points = basis_grid.grid.points()
    return np.array([field.at(points) for field in fields])


def model_from_fields(
    reference: Volume, fields: Sequence[ForwardField], reference_phase: int = 0, basis_grid: BasisGrid | None = None
) -> PatientModel:
    """A model from where ``reference``'s points lie in each other volume.

    ``reference_phase`` is the reference's own place among those volumes. A coarser ``basis_grid`` is quicker.
    """
    if not fields or not all(isinstance(field, ForwardField) for field in fields):
        cause = "A model needs DVFs that move the reference's points, and a BackwardField has the opposite direction."
        raise InputError(cause, give("fields", "at least one ForwardField"))
    for field in fields:
        if not np.isfinite(field.vectors).all() or not field.grid.contains(_coarse(reference.grid).points()).any():
            raise InputError("A DVF is not finite, or lies outside the reference.", "give each in LPS millimetres")
    if not 0 <= reference_phase <= len(fields):
        raise InputError(f"There is no volume {reference_phase}.", give("reference_phase", f"0 to {len(fields)}"))
    basis_grid = basis_grid or BasisGrid.of(reference)
    vectors = _on_basis_grid(basis_grid, fields)
    breath, depths = _depths(basis_grid, vectors)
    if basis_grid.amplitude(breath) < BASIS.least_motion_mm:
        raise InputError(
            f"{reference.source.name} and the other volumes differ by less than {BASIS.least_motion_mm:g} mm of "
            "breathing. Give an exhale and an inhale, or fit one volume alone."
        )
    evidence: Evidence = "pair" if len(fields) == 1 else "4d"
    model = build_model(
        reference, basis_grid, breath, evidence, PRIOR_SCALES[evidence], list(zip(depths, vectors, strict=True))
    )
    return replace(model, phases=np.insert(model.phases, reference_phase, 0, axis=0), reference_phase=reference_phase)


def find_exhale(volumes: Sequence[Volume], device: str | None = None, progress: Progress = silent) -> int:
    """Which of ``volumes`` has its organs nearest the head."""
    from motionmodel.registration import register_phases

    def breath(images: Sequence[Volume], report: Progress) -> tuple[float, np.ndarray]:
        fields, basis_grid = register_phases(images[0], images[1:], device, report), BasisGrid.of(images[0])
        main, depths = _depths(basis_grid, _on_basis_grid(basis_grid, fields))
        return float(np.average(np.linalg.norm(main, axis=-1), weights=basis_grid.weights)), depths

    coarse = _coarse(volumes[0].grid)
    mean_mm, depths = breath([without_padding(volume).resampled(coarse) for volume in volumes], progress)
    if mean_mm < BASIS.least_motion_mm:  # What moves may be too small to show in coarse images.
        _, depths = breath(volumes, progress)
    return int(np.argmin([0, *depths]))


def _checked_volumes(images: Sequence[Series]) -> list[Volume]:
    if not (images and all(map(len, images))):
        raise InputError("There is no volume to fit.", give("images", "one volume, a pair or a 4D image"))
    for series in images:
        name = series.source.name
        if series.kind == "cine":
            raise InputError(f"{name} is 2D, and a model needs volumes.", run("track", "follow a cine alone"))
        if series.kind == "multislice":
            raise InputError(f"{name} holds unsorted slices.", run("reconstruct", "first make a 4D image of it"))
        check_same_patient(images[0].source, series.source)
        if not images[0].grids[0].contains(series.grids[0].with_spacing(20.0).points()).any():
            raise InputError(
                f"{name} does not overlap {images[0].source.name}. Give volumes that share their coordinates."
            )
    volumes = [volume for series in images for volume in series.images]
    for volume in volumes:
        if volume.data.min() == volume.data.max():
            raise InputError(f"{volume.source.name} holds a blank volume. Leave it out, or export it again.")
    return volumes


def fit(
    images: Series | Volume | Sequence[Series | Volume],
    reference: int | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> PatientModel:
    """Fit a model to one volume, a pair or a 4D image. More than one volume needs torch.

    ``reference`` counts through all the volumes from 0. By default it is end-exhale in a single 4D image, and
    otherwise the first volume.
    """
    given = [images] if isinstance(images, Series | Volume) else images
    files = [each if isinstance(each, Series) else Series([each]) for each in given]
    volumes = _checked_volumes(files)
    if reference is not None and not 0 <= reference < len(volumes):
        raise InputError(f"There is no volume {reference}.", give("reference", f"one from 0 to {len(volumes) - 1}"))
    if len(volumes) == 1:
        progress("Building the model", 0.0)
        return generic_model(volumes[0])

    from motionmodel.registration import register_phases

    chosen = reference is not None or len(files[0]) == 1
    if reference is None:
        reference = 0 if chosen else find_exhale(volumes, device, part_of(progress, "Finding end-exhale", 0, 1))
    later, earlier = volumes[reference + 1 :], volumes[:reference]
    registering = part_of(progress, "Registering", 0, 1)
    fields = register_phases(volumes[reference], later + earlier, device=device, progress=registering)
    if len(files) > 1:  # Only separate files can have been mixed up.
        for volume, field in zip(later + earlier, fields, strict=True):
            _check_alike(volumes[reference], volume, field)
    progress("Building the model", 0.0)
    model = model_from_fields(volumes[reference], fields[len(later) :] + fields[: len(later)], reference)
    return replace(model, reference_chosen=chosen, phases_percent=files[0].phases_percent if len(files) == 1 else None)
