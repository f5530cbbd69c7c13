"""The multi-scale encoder-decoder with spatial transformers (thesis, chapter 8)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionmodel.networks.base import Batch
from motionmodel.networks.blocks import ConvDecoder, block, channels_last
from motionmodel.networks.in_plane import CUES, SMALL_CINE, CineConfig, CineNetwork, composed, flow_cues, resized
from motionmodel.networks.losses import warp
from motionmodel.networks.recurrent import ConvLstm, Seq2Seq


@dataclass(frozen=True)
class EncoderDecoderConfig(CineConfig):
    """The thesis gives no widths.

    Attributes:
        channels: Of each level of the encoder, which then halves the resolution.
        multi_scale: False gives plain convolutions instead of residual blocks: the thesis's ED-ST.
    """

    channels: tuple[int, ...] = (16, 32, 64)
    hidden: int = 64
    multi_scale: bool = True


@dataclass(frozen=True)
class MsedConfig(EncoderDecoderConfig):
    """``one_shot`` warps the present once, by the sum of the steps' fields (eq. 8.6), instead of once for each."""

    one_shot: bool = False


SMALL_ENCODER_DECODER: dict = SMALL_CINE | {"channels": (16,), "hidden": 20}


class MultiScaleResidual(nn.Module):
    """Convolves at full, half and quarter resolution, each passing its features down to the next (figure 8.3)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.paths = nn.ModuleList(block(2, inputs, width) for inputs in (width, 2 * width, 2 * width))
        self.ups = nn.ModuleList(block(2, width, width, 2, up=True) for _ in range(2))
        self.merge = nn.Conv2d(3 * width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        half = functional.avg_pool2d(features, 2)
        fine = self.paths[0](features)
        middle = self.paths[1](torch.cat([half, functional.max_pool2d(fine, 2)], 1))
        coarse = self.paths[2](torch.cat([functional.avg_pool2d(half, 2), functional.max_pool2d(middle, 2)], 1))
        coarse = functional.interpolate(self.ups[1](coarse), features.shape[2:], mode="bilinear")
        return features + self.merge(torch.cat([fine, self.ups[0](middle), coarse], 1))


class EncoderDecoder(nn.Module):
    """From frames (samples, frames, h, w) to ``outputs`` maps for each step, through a pair of ConvLSTMs."""

    def __init__(self, config: EncoderDecoderConfig, outputs: int) -> None:
        super().__init__()
        widths, self._cues = config.channels, config.flow_cues
        config.check_for(2 ** (len(widths) + 1))
        self.levels = nn.ModuleList(
            nn.Sequential(
                block(2, inputs, width), MultiScaleResidual(width) if config.multi_scale else block(2, width, width)
            )
            for inputs, width in zip((CUES if self._cues else 1, *widths), widths, strict=False)
        )
        self.skips = nn.ModuleList(nn.Conv2d((config.frames - self._cues) * width, width, 1) for width in widths)
        self.predictor = Seq2Seq(ConvLstm, widths[-1], config.hidden, config.steps)
        channels = [width for width in widths[::-1] for _ in range(2)] + [outputs]
        self.decoder = ConvDecoder(2, config.hidden, channels, [2, 1] * len(widths) + [1], [0, *widths[::-1]])

    def forward(self, frames: Tensor) -> Tensor:
        maps = flow_cues(frames) if self._cues else frames[:, :, None]
        samples, features, skips = len(maps), channels_last(maps.flatten(0, 1)), []
        for level, skip in zip(self.levels, self.skips, strict=True):
            features = level(features)
            skips.append(skip(features.reshape(samples, -1, *features.shape[2:])))
            features = functional.avg_pool2d(features, 2)
        future = self.predictor(features.unflatten(0, (samples, -1))).flatten(0, 1)
        skips = [skip.repeat_interleave(len(future) // samples, 0) for skip in skips[::-1]]
        return self.decoder(future, [future[:, :0], *skips]).unflatten(0, (samples, -1))


class MsedSt(CineNetwork):
    config: MsedConfig
    sizes: ClassVar = {"paper": MsedConfig(), "small": MsedConfig(**SMALL_ENCODER_DECODER)}

    def __init__(self, config: MsedConfig) -> None:
        super().__init__(config)
        self.increments = EncoderDecoder(config, 2)

    def _fields(self, increments: Tensor) -> Tensor:
        return increments.float().cumsum(1) if self.config.one_shot else composed(increments, self.config.pixels)

    def predict(self, frames: Tensor) -> Tensor:
        return self._fields(self.increments(frames))

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        increments, images = self.increments(batch["frames"]), [batch["frames"][:, -1:]]
        fields = self._fields(increments)
        if self.config.one_shot:
            return self.reconstruction(fields, self.warped(images[0], fields), batch)
        for increment in resized(increments, self.config.pixels).unbind(1):
            images.append(warp(images[-1], increment))
        return self.reconstruction(fields, torch.cat(images[1:], 1), batch)
