"""Every subject's figures, and the summary and tests that follow from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motionmodel.evaluation.method_configs import MethodConfig
from motionmodel.evaluation.significance import Paired, corrected, paired
from motionmodel.evaluation.studies import StudyDesign, study_named
from motionmodel.evaluation.summary import (
    BASELINES,
    FIGURES,
    HOLD,
    NO_MOTION,
    SUMMARY_COLUMNS,
    SUMMARY_FILE,
    SummaryRow,
)
from motionmodel.io.tables import write_table

_DIGITS = 5
_NOTHING_TO_HOLD = "It needs the truth in a frame and again a horizon later."


class Key(NamedTuple):
    task: str
    condition: str
    horizon_ms: float
    method: str

    @classmethod
    def of(cls, row: SummaryRow) -> Key:
        return cls(row.task, row.condition, row.horizon_ms, row.method)


@dataclass(frozen=True)
class SubjectScore:
    figures: dict[str, float]
    breakdown: dict[tuple[str, str], dict[str, float]]


@dataclass(frozen=True, eq=False)
class LatentMap:
    """``places`` (n, 2) of one subject's codes, with each one's frame and phase."""

    method: str
    subject: int
    frames: np.ndarray
    phases: np.ndarray
    places: np.ndarray


@dataclass(frozen=True, eq=False)
class LandmarkTrace:
    """A subject's landmark along its main direction, in mm: the truth, and each method's ``horizon_ms`` ahead."""

    subject: int
    horizon_ms: float
    times_s: np.ndarray
    true: np.ndarray
    found: dict[str, np.ndarray]


class MethodTest(NamedTuple):
    key: Key
    against: str
    test: Paired


def numbered(subjects: Sequence[int]) -> str:
    return f"Subject{'s' * (len(subjects) > 1)} {', '.join(map(str, subjects))}"


@dataclass(eq=False)
class Evaluation:
    """Subjects are numbered from 1, and never named.

    Attributes:
        truths: Where each subject's truth comes from.
        origins: Where each method's weights come from.
        gaps: By task, view and method: why each subject is missing.
        settings: How it was run, in words.
    """

    name: str
    configs: Sequence[MethodConfig]
    origins: dict[str, str]
    settings: dict[str, str]
    truths: dict[int, str] = field(default_factory=dict)
    scores: dict[Key, dict[int, SubjectScore]] = field(default_factory=lambda: defaultdict(dict))
    gaps: dict[tuple[str, str, str], dict[int, str]] = field(default_factory=lambda: defaultdict(dict))
    traces: dict[str, LandmarkTrace] = field(default_factory=dict)
    latent: list[LatentMap] = field(default_factory=list)

    @property
    def study(self) -> StudyDesign:
        return study_named(self.name)

    def errors(self, key: Key) -> dict[int, float]:
        """Each subject's mean error in mm."""
        return {subject: score.figures["error_mm"] for subject, score in self.scores.get(key, {}).items()}

    def _gap(self, key: Key) -> str:
        reasons = defaultdict(list)
        view = key.condition if key.condition in self.study.views else ""
        for subject, reason in self.gaps.get((key.task, view, key.method), {}).items():
            reasons[reason].append(subject)
        return " ".join(
            why if len(who) == len(self.truths) else f"{numbered(who)}: {why}" for why, who in reasons.items()
        )

    def _row(self, key: Key, ranked: Mapping[Key, float]) -> SummaryRow:
        scores, errors, figures = self.scores.get(key, {}).values(), list(self.errors(key).values()), {}
        for name in FIGURES:
            if values := [score.figures[name] for score in scores if name in score.figures]:
                figures[name] = max(values) if name == "error_max_mm" else float(np.mean(values))
        rank = 1 + sum(mean < ranked[key] for mean in ranked.values()) if key in ranked else None
        spread = float(np.std(errors, ddof=1)) if len(errors) > 1 else None
        gap = _NOTHING_TO_HOLD if key.method == HOLD and not errors else self._gap(key)
        return SummaryRow(*key[:3], rank, key.method, len(errors), spread, figures, gap)

    def _rows(self, task: str, condition: str) -> Iterator[SummaryRow]:
        horizons = sorted({key.horizon_ms for key in self.scores if key[:2] == (task, condition)})
        own = [config for config in self.configs if task in config.tasks]
        if not horizons:
            if not self.study.parts or (condition == self.study.parts[0] and all(k.task != task for k in self.scores)):
                # A method that was scored in its other task has no gap to state.
                ran = {key.method for key in self.scores if key.condition == condition}
                yield from (self._row(Key(task, condition, 0.0, e.name), {}) for e in own if e.name not in ran)
            return
        for horizon in horizons:
            # At no horizon, the position that is held is the truth itself.
            names = [NO_MOTION, *[HOLD] * (horizon > 0 or len(horizons) == 1), *(config.name for config in own)]
            keys = [Key(task, condition, horizon, name) for name in names]
            means = {key: float(np.mean(list(self.errors(key).values()) or [np.inf])) for key in keys}
            keys.sort(key=means.__getitem__)
            everyone = self.errors(Key(task, condition, horizon, NO_MOTION)).keys()
            ranked = {key: means[key] for key in keys if self.errors(key).keys() == everyone}
            yield from (self._row(key, ranked) for key in sorted(keys, key=lambda key: key not in ranked))

    @cached_property
    def summary(self) -> list[SummaryRow]:
        """Means over subjects, except for the worst error. Only methods that ran on the same subjects are ranked."""
        study = self.study
        return [row for task in study.tasks for condition in study.conditions for row in self._rows(task, condition)]

    def _rivals(self, key: Key) -> dict[str, Key]:
        """The baselines, the first method, the method's own first variant, and itself in the first condition."""
        if key.method in BASELINES:
            return {}
        own = [config for config in self.configs if key.task in config.tasks]
        method = next(config.method for config in own if config.name == key.method)
        names = (*BASELINES, own[0].name, next(config.name for config in own if config.method == method))
        first = self.study.conditions[0]
        rivals = {name: key._replace(method=name) for name in names} | {first: key._replace(condition=first)}
        return {name: rival for name, rival in rivals.items() if rival != key}

    @cached_property
    def comparisons(self) -> list[MethodTest]:
        """Holm's correction is over all tests of one task and horizon against the same rival."""
        families: dict[tuple[str, float, str], dict[Key, Paired]] = defaultdict(dict)
        for key in map(Key.of, self.summary):
            for name, rival in self._rivals(key).items():
                if test := paired(self.errors(key), self.errors(rival)):
                    families[key.task, key.horizon_ms, name][key] = test
        return [
            MethodTest(key, against, test)
            for (_, _, against), family in families.items()
            for key, test in zip(family, corrected(list(family.values())), strict=True)
        ]


