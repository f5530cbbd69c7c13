"""Several fractions, and a phantom against its programme."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.special import ndtr

from motionmodel.clinical.commissioning import Tolerances, commission
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.imaging import Volume
from motionmodel.io.images import read_series
from motionmodel.io.results import write_result
from motionmodel.methods.cine import track
from Testing.clinical import rigid
from Testing.clinical.cases import box_dose, write_dose
from Testing.clinical.rigid import ball, breath, down, rows, write_trace

TIMES = np.arange(0, 15.6, 0.3)
DAYS = np.array([(0, 1, -1), (0, 2, 2), (0, 6, 5.0)])


@pytest.fixture(scope="module")
def fractions(tmp_path_factory):
    home = tmp_path_factory.mktemp("course")
    for number, day in enumerate(DAYS):
        write_result(
            home / str(number), track(rigid.cine(TIMES, down(breath(TIMES)) + day), rigid.model(), rois=[ball()])
        )
    return [home / str(number) for number in range(len(DAYS))]


def test_a_course_gives_its_errors_its_trend_and_its_summed_dose(cli, fractions, tmp_path):
    dose = write_dose(tmp_path / "rd.dcm", box_dose((0, 0, -8), 17.0, reach_mm=40))
    cli(
        "report", *fractions, "--dose", dose, "--photons", "--out", tmp_path / "course.html", "--export", tmp_path / "f"
    )
    errors, days = rows(tmp_path / "f" / "course-errors.csv"), rows(tmp_path / "f" / "fractions.csv")
    for name, true in (("Σ", DAYS.mean(axis=0)), ("σ between fractions", DAYS.std(axis=0, ddof=1))):
        assert list(errors[name].values())[1:] == pytest.approx(true, abs=0.25)
    assert errors["σ within fractions"]["S–I (mm)"] == pytest.approx(breath(TIMES).std(), abs=0.2)
    assert days["Trend per fraction"]["Mean S–I (mm)"] == pytest.approx(3, abs=0.15)
    points = np.random.default_rng(0).uniform(-10, 10, (8000, 3))
    places = points[np.linalg.norm(points, axis=1) < 10, None, None] + DAYS[:, None] + down(breath(TIMES) - 8)
    true = 60 * (ndtr((17 - places) / 3.2) - ndtr((-17 - places) / 3.2)).prod(axis=-1).mean()
    assert rows(tmp_path / "f" / "dose.csv")["GTV"]["Free breathing (Gy)"] == pytest.approx(true, abs=0.4)


def test_a_course_refuses_a_repeat_and_another_model(cli, fractions, tmp_path):
    assert "given twice" in cli("report", fractions[0], fractions[0], "--out", tmp_path / "r.html", status=2)
    reference = rigid.model().reference
    other = replace(rigid.model(), reference=Volume(reference.data + 1, reference.grid))
    write_result(tmp_path / "other", track(rigid.cine(TIMES[:2], np.zeros((2, 3))), other))
    assert "another model" in cli("report", fractions[0], tmp_path / "other", "--out", tmp_path / "r.html", status=2)


def test_a_tracked_phantom_passes_against_its_programme_and_fails_against_a_larger_one(cli, fractions, tmp_path):
    clock = np.arange(0, 30, 0.01)
    for size_mm, verdict in ((20, "pass"), (23, "FAIL")):
        programme = write_trace(tmp_path / "p.csv", clock, breath(clock + 0.2, size_mm) + 50, "time_s,position_mm")
        cli("report", fractions[0], "--programmed", programme, "--out", tmp_path / "r.html", "--export", tmp_path / "f")
        found = rows(tmp_path / "f" / "commissioning.csv")
        assert [found[name]["Result"] for name in ("Amplitude (mm)", "Period (ms)")] == [verdict, "pass"]
        assert found["Amplitude (mm)"]["Error"] == pytest.approx(20 - size_mm, abs=0.3)
        assert found["Latency (ms)"]["Error"] == pytest.approx(200, abs=15)


@pytest.mark.parametrize(
    ("period_s", "late_s", "failures"), [(4, 0.1, []), (4, 0.7, ["latency"]), (4.15, 0, ["period", "position"])]
)
def test_errors_in_time_are_found_more_finely_than_a_frame(period_s, late_s, failures):
    frames, clock = np.arange(0, 24, 0.25), np.arange(-2, 30, 0.02)
    motion = TargetMotion.from_trace(frames, np.outer(np.sin(2 * np.pi * (frames - late_s) / period_s), (0, 6, -8)))
    found = commission(motion, clock, -10 * np.sin(2 * np.pi * clock / 4)[:, None], Tolerances(latency_ms=600))
    assert found.failures == failures
    assert found.period_s == pytest.approx((4, period_s), abs=0.01)
    assert period_s != 4 or found.latency_ms == pytest.approx(1000 * late_s, abs=5)


def test_all_masks_go_into_one_sequence(cli, fractions, tmp_path):
    cli("export", fractions[2], "--what", "mask-sequence", "--out", tmp_path)
    masks = read_series(tmp_path / "masks.seq.nrrd")
    centres = [mask.grid.to_world(np.argwhere(mask.data == 1)[:, ::-1]).mean(axis=0) for mask in masks]
    np.testing.assert_allclose(masks.times_s, TIMES)
    np.testing.assert_allclose(centres, down(breath(TIMES)) + DAYS[2], atol=1)


def test_a_trackrad_case_is_tracked_and_exported_with_no_options(cli, tmp_path):
    case, depths = tmp_path / "A_001", breath(TIMES[:12], 10)
    masks = [ball(shift, grid=rigid.PLANE).mask for shift in down(depths)]
    for name, images in (
        ("images/A_001_frames", rigid.cine(TIMES[:12], down(depths)).images),
        ("targets/A_001_first_label", masks[:1]),
    ):
        file = sitk.GetImageFromArray(np.stack([image.data[0] for image in images], axis=-1))
        file.SetSpacing((5, 2, 2))
        (case / name).parent.mkdir(parents=True)
        sitk.WriteImage(file, case / f"{name}.mha")
    (case / "frame-rate.json").write_text("3.33")
    cli("track", case, "--out", tmp_path / "result")
    cli("export", tmp_path / "result", "--out", tmp_path / "out")
    found = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out/images/mri-linac-series-targets/output.mha"))
    true = np.stack([mask.data[0] for mask in masks], axis=-1)
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.9
