"""`evaluate` on folders of small cines whose motion is a known shift."""

import csv
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage, stats

from motionmodel.errors import InputError
from motionmodel.evaluation import method_configs
from motionmodel.evaluation.jobs import evaluate
from motionmodel.evaluation.method_configs import Training
from motionmodel.evaluation.results import Key
from motionmodel.evaluation.running import ScoringProtocol
from motionmodel.evaluation.summary import read_summary
from motionmodel.evaluation.truth_tables import read_truth
from motionmodel.evaluation.vessels import vessel_paths
from motionmodel.imaging import Grid, Series, Source, Volume
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.io.images import read_series, write_series
from motionmodel.io.tables import write_table
from motionmodel.methods.table import METHODS

PLANE = Grid.centred((44, 44, 1), (2, 2, 6), 0.0, np.array(PLANE_AXES["sagittal"], float).T)
TIMES = 0.2 * np.arange(50)
QUICK = ScoringProtocol(samples=0)


def descent(seed, times=TIMES):
    return (5 + seed) * np.sin(np.pi * times / 3.3) ** 2


def cine_of(seed):
    rng = np.random.default_rng(seed)
    tissue = 1 + 4 * ndimage.gaussian_filter(rng.normal(size=(64, 44)), 1.5)
    frames = [ndimage.shift(tissue, (mm / 2, 0))[None, 10:54] + rng.normal(0, 0.03, (44, 44)) for mm in descent(seed)]
    return Series([Volume(frame.astype(np.float32), PLANE) for frame in frames], TIMES)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(6):
        write_series(folder / f"Jane Roe {seed}" / "Cine.seq.nrrd", cine_of(seed))
        rows = ((frame, "<b>vein", 0, 0, -mm) for frame, mm in enumerate(descent(seed)))
        write_table(folder / f"Jane Roe {seed}" / "truth.csv", ("frame", "label", "l", "p", "s"), rows)
    return folder


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_tables_and_the_page_hold_the_known_figures_and_no_names(cohort, cli, tmp_path):
    printed = cli("evaluate", cohort, "--method", "default", "--method", "rigid", "--samples", 2, "--out", tmp_path)
    rows = {(row.method, row.horizon_ms): row for row in read_summary(tmp_path)}
    late = TIMES[25:]
    still = [descent(seed, late) for seed in range(6)]
    held = [np.abs(descent(seed, late) - descent(seed, late - 0.4)).mean() for seed in range(6)]
    assert rows["no-motion", 400].figures["error_mm"] == pytest.approx(np.mean(still), rel=1e-3)
    assert rows["no-motion", 400].figures["error_max_mm"] == pytest.approx(np.max(still), rel=1e-3)
    assert rows["hold", 400].figures["error_s_mm"] == pytest.approx(np.mean(held), rel=1e-3)
    assert "error_l_mm" not in rows["hold", 400].figures
    assert [rows[name, 400].rank for name in ("default", "hold", "no-motion")] == [1, 2, 3]
    assert rows["default", 0].figures["error_mm"] < 0.3
    assert rows["default", 400].figures["ssim"] > rows["hold", 400].figures["ssim"]
    assert (rows["rigid", 0].rank, rows["rigid", 0].subjects) == (None, 0)
    assert "exhale volume" in rows["rigid", 0].gap

    own = [
        row for row in table(tmp_path / "subjects.csv") if (row["method"], row["horizon_ms"]) == ("default", "400.0")
    ]
    (test,) = [row for row in table(tmp_path / "tests.csv") if row["against"] == "hold"]
    assert float(test["p_holm"]) == stats.wilcoxon([float(row["error_mm"]) for row in own], held).pvalue
    errors = table(tmp_path / "errors.csv")
    by_phase = {r["value"]: float(r["error_mm"]) for r in errors if (r["method"], r["subject"]) == ("no-motion", "1")}
    assert by_phase["exhale"] < 1.25 < by_phase["mid-inhale"] < 3.75 < by_phase["inhale"]

    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "p = 0.031" in page
    assert set(re.findall(r'(?:src|href)="(.{10})', page)) == {"data:image"}
    assert "Jane Roe" not in printed + "".join(file.read_text(encoding="utf-8") for file in tmp_path.iterdir())


def fails_on_the_second(request):
    if request.cine.images[0].equals(cine_of(1).images[0]):
        raise FloatingPointError("no answer")
    from motionmodel.methods.cine import default_estimator

    return default_estimator(request)


def test_a_new_method_that_fails_on_one_subject_has_a_gap_and_no_rank(cohort, monkeypatch):
    row = replace(METHODS["default"], factory="Testing.evaluation.test_cines:fails_on_the_second")
    monkeypatch.setitem(METHODS, "new", row)
    found = evaluate(sorted(cohort.iterdir())[:2], ["new"], protocol=QUICK)
    last = found.summary[-1]
    assert (last.method, last.subjects, last.rank) == ("new", 1, None)
    assert last.gap == "Subject 2: It failed (FloatingPointError: no answer)."
    assert all(one.test.p is None for one in found.comparisons)


