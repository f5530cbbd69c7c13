"""Finding the patient in a volume."""

import numpy as np
from scipy import ndimage

from motionmodel.imaging.grid import Grid
from motionmodel.imaging.padding import padded_region, without_padding
from motionmodel.imaging.volume import Volume

_SPACING_MM = 3.0
_FLANK_VOXELS = 14
_TISSUE_LEVEL = 0.3
_SQUARENESS = 2.5
"""The exponent of the superellipse that a torso's section follows. An ellipse, at 2, is too pointed at the flanks."""


def tissue_mask(volume: Volume) -> Volume:
    """Where ``volume`` is clearly brighter than air: not the lungs, and not around the patient."""
    volume = without_padding(volume)
    air, bright = np.percentile(volume.data, (3, 97))
    # MRI's brightest voxels are fluid, far above muscle, so the level is set by typical tissue instead.
    typical = np.median(volume.data[volume.data >= air + 0.08 * (bright - air)])
    return Volume(volume.data > air + _TISSUE_LEVEL * (typical - air), volume.grid)


def _on_each_side(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether ``mask`` is set at or before each element along its second axis, and whether at or after it."""
    return np.maximum.accumulate(mask, 1), np.maximum.accumulate(mask[:, ::-1], 1)[:, ::-1]


def _enclosed_on_face(tissue: np.ndarray) -> np.ndarray:
    """Where the image's front or back face (k, i) cuts lung: it has tissue on both sides, or on one side and below."""
    right, left = _on_each_side(tissue)
    return (right & left) | ((right | left) & np.maximum.accumulate(tissue, 0))


def body_mask(volume: Volume) -> Volume:
    """Everything inside the skin, lungs included, on a 3 mm grid along L, P and S."""
    grid = Grid.around(volume.grid.corners, _SPACING_MM)
    coarse = without_padding(volume).resampled(grid).data
    # With fat suppressed, the wall is far darker than the organs. Capping them lets it count as body.
    bright = coarse[tissue_mask(Volume(coarse, grid)).data]
    tissue = tissue_mask(Volume(np.minimum(coarse, np.percentile(bright, 15) if len(bright) else 0.0), grid)).data
    # Opening detaches the couch and the noise; large pieces are kept because a thin slab can cut the body in two.
    pieces, _ = ndimage.label(ndimage.binary_erosion(tissue, border_value=1))
    sizes = np.bincount(pieces.ravel(), minlength=2)
    sizes[0] = 0
    tissue &= ndimage.binary_dilation((sizes > 0.03 * sizes.max())[pieces], iterations=3)
    # Lungs are as dark as the air outside, and often open onto the edge of the image, so no hole filling finds them.
    for face in (tissue[:, 0], tissue[:, -1]):
        face |= _enclosed_on_face(face)
    between_front_and_back = np.logical_and(*_on_each_side(tissue))
    return Volume(ndimage.median_filter(between_front_and_back, (5, 1, 3), mode="nearest"), grid)


def _beyond_flank(body: np.ndarray) -> np.ndarray:
    """The body (k, j, ``_FLANK_VOXELS``) beyond the last i of a mask, closing as a superellipse where it narrows."""
    chords = ndimage.uniform_filter1d(body.sum(axis=1).astype(float), 9, axis=0, mode="nearest")
    powers = np.abs(chords) ** _SQUARENESS
    back = min(_FLANK_VOXELS // 2, body.shape[2] - 1)
    slope = np.minimum(powers[:, -1] - powers[:, -1 - back], 0) / max(back, 1)
    continued = powers[:, -1:] + np.outer(slope, np.arange(1, _FLANK_VOXELS + 1))
    rows = np.arange(body.shape[1])
    middles = body[..., -1] @ rows / np.maximum(body[..., -1].sum(axis=1), 1)
    narrow = np.abs(2 * (rows - middles[:, None]))[..., None] ** _SQUARENESS < continued[:, None]
    return body[..., -1:] & (narrow | (slope == 0)[:, None, None])


def depth_below_skin(volume: Volume) -> Volume:
    """Millimetres from the skin within each axial plane, 0 outside the patient.

    The edge of the image is not skin, but a flank that it cuts off is continued along its curve. Nor is
    the edge of a CT's padding.
    """
    body = body_mask(volume)
    whole = np.concatenate([_beyond_flank(body.data[..., ::-1])[..., ::-1], body.data, _beyond_flank(body.data)], 2)
    unseen = np.zeros_like(whole)
    if padding := padded_region(volume):
        flanks = ((0, 0), (0, 0), (_FLANK_VOXELS, _FLANK_VOXELS))
        unseen = np.pad(padding.sample(body.grid.points()) > 0, flanks, constant_values=True)
    depth = np.full(whole.shape, volume.grid.extent.max(), np.float32)
    for level, section in enumerate(whole | unseen):
        if not section.all():
            depth[level] = ndimage.distance_transform_edt(section, _SPACING_MM)
    return Volume(depth[..., _FLANK_VOXELS:-_FLANK_VOXELS] * body.data, body.grid)
