"""``fit``: a patient's model from 3D imaging."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from motionmodel.errors import InputError, give, omit
from motionmodel.imaging import Series, Volume
from motionmodel.io.annotations import is_label_map
from motionmodel.io.atomic import atomic_file
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, read_volume, require_geometry
from motionmodel.io.models import write_model
from motionmodel.modelling import fitting
from motionmodel.progress import Progress, silent


@dataclass(frozen=True)
class FitRequest:
    """``volumes`` are one volume, a pair or a 4D image.

    Attributes:
        reference: A volume's number from 0, or its file. By default the first file, or end-exhale in a 4D image.
        prior: For one volume: a network's weights, or the name of shipped ones, to sample in place of the usual prior.
    """

    volumes: tuple[Path, ...]
    out: Path
    reference: int | Path | None = None
    prior: Path | None = None
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class FitResult:
    """How many ``volumes`` were fitted, and the rest as in ``PatientModel``."""

    volumes: int
    reference_phase: int
    reference_chosen: bool
    statement: str


def _number_among(wanted: Volume, images: Sequence[Series]) -> int:
    for number, volume in enumerate(volume for series in images for volume in series.images):
        if volume.equals(wanted):
            return number
    cause = f"{wanted.source.name} is none of the volumes to fit."
    raise InputError(cause, give("reference", "one of them, or its number,"))


def fit(request: FitRequest, progress: Progress = silent) -> FitResult:
    """Read the images, fit a model and write it."""
    paths, reference, prior = request.volumes, request.reference, request.prior
    inputs = (*paths, prior, reference if isinstance(reference, Path) else None)
    with atomic_file(request.out, inputs, request.overwrite, "fit") as file:
        images = [read_series(path, request.overrides, progress) for path in paths]
        for series in images:
            require_geometry(series)
        if isinstance(reference, Path):
            reference = _number_among(read_volume(reference, replace(request.overrides, series=None)), images)
        is_single = sum(map(len, images)) == 1
        if is_single and images[0].kind == "volume" and is_label_map(images[0].images[0].data):
            raise InputError(f"{paths[0]} is a label map, not an image.", "give the scan that it was drawn on")
        if prior and not is_single:
            raise InputError("A prior stands in for a breath that was not imaged.", "give one volume", omit("prior"))
        model = fitting.fit(images, reference, request.device, progress)
        if prior:
            from motionmodel.networks.sampling import population_model

            progress("Sampling the network", 0.0)
            model = population_model(model, prior, request.device)
        write_model(file, model)
    return FitResult(len(model.phases), model.reference_phase, model.reference_chosen, model.statement)
