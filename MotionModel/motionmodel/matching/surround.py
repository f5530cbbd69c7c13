"""The plain surround of an ultrasound cone. Its edge is the strongest in the image, and it never moves."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid

_LEAST_SHARE = 0.05
_MOST_SHARE = 0.85
_BLEND_MM = 4.0
_MOST_FLAT_INSIDE = 0.2
_MOST_CHANGED = 0.002
_CHECKED_PIXELS = 2000


class Surround:
    """The part ``mask`` of a first frame that has one exact value out to the image's edge.

    Attributes:
        distance_mm: (j, i) how far each pixel is from it.
        blend: (j, i) what to add to a frame so that the surround takes the brightness of the tissue beside it.
    """

    def __init__(self, pixels: np.ndarray, plane: Grid, mask: np.ndarray) -> None:
        spacing = plane.spacing[1::-1]
        self.distance_mm = ndimage.distance_transform_edt(~mask, spacing)
        tissue = self.distance_mm > 2.5 * spacing.max()
        nearest = ndimage.distance_transform_edt(~tissue, spacing, return_distances=False, return_indices=True)
        beside = ndimage.gaussian_filter(pixels[tuple(nearest)], _BLEND_MM / spacing)
        self.blend = np.where(tissue, 0, beside - pixels).astype(np.float32)
        rim = np.flatnonzero(mask & ~ndimage.binary_erosion(mask, iterations=2, border_value=1))
        self._rim = rim[:: 1 + len(rim) // _CHECKED_PIXELS]
        self._values = pixels.take(self._rim)

    def holds_in(self, pixels: np.ndarray) -> bool:
        """False if something has moved into it, so that it is a plain background and its edge is the patient's."""
        return int(np.count_nonzero(pixels.take(self._rim) != self._values)) <= _MOST_CHANGED * len(self._rim)


def find_surround(pixels: np.ndarray, plane: Grid) -> Surround | None:
    """The surround of a frame (j, i), if it has one around textured content."""
    flat = ndimage.maximum_filter(pixels, 3) == ndimage.minimum_filter(pixels, 3)
    parts, _ = ndimage.label(flat)
    outer = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    mask = np.isin(parts, outer[outer > 0])
    found = _LEAST_SHARE < mask.mean() < _MOST_SHARE and flat[~mask].mean() < _MOST_FLAT_INSIDE
    return Surround(pixels, plane, mask) if found else None
