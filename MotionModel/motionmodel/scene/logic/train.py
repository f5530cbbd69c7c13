"""Motion Train's jobs. A training in the library is set up, run or resumed, and tidied up after."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.io.atomic import atomic_folder
from motionmodel.networks.catalogue import WEIGHTS_FILE, weights_file
from motionmodel.scene.logic import library
from motionmodel.scene.logic.models import FittedModels
from motionmodel.scene.logic.personalise import new_target, personalising
from motionmodel.scene.logic.tasks import OnEvent, Runner, Task, in_worker, unheard
from motionmodel.training.comparison import PersonaliseResult
from motionmodel.training.curves import CURVES_FILE
from motionmodel.training.recipe import TrainingRecipe, recipe_for
from motionmodel.translation import tr as _

_RECIPE_FILE = "recipe.toml"
_START_FILE = "start.safetensors"


class TrainLogic:
    """Adds models to the library that Motion Track chooses weights from. Raises ``InputError`` for bad input."""

    def __init__(self, run: Runner) -> None:
        self._run, self.models = run, FittedModels()

    def train(
        self, name: str, method: str, subjects: Sequence[Path] = (), device: str | None = None, **settings: Any
    ) -> library.Model | None:
        """Train on these subjects, or on phantoms. ``settings`` replace those of the method's usual recipe."""
        recipe = recipe_for(method, settings)
        start = start_weights(method, recipe)
        model = set_up(name, method, [Path(path).absolute() for path in subjects], recipe, start)
        self._run(training(model, device))
        return library.chosen(method, model.name)

    def personalise(
        self, method: str, weights: str = "", on_cine: bool = False, steps: int | None = None, device: str | None = None
    ) -> tuple[str, PersonaliseResult]:
        """Fine-tune the named ``weights``, or the shipped ones, on Motion Track's patient. Gives the new name too."""
        if (start := library.chosen(method, weights)) is None:
            raise InputError(_("The library has no such weights of {method}.").format(method=method), _("train some"))
        target, results = new_target(start), list[PersonaliseResult]()
        self._run(personalising(self.models, start, target, on_cine, steps, device, results.append))
        return target.name, results[0]


def start_weights(method: str, recipe: TrainingRecipe) -> Path | None:
    return weights_file(method, None if recipe.start == "shipped" else Path(recipe.start)) if recipe.start else None


def _prepared(subjects: bool) -> Path:
    return library.folder() / (".subjects" if subjects else ".phantoms")


def _toml(recipe: TrainingRecipe) -> str:
    # JSON writes these numbers, words, booleans and lists as TOML does.
    settings = asdict(recipe)
    settings |= {f"network.{name}": value for name, value in settings.pop("network").items()}
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())


def set_up(
    name: str, method: str, subjects: Sequence[Path], recipe: TrainingRecipe, start: Path | None
) -> library.Model:
    """Add an unfinished model. It keeps a copy of the weights that it starts from, so that it can always resume."""
    target, job = library.new_folder(name), [str(path) for path in subjects]
    with atomic_folder(target) as staging:
        if start is not None:
            shutil.copyfile(start, staging / _START_FILE)
        own = replace(recipe, start=_START_FILE if start else "")
        (staging / _RECIPE_FILE).write_text(_toml(own), encoding="utf-8")
        (staging / library.JOB_FILE).write_text(json.dumps([method, job]), encoding="utf-8")
    return library.Model(target.name, method, target / WEIGHTS_FILE, {}, job)


def training(model: library.Model, device: str | None, on_event: OnEvent = unheard) -> Task:
    """Train an unfinished model from where it is. One that is refused before its first checkpoint is removed."""
    folder, subjects = model.folder, tuple(map(Path, model.job or ()))
    given: dict[str, Any] = {"recipe": folder / _RECIPE_FILE, "cache": _prepared(bool(subjects)), "device": device}
    try:
        yield from in_worker(
            _("Starting"),
            lambda: (workflows.train, workflows.TrainRequest(folder, subjects, model.method, **given)),
            on_event,
        )
    except InputError:
        if not (folder / CURVES_FILE).exists():
            shutil.rmtree(folder)
        raise
    (folder / library.JOB_FILE).unlink()
    for file in folder.glob("*.safetensors"):
        if file != model.weights:
            file.unlink()
    drop_unneeded_subjects()


def drop_unneeded_subjects() -> None:
    """Prepared subjects are copies of patients' images, so they go once no training can be resumed on them."""
    if not any(model.job for model in library.models()):
        shutil.rmtree(_prepared(subjects=True), ignore_errors=True)
