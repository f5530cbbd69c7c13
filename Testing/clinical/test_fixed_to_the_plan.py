"""A machine's boundary, a planned volume and a dose all stay where they were planned."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from motionmodel.clinical import tables
from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.gating import Gate, Gater
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.clinical.wording import flags
from motionmodel.imaging import Landmarks
from motionmodel.io.annotations import write_rois
from motionmodel.io.dicom.rt_dose import PlannedDose
from motionmodel.io.results import read_result, write_result
from motionmodel.methods.cine import track
from motionmodel.motion.correction import Correction, corrected
from Testing.clinical import rigid
from Testing.clinical.cases import box_dose, write_dose
from Testing.clinical.rigid import ball, boundary_duty, breath, capsule, down, rows

TIMES = np.arange(0, 15.6, 0.25)
BOUNDARY = ("--gate", "boundary", "--latency", 0)
CHOSEN = "At most 5% of the target outside a 3 mm boundary (chosen)"


def reported(cli, folder, *options):
    said = cli("report", folder / "result", "--out", folder / "report.html", "--export", folder / "files", *options)
    return " ".join(said.split())


def test_a_contour_drawn_in_a_hold_keeps_the_beam_on_in_the_holds(cli, tmp_path):
    times = np.arange(0, 36, 0.4)
    shifts = down(rigid.holding(times, [(3, 13, 22), (20, 31, 23)]))
    given = rigid.study(tmp_path, times, shifts, [ball(shifts[15])])
    cli("track", tmp_path / "cine.seq.nrrd", *given, "--drawn-on-frame", 15, "--out", tmp_path / "result")
    said = reported(cli, tmp_path, *BOUNDARY, "--systematic", 0, "--random", 0, "--fractions", 1)
    files = tmp_path / "files"
    assert rows(files / "gating.csv")[CHOSEN]["Duty cycle (%)"] == pytest.approx(
        100 * boundary_duty(shifts - shifts[15]), abs=3
    )
    assert "Breath-holds: 2" in said
    assert "frame 15" in (tmp_path / "report.html").read_text(encoding="utf-8")
    holds = rows(files / "holds.csv")
    assert [holds[n]["Length (s)"] for n in "12"] == pytest.approx([10, 11], abs=0.8)
    assert holds["Reproducibility (SD)"]["From the plan S–I (mm)"] == pytest.approx(np.std([22, 23], ddof=1), abs=0.2)
    assert "Breath-hold" in rows(files / "options.csv")
    log = rows(files / "beam-log.csv")
    assert [(log[n]["beam_on"], log[n]["in_hold"]) for n in ("0", "15", "60")] == [(0, 0), (1, 1), (1, 1)]


@pytest.mark.parametrize("around_phase", [None, 0, 2])
def test_the_boundary_does_not_follow_a_baseline_shift(around_phase):
    times = np.arange(0, 60, 0.1)
    shifts = down(breath(times) - 8)
    motion = replace(TargetMotion.from_trace(times, shifts, ball()), phase_shifts=down(rigid.CYCLE))
    motion = replace(motion, measured=replace(motion.measured, plane=rigid.PLANE))
    centre = 0 if around_phase is None else down(rigid.CYCLE)[around_phase]
    found = Gater(motion)(Gate("boundary", around_phase=around_phase))
    assert found.duty_cycle == pytest.approx(boundary_duty(shifts - centre), abs=0.02)


def test_a_patient_lying_8_mm_back_is_missed_until_the_user_gives_that_set_up(cli, tmp_path):
    shifts = down(breath(TIMES, 3))
    given = rigid.study(tmp_path, TIMES, shifts + np.array((0, 8, 0)))
    write_dose(tmp_path / "rd.dcm", box_dose((0, 0, 0), 17.0, reach_mm=40))
    (tmp_path / "couch.tfm").write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        "Parameters: 1 0 0 0 1 0 0 0 1 0 8 0\nFixedParameters: 0 0 0\n"
    )
    points = np.random.default_rng(0).uniform(-10, 10, (20_000, 3))
    points = points[np.linalg.norm(points, axis=1) < 10]
    for setup, back_mm in (((), 8), (("--setup", tmp_path / "couch.tfm"), 0)):
        cli("track", tmp_path / "cine.seq.nrrd", *given, *setup, "--out", tmp_path / "result")
        said = reported(cli, tmp_path, *BOUNDARY, "--dose", tmp_path / "rd.dcm", "--photons")
        files = tmp_path / "files"
        assert rows(files / "gating.csv")[CHOSEN]["Duty cycle (%)"] == (0 if back_mm else 100)
        assert ("shifted from" in said) == bool(back_mm)
        assert rows(files / "outside.csv")["ITV 4D"]["Farthest (mm)"] == pytest.approx(back_mm, abs=0.8)
        assert rows(files / "outside.csv")["ITV 4D"]["Side"] == "posterior" * bool(back_mm)
        places = points[:, None] + shifts + (0, back_mm, 0)
        true = 60 * (ndtr((17 - places) / 3.2) - ndtr((-17 - places) / 3.2)).prod(axis=-1).mean()
        assert rows(files / "dose.csv")["GTV"]["Free breathing (Gy)"] == pytest.approx(true, abs=0.4)


@pytest.mark.parametrize(("on_ms", "off_ms"), [(600, 100), (100, 600), (0, 400), (900, 0)])
def test_the_beam_comes_on_and_goes_off_with_latencies_of_their_own(on_ms, off_ms):
    times = np.arange(0, 40, 0.02)
    depths = 10 * (1 - np.cos(2 * np.pi * times / 4))
    gate = Gate("amplitude", (0, 50), on_latency_ms=on_ms, off_latency_ms=off_ms)
    found = Gater(TargetMotion.from_trace(times, down(depths)))(gate)
    true = ((times - 3 - on_ms / 1000) % 4) < 2 + (off_ms - on_ms) / 1000
    assert np.mean(found.beam_on[100:] != true[100:]) < 0.015
    assert found.residual95_mm == pytest.approx(np.percentile(np.abs(depths[true] - depths[true].mean()), 95), abs=0.4)


def test_the_users_own_volumes_are_checked_against_the_phases_and_the_dose():
    own = {"planning_itv": capsule("ITV", 0, -12, 10), "planning_ptv": capsule("PTV", 0, -12, 15)}
    dose = PlannedDose(box_dose((0, 0, -6), (20.0, 20.0, 24.0)))
    found = Assessment(Case(rigid.model(), rois=[ball()], dose=dose, prescription_gy=30.0, **own))
    for left, reach_mm in zip(found.escapes, (12, 17, 20), strict=True):
        assert np.nanmax(left.distances_mm) == pytest.approx(20 - reach_mm, abs=0.6)
        assert left.time_share == pytest.approx(np.mean(np.array(rigid.CYCLE) > reach_mm + 1))
    assert tables.escape(found).rows[0][-2:] == ["inferior", "phase 0, 1, 9"]
    assert any("outside PTV for 10% of the time" in flag for flag in flags(found, Choices()))
    assert list(found.doses(Gate()).planned) == ["ITV", "PTV"]


def test_a_planning_itv_counts_without_a_cine_and_the_only_ptv_is_found(cli, tmp_path):
    rigid.study(tmp_path)
    write_rois(tmp_path / "all.seg.nrrd", [ball(), capsule("Envelope", 0, -12, 10), capsule("PTV_54", 0, -20, 15)])
    drawn = ("--roi", tmp_path / "all.seg.nrrd", "--planning-itv", "envelope")
    cli("report", tmp_path / "model", *drawn, "--out", tmp_path / "r.html", "--export", tmp_path / "files")
    outside = rows(tmp_path / "files" / "outside.csv")
    assert {name: row["Time outside (%)"] for name, row in outside.items()} == {"Envelope": 30, "PTV_54": 0}


def test_a_drag_that_lengthens_the_itv_is_stored_and_said(tmp_path):
    marks = Landmarks(("Clip",), np.array([[0.0, 0.0, 0.0]]))
    result = track(rigid.cine(TIMES, down(breath(TIMES))), rigid.model(), marks, [ball()])
    place = result.trajectories().positions[8, 0]
    write_result(tmp_path, corrected(result, [Correction(8, marks.points[0], place - (0, 0, 5))]))
    before, after = (Assessment(Case(r.model, r, marks, [ball()]), None) for r in (result, read_result(tmp_path)))
    (said,) = (flag for flag in flags(after, Choices()) if "by hand" in flag)
    assert "'Clip' by 5.0 mm in frame 8" in said
    longer = after.target.span()[2] - before.target.span()[2]
    assert longer > 3
    assert float(said.split("length, by ")[1].split()[0]) == pytest.approx(longer, abs=0.3)


def test_an_axis_that_nothing_measured_is_null_and_drift_has_a_sign(cli, tmp_path):
    times = np.arange(0, 24, 0.3)
    rigid.study(tmp_path, times, down(breath(times, 10) - times / 10), [ball(grid=rigid.PLANE)])
    cli("track", tmp_path / "cine.seq.nrrd", "--roi", tmp_path / "gtv.seg.nrrd", "--out", tmp_path / "result")
    own = json.loads((tmp_path / "result" / "summary.json").read_text())["breathing"]["GTV"]
    assert [own[key][0] for key in ("range_mm", "drift_mm", "drift_mm_per_min")] == [None] * 3
    assert own["drift_mm_per_min"][2] == pytest.approx(6, abs=0.5)
    reported(cli, tmp_path)
    assert rows(tmp_path / "files" / "drift.csv")["GTV"]["Drift S–I (mm/min)"] == pytest.approx(6, abs=0.5)
