"""The transformer predictor with a 2D projector (thesis, 9.4.1)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from motionmodel.networks.base import Batch, draw, draw_informed
from motionmodel.networks.blocks import ConvDecoder, Encoder
from motionmodel.networks.in_plane import CELL, CUES, SMALL_CINE, CineConfig, CineNetwork, flow_cues
from motionmodel.networks.transformer import TransformerPredictor


@dataclass(frozen=True)
class Transformer2dConfig(CineConfig):
    """The defaults are the thesis's.

    Attributes:
        skips: Maps that pass from each resolution of the past frames to the projector, each scaled by the step's
            vector. Without them that one vector must say where the organs lie, which takes far longer to learn.
        blind_share: The share of training samples decoded as in tracking, with nothing from the future.
    """

    similarity: str = "ncc"
    smoothness: float = 0.0001
    pixels: int = 64
    frames: int = 3
    channels: tuple[int, ...] = (16, 32, 64)
    strides: tuple[int, ...] = (2, 2, 2)
    projector_channels: tuple[int, ...] = (64, 64, 32, 32, 16, 16, 2)
    projector_strides: tuple[int, ...] = (2, 1, 2, 1, 2, 1, 1)
    skips: int = 0
    width: int = 96
    heads: int = 16
    feed_forward: int = 2048
    prior_latent: int = 256
    dropout: float = 0.1
    divergence_weight: float = 1.0
    blind_share: float = 0.0


_SMALL: dict = SMALL_CINE | {
    "similarity": "mse",
    "smoothness": 0.01,
    "frames": 5,
    "channels": (16, 24, 32),
    "strides": (1, 2, 2),
    "projector_channels": (24, 16, 16, 2),
    "projector_strides": (2, 2, 1, 1),
    "skips": 16,
    "width": 36,
    "heads": 2,
    "feed_forward": 72,
    "prior_latent": 4,
    "dropout": 0.0,
    "divergence_weight": 0.02,
    "blind_share": 0.8,
}


class _Projector(nn.Module):
    """From each step's vector, and the past frames' features from fine to coarse, to its field."""

    def __init__(self, shape: tuple[int, ...], widths: list[int], config: Transformer2dConfig) -> None:
        super().__init__()
        if math.prod(config.projector_strides) != math.prod(config.strides) or config.projector_channels[-1] != 2:
            raise ValueError("the projector must undo the encoder's strides, and end in 2 channels")
        times, widths = config.frames - config.flow_cues, widths[::-1] if config.skips else []
        self.shape, self.expand = shape, nn.Linear(config.width, math.prod(shape))
        self.skips = nn.ModuleList(nn.Conv2d(times * width, config.skips, 1) for width in widths)
        self.gates = nn.ModuleList(nn.Linear(config.width, config.skips) for _ in widths)
        skips = [config.skips] * len(widths)
        self.decoder = ConvDecoder(2, shape[0], config.projector_channels, config.projector_strides, skips)

    def forward(self, vectors: Tensor, features: list[Tensor]) -> Tensor:
        skips = [
            (skip(maps.flatten(1, 2))[:, None] * (1 + gate(vectors))[..., None, None]).flatten(0, 1)
            for skip, gate, maps in zip(self.skips, self.gates, features[::-1], strict=False)
        ]
        return self.decoder(self.expand(vectors).view(-1, *self.shape), skips).unflatten(0, vectors.shape[:2])


class Transformer2d(CineNetwork):
    """The thesis pairs each frame with a fixed reference, and warps that. Here the reference is the present frame."""

    config: Transformer2dConfig
    sizes: ClassVar = {"paper": Transformer2dConfig(), "small": Transformer2dConfig(**_SMALL)}

    def __init__(self, config: Transformer2dConfig) -> None:
        super().__init__(config)
        config.check_for(math.prod(config.strides))
        self.encoder = Encoder(2, CUES if config.flow_cues else 2, config.channels, config.strides)
        shape = self.encoder.output_shape((config.pixels // (CELL if config.flow_cues else 1),) * 2)
        self.predictor = TransformerPredictor(
            shape[0], config.width, config.steps, config.heads, config.feed_forward, config.prior_latent, config.dropout
        )
        self.projector = _Projector(shape, self.encoder.widths, config)

    def _features(self, frames: Tensor) -> list[Tensor]:
        present = frames[:, self.config.frames - 1, None].expand_as(frames)
        maps = flow_cues(frames) if self.config.flow_cues else torch.stack([frames, present], 2)
        return [level.unflatten(0, maps.shape[:2]) for level in self.encoder(maps.flatten(0, 1))]

    def predict(self, frames: Tensor) -> Tensor:
        features = self._features(frames)
        return self.projector(self.predictor(features[-1])[0], features)

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        """Eq. 9.4. Validation sees only what tracking would."""
        config, frames = self.config, batch["frames"]
        if self.training:
            features = self._features(torch.cat([frames, batch["future"]], 1))
            past = [level[:, : -config.steps] for level in features]
            informed = draw_informed(batch, config.blind_share)
            noise = draw(batch, (config.steps, config.prior_latent), 1) * informed[:, None, None]
            vectors, divergence = self.predictor(past[-1], features[-1][:, -config.steps :], noise, informed)
            fields = self.projector(vectors, past)
        else:
            fields, divergence = self.predict(frames), 0.0
        losses = self.reconstruction(fields, self.warped(frames[:, -1:], fields), batch)
        return losses | {"loss": losses["loss"] + config.divergence_weight * divergence}
