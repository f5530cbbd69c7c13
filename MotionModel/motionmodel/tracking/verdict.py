"""Whether a frame's estimate can be trusted."""

from __future__ import annotations

from collections import deque
from statistics import median

from motionmodel.matching.agreement import Agreement

_LEAST_MATCH = 0.45
_LEAST_SHARE_OF_USUAL = 0.75
_MOST_LOST = 0.3
_FALL_PER_DEPTH = 0.2
"""A model explains a deep breath less well than a shallow one: by this share of the match for each unit of depth."""
_RECENT_FRAMES = 31


class Verdict:
    """Trusts a frame that matches well, as a whole and in its parts, and about as well as earlier frames did.

    ``most_fall`` is how far below every recent trusted frame a match may be. A deep breath lowers it little by little.
    """

    def __init__(self, most_fall: float = 1.0) -> None:
        self._most_fall = most_fall
        self._recent: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._depths: deque[float] = deque(maxlen=_RECENT_FRAMES)

    @property
    def usual(self) -> float:
        """The match of recent trusted frames; 0 before there is one."""
        return median(self._recent) if self._recent else 0.0

    def usual_at(self, depth: float) -> float:
        """The match to expect of a breath that may be deeper than recent ones."""
        deeper = min(max(depth - median(self._depths), 0.0), 1.0) if self._depths else 0.0
        return self.usual * (1 - _FALL_PER_DEPTH * deeper)

    def would_trust(self, agreement: Agreement) -> bool:
        share_of_usual = _LEAST_SHARE_OF_USUAL * self.usual_at(agreement.depth)
        least = max(_LEAST_MATCH, share_of_usual, min(self._recent, default=0.0) - self._most_fall)
        return agreement.match >= least and agreement.lost <= _MOST_LOST

    def judge(self, agreement: Agreement) -> bool:
        """``would_trust``, and remember the frame if so."""
        trusted = self.would_trust(agreement)
        if trusted:
            self._recent.append(agreement.match)
            self._depths.append(agreement.depth)
        return trusted
