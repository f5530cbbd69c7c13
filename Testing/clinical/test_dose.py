import numpy as np
import pytest
from pydicom.data import get_testdata_file
from pydicom.uid import RTIonPlanStorage, RTPlanStorage
from scipy.special import ndtr, ndtri

from motionmodel.clinical.dose import accumulate, dvhs
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.io.dicom.rt_dose import UnconfirmedPhotonsError, read_dose
from Testing.clinical import cases
from Testing.clinical.cases import ball, box_dose, patient, sine, write_dose, write_plan
from Testing.io.dicom_files import item

LINE = np.outer(np.linspace(-35, 35, 71), (0, 0, 1))
DOSE = box_dose((0, 0, 0), 20.0, spacing=1.0, reach_mm=60)


def test_gaussian_motion_widens_the_penumbra_in_quadrature():
    shifts = np.outer(4 * ndtri((np.arange(2000) + 0.5) / 2000), (0, 0, 1))
    motion = TargetMotion.from_trace(np.arange(2000) / 10, shifts)
    (blurred,), _ = accumulate(DOSE, motion, LINE, [motion.ok])
    wider = np.hypot(3.2, 4)
    np.testing.assert_allclose(
        blurred, 60 * (ndtr((20 - LINE[:, 2]) / wider) - ndtr((-20 - LINE[:, 2]) / wider)), atol=0.1
    )


def test_tissue_that_moves_towards_the_feet_loses_dose_on_that_side_and_a_gate_gives_it_back():
    motion = TargetMotion.from_trace(*sine(20))
    (free, gated), _ = accumulate(DOSE, motion, LINE, [motion.ok, motion.shifts[:, 2] > -10])
    for found, widest in ((free, np.pi), (gated, np.pi / 2)):
        places = LINE[:, 2:] - 10 * (1 - np.cos(np.linspace(0, widest, 500)))
        np.testing.assert_allclose(
            found, 60 * (ndtr((20 - places) / 3.2) - ndtr((-20 - places) / 3.2)).mean(1), atol=0.4
        )


@pytest.mark.parametrize("radius", [10, 45])
def test_dose_measures_of_a_ball_in_a_gradient_are_those_of_its_caps(radius):
    ramp = Volume(60 + DOSE.grid.points()[..., 2], DOSE.grid)
    motion = TargetMotion.from_trace(*sine(4, seconds=8), ball(radius, spacing=radius / 45))
    still, moving = dvhs(ramp, motion, [motion.ok])
    heights = np.linspace(0, radius, 1000)
    caps = np.pi * heights**2 * (3 * radius - heights) / 3
    assert still.dose_to(98) == pytest.approx(60 - radius + np.interp(0.04 * caps[-1], caps, heights), abs=0.2)
    assert still.near_maximum_gy == pytest.approx(60 + radius - np.interp(30, caps, heights), abs=0.2)
    assert moving.dose_to(98) == pytest.approx(still.dose_to(98) - 2, abs=0.05)


def test_the_dose_to_a_tracked_tumour_is_that_along_its_true_paths():
    tumour = patient().tumour
    dose, motion = box_dose(tumour.centroid, 16.0), TargetMotion.from_result(cases.tracked(), tumour.name)
    points = motion.shape.points
    (found,), _ = accumulate(dose, motion, points, [motion.ok])
    true = np.mean([dose.sample(patient().move(points[::20], breath)) for breath in cases.cine()[1]], axis=0)
    assert np.ptp(true) > 20
    assert np.abs(found[::20] - true).max() < 1.5


@pytest.mark.parametrize("offsets", [[0, 2, 4, 6], [10, 12, 14, 16], [0, -2, -4, -6], [0, 1, 2, 6]])
def test_a_dose_is_read_in_its_place_however_its_planes_are_given(tmp_path, offsets):
    grid = Grid.build((5, 3, 4), (1, 3, 2), (-7, 4, 10))
    points = grid.points()
    points[..., 2] = 10 + (np.array(offsets) - offsets[0])[:, None, None]
    stored = Volume(20 + points @ (1, 0.5, 0.25), grid)
    dose = read_dose(write_dose(tmp_path / "rd.dcm", stored, GridFrameOffsetVector=offsets), photons=True).dose
    np.testing.assert_allclose(dose.sample(points), stored.data, atol=1e-3)


@pytest.mark.parametrize(
    ("dose", "plan", "cause"),
    [
        ({"plan_class": RTIonPlanStorage}, None, "proton or ion"),
        ({}, "PROTON", "proton or ion"),
        ({}, "ELECTRON", "photon beams alone"),
        ({"DoseType": "EFFECTIVE"}, None, "may be of protons"),
        ({"DoseUnits": "RELATIVE"}, "PHOTON", "relative"),
        ({"DoseSummationType": "BEAM"}, "PHOTON", "one beam"),
        ({"PixelData": b"1234"}, "PHOTON", "cannot be read"),
    ],
)
def test_a_dose_that_cannot_be_accumulated_is_refused(tmp_path, dose, plan, cause):
    if plan:
        write_plan(tmp_path / "case" / "plans" / "rp.dcm", plan)
    with pytest.raises(InputError, match=cause):
        read_dose(write_dose(tmp_path / "case" / "rd.dcm", box_dose((0, 0, 0), 5.0, reach_mm=4), **dose), photons=True)


def test_a_summed_dose_needs_each_of_its_plans(tmp_path):
    plans = [item(ReferencedSOPClassUID=RTPlanStorage, ReferencedSOPInstanceUID=uid) for uid in ("1.2.8", "1.2.9")]
    summed = {"DoseSummationType": "MULTI_PLAN", "ReferencedRTPlanSequence": plans}
    dose = write_dose(tmp_path / "case" / "rd.dcm", box_dose((0, 0, 0), 5.0, reach_mm=4), **summed)
    write_plan(tmp_path / "case" / "first.dcm", uid="1.2.8")
    with pytest.raises(UnconfirmedPhotonsError):
        read_dose(dose)
    write_plan(tmp_path / "case" / "boost.dcm", uid="1.2.9")
    assert read_dose(dose).plan_seen


def test_another_plan_cannot_vouch_for_a_dose(tmp_path):
    dose = write_dose(tmp_path / "case" / "rd.dcm", box_dose((0, 0, 0), 5.0, reach_mm=4))
    other = write_plan(tmp_path / "case" / "rp.dcm", uid="1.2.9")
    with pytest.raises(UnconfirmedPhotonsError, match="`photons=True`"):
        read_dose(dose)
    assert not read_dose(dose, photons=True).plan_seen
    with pytest.raises(InputError, match="not the plan"):
        read_dose(dose, other)
    with pytest.raises(InputError, match="not the plan"):
        read_dose(dose, get_testdata_file("rtplan.dcm", download=False))
