"""The training loop, for any ``Network``: stages, checks, early stopping, and stopping so as to resume exactly.

Sample number n depends on the seed and n alone. So the result does not depend on where training was interrupted,
nor on how many processes shared each batch.
"""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError
from motionmodel.networks.base import Batch, Network, TrainingStage
from motionmodel.networks.blocks import BatchNorm
from motionmodel.progress import Progress, silent
from motionmodel.training import processes
from motionmodel.training.checkpoint import CHECKPOINT_FILE, Checkpoint, TrainingPosition, snapshot
from motionmodel.training.curves import CURVES_FILE, OnPoint, Point, unheard, write_curves
from motionmodel.training.optimiser_step import OptimiserStep
from motionmodel.training.recipe import NO_LOADER_PROCESSES, TrainingRecipe

_WARM_UP_STEPS = 30
_CHECKS_ON_PLATEAU = 3
_GPU_WORKERS = 4
_KEPT_SAMPLES = 1000


@dataclass(frozen=True)
class Samples(Dataset):
    """An endless, numbered supply of ``make(source, rng=generator)``, with each source drawn at random.

    On a CPU a sample costs as much to make as to learn from, so each can be given about ``reuse`` times.
    """

    make: Callable[..., Batch]
    sources: Sequence[Any]
    seed: tuple[int, ...]
    reuse: int = 1
    _recent: dict[int, Batch] = field(default_factory=dict)

    def __getitem__(self, number: int) -> Batch:
        seed, newest = np.random.default_rng((*self.seed, number, 1)).integers(2**62), number // self.reuse
        chosen = newest - int(seed % min(newest + 1, _KEPT_SAMPLES)) if number % self.reuse else newest
        sample = self._recent.get(chosen)
        if sample is None:
            rng = np.random.default_rng((*self.seed, chosen))
            sample = self.make(self.sources[int(rng.integers(len(self.sources)))], rng=rng)
        if self.reuse > 1:
            self._recent[chosen] = sample
            if len(self._recent) > 1.2 * _KEPT_SAMPLES:
                for old in sorted(self._recent)[:-_KEPT_SAMPLES]:
                    del self._recent[old]
        return sample | {"seed": torch.tensor(seed)}


def _batches(samples: Samples, numbers: Iterable[range], device: torch.device, workers: int = 0) -> Iterator[Batch]:
    loader = DataLoader(
        samples,
        batch_sampler=map(list, numbers),
        num_workers=workers,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )
    return ({name: tensor.to(device, non_blocking=device.type == "cuda") for name, tensor in b.items()} for b in loader)


def evaluate(network: Network, samples: Samples, count: int, batch: int, stage: str = "") -> dict[str, float]:
    """The mean losses over the first ``count`` samples, in the last stage by default."""
    numbers = [range(first, min(first + batch, count)) for first in range(0, count, batch)]
    totals: dict[str, float] = {}
    network.eval()
    with torch.no_grad():
        for some in _batches(samples, numbers, network.device):
            for name, value in network.losses(some, stage or network.stages[-1].name).items():
                totals[name] = totals.get(name, 0.0) + float(value) * len(some["seed"]) / count
    return totals


def _rounded(figure: SupportsFloat) -> float:
    return float(f"{float(figure):.5g}")


