"""When a gated beam is on, and what the target does meanwhile."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError, give, omit
from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.imaging.shapes import spread
from motionmodel.motion.breathing import turning_points

WINDOWS = {"amplitude": (0.0, 30.0), "phase": (30.0, 70.0), "boundary": (0.0, 100.0)}
"""Each kind of gate, with its usual window."""

_USUAL_EXTREMES = (5, 95)
_TARGET_POINTS = 1000
_FRAMES_AT_ONCE = 16


def check_latency(latency_ms: float) -> None:
    if not 0 <= latency_ms <= 1000 * LONGEST_HORIZON_S:
        raise InputError(f"The latency cannot be {latency_ms:g} ms.", f"give 0 to {1000 * LONGEST_HORIZON_S:g} ms")


@dataclass(frozen=True)
class Gate:
    """A rule for turning the beam on.

    Attributes:
        kind: ``amplitude``, ``phase`` or ``boundary``.
        window: In percent; by default that in ``WINDOWS``. An amplitude is 0 at the usual exhale and 100 at the usual
            inhale, and a window that reaches either is open beyond it. A phase is 0 at inhale, and its window may
            wrap, as (90, 10) does.
        boundary_mm, outside_percent: The beam is on while no more than this share of the target lies outside a
            boundary this far around where it was planned. The boundary stays there, as a machine's does.
        latency_ms: From the target's motion to the beam's response, imaging included.
        on_latency_ms, off_latency_ms: Those of turning the beam on and off, where they differ from ``latency_ms``.
        around_phase: The boundary lies around this phase of the model, from 0, and not around the contour as drawn.
    """

    kind: str = "amplitude"
    window: tuple[float, float] | None = None
    boundary_mm: float = 3.0
    outside_percent: float = 5.0
    latency_ms: float = 0.0
    on_latency_ms: float | None = None
    off_latency_ms: float | None = None
    around_phase: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in WINDOWS:
            raise InputError(f"There is no gate called {self.kind!r}.", f"choose from {', '.join(WINDOWS)}")
        low, high = self.limits
        if not (0 <= low <= 100 and 0 <= high <= 100) or (self.kind == "amplitude" and low > high):
            raise InputError(f"The window cannot be {low:g} to {high:g}%.", "give two percentages, the lower one first")
        if not (0 <= self.boundary_mm <= 50 and 0 <= self.outside_percent < 100):
            raise InputError("A gating boundary needs 0 to 50 mm, and less than 100% of the target outside it.")
        for latency_ms in (self.latency_ms, *self.latencies_ms):
            check_latency(latency_ms)

    @property
    def latencies_ms(self) -> tuple[float, ...]:
        """Of turning the beam on, and off."""
        return tuple(self.latency_ms if own is None else own for own in (self.on_latency_ms, self.off_latency_ms))

    @property
    def limits(self) -> tuple[float, float]:
        return self.window or WINDOWS[self.kind]

    def admits(self, signal: np.ndarray) -> np.ndarray:
        """Whether the gate is open at each value of its signal; never at NaN."""
        low, high = self.limits
        if self.kind == "boundary":
            return signal <= self.boundary_mm
        if self.kind == "amplitude":
            return (signal >= (low or -np.inf)) & (signal <= (high if high < 100 else np.inf))
        return (signal - low + 1e-6) % 100 <= ((high - low) % 100 if high - low < 100 else 100) + 2e-6

    def __str__(self) -> str:
        if self.kind == "boundary":
            around = "" if self.around_phase is None else f" around phase {self.around_phase}"
            return f"at most {self.outside_percent:g}% of the target outside a {self.boundary_mm:g} mm boundary{around}"
        return "{} {:g} to {:g}%".format(self.kind, *self.limits)


@dataclass(frozen=True, eq=False)
class Gating:
    """``beam_on`` has one value for each sample. The figures are along L, P and S while the beam is on.

    They are NaN along an axis that was not measured, and if the beam is never on.

    Attributes:
        residual_mm, deviation_mm: From one extreme to the other; the standard deviation.
        residual95_mm: The distance from its mean position within which the target is for 95% of the beam's time.
        from_plan95_mm: The same from ``centre``, the shift around which it was planned.
    """

    gate: Gate
    beam_on: np.ndarray = field(repr=False)
    duty_cycle: float
    residual_mm: np.ndarray
    deviation_mm: np.ndarray
    residual95_mm: float
    from_plan95_mm: float
    centre: np.ndarray

    def least(self, distances_mm: np.ndarray) -> float:
        """The smallest of each sample's ``distances_mm`` while the beam is on."""
        return float(distances_mm[self.beam_on].min()) if self.beam_on.any() else np.nan


