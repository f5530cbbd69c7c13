"""Which of DICOM's clocks says when each frame was acquired."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from motionmodel.io.dicom.frames import CLOCKS, DicomFrame
from motionmodel.io.lazy_series import DAY_S

_LONGEST_HEARTBEAT_S = 3.0
_MOSTLY = 0.75
"""A fine clock that tells this share of the frames apart is right, and the others are repeats."""


def frame_times(frames: Sequence[DicomFrame], places: Sequence[Hashable]) -> tuple[np.ndarray | None, str | None]:
    """Seconds from the first frame, on the best clock that tells apart the frames of each place, and its name."""
    clocks = dict(zip(CLOCKS, map(_past_midnight, np.array([frame.clocks for frame in frames]).T), strict=True))
    acquired = clocks["AcquisitionDateTime" if np.isnan(clocks["AcquisitionTime"]).any() else "AcquisitionTime"]
    clocks["TriggerTime"] = _triggered(acquired, clocks["TriggerTime"], frames, places)
    if np.ptp(acquired) > 0 and np.ptp(clocks["ContentTime"] - acquired) > 1:
        del clocks["ContentTime"]  # It follows the reconstruction, and not the patient.
    repeats, usable = len(frames) - len(set(places)), list[tuple[bool, bool, int, str]]()
    for name, times in clocks.items():
        told_apart = len(set(zip(places, times, strict=True))) - len(set(places))
        if np.isfinite(times).all() and told_apart >= repeats * (_MOSTLY if np.any(times % 1) else 1):
            usable.append((name == "ContentTime", told_apart < repeats, len(usable), name))
    if not usable:
        return None, None
    name = min(usable)[-1]
    return (clocks[name] - clocks[name].min()).round(6), name


def _past_midnight(times: np.ndarray) -> np.ndarray:
    """With no date to say so."""
    if np.ptp(times) > DAY_S / 2 and np.ptp(times // DAY_S) == 0:
        return times + DAY_S * (times % DAY_S < DAY_S / 2)
    return times


def _triggered(
    acquired: np.ndarray, delays: np.ndarray, frames: Sequence[DicomFrame], places: Sequence[Hashable]
) -> np.ndarray:
    """TriggerTime counts from the scan's start, from the acquisition time, or from each heartbeat. NaN if unknown."""
    unknown, acquired = np.full(len(delays), np.nan), np.nan_to_num(acquired)
    if np.isnan(delays).any():
        return unknown
    starts = np.unique(acquired)
    in_order = delays[np.lexsort((delays, acquired))]
    if len(starts) > 1 and np.ptp(in_order) > 0 and np.all(np.diff(in_order) >= 0):
        # It never restarts, so the acquisition time has counted it already, if only coarsely.
        return delays if np.ptp(acquired - delays) <= max(np.diff(starts).max(), 1) else unknown
    times, by_place = acquired + delays, defaultdict(list)
    for index, place in enumerate(places):
        by_place[place].append(index)
    for indices in by_place.values():
        own = np.array(sorted(indices, key=lambda n: (acquired[n], frames[n].file.instance, delays[n])))
        is_coarse = np.ptp(acquired[own]) > 0 and not np.any(acquired[own] % 1)
        steps = np.diff(times[own])
        restarts_unseen = np.any(steps < 0) and np.any(steps > 0) and delays.max() < _LONGEST_HEARTBEAT_S
        overlaps = np.any(np.diff(acquired[own][np.argsort(times[own], kind="stable")]) < 0)
        if is_coarse or restarts_unseen or overlaps:
            return unknown
    return times
