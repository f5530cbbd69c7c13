"""What the training loop needs of a network, and how one is made, saved and loaded."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError, give
from motionmodel.io.models import write_arrays
from motionmodel.networks.catalogue import FORMAT_VERSION, changed, entry_named, read_weights, weights_file

Batch = dict[str, Tensor]
"""Samples stacked along a first axis. In training ``seed`` holds a number for each, for ``draw``."""


@dataclass(frozen=True)
class TrainingStage:
    """A part of training: its share of the steps, and the submodules that learn in it (all, if none is named)."""

    name: str
    share: float = 1.0
    trains: tuple[str, ...] = ()


class Network(nn.Module, ABC):
    """A trainable network, built from a frozen dataclass of numbers, strings and tuples.

    Attributes:
        sizes: The ``paper``'s configuration, and a ``small`` one that trains on a CPU.
        pretrained: Submodules that never learn here, and so must come from the parent's weights.
        record: What its weights file says of its training.
    """

    sizes: ClassVar[Mapping[str, Any]]
    stages: ClassVar[tuple[TrainingStage, ...]] = (TrainingStage("training"),)
    pretrained: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.method = ""
        self.record: dict[str, Any] = {}

    @abstractmethod
    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        """Means over the batch: ``loss``, which is minimised, and if they are known ``error_mm`` and ``unmoved_mm``."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def draw(batch: Batch, shape: tuple[int, ...], stream: int) -> Tensor:
    """Standard normal numbers (samples, *shape) that depend on each sample's seed alone, not on its batch."""
    seeds = batch["seed"]
    numbers = [np.random.default_rng((seed, stream)).standard_normal(shape, np.float32) for seed in seeds.tolist()]
    return torch.from_numpy(np.stack(numbers)).to(seeds.device)


def draw_informed(batch: Batch, blind_share: float) -> Tensor:
    """(samples,) whether each may use what only training knows. The others are decoded as in tracking."""
    return torch.special.ndtr(draw(batch, (1,), 0)[:, 0]) >= blind_share


def build(
    method: str, size: str = "small", changes: Mapping[str, Any] | None = None, where: str = "The configuration"
) -> Network:
    """An untrained network. ``where`` names the source of ``changes`` to its configuration, for messages."""
    entry = entry_named(method)
    kind = pkgutil.resolve_name(entry.network)
    config = changed(kind.sizes[size], {**entry.settings, **(changes or {})}, where)
    try:
        network = kind(config)
    except (ValueError, KeyError, IndexError, RuntimeError, AssertionError, ZeroDivisionError) as error:
        raise InputError(f"{where} does not describe a '{method}' network ({error}).", "check its settings") from error
    network.method = method
    for module in network.modules():
        if isinstance(module, nn.Conv3d | nn.ConvTranspose3d):
            module.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    return network


def save(network: Network, path: Path) -> None:
    """Write the weights, with matrices and kernels as float16."""
    state = {name: tensor.detach().cpu() for name, tensor in network.state_dict().items()}
    description = {
        "version": FORMAT_VERSION,
        "content": "weights",
        "method": network.method,
        "config": asdict(network.config),
        "training": network.record,
    }
    write_arrays(path, {name: (t.half() if t.ndim > 1 else t).numpy() for name, t in state.items()}, description)


@gpu_memory()
def load(path: Path, device: torch.device | str = "cpu") -> Network:
    """Whichever network the file holds, ready for inference."""
    arrays, description = read_weights(path)
    try:
        # A setting that is newer than the file is absent from it, and then is as in the papers.
        network = build(description["method"], "paper", description["config"], str(path))
        state = network.state_dict()
        network.load_state_dict({name: torch.from_numpy(a).reshape(state[name].shape) for name, a in arrays.items()})
        network.record = description["training"]
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the network that it describes.", "train it again") from error
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{path} holds weights that are not numbers.", "train it again")
    return network.to(device).eval().requires_grad_(False)


def load_method(method: str, weights: Path | None = None, device: torch.device | str = "cpu") -> Network:
    """The network of ``method``, from the user's weights or the shipped ones."""
    network = load(weights_file(method, weights), device)
    if network.method != method:
        raise InputError(
            f"{weights} holds weights for '{network.method}', not '{method}'.",
            give("weights", "those of that method"),
            give("method", f"'{network.method}'"),
        )
    return network


def adopt(network: Network, start: Network, where: str) -> None:
    """Copy each submodule of ``start`` that ``network`` has too, with the same name and shapes."""

    def shapes(module: nn.Module) -> dict[str, torch.Size]:
        return {name: tensor.shape for name, tensor in module.state_dict().items()}

    theirs = dict(start.named_children())
    alike = {n: own for n, own in network.named_children() if n in theirs and shapes(own) == shapes(theirs[n])}
    if not any(map(shapes, alike.values())) or set(network.pretrained) & set(dict(network.named_children())) - set(
        alike
    ):
        parent = entry_named(network.method).parent or network.method
        raise InputError(
            f"'{network.method}' cannot start from {where}.",
            f"train '{parent}' at the same size and settings, and name its weights as start in the recipe",
        )
    for name, module in alike.items():
        module.load_state_dict(theirs[name].state_dict())
