"""No figure comes from motion that was only assumed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.report import Report
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.clinical.wording import flags
from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Series, Volume
from motionmodel.io.dicom.rt_dose import PlannedDose
from motionmodel.methods.cine import track
from motionmodel.modelling.population_prior import generic_model
from motionmodel.motion.measured import measured_at
from motionmodel.motion.provenance import Provenance
from motionmodel.tracking.in_plane import in_plane_model
from Testing.clinical import cases
from Testing.clinical.cases import ball, box_dose, patient


@cache
def one_volume():
    return track(cases.cine()[0], generic_model(cases.model().reference))


def case(result, **more):
    return Case(one_volume().model, result, **{"rois": [patient().tumour]} | more)


def test_one_volume_is_refused_with_no_cine_with_one_slice_and_away_from_the_plane():
    with pytest.raises(InputError, match=r"all of its motion is assumed.*Track a cine"):
        Assessment(case(None))
    with pytest.raises(InputError, match="too little to have measured a breath"):
        Assessment(case(track(Series(cases.cine()[0].images[:1]), one_volume().model)))
    with pytest.raises(InputError, match=r"No plane of the cine passes through.*4D image"):
        Assessment(case(one_volume(), rois=[ball(8, patient().tumour.centroid + np.array((30, 0, 0)))]))


def test_a_sagittal_cine_with_one_volume_gives_no_figure_from_left_to_right():
    centre = patient().tumour.centroid
    organs = [ball(6, centre + shift, name) for name, shift in (("Cut", (0, 30, 0)), ("Aside", (30, 0, 0)))]
    found = Assessment(case(one_volume(), rois=[patient().tumour, *organs], dose=PlannedDose(box_dose(centre, 20.0))))
    report = Report.of(found, Choices(systematic_mm=2, random_mm=1, fractions=5))
    for name in ("options", "errors", "motion", "volumes", "gating"):
        table = report.tables[name]
        columns = dict(zip(table.headings, zip(*table.rounded, strict=True), strict=True))
        assert {cell for heading, cells in columns.items() if "L–R" in heading for cell in cells} == {None}
        assert all(cells[0] is not None for heading, cells in columns.items() if "S–I" in heading)
    assert "would supply it" in report.tables["options"].note
    assert all(shape.is_flat for shape in (*found.itvs, *report.ptvs))
    assert (list(found.clearances), list(report.doses.structures)) == (["Cut"], [patient().tumour.name, "Cut"])
    points = found.target.shape.points
    assert np.abs(found.target.moved(int(found.target.depths_mm.argmax()), points) - points)[:, 0].max() < 1e-3
    true = np.ptp([patient().move(centre, breath) for breath in cases.cine()[1]], axis=0)
    np.testing.assert_allclose(found.target.span()[1:], true[1:], atol=1)


@pytest.mark.parametrize("name", ["ITV", "iGTV_4D", "PTV 60"])
def test_a_contour_that_holds_the_breathing_is_no_target(name):
    with pytest.raises(InputError, match="count twice"):
        Assessment(Case(cases.model(), rois=[replace(patient().tumour, name=name)]))


def test_a_contour_drawn_on_the_cine_gives_outlines_in_its_plane_even_with_a_4d_model():
    section = TargetMotion.from_result(cases.tracked(), patient().tumour.name).section
    found = Assessment(Case(cases.model(), cases.tracked(), rois=[section.roi()]), None)
    assert [(shape.name, shape.unit) for shape in found.itvs] == [("ITV cine", "cm²")]
    assert "Draw it in 3D" in found.left_out[0]


def test_a_report_says_that_a_users_own_estimator_is_unchecked_and_its_parts_print_briefly():
    found = Assessment(Case(cases.model(), replace(cases.tracked(), method="mine"), rois=[patient().tumour]), None)
    assert any("'mine' is your own" in flag for flag in flags(found, Choices()))
    report = Report.of(found, Choices(systematic_mm=2, random_mm=1, fractions=5))
    parts = (report, found.case, found.target, found.review, found.escape, found.gating(Choices().gate), *report.plans)
    assert max(len(repr(part)) for part in parts) < 400


def test_crossing_planes_measure_every_axis_and_an_oblique_one_only_those_in_it():
    centre, model = patient().tumour.centroid[None], one_volume().model
    sagittal, coronal = patient().plane("sagittal"), patient().plane("coronal")
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("z", 30, degrees=True).as_matrix()
    turn[:3, 3] = centre[0] - turn[:3, :3] @ centre[0]
    for planes, axes in (
        ([sagittal, coronal], [1, 1, 1]),
        ([coronal], [1, 0, 1]),
        ([coronal.transformed(turn)], [0, 0, 1]),
    ):
        assert measured_at(model, planes, "", centre).axes.tolist() == axes


def test_a_frame_saved_with_no_direction_does_not_claim_the_patients_axes():
    frame = Volume(np.zeros((1, 20, 20)), Grid.build((20, 20, 1)))
    measured = measured_at(in_plane_model(frame, [frame.grid]), [frame.grid], "", frame.grid.centre[None])
    assert measured.axis_names == ("across", "down", "through-plane")


def test_only_the_set_up_that_the_user_gave_is_corrected():
    result, name = cases.tracked(), patient().tumour.name
    given, setups = np.eye(4), result.states.setups.copy()
    given[:3, 3] = (5, -8, 12)
    setups[:, :3, 3] += (5, 0, 12)
    shifted = replace(result, states=replace(result.states, setups=setups), provenance=Provenance(given))
    moved, still = (TargetMotion.from_result(each, name) for each in (shifted, result))
    np.testing.assert_allclose(moved.shifts - still.shifts, np.tile((0, 8, 0), (len(result), 1)), atol=0.01)
    np.testing.assert_allclose(moved.placed(40).centroid - still.placed(40).centroid, (0, 8, 0), atol=0.1)
