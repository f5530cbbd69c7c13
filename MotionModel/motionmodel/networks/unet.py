"""The registration U-Net (thesis, 7.4.2)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionmodel.networks.base import Batch, Network
from motionmodel.networks.blocks import ConvDecoder, Encoder
from motionmodel.networks.inputs import standardised
from motionmodel.networks.losses import locally_normalised
from motionmodel.networks.motion import Objective, reconstruction


@dataclass(frozen=True)
class RegistrationConfig(Objective):
    """The defaults follow the U-Net that the papers use.

    Attributes:
        grid, voxel_mm: The size of a training patch, and the usual voxel.
        full_size: The channels of layers at full resolution. With none, the field is interpolated from half of it.
        local: Normalise locally, and add the two images' difference along each gradient as input.
        passes: How often `register` applies the network, each time to what the last left.
    """

    smoothness: float = 1.0
    grid: tuple[int, ...] = (32, 64, 64)
    voxel_mm: float = 3.5
    levels: tuple[int, ...] = (16, 32, 32, 32)
    full_size: tuple[int, ...] = (16, 16)
    local: bool = False
    passes: int = 1


class UNet(nn.Module):
    """The field u, in voxels, under which ``moving`` at x + u(x) looks like ``fixed`` at x. Any size will do."""

    def __init__(self, levels: Sequence[int], full_size: Sequence[int], local: bool) -> None:
        super().__init__()
        inputs, self.local, self._multiple = 5 if local else 2, local, 2 ** len(levels)
        self.encoder = Encoder(3, inputs, levels, [2] * len(levels))
        layers = [(levels[-1], 1)]
        for width in levels[-2::-1]:
            layers += [(width, 2), (width, 1)]
        layers += [(width, 1 if number else 2) for number, width in enumerate(full_size)]
        channels, strides = zip(*layers, (3, 1), strict=True)
        skips = [0, *levels[-2::-1], *([inputs] if full_size else [])]
        self.decoder = ConvDecoder(3, levels[-1], channels, strides, skips)

    def _inputs(self, fixed: Tensor, moving: Tensor) -> Tensor:
        if not self.local:
            return torch.cat([standardised(fixed), standardised(moving)], 1)
        fixed, moving = locally_normalised(torch.cat([fixed, moving], 1), 7).chunk(2, 1)
        slopes = torch.cat(torch.gradient(fixed + moving, dim=(4, 3, 2)), 1)
        return torch.cat([fixed, moving, 0.5 * (fixed - moving) * slopes], 1)

    def forward(self, fixed: Tensor, moving: Tensor) -> Tensor:
        k, j, i = fixed.shape[2:]
        pair = functional.pad(self._inputs(fixed, moving), [n for c in (i, j, k) for n in (0, -c % self._multiple)])
        coarsest, *finer = self.encoder(pair)[::-1]
        field = self.decoder(coarsest, [coarsest[:, :0], *finer, pair]).float()
        if field.shape[2:] != pair.shape[2:]:
            field = functional.interpolate(field.contiguous(), scale_factor=2.0, mode="trilinear")
        return field[..., :k, :j, :i]


class Registration(Network):
    config: RegistrationConfig
    sizes: ClassVar = {
        "paper": RegistrationConfig(),
        "small": RegistrationConfig(
            similarity_weight=0.0,
            smoothness=0.0,
            field_weight=1.0,
            grid=(24, 24, 32),
            voxel_mm=5.5,
            levels=(16, 32, 32),
            full_size=(),
            local=True,
            passes=4,
        ),
    }

    def __init__(self, config: RegistrationConfig) -> None:
        config.check()
        super().__init__(config)
        self.unet = UNet(config.levels, config.full_size, config.local)

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        field = self.unet(batch["volumes"][:, 0], batch["reference"]) * batch["spacing"][..., None, None, None]
        return reconstruction(field[:, None], batch, self.config)
