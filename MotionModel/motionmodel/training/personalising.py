"""Fine-tuning a network on one patient, and judging on breaths that it has not seen whether that helped."""

from __future__ import annotations

import copy
import pkgutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError, give, omit, run
from motionmodel.imaging import Series
from motionmodel.motion import PatientModel
from motionmodel.networks import base
from motionmodel.networks.catalogue import NETWORKS, entry_named
from motionmodel.networks.patient import patient_network
from motionmodel.networks.ultrasound import Ultrasound
from motionmodel.progress import Progress, part_of, silent
from motionmodel.training import slice_fit, trials
from motionmodel.training.cine_samples import cine_sample
from motionmodel.training.cohort import series_subject
from motionmodel.training.comparison import LEAST_VOLUMES, PersonaliseResult
from motionmodel.training.curves import OnPoint, Point, unheard
from motionmodel.training.loop import Samples, Trainer
from motionmodel.training.model_subject import model_subject
from motionmodel.training.own_prior import give_own_prior
from motionmodel.training.recipe import recipe_for
from motionmodel.training.subjects import CachedSubject

_STEPS, _STEPS_WITH_FRAME_SKIP = 240, 120
_LATER_SHARE = 0.3
_RATES = {"small": 0.001, "paper": 1e-5}


@dataclass(frozen=True)
class _Task:
    """``held_out`` is for the learning curve, and the ``trial`` for the verdict."""

    learner: base.Network
    training: Samples
    held_out: Samples
    trial: trials.Trial
    frozen: tuple[str, ...] = ()


def _on_subject(network: base.Network, earlier: CachedSubject, later: CachedSubject, trial: trials.Trial) -> _Task:
    assert trial.model is not None
    give_own_prior(network, trial.model, earlier.moving.mean(axis=0))
    make = partial(pkgutil.resolve_name(entry_named(network.method).sampler), config=network.config)
    training = Samples(partial(make, variety="patient"), [earlier], (0, 0), reuse=3)
    # Warps of one patient's own images would teach the frame skip to trust what real frames do not show.
    return _Task(network, training, Samples(partial(make, variety="none"), [later], (0, 1)), trial, ("frame_skip",))


def _on_model(network: base.Network, model: PatientModel, trial: trials.Trial | None, work: Path) -> _Task:
    subject = model_subject(model, work, isinstance(network, Ultrasound))
    return _on_subject(network, subject, subject, trial or trials.drawn_trial(model, subject))


def _on_volumes(network: base.Network, series: Series, work: Path, progress: Progress) -> _Task:
    if len(series) < LEAST_VOLUMES:
        cause = f"{series.source.name} holds {len(series)} volume(s), and a 4D image has at least {LEAST_VOLUMES}."
        raise InputError(cause, run("fit", "make a model, and personalise on that"))
    registering = part_of(progress, "Registering", 0, 1)
    subject = series_subject(series, work, isinstance(network, Ultrasound), str(network.device), registering)
    earlier, later = subject.split(_LATER_SHARE)
    return _on_subject(network, earlier, later, trials.phase_trial(series, earlier, later))


def _on_cine(
    network: base.Network, cine: Series, model: PatientModel, setup: np.ndarray | None, progress: Progress
) -> _Task:
    plane = cine.grids[0] if setup is None else cine.grids[0].transformed(np.linalg.inv(setup))
    if model.has_measured_breath:  # An assumed breath would only stand in the way of what the cine teaches.
        give_own_prior(network, model, plane.centre)
    patient = patient_network(network, model, plane.centre)
    parts = [clip.split(_LATER_SHARE) for clip in slice_fit.clips(patient, cine, setup, progress)]
    learned_s = max(earlier.frames[-1][0] for earlier, _ in parts)
    make = partial(slice_fit.clip_sample, patient=patient)
    return _Task(
        slice_fit.SliceFit(patient),
        Samples(make, [earlier for earlier, _ in parts], (0, 0)),
        Samples(partial(make, ahead=False), [later for _, later in parts], (0, 1)),
        trials.cine_trial(cine, model, setup, sum(frame.time_s <= learned_s for frame in cine.frames())),
    )


