"""Sorting by the navigator frames before and after each slice (Vázquez Romaguera 2021, section 7.3.1)."""

from __future__ import annotations

import numpy as np
import scipy

from motionmodel.errors import InputError
from motionmodel.progress import Progress
from motionmodel.reconstruction.binning import reference_frames, reference_position
from motionmodel.reconstruction.breathing import Breathing
from motionmodel.reconstruction.sorting import Sorting, Volumes, as_acquired, squared_distances


def sort_by_navigator(breathing: Breathing, volumes: Volumes, progress: Progress) -> Sorting:
    """Stack the slices whose navigators' fields are most alike. Tissue that moves stands in for a drawn liver."""
    slab, navigator = breathing.slab, breathing.slab.navigator
    if navigator is None:
        raise InputError(
            f"{slab.source.name} has no navigator: no position is imaged again between the frames of the others.",
            "choose another method",
        )
    motion = breathing.signals[slab.watched.index(navigator)].motion
    fields = scipy.interpolate.make_interp_spline(navigator.times_s, motion, k=1)
    half_s = np.median(np.diff(navigator.times_s)) / 2

    def around(times_s: np.ndarray) -> np.ndarray:
        return np.hstack([fields((times_s + step).clip(*navigator.times_s[[0, -1]])) for step in (-half_s, half_s)])

    reference = reference_position(breathing)
    starts, times = reference_frames(breathing, reference, volumes)
    wanted = around(slab.positions[reference].times_s[starts])
    frames = [squared_distances(wanted, around(position.times_s)).argmin(axis=1) for position in slab.positions]
    return as_acquired(np.column_stack(frames), times)
