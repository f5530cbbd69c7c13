"""Training a network on many subjects, and fine-tuning one on a patient."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from motionmodel.errors import InputError, give, omit
from motionmodel.io.atomic import atomic_folder
from motionmodel.io.images import NO_OVERRIDES, Overrides, read_series, require_geometry
from motionmodel.io.models import read_model
from motionmodel.io.provenance import Manifest, file_kind
from motionmodel.modelling.placement import read_placement
from motionmodel.networks.catalogue import NETWORKS, WEIGHTS_FILE, weights_file
from motionmodel.progress import Progress, silent
from motionmodel.training.comparison import ORIGINAL_FILE
from motionmodel.training.comparison import PersonaliseResult as PersonaliseResult
from motionmodel.training.curves import CURVES_FILE, OnPoint, unheard, write_curves
from motionmodel.training.recipe import read_recipe, recipe_for

SUMMARY_FILE = "summary.json"

_ADVICE = ("verdict", "recommended", "recommended_weights", "recommended_method")


@dataclass(frozen=True)
class TrainRequest:
    """``steps`` and ``seed`` replace the recipe's. The ``method`` "shipped" makes each NAME.safetensors again.

    Attributes:
        subjects: One folder of subjects, or each subject's file or folder. Without any, phantoms.
        cache: For the prepared subjects; by default ``cache`` in ``out``.
    """

    out: Path
    subjects: tuple[Path, ...] = ()
    method: str = "cvae"
    recipe: Path | None = None
    steps: int | None = None
    seed: int | None = None
    cache: Path | None = None
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class TrainResult:
    """The ``weights`` file, or the folder of them all, and the held-out errors of the best ``curves.Point``."""

    weights: Path
    error_mm: float | None = None
    unmoved_mm: float | None = None


def train(request: TrainRequest, progress: Progress = silent, notify: OnPoint = unheard) -> TrainResult:
    """Train, and ``notify`` each point of the learning curves. The same request resumes."""
    from motionmodel.networks.base import save
    from motionmodel.training import jobs

    method, out, device = request.method.lower(), request.out, request.device
    cache = request.cache or out / "cache"
    if method == "shipped":
        if given := [name for name in ("subjects", "recipe", "steps", "seed") if vars(request)[name] not in (None, ())]:
            raise InputError("The shipped weights have their own phantoms, recipes, steps and seeds.", omit(given[-1]))
        shipped = {name: entry for name, entry in NETWORKS.items() if entry.shipped}
        for name in shipped if not request.overwrite else ():
            Manifest(out.resolve()).check_file(f"{name}.safetensors", "train")
        for name, entry in shipped.items():
            recipe = recipe_for(name, {"start": str(out / entry.parent)} if entry.parent else {})
            network = jobs.train(
                name, out / name, (), recipe, cache, NO_OVERRIDES, device, progress, notify, request.overwrite
            )
            save(network, out / f"{name}.safetensors")
        return TrainResult(out)
    recipe = read_recipe(method, request.recipe, steps=request.steps, seed=request.seed)
    network = jobs.train(
        method, out, request.subjects, recipe, cache, request.overrides, device, progress, notify, request.overwrite
    )
    return TrainResult(out / WEIGHTS_FILE, network.record["error_mm"], network.record["unmoved_mm"])


@dataclass(frozen=True)
class PersonaliseRequest:
    """``image`` is a patient model, a 4D image, or a cine with its ``model``.

    Attributes:
        method: By default that of ``weights``, or cvae.
        check_on: A cine of the patient, on which to judge what a model taught. ``setup`` is that of either cine.
    """

    image: Path
    out: Path
    method: str | None = None
    weights: Path | None = None
    model: Path | None = None
    setup: Path | None = None
    steps: int | None = None
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None
    check_on: Path | None = None
    overwrite: bool = False


def _is_model(path: Path) -> bool:
    """A model may have any suffix, so it is known by its content."""
    return file_kind(path) == "fit"


def personalise(
    request: PersonaliseRequest, progress: Progress = silent, notify: OnPoint = unheard
) -> PersonaliseResult:
    """Write in ``out`` the personalised weights, a copy of the original ones, the curves and the summary."""
    from motionmodel.networks import base, devices
    from motionmodel.training import personalising

    method, weights = request.method and request.method.lower(), request.weights
    original = weights_file(method or "cvae", weights)
    names = (WEIGHTS_FILE, ORIGINAL_FILE, CURVES_FILE, SUMMARY_FILE)
    inputs, is_model = (
        (request.image, original, request.model, request.setup, request.check_on),
        _is_model(request.image),
    )
    if is_model and request.model:
        raise InputError(f"{request.image} is a model already.", omit("model"))
    if request.setup and is_model and not request.check_on:
        raise InputError("A set-up places a cine, and there is none.", give("check_on", "one"), omit("setup"))
    with atomic_folder(request.out, inputs, names, request.overwrite) as folder:
        device = devices.network_device(request.device)
        network = base.load_method(method, weights, device) if method else base.load(original, device)
        model = read_model(path) if (path := request.image if is_model else request.model) else None
        series, check_on = (
            read_series(path, request.overrides, progress) if path else None
            for path in (None if is_model else request.image, request.check_on)
        )
        setup = None
        for images in (series, check_on):
            if images is not None:
                require_geometry(images, need_orientation=model is not None)
                setup = read_placement(model, request.setup, images.source, request.device, progress)
        result, curves = personalising.personalise(
            network, series, model, setup, request.steps, progress, notify, check_on
        )
        base.save(network, folder / WEIGHTS_FILE)
        shutil.copyfile(original, folder / ORIGINAL_FILE)
        write_curves(folder / CURVES_FILE, curves)
        advice = {name: getattr(result, name) for name in _ADVICE}
        (folder / SUMMARY_FILE).write_text(json.dumps(asdict(result) | advice, indent=2) + "\n", encoding="utf-8")
    return result