def _in_plane(network: base.Network, cine: Series | None, work: Path) -> _Task:
    if cine is None or cine.kind != "cine":
        given = "a model" if cine is None else cine.source.name
        raise InputError(f"'{network.method}' is personalised on a cine, and {given} is 3D.", "give a cine")
    earlier, later = series_subject(cine, work).split(_LATER_SHARE)
    make = partial(cine_sample, config=network.config)
    return _Task(
        network,
        Samples(make, [earlier], (0, 0)),
        Samples(partial(make, varied=False), [later], (0, 1)),
        trials.forecast_trial(cine, _LATER_SHARE),
    )


def _task(
    network: base.Network,
    series: Series | None,
    model: PatientModel | None,
    setup: np.ndarray | None,
    check_on: Series | None,
    work: Path,
    progress: Progress,
) -> _Task:
    if series is not None and check_on is not None:
        raise InputError(f"Part of {series.source.name} is held out already, to check on.", omit("check_on"))
    if series is not None and series.kind == "multislice":
        raise InputError(f"{series.source.name} holds unsorted slices.", run("reconstruct", "make a 4D image of it"))
    if entry_named(network.method).job == "in-plane":
        return _in_plane(network, series, work)
    if series is not None and series.kind != "cine":
        return _on_volumes(network, series, work, progress)
    if model is None or not model.is_3d:
        raise InputError(f"'{network.method}' needs the patient's volume.", give("model", "a model of it"))
    if series is not None and not isinstance(network, Ultrasound):
        return _on_cine(network, series, model, setup, progress)
    # Speckle changes from frame to frame, so ultrasound learns from the model even when it is given a cine.
    cine = check_on if series is None else series
    progress("Drawing breaths", 0.0)
    return _on_model(network, model, None if cine is None else trials.cine_trial(cine, model, setup), work)


@gpu_memory()
def personalise(
    network: base.Network,
    series: Series | None,
    model: PatientModel | None = None,
    setup: np.ndarray | None = None,
    steps: int | None = None,
    progress: Progress = silent,
    on_point: OnPoint = unheard,
    check_on: Series | None = None,
) -> tuple[PersonaliseResult, list[Point]]:
    """Fine-tune ``network`` in place on a 4D image, on a cine, or with no ``series`` on the patient's ``model`` alone.

    For 3D motion a cine needs the model too. The last 30% of a series is held out; of the phases of a single breath,
    every fourth. What a model taught is judged on the cine ``check_on``. Neither has any say in the weights.
    """
    if not entry_named(network.method).personal:
        others = ", ".join(name for name, entry in NETWORKS.items() if entry.personal)
        raise InputError(f"'{network.method}' cannot be personalised.", f"choose from {others}")
    if steps is None:
        steps = _STEPS_WITH_FRAME_SKIP if getattr(network.config, "frame_skip", False) else _STEPS
    rate = _RATES[network.record.get("recipe", {}).get("size", "small")]
    settings = {"steps": steps or 1, "learning_rate": rate, "check_every": max(steps // 6, 1), "checked_samples": 16}
    recipe = recipe_for(network.method, settings | {"workers": 0}, "The request")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        work, curves = Path(folder), []
        base.save(network, work / "original")
        learner = network if steps else copy.deepcopy(network)
        task = _task(learner, series, model, setup, check_on, work / "patient", progress)
        if steps:
            samples = task.training, task.held_out
            curves = Trainer(task.learner, *samples, recipe, work, {}, progress, on_point, True, task.frozen).train()
        network.record |= {"data": "patient"}
        base.save(network, work / "personalised")
        trial = task.trial
        errors = {"unmoved": trial.errors_of(trial.unmoved), "default": trial.errors()}
        for number, name in enumerate(("original", "personalised")):
            progress("Judging", number / 2)
            errors[name] = trial.errors(method=network.method, weights=work / name, device=str(network.device))
    found = PersonaliseResult.of(
        network.method, errors, trial.times_s, trial.depths, trial.measured_against, trial.real
    )
    network.record |= {"error_mm": found.after_mm, "unmoved_mm": found.unmoved_mm}
    return found, curves
