"""A cine that is read as it is tracked, so that an hour needs no more memory than a few minutes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from motionmodel.imaging import Grid, Series, Volume
from motionmodel.io.lazy_series import LazySeries
from motionmodel.progress import Progress

KEPT_PIXELS = 2**26


class _Images(Sequence[Volume]):
    """The first ``kept`` images are in memory. Going past them reads the rest; doing so again reads all anew."""

    def __init__(self, series: LazySeries, kept: int) -> None:
        self._stack, images = series, series.images()
        self._kept = list(islice(images, kept))
        self._rest: Iterator[Volume] | None = images

    def __len__(self) -> int:
        return len(self._stack)

    def __iter__(self) -> Iterator[Volume]:
        yield from self._kept
        rest, self._rest = self._rest, None
        yield from rest or islice(self._stack.images(), len(self._kept), None)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            wanted = range(len(self))[index]
            start = islice(self, max(wanted, default=-1) + 1)
            return [image for number, image in enumerate(start) if number in wanted][:: np.sign(wanted.step)]
        return next(islice(self, range(len(self))[index], None))


@dataclass(frozen=True, eq=False, repr=False)
class StreamedSeries(Series):
    """A series that tells where its images lie from the ``outline`` of their headers, without reading them."""

    outline: Series = field(kw_only=True)

    @classmethod
    def of(cls, series: LazySeries, progress: Progress) -> Series:
        """One that is short, or 3D, is read whole."""
        kept = max(1, KEPT_PIXELS // math.prod(series.grids[0].size))
        if len(series) <= kept or not series.grids[0].is_slice:
            return series.read(progress)
        outline = series.outline()
        return cls(_Images(series, kept), outline.times_s, outline.phases_percent, outline=outline)

    @property
    def positions(self) -> list[np.ndarray]:
        return self.outline.positions

    @property
    def grids(self) -> list[Grid]:
        return self.outline.grids
