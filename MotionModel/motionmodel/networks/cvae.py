"""The conditional variational autoencoder (thesis, chapter 7), with any of four predictors as its Condi-Net."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from motionmodel.networks.base import Batch, draw, draw_informed
from motionmodel.networks.frame_skip import FrameMotion
from motionmodel.networks.losses import gaussian_divergence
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
from motionmodel.networks.recurrent import Conv3dPredictor, ConvGru, ConvLstm, Seq2Seq
from motionmodel.networks.transformer import TransformerPredictor

_SAMPLES_AT_ONCE = 10
_CELLS: dict[str, type[ConvLstm | ConvGru]] = {"lstm": ConvLstm, "gru": ConvGru}


@dataclass(frozen=True)
class CvaeConfig(MotionConfig):
    """The defaults are the thesis's, and where it is silent those of its authors' code.

    Attributes:
        predictor: ``lstm``, ``gru``, ``conv3d`` or ``transformer``, whose settings are the last five.
        branch: The length of the vector that each branch ends in.
        blind_share: The share of training samples decoded as in tracking, with nothing from the true field or future.
    """

    smoothness: float = 1.0
    predictor: str = "lstm"
    branch: int = 16
    divergence_weight: float = 0.001
    blind_share: float = 0.0
    width: int = 96
    heads: int = 16
    feed_forward: int = 2048
    prior_latent: int = 256
    dropout: float = 0.1

    @property
    def future_frames(self) -> int:
        return self.horizons - 1 if self.predictor == "transformer" else 0


SMALL_CVAE: dict = (
    SMALL
    | FRAME_SKIP
    | {
        "organ_weight": 2.0,
        "latent": 8,
        "branch": 32,
        "divergence_weight": 0.02,
        "blind_share": 0.6,
        "width": 48,
        "heads": 4,
        "feed_forward": 96,
        "prior_latent": 8,
        "dropout": 0.0,
    }
)


class _CondiNet(nn.Module):
    """From maps of the frames to a conditioning vector for each horizon."""

    def __init__(self, shape: tuple[int, ...], config: CvaeConfig) -> None:
        super().__init__()
        inputs, hidden, steps = shape[0], config.hidden, config.horizons
        self.predictor: nn.Module
        if config.predictor == "transformer":
            self.predictor = TransformerPredictor(
                inputs, config.width, steps, config.heads, config.feed_forward, config.prior_latent, config.dropout
            )
        elif config.predictor == "conv3d":
            self.predictor = Conv3dPredictor(inputs, hidden, config.frames, steps)
        else:
            self.predictor = Seq2Seq(_CELLS[config.predictor], inputs, hidden, steps)
        length = config.width if config.predictor == "transformer" else hidden * math.prod(shape[1:])
        self.vector = nn.Linear(length, config.branch)

    def forward(self, past: Tensor, *prior: Tensor | None) -> tuple[Tensor, Tensor | float]:
        if isinstance(self.predictor, TransformerPredictor):
            outputs, divergence = self.predictor(past, *prior)
            return self.vector(outputs), divergence
        return self.vector(self.predictor(past).flatten(2)), 0.0


class Cvae(MotionNetwork):
    config: CvaeConfig
    sizes: ClassVar = {"paper": CvaeConfig(), "small": CvaeConfig(**SMALL_CVAE)}

    def __init__(self, config: CvaeConfig) -> None:
        super().__init__(config)
        self.reference = ReferenceEncoder(config.branch, config)
        self.motion = FieldEncoder(config.branch, config)
        self.frames = config.frame_encoder()
        self.condition = _CondiNet(self.frames.shape, config)
        self.posterior = nn.Linear(3 * config.branch, 2 * config.latent)
        inputs = config.latent + 2 * config.branch
        self.decoder = FieldDecoder(inputs, self.reference.shape, self.reference.widths, config)
        self.frame_skip = config.skip_from_frame()

    def anatomy(self, batch: Batch) -> list[Tensor]:
        return self.reference(batch["reference"])

    def _given(self, condition: Tensor, anatomy: list[Tensor]) -> Tensor:
        return torch.cat([anatomy[0][:, None].expand_as(condition), condition], -1)

    def conditions(self, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        """What the decoder is told besides the latent code, (samples, horizons, 2 × branch)."""
        return self._given(at_horizons(self.condition(self.frames(batch))[0], batch), anatomy)

    def seen(self, batch: Batch) -> FrameMotion | None:
        return self.frame_skip(batch) if self.frame_skip else None

    def decode(
        self, given: Tensor, anatomy: list[Tensor], seen: FrameMotion | None, latent: Tensor | None = None
    ) -> Tensor:
        latent = given.new_zeros(*given.shape[:2], self.config.latent) if latent is None else latent
        return self.decoder(torch.cat([latent, given], -1), anatomy[1:], seen)

    def predict(self, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        return self.decode(self.conditions(batch, anatomy), anatomy, self.seen(batch))

    def sample(self, batch: Batch, anatomy: list[Tensor], count: int) -> Tensor:
        batch = batch | {"horizons": torch.zeros(1, 1, dtype=torch.long, device=self.device)}
        given, seen = self.conditions(batch, anatomy), self.seen(batch)
        generator = torch.Generator().manual_seed(0)  # On the CPU, so that every device draws the same.
        latents = torch.randn(1, count, self.config.latent, generator=generator, device="cpu").to(given)
        parts = latents.split(_SAMPLES_AT_ONCE, 1)
        return torch.cat([self.decode(given.expand(-1, part.shape[1], -1), anatomy, seen, part)[0] for part in parts])

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        """Eq. 7.5 and 9.4. Validation sees only what tracking would."""
        config, anatomy = self.config, self.anatomy(batch)
        if not self.training:
            return reconstruction(self.predict(batch, anatomy), batch, config)
        informed = draw_informed(batch, config.blind_share)
        if config.future_frames:
            maps = self.frames(batch | {"frames": torch.cat([batch["frames"], batch["future"]], 1)})
            noise = draw(batch, (config.horizons, config.prior_latent), 1) * informed[:, None, None]
            condition, divergence = self.condition(*maps.tensor_split([config.frames], 1), noise, informed)
        else:
            condition, divergence = self.condition(self.frames(batch))
        given = self._given(at_horizons(condition, batch), anatomy)
        moments = self.posterior(torch.cat([self.motion(batch["fields"]), given], -1)).float()
        mean, log_variance = moments.chunk(2, -1)
        latent = (mean + draw(batch, mean.shape[1:], 2) * (0.5 * log_variance).exp()) * informed[:, None, None]
        losses = reconstruction(self.decode(given, anatomy, self.seen(batch), latent), batch, config)
        divergence = divergence + gaussian_divergence(moments)
        return losses | {"loss": losses["loss"] + config.divergence_weight * divergence}
