"""The ultrasound model (Mezheritsky et al. 2021): a rigid start, then an autoencoder of what that leaves."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionmodel.networks.autoencoder import AutoencoderConfig, ThreeStages
from motionmodel.networks.base import Batch
from motionmodel.networks.blocks import Encoder
from motionmodel.networks.motion import SMALL, FieldDecoder, FieldEncoder
from motionmodel.networks.unet import Registration, UNet

_PAPER_UNET, _SMALL_UNET = Registration.sizes["paper"], Registration.sizes["small"]


@dataclass(frozen=True)
class UltrasoundConfig(AutoencoderConfig):
    """The defaults are the paper's. ``skips`` counts connections from φ_ref; the last three describe its U-Net."""

    similarity: str = "mse"
    code_weight: float = 1.0
    pixel_mm: float = 2.0
    frames: int = 1
    horizons: int = 1
    decoded: int = 1
    latent: int = 3072
    channels: tuple[int, ...] = (64, 128, 256, 128, 64, 24)
    strides: tuple[int, ...] = (2, 2, 2, 1, 1, 1)
    decoder_channels: tuple[int, ...] = (64, 128, 256, 128, 64, 3)
    decoder_strides: tuple[int, ...] = (1, 1, 1, 2, 2, 2)
    frame_channels: tuple[int, ...] = (64, 128, 256, 256, 384)
    frame_strides: tuple[int, ...] = (2, 2, 2, 2, 1)
    hidden: int = 3072
    skips: int = 1
    levels: tuple[int, ...] = _PAPER_UNET.levels
    full_size: tuple[int, ...] = _PAPER_UNET.full_size
    local: bool = _PAPER_UNET.local


_SMALL: dict = SMALL | {
    "grid": (16, 16, 16),
    "pixel_mm": 4.0,
    "latent": 24,
    "hidden": 128,
    "skips": 1,
    "gated": False,
    "code_weight": 0.01,
    "levels": _SMALL_UNET.levels,
    "full_size": _SMALL_UNET.full_size,
    "local": _SMALL_UNET.local,
}


class _Surrogate(nn.Module):
    def __init__(self, config: UltrasoundConfig) -> None:
        super().__init__()
        self.frames = config.frame_encoder()
        self.code = nn.Sequential(
            nn.Linear(math.prod(self.frames.shape), config.hidden), nn.ReLU(), nn.Linear(config.hidden, config.latent)
        )

    def forward(self, batch: Batch) -> Tensor:
        return self.code(self.frames(batch).flatten(2))


class Ultrasound(ThreeStages):
    """The batch's ``reference`` and ``slice`` are already moved rigidly, and its fields are what is left.

    It also holds ``on_plane`` (k, j, i, 2): where each voxel projects onto the frame, from -1 to 1.
    """

    config: UltrasoundConfig
    sizes: ClassVar = {"paper": UltrasoundConfig(), "small": UltrasoundConfig(**_SMALL)}
    pretrained = ("unet",)

    def __init__(self, config: UltrasoundConfig) -> None:
        super().__init__(config)
        if config.frames != 1 or config.horizons != 1:
            raise ValueError("it takes one frame and gives the present")
        self.unet = UNet(config.levels, config.full_size, config.local)
        self.motion = FieldEncoder(config.latent, config)
        self.auxiliary = Encoder(3, 3, config.channels, config.strides)
        widths = self.auxiliary.widths[::-1][: config.skips]
        self.decoder = FieldDecoder(config.latent, self.motion.shape, widths, config)
        self.surrogate = _Surrogate(config)

    def anatomy(self, batch: Batch) -> list[Tensor]:
        return []

    def predict_code(self, batch: Batch) -> Tensor:
        return self.surrogate(batch)

    def decode(self, codes: Tensor, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        """φ_ref registers the reference to the frame replicated through the volume (the paper's figure 3)."""
        reference = batch["reference"]
        with torch.no_grad():
            frames = batch["frames"] * batch["valid"]
            replicated = functional.grid_sample(frames, batch["on_plane"].flatten(1, 2), align_corners=False)
            rough = self.unet(replicated.view_as(reference), reference)
        return self.decoder(codes, self.auxiliary(rough)[::-1][: self.config.skips])
