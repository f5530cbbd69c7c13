"""Filters on tensors whose last three axes are (k, j, i).

They are written as arithmetic on shifted views, which every device supports and which on a CPU is several times
faster than torch's 3D convolution, pooling and interpolation.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from motionmodel.imaging import Grid

DIMS = (-1, -2, -3)
"""The tensor dimensions of the grid axes i, j and k."""


def long_axes(grid: Grid) -> list[int]:
    """The grid axes that have more than one voxel."""
    return [axis for axis, count in enumerate(grid.size) if count > 1]


def pairs(tensor: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Views of each voxel that has a successor along a grid axis, and of that successor."""
    count = tensor.shape[DIMS[axis]] - 1
    return tensor.narrow(DIMS[axis], 0, count), tensor.narrow(DIMS[axis], 1, count)


def blur(tensor: Tensor, passes: Sequence[int] = (1, 1, 1)) -> Tensor:
    """Filter with [1, 2, 1] / 4, so many times along i, j and k. The edge continues."""
    for axis, dim in enumerate(DIMS):
        for _ in range(passes[axis] if tensor.shape[dim] > 1 else 0):
            before, after = pairs(tensor, axis)
            tensor = tensor.clone()
            step = after - before
            first, second = pairs(tensor, axis)
            first.add_(step, alpha=0.25)
            second.sub_(step, alpha=0.25)
    return tensor


def doubled(tensor: Tensor, axis: int) -> Tensor:
    """With a voxel added between each two along a grid axis, by cubic interpolation."""
    before, after = pairs(tensor, axis)
    further = pairs(shifted(tensor, axis, -1), axis)[0] + pairs(shifted(tensor, axis, 1), axis)[1]
    shape = list(tensor.shape)
    shape[DIMS[axis]] = 2 * shape[DIMS[axis]] - 1
    result = tensor.new_empty(shape)
    _every(result, axis, 0, 2).copy_(tensor)
    _every(result, axis, 1, 2).copy_((before + after).mul_(9 / 16).sub_(further, alpha=1 / 16))
    return result


def derivative(tensor: Tensor, axis: int, spacing: float) -> Tensor:
    """Central differences along a grid axis, per millimetre. The edge continues."""
    before, after = pairs(tensor, axis)
    step = (after - before).mul_(0.5 / spacing)
    result = torch.zeros_like(tensor)
    for side in pairs(result, axis):
        side.add_(step)
    return result


def shifted(tensor: Tensor, axis: int, voxels: int) -> Tensor:
    """Each voxel's neighbour so many voxels further along a grid axis. The edge continues."""
    count = tensor.shape[DIMS[axis]]
    return tensor.index_select(DIMS[axis], (torch.arange(count, device=tensor.device) + voxels).clamp_(0, count - 1))


def _every(tensor: Tensor, axis: int, first: int, step: int) -> Tensor:
    return tensor.movedim(DIMS[axis], 0)[first::step].movedim(0, DIMS[axis])


def pool(tensor: Tensor, factors: Sequence[int]) -> Tensor:
    """Means over cells of ``factors`` voxels along i, j and k. A cell that overhangs the edge is filled with 0."""
    for axis in (2, 1, 0):
        if factors[axis] > 1:
            total = _every(tensor, axis, 0, factors[axis]) / factors[axis]
            for first in range(1, factors[axis]):
                part = _every(tensor, axis, first, factors[axis])
                total.narrow(DIMS[axis], 0, part.shape[DIMS[axis]]).add_(part, alpha=1 / factors[axis])
            tensor = total
    return tensor


def unpool(tensor: Tensor, factors: Sequence[int], size: Sequence[int]) -> Tensor:
    """Interpolate linearly from the cells of ``pool`` back to ``size`` voxels along i, j and k."""
    for axis, (dim, factor) in enumerate(zip(DIMS, factors, strict=True)):
        if factor > 1:
            padded = torch.cat([tensor.narrow(dim, 0, 1), tensor, tensor.narrow(dim, -1, 1)], dim)
            shape = list(tensor.shape)
            shape[dim] = size[axis]
            result = tensor.new_empty(shape)
            for first in range(factor):
                offset = (first + 0.5) / factor - 0.5
                part = _every(result, axis, first, factor)
                count = part.shape[dim]
                neighbour = padded.narrow(dim, 2 if offset > 0 else 0, count)
                part.copy_(tensor.narrow(dim, 0, count).lerp(neighbour, abs(offset)))
            tensor = result
    return tensor


def regrid(tensor: Tensor, source: Grid, target: Grid) -> Tensor:
    """Resample between grids with parallel axes: linearly, with a wider kernel where ``target`` is coarser."""
    to_source = source.inverse @ target.affine
    for axis in np.argsort(np.divide(target.size, source.size)):
        count, step = source.size[axis], to_source[axis, axis]
        places = np.clip(to_source[axis, 3] + step * np.arange(target.size[axis]), 0, count - 1)
        if len(places) == count and np.allclose(places, np.arange(count), atol=1e-4):
            continue
        kernel = np.maximum(1 - np.abs(places[:, None] - np.arange(count)) / max(step, 1), 0)
        matrix = torch.from_numpy((kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)).to(tensor.device)
        tensor = (tensor.movedim(DIMS[axis], -1) @ matrix.T).movedim(-1, DIMS[axis])
    return tensor.contiguous()
