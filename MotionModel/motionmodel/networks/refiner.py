"""The tracker that refines a CVAE's field around a target (thesis, 9.4.2)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionmodel.networks import plane_motion
from motionmodel.networks.base import Batch, TrainingStage
from motionmodel.networks.blocks import block, convolution
from motionmodel.networks.cvae import SMALL_CVAE, Cvae, CvaeConfig
from motionmodel.networks.devices import precision_on
from motionmodel.networks.motion import UNIT_MM, reconstruction
from motionmodel.networks.motion_fit import MotionFit

_LOOKS = 3
_CELL_PIXELS = 4
_NODES = 7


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


class SecondLook(nn.Module):
    """What the present frame still differs by from the reference, once that is moved by the CVAE's field.

    The thesis's gate sees only the code that made the field, so it has little to add.
    """

    def __init__(self, config: RefinerConfig) -> None:
        super().__init__()
        self._config, self._width_mm = config, config.pixels * config.pixel_mm
        self.trust = nn.Sequential(block(2, plane_motion.LINEAR_CUES + 2, 16), block(2, 16, 16), convolution(2, 16, 1))
        self.fit = MotionFit(_NODES, self._width_mm, (0.1 * torch.eye(3)).tolist(), 0.12, 0.04)

    def forward(self, batch: Batch, field: Tensor) -> Tensor:
        """What to add to the present ``field`` (samples, 3, k, j, i), in mm."""
        config, cells = self._config, self._config.pixels // _CELL_PIXELS
        with precision_on(field.device, None):
            field, points = field.to(batch["pose"].dtype), plane_motion.lattice(batch, cells, self._width_mm)
            sizes, start = field.norm(dim=1), plane_motion.sampled(field, batch, points)
            breath_mm = sizes.flatten(1).quantile(0.9, 1)
            moving = (start.norm(dim=-1) + 1) / (breath_mm[:, None, None] + 1)
            change = torch.zeros_like(start)
            for _ in range(_LOOKS):
                seen = plane_motion.linearised(batch, config.pixel_mm, start + change, cells)
                left = seen.information - (seen.precision @ start[..., None])[..., 0]
                cues = torch.cat([seen.cues, moving[:, None], change.norm(dim=-1)[:, None] / 3], 1)
                weights = (2 * self.trust(cues)[:, 0] - 2).sigmoid()
                motion = self.fit(batch, [(replace(seen, information=left), weights)], breath_mm)
                change = motion.at(points).detach()
            moving = ((sizes + 1) / (breath_mm[:, None, None, None] + 1)).clamp_max(1)
            return moving[:, None] * motion.at(plane_motion.voxel_centres(batch, config.grid)).movedim(-1, 1)


class Refiner(Cvae):
    """A batch also holds ``targets`` (n, 3), in box coordinates. The field changes only in their boxes."""

    config: RefinerConfig
    sizes: ClassVar = {
        "paper": RefinerConfig(),
        "small": RefinerConfig(**SMALL_CVAE, box_mm=(60.0, 60.0, 60.0), placed=True),
    }
    stages = (TrainingStage("gate", trains=("gate", "second_look")),)
    pretrained = ("reference", "motion", "frames", "condition", "posterior", "decoder", "frame_skip")

    def __init__(self, config: RefinerConfig) -> None:
        super().__init__(config)
        self.gate = AttentionGate(2 * config.branch, 6 if config.placed else 3, config.gate_width)
        self.second_look = SecondLook(config) if config.frame_skip else None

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
        if chosen := "horizons" in batch:  # The second look needs the present as well.
            batch = batch | {"horizons": functional.pad(batch["horizons"], (1, 0))}
        given = self.conditions(batch, anatomy)
        fields = self.decode(given, anatomy, self.seen(batch))
        change = self.second_look(batch, fields[:, 0])[:, None] if self.second_look else 0.0
        given, fields = given[:, int(chosen) :], fields[:, int(chosen) :]
        voxels = fields.flatten(0, 1) / UNIT_MM
        if self.config.placed:
            voxels = torch.cat([voxels, self._places().expand_as(voxels)], 1)
        factors = self.gate(given.flatten(0, 1), voxels).unflatten(0, fields.shape[:2])
        region = batch["region"] if "region" in batch else self.region(batch)
        return fields + region[:, None] * (fields * (factors - 1) + change)

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        region = self.region(batch)
        batch = batch | {"region": region, "weights": batch["weights"] * region}
        return reconstruction(self.predict(batch, self.anatomy(batch)), batch, self.config)
