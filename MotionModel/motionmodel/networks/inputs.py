"""From images of any size and spacing to the fixed grids that the networks see. Training and tracking share this."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.body import body_mask
from motionmodel.networks.devices import precision_on
from motionmodel.networks.speckle import cone_mask, despeckled

IN_CONE = 0.02
"""A prepared ultrasound image is at least this inside its cone, and 0 outside."""

SLAB_STEP_PIXELS = 1.5

_SLAB_LAYERS = 7
_SPACING_MM = 3.0
_BLUR_MM = 1.0
_MARGIN_MM = 10.0
_LONGEST_MM = 440.0


class TensorImage:
    """A tensor (channels, k, j, i) on a grid, that can be interpolated with gradients."""

    def __init__(self, data: Tensor, grid: Grid) -> None:
        self.data, self.grid = data, grid

    @classmethod
    def of(cls, image: Volume, ultrasound: bool) -> TensorImage:
        """A volume or a frame, ``prepared`` for a network."""
        ready = prepared(image, volume_grid(image), ultrasound)
        return cls(torch.from_numpy(ready.data)[None], ready.grid)

    def at(self, points: Tensor) -> Tensor:
        """The values (channels, ...) at LPS ``points`` (..., 3). The edge continues."""
        places = box_coordinates(self.grid, points).reshape(1, 1, 1, -1, 3)
        values = functional.grid_sample(self.data[None], places, padding_mode="border", align_corners=False)
        return values.reshape(-1, *points.shape[:-1])


def box_coordinates(grid: Grid, points: Tensor) -> Tensor:
    """LPS ``points`` (..., 3) along the grid's i, j and k, from -1 at one face of its box to 1 at the other."""
    matrix = points.new_tensor((2 * grid.inverse[:3] + (0, 0, 0, 1)) / np.array(grid.size)[:, None] - (0, 0, 0, 1))
    with precision_on(points.device, None):
        return torch.addmm(matrix[:, 3], points.reshape(-1, 3), matrix[:, :3].T).reshape(points.shape)


def points_of(grid: Grid) -> Tensor:
    return torch.from_numpy(grid.points())


def body_bounds(reference: Volume) -> np.ndarray:
    """The least and greatest LPS coordinates (2, 3) of the body, with a margin that stays inside the image."""
    body, corners = body_mask(reference), reference.grid.corners
    inside = body.grid.to_world(np.argwhere(body.data)[:, ::-1]) if body.data.any() else corners
    bounds = np.array([inside.min(axis=0) - _MARGIN_MM, inside.max(axis=0) + _MARGIN_MM])
    return bounds.clip(corners.min(axis=0), corners.max(axis=0))


def working_box(bounds: np.ndarray, size: ArrayLike, focus: ArrayLike, direction: ArrayLike | None = None) -> Grid:
    """``size`` voxels along L, P and S that fill ``bounds``, or the part nearest ``focus`` if that is too long."""
    extent = np.clip(bounds[1] - bounds[0], 10.0, _LONGEST_MM)
    centre = np.minimum(np.maximum(focus, bounds[0] + extent / 2), bounds[1] - extent / 2)
    return Grid.centred(size, extent / size, centre, direction)


def upright_plane(normal: np.ndarray, centre: ArrayLike, pixels: int, pixel_mm: float) -> Grid:
    """A square slice whose rows climb towards the head and whose columns run towards the left or the back."""
    up = np.array([0.0, 0.0, 1.0] if abs(normal[2]) < 0.95 else [0.0, 1.0, 0.0])
    up -= normal * (up @ normal)
    up /= np.linalg.norm(up)
    across = np.cross(up, normal)
    across *= 1 if across[0] + across[1] > 0 else -1
    return Grid.centred((pixels, pixels, 1), pixel_mm, centre, np.column_stack([across, up, normal]))


