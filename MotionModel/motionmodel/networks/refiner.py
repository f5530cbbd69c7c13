"""The tracker that refines a CVAE's field around a target (thesis, 9.4.2)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from motionmodel.networks.base import Batch, TrainingStage
from motionmodel.networks.cvae import SMALL_CVAE, Cvae, CvaeConfig
from motionmodel.networks.motion import UNIT_MM, reconstruction


@dataclass(frozen=True)
class RefinerConfig(CvaeConfig):
    """``box_mm`` is the box around a target along L, P and S. With ``placed``, the gate knows each voxel's place."""

    box_mm: tuple[float, ...] = (14.0, 28.0, 28.0)
    gate_width: int = 32
    placed: bool = False


class AttentionGate(nn.Module):
    """Eq. 9.6, doubled: the thesis's sigmoid could only shrink a displacement, and this one can also enlarge it."""

    def __init__(self, code: int, inputs: int, width: int) -> None:
        super().__init__()
        self.from_code, self.from_voxel = nn.Linear(code, width), nn.Linear(inputs, width, bias=False)
        self.weigh = nn.Linear(width, 3)
        nn.init.zeros_(self.weigh.weight)
        nn.init.zeros_(self.weigh.bias)

    def forward(self, code: Tensor, voxels: Tensor) -> Tensor:
        """Factors (n, 3, k, j, i) from 0 to 2, for ``code`` (n, code) and ``voxels`` (n, inputs, k, j, i)."""
        hidden = self.from_voxel(voxels.movedim(1, -1)) + self.from_code(code)[:, None, None, None]
        return 2 * self.weigh(hidden.relu()).sigmoid().movedim(-1, 1)


class Refiner(Cvae):
    """A batch also holds ``targets`` (n, 3), in box coordinates. The field changes only in their boxes."""

    config: RefinerConfig
    sizes: ClassVar = {
        "paper": RefinerConfig(),
        "small": RefinerConfig(**SMALL_CVAE, box_mm=(60.0, 60.0, 60.0), placed=True),
    }
    stages = (TrainingStage("gate", trains=("gate",)),)
    pretrained = ("reference", "motion", "frames", "condition", "posterior", "decoder")

    def __init__(self, config: RefinerConfig) -> None:
        super().__init__(config)
        self.gate = AttentionGate(2 * config.branch, 6 if config.placed else 3, config.gate_width)

    def _places(self) -> Tensor:
        axes = [(2 * torch.arange(count, device=self.device) + 1) / count - 1 for count in self.config.grid[::-1]]
        return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1])

    def region(self, batch: Batch) -> Tensor:
        """(samples, 1, k, j, i): 1 in any target's box, fading to 0 over a voxel."""
        size, places = batch["spacing"].new_tensor(self.config.grid), self._places()
        reach = (batch["spacing"].new_tensor(self.config.box_mm) / batch["spacing"] / 2)[..., None, None, None]
        region = places.new_zeros(len(reach), 1, *places.shape[1:])
        for target in batch["targets"].unbind(1):
            voxels = (places - target[..., None, None, None]).abs() * size[:, None, None, None] / 2
            region = region.maximum((reach + 1 - voxels).clamp(0, 1).amin(1, keepdim=True))
        return region

    def predict(self, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        given = self.conditions(batch, anatomy)
        fields = self.decode(given, anatomy)
        voxels = fields.flatten(0, 1) / UNIT_MM
        if self.config.placed:
            voxels = torch.cat([voxels, self._places().expand_as(voxels)], 1)
        factors = self.gate(given.flatten(0, 1), voxels).unflatten(0, fields.shape[:2])
        region = batch["region"] if "region" in batch else self.region(batch)
        return fields * (1 + region[:, None] * (factors - 1))

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        region = self.region(batch)
        batch = batch | {"region": region, "weights": batch["weights"] * region}
        return reconstruction(self.predict(batch, self.anatomy(batch)), batch, self.config)
