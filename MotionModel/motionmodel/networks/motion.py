"""What the networks that turn frames into 3D fields have in common."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from motionmodel.networks.base import Batch, Network
from motionmodel.networks.blocks import CompressedSkip, ConvDecoder, Encoder
from motionmodel.networks.frame_skip import SUMMARY_LENGTH, FrameMotion, FrameSkip
from motionmodel.networks.frames import FrameEncoder
from motionmodel.networks.inputs import standardised
from motionmodel.networks.losses import diffusion, dissimilarity, field_error, warp

UNIT_MM = 10.0
"""Fields enter and leave the layers in this unit."""


@dataclass(frozen=True)
class Objective:
    """The weights of the reconstruction loss (thesis, eq. 6.1 and 7.6).

    The papers compare the warped reference with the true volume (``similarity``: ``ncc`` or ``mse``). ``field_weight``
    adds the distance in mm to the cached field, from which a network learns in far fewer steps. In that distance,
    tissue that moves counts ``organ_weight`` times more again, since targets lie there and not in the body wall.
    """

    similarity: str = "ncc"
    similarity_weight: float = 1.0
    smoothness: float = 0.01
    field_weight: float = 0.0
    organ_weight: float = 0.0

    def check(self) -> None:
        """Raise ``ValueError`` for a setting that would fail only once training is under way."""
        if self.similarity not in ("ncc", "mse"):
            raise ValueError("similarity must be ncc or mse")
        if (
            min(self.similarity_weight, self.field_weight, self.organ_weight) < 0
            or not self.similarity_weight + self.field_weight
        ):
            raise ValueError("similarity_weight or field_weight must be above 0, and no weight below")


@dataclass(frozen=True)
class MotionConfig(Objective):
    """The defaults are the thesis's.

    Attributes:
        grid: Voxels along L, P and S of the box around the body.
        frames, horizons, step_ms: The frames seen and the fields given, ``step_ms`` apart; both include the present.
        decoded: How many of the horizons each training sample decodes.
        matching, binning: See ``FrameEncoder``.
        frame_skip: See ``FrameSkip``. The decoder then also gives the share of each voxel's motion that comes from it.
        own_modes: How many modes of one patient's motion that skip holds. Personalising sets it.
        skips: The maps in each skip connection from the reference to the decoder; 0 for none.
        gated: Multiply the skips by a function of the code, so that the breath's size scales the anatomy's pattern.
    """

    grid: tuple[int, ...] = (32, 64, 64)
    pixels: int = 64
    pixel_mm: float = 3.5
    frames: int = 3
    horizons: int = 3
    step_ms: float = 450.0
    decoded: int = 3
    latent: int = 64
    channels: tuple[int, ...] = (16, 16, 32, 32, 64, 64)
    strides: tuple[int, ...] = (2, 1, 2, 1, 2, 1)
    decoder_channels: tuple[int, ...] = (64, 64, 32, 32, 16, 16, 3)
    decoder_strides: tuple[int, ...] = (2, 1, 2, 1, 2, 1, 1)
    frame_channels: tuple[int, ...] = (16, 32, 64)
    frame_strides: tuple[int, ...] = (2, 2, 2)
    hidden: int = 64
    matching: bool = False
    skips: int = 0
    gated: bool = False
    binning: int = 1
    frame_skip: bool = False
    own_modes: int = 0

    def check(self) -> None:
        super().check()
        if len(self.grid) != 3 or min(self.pixel_mm, self.step_ms, self.frames, self.latent) <= 0:
            raise ValueError("grid needs three sizes, and pixel_mm, step_ms, frames and latent must be above 0")
        if not 0 < self.decoded <= self.horizons:
            raise ValueError("decoded must be from 1 to horizons")
        if self.frame_skip and self.pixels % (4 * self.binning):
            raise ValueError("with frame_skip, pixels must be a multiple of 4 times binning")

    def frame_encoder(self) -> FrameEncoder:
        return FrameEncoder(self.pixels, self.frame_channels, self.frame_strides, self.matching, self.binning)

    def skip_from_frame(self) -> FrameSkip | None:
        return (
            FrameSkip(self.grid, self.pixels, self.pixel_mm, self.binning, self.own_modes, self.horizons)
            if self.frame_skip
            else None
        )

    @property
    def future_frames(self) -> int:
        """How many frames after the present a training sample must hold."""
        return 0


SMALL: dict = {
    "grid": (24, 24, 16),
    "pixels": 48,
    "pixel_mm": 5.5,
    "decoded": 1,
    "channels": (16, 32, 32),
    "strides": (2, 2, 2),
    "decoder_channels": (32, 32, 16, 16, 3),
    "decoder_strides": (2, 1, 2, 1, 2),
    "frame_channels": (32, 32, 32),
    "frame_strides": (1, 2, 2),
    "hidden": 32,
    "matching": True,
    "skips": 16,
    "gated": True,
    "similarity_weight": 0.0,
    "smoothness": 0.0,
    "field_weight": 1.0,
}
"""How every small configuration departs from its paper's."""

