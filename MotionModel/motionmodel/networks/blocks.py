"""Convolutional encoders and decoders, in two or three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

CONVOLUTION = {2: nn.Conv2d, 3: nn.Conv3d}
_TRANSPOSED = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}


def channels_last(tensor: Tensor) -> Tensor:
    """The memory order in which convolutions are quickest."""
    return tensor.contiguous(memory_format=torch.channels_last_3d if tensor.ndim == 5 else torch.channels_last)


class _SumOfProcesses(torch.autograd.Function):
    """Every process's loss depends on the sum, so its gradient is a sum over them too."""

    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _SumOfProcesses.apply(gradient)


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation in any dimension, over the batches of all processes, on CPUs as well as GPUs."""

    def _check_input_dim(self, input: Tensor) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and distributed.is_available() and distributed.is_initialized()):
            return super().forward(input)
        assert self.running_mean is not None
        assert self.running_var is not None
        assert self.num_batches_tracked is not None
        values, axes, per_channel = input.float(), [0, *range(2, input.ndim)], (-1, *[1] * (input.ndim - 2))
        count = values[:, 0].numel() * distributed.get_world_size()
        mean = _SumOfProcesses.apply(values.sum(axes)) / count
        centred = values - mean.view(per_channel)
        variance = _SumOfProcesses.apply(centred.square().sum(axes)) / count
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum or 0.0)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum or 0.0)
            self.num_batches_tracked += 1
        gain = self.weight * (variance + self.eps).rsqrt()
        return (centred * gain.view(per_channel) + self.bias.view(per_channel)).to(input.dtype)


def convolution(
    dims: int, inputs: int, outputs: int, stride: int = 1, up: bool = False, bias: bool = True
) -> nn.Module:
    """A 3-wide convolution that divides the size by ``stride``, or multiplies it with ``up``."""
    if up and stride > 1:
        return _TRANSPOSED[dims](inputs, outputs, 3, stride, 1, stride - 1, bias=bias)
    return CONVOLUTION[dims](inputs, outputs, 3, stride, 1, bias=bias)


def block(dims: int, inputs: int, outputs: int, stride: int = 1, up: bool = False) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU, which is leaky in a decoder (``up``)."""
    activation = nn.LeakyReLU(0.2, inplace=True) if up else nn.ReLU(inplace=True)
    return nn.Sequential(convolution(dims, inputs, outputs, stride, up, bias=False), BatchNorm(outputs), activation)


def ready_to_track(network: nn.Module) -> None:
    """Merge each batch normalisation into its convolution. The network can then be neither trained nor saved."""
    for module in list(network.modules()):
        if isinstance(module, nn.Sequential) and len(module) > 1 and isinstance(module[1], BatchNorm):
            layer = fuse_conv_bn_eval(module[0], module[1], transpose=bool(module[0].transposed))  # type: ignore[type-var]
            module[0], module[1] = layer, nn.Identity()


class Encoder(nn.Module):
    """One block for each of ``channels`` and ``strides``.

    It gives the last features at each resolution, from fine to coarse; ``widths`` are their channels.
    """

    def __init__(self, dims: int, inputs: int, channels: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        layers = zip((inputs, *channels[:-1]), channels, strides, strict=True)
        self.blocks = nn.ModuleList(block(dims, *layer) for layer in layers)
        self._kept = [stride > 1 for stride in (*strides[1:], 2)]
        self.widths = [width for width, kept in zip(channels, self._kept, strict=True) if kept]
        self._reduction = 2 ** sum(stride > 1 for stride in strides)

    def output_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The channels and size of the coarsest features, for an input of ``shape``."""
        if any(count < 1 or count % self._reduction for count in shape):
            raise ValueError(f"sizes must be multiples of {self._reduction}")
        return (self.widths[-1], *(count // self._reduction for count in shape))

    def forward(self, images: Tensor) -> list[Tensor]:
        features, images = [], channels_last(images)
        for layer, kept in zip(self.blocks, self._kept, strict=True):
            images = layer(images)
            if kept:
                features.append(images)
        return features


class ConvDecoder(nn.Module):
    """Blocks that enlarge by ``strides``; the last is linear, starts near zero and has ``channels[-1]`` outputs.

    ``skips`` counts the channels that join at each resolution, from coarse to fine. It may stop early.
    """

    def __init__(
        self, dims: int, inputs: int, channels: Sequence[int], strides: Sequence[int], skips: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.blocks, self._joins = nn.ModuleList(), []
        waiting = list(skips)
        for number, (outputs, stride) in enumerate(zip(channels, strides, strict=True)):
            joins = bool(waiting) and (number == 0 or strides[number - 1] > 1)
            inputs += waiting.pop(0) if joins else 0
            make = convolution if number == len(channels) - 1 else block
            self.blocks.append(make(dims, inputs, outputs, stride, up=True))
            self._joins.append(joins)
            inputs = outputs
        for parameter in self.blocks[-1].parameters():
            parameter.data *= 0.05

    def forward(self, features: Tensor, skips: Sequence[Tensor] = ()) -> Tensor:
        waiting = iter(skips)
        for layer, joins in zip(self.blocks, self._joins, strict=True):
            if joins:
                features = torch.cat([channels_last(features), channels_last(next(waiting).to(features.dtype))], 1)
            features = layer(channels_last(features))
        return features


class CompressedSkip(nn.Module):
    """Squeezes features to a few maps and normalises each, so that anatomy passes and little else (thesis, 6.3.3)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv3d(inputs, outputs, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        maps = self.squeeze(features).float()
        variance, mean = torch.var_mean(maps, (2, 3, 4), correction=0, keepdim=True)
        return (maps - mean) * (variance + 1e-5).rsqrt()
