"""Baseline: features of the frame and of the reference, joined in one decoder (Mezheritsky et al. 2020 and 2021)."""

from __future__ import annotations

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from motionmodel.networks.base import Batch
from motionmodel.networks.motion import (
    SMALL,
    FieldDecoder,
    MotionConfig,
    MotionNetwork,
    ReferenceEncoder,
    reconstruction,
)

_PRESENT_ONLY: dict = {"frames": 1, "horizons": 1, "decoded": 1}


class FeatureFusion(MotionNetwork):
    """It learns no code of motion first, and has no forecast of its own."""

    sizes: ClassVar = {
        "paper": MotionConfig(similarity="mse", latent=256, skips=1, **_PRESENT_ONLY),
        "small": MotionConfig(latent=32, **SMALL | _PRESENT_ONLY),
    }

    def __init__(self, config: MotionConfig) -> None:
        super().__init__(config)
        if any(getattr(config, name) != count for name, count in _PRESENT_ONLY.items()):
            raise ValueError("it sees one frame and gives one field")
        self.reference = ReferenceEncoder(config.latent, config)
        self.frames = config.frame_encoder()
        self.code = nn.Linear(math.prod(self.frames.shape), config.latent)
        self.decoder = FieldDecoder(2 * config.latent, self.reference.shape, self.reference.widths, config)

    def anatomy(self, batch: Batch) -> list[Tensor]:
        return self.reference(batch["reference"])

    def predict(self, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        seen = self.code(self.frames(batch).flatten(2))
        return self.decoder(torch.cat([seen, anatomy[0][:, None].expand_as(seen)], -1), anatomy[1:])

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        return reconstruction(self.predict(batch, self.anatomy(batch)), batch, self.config)
