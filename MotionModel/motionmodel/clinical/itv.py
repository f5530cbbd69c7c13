"""Internal target volumes: everywhere that a target goes."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.imaging.shapes import Shape, union
from motionmodel.motion.spans import runs_of, sample_edges
from motionmodel.progress import Progress, silent

OUTSIDE_MM = 1.0
"""A target counts as outside a volume once it sticks out by more than contours can be trusted to."""

_MOST_POSITIONS = 120


def _swept(motion: TargetMotion, chosen: np.ndarray, name: str, progress: Progress) -> Shape:
    shifts, outline = motion.shifts, motion.outline
    outwards = np.linalg.norm(shifts - motion.mean_shift(chosen), axis=1)
    samples = {group[outwards[group].argmax()] for group in motion.clusters(chosen, _MOST_POSITIONS)}
    numbers = np.flatnonzero(chosen)
    samples.update(numbers[shifts[chosen].argmin(axis=0)], numbers[shifts[chosen].argmax(axis=0)])

    def placed(done: int, sample: int) -> Shape:
        progress(f"Making the {name}", done / len(samples))
        return motion.placed(sample)

    corners = (outline.grid.corners[:, None] + shifts[sorted(samples)]).reshape(-1, 3)
    return union(name, (placed(*each) for each in enumerate(samples)), outline.grid_around(corners, 0.0))


def itv(motion: TargetMotion, progress: Progress = silent) -> Shape:
    """The union of the target over every trusted sample. It is flat if motion was measured in one plane only."""
    return _swept(motion, motion.ok, "ITV", progress)


def occupancy_volume(motion: TargetMotion, percent: float, progress: Progress = silent) -> Shape:
    """A volume that holds the whole target for ``percent`` of the trusted time. It is not an ITV.

    It is the union over the narrowest range of depths in which the target spends that long.
    """
    if not 0 < percent <= 100:
        raise InputError(f"An occupancy volume cannot cover {percent:g}% of the time.", "give more than 0, up to 100")
    order = np.flatnonzero(motion.ok)[np.argsort(motion.depths_mm[motion.ok])]
    depths, elapsed = motion.depths_mm[order], np.append(0, np.cumsum(motion.weights[order]))
    stops = elapsed.searchsorted(elapsed[:-1] + percent / 100 * elapsed[-1] - 1e-9)
    starts = np.flatnonzero(stops <= len(order))
    start = starts[(depths[stops[starts] - 1] - depths[starts]).argmin()]
    chosen = np.zeros_like(motion.ok)
    chosen[order[start : stops[start]]] = True
    return _swept(motion, chosen, f"Occupancy {percent:g}%", progress)


@dataclass(frozen=True, eq=False)
class Escape:
    """How a moving target leaves a planned volume, over the trusted samples.

    Attributes:
        time_share: For which it sticks out by more than ``OUTSIDE_MM``. NaN, as is the mean, with no durations.
        mean_share, worst_share: Of the target that is outside: its mean over time, and its largest.
        distances_mm: (samples,) how far it sticks out; NaN where untrusted.
        side: Where it sticks out farthest, such as ``inferior``; or nothing.
    """

    planned: Shape = field(repr=False)
    motion: TargetMotion = field(repr=False)
    time_share: float
    mean_share: float
    worst_share: float
    distances_mm: np.ndarray = field(repr=False)
    side: str

    @property
    def outside(self) -> np.ndarray:
        return self.distances_mm > OUTSIDE_MM

    @property
    def spells_s(self) -> np.ndarray:
        """(spells, 2) when each stay outside starts and ends. Phases have none."""
        if (times := self.motion.times_s) is None:
            return np.empty((0, 2))
        return sample_edges(times - times[0])[runs_of(self.outside)]


def escape(motion: TargetMotion, planned: Shape, progress: Progress = silent) -> Escape:
    """Set the motion against ``planned``, which stays still in the reference's coordinates."""
    shifts = motion.shifts[motion.ok]
    limits = motion.outline.grid.corners[:, None] + [shifts.min(axis=0), shifts.max(axis=0)]
    if (within := planned.section(motion.outline.grid) if motion.outline.is_flat else planned) is None:
        raise InputError(
            f"{planned.name!r} does not reach the cine's plane.", "check the set-up, and which region it is"
        )
    beyond = within.within_reach(limits.reshape(-1, 3)).distance
    shares, distances = np.zeros(len(motion.ok)), np.full(len(motion.ok), np.nan)
    tips = np.zeros((len(motion.ok), 3))
    each_phase = list(np.flatnonzero(motion.ok)[:, None])
    groups = each_phase if motion.times_s is None else motion.clusters(motion.ok, _MOST_POSITIONS)
    for done, group in enumerate(groups):
        progress(f"Comparing with {planned.name}", done / len(groups))
        sample = motion.medoid(group)
        target = motion.placed(sample)
        shares[group] = np.mean(beyond.sample(target.points) > 0)
        farthest = target.surface[np.argsort(beyond.sample(target.surface))[-40:]]
        further = motion.shifts[group] - motion.shifts[sample]
        distances[group] = np.maximum(beyond.sample(farthest + further[:, None]).max(axis=1), 0)
        tips[group] = farthest[-1] + further
    means = np.average(np.array([distances > OUTSIDE_MM, shares]), 1, motion.trusted_weights)
    time_share, mean_share = means.tolist() if motion.has_durations else (np.nan, np.nan)
    tip = tips[np.nanargmax(distances)]
    outwards = tip - within.surface[np.linalg.norm(within.surface - tip, axis=1).argmin()]
    side = motion.measured.towards(outwards) if np.nanmax(distances) > OUTSIDE_MM else ""
    return Escape(planned, motion, time_share, mean_share, float(shares.max()), distances, side)
