import numpy as np
import pytest

from motionmodel.motion.breathing import breathing_statistics

TIMES = np.arange(0, 60, 0.1)


def test_period_amplitude_drift_and_hysteresis_of_a_known_loop():
    angle = 2 * np.pi * TIMES / 4
    positions = np.column_stack([0.05 * TIMES, 1.5 * np.sin(angle), 6 * np.cos(angle)])
    ok = np.arange(len(TIMES)) % 50 != 7
    positions[~ok] = 500
    found = breathing_statistics(TIMES, positions, ok)
    assert (found.period_s, found.amplitude_mm, found.hysteresis_mm) == pytest.approx((4, 12, 3), abs=0.1)
    np.testing.assert_allclose(found.drift_mm, (3, 0, 0), atol=0.1)
    np.testing.assert_allclose(found.range_mm, (3, 3, 12), atol=0.1)


def test_a_period_is_not_rounded_to_whole_frames():
    times = np.arange(0, 30, 0.25)
    found = breathing_statistics(times, np.outer(np.cos(2 * np.pi * times / 3.9), (0, 0, 8)), np.ones(len(times), bool))
    assert (found.period_s, found.period_variation_percent) == pytest.approx((3.9, 0), abs=0.03)


def test_less_than_a_breath_gives_only_the_range():
    found = breathing_statistics(TIMES[:20], np.outer(TIMES[:20], (0, 0, 1)), np.ones(20, bool))
    assert found.range_mm[2] == pytest.approx(1.9)
    assert (found.period_s, found.drift_mm, found.hysteresis_mm) == (None, None, None)
