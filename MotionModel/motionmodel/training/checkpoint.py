"""Everything that training needs to carry on exactly, in one file."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from motionmodel.errors import InputError, give
from motionmodel.io.models import read_arrays, write_arrays
from motionmodel.training.curves import Point

CHECKPOINT_FILE = "checkpoint.safetensors"


@dataclass
class TrainingPosition:
    """How far training has come. ``step`` counts within ``stage``; ``stale`` counts checks since the best."""

    stage: int = 0
    step: int = 0
    best_loss: float = float("inf")
    stale: int = 0
    rate_factor: float = 1.0
    losses: list[float] = field(default_factory=list)
    seconds: float = 0.0
    scaler: dict[str, Any] = field(default_factory=dict)
    curves: list[Point] = field(default_factory=list)


@dataclass
class Checkpoint:
    """``run`` identifies the training, so that a folder never carries on another's."""

    run: dict[str, Any]
    position: TrainingPosition
    weights: dict[str, Tensor]
    best: dict[str, Tensor]
    moments: dict[int, dict[str, Tensor]]

    def write(self, path: Path) -> None:
        tensors = {f"{part}/{name}": t for part in ("weights", "best") for name, t in getattr(self, part).items()}
        tensors |= {f"{number}/{name}": t for number, state in self.moments.items() for name, t in state.items()}
        scalars = [name for name, tensor in tensors.items() if not tensor.ndim]
        description = {"content": "checkpoint", "run": self.run, "position": asdict(self.position), "scalars": scalars}
        write_arrays(path, {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}, description)

    @classmethod
    def read(cls, path: Path, run: dict[str, Any]) -> Checkpoint:
        arrays, description = read_arrays(path, "a training's checkpoint")
        if differing := [name for name in run if description.get("run", {}).get(name) != run[name]]:
            raise InputError(
                f"{path.parent} holds a training that differs in: {', '.join(differing)}.",
                "resume it with its own settings",
                give("out", "another folder"),
            )
        parts: dict[str, dict[str, Tensor]] = {"weights": {}, "best": {}}
        for key, array in arrays.items():
            part, name = key.split("/")
            tensor = torch.from_numpy(array)
            parts.setdefault(part, {})[name] = tensor.reshape(()) if key in description["scalars"] else tensor
        position = TrainingPosition(**description["position"])
        position.curves = [Point(**point) for point in description["position"]["curves"]]
        weights, best = parts.pop("weights"), parts.pop("best")
        return cls(run, position, weights, best, {int(number): state for number, state in parts.items()})


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in network.state_dict().items()}
