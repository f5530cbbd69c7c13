from dataclasses import replace

import numpy as np
import pytest

from motionmodel.clinical.clearance import clearances
from motionmodel.clinical.gating import Gate, Gater
from motionmodel.clinical.phases import Phases
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.imaging import Grid
from motionmodel.motion.measured import Measured
from Testing.clinical import cases
from Testing.clinical.cases import ball, sine

TIMES, SHIFTS = sine(20, seconds=120, rate=20)
MOTION = TargetMotion.from_trace(TIMES, SHIFTS, ball(10))


def depth(angle):
    return 10 * (1 - np.cos(angle))


def angle_at(depth_mm):
    return np.arccos(1 - depth_mm / 10)


@pytest.mark.parametrize("latency_ms", [0, 200, 500])
@pytest.mark.parametrize(
    ("gate", "half_angle"),
    [(Gate("amplitude", (0, 50)), np.pi / 2), (Gate("phase", (35, 65)), 0.3 * np.pi)],
    ids=["amplitude", "phase"],
)
def test_latency_keeps_the_duty_cycle_of_a_sine_and_adds_its_travel_to_the_residual(gate, half_angle, latency_ms):
    found = Gater(MOTION)(replace(gate, latency_ms=latency_ms))
    assert found.duty_cycle == pytest.approx(half_angle / np.pi, abs=0.015)
    assert found.residual_mm[2] == pytest.approx(depth(half_angle + 2 * np.pi * latency_ms / 4000), abs=0.6)


def test_a_phase_window_can_wrap_around_inhale():
    found = Gater(MOTION)(Gate("phase", (90, 10)))
    assert found.duty_cycle == pytest.approx(0.2, abs=0.015)
    assert MOTION.shifts[found.beam_on, 2].max() < -17.5


@pytest.mark.parametrize("plane", [None, Grid.build((9, 9, 1), 5, 0, np.roll(np.eye(3), 1, 0))], ids=["ball", "disc"])
def test_a_boundary_gate_opens_while_the_overlap_of_two_spheres_or_circles_is_enough(plane):
    apart, r, big = np.linspace(3.001, 20, 2000), 10, 13
    if plane is None:
        inside = (big + r - apart) ** 2 * (apart**2 + 2 * apart * (big + r) - 3 * (big - r) ** 2) / (16 * apart * r**3)
    else:
        angles = [np.arccos((apart**2 + a**2 - b**2) / (2 * apart * a)) for a, b in ((r, big), (big, r))]
        inside = sum(a**2 * (t - np.sin(2 * t) / 2) for a, t in zip((r, big), angles, strict=True)) / (np.pi * r**2)
    allowed = np.interp(0.1, 1 - inside, apart)
    found = Gater(replace(MOTION, measured=Measured(plane=plane)))(Gate("boundary", None, 3, 10))
    assert found.residual_mm[2] == pytest.approx(allowed, abs=0.3)
    assert found.duty_cycle == pytest.approx(angle_at(allowed) / np.pi, abs=0.015)


def test_an_untrusted_frame_is_beam_off_and_so_is_the_moment_that_it_would_have_steered():
    ok = np.ones(len(TIMES), bool)
    ok[100:110] = False
    found = Gater(replace(MOTION, ok=ok))(Gate("amplitude", (0, 100), latency_ms=1000))
    off = np.flatnonzero(~found.beam_on)
    assert off.tolist() == [*range(20), *range(100, 110), *range(119, 130)]
    assert found.duty_cycle == pytest.approx(1 - len(off) / len(TIMES))


def test_the_duty_cycle_counts_time_and_not_frames():
    kept = (SHIFTS[:, 2] > -10) | (np.arange(len(TIMES)) % 2 == 0)
    found = Gater(TargetMotion.from_trace(TIMES[kept], SHIFTS[kept]))(Gate("amplitude", (0, 50)))
    assert found.duty_cycle == pytest.approx(0.5, abs=0.02)


def test_a_gate_keeps_the_target_from_an_organ_that_moves_less():
    organ = TargetMotion.from_trace(TIMES, SHIFTS / 2, ball(8, (0, 0, -33), "Bowel"))
    distances = clearances(MOTION, organ)
    np.testing.assert_allclose(distances, 15 + SHIFTS[:, 2] / 2, atol=0.6)
    assert Gater(MOTION)(Gate("amplitude", (0, 50))).least(distances) == pytest.approx(10, abs=0.6)
    assert not clearances(MOTION, TargetMotion.from_trace(TIMES, SHIFTS, ball(18, name="Liver"))).any()


def test_phase_percentages_are_not_seconds():
    gater = Gater(Phases(cases.model()).motion(cases.patient().tumour))
    assert np.flatnonzero(gater(Gate("phase", (30, 70))).beam_on).tolist() == [2, 3, 4]
    with pytest.raises(InputError, match="no timing"):
        gater(Gate(latency_ms=100))
