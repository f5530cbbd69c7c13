"""Whether a frame's estimate can be trusted."""

from __future__ import annotations

from collections import deque
from statistics import median

from motionmodel.matching.agreement import Agreement
from motionmodel.tracking.tuning import VERDICT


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

    def would_trust(self, agreement: Agreement) -> bool:
        share_of_usual = VERDICT.least_share_of_usual * self.usual_at(agreement.depth)
        least = max(VERDICT.least_match, share_of_usual, min(self._recent, default=0.0) - self._most_fall)
        return agreement.match >= least and agreement.lost <= VERDICT.most_unmatched

    def judge(self, agreement: Agreement) -> bool:
        """``would_trust``, and remember the frame if so."""
        trusted = self.would_trust(agreement)
        if trusted:
            self._recent.append(agreement.match)
            self._depths.append(agreement.depth)
        return trusted
