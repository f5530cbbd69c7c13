"""When a plane's frames are searched for saturation bands."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from motionmodel.imaging import Grid, Volume
from motionmodel.matching.bands import Band, find_bands, without_bands

_FIRST_FRAMES = 2
"""Where planes alternate, the very first frame has no band yet."""


class BandWatch:
    """Keeps the bands of one plane. It looks for new ones at first, and ever more seldom while frames are untrusted.

    Attributes:
        kept: (j, i) the share of detail that is left once they are removed. None if there are none.
    """

    def __init__(self) -> None:
        self._bands: list[Band] = []
        self.kept: np.ndarray | None = None
        self._trusted = self._rejected = 0

    def removed_from(self, image: Volume, planned: Callable[[Grid], np.ndarray] | None = None) -> Volume:
        """``image`` without its bands. ``planned`` gives a model's slice (j, i): a dark strip there is no band."""
        due = self._rejected.bit_count() == 1 if self._rejected else self._trusted < _FIRST_FRAMES
        if due and (found := find_bands(image)):
            own = planned(image.grid).astype(np.float32) if planned else None
            self._bands = [band for band in found if own is None or not band.holds_in(own)]
            self.kept = np.prod([band.kept for band in self._bands], axis=0) if self._bands else None
        return without_bands(image, self._bands)

    def note(self, trusted: bool) -> None:
        """The verdict on the last frame."""
        self._trusted, self._rejected = self._trusted + trusted, 0 if trusted else self._rejected + 1