@contextmanager
def _polite_stop() -> Iterator[threading.Event]:
    """Turn the first request to stop into a flag, so that the step can end and be saved."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread() or processes.count() > 1:
        yield asked
        return

    def note(number: int, _: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@dataclass
class Trainer:
    """Trains ``network`` in place, and leaves it with the best weights of the last stage.

    Attributes:
        folder: For the checkpoint and the curves. A checkpoint of the same ``run`` that is there is resumed.
        fine_tuning: Run only the last stage, keep the normalisation's statistics, and end with the last weights, so
            that the held-out samples have no say in the result.
        frozen: Submodules that do not learn, whatever the stage says.
    """

    network: Network
    training: Samples
    validation: Samples
    recipe: TrainingRecipe
    folder: Path
    run: dict[str, Any]
    progress: Progress = silent
    on_point: OnPoint = unheard
    fine_tuning: bool = False
    frozen: tuple[str, ...] = ()

    def train(self) -> list[Point]:
        """Returns the curves. Raises ``KeyboardInterrupt``, after saving, when asked to stop."""
        if self.recipe.batch % processes.count():
            raise InputError(
                f"A batch of {self.recipe.batch} cannot be shared by {processes.count()} processes.",
                "set batch in the recipe to a multiple of their number",
            )
        self._state = self._resumed()
        stages = self.network.stages[-1:] if self.fine_tuning else self.network.stages
        shares = np.cumsum([0, *(stage.share for stage in stages)])
        firsts = np.round(self.recipe.steps * shares / shares[-1]).astype(int).tolist()
        advice = "start afresh with a smaller batch in the recipe (the others carry on from the last checkpoint)"
        with gpu_memory(*() if self.fine_tuning else (advice,)), _polite_stop() as asked:
            for number in range(self._state.position.stage, len(stages)):
                self._run_stage(stages[number], range(firsts[number], firsts[number + 1]), asked)
        self.network.eval()
        return self._state.position.curves

    def _resumed(self) -> Checkpoint:
        """The folder's checkpoint, with its weights put in the network; or else a fresh one."""
        path = self.folder / CHECKPOINT_FILE
        if not path.exists():
            return Checkpoint(self.run, TrainingPosition(), {}, {}, {})
        # The rate may change until training has ended, since lowering it is the remedy for a loss that blew up.
        saved = Checkpoint.read(path, {name: value for name, value in self.run.items() if name != "learning_rate"})
        if saved.position.stage == len(self.network.stages):
            saved = Checkpoint.read(path, self.run)
        self.network.load_state_dict(saved.weights)
        return replace(saved, run=self.run)

    def _set_modes(self, stage: TrainingStage) -> None:
        network = self.network.train()
        for name, module in network.named_children():
            learns = name in stage.trains if stage.trains else name not in network.pretrained
            learns = learns and name not in self.frozen
            module.train(learns).requires_grad_(learns)
        for module in network.modules():
            if self.fine_tuning and isinstance(module, BatchNorm):
                module.eval()

    def _rate(self, steps: int) -> float:
        position = self._state.position
        warmth = min(1.0, (position.step + 1) / min(_WARM_UP_STEPS, steps / 10 + 1))
        cosine = 0.01 + 0.495 * (1 + math.cos(math.pi * position.step / steps))
        decay = cosine if self.recipe.schedule == "cosine" else position.rate_factor
        return self.recipe.learning_rate * warmth * decay

    def _own_batches(self, steps: range) -> Iterator[Batch]:
        """This process's share of the batch of each step."""
        recipe, device = self.recipe, self.network.device
        workers = recipe.workers if recipe.workers >= 0 else _GPU_WORKERS * (device.type == "cuda")
        whole = (range(step * recipe.batch, (step + 1) * recipe.batch) for step in steps)
        own = (numbers[processes.rank() :: processes.count()] for numbers in whole)
        return _batches(self.training, own, device, 0 if NO_LOADER_PROCESSES.is_set() else workers)

    def _run_stage(self, stage: TrainingStage, steps: range, asked: threading.Event) -> None:
        """``steps`` are the stage's numbers within the whole training."""
        state, position, recipe = self._state, self._state.position, self.recipe
        self._set_modes(stage)
        optimiser = OptimiserStep(self.network, recipe.precision, state.moments, position.scaler)
        left, clock = steps[position.step :], time.monotonic()
        for step, batch in zip(left, self._own_batches(left), strict=True):
            self.progress("Training", step / recipe.steps)
            torch.manual_seed(int(batch["seed"][0]))
            rate = self._rate(len(steps))
            loss = optimiser.step(batch, stage.name, rate)
            self._require_finite(loss, step + 1)
            position.step += 1
            position.losses.append(loss)
            position.seconds, clock = position.seconds + time.monotonic() - clock, time.monotonic()

            due = position.step % recipe.check_every == 0 or step == steps[-1]
            if due:
                self._check(stage, step + 1, rate)
                if step == steps[-1] or (position.stale >= recipe.patience and not self.fine_tuning):
                    break
            if due or asked.is_set():
                state.moments, position.scaler = optimiser.state()
                self._save()
            if asked.is_set():
                raise KeyboardInterrupt
        if state.best and not self.fine_tuning:
            self.network.load_state_dict(state.best)
        state.position = TrainingPosition(position.stage + 1, seconds=position.seconds, curves=position.curves)
        state.best, state.moments = {}, {}
        self._save()

    def _require_finite(self, loss: float, step: int) -> None:
        if not math.isfinite(loss):
            remedy = "lower learning_rate in the recipe, and train again to carry on from the last checkpoint"
            cause = f"The loss stopped being a number at step {step}."
            raise InputError(cause, "keep the original weights" if self.fine_tuning else remedy)

    def _check(self, stage: TrainingStage, step: int, rate: float) -> None:
        position, recipe = self._state.position, self.recipe
        scores = evaluate(self.network, self.validation, recipe.checked_samples, recipe.batch, stage.name)
        self._set_modes(stage)
        loss = torch.tensor(scores["loss"], device=self.network.device)
        processes.average([loss])  # So that all of them stop at the same step.
        self._require_finite(float(loss), step)
        position.stale += 1
        if float(loss) < position.best_loss:
            position.best_loss, position.stale, self._state.best = float(loss), 0, snapshot(self.network)
        elif position.stale % _CHECKS_ON_PLATEAU == 0:
            position.rate_factor /= 2
        point = Point(
            step,
            recipe.steps,
            stage.name,
            training_loss=_rounded(np.mean(position.losses)),
            validation_loss=_rounded(loss.item()),
            error_mm=_rounded(scores["error_mm"]) if "error_mm" in scores else None,
            unmoved_mm=_rounded(scores["unmoved_mm"]) if "unmoved_mm" in scores else None,
            learning_rate=_rounded(rate),
            seconds=round(position.seconds, 1),
            seconds_left=round(position.seconds / step * (recipe.steps - step), 1),
        )
        position.curves.append(point)
        position.losses = []
        if not processes.rank():
            self.on_point(point)

    def _save(self) -> None:
        if not processes.rank():
            self._state.weights = self.network.state_dict()
            self._state.write(self.folder / CHECKPOINT_FILE)
            write_curves(self.folder / CURVES_FILE, self._state.position.curves)
