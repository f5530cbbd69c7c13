"""Whether a frame's estimate can be trusted."""

from __future__ import annotations

from collections import deque
from statistics import median

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.matching.agreement import Agreement
from motionmodel.matching.features import Level, noise_deviation
from motionmodel.tracking.tuning import VERDICT


def chance_match(plane: Grid) -> float:
    """The best match that another patient's slice reaches on ``plane``. The less it shows, the better anything fits."""
    return VERDICT.chance - VERDICT.chance_per_mm * float(np.sqrt(plane.extent[:2].prod()))


def best_match(pixels: np.ndarray, level: Level) -> float:
    """The match that a frame's noise leaves to a perfect prediction, judged by adding as much noise again."""
    noise = noise_deviation(pixels) * np.random.default_rng(0).standard_normal(pixels.shape)
    likeness = np.corrcoef(level(pixels).ravel(), level(pixels + noise).ravel())[0, 1]
    return float(np.sqrt(2 - 1 / likeness**2)) if likeness**2 > 0.5 else 0.0


class Verdict:
    """Trusts a frame that matches well, as a whole and in its parts, and about as well as earlier frames did.

    ``most_fall`` is how far below every recent trusted frame a match may be. A deep breath lowers it little by little.
    """

    def __init__(self, most_fall: float = 1.0) -> None:
        self._most_fall = most_fall
        self._recent: deque[float] = deque(maxlen=VERDICT.recent_frames)
        self._depths: deque[float] = deque(maxlen=VERDICT.recent_frames)

    @property
    def usual(self) -> float:
        """The match of recent trusted frames; 0 before there is one."""
        return median(self._recent) if self._recent else 0.0

    def usual_at(self, depth: float) -> float:
        """The match to expect of a breath that may be deeper than recent ones."""
        deeper = min(max(depth - median(self._depths), 0.0), 1.0) if self._depths else 0.0
        return self.usual * (1 - VERDICT.fall_per_depth * deeper)

    def would_trust(self, agreement: Agreement, chance: float = 0.0) -> bool:
        """A match no better than ``chance`` is trusted only if recent frames have led down to it."""
        share_of_usual = VERDICT.least_share_of_usual * self.usual_at(agreement.depth)
        lowest = min(self._recent, default=0.0)
        if self._recent:
            chance = min(chance, lowest - VERDICT.most_fall_within_chance)
        least = max(VERDICT.least_match, share_of_usual, lowest - self._most_fall, chance)
        return agreement.match >= least and agreement.lost <= VERDICT.most_unmatched

    def judge(self, agreement: Agreement, chance: float = 0.0) -> bool:
        """``would_trust``, and remember the frame if so."""
        trusted = self.would_trust(agreement, chance)
        if trusted:
            self._recent.append(agreement.match)
            self._depths.append(agreement.depth)
        return trusted
