"""The values that set how breathing is forecast."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ForecastTuning:
    """Chosen on the real traces and cines of the ``forecast`` and ``cine`` benchmarks (docs/figures.md).

    A value with no unit in its name is a ratio or a count. A spread is a signal's own standard deviation.
    """

    signals: int = 3  # Principal components that get a local regression.
    minor_signals_gain: float = 0.7
    baseline_s: float = 10.0  # This and the next two are the time constants of running means.
    memory_s: float = 50.0
    error_memory_s: float = 15.0
    ridge: float = 0.015  # In spreads², as is the floor on a past moment's weight.
    likeness_floor: float = 0.002
    moments: int = 500
    moment_spacing_s: float = 0.12
    outlier: float = 1.1  # An error of more usual errors than this counts for less.
    most_learned: float = 2.0  # In spreads.
    most_stretch: float = 0.07
    first_breath_s: float = 4.0  # The learned parts fade in over it.
    target_breath_mm: float = 6.0  # How far a target is expected to move along each axis, before any has been seen.
    warm_up_s: float = 8.0
    first_errors_s: float = 1.0
    # Coughs, jumps and breaks in the samples.
    jump_steps: float = 6.0  # In usual steps.
    sharp_turn: float = 8.0  # In usual accelerations.
    alarm_s: float = 0.7
    restrained: float = 0.9
    bridge_s: float = 0.25  # The horizon that carries the signal across untrusted samples.
    gap_s: float = 0.75
    settling_s: float = 1.0
    forgets_phase_s: float = 6.0
    # The deviation that a break adds, in spreads.
    inflation_per_s: float = 0.9
    inflation_after_break: float = 0.6
    least_inflation: float = 0.01
    most_inflation: float = 1.3


FORECAST = ForecastTuning()