FRAME_SKIP: dict = {"pixels": 96, "pixel_mm": 2.75, "binning": 2, "frame_skip": True}
"""How the small autoencoder and CVAE depart from that. Weights trained without it keep their own settings."""


def reconstruction(fields: Tensor, batch: Batch, objective: Objective) -> dict[str, Tensor]:
    """The losses of ``fields`` (samples, decoded, 3, k, j, i) in mm, against the batch's volumes and fields."""

    def repeated(name: str) -> Tensor:
        return batch[name].repeat_interleave(fields.shape[1], 0)

    flat, true, weights = fields.flatten(0, 1).float(), batch["fields"].flatten(0, 1), repeated("weights")
    error = field_error(flat, true, weights)
    loss = objective.field_weight * error
    if objective.organ_weight:
        sizes = true.norm(dim=1, keepdim=True) * weights
        moving = (sizes / (0.5 * sizes.amax((2, 3, 4), keepdim=True) + 1)).clamp_max(1)
        loss = objective.field_weight * field_error(flat, true, weights * (1 + objective.organ_weight * moving))
    if objective.similarity_weight or objective.smoothness:
        voxels = flat / repeated("spacing")[..., None, None, None]
        loss = loss + objective.smoothness * diffusion(voxels)
    if objective.similarity_weight:
        warped, volumes = warp(repeated("reference"), voxels), batch["volumes"].flatten(0, 1)
        loss = loss + objective.similarity_weight * dissimilarity(warped, volumes, objective.similarity, weights)
    return {"loss": loss, "error_mm": error, "unmoved_mm": field_error(torch.zeros_like(true), true, weights)}


class FieldEncoder(nn.Module):
    """From fields (samples, n, 3, k, j, i) in mm to codes (samples, n, outputs)."""

    def __init__(self, outputs: int, config: MotionConfig) -> None:
        super().__init__()
        self.encoder = Encoder(3, 3, config.channels, config.strides)
        self.shape = self.encoder.output_shape(config.grid[::-1])
        self.code = nn.Linear(math.prod(self.shape), outputs)

    def forward(self, fields: Tensor) -> Tensor:
        coarsest = self.encoder(fields.flatten(0, 1) / UNIT_MM)[-1]
        return self.code(coarsest.flatten(1)).unflatten(0, fields.shape[:2])