class Gater:
    """Tries gates on one motion. What they share is kept, so that each further gate takes about a millisecond."""

    def __init__(self, motion: TargetMotion) -> None:
        self.motion = motion
        self._excursions = lru_cache(4)(self._measure_excursions)

    def __call__(self, gate: Gate) -> Gating:
        motion = self.motion
        if motion.times_s is None and motion.ok.sum() <= 2:
            raise InputError(
                "Two volumes do not show how long the target stays at each depth, so a gate cannot be judged.",
                "track a cine of several breaths, or give a 4D image",
            )
        motion.require_durations()
        beam_on, centre = self._beam(gate) & motion.ok, self._centre(gate.around_phase)
        if not beam_on.any():
            return Gating(gate, beam_on, 0.0, np.full(3, np.nan), np.full(3, np.nan), np.nan, np.nan, centre)
        spreads = motion.span(beam_on), motion.deviation(beam_on)
        within = (motion.within_mm(95, place, beam_on) for place in (motion.mean_shift(beam_on), centre))
        return Gating(gate, beam_on, float(motion.weights @ beam_on), *spreads, next(within), next(within), centre)

    def signal(self, gate: Gate) -> np.ndarray:
        """What the gate watches in each sample: a percentage, or the millimetres of boundary that would be needed."""
        if gate.kind == "boundary":
            table, rows = self._excursions(gate.around_phase)
            values = table[rows, int(np.ceil((1 - gate.outside_percent / 100) * table.shape[1])) - 1]
        else:
            values = self.amplitudes_percent if gate.kind == "amplitude" else self.phases_percent
        return np.where(self.motion.ok, values, np.nan)

    def _beam(self, gate: Gate) -> np.ndarray:
        """The beam comes on one latency after the gate opens, and goes off the other after it shuts.

        So it is on if the gate was open at all times, or at any, between the two latencies ago. The gate is shut where
        the signal rests on an untrusted frame, or on none.
        """
        times, signal, (on_ms, off_ms) = self.motion.times_s, self.signal(gate), gate.latencies_ms
        if not (on_ms or off_ms):
            return gate.admits(signal)
        if times is None:
            raise InputError("The phases of a 4D image have no timing, so latency cannot act on them.", "track a cine")
        early, late = times - max(on_ms, off_ms) / 1000, times - min(on_ms, off_ms) / 1000
        ends = np.array([gate.admits(np.interp(then, times, signal, left=np.nan)) for then in (early, late)])
        first, stop = times.searchsorted(early), times.searchsorted(late)
        opened = np.append(0, np.cumsum(gate.admits(signal)))
        count = opened[stop] - opened[first] + ends.sum(axis=0)
        return count == stop - first + 2 if on_ms > off_ms else count > 0

    def _centre(self, phase: int | None) -> np.ndarray:
        shifts = self.motion.phase_shifts
        if phase is None:
            return self.motion.planned
        if shifts is None:
            raise InputError("The model has no phases to put a boundary around.", omit("around_phase"))
        if not 0 <= phase < len(shifts):
            raise InputError(f"There is no phase {phase}.", give("around_phase", f"one from 0 to {len(shifts) - 1}"))
        return shifts[phase]

    @cached_property
    def extremes_mm(self) -> np.ndarray:
        """The depths of the usual exhale and the usual inhale."""
        motion = self.motion
        return np.percentile(motion.depths_mm[motion.ok], (0, 100) if motion.times_s is None else _USUAL_EXTREMES)

    @cached_property
    def amplitudes_percent(self) -> np.ndarray:
        exhale, inhale = self.extremes_mm
        return 100 * (self.motion.depths_mm - exhale) / max(inhale - exhale, 1e-6)

    @cached_property
    def phases_percent(self) -> np.ndarray:
        """For a cine, this rises by 100 from each inhale to the next, as found with hindsight."""
        motion = self.motion
        if motion.times_s is None:
            if motion.phases_percent is None:
                raise InputError("Amplitude bins have no phase.", "gate by amplitude")
            return motion.phases_percent
        inhales = motion.times_s[motion.ok][turning_points(motion.depths_mm[motion.ok])[0]]
        if len(inhales) < 2:
            raise InputError("The cine holds no whole breath, so no phase.", "gate by amplitude", "record longer")
        period = np.median(np.diff(inhales))
        marks = np.concatenate([inhales[:1] - period, inhales, inhales[-1:] + period])
        return np.interp(motion.times_s, marks, 100.0 * np.arange(len(marks)), np.nan, np.nan)

    def _measure_excursions(self, phase: int | None) -> tuple[np.ndarray, np.ndarray]:
        """How far the target's points lie outside its planned position, as sorted rows; and each sample's row.

        As on an MR-Linac, it is the section in the cine's plane that counts, where there is one.
        """
        motion = self.motion
        motion.require_scale()
        target, shifts = motion.section or motion.outline, (motion.shifts - self._centre(phase)) * motion.ok[:, None]
        limits = target.bounds + np.array([shifts.min(axis=0), shifts.max(axis=0)])
        beyond, points = target.within_reach(limits).distance, spread(target.points, 4 * _TARGET_POINTS)
        ranks = np.linspace(0, len(points) - 1, min(len(points), _TARGET_POINTS)).astype(int)
        places, same = np.unique(shifts.round(1), axis=0, return_inverse=True)
        parts = np.array_split(places, len(places) // _FRAMES_AT_ONCE + 1)
        table = np.concatenate([np.sort(beyond.sample(points + part[:, None]))[:, ranks] for part in parts])
        return table, same.ravel()
