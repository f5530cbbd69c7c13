"""Running every method on one subject."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, Wording
from motionmodel.evaluation.cases import EvalCase, EvalSubject
from motionmodel.evaluation.latent import principal_components
from motionmodel.evaluation.method_configs import MethodConfig, WeightsSource
from motionmodel.evaluation.predictions import Held, NoMotion, Prediction, Tracked
from motionmodel.evaluation.results import Evaluation, Key, LandmarkTrace, LatentMap, SubjectScore
from motionmodel.evaluation.scoring import MetricAccumulator, Question, questions
from motionmodel.evaluation.summary import HOLD, NO_MOTION
from motionmodel.imaging import Landmarks
from motionmodel.motion.breathing import main_axis
from motionmodel.progress import Progress, part_of

_LEAST_CODES = 3

Asked = list[tuple[EvalCase, list[Question]]]


@dataclass(frozen=True)
class ScoringProtocol:
    """What is scored.

    Attributes:
        horizons_ms: Besides 0.
        warm_up_s: The start of each cine, which is tracked and not scored; at most half of it.
        samples: How many frames of each cine have their images, fields and contours scored.
        targets: Score only the landmarks whose labels start with one of these.
    """

    horizons_ms: Sequence[float] = (400.0,)
    warm_up_s: float = 15.0
    samples: int = 5
    targets: Sequence[str] = ()


def _with_targets(case: EvalCase, starts: Sequence[str]) -> EvalCase:
    lowered = tuple(start.lower() for start in starts) or ("",)
    kept = [number for number, label in enumerate(case.landmarks.labels) if label.lower().startswith(lowered)]
    if not kept:
        raise InputError("No landmark's label starts as one of the targets does.")
    landmarks = Landmarks(tuple(case.landmarks.labels[number] for number in kept), case.landmarks.points[kept])
    return replace(case, landmarks=landmarks, positions=case.positions[:, kept])


@dataclass(frozen=True, eq=False)
class Runner:
    """Adds subjects to ``found``. ``paths`` are theirs, to be kept out of it."""

    found: Evaluation
    protocol: ScoringProtocol
    weights: WeightsSource
    paths: Sequence[Path] = ()
    device: str | None = None

    @contextmanager
    def _as_gap(self, number: int, task: str, view: str, names: Sequence[str]) -> Iterator[None]:
        """Whatever stops these methods on this subject is recorded, so that the others' work is not lost."""
        try:
            yield
        except Exception as error:
            reason = f"It failed ({type(error).__name__}: {error})."
            if isinstance(error, InputError):  # A report has no flags, controls or parameters to name.
                reason = Wording()(error.cause, [remedy for remedy in error.remedies if remedy.action == "advise"])
            for other, path in sorted(enumerate(self.paths, 1), key=lambda pair: -len(str(pair[1]))):
                reason = reason.replace(str(path), f"subject {other}") if str(path) != "." else reason
            for name in names:
                self.found.gaps[task, view, name][number] = " ".join(reason.split())

    def _asked(self, subject: EvalSubject, task: str, view: str) -> Asked:
        study, protocol = self.found.study, self.protocol
        horizons = sorted({0.0, *protocol.horizons_ms})
        cases = [_with_targets(case, protocol.targets) for case in subject.cases(study.views[view], task)]
        asked = [
            (case, list(questions(case, study, view, horizons, protocol.warm_up_s, protocol.samples))) for case in cases
        ]
        if not any(own for _, own in asked):
            raise InputError("No true position is known after the warm-up.", "shorten it")
        return [(case, own) for case, own in asked if own]

    def _tracked(
        self, config: MethodConfig, number: int, progress: Progress, case: EvalCase, asked: list[Question]
    ) -> Tracked:
        patient = case.reference.source.patient or case.cine.source.patient
        weights = self.weights.of(config, number - 1, patient, progress)
        horizons = [horizon for one in asked for horizon in (one.horizon_ms, one.sampled_ms)]
        tracked = Tracked(case, config, horizons, weights, self.found.study.latent, self.device, progress)
        frames = np.flatnonzero(np.isfinite(asked[0].true).any(axis=(1, 2)) & tracked.result.states.ok)
        if tracked.codes and len(frames) >= _LEAST_CODES:
            places = principal_components(np.array([tracked.codes[frame] for frame in frames]))
            self.found.latent.append(LatentMap(config.name, number, frames, case.phases[frames], places))
        return tracked

    def _trace(self, name: str, number: int, case: EvalCase, horizon_ms: float, prediction: Prediction) -> None:
        """Keep the path of the landmark that moves most, in the first cine that has a truth throughout."""
        whole = np.flatnonzero(np.isfinite(case.positions).all(axis=2).mean(axis=0) > 0.8)
        if not len(whole) or len(case.cine) < _LEAST_CODES or len(self.found.study.views) > 1:
            return
        landmark = whole[np.nanvar(case.positions[:, whole], axis=0).sum(axis=1).argmax()]
        path = case.positions[:, landmark]
        known = path[np.isfinite(path).all(axis=1)]
        axis = main_axis(known)
        trace = LandmarkTrace(number, horizon_ms, case.times_s, (path - known[0]) @ axis, {})
        if (trace := self.found.traces.setdefault(case.task, trace)).subject == number:
            trace.found[name] = (prediction.positions(horizon_ms)[0][:, landmark] - known[0]) @ axis

    def _score(
        self, name: str, number: int, asked: Asked, predict: Callable[[EvalCase, list[Question]], Prediction]
    ) -> None:
        accumulators: dict[Key, MetricAccumulator] = defaultdict(MetricAccumulator)
        for case, own in asked:
            prediction = predict(case, own)
            for question in own:
                accumulators[Key(case.task, question.condition, question.horizon_ms, name)].add(
                    case, question, prediction
                )
            self._trace(name, number, case, own[-1].horizon_ms, prediction)
        for key, accumulator in accumulators.items():
            if accumulator:
                self.found.scores[key][number] = SubjectScore(accumulator.figures(), accumulator.breakdown())

    def add(self, number: int, subject: EvalSubject, progress: Progress) -> None:
        found = self.found
        found.truths[number] = subject.truth
        by_task = {task: [one for one in found.configs if task in one.tasks] for task in found.study.tasks}
        rounds = [(view, task, configs) for view in found.study.views for task, configs in by_task.items()]
        count, done = sum(len(configs) for *_, configs in rounds), 0
        for view, task, configs in rounds:
            asked: Asked = []
            with self._as_gap(number, task, view, [NO_MOTION, HOLD, *(config.name for config in configs)]):
                if configs:
                    asked = self._asked(subject, task, view)
                    self._score(NO_MOTION, number, asked, lambda case, _: NoMotion(case))
                    self._score(HOLD, number, asked, lambda case, _: Held(case))
            for index, config in enumerate(configs if asked else (), done):
                part = part_of(progress, config.name, index, count)
                part("", 0.0)
                with self._as_gap(number, task, view, [config.name]):
                    self._score(config.name, number, asked, partial(self._tracked, config, number, part))
            done += len(configs)
