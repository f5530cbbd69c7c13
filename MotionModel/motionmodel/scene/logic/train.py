"""A training in the library: setting it up, running or resuming it, and tidying up after it."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.io.atomic import atomic_folder
from motionmodel.networks.catalogue import WEIGHTS_FILE
from motionmodel.panels.tasks import InWorker, Task
from motionmodel.panels.train.monitor import Monitor
from motionmodel.scene.logic import library
from motionmodel.training.curves import CURVES_FILE
from motionmodel.training.recipe import Recipe

_RECIPE_FILE = "recipe.toml"
_START_FILE = "start.safetensors"


def _prepared(subjects: bool) -> Path:
    return library.folder() / (".subjects" if subjects else ".phantoms")


def _toml(recipe: Recipe) -> str:
    # JSON writes these numbers, words, booleans and lists as TOML does.
    settings = asdict(recipe)
    settings |= {f"network.{name}": value for name, value in settings.pop("network").items()}
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())


def set_up(name: str, method: str, subjects: Sequence[Path], recipe: Recipe, start: Path | None) -> library.Model:
    """Add an unfinished model. It keeps a copy of the weights that it starts from, so that it can always resume."""
    target, job = library.new_folder(name), [str(path) for path in subjects]
    with atomic_folder(target) as staging:
        if start is not None:
            shutil.copyfile(start, staging / _START_FILE)
        own = replace(recipe, start=_START_FILE if start else "")
        (staging / _RECIPE_FILE).write_text(_toml(own), encoding="utf-8")
        (staging / library.JOB_FILE).write_text(json.dumps([method, job]), encoding="utf-8")
    return library.Model(target.name, method, target / WEIGHTS_FILE, {}, job)


def run(model: library.Model, monitor: Monitor, options: Sequence[object]) -> Task:
    """Train an unfinished model from where it is. One that is refused before its first checkpoint is removed."""
    folder, subjects = model.folder, model.job or []
    arguments = ["train", *subjects, "--method", model.method, "--recipe", folder / _RECIPE_FILE, *options]
    try:
        with monitor.watching(folder) as hear:
            yield InWorker("Starting", [*arguments, "--cache", _prepared(bool(subjects)), "--out", folder], hear)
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
