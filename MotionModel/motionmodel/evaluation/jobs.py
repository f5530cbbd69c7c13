"""Scoring methods on subjects from files, or on phantoms."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from motionmodel.device import describe_device
from motionmodel.errors import InputError, give
from motionmodel.evaluation.cases import EVIDENCE, EvalSubject
from motionmodel.evaluation.folders import Reading, find_subjects, open_subject
from motionmodel.evaluation.method_configs import MethodConfig, Training, WeightsSource, configs_named
from motionmodel.evaluation.phantoms import PhantomSubject
from motionmodel.evaluation.results import Evaluation
from motionmodel.evaluation.running import Runner, ScoringProtocol
from motionmodel.evaluation.studies import StudyDesign, study_named
from motionmodel.forecasting.forecaster import check_horizons
from motionmodel.methods.table import METHODS
from motionmodel.networks.catalogue import NETWORKS
from motionmodel.progress import Progress, silent
from motionmodel.training.cohort import FIRST_PHANTOM

_PROTOCOL, _READING, _TRAINING = ScoringProtocol(), Reading(), Training()


@dataclass(frozen=True)
class Phantoms:
    """The phantoms of ``count`` seeds from ``seed`` on."""

    count: int = 6
    seed: int = 0
    contrast: str = "mri"


def _phantoms(given: Phantoms, study: StudyDesign, reading: Reading) -> list[Callable[[], EvalSubject]]:
    if not 0 <= given.seed < given.seed + given.count <= FIRST_PHANTOM:
        raise InputError(f"Phantoms from seed {FIRST_PHANTOM} on are for training.", "use lower seeds, from 0")
    session = replace(study.session, duration_s=reading.duration_s or study.session.duration_s)
    seeds = range(given.seed, given.seed + given.count)
    return [
        partial(PhantomSubject, seed, given.contrast, session, reading.model_from, reading.device) for seed in seeds
    ]


def _files(paths: Sequence[Path], reading: Reading, progress: Progress) -> list[Callable[[], EvalSubject]]:
    # A file that cannot be read stops the evaluation before it has taken any time. The first is about to be read.
    for index, path in enumerate(paths[1:], 1):
        progress("Checking the subjects", index / len(paths))
        open_subject(path, reading)
    return [partial(open_subject, path, reading) for path in paths]


def _configs(methods: Sequence[str], name: str) -> list[MethodConfig]:
    study = study_named(name)
    chosen = configs_named(methods or study.methods or list(METHODS))
    if not chosen:
        raise InputError("The baselines are always included.", give("methods", "a method to put beside them"))
    for config in chosen:
        if not set(config.tasks) & set(study.tasks):
            raise InputError(f"The study '{name}' is of 3D motion, and '{config.method}' is in-plane.", "leave it out")
    return list({variant.name: variant for config in chosen for variant in study.variants(config)}.values())


def _settings(
    subjects: Sequence[Path] | Phantoms, study: StudyDesign, protocol: ScoringProtocol, reading: Reading
) -> dict[str, str]:
    if isinstance(subjects, Phantoms):
        seconds = reading.duration_s or study.session.duration_s
        who = (
            f"{subjects.count} simulated ({subjects.contrast}), with seeds from {subjects.seed}, for {seconds:g} s each"
        )
    else:
        who = f"{len(subjects)} from files, numbered as they were given, or by name within a folder"
        who += f"; the first {reading.duration_s:g} s of each cine" if reading.duration_s else ""
    evidence = EVIDENCE[reading.model_from] if reading.model_from else "the best images that each subject has"
    return {
        "Subjects": who,
        "Models": f"Of {evidence}",
        "Landmarks": f"Those starting with {' or '.join(protocol.targets)}" if protocol.targets else "All",
        "Scored": f"Every frame after {protocol.warm_up_s:g} s (or half of the cine), trusted or not"
        + (f"; images, fields and contours in up to {protocol.samples} of them" if protocol.samples else ""),
        "Device": describe_device(reading.device),
    }


def _report(progress: Progress, index: int, count: int, stage: str, done: float) -> None:
    progress(f"Subject {index + 1} of {count}, {stage}", (index + done) / count)


def evaluate(
    subjects: Sequence[Path] | Phantoms = Phantoms(),
    methods: Sequence[str] = (),
    study: str = "compare",
    *,
    protocol: ScoringProtocol = _PROTOCOL,
    reading: Reading = _READING,
    training: Training = _TRAINING,
    train: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Run ``methods`` on every subject, and score them beside the two baselines.

    Args:
        subjects: One folder of subjects, or each one's file or folder.
        methods: By default all of them, or those that the study is about.
        train: Train every network, leaving each subject out in turn. A network that is named in ``methods`` and has
            no weights is trained in any case.
    """
    configs, design = _configs(methods, study), study_named(study)
    check_horizons([horizon / 1000 for horizon in (0.0, *protocol.horizons_ms)])
    if reading.model_from not in (None, *EVIDENCE):
        raise InputError(f"A model cannot be made from '{reading.model_from}'.", f"choose from {', '.join(EVIDENCE)}")
    networks = {config.method for config in configs if METHODS[config.method].weights}
    bare = {name for name in networks if methods and not NETWORKS[name].shipped and name not in training.weights}
    training = replace(training, methods=training.methods | (networks if train else bare))
    training.check(configs)

    if isinstance(subjects, Phantoms):
        paths, openers = [], _phantoms(subjects, design, reading)
    else:
        paths = find_subjects(subjects)
        openers = _files(paths, reading, progress)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        weights = WeightsSource(training, paths, training.cache or Path(scratch), reading.overrides, reading.device)
        origins = {config.name: weights.origin(config) for config in configs}
        found = Evaluation(study, configs, origins, _settings(paths or subjects, design, protocol, reading))
        runner = Runner(found, protocol, weights, paths, reading.device)
        for index, opener in enumerate(openers):
            part = partial(_report, progress, index, len(openers))
            part("preparing", 0.0)
            runner.add(index + 1, opener(), part)
    return found
