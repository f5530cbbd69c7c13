"""The phases of a 4D image as one breath: their order, and the time that each stands for."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from motionmodel.motion.model import PatientModel

_DETOUR = 1.15
"""One breath goes in once and out once. A path this much longer than that is out of order, and not merely noisy."""
_ONE_WAY = 0.8
"""No step of a cycle of five or more phases spans this much of the breath."""
_LONGEST_GAP_PERCENT = 35.0
_COMPARED_NODES = 2000
_MOST_IMPROVED = 40


@dataclass(frozen=True, eq=False)
class Cycle:
    """Phases keep the model's numbers.

    Attributes:
        order: The phases as the breath passes them.
        levels: Of each phase, from 0 at the fullest exhale to 1 at the fullest inhale.
        percents: Each phase's place in the cycle. None if nothing says when the breath is there, as for a pair or
            amplitude bins.
        labels: The percentages that the images gave, if they agree with the motion.
        reordered: Whether ``order`` was found from the motion. Its direction is then not known.
    """

    order: np.ndarray
    levels: np.ndarray
    percents: np.ndarray | None
    labels: np.ndarray | None
    reordered: bool

    @classmethod
    def of(cls, model: PatientModel, labels: np.ndarray | None = None) -> Cycle:
        """``labels`` are the images' percentages, by default those that the model kept."""
        labels = model.phases_percent if labels is None else np.asarray(labels, float)
        depths = model.prior.depth(model.phases)
        levels, count = (depths - depths.min()) / max(np.ptp(depths), 1e-9), len(depths)
        order = np.arange(count) if labels is None else np.argsort(labels, kind="stable")
        steps = np.abs(np.diff(levels[order], append=levels[order[0]]))
        if reordered := bool(steps.sum() > 2 * _DETOUR):
            order, labels = _shortest_tour(model, levels), None
        if "durations" in model.reference.source.missing:
            return cls(order, levels, None, labels, reordered)
        if labels is not None:
            return cls(order, levels, labels if count > 2 else None, labels, False)
        if not reordered and steps.max() > (_ONE_WAY if count > 4 else 0.95):
            return cls(order, levels, None, None, False)
        places = np.argsort(order)
        return cls(order, levels, 100 * ((places - places[levels.argmax()]) / count % 1), None, reordered)

    def gaps(self, included: np.ndarray, percents: np.ndarray) -> np.ndarray:
        """(2, phases) the ``percents`` from the included phase before each one, and to the one after; else 0."""
        order, gaps = self.order[included[self.order]], np.zeros((2, len(included)))
        gaps[1, order] = np.diff(percents[order], append=percents[order[0]]) % 100
        gaps[0, order] = np.roll(gaps[1, order], 1)
        return gaps

    def time_shares(self, included: np.ndarray) -> np.ndarray | None:
        """Half the way to each neighbour. None if the phases do not tell the time, or leave a long gap."""
        if self.percents is None or (gaps := self.gaps(included, self.percents)).max() > _LONGEST_GAP_PERCENT:
            return None
        return gaps.sum(axis=0) / 200

    def shares_of(self, levels: np.ndarray, weights: np.ndarray, included: np.ndarray) -> np.ndarray:
        """The time shares under breathing that spends ``weights`` at ``levels``.

        Each moment is split between the two phases on either side of it, which keeps the mean position.
        """
        rising = np.flatnonzero(included)[np.argsort(self.levels[included])]
        shares = np.zeros(len(included))
        shares[rising] = [weights @ np.interp(levels, self.levels[rising], own) for own in np.eye(len(rising))]
        return shares / shares.sum()


def _shortest_tour(model: PatientModel, levels: np.ndarray) -> np.ndarray:
    """The cycle, from inhale, that minimises the sum of squared differences between neighbours' DVFs (by 2-opt)."""
    modes = model.basis.modes.reshape(-1, 3, model.basis.rank)
    fields = model.phases @ modes[:: 1 + len(modes) // _COMPARED_NODES].reshape(-1, model.basis.rank).T
    costs, falling = cdist(fields, fields, "sqeuclidean"), np.argsort(-levels)
    tour = np.concatenate([falling[::2], falling[1::2][::-1]])
    for _ in range(len(tour) if len(tour) <= _MOST_IMPROVED else 0):
        for first, last in combinations(range(1, len(tour)), 2):
            a, b, c, d = tour[[first - 1, first, last, (last + 1) % len(tour)]]
            if costs[a, c] + costs[b, d] < costs[a, b] + costs[c, d]:
                tour[first : last + 1] = tour[first : last + 1][::-1].copy()
    return tour
