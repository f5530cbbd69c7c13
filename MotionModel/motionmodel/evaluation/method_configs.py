"""The methods in an evaluation, and the weights that each may use on each subject."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from motionmodel.errors import InputError
from motionmodel.evaluation.summary import BASELINES, CORRECTED, IN_3D, IN_PLANE
from motionmodel.io.images import NO_OVERRIDES, Overrides
from motionmodel.methods.table import METHODS, method_named
from motionmodel.networks.catalogue import NETWORKS, read_weights, weights_file
from motionmodel.progress import Progress, part_of, silent
from motionmodel.training.cohort import file_subject
from motionmodel.training.jobs import train
from motionmodel.training.recipe import Recipe, read_recipe

_FINE_TUNING_STEPS = 300
_FINE_TUNING: dict[str, Any] = {"learning_rate": 0.001, "check_every": 50}


@dataclass(frozen=True, eq=False)
class MethodConfig:
    """A method, perhaps altered by a study, which then describes it in ``variant``.

    Attributes:
        evidence: What its model is made from, if not the usual.
        network: Changes to its network, which is then trained from nothing.
    """

    method: str
    correct: bool = False
    variant: str = ""
    evidence: str | None = None
    network: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.method + CORRECTED * self.correct + (f", {self.variant}" if self.variant else "")

    @property
    def tasks(self) -> tuple[str, ...]:
        model = METHODS[self.method].model
        if model == "none":
            return (IN_PLANE,)
        return (IN_3D, IN_PLANE) if model == "optional" and not self.evidence else (IN_3D,)


def entrants_named(names: Sequence[str]) -> list[MethodConfig]:
    """The baselines may be named too. They are always there, and are no entrants."""
    entrants = []
    for name in dict.fromkeys(name.strip().lower() for name in names):
        method = name.removesuffix(CORRECTED)
        if name not in BASELINES:
            if not method_named(method).correctable and method != name:
                raise InputError(f"The method '{method}' cannot be corrected by the image. Leave {CORRECTED} out.")
            entrants.append(MethodConfig(method, method != name))
    return entrants


@dataclass(frozen=True)
class Training:
    """Which networks are trained, and how.

    Attributes:
        methods: Those to train. The others run with ``weights``, or with their shipped ones.
        recipe: Followed just as `train` does. Without it, weights that exist are fine-tuned.
        cache: Keeps prepared subjects and trainings, so that a second run resumes them.
    """

    weights: Mapping[str, Path] = field(default_factory=dict)
    recipe: Path | None = None
    steps: int | None = None
    cache: Path | None = None
    methods: frozenset[str] = frozenset()

    def trains(self, entrant: MethodConfig) -> bool:
        return bool(entrant.network) or entrant.method in self.methods

    def recipe_of(self, entrant: MethodConfig) -> Recipe:
        method, given = entrant.method, self.weights.get(entrant.method)
        if entrant.network:
            recipe = read_recipe(method, self.recipe, steps=self.steps)
            return replace(recipe, start="", network=recipe.network | dict(entrant.network))
        start = str(given.resolve()) if given else None
        if self.recipe or not (given or NETWORKS[method].shipped):
            return read_recipe(method, self.recipe, steps=self.steps, start=start)
        return read_recipe(method, **_FINE_TUNING, steps=self.steps or _FINE_TUNING_STEPS, start=start or "shipped")

    def check(self, entrants: Sequence[MethodConfig]) -> None:
        """Refuse a wrong recipe or weights file now, and not as a gap an hour later."""
        for method, path in self.weights.items():
            if not any(entrant.method == method and METHODS[method].weights for entrant in entrants):
                raise InputError(f"--weights names '{method}', which is no network of this evaluation. Check the name.")
            if any(entrant.method == method and entrant.network for entrant in entrants):
                raise InputError(f"This study trains '{method}' from nothing. Leave --weights out.")
            if (own := read_weights(weights_file(method, path))[1]["method"]) != method:
                raise InputError(f"{path} holds weights for '{own}', not '{method}'. Give it as {own}={path}.")
        recipes = [self.recipe_of(entrant) for entrant in entrants if self.trains(entrant)]
        if (self.recipe or self.steps) and not recipes:
            raise InputError(
                "--recipe and --steps have no effect, since nothing is trained. Add --train and a network."
            )


class Weights:
    """Finds or trains the weights for each entrant and subject. No training here ever sees that subject's patient."""

    def __init__(
        self,
        training: Training,
        paths: Sequence[Path],
        cache: Path,
        overrides: Overrides = NO_OVERRIDES,
        device: str | None = None,
    ) -> None:
        self._training, self._paths, self._cache = training, paths, cache
        self._overrides, self._device = overrides, device
        self._trained: dict[Path, Path] = {}

    def origin(self, entrant: MethodConfig) -> str:
        """Where the entrant's weights come from, for the report; empty if it has none."""
        if not METHODS[entrant.method].weights:
            return ""
        if not self._training.trains(entrant):
            if entrant.method in self._training.weights:
                return "Given weights. Whether they have seen these subjects is not known."
            return "Shipped weights, trained on other phantoms only." if NETWORKS[entrant.method].shipped else ""
        recipe = self._training.recipe_of(entrant)
        start = {"": "Trained", "shipped": "Shipped weights, fine-tuned"}.get(recipe.start, "Given weights, fine-tuned")
        data = "the other subjects, leaving each out in turn" if self._paths else "other phantoms"
        return f"{start} for up to {recipe.steps} steps on {data}."

    def _others(self, method: str, recipe: Recipe, own: Path, patient: str | None, progress: Progress) -> list[Path]:
        """The subjects that the network can learn from, apart from ``own`` and any more of the same patient."""
        kinds, ultrasound, patients = NETWORKS[method].kinds, recipe.contrast == "ultrasound", {}
        for number, path in enumerate(self._paths):
            part = part_of(progress, "Preparing subjects", number, len(self._paths))
            with suppress(InputError):  # A subject may be scored though it has nothing to learn from.
                subject = file_subject(path, kinds, self._cache, ultrasound, self._overrides, self._device, part)
                patients[path] = subject.patient or path
        others = [path for path, whose in patients.items() if whose not in (patient, patients.get(own))]
        if not others:
            raise InputError("No other patient has images from which this network can learn.")
        # `train` would search one folder for subjects. Given twice, it is learned from and also says when to stop.
        return others * 2 if len(others) == 1 else others

    def of(self, entrant: MethodConfig, subject: int, patient: str | None, progress: Progress = silent) -> Path | None:
        """For the subject at index ``subject``, whose images are of ``patient``. None: the shipped weights, if any."""
        method = entrant.method
        if not self._training.trains(entrant):
            given = self._training.weights.get(method)
            if METHODS[method].weights and not (given or NETWORKS[method].shipped):
                raise InputError("It has no shipped weights. Add --train, or give some with --weights.")
            return given
        recipe = self._training.recipe_of(entrant)
        others = self._others(method, recipe, self._paths[subject], patient, progress) if self._paths else []
        run = hashlib.sha256(repr((recipe, [path.resolve() for path in others])).encode()).hexdigest()[:12]
        out = self._cache / f"{method}-{run}"
        if out not in self._trained:
            train(method, out, others, recipe, self._cache, self._overrides, self._device, progress)
            self._trained[out] = weights_file(method, out)
        return self._trained[out]
