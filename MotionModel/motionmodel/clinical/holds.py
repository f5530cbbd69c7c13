"""A target's breath-holds: how still and how alike they are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.motion.spans import hold_spans


@dataclass(frozen=True, eq=False)
class Hold:
    """``kind`` is ``inhale`` or ``exhale``. ``mean`` (3,) is the target's shift, and ``stability_mm`` its travel."""

    start_s: float
    stop_s: float
    kind: str
    mean: np.ndarray
    stability_mm: float
    samples: np.ndarray = field(repr=False)

    @property
    def length_s(self) -> float:
        return self.stop_s - self.start_s


@dataclass(frozen=True, eq=False)
class Holds:
    """``each`` hold of a recording. ``treated`` are those of the kind that lasts longest, in which one would treat."""

    each: tuple[Hold, ...]
    motion: TargetMotion = field(repr=False)

    def __len__(self) -> int:
        return len(self.each)

    @property
    def treated(self) -> list[Hold]:
        kinds = [[hold for hold in self.each if hold.kind == kind] for kind in ("inhale", "exhale")]
        return max(kinds, key=lambda holds: sum(hold.length_s for hold in holds))

    def _within(self, holds: Iterable[Hold]) -> np.ndarray:
        return np.isin(np.arange(len(self.motion.ok)), [n for hold in holds for n in hold.samples])

    @property
    def during(self) -> np.ndarray:
        """Whether each sample lies in one of ``treated``."""
        return self._within(self.treated)

    @property
    def during_any(self) -> np.ndarray:
        return self._within(self.each)

    @property
    def reproducibility_mm(self) -> np.ndarray:
        """(3,) the standard deviation of the mean position from hold to hold. NaN with fewer than two."""
        means = [hold.mean for hold in self.treated]
        return self.motion.measured.only(np.std(means, axis=0, ddof=1) if len(means) > 1 else np.full(3, np.nan))


def find_holds(motion: TargetMotion) -> Holds:
    """Those of a cine or a trace; see ``hold_spans``."""
    times, holds = motion.times_s, []
    for start_s, stop_s, kind in () if times is None else hold_spans(times[motion.ok], motion.depths_mm[motion.ok]):
        assert times is not None
        samples = np.flatnonzero(motion.ok & (times >= start_s) & (times <= stop_s))
        mean = np.average(motion.shifts[samples], 0, motion.weights[samples])
        holds.append(
            Hold(start_s, stop_s, kind, mean, float(np.linalg.norm(np.ptp(motion.shifts[samples], axis=0))), samples)
        )
    return Holds(tuple(holds), motion)
