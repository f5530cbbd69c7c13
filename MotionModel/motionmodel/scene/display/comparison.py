"""A predicted slice against the acquired one."""

import numpy as np

from motionmodel.imaging import Volume
from motionmodel.scene.nodes.images import fix_grey_window, set_volume
from motionmodel.scene.nodes.lifetime import Transients

_SQUARES_ACROSS = 8
_LEVELS = np.linspace(0, 100, 33)


def compared(acquired: Volume, predicted: np.ndarray, how: str) -> Volume:
    """A ``checkerboard`` of both images, or their ``difference``, in the acquired image's intensities.

    ``predicted`` lies on the same grid, and is NaN outside the reference. Its histogram is matched first, because
    the reference can come from another scanner.
    """
    frame, known = acquired.data.astype(np.float32), np.isfinite(predicted)
    matched = frame.copy()
    if known.any():
        levels = [np.percentile(image[known][::3], _LEVELS) for image in (predicted, frame)]
        matched[known] = np.interp(predicted[known], *levels)
    if how == "difference":
        return Volume(frame - matched, acquired.grid)
    rows, columns = np.ogrid[: frame.shape[1], : frame.shape[2]]
    square = acquired.grid.extent[:2].max() / _SQUARES_ACROSS / acquired.grid.spacing
    return Volume(np.where((rows // square[1] + columns // square[0]) % 2, matched, frame), acquired.grid)


class ComparisonLayer:
    def __init__(self, nodes: Transients) -> None:
        self.node, self._display = nodes.add_shown("ScalarVolume", "Comparison")

    def show(self, acquired: Volume, predicted: np.ndarray, how: str, window: float, level: float) -> None:
        self.node.SetName("Acquired minus synthetic" if how == "difference" else "Checkerboard (half synthetic)")
        middle = 0.0 if how == "difference" else level
        fix_grey_window(self._display, middle - window / 2, middle + window / 2)
        set_volume(self.node, compared(acquired, predicted, how))
