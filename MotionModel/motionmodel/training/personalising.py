"""Fine-tuning a network on one patient, and judging on breaths that it has not seen whether that helped."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError, give, run
from motionmodel.imaging import Series
from motionmodel.motion import PatientModel
from motionmodel.networks import base
from motionmodel.networks.catalogue import NETWORKS, entry_named
from motionmodel.networks.patient import patient_network
from motionmodel.progress import Progress, part_of, silent
from motionmodel.training import slice_fit
from motionmodel.training.cine_samples import cine_sample
from motionmodel.training.cohort import series_subject
from motionmodel.training.comparison import PersonaliseResult
from motionmodel.training.curves import OnPoint, Point, unheard
from motionmodel.training.loop import Samples, Trainer, evaluate
from motionmodel.training.recipe import recipe_for
from motionmodel.training.samples import motion_sample

_STEPS = 240
_LATER_SHARE = 0.3
_LEAST_VOLUMES = 4
_JUDGED_SAMPLES = 64
_RATES = {"small": 0.001, "paper": 1e-5}


@dataclass(frozen=True)
class _Task:
    learner: base.Network
    training: Samples
    held_out: Samples
    measured_against: str


def _on_volumes(network: base.Network, series: Series, work: Path, progress: Progress) -> _Task:
    if len(series) < _LEAST_VOLUMES:
        cause = f"{series.source.name} holds {len(series)} volume(s), and personalising needs {_LEAST_VOLUMES}."
        raise InputError(cause, "give a 4D image", give("model", "a cine, and its model"))
    subject = series_subject(series, work, False, str(network.device), part_of(progress, "Registering", 0, 1))
    earlier, later = subject.split(_LATER_SHARE)
    make = partial(motion_sample, config=network.config)
    return _Task(
        network,
        Samples(partial(make, variety="patient"), [earlier], (0, 0), reuse=2),
        Samples(partial(make, variety="none"), [later], (0, 1)),
        f"the registration of {'phases left out' if subject.times_s is None else 'later breaths'}, throughout the body",
    )


def _on_cine(
    network: base.Network, cine: Series, model: PatientModel, setup: np.ndarray | None, progress: Progress
) -> _Task:
    plane = cine.grids[0] if setup is None else cine.grids[0].transformed(np.linalg.inv(setup))
    patient = patient_network(network, model, plane.centre)
    parts = [clip.split(_LATER_SHARE) for clip in slice_fit.clips(patient, cine, setup, progress)]
    make = partial(slice_fit.clip_sample, patient=patient)
    return _Task(
        slice_fit.SliceFit(patient),
        Samples(make, [earlier for earlier, _ in parts], (0, 0)),
        Samples(partial(make, ahead=False), [later for _, later in parts], (0, 1)),
        "the default method in later breaths, in the cine's plane only",
    )


def _in_plane(network: base.Network, cine: Series, work: Path) -> _Task:
    if cine.kind != "cine":
        raise InputError(f"'{network.method}' is personalised on a cine, and {cine.source.name} is 3D.", "give a cine")
    earlier, later = series_subject(cine, work).split(_LATER_SHARE)
    make = partial(cine_sample, config=network.config)
    return _Task(
        network,
        Samples(make, [earlier], (0, 0)),
        Samples(partial(make, varied=False), [later], (0, 1)),
        "the registration of later frames, in the cine's plane",
    )


@gpu_memory()
def personalise(
    network: base.Network,
    series: Series,
    model: PatientModel | None = None,
    setup: np.ndarray | None = None,
    steps: int | None = None,
    progress: Progress = silent,
    on_point: OnPoint = unheard,
) -> tuple[PersonaliseResult, list[Point]]:
    """Fine-tune ``network`` in place on a 4D image, or on a cine; for 3D motion that needs the patient's ``model``.

    The last 30% is held out; of the phases of a single breath, every fourth. It has no say in the weights.
    """
    if not entry_named(network.method).personal:
        others = ", ".join(name for name, entry in NETWORKS.items() if entry.personal)
        raise InputError(f"'{network.method}' cannot be personalised.", f"choose from {others}")
    if series.kind == "multislice":
        raise InputError(f"{series.source.name} holds unsorted slices.", run("reconstruct", "make a 4D image of it"))
    in_plane = entry_named(network.method).job == "in-plane"
    if series.kind == "cine" and not in_plane and (model is None or not model.is_3d):
        raise InputError(f"{series.source.name} is a cine.", give("model", "a model of the patient's volume too"))
    steps = _STEPS if steps is None else steps
    rate = _RATES[network.record.get("recipe", {}).get("size", "small")]
    settings = {"steps": steps, "learning_rate": rate, "check_every": max(steps // 8, 1), "checked_samples": 32}
    recipe = recipe_for(network.method, settings | {"workers": 0}, "The request")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        if in_plane:
            task = _in_plane(network, series, Path(work, "patient"))
        elif model and series.kind == "cine":
            task = _on_cine(network, series, model, setup, progress)
        else:
            task = _on_volumes(network, series, Path(work, "patient"), progress)
        learner, held_out = task.learner, task.held_out
        before = evaluate(learner, held_out, _JUDGED_SAMPLES, recipe.batch)
        curves = Trainer(learner, task.training, held_out, recipe, Path(work), {}, progress, on_point, True).train()
        after = evaluate(learner, held_out, _JUDGED_SAMPLES, recipe.batch)
    before_mm, after_mm = round(before["error_mm"], 3), round(after["error_mm"], 3)
    errors = PersonaliseResult(
        network.method, before_mm, after_mm, round(after["unmoved_mm"], 3), task.measured_against
    )
    network.record |= {"data": "patient", "error_mm": errors.after_mm, "unmoved_mm": errors.unmoved_mm}
    return errors, curves
