"""`evaluate` in 3D: on phantoms, on what `simulate` writes, and on marked volumes."""

from dataclasses import replace

import numpy as np
import pytest

from motionmodel.evaluation import studies
from motionmodel.evaluation.cases import Slicing
from motionmodel.evaluation.folders import Reading, find_subjects, open_subject
from motionmodel.evaluation.jobs import Phantoms, evaluate
from motionmodel.evaluation.page import page
from motionmodel.evaluation.phantoms import PhantomScan, PhantomSubject
from motionmodel.evaluation.results import Key
from motionmodel.evaluation.running import ScoringProtocol
from motionmodel.io.annotations import read_landmarks

BRIEF = Reading(model_from="volume", duration_s=4)
NOW = ScoringProtocol((), samples=0)


def errors(found, method):
    return {row.condition: row.figures["error_mm"] for row in found.summary if row.method == method and row.subjects}


def test_on_a_phantom_tracking_beats_no_motion_in_every_figure():
    found = evaluate(
        Phantoms(1), ["default"], protocol=ScoringProtocol((), samples=2), reading=replace(BRIEF, duration_s=6)
    )
    for task in ("3D", "in-plane"):
        tracked, still = (found.scores[Key(task, "", 0, name)][1].figures for name in ("default", "no-motion"))
        for name in ("error_mm", "error_p95_mm", "field_error_mm", "surface_mm", "mse"):
            assert tracked[name] < 0.75 * still[name], (task, name)
        for name in ("dice", "ncc", "ssim", "psnr_db"):
            assert tracked[name] > still[name], (task, name)
        assert 0 < tracked["jacobian_deviation"] < 0.2
        assert tracked["coverage_percent"] > 80


def test_what_simulate_writes_is_a_subject_with_its_set_up(cli, tmp_path):
    cli("simulate", "--duration", 4, "--phases", 0, "--voxel", 5, "--pixel", 3, "--shift", 0, 20, 0, "--out", tmp_path)
    assert find_subjects([tmp_path]) == [tmp_path]
    found = evaluate(
        [tmp_path], ["default"], "latent", protocol=replace(NOW, targets=["Wall", "tumour"]), reading=BRIEF
    )
    breakdown = found.scores[Key("3D", "", 0, "no-motion")][1].breakdown
    assert {value for by, value in breakdown if by == "landmarks"} == {"wall", "tumour"}
    assert breakdown["landmarks", "wall"]["error_mm"] < 3
    assert found.scores[Key("3D", "", 0, "default")][1].breakdown["landmarks", "tumour"]["error_mm"] < 2
    (latent,) = found.latent
    along = latent.places[:, 0]
    assert abs(along[latent.phases == "inhale"].mean() - along[latent.phases == "exhale"].mean()) > np.ptp(along) / 2
    assert "Latent map" in page(found)


def test_the_latent_map_of_a_network_is_of_its_decoders_code():
    from motionmodel.evaluation.method_configs import MethodConfig
    from motionmodel.evaluation.predictions import Tracked
    from motionmodel.networks.base import load_method

    (case,) = PhantomSubject(0, "mri", PhantomScan(0.6), "volume", "cpu").cases(Slicing(), "3D")
    codes, config = Tracked(case, MethodConfig("cvae"), [], latent=True, device="cpu").codes, load_method("cvae").config
    assert np.shape(codes) == (3, config.latent + 2 * config.branch)
    assert np.ptp(codes, axis=0).any()


def test_an_unreported_shift_changes_the_pixels_and_not_the_header():
    subject = PhantomSubject(0, "mri", PhantomScan(0.2), "volume", "cpu")
    usual, told, untold = (
        subject.cases(v, "3D")[0].cine.images[0] for v in (Slicing(), Slicing((), 10), Slicing((), 10, False))
    )
    assert told.grid.origin - usual.grid.origin == pytest.approx([10, 0, 0])
    assert untold.equals(replace(told, grid=usual.grid))
    assert not untold.equals(usual)


def test_a_study_of_views_compares_each_with_the_first(monkeypatch):
    study = studies.study_named("shift")
    monkeypatch.setitem(
        studies._STUDIES, "shift", replace(study, views={n: study.views[n] for n in ("0 mm", "-10 mm")})
    )
    found = evaluate(Phantoms(1), ["default"], "shift", protocol=NOW, reading=replace(BRIEF, duration_s=8))
    tracked, still = errors(found, "default"), errors(found, "no-motion")
    assert still["0 mm"] == still["-10 mm"]
    assert tracked["0 mm"] < tracked["-10 mm"] < still["0 mm"]
    assert [one.key.condition for one in found.comparisons if one.against == "0 mm"] == ["-10 mm"]
    assert "Shift of the plane" in page(found)


@pytest.mark.parametrize(("name", "duration_s", "evidence"), [("depth", 8, "pair"), ("drift", 2, "volume")])
def test_a_study_of_parts_scores_every_frame_once(name, duration_s, evidence):
    protocol, reading = replace(NOW, warm_up_s=0), Reading(model_from=evidence, duration_s=duration_s)
    found = evaluate(Phantoms(1), ["extrapolation"], name, protocol=protocol, reading=reading)
    parts = [own[1] for key, own in found.scores.items() if key.method == "no-motion"]
    assert len(parts) >= 4
    assert sum(part.breakdown["landmarks", "tumour"]["count"] for part in parts) == 5 * duration_s
    if name == "depth":
        still = list(errors(found, "no-motion").values())
        assert still == sorted(still)


def test_each_real_inhale_is_found_from_a_slice_and_never_modelled_by_itself(data):
    folder = find_subjects([data / "liver-mri"])[0]
    found = evaluate([folder], ["default"], "planes", protocol=replace(NOW, targets=["liver"]), reading=BRIEF)
    exhale, *inhales = (read_landmarks(folder / f"{name}.mrk.json") for name in ("exhale", "inhale1", "inhale2"))
    liver = np.char.startswith(exhale.labels, "liver")
    moved = np.mean([np.linalg.norm(inhale.points - exhale.points, axis=1)[liver] for inhale in inhales])
    assert errors(found, "no-motion") == pytest.approx(dict.fromkeys(("sagittal", "coronal", "both"), moved))
    assert max(errors(found, "default").values()) < moved / 3
    assert all(row.gap and not row.subjects for row in found.summary if row.method == "hold")

    subject = open_subject(folder)
    seen = [case.planning._others["pair"]().images[0] for case in subject.cases(Slicing(), "3D")]
    assert seen == [breath.volume for breath in subject._breaths[::-1]]


def test_real_cines_are_subjects_as_they_are(data):
    paths = find_subjects([data / "liver-cine"])
    assert [path.name for path in paths] == ["deep.seq.nrrd", "irregular.seq.nrrd", "noisy.seq.nrrd", "varying-depth"]
    found = evaluate(paths[1:2], ["default"], protocol=NOW, reading=Reading(duration_s=10))
    assert errors(found, "default")[""] < 1 < errors(found, "no-motion")[""]
