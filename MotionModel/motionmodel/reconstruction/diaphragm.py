"""The height of the diaphragm in sagittal and coronal frames (Vázquez Romaguera 2021, section 5.3.3).

The thesis sets its crop and its thresholds for one scanner. Here they come from each position's own frames.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from motionmodel.matching.features import Level, working_grid
from motionmodel.reconstruction.signals import pixel_mm
from motionmodel.reconstruction.slab import SlicePosition

_SAMPLES = 24
_CROP_MM = (45.0, 75.0)
"""Above and below the dome."""
_AIRWAY_MM = 12.0
_LEAST_TRAVEL_MM = 0.5
_LEAST_EDGE = 0.25


class Diaphragm:
    """The edge between lung above and liver below, at one position.

    Attributes:
        air, liver: The brightness of air, and how far above it the liver is.
        columns: Whether each column shows a sharp edge that moves.
    """

    def __init__(self, position: SlicePosition) -> None:
        plane = position.grid
        grid = working_grid(plane, pixel_mm(plane))
        self._level = Level(plane, grid, 0.0, 30.0)
        self._axis = int(np.abs(plane.direction[2, :2]).argmax())
        self._downwards = plane.direction[2, self._axis] < 0
        self._row_mm = float(grid.spacing[self._axis])
        some = position.frames[:: len(position) // _SAMPLES + 1]
        images = self.upright(some)
        self.air, bright = np.percentile(images, (3, 97))
        images -= self.air
        tissue = images[images > 0.15 * (bright - self.air)]
        self.liver = float(np.median(tissue)) if len(tissue) else 1.0

        # The dome is the row with most edges that are dark above, and that move.
        edges = np.gradient(ndimage.gaussian_filter(images.clip(max=self.liver), (0, 1, 1)), axis=1).clip(0)
        dome = int(ndimage.gaussian_filter1d((edges.std(axis=0) ** 2).sum(axis=1), 10 / self._row_mm).argmax())
        above, below = (round(reach / self._row_mm) for reach in _CROP_MM)
        self._rows = slice(max(dome - above, 0), dome + below)
        heights, strengths = self._edges(some)
        sharp = np.median(strengths, axis=0) > _LEAST_EDGE * strengths.max(initial=1e-9)
        travel = heights - heights.mean(axis=0)
        common = np.median(travel[:, sharp], axis=1) if sharp.any() else np.zeros(len(travel))
        follows = common @ travel > 0.8 * np.linalg.norm(common) * np.linalg.norm(travel, axis=0)
        self.columns = sharp & follows & (travel.std(axis=0) > _LEAST_TRAVEL_MM)

    def upright(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """Small copies (frames, rows, columns) with the head at the top."""
        images = np.array([self._level.resampled(frame) for frame in frames])
        images = images if self._axis else images.transpose(0, 2, 1)
        return images if self._downwards else images[:, ::-1]

    def _edges(self, frames: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        saturated = ((self.upright(frames)[:, self._rows] - self.air) / self.liver).clip(0, 1)
        shaded = saturated * (1 - 0.6 * np.linspace(1, 0, saturated.shape[1], dtype=np.float32)[:, None] ** 2)
        blurred = ndimage.gaussian_filter(shaded, (0, 1, 1))
        width = round(_AIRWAY_MM / self._row_mm) | 1
        lung = ndimage.grey_closing((blurred < 0.45).astype(np.float32), (1, width, width))
        outline = -np.gradient(ndimage.gaussian_filter(lung, (0, 1.5, 1)), axis=1)
        product = np.gradient(blurred, axis=1).clip(0) * outline.clip(0)
        rows = product[:, 1:-1].argmax(axis=1) + 1
        above, peak, below = (np.take_along_axis(product, rows[:, None] + n, axis=1)[:, 0] for n in (-1, 0, 1))
        between = (0.5 * (below - above) / (np.abs(2 * peak - above - below) + 1e-9)).clip(-0.5, 0.5)
        return -(self._rows.start + rows + between) * self._row_mm, peak

    def heights_mm(self, frames: Sequence[np.ndarray], in_time: bool = False) -> np.ndarray:
        """(frames, columns), with aberrant values replaced from their neighbours; ``in_time``, also from frames."""
        heights = ndimage.median_filter(self._edges(frames)[0], (1, 3), mode="nearest")
        if in_time:
            usual = ndimage.median_filter(heights, (3, 1), mode="nearest")
            heights = np.where(np.abs(heights - usual) > 2 * self._row_mm, usual, heights)
        return heights


def saturated_rows(positions: Sequence[SlicePosition], diaphragms: Sequence[Diaphragm], place: int) -> np.ndarray:
    """A position's frames (frames, pixels) for comparing with others': without the lower third of the image, and in
    units of the liver's brightness, at which they are saturated."""
    liver = np.median([diaphragm.liver for diaphragm in diaphragms])
    images = diaphragms[place].upright(positions[place].frames)
    images = images[:, : 2 * images.shape[1] // 3] - np.median([diaphragm.air for diaphragm in diaphragms])
    return (images / liver).clip(max=1).reshape(len(images), -1).astype(np.float32)


def under_dome(diaphragms: Sequence[Diaphragm]) -> np.ndarray:
    """Whether each position cuts the diaphragm well."""
    widths = np.array([diaphragm.columns.sum() for diaphragm in diaphragms])
    return widths > 0.5 * widths.max()
