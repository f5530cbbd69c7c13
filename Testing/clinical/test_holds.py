import numpy as np
import pytest

from motionmodel.clinical import margins
from motionmodel.clinical.holds import find_holds
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from Testing.clinical.rigid import breath, down, holding

TIMES = np.arange(0, 120, 0.2)
HOLDS = [(10, 30, 22.0), (45, 60, 25.0), (80, 105, 20.5)]
NOISE = np.random.default_rng(0).normal(0, 0.2, (len(TIMES), 3))


def held(depths_mm):
    return find_holds(TargetMotion.from_trace(TIMES, down(depths_mm) + NOISE))


def test_holds_have_their_lengths_their_sag_and_their_margin():
    sag = np.where((TIMES > 80) & (TIMES < 105), 0.12 * (92.5 - TIMES), 0)
    holds = held(holding(TIMES, HOLDS) + sag)
    np.testing.assert_allclose([(h.start_s, h.stop_s, -h.mean[2]) for h in holds.each], HOLDS, atol=0.5)
    assert [hold.stability_mm > 2.9 for hold in holds.each] == [False, False, True]
    between, within = np.std([22, 25, 20.5], ddof=1), np.hypot(0.2, np.sqrt(25 / 60 * 3**2 / 12))
    assert holds.reproducibility_mm[2] == pytest.approx(between, abs=0.05)
    option = margins.in_holds(holds)
    assert option.duty_cycle == pytest.approx(0.5, abs=0.02)
    true = 2.5 * between + 1.645 * (np.sqrt(between**2 + within**2 + 3.2**2) - 3.2)
    assert option.margins(margins.Recipe(0, 0, 1))[2] == pytest.approx(true, abs=0.15)


def test_holds_are_not_counted_as_slow_deep_breaths():
    breaths = TargetMotion.from_trace(TIMES, down(holding(TIMES, HOLDS))).breaths
    assert (breaths.amplitude_mm, breaths.period_s, breaths.drift_mm_per_min[2]) == pytest.approx(
        (10, 3.9, 0), abs=0.15
    )
    assert max(breaths.amplitude_variation_percent, breaths.period_variation_percent) < 5


def test_one_hold_gives_no_margin_and_holds_at_exhale_are_not_mixed_in():
    holds = held(holding(TIMES, [(10, 40, 22.0), (60, 72, 0.0)]))
    assert [hold.kind for hold in holds.each] == ["inhale", "exhale"]
    with pytest.raises(InputError, match="One breath-hold"):
        margins.in_holds(holds)


@pytest.mark.parametrize(
    "depths", [breath(TIMES, 20, 8), breath(TIMES, 1.5), breath(TIMES) * np.where(TIMES < 15.6, 1, 0.12)]
)
def test_slow_breaths_a_still_target_and_shallow_breaths_are_not_holds(depths):
    assert not held(depths)


def test_holds_are_found_in_patients_who_held_and_not_in_those_who_breathed(data):
    """The spans are model-labelled, from plots of the traces."""
    seen = {"A_003": (10, 17), "A_011": (7, 13), "A_020": (11, 21), "A_023": (0, 6.5), "B_003": None, "B_006": None}
    for name, span in seen.items():
        times, rows, columns, _ = np.loadtxt(
            data / "trackrad" / "centroids" / f"{name}.csv", delimiter=",", skiprows=1
        ).T
        found = find_holds(TargetMotion.from_trace(times, np.column_stack([0 * times, columns, rows]))).each
        assert [time for hold in found for time in (hold.start_s, hold.stop_s)] == pytest.approx(span or (), abs=1)
