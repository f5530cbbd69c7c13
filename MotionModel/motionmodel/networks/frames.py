"""The 2D branch: feature maps of frames, each seen beside the reference's slice."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionmodel.networks.base import Batch
from motionmodel.networks.blocks import Encoder
from motionmodel.networks.devices import precision_on
from motionmodel.networks.inputs import standardised

_CELL = 4
_ROWS = range(-3, 8)
_COLUMNS = range(-1, 2)
_SHARPNESS = 12.0


def edge_directions(images: Tensor, valid: Tensor) -> Tensor:
    """(..., 2, h, w) from (..., 1, h, w): each edge at twice its angle, which is the same in any contrast."""
    down, across = torch.gradient(images, dim=(-2, -1))
    inside = -functional.max_pool2d(-valid.flatten(0, -4), 3, 1, 1).reshape(valid.shape)
    strength = (down * down + across * across) * inside
    usual = strength.sum((-2, -1), keepdim=True) / inside.sum((-2, -1), keepdim=True).clamp_min(1)
    doubled = torch.cat([across * across - down * down, 2 * across * down], -3)
    return doubled * (inside / (strength + 0.15 * usual + 1e-9))


def _around(values: Tensor) -> Tensor:
    """The means of (..., h, w) over 3×3 cells, centred on each cell."""

    def pooling(count: int) -> Tensor:
        pixel = torch.arange(count, device=values.device)
        return ((pixel[:, None] // _CELL - pixel[: count // _CELL]).abs() <= 1) / (3.0 * _CELL)

    return pooling(values.shape[-2]).T @ (values @ pooling(values.shape[-1]))


def shifts_searched(columns: range = _COLUMNS, device: torch.device | None = None) -> Tensor:
    """The shifts (shifts, 2) of ``correlations``, in pixels across and up."""
    return torch.tensor([(column, row) for row in _ROWS for column in columns], dtype=torch.float32, device=device)


def correlations(frames: Tensor, reference: Tensor, valid: Tensor, columns: range = _COLUMNS) -> Tensor:
    """How well each cell of ``frames`` (samples, times, h, w) matches ``reference`` (samples, 1, h, w) at each shift.

    The result is (samples, times, shifts, h / 4, w / 4), from -1 to 1.
    """
    seen, known = edge_directions(frames[:, :, None], valid[:, None]), edge_directions(reference, valid)
    height, width = known.shape[-2:]
    known = functional.pad(known, (-columns[0], columns[-1], -_ROWS[0], _ROWS[-1]))
    shifted = known.unfold(2, height, 1).unfold(3, width, 1)
    own = _around(seen.square().sum(2))[:, :, None]
    other = _around(known.square().sum(1).unfold(1, height, 1).unfold(2, width, 1)).flatten(1, 2)[:, None]
    first, second = seen[:, :, 0, None], seen[:, :, 1, None]
    rows = [_around(torch.addcmul(first * row[:, :1], second, row[:, 1:])) for row in shifted.unbind(2)]
    return torch.cat(rows, 2) * (own * other + 1e-3).rsqrt()


class FrameEncoder(nn.Module):
    """Turns a batch's frames (samples, times, h, w) into maps (samples, times, *shape).

    The papers convolve each frame stacked on the reference's slice. With ``matching``, the first layer is instead a
    fixed local correlation of their edges. It learns in minutes, and does not depend on the contrast. Pixels are first
    averaged in squares of ``binning`` a side.
    """

    def __init__(
        self, pixels: int, channels: Sequence[int], strides: Sequence[int], matching: bool, binning: int
    ) -> None:
        super().__init__()
        shifts, self._binning = shifts_searched(), binning
        self.shifts: Tensor
        self.register_buffer("shifts", shifts / 2, persistent=False)
        self.mix = nn.Conv2d(len(shifts), 19, 1) if matching else None
        self.encoder = Encoder(2, 32 if matching else 2, channels, strides)
        self.shape = self.encoder.output_shape((pixels // binning // (_CELL if matching else 1),) * 2)

    def _matches(self, frames: Tensor, reference: Tensor, valid: Tensor, places: Tensor) -> list[Tensor]:
        with precision_on(frames.device, None):
            scores = correlations(frames, reference, valid).flatten(0, 1)
            shift = torch.einsum("nshw,sa->nahw", (_SHARPNESS * scores).softmax(1), self.shifts)
            certainty = 2 * (scores.amax(1, keepdim=True) - scores.mean(1, keepdim=True))
            parts = (reference * valid, valid, places)
            context = torch.cat([functional.adaptive_avg_pool2d(part, scores.shape[-1]) for part in parts], 1)
        assert self.mix is not None
        return [self.mix(scores), shift, shift * certainty, certainty, context.repeat_interleave(frames.shape[1], 0)]

    def forward(self, batch: Batch) -> Tensor:
        frames, reference, valid = (
            functional.avg_pool2d(batch[n], self._binning) for n in ("frames", "slice", "valid")
        )
        valid = valid.floor()
        if self.mix is None:
            pair = (frames * valid, (reference * valid).expand_as(frames))
            layers = [standardised(images.flatten(0, 1)[:, None]) for images in pair]
        else:
            layers = self._matches(frames, reference, valid, batch["places"])
        return self.encoder(torch.cat(layers, 1))[-1].unflatten(0, frames.shape[:2])
