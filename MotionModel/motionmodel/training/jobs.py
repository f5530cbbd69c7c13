"""Training a network, from its subjects' files to its weights."""

from __future__ import annotations

import json
import pkgutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError, enable, give
from motionmodel.io.images import NO_OVERRIDES, Overrides
from motionmodel.networks import base
from motionmodel.networks.catalogue import WEIGHTS_FILE, entry_named, weights_file
from motionmodel.networks.motion import FRAME_SKIP, MotionConfig
from motionmodel.progress import Progress, silent
from motionmodel.training import cohort, processes
from motionmodel.training.checkpoint import CHECKPOINT_FILE
from motionmodel.training.curves import CURVES_FILE, OnPoint, Point, unheard
from motionmodel.training.loop import Samples, Trainer
from motionmodel.training.recipe import TrainingRecipe, recipe_for
from motionmodel.training.subjects import CachedSubject


def _start(method: str, recipe: TrainingRecipe) -> base.Network | None:
    entry = entry_named(method)
    if recipe.start:
        return base.load(weights_file(method, None if recipe.start == "shipped" else Path(recipe.start)))
    is_usual = recipe.size == "small" and not recipe.network
    if entry.parent and (is_usual or pkgutil.resolve_name(entry.network).pretrained):
        return base.load(weights_file(entry.parent))
    return None


def _untrained(method: str, recipe: TrainingRecipe) -> base.Network:
    start, entry, settings = _start(method, recipe), entry_named(method), recipe.network
    if start and isinstance(start.config, MotionConfig) and entry.job == "3d" and recipe.size == "small":
        if start.config.own_modes:
            cause = f"{recipe.start} holds one patient's own motion, so it is no start for training on others."
            raise InputError(cause, "start from weights that are not personalised")
        # Weights must see frames as they did when they learned.
        settings = {name: getattr(start.config, name) for name in FRAME_SKIP} | settings
    torch.manual_seed(recipe.seed)
    network = base.build(method, recipe.size, settings, "The recipe")
    if start:
        base.adopt(network, start, recipe.start or f"the shipped '{entry.parent}'")
    return network


def _check_folder(out: Path, overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file.", "give the name of a folder to write into")
    for name in (WEIGHTS_FILE, CURVES_FILE):
        if (out / name).exists() and not (overwrite or (out / CHECKPOINT_FILE).exists()):
            cause = f"{out} already holds {name}, and no training to resume."
            raise InputError(cause, give("out", "another folder"), enable("overwrite", "to replace it"))


def train_on(
    network: base.Network,
    training: Sequence[CachedSubject],
    held_out: Sequence[CachedSubject],
    recipe: TrainingRecipe,
    out: Path,
    progress: Progress = silent,
    on_point: OnPoint = unheard,
) -> list[Point]:
    """Train ``network`` on prepared subjects, or resume that, and write its weights and curves in ``out``."""
    make = partial(pkgutil.resolve_name(entry_named(network.method).sampler), config=network.config)
    samples = Samples(make, training, (recipe.seed, 0), recipe.reuse), Samples(make, held_out, (recipe.seed, 1))
    settings = {name: value for name, value in asdict(recipe).items() if name not in ("workers", "precision")}
    subjects = [[subject.folder.name for subject in part] for part in (training, held_out)]
    run = json.loads(json.dumps({"method": network.method, "subjects": subjects, **settings}))
    curves = Trainer(network, *samples, recipe, out, run, progress, on_point).train()
    best = min((point for point in curves if point.stage == curves[-1].stage), key=lambda point: point.validation_loss)
    network.record = {
        "data": "phantoms" if all(s.folder.name.startswith("phantom") for s in training) else "subjects",
        "subjects": len(training),
        "held_out": len(held_out),
        "recipe": asdict(replace(recipe, start=recipe.start and "earlier weights")),
        "error_mm": best.error_mm,
        "unmoved_mm": best.unmoved_mm,
    }
    if not processes.rank():
        base.save(network, out / WEIGHTS_FILE)
    return curves


@gpu_memory()
def train(
    method: str,
    out: Path,
    subjects: Sequence[Path] = (),
    recipe: TrainingRecipe | None = None,
    cache: Path | None = None,
    overrides: Overrides = NO_OVERRIDES,
    device: str | None = None,
    progress: Progress = silent,
    on_point: OnPoint = unheard,
    overwrite: bool = False,
) -> base.Network:
    """Train the network ``method`` on ``subjects``, or without any on phantoms. Calling it again resumes."""
    recipe, cache = recipe or recipe_for(method), cache or out / "cache"
    _check_folder(out, overwrite)
    network = _untrained(method, recipe)
    with processes.joined(device) as chosen:
        progress = silent if processes.rank() else progress
        with processes.first_process_first():
            if subjects:
                kinds, ultrasound = entry_named(method).kinds, recipe.contrast == "ultrasound"
                found = cohort.file_subjects(subjects, kinds, cache, ultrasound, overrides, str(chosen), progress)
            else:
                found = cohort.phantom_subjects(recipe.phantoms, recipe.contrast, cache, progress, recipe.atypical)
        parts = cohort.split(found, recipe.validation_share, recipe.seed)
        train_on(network.to(chosen), *parts, recipe, out, progress, on_point)
    return network