def brightness_range(data: np.ndarray) -> tuple[float, float]:
    """The values that become 0 and 1. Padding far below air, as around a CT's circle, does not count."""
    some = data.ravel()[:: 1 + data.size // 100_000]
    low, high = np.percentile(np.maximum(some, -1024.0), (1, 99))
    return float(low), float(high if high > low else max(some.max(), low + 1e-6))


def prepared(image: Volume, grid: Grid, ultrasound: bool, limits: tuple[float, float] | None = None) -> Volume:
    """``image`` on ``grid`` from 0 to about 1; ultrasound is also cut to its cone and rid of speckle."""
    data = image.resampled(grid).smoothed(_BLUR_MM).data
    low, high = limits or brightness_range(data)
    data = np.clip((data - low) / (high - low), 0, 1.5)
    if ultrasound:
        cone = cone_mask(image).resampled(grid).data > 0.9
        data = np.maximum(despeckled(data), IN_CONE) * cone
    return Volume(data.astype(np.float32), grid, image.source)


def volume_grid(reference: Volume) -> Grid:
    """The grid on which volumes are prepared."""
    return reference.grid.with_spacing(_SPACING_MM)


def plane_inputs(box: Grid, plane: Grid, reference: TensorImage) -> dict[str, Tensor]:
    """What a network knows of a plane before any frame.

    ``slice`` (1, h, w) is the reference there, and ``valid`` is 1 inside the box. ``places`` (6, h, w) holds each
    pixel's box coordinates and the direction of the columns.
    """
    points = points_of(plane)[0]
    places = box_coordinates(box, points).movedim(-1, 0)
    across = points.new_tensor(plane.direction[:, 0] @ box.direction)[:, None, None].expand_as(places)
    return {
        "slice": reference.at(points),
        "valid": (places.abs().amax(0, keepdim=True) <= 1).float(),
        "places": torch.cat([places.clamp(-1.5, 1.5), across]),
    }


def slab_inputs(box: Grid, plane: Grid, reference: TensorImage, zoom: float = 1.0) -> dict[str, Tensor]:
    """``plane_inputs`` for a network with a frame skip, with fewer ``places``.

    ``slab`` (layers, h, w) is the reference on both sides of the plane. ``pose`` (3, 4) holds the plane's axes and
    centre, along the box's axes and in mm from its centre, times ``zoom``.
    """
    inputs, points = plane_inputs(box, plane, reference), points_of(plane)
    steps = np.outer(np.arange(_SLAB_LAYERS) - _SLAB_LAYERS // 2, SLAB_STEP_PIXELS * plane.affine[:3, 2])
    pose = box.direction.T @ np.column_stack([plane.direction, zoom * (plane.centre - box.centre)])
    return inputs | {
        "slab": reference.at(points + points.new_tensor(steps)[:, None, None])[0],
        "pose": points.new_tensor(pose),
        "places": functional.avg_pool2d(inputs["places"], 4),
    }


def standardised(images: Tensor) -> Tensor:
    """Each of (samples, ...) with mean 0 and standard deviation 1."""
    deviation, mean = torch.std_mean(images, tuple(range(1, images.ndim)), keepdim=True)
    return (images - mean) / (deviation + 1e-5)


def rigid_inputs(box: Grid, plane: Grid, reference: TensorImage, backward: np.ndarray) -> dict[str, Tensor]:
    """What the ultrasound network knows before the frame, once ``reference`` is moved by a rigid start.

    ``backward`` is that start: the 4×4 matrix from the breath to the reference. The cone does not move.
    """
    moved, points = TensorImage(reference.data, reference.grid.transformed(np.linalg.inv(backward))), points_of(box)
    inputs = plane_inputs(box, plane, moved)
    inputs["valid"] *= (inputs["slice"] > IN_CONE / 2) & (reference.at(points_of(plane)[0]) > IN_CONE / 2)
    return inputs | {"reference": moved.at(points), "on_plane": box_coordinates(plane, points)[..., :2]}
