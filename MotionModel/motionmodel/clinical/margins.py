"""PTV margins by van Herk's recipe, for each way of dealing with breathing."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from motionmodel.clinical.gating import Gating, check_latency
from motionmodel.clinical.holds import Holds
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.forecasting.forecaster import Forecaster
from motionmodel.imaging.shapes import Shape

PerAxis = float | tuple[float, float, float]

_SYSTEMATIC_FACTOR = 2.5
_LARGEST_ERROR_MM = 20.0


def van_herk(systematic_mm: ArrayLike, random_mm: ArrayLike, penumbra_mm: float, beta: float) -> np.ndarray:
    """2.5 Σ + β (√(σ² + σp²) − σp), which covers 90% of patients (van Herk et al., IJROBP 47:1121, 2000)."""
    return _SYSTEMATIC_FACTOR * np.asarray(systematic_mm) + beta * (np.hypot(random_mm, penumbra_mm) - penumbra_mm)


@dataclass(frozen=True)
class Recipe:
    """A clinic's own figures. Errors are standard deviations: one for every axis, or one each for L, P and S.

    Attributes:
        systematic_mm: Σ of set-up, delineation and baseline shifts. It must hold no breathing.
        random_mm: σ of set-up from one fraction to the next. It must hold no breathing either.
        penumbra_mm: σp, the standard deviation of the penumbra: 3.2 in water, and about 6.4 in lung.
        isodose_percent: The isodose that must cover the target, as a share of the plateau.
    """

    systematic_mm: PerAxis
    random_mm: PerAxis
    fractions: int
    penumbra_mm: float = 3.2
    isodose_percent: float = 95.0

    def __post_init__(self) -> None:
        for errors in map(np.atleast_1d, (self.systematic_mm, self.random_mm)):
            if len(errors) not in (1, 3) or not np.all((errors >= 0) & (errors <= _LARGEST_ERROR_MM)):
                raise InputError(
                    f"A set-up error needs one standard deviation from 0 to {_LARGEST_ERROR_MM:g} mm, or three: "
                    "L–R, A–P and S–I."
                )
        if self.fractions < 1:
            raise InputError(f"A treatment cannot have {self.fractions} fractions.", "give 1 or more")
        if not 0 < self.penumbra_mm <= _LARGEST_ERROR_MM:
            raise InputError(f"The penumbra cannot be {self.penumbra_mm:g} mm.", "give its standard deviation, as 3.2")
        if not 50 <= self.isodose_percent <= 99.9:
            raise InputError(f"The isodose cannot be {self.isodose_percent:g}%.", "give 50 to 99.9, such as 95 or 80")

    @property
    def beta(self) -> float:
        """How many standard deviations inside a Gaussian edge the isodose lies: 1.64 for 95%, and 0.84 for 80%."""
        return float(special.ndtri(self.isodose_percent / 100))


@dataclass(frozen=True, eq=False)
class Option:
    """One way to treat, and the errors that motion leaves in it, each (3,) and NaN where it was not measured.

    ``aim`` is the shift from the reference at which the target is planned. It is None for an ITV, which has the
    breathing in it already.
    """

    name: str
    duty_cycle: float
    systematic_mm: np.ndarray
    random_mm: np.ndarray
    aim: np.ndarray | None

    def errors(self, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
        """Σ and σ with the set-up errors.

        The mean of N daily errors does not vanish: its variance σ²/N is systematic, and the rest blurs. Breathing
        averages out within each fraction, so all of it blurs.
        """
        daily = np.square(recipe.random_mm)
        systematic = self.systematic_mm**2 + np.square(recipe.systematic_mm) + daily / recipe.fractions
        return np.sqrt(systematic), np.sqrt(self.random_mm**2 + daily * (1 - 1 / recipe.fractions))

    def margins(self, recipe: Recipe) -> np.ndarray:
        """(3,) in mm, on either side along L, P and S."""
        return van_herk(*self.errors(recipe), recipe.penumbra_mm, recipe.beta)


def with_itv(motion: TargetMotion, name: str = "ITV") -> Option:
    """Free breathing, with a margin around the ITV."""
    none = motion.measured.only(np.zeros(3))
    return Option(name, 1.0, none, none, None)


def at_mid_position(motion: TargetMotion) -> Option:
    """Free breathing, with a margin around the target at its mean position."""
    motion.require_scale()
    motion.require_durations()
    return Option("Mid-position", 1.0, motion.measured.only(np.zeros(3)), motion.deviation(), motion.mean_shift())


def with_gating(motion: TargetMotion, gating: Gating) -> Option:
    """A margin around the target at its mean position while the beam is on.

    A boundary lies around the planned position, so the margin does too, and the mean miss is a systematic error.
    """
    motion.require_scale()
    if not gating.beam_on.any():
        raise InputError(f"With {gating.gate}, the beam is never on.", "widen the gate")
    mean = motion.mean_shift(gating.beam_on)
    aim = gating.centre if gating.gate.kind == "boundary" else mean
    systematic = np.hypot(model_error(motion, gating.beam_on), mean - aim)
    return Option("Gating", gating.duty_cycle, systematic, gating.deviation_mm, aim)


def in_holds(holds: Holds) -> Option:
    """A margin around the target in a breath-hold.

    Holds differ, and the target sags within each, which blurs the dose. If the contour was drawn in a hold, its
    distance from their mean is systematic. If not, a plan would rest on one more hold, which errs as any does.
    """
    motion, during = holds.motion, holds.during
    motion.require_scale()
    if len(holds.treated) < 2:
        raise InputError("One breath-hold does not show how well it is repeated, so it gives no margin.", "record more")
    mean, between = motion.mean_shift(during), holds.reproducibility_mm
    within = np.concatenate([motion.shifts[hold.samples] - hold.mean for hold in holds.treated]).std(axis=0)
    drawn_in_hold = np.linalg.norm(motion.planned - mean) < motion.worst_mm / 3
    aim, miss = (motion.planned, motion.planned - mean) if drawn_in_hold else (mean, between)
    systematic = np.hypot(model_error(motion, during), miss)
    return Option("Breath-hold", float(motion.weights @ during), systematic, np.hypot(between, within), aim)


def with_tracking(motion: TargetMotion, latency_ms: float, predict: bool = True) -> Option:
    """The beam follows the target ``latency_ms`` late, aimed by a forecast or else at the last position seen."""
    motion.require_scale()
    errors = tracking_errors(motion, latency_ms, predict)
    known = ~np.isnan(errors[:, 0])
    if not known.any():
        raise InputError("No two trusted frames are a latency apart, so tracking cannot be judged.", "record longer")
    bias = np.average(errors[known], 0, motion.weights[known])
    scatter = np.sqrt(np.average((errors[known] - bias) ** 2, 0, motion.weights[known]))
    systematic = np.hypot(bias, model_error(motion, known))
    duty_cycle = float(motion.trusted_weights.sum())
    return Option("Tracking", duty_cycle, systematic, motion.measured.only(scatter), np.zeros(3))


def tracking_errors(motion: TargetMotion, latency_ms: float, predict: bool = True) -> np.ndarray:
    """(samples, 3): where the target is one latency after each frame, less the aim. NaN where either is untrusted."""
    check_latency(latency_ms)
    if (times := motion.times_s) is None:
        raise InputError("The phases of a 4D image have no timing, so they say nothing of tracking.", "track a cine")
    known = aims = np.where(motion.ok[:, None], motion.shifts, np.nan)
    if not latency_ms:
        return known - aims
    if predict:
        forecaster = Forecaster([latency_ms / 1000])
        samples = zip(times.tolist(), motion.shifts, motion.ok.tolist(), strict=True)
        aims = np.array([forecaster.update(*sample).values[0] for sample in samples]) + 0 * known
    return np.column_stack([np.interp(times + latency_ms / 1000, times, x, right=np.nan) for x in known.T]) - aims


def model_error(motion: TargetMotion, chosen: np.ndarray) -> np.ndarray:
    """(3,) the standard deviation of the round Gaussian that has the tracker's own 95% radius.

    A model errs in the same way at every fraction, so this is taken as systematic.
    """
    if motion.radii95_mm is None:
        return motion.measured.only(np.zeros(3))
    radius = np.sqrt(np.average(motion.radii95_mm**2, weights=motion.weights * chosen))
    return motion.measured.only(np.full(3, radius / np.sqrt(special.chdtri(motion.measured.directions, 0.05))))


def ptv(option: Option, recipe: Recipe, target: Shape) -> Shape:
    """``target`` is the ITV for that option, and the target in the reference for any other."""
    planned = target if option.aim is None else target.shifted(option.aim)
    return planned.expanded(f"PTV {option.name}", option.margins(recipe))
