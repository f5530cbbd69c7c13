"""No figure comes from too little, or from a contour of the wrong kind."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.gating import Gate
from motionmodel.clinical.names import holds_breathing, likely_targets
from motionmodel.clinical.phases import Phases
from motionmodel.clinical.report import Report
from motionmodel.clinical.sufficiency import require_extremes, require_most
from motionmodel.clinical.wording import flags
from motionmodel.errors import InputError
from motionmodel.imaging import Landmarks, Source, Volume
from motionmodel.io.dicom.rt_dose import PlannedDose
from motionmodel.io.images import read_series, write_series
from motionmodel.io.models import read_model, write_model
from motionmodel.motion.projections import projection_kind
from motionmodel.motion.provenance import BreathingTrace
from motionmodel.reconstruction.sorting import Sorting, Volumes
from motionmodel.reconstruction.stacking import as_image
from motionmodel.workflows.propagation import AnnotationMapper
from Testing.clinical import cases, rigid
from Testing.clinical.rigid import CYCLE, ball, breath, down

CENTRE = Landmarks(("Centre",), np.zeros((1, 3)))
TIMES = np.arange(0, 60, 0.2)


def with_phases(numbers, labelled=False):
    """The model of ten phases with only these, in this order."""
    whole, numbers = rigid.model(), list(numbers)
    percents = 10.0 * np.array(numbers) if labelled else None
    return replace(whole, phases=whole.phases[numbers], reference_phase=numbers.index(5), phases_percent=percents)


def test_amplitude_bins_give_no_figure_that_needs_time():
    dose = PlannedDose(cases.box_dose((0, 0, 0), 20.0))
    report = Report.of(Assessment(Case(rigid.amplitude_bins(), rois=[ball()], dose=dose)), Choices())
    assert ([plan.option.name for plan in report.plans], report.doses) == (["ITV 4D"], None)
    assert [row[0] for row in report.tables["gating"].rows] == ["No gate"]
    assert any("how long the target stays" in flag for flag in report.flags)


def test_amplitude_bins_take_their_time_from_a_trace():
    trace = BreathingTrace(TIMES, 0.3 * breath(TIMES) - 40)
    motion = Assessment(Case(rigid.amplitude_bins(), landmarks=CENTRE, scan_trace=trace)).target
    assert (-motion.mean_shift()[2], motion.deviation()[2]) == pytest.approx((7.5, breath(TIMES).std()), abs=0.35)


def test_amplitude_bins_that_stop_halfway_in_are_refused():
    binned = rigid.amplitude_bins()
    half = replace(binned, phases=binned.phases[[0, 1, 2, 7]], phases_percent=np.array([50, 62.5, 75, 37.5]))
    with pytest.raises(InputError, match="lacks its inhale"):
        Assessment(Case(half, landmarks=CENTRE))


def test_synthetic_slices_and_amplitude_bins_reach_the_report_from_a_reconstruction(tmp_path):
    slab = SimpleNamespace(stacked=lambda _: rigid.model().reference.data, grid=rigid.BOX, source=Source())
    sorting = Sorting(np.zeros((2, 3), int), np.eye(2, 3))
    write_series(tmp_path / "4d.seq.nrrd", as_image(slab, [[], []], sorting, Volumes("amplitude", 2)))
    write_model(tmp_path / "model", replace(rigid.model(), reference=read_series(tmp_path / "4d.seq.nrrd")[0]))
    found = Assessment(Case(read_model(tmp_path / "model"), landmarks=CENTRE))
    assert not found.target.has_durations
    assert any("never acquired" in flag for flag in flags(found, Choices()))


def test_volumes_that_run_one_way_are_not_taken_for_a_cycle():
    assert not Phases(with_phases([5, 4, 3, 2, 1, 0])).has_durations


@pytest.mark.parametrize("numbers", [[4, 5, 6, 7, 8], [3, 5], [2, 3, 4, 5, 6], [5, 6, 7, 8, 9]])
def test_a_stored_model_of_part_of_a_cycle_is_refused(tmp_path, numbers):
    write_model(tmp_path / "model", with_phases(numbers, labelled=True))
    with pytest.raises(InputError, match="lacks its inhale"):
        Assessment(Case(read_model(tmp_path / "model"), landmarks=CENTRE))


def test_every_other_phase_is_enough_but_excluding_the_whole_inhale_is_not():
    assert Assessment(Case(with_phases([1, 3, 5, 7, 9], True), landmarks=CENTRE)).target.has_durations
    with pytest.raises(InputError, match="lacks its inhale or its exhale"):
        Assessment(Case(rigid.model(), landmarks=CENTRE, excluded=[9, 0, 1]))


@settings(max_examples=8)
@given(st.permutations(range(10)), st.booleans())
def test_shuffled_phases_gate_as_the_ordered_ones_do(numbers, labelled):
    found = Assessment(Case(with_phases(numbers, labelled), landmarks=CENTRE))
    gating = found.gating(Gate("phase", (30, 70)))
    assert (gating.duty_cycle, gating.residual_mm[2]) == pytest.approx((0.5, CYCLE[3]), abs=0.1)
    is_said = any("put in order" in flag for flag in flags(found, Choices()))
    assert is_said == (not labelled and found.phases.cycle.order.tolist() != list(range(10)))


@pytest.mark.parametrize("seen_mm", [(0, 14), (0, 9), (5, 20)])
def test_a_target_that_is_lost_at_the_ends_of_its_breaths_is_refused(seen_mm):
    depths = 10 - 10 * np.cos(1.6 * TIMES)
    with pytest.raises(InputError, match="could hide"):
        require_extremes("GTV", TIMES, depths, (depths >= seen_mm[0]) & (depths <= seen_mm[1]))


def test_frames_that_are_lost_by_chance_hide_nothing_unless_they_are_most():
    rng = np.random.default_rng(0)
    depths, ok = breath(TIMES) + rng.normal(0, 0.3, len(TIMES)), rng.random(len(TIMES)) > 0.15
    ok[100:130] = False
    require_most("It", ok)
    require_extremes("It", TIMES, depths, ok)
    result = cases.tracked()
    mostly = replace(result, states=replace(result.states, ok=np.arange(len(result)) % 5 == 0))
    with pytest.raises(InputError, match=r"80%.*could hide"):
        Assessment(Case(result.model, mostly, rois=result.rois))


def test_names_tell_a_contour_of_all_the_phases_from_one_of_a_phase():
    over_phases = ["GTV_MIP", "GTVmip", "gtv avg", "GTV-AIP", "GTV_4D", "GTV 0-90%", "IGTV", "CTV all phases"]
    of_one = ["GTV_50", "GTV 4DCT 50%", "GTVp", "GTV_00", "Lesion 4", "Vena cava", "Concave", "GTV_midP"]
    assert [name for name in (*over_phases, *of_one) if holds_breathing(name)] == over_phases
    assert likely_targets(["GTV_MIP", "GTV_50", "PTV"]) == ["GTV_50"]


def test_a_contour_on_an_average_or_a_mip_is_not_carried_but_one_between_the_phases_would_be():
    phases = [rigid.image(rigid.BOX, shift, n) for n, shift in enumerate(down(CYCLE))]
    stack = np.array([phase.data for phase in phases])
    average, brightest = (Volume(data, rigid.BOX) for data in (stack.mean(axis=0), stack.max(axis=0)))
    for known in (phases, ()):
        images = (average, brightest, rigid.image(rigid.BOX, (0, 0, -6), 99), rigid.image(rigid.BOX, (3, 0, -12)))
        assert [projection_kind(rigid.model(), image, known) for image in images] == ["average", "MIP", None, None]
    with pytest.raises(InputError, match=r"average of the phases.*twice"):
        AnnotationMapper(rigid.model()).carry("RS", average, rois=[ball()])
