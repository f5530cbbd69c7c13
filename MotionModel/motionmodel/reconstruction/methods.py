"""The sorters by name, and the way from slices to a 4D image."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Series
from motionmodel.imaging.reprs import short_repr
from motionmodel.progress import Progress, silent
from motionmodel.reconstruction.binning import sort_by_amplitude, sort_by_phase
from motionmodel.reconstruction.breathing import Breathing, find_breathing
from motionmodel.reconstruction.graph import sort_by_graph
from motionmodel.reconstruction.joint import sort_jointly
from motionmodel.reconstruction.manifold import sort_by_manifold
from motionmodel.reconstruction.navigator import sort_by_navigator
from motionmodel.reconstruction.quality import Quality, measure
from motionmodel.reconstruction.sorting import Sorting, Volumes
from motionmodel.reconstruction.stacking import as_image, sorted_slices

DEFAULT_METHOD = "joint"


@dataclass(frozen=True)
class Sorter:
    """A row of the table. ``usual_kind`` is the kind of ``Volumes`` that it makes unless asked for another."""

    title: str
    sort: Callable[[Breathing, Volumes, Progress], Sorting]
    usual_kind: str = "phase"


METHODS = {
    DEFAULT_METHOD: Sorter("All positions together (recommended)", sort_jointly),
    "graph": Sorter("Graph of neighbouring slices", sort_by_graph),
    "manifold": Sorter("Manifold alignment", sort_by_manifold),
    "navigator": Sorter("Navigator frames", sort_by_navigator),
    "phase": Sorter("Plain phase binning", sort_by_phase),
    "amplitude": Sorter("Plain amplitude binning", sort_by_amplitude, "amplitude"),
}


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A 4D ``image``, and how it was made. The columns of ``sorting`` are ``breathing.slab.positions``."""

    image: Series
    sorting: Sorting
    breathing: Breathing
    quality: Quality

    __repr__ = short_repr

    @property
    def position_numbers(self) -> list[int]:
        return [position.number for position in self.breathing.slab.positions]

    @property
    def summary(self) -> list[str]:
        """What was made, and what the user should know of it, in sentences."""
        quality, synthetic, untrusted = self.quality, self.sorting.synthetic, ~self.breathing.trusted
        lines = [
            f"{len(self.image)} volumes from {synthetic.shape[1]} positions span "
            f"{quality.depths_mm.max() - quality.depths_mm.min():.1f} mm of breathing. "
            f"Their quality factors run from {quality.factors.min():.2f} to {quality.factors.max():.2f}."
        ]
        if synthetic.any():
            lines.append(f"{synthetic.sum()} of {synthetic.size} slices are synthetic: their state was not seen there.")
        if untrusted.any():
            used = self.breathing.of_frames(untrusted, self.sorting.frames).sum()
            fate = f"{used} slices use them" if used else "they are left out"
            lines.append(f"{untrusted.sum()} frames are of a cough, or unlike the others; {fate}.")
        if still := sorted(np.array(self.position_numbers)[~self.breathing.clear].tolist()):
            listed = ", ".join(map(str, still))
            lines.append(f"No breathing shows at these positions, so their slices may be of any state: {listed}.")
        return [*lines, *self.breathing.slab.notes]


def sorter_named(method: str) -> Sorter:
    if method not in METHODS:
        raise InputError(f"There is no sorting method called '{method}'.", f"choose from {', '.join(METHODS)}")
    return METHODS[method]


def reconstruct(
    slices: Series | Breathing,
    method: str = DEFAULT_METHOD,
    volumes: Volumes | None = None,
    progress: Progress = silent,
) -> Reconstruction:
    """Sort a multi-slice series into volumes: by default ten phases, or for ``amplitude`` ten amplitudes.

    Most of the time goes into ``find_breathing``. Pass its result to try several methods, or corrected end-exhales.
    """
    sorter = sorter_named(method)
    volumes = volumes or Volumes(sorter.usual_kind)
    breathing = slices if isinstance(slices, Breathing) else find_breathing(slices, progress=progress)
    sorting = sorter.sort(breathing, volumes, progress)
    planes = sorted_slices(breathing, sorting, progress)
    progress("Measuring the quality", 0.0)
    quality = measure(breathing, sorting, planes, periodic=volumes.kind == "phase")
    return Reconstruction(as_image(breathing.slab, planes, sorting, volumes), sorting, breathing, quality)