def _write(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    rounded = ([float(f"{cell:.{_DIGITS}g}") if isinstance(cell, float) else cell for cell in row] for row in rows)
    write_table(path, header, rounded)


def write_tables(folder: Path, found: Evaluation) -> None:
    scores = [(*key, subject, score) for key, own in found.scores.items() for subject, score in own.items()]
    _write(folder / SUMMARY_FILE, SUMMARY_COLUMNS, (row.cells for row in found.summary))
    _write(
        folder / "subjects.csv",
        (*Key._fields, "subject", *FIGURES),
        ((*who, *map(score.figures.get, FIGURES)) for *who, score in scores),
    )
    _write(
        folder / "errors.csv",
        (*Key._fields, "subject", "by", "value", "count", "error_mm", "error_p95_mm", "error_max_mm"),
        ((*who, *part, *figures.values()) for *who, score in scores for part, figures in score.breakdown.items()),
    )
    _write(
        folder / "tests.csv",
        (*Key._fields, "against", *(column.name for column in fields(Paired))),
        ((*key, against, *astuple(test)) for key, against, test in found.comparisons),
    )
    if found.latent:
        points = (
            (one.method, one.subject, frame, phase, *place)
            for one in found.latent
            for frame, phase, place in zip(one.frames.tolist(), one.phases, one.places.tolist(), strict=True)
        )
        _write(folder / "latent.csv", ("method", "subject", "frame", "phase", "component_1", "component_2"), points)
