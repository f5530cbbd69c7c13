"""Images that belong together: a cine, a 4D image or a multi-slice acquisition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal, overload

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.volume import Frame, Source, Volume

Kind = Literal["volume", "volumes", "cine", "multislice"]

SLACK_S = 0.00025
"""Added wherever a time is compared with a limit. Regular frames often fall exactly on one, and without this the
rounding of their timestamps would decide on which side. Clocks count whole milliseconds, or far finer."""


@dataclass(frozen=True, eq=False)
class Series:
    """Images in the order they were acquired, or in order of phase.

    Every image has its own grid, since planes can alternate; images in one place share one ``Grid`` object.
    ``times_s`` counts from the first image. It and ``phases_percent`` are None where the file does not say.
    """

    images: Sequence[Volume]
    times_s: np.ndarray | None = None
    phases_percent: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.images)

    @overload
    def __getitem__(self, index: int) -> Volume: ...
    @overload
    def __getitem__(self, index: slice) -> Series: ...
    def __getitem__(self, index: int | slice) -> Volume | Series:
        """One image, or a run of them whose times count from its own first."""
        if not isinstance(index, slice):
            return self.images[index]
        times, phases = (None if values is None else values[index] for values in (self.times_s, self.phases_percent))
        return Series(self.images[index], None if times is None else times - times[:1], phases)

    def __iter__(self) -> Iterator[Volume]:
        return iter(self.images)

    def __repr__(self) -> str:
        return f"Series({len(self)} images{f' on {self.grids[0]}' if len(self) else ''})"

    @property
    def source(self) -> Source:
        return self.images[0].source

    @cached_property
    def positions(self) -> list[np.ndarray]:
        """The indices of the images at each distinct place, in the order that places were first acquired."""
        groups: list[list[int]] = []
        seen: dict[Grid, list[int]] = {}
        for index, image in enumerate(self.images):
            if image.grid not in seen:
                seen[image.grid] = next((g for g in groups if self.images[g[0]].grid.matches(image.grid)), [])
                if not seen[image.grid]:
                    groups.append(seen[image.grid])
            seen[image.grid].append(index)
        return [np.array(group) for group in groups]

    @property
    def grids(self) -> list[Grid]:
        """The grid of each of ``positions``."""
        return [self.images[group[0]].grid for group in self.positions]

    @cached_property
    def kind(self) -> Kind:
        """A cine has one plane, or a few that cross. Parallel planes make a multi-slice series."""
        if not self.images[0].grid.is_slice:
            return "volume" if len(self) == 1 else "volumes"
        parallel = any(abs(a.normal @ b.normal) > 0.99 for a, b in combinations(self.grids, 2))
        return "multislice" if parallel else "cine"

    @property
    def interval_s(self) -> float | None:
        """The usual time between images, if known."""
        return None if self.times_s is None or len(self) < 2 else float(np.median(np.diff(self.times_s)))

    def frames(self) -> Iterator[Frame]:
        """Each image with its time. A single image is at 0 s."""
        if self.times_s is None and len(self) > 1:
            raise InputError(
                f"{self.source.name} does not say when its frames were acquired.",
                give("interval_s", "the seconds between frames"),
            )
        times = np.zeros(1) if self.times_s is None else self.times_s
        return (Frame(image, float(time)) for image, time in zip(self.images, times, strict=True))