class FieldDecoder(nn.Module):
    """From codes (samples, n, inputs) to fields (samples, n, 3, k, j, i) in mm, all horizons in one pass."""

    def __init__(self, inputs: int, shape: Sequence[int], skips: Sequence[int], config: MotionConfig) -> None:
        super().__init__()
        if math.prod(config.decoder_strides) != math.prod(config.strides) or config.decoder_channels[-1] != 3:
            raise ValueError("the decoder must undo the encoder's strides, and end in 3 channels")
        self.shape, self.expand = tuple(shape), nn.Linear(inputs, math.prod(shape))
        self.gates = nn.ModuleList(nn.Linear(inputs, width) for width in skips) if config.gated else None
        channels = (*config.decoder_channels[:-1], 6 if config.frame_skip else 3)
        self.decoder = ConvDecoder(3, shape[0], channels, config.decoder_strides, skips)
        self.summary = nn.Linear(SUMMARY_LENGTH, inputs, bias=False) if config.frame_skip else None
        self.growth = nn.Linear(inputs, 1) if config.frame_skip else None

    def forward(self, codes: Tensor, skips: Sequence[Tensor] = (), seen: FrameMotion | None = None) -> Tensor:
        if seen and self.summary:
            codes = codes + self.summary(seen.summary / UNIT_MM)[:, None]
        flat = codes.flatten(0, 1)
        skips = [skip.repeat_interleave(len(flat) // len(skip), 0) for skip in skips]
        if self.gates is not None:
            skips = [skip * gate(flat)[..., None, None, None] for skip, gate in zip(skips, self.gates, strict=True)]
        maps = self.decoder(self.expand(flat).view(-1, *self.shape), skips).unflatten(0, codes.shape[:2])
        fields = UNIT_MM * maps[:, :, :3]
        if not (seen and self.growth):
            return fields
        # The share levels off at 1, so that inside an organ doubt about the anatomy takes nothing from the breath.
        share = (1 + 3 * maps[:, :, 3:] + seen.organs[:, None]).sigmoid()
        return fields + share * (
            seen.field[:, None] * (1 + 0.1 * seen.scalable * self.growth(codes))[..., None, None, None] - fields
        )


class ReferenceEncoder(nn.Module):
    """The anatomy of the reference: a code if ``outputs`` is not 0, then the skips from coarse to fine."""

    def __init__(self, outputs: int, config: MotionConfig) -> None:
        super().__init__()
        self.encoder = Encoder(3, 1, config.channels, config.strides)
        self.shape = self.encoder.output_shape(config.grid[::-1])
        self.code = nn.Linear(math.prod(self.shape), outputs) if outputs else None
        self.skips = nn.ModuleList(CompressedSkip(w, config.skips) for w in self.encoder.widths[::-1] if config.skips)
        self.widths = [config.skips] * len(self.skips)

    def forward(self, reference: Tensor) -> list[Tensor]:
        features = self.encoder(standardised(reference))[::-1]
        skips = [skip(maps) for skip, maps in zip(self.skips, features, strict=False)]
        return skips if self.code is None else [self.code(features[0].flatten(1)), *skips]


class MotionNetwork(Network):
    """Predicts backward fields on the working box from frames.

    A batch holds ``reference`` (1, k, j, i), ``spacing`` (3,), ``frames`` (times, h, w) with the present last, and
    ``inputs.plane_inputs``. In training it also holds ``horizons`` (decoded,), the true ``fields`` at those steps,
    ``weights`` (1, k, j, i) and, for a loss on images, the true ``volumes``.
    """

    config: MotionConfig
    frame_skip: FrameSkip | None

    def __init__(self, config: MotionConfig) -> None:
        config.check()
        super().__init__(config)

    @abstractmethod
    def anatomy(self, batch: Batch) -> list[Tensor]:
        """What depends on the reference alone, and so need be found only once for a patient."""

    @abstractmethod
    def predict(self, batch: Batch, anatomy: list[Tensor]) -> Tensor:
        """The likeliest fields (samples, horizons, 3, k, j, i), in LPS mm. One ``anatomy`` can serve all samples."""

    def sample(self, batch: Batch, anatomy: list[Tensor], count: int) -> Tensor:
        """Fields (count, 3, k, j, i) that could all be the present one, for a batch of one; one if it cannot vary."""
        return self.predict(batch, anatomy)[:, 0]


def at_horizons(values: Tensor, batch: Batch) -> Tensor:
    """Of ``values`` (samples, horizons, n), those at the batch's ``horizons``; all if it names none."""
    return values.take_along_dim(batch["horizons"][..., None], 1) if "horizons" in batch else values
