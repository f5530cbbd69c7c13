"""The methods in an evaluation, and the weights that each may use on each subject."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from motionmodel.errors import InputError, enable, omit
from motionmodel.evaluation.summary import BASELINES, CORRECTED, IN_3D, IN_PLANE
from motionmodel.io.images import NO_OVERRIDES, Overrides
from motionmodel.methods.table import METHODS, method_named
from motionmodel.networks.catalogue import NETWORKS, read_weights, weights_file
from motionmodel.progress import Progress, part_of, silent
from motionmodel.training.cohort import file_subject
from motionmodel.training.jobs import train
from motionmodel.training.recipe import TrainingRecipe, read_recipe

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


def configs_named(names: Sequence[str]) -> list[MethodConfig]:
    """The baselines may be named too. They are always there, and are left out here."""
    configs = []
    for name in dict.fromkeys(name.strip().lower() for name in names):
        method = name.removesuffix(CORRECTED)
        if name not in BASELINES:
            if not method_named(method).correctable and method != name:
                raise InputError(f"The method '{method}' cannot be corrected by the image.", f"leave {CORRECTED} out")
            configs.append(MethodConfig(method, method != name))
    return configs


@dataclass(frozen=True)
class Training:
    """Which networks are trained, and how.

    Attributes:
        methods: Those to train. The others run with ``weights``, or with their shipped ones.
        recipe: Followed as in any training. Without it, weights that exist are fine-tuned.
        cache: Keeps prepared subjects and trainings, so that a second run resumes them.
    """

    weights: Mapping[str, Path] = field(default_factory=dict)
    recipe: Path | None = None
    steps: int | None = None
    cache: Path | None = None
    methods: frozenset[str] = frozenset()

    def trains(self, config: MethodConfig) -> bool:
        return bool(config.network) or config.method in self.methods

    def recipe_of(self, config: MethodConfig) -> TrainingRecipe:
        method, given = config.method, self.weights.get(config.method)
        if config.network:
            recipe = read_recipe(method, self.recipe, steps=self.steps)
            return replace(recipe, start="", network=recipe.network | dict(config.network))
        start = str(given.resolve()) if given else None
        if self.recipe or not (given or NETWORKS[method].shipped):
            return read_recipe(method, self.recipe, steps=self.steps, start=start)
        return read_recipe(method, **_FINE_TUNING, steps=self.steps or _FINE_TUNING_STEPS, start=start or "shipped")

    def check(self, configs: Sequence[MethodConfig]) -> None:
        """Refuse a wrong recipe or weights file now, and not as a gap an hour later."""
        for method, path in self.weights.items():
            if not any(config.method == method and METHODS[method].weights for config in configs):
                raise InputError(f"'{method}' has weights, but is no network of this evaluation.", "check the name")
            if any(config.method == method and config.network for config in configs):
                raise InputError(f"This study trains '{method}' from nothing.", omit("weights"))
            if (own := read_weights(weights_file(method, path))[1]["method"]) != method:
                raise InputError(f"{path} holds weights for '{own}', not '{method}'.", f"name them as '{own}'")
        recipes = [self.recipe_of(config) for config in configs if self.trains(config)]
        if (self.recipe or self.steps) and not recipes:
            cause = "A recipe or a number of steps has no effect, since nothing is trained."
            raise InputError(cause, enable("train", "to train a network"), omit("recipe" if self.recipe else "steps"))


@dataclass(frozen=True, eq=False)
class WeightsSource:
    """Finds or trains the weights for each method and subject. No training here ever sees that subject's patient."""

    training: Training
    paths: Sequence[Path]
    cache: Path
    overrides: Overrides = NO_OVERRIDES
    device: str | None = None
    _trained: dict[Path, Path] = field(default_factory=dict)

    def origin(self, config: MethodConfig) -> str:
        """Where the method's weights come from, for the report; empty if it has none."""
        if not METHODS[config.method].weights:
            return ""
        if not self.training.trains(config):
            if config.method in self.training.weights:
                return "Given weights. Whether they have seen these subjects is not known."
            return "Shipped weights, trained on other phantoms only." if NETWORKS[config.method].shipped else ""
        recipe = self.training.recipe_of(config)
        start = {"": "Trained", "shipped": "Shipped weights, fine-tuned"}.get(recipe.start, "Given weights, fine-tuned")
        data = "the other subjects, leaving each out in turn" if self.paths else "other phantoms"
        return f"{start} for up to {recipe.steps} steps on {data}."

    def _others(
        self, method: str, recipe: TrainingRecipe, own: Path, patient: str | None, progress: Progress
    ) -> list[Path]:
        """The subjects that the network can learn from, apart from ``own`` and any more of the same patient."""
        kinds, ultrasound, patients = NETWORKS[method].kinds, recipe.contrast == "ultrasound", {}
        for number, path in enumerate(self.paths):
            part = part_of(progress, "Preparing subjects", number, len(self.paths))
            with suppress(InputError):  # A subject may be scored though it has nothing to learn from.
                subject = file_subject(path, kinds, self.cache, ultrasound, self.overrides, self.device, part)
                patients[path] = subject.patient or path
        others = [path for path, whose in patients.items() if whose not in (patient, patients.get(own))]
        if not others:
            raise InputError("No other patient has images from which this network can learn.")
        # Training would search one folder for subjects. Given twice, it is learned from and also says when to stop.
        return others * 2 if len(others) == 1 else others

    def of(self, config: MethodConfig, subject: int, patient: str | None, progress: Progress = silent) -> Path | None:
        """For the subject at index ``subject``, whose images are of ``patient``. None: the shipped weights, if any."""
        method = config.method
        if not self.training.trains(config):
            given = self.training.weights.get(method)
            if METHODS[method].weights and not (given or NETWORKS[method].shipped):
                raise InputError("It has no shipped weights.", "have it trained", "give it some")
            return given
        recipe = self.training.recipe_of(config)
        others = self._others(method, recipe, self.paths[subject], patient, progress) if self.paths else []
        # The folder's name is stored, so it must not follow the name of the class.
        run = repr((recipe, [path.resolve() for path in others])).replace(type(recipe).__name__, "Recipe", 1)
        out = self.cache / f"{method}-{hashlib.sha256(run.encode()).hexdigest()[:12]}"
        if out not in self._trained:
            train(method, out, others, recipe, self.cache, self.overrides, self.device, progress)
            self._trained[out] = weights_file(method, out)
        return self._trained[out]
