"""A tracked motion phantom against the trace that it was programmed with."""

from __future__ import annotations

from dataclasses import astuple, dataclass, field

import numpy as np

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError, check, give
from motionmodel.io.pages import Cell, Table
from motionmodel.motion.breathing import main_axis, turning_points, usual_extremes
from motionmodel.motion.lag import find_lag

_LONGEST_LATENCY_S = 2.0
_LEAST_OVERLAP = 0.5


@dataclass(frozen=True)
class Tolerances:
    """The largest errors that pass. They are a starting point for a department's own."""

    amplitude_mm: float = 1.0
    period_ms: float = 100.0
    latency_ms: float = 500.0
    position_mm: float = 1.0

    def __post_init__(self) -> None:
        if not all(0 < limit < np.inf for limit in astuple(self)):
            raise InputError("A tolerance must be a positive number.")


@dataclass(frozen=True, eq=False)
class Commissioning:
    """Each pair is as programmed and as measured.

    Attributes:
        latency_ms: By which the measured motion follows the programmed one.
        position_mm, late_position_mm: The 95th percentile of the error, with that latency removed and with it left in.
            The mean position is removed from both, since a programme's zero is arbitrary.
        curves: The cine's trusted times, and both motions along their main direction then.
    """

    amplitude_mm: tuple[float, float]
    period_s: tuple[float, float]
    latency_ms: float
    position_mm: float
    late_position_mm: float
    tolerances: Tolerances
    curves: tuple[np.ndarray, np.ndarray, np.ndarray] = field(repr=False)

    def _rows(self) -> list[tuple[str, float | None, float | None, float, float]]:
        limits, (amplitude, seen), (period, timed) = self.tolerances, self.amplitude_mm, 1000 * np.array(self.period_s)
        return [
            ("Amplitude (mm)", amplitude, seen, seen - amplitude, limits.amplitude_mm),
            ("Period (ms)", period, timed, timed - period, limits.period_ms),
            ("Latency (ms)", None, None, self.latency_ms, limits.latency_ms),
            ("Position, 95% (mm)", None, None, self.position_mm, limits.position_mm),
        ]

    @property
    def failures(self) -> list[str]:
        return [
            name.split()[0].strip(",").lower() for name, *_, error, limit in self._rows() if not abs(error) <= limit
        ]

    @property
    def table(self) -> Table:
        rows: list[list[Cell]] = [[*row, "pass" if abs(row[3]) <= row[4] else "FAIL"] for row in self._rows()]
        rows.append(["Position with the latency, 95% (mm)", None, None, self.late_position_mm, None, ""])
        note = (
            "The amplitude is that of the median breath, with both sampled at the cine's frames. The latency is how "
            "much later the images show the motion than the programme's clock has it, so it is only as true as that "
            "clock's offset. Positions are compared about their means."
        )
        headings = ["Quantity", "Programmed", "Measured", "Error", "Tolerance", "Result"]
        return Table("The phantom against its programme", headings, rows, note, 2)


def _mean_period(times: np.ndarray, depths: np.ndarray) -> float:
    """From where each breath passes halfway in, which is known more finely than a frame."""
    inhales, exhales = turning_points(depths)
    crossings = []
    for exhale, inhale in zip(exhales, inhales[1:], strict=True):
        way, when = np.maximum.accumulate(depths[exhale : inhale + 1]), times[exhale : inhale + 1]
        crossings.append(np.interp((way[0] + way[-1]) / 2, way, when))
    if len(crossings) < 2:
        raise InputError("The cine and the programme share fewer than three whole breaths.", "record longer")
    return float(np.mean(np.diff(crossings)))


def commission(
    motion: TargetMotion, times_s: np.ndarray, programmed_mm: np.ndarray, tolerances: Tolerances = Tolerances()
) -> Commissioning:
    """``programmed_mm`` (samples, 1 to 3) is on the cine's clock, along the phantom's own axes."""
    if motion.times_s is None or motion.scale_assumed:
        raise InputError("A programme can only be compared with a tracked cine.", "track a cine of the phantom")
    times = motion.times_s - motion.times_s[0]
    shared = motion.ok & (times >= times_s[0]) & (times <= times_s[-1])
    planned = np.pad(programmed_mm, ((0, 0), (3 - programmed_mm.shape[1], 0)))
    leader = planned @ main_axis(planned)
    lag = find_lag(times[shared], motion.depths_mm[shared], times_s, leader, _LONGEST_LATENCY_S)
    if lag is None or shared.sum() < _LEAST_OVERLAP * motion.ok.sum():
        raise InputError(
            "The programme does not move during most of the cine.",
            check("programmed", "covers the cine, with a breath repeated as the phantom repeats it"),
            give("programmed_offset_s", "the cine's time at which the programme's is 0"),
        )
    shared &= (times - lag.lag_s >= times_s[0]) & (times - lag.lag_s <= times_s[-1])
    times, depths = times[shared], motion.depths_mm[shared]
    measured = motion.shifts[shared] - motion.shifts[shared].mean(axis=0)

    def programme(late_s: float) -> np.ndarray:
        places = np.column_stack([np.interp(times - late_s, times_s, column) for column in planned.T])
        return places - places.mean(axis=0)

    # The phantom's axes are not the patient's, so its path is turned, or mirrored, onto the measured one.
    aligned = programme(lag.lag_s)
    left, _, right = np.linalg.svd(aligned.T @ measured)
    turn, axis = left @ right, main_axis(motion.shifts[motion.ok])
    errors = [np.linalg.norm(measured - programme(late_s) @ turn, axis=1) for late_s in (lag.lag_s, 0.0)]
    both = aligned @ turn @ axis, depths - depths.mean()
    return Commissioning(
        (float(np.ptp(usual_extremes(both[0]))), float(np.ptp(usual_extremes(both[1])))),
        (_mean_period(times, both[0]), _mean_period(times, both[1])),
        1000 * lag.lag_s,
        float(np.percentile(errors[0], 95)),
        float(np.percentile(errors[1], 95)),
        tolerances,
        (times, programme(0.0) @ turn @ axis, both[1]),
    )
