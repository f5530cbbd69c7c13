"""Sorting by shortest paths through a graph of slices (Vázquez Romaguera 2021, section 5.3)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import distance

from motionmodel.progress import Progress
from motionmodel.reconstruction.binning import reference_frames, reference_position
from motionmodel.reconstruction.breathing import Breathing
from motionmodel.reconstruction.diaphragm import Diaphragm, saturated_rows, under_dome
from motionmodel.reconstruction.signals import shows_height
from motionmodel.reconstruction.sorting import (
    Sorting,
    Volumes,
    as_acquired,
    cheapest_path,
    phase_gap,
    squared_distances,
)
from motionmodel.reconstruction.timeline import Timeline

_KAPPA = 0.01
"""The thesis gives no value. This one makes a wrong sign cost about as much as a wrong phase."""
_IMAGE_WEIGHT = 1.0
"""Of equation 5.7. Its other factors are all 1, as is that of the diaphragm's term, equation 5.8."""
_SLOWEST_S = 0.7
_SUPPRESSED = 0.5


@dataclass(frozen=True, eq=False)
class Vertices:
    """For each frame of a position, in pixels and frames as in the thesis.

    Attributes:
        amplitudes: Of the pseudo-navigator over the frame's breath.
        heights: The pseudo-navigator above that breath's inhale, as a share of its amplitude.
        speeds, turning: The low-passed upward speed, and the sign of its change.
        lengths: Of the frame's breath.
        descents: (frames, columns) of the diaphragm from its median at end-exhale; NaN where it is not seen.
    """

    phases: np.ndarray
    amplitudes: np.ndarray
    heights: np.ndarray
    speeds: np.ndarray
    turning: np.ndarray
    lengths: np.ndarray
    descents: np.ndarray


def sort_by_graph(breathing: Breathing, volumes: Volumes, progress: Progress) -> Sorting:
    """From each frame of a reference position, the shortest paths to the first position and to the last."""
    positions = breathing.slab.positions
    diaphragms, vertices = [], []
    for place, position in enumerate(positions):
        progress("Finding the diaphragm", place / len(positions))
        diaphragms.append(Diaphragm(position))
        vertices.append(_vertices(breathing, place, diaphragms[-1]))
    reference = reference_position(breathing, under_dome(diaphragms))
    starts, times = reference_frames(breathing, reference, volumes, by_phase=True)

    edges, unlike, before = [], [], saturated_rows(positions, diaphragms, 0)
    for place in range(1, len(positions)):
        progress("Weighing the edges", place / len(positions))
        rows = saturated_rows(positions, diaphragms, place)
        unlike.append(squared_distances(before, rows) / (0.5**2 * rows.shape[1]))  # Equation 5.2.
        edges.append(motion_weights(vertices[place - 1], vertices[place]).astype(np.float32))
        before = rows

    def paths(image: float) -> np.ndarray:
        whole = [edge + np.float32(image) * term for edge, term in zip(edges, unlike, strict=True)]
        found: list[list[int]] = []
        for start in starts:
            progress("Sorting", len(found) / len(starts))
            tolls = [_from_reference(vertices[reference], start, each) for each in vertices]
            back = shortest_path(start, [edge.T for edge in whole[:reference]][::-1], tolls[:reference][::-1])
            found.append([*back[::-1], start, *shortest_path(start, whole[reference:], tolls[reference + 1 :])])
        return np.array(found)

    frames = paths(_IMAGE_WEIGHT)
    # The thesis found that the image term can repeat one frame. Where it has, the graph is solved without it.
    travel = np.ptp(breathing.of_frames(breathing.own, frames), axis=0)
    stuck = travel < _SUPPRESSED * travel[reference]
    if stuck.any():
        frames[:, stuck] = paths(0.0)[:, stuck]
    return as_acquired(frames, times)


def _vertices(breathing: Breathing, place: int, diaphragm: Diaphragm) -> Vertices:
    position, span = breathing.slab.positions[place], breathing.spans[place]
    pixel_mm, timeline = position.grid.spacing[:2].mean(), Timeline(position.times_s, np.zeros(len(position), int))
    dwelling = timeline.interval_s < _SLOWEST_S
    # Equation 5.1: the integral of the low-passed median speed is the low-passed median height.
    if dwelling:
        navigator, breaths, mine = breathing.signals[place].heights_mm, breathing.breaths[span], slice(None)
    else:  # A position that is seen once in a breath has no navigator of its own, so all positions make one.
        timeline, navigator, breaths, mine = breathing.timeline, -breathing.depths_mm, breathing.breaths, span
    navigator = timeline.low_passed(navigator) / pixel_mm
    speeds = timeline.speeds(navigator) * timeline.interval_s
    inhales, exhales = (np.array(f(navigator, breaths, breaths[mine])) for f in (ndimage.minimum, ndimage.maximum))
    whole = breathing.whole[span]
    if whole.any():  # A breath that the scan cut short is taken to be like the others.
        inhales, exhales = (np.where(whole, x, np.median(x[whole])) for x in (inhales, exhales))
    amplitudes = np.maximum(exhales - inhales, 1e-3)

    heights = diaphragm.heights_mm(position.frames, in_time=dwelling) / pixel_mm
    resting = breathing.exhales[span] if dwelling and breathing.exhales[span].any() else breathing.own[span] < 0.1
    descents = np.median(heights[resting] if resting.any() else heights, axis=0) - heights
    descents[:, ~diaphragm.columns | (not shows_height(position.grid))] = np.nan
    return Vertices(
        breathing.phases[span],
        amplitudes,
        (navigator[mine] - inhales) / amplitudes,
        speeds[mine],
        np.sign(timeline.speeds(speeds)[mine]),
        breathing.lengths_s[span] / timeline.interval_s,
        descents,
    )


def motion_weights(first: Vertices, second: Vertices) -> np.ndarray:
    """Equations 5.3, 5.4, 5.5 and 5.8, for every edge (first, second)."""
    total = (1 - np.exp(-phase_gap(first.phases[:, None], second.phases))) / (1 - np.exp(-1))
    total += 1 - np.exp(-((first.amplitudes[:, None] - second.amplitudes) ** 2))
    total += 1 - np.exp(-((first.heights[:, None] - second.heights) ** 2))
    both = np.isfinite(first.descents[0] + second.descents[0])
    if both.any():
        total += distance.cdist(first.descents[:, both], second.descents[:, both], "cityblock") / both.sum()
    return total


def _from_reference(reference: Vertices, start: int, others: Vertices) -> np.ndarray:
    """Equation 5.6."""
    apart = reference.speeds[start] / others.lengths - others.speeds / reference.lengths[start]
    return np.sqrt(apart**2 + _KAPPA * (reference.turning[start] - others.turning) ** 2).astype(np.float32)


def shortest_path(start: int, edges: Sequence[np.ndarray], tolls: Sequence[np.ndarray]) -> list[int]:
    """The vertex in each further layer, given the weights (from, to) between layers and the toll of each vertex."""
    return cheapest_path([edges[0][start] + tolls[0], *tolls[1:]], edges[1:]) if edges else []
