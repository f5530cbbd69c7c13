"""The motion autoencoder and its surrogate branch (thesis, chapter 6)."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from motionmodel.networks.base import Batch, TrainingStage
from motionmodel.networks.motion import (
    FRAME_SKIP,
    SMALL,
    FieldDecoder,
    FieldEncoder,
    MotionConfig,
    MotionNetwork,
    ReferenceEncoder,
    at_horizons,
    reconstruction,
)
from motionmodel.networks.recurrent import ConvGru, read_sequence


@dataclass(frozen=True)
class AutoencoderConfig(MotionConfig):
    """``code_weight`` is β of eq. 6.2."""

    code_weight: float = 0.01


class ThreeStages(MotionNetwork):
    """An autoencoder of fields, then a ``surrogate`` branch that predicts its code, then both together."""

    config: AutoencoderConfig
    stages = (
        TrainingStage("autoencoder", 0.2, ("motion", "auxiliary", "decoder", "frame_skip")),
        TrainingStage("surrogate", 0.15, ("surrogate",)),
        TrainingStage("joint", 0.65),
    )
    motion: FieldEncoder

    @abstractmethod
    def predict_code(self, batch: Batch) -> Tensor:
        """The codes (samples, n, latent) of the fields, from the frames."""

    @abstractmethod
    def decode(self, codes: Tensor, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        """The fields (samples, n, 3, k, j, i) of ``codes`` (samples, n, latent)."""

    def predict(self, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        return self.decode(self.predict_code(batch), batch, anatomy)

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        codes = self.motion(batch["fields"])
        if stage == "autoencoder":
            return reconstruction(self.decode(codes, batch, self.anatomy(batch)), batch, self.config)
        predicted = self.predict_code(batch)
        distance = functional.mse_loss(predicted.float(), codes.float())
        if stage == "surrogate":
            return {"loss": distance}
        losses = reconstruction(self.decode(predicted, batch, self.anatomy(batch)), batch, self.config)
        return losses | {"loss": losses["loss"] + self.config.code_weight * distance}


class _Surrogate(nn.Module):
    def __init__(self, config: MotionConfig) -> None:
        super().__init__()
        self.frames = config.frame_encoder()
        self.cell = ConvGru(self.frames.shape[0], config.hidden)
        self.codes = nn.Linear(config.hidden * math.prod(self.frames.shape[1:]), config.horizons * config.latent)

    def forward(self, batch: Batch) -> Tensor:
        return self.codes(read_sequence(self.cell, self.frames(batch))[0].flatten(1))


class Autoencoder(ThreeStages):
    """The thesis's surrogate branch gives the code one step ahead. This one gives it at every horizon."""

    sizes: ClassVar = {
        "paper": AutoencoderConfig(latent=256, channels=(16, 32, 64), strides=(2, 2, 2), skips=1),
        "small": AutoencoderConfig(latent=24, organ_weight=2.0, **SMALL | FRAME_SKIP),
    }

    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__(config)
        self.motion = FieldEncoder(config.latent, config)
        self.auxiliary = ReferenceEncoder(0, config)
        self.decoder = FieldDecoder(config.latent, self.auxiliary.shape, self.auxiliary.widths, config)
        self.surrogate = _Surrogate(config)
        self.frame_skip = config.skip_from_frame()

    def anatomy(self, batch: Batch) -> list[Tensor]:
        return self.auxiliary(batch["reference"])

    def predict_code(self, batch: Batch) -> Tensor:
        return at_horizons(self.surrogate(batch).unflatten(1, (self.config.horizons, -1)), batch)

    def decode(self, codes: Tensor, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        return self.decoder(codes, anatomy, self.frame_skip(batch) if self.frame_skip else None)