def test_a_network_is_trained_without_the_subject_that_it_is_scored_on(cohort, monkeypatch):
    paths, seen, train = sorted(cohort.iterdir())[:2], [], method_configs.train
    monkeypatch.setattr(method_configs, "train", lambda *given: (seen.append(set(given[2])), train(*given)))
    found = evaluate(paths, ["classification"], protocol=QUICK, training=Training(steps=2))
    assert seen == [{paths[1]}, {paths[0]}]
    assert found.errors(Key("in-plane", "", 400, "classification")).keys() == {1, 2}, found.gaps
    assert "leaving each out" in found.origins["classification"]
    alone = evaluate(paths[:1], ["classification"], protocol=QUICK, training=Training(steps=2))
    assert "No other patient" in alone.summary[-1].gap


def test_a_patient_whose_cine_is_scored_does_not_teach_the_network_through_another_folder(monkeypatch, tmp_path):
    paths, seen = [tmp_path / f"{name}.seq.nrrd" for name in ("cine", "same patient", "stranger")], []
    for path, patient in zip(paths, "aab", strict=True):
        images = [replace(image, source=Source(patient=patient)) for image in cine_of(3).images]
        write_series(path, Series(images, TIMES))

    def file_subject(path, *_):
        if path == paths[0]:
            raise InputError("It holds nothing to learn from.")
        return SimpleNamespace(patient=read_series(path).source.patient)

    monkeypatch.setattr(method_configs, "file_subject", file_subject)
    monkeypatch.setattr(method_configs, "train", lambda *given: seen.append(set(given[2])))
    evaluate(paths, ["classification"], protocol=QUICK)
    assert seen[0] == {paths[2]}


def test_the_study_of_input_frames_trains_one_network_for_each_count(cohort, monkeypatch):
    counts = []

    def train(method, out, subjects, recipe, *_):
        counts.append((recipe.network["frames"], recipe.start))
        raise InputError(f"{subjects[0]} will not do.")

    monkeypatch.setattr(method_configs, "train", train)
    found = evaluate(sorted(cohort.iterdir())[:2], ["msed-st"], "frames", protocol=QUICK)
    assert counts == 2 * [(count, "") for count in (2, 3, 4, 5)]
    assert found.summary[-1].method == "msed-st, 5 frames"
    assert found.summary[-1].gap == "Subject 1: subject 2 will not do. Subject 2: subject 1 will not do."


def test_features_followed_automatically_lie_on_the_true_paths():
    paths = vessel_paths(cine_of(3))
    residuals = np.linalg.norm(paths - paths[0] + np.outer(descent(3), (0, 0, 1))[:, None], axis=-1)
    assert paths.shape[1] >= 3
    assert np.nanmean(residuals) < 0.15
    assert np.isnan(residuals).mean() < 0.02
    with pytest.raises(InputError, match="No moving feature"):
        vessel_paths(Series(cine_of(0).images[:1] * 20, TIMES[:20]))


def test_a_truth_table_may_be_sparse_and_in_ras(tmp_path):
    (tmp_path / "truth.csv").write_text("My marks\n\nLabel;Frame;R;A;S\nvein;2;1,5;2;3\ndome;0;0;0;7\n")
    paths = read_truth(tmp_path / "truth.csv", 3)
    assert paths["vein"][2].tolist() == [-1.5, -2, 3]
    assert np.isnan(paths["vein"][:2]).all()
    with pytest.raises(InputError, match="line 4: the cine has no frame 2"):
        read_truth(tmp_path / "truth.csv", 2)
    (tmp_path / "truth.csv").write_text("frame,label,l,p,s\n0,vein,1,2,3\n1,Vein,1,2,4\n")
    with pytest.raises(InputError, match="line 3: “Vein” looks like “vein”"):
        read_truth(tmp_path / "truth.csv", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "best"], "no method called"),
        (["--method", "pca+correct"], "cannot be corrected"),
        (["--method", "hold"], "always included"),
        (["--study", "colour"], "no study called"),
        (["--study", "shift", "--method", "pca-2d"], "is in-plane"),
        (["--study", "shift"], "cannot be taken again"),
        (["--horizon", 5000], "cannot be forecast"),
        (["--weights", "file"], "whose they are"),
        (["--weights", "cvae=absent"], "absent"),
        (["--method", "default", "--steps", 5], "nothing is trained"),
        (["--phantoms", 2], "one or the other"),
    ],
)
def test_a_wrong_request_is_refused_and_writes_nothing(cohort, cli, tmp_path, arguments, message):
    assert message in cli("evaluate", cohort, *arguments, "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()
