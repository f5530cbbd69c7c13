import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk

from motionmodel.imaging import Grid, Landmarks, Roi, Series, Volume
from motionmodel.imaging.shapes import carried
from motionmodel.io import streamed_series
from motionmodel.io.annotations import is_label_map, read_landmarks, read_rois, write_landmarks, write_rois
from motionmodel.io.images import read_volume, write_series, write_volume
from motionmodel.io.models import read_model, write_model
from motionmodel.io.results import read_result
from motionmodel.io.transforms import write_setup
from motionmodel.phantom import Breath, Phantom, cycle
from motionmodel.workflows import FitRequest, fit
from Testing.tracking.scenarios import truth
from Testing.tracking.studies import BREATHS, TIMES, cine, model, phantom

FRAMES = 10
DEEPEST = int(np.argmax([breath.depth for breath in BREATHS[:FRAMES]]))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A cine, a 4D image and the model that `fit` makes of it, and annotations at exhale and at inhale."""
    folder, patient = tmp_path_factory.mktemp("study"), phantom()
    phases = patient.phases(4, patient.grid.with_spacing(4.5))
    write_series(folder / "4d.seq.nrrd", phases)
    write_volume(folder / "inhale.nrrd", phases.images[0])
    write_series(folder / "cine.seq.nrrd", Series(cine().images[:FRAMES], TIMES[:FRAMES]))
    write_landmarks(folder / "exhale.mrk.json", patient.landmarks)
    write_rois(folder / "exhale.seg.nrrd", [patient.tumour])
    inhale = cycle(4)[0]
    write_rois(
        folder / "inhale.seg.nrrd",
        [carried(patient.tumour, lambda p: patient.move(p, inhale), lambda p: patient.unmove(p, inhale))],
    )
    write_model(folder / "true", model())
    fit(FitRequest((folder / "4d.seq.nrrd",), folder / "model"))
    return folder


def rows_of(folder):
    with (folder / "landmarks.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def positions(rows, label):
    return np.array([[float(r[axis]) for axis in "lps"] for r in rows if (r["label"], r["horizon_ms"]) == (label, "0")])


def tumour_error(folder, patient=None):
    true = truth(patient or phantom(), BREATHS[:FRAMES], phantom().tumour.centroid[None])[:, 0]
    return np.linalg.norm(positions(rows_of(folder), phantom().tumour.name) - true, axis=1).max()


def test_fit_finds_end_exhale_and_track_writes_the_documented_rows(study, cli, tmp_path):
    assert read_model(study / "model").reference_phase == 2
    given = ["--landmarks", study / "exhale.mrk.json", "--roi", study / "exhale.seg.nrrd", "--drawn-on-phase", 2]
    cli("track", study / "cine.seq.nrrd", "--model", study / "model", *given, "--horizon", 400, "--out", tmp_path)
    rows = rows_of(tmp_path)
    assert list(rows[0]) == ["frame", "time_s", "horizon_ms", "label", "l", "p", "s", "radius95_mm", "ok", "status"]
    assert len(rows) == FRAMES * 2 * (len(phantom().landmarks) + 1)
    assert {(row["horizon_ms"], row["ok"]) for row in rows} == {("0", "1"), ("400", "1")}
    assert tumour_error(tmp_path) < 2
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["frames"], set(summary["ms_per_frame"])) == (FRAMES, {"median", "p99"})
    reopened = read_result(tmp_path).trajectories()
    np.testing.assert_allclose(reopened.positions[:, 0], positions(rows, reopened.labels[0]), atol=2e-3)
    assert str(study).encode() not in b"".join(file.read_bytes() for file in (*tmp_path.iterdir(), study / "model"))


@pytest.mark.parametrize("where", [("--drawn-on", "inhale.nrrd"), ("--drawn-on-phase", "0")])
def test_a_contour_drawn_at_inhale_ends_up_in_the_right_place(study, cli, tmp_path, monkeypatch, where):
    monkeypatch.chdir(study)
    cli("track", "cine.seq.nrrd", "--model", "model", "--roi", "inhale.seg.nrrd", *where, "--out", tmp_path)
    assert (
        tumour_error(tmp_path)
        < 2
        < 8
        < np.linalg.norm(read_rois("inhale.seg.nrrd")[0].centroid - phantom().tumour.centroid)
    )


@pytest.mark.parametrize("patient", [(), ("--model", "true")])
def test_a_landmark_drawn_on_a_later_frame_passes_through_that_place(study, cli, tmp_path, monkeypatch, patient):
    monkeypatch.chdir(study)
    place = phantom().move(phantom().tumour.centroid, BREATHS[DEEPEST])
    write_landmarks(tmp_path / "mark.mrk.json", Landmarks(("mark",), place[None]))
    cli(
        "track",
        "cine.seq.nrrd",
        *patient,
        "--landmarks",
        tmp_path / "mark.mrk.json",
        "--drawn-on-frame",
        DEEPEST,
        "--out",
        tmp_path / "out",
    )
    path = positions(rows_of(tmp_path / "out"), "mark")
    np.testing.assert_allclose(path[DEEPEST], place, atol=0.3)
    np.testing.assert_allclose(path[0, 1:], phantom().tumour.centroid[1:], atol=1.5)


@pytest.mark.parametrize("name", ["today.nrrd", "setup.tfm"])
def test_setup_places_the_model_and_is_reported_apart(study, cli, tmp_path, name):
    today = phantom().with_setup((6, 8, 0), (0, 0, 3))
    write_volume(tmp_path / "today.nrrd", today.volume(Breath(0.8), today.grid.with_spacing(4.0)))
    write_setup(tmp_path / "setup.tfm", today.setup)
    write_series(tmp_path / "cine.seq.nrrd", today.cine(TIMES[:FRAMES], BREATHS[:FRAMES], cine().grids))
    given = ["--model", study / "true", "--roi", study / "exhale.seg.nrrd", "--setup", tmp_path / name]
    cli("track", tmp_path / "cine.seq.nrrd", *given, "--out", tmp_path / "out")
    assert tumour_error(tmp_path / "out", today) < 1.5
    result = read_result(tmp_path / "out")
    np.testing.assert_allclose(
        result.states.setups[-1, :3] @ (*phantom().tumour.centroid, 1) - phantom().tumour.centroid, (6, 8, 0), atol=1
    )
    np.testing.assert_allclose(result.depths(), [breath.depth for breath in BREATHS[:FRAMES]], atol=0.12)


def test_exported_volume_fields_and_mask_agree_with_the_truth(study, cli, tmp_path):
    given = ["--model", study / "true", "--roi", study / "exhale.seg.nrrd"]
    cli("track", study / "cine.seq.nrrd", *given, "--out", tmp_path / "result")
    cli("export", tmp_path / "result", "--out", tmp_path / "out")
    inhaled = max(
        int(file.name[5:10]) for file in (tmp_path / "out").glob("frame*") if BREATHS[int(file.name[5:10])].depth > 0.5
    )
    stem, breath = tmp_path / "out" / f"frame{inhaled:05}", BREATHS[inhaled]
    assert breath.depth == pytest.approx(BREATHS[DEEPEST].depth, abs=0.05)
    centre = phantom().tumour.centroid
    moved = phantom().move(centre, breath)
    for name, start, end in (("from-reference", centre, moved), ("to-reference", moved, centre)):
        transform = sitk.DisplacementFieldTransform(sitk.ReadImage(f"{stem}-{name}.nrrd", sitk.sitkVectorFloat64))
        np.testing.assert_allclose(transform.TransformPoint(start.tolist()), end, atol=1)
    np.testing.assert_allclose(read_rois(f"{stem}-masks.seg.nrrd")[0].centroid, moved, atol=1)
    true, predicted = phantom().volume(breath).data, read_volume(f"{stem}-synthetic.nrrd").data
    assert np.abs(predicted - true).mean() < 0.5 * np.abs(model().reference.data - true).mean()
    assert 0.3 < read_volume(f"{stem}-radius95.nrrd").sample(moved) < 5

    said = cli("export", tmp_path / "result", "--what", "trackrad,slicertrack", "--out", tmp_path / "other")
    assert said.startswith(f"Exported {FRAMES} frame(s). Motion")
    shifts = np.loadtxt(tmp_path / "other/Transforms.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(shifts[inhaled], moved - centre, atol=1)
    labels = read_volume(next((tmp_path / "other").rglob("*.mha"))).data[..., inhaled]
    np.testing.assert_allclose(Roi("", Volume(labels[None], cine().grids[0])).centroid[1:], moved[1:], atol=1.5)
    assert "0 to 9" in cli("export", tmp_path / "result", "--frames", "3-12", "--out", tmp_path / "no", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("track cine.seq.nrrd --model model --roi inhale.seg.nrrd", "--drawn-on"),
        ("track cine.seq.nrrd --model model --roi inhale.seg.nrrd --drawn-on 4d.seq.nrrd", "--drawn-on-frame"),
        ("track cine.seq.nrrd --model inhale.nrrd", "inhale.nrrd is an image, not a model"),
        ("track cine.seq.nrrd --landmarks exhale.seg.nrrd", "not a file of landmarks"),
        ("track cine.seq.nrrd --roi exhale.mrk.json", "give it as the landmarks"),
        ("track cine.seq.nrrd --horizon 0.4", "give 400"),
        ("track cine.seq.nrrd --interval 250", "Give 0.25"),
        ("forecast cine.seq.nrrd --horizon 400", "forecast a cine with `track`"),
        ("track cine.seq.nrrd --horizon 1500", "0 to 1000"),
        ("track cine.seq.nrrd --setup inhale.nrrd", "--model"),
        ("track inhale.nrrd", "not a cine"),
        ("track missing.nrrd", "does not exist"),
        ("fit cine.seq.nrrd", "needs volumes"),
        ("fit 4d.seq.nrrd --reference 4", "0 to 3"),
        ("fit inhale.nrrd inhale.nrrd", "less than 1 mm"),
        ("export model", "not a tracked result"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(study, cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(study)
    assert message in cli(*arguments.split(), "--out", tmp_path / "out", status=2)
    assert not list(tmp_path.iterdir())


def test_a_blank_volume_is_refused(cli, tmp_path):
    write_volume(tmp_path / "blank.nrrd", Volume(np.zeros((9, 9, 9), np.int16), Grid.build((9, 9, 9))))
    assert "blank" in cli("fit", tmp_path / "blank.nrrd", "--out", tmp_path / "model", status=2)


def test_a_label_map_is_no_volume_to_fit_but_a_scan_of_few_greys_is(data, cli, tmp_path):
    scan, out = read_volume(data / "static/abdomen-ct.nii.gz"), ("--out", tmp_path / "model")
    write_volume(tmp_path / "mask.nrrd", Volume(255 * (scan.data > 0).astype(np.uint8), scan.grid))
    for labels in (data / "static/abdomen-t2-1-labels.nii.gz", tmp_path / "mask.nrrd"):
        assert "is a label map" in cli("fit", labels, *out, status=2)
    shares = (scan.data - scan.data.min()) / np.ptp(scan.data)
    assert not any(is_label_map(np.rint(shares * (2**bits - 1))) for bits in (2, 3, 4, 6, 8))
    assert not is_label_map(Phantom(0, spacing_mm=12).phases(2).images[0].data)


def test_a_long_cine_is_tracked_as_it_is_read_with_the_same_result(study, cli, tmp_path, monkeypatch):
    given = ["--landmarks", study / "exhale.mrk.json", "--drawn-on-frame", 7, "--model", study / "true"]
    cli("track", study / "cine.seq.nrrd", *given, "--out", tmp_path / "whole")
    monkeypatch.setattr(streamed_series, "KEPT_PIXELS", 3 * cine().images[0].data.size)
    cli("track", study / "cine.seq.nrrd", *given, "--out", tmp_path / "streamed")
    assert rows_of(tmp_path / "streamed") == rows_of(tmp_path / "whole")


def test_any_label_stays_one_cell_of_text(study, cli, tmp_path):
    labels = ('a, "b"', "{0} 5%", "=1+1")
    write_landmarks(tmp_path / "odd.mrk.json", Landmarks(labels, phantom().tumour.centroid + np.eye(3)))
    cli("track", study / "cine.seq.nrrd", "--landmarks", tmp_path / "odd.mrk.json", "--out", tmp_path / "out")
    assert [row["label"] for row in rows_of(tmp_path / "out")] == [*labels[:2], "'=1+1"] * FRAMES


def test_a_landmark_outside_the_images_is_refused_with_the_name_of_its_file(study, cli, tmp_path):
    write_landmarks(tmp_path / "far.csv", Landmarks(("vein",), np.full((1, 3), 900.0)))
    given = ["--roi", study / "exhale.seg.nrrd", "--landmarks", tmp_path / "far.csv", "--out", tmp_path / "out"]
    assert "far.csv: 'vein' lies outside" in cli("track", study / "cine.seq.nrrd", *given, status=2)


def test_volumes_of_two_people_and_an_image_as_a_region_are_refused(data, cli, tmp_path):
    one, other, out = data / "liver-mri/subject18", data / "liver-mri/subject23", ("--out", tmp_path / "out")
    assert "does not look like" in cli("fit", one / "exhale.nrrd", other / "inhale1.nrrd", *out, status=2)
    assert "grey image" in cli("track", one / "exhale-coronal.nrrd", "--roi", one / "exhale.nrrd", *out, status=2)


def test_export_says_when_a_frame_is_untrusted_and_a_result_is_no_trace(cli, tmp_path):
    first, second = cine().images[:2]
    write_series(tmp_path / "c.seq.nrrd", Series([first, second, Volume(first.data * 0, first.grid)], TIMES[:3]))
    write_landmarks(tmp_path / "one.csv", Landmarks(("mark",), phantom().tumour.centroid[None]))
    cli("track", tmp_path / "c.seq.nrrd", "--landmarks", tmp_path / "one.csv", "--out", tmp_path / "result")
    assert "1 of them cannot be trusted" in cli(
        "export", tmp_path / "result", "--frames", "1-2", "--out", tmp_path / "e"
    )
    ahead = ("--horizon", 400, "--out", tmp_path / "ahead.csv")
    assert "is a result already" in cli("forecast", tmp_path / "result/landmarks.csv", *ahead, status=2)


@pytest.mark.parametrize(("given", "plane"), [((), "unknown"), (("--plane", "axial"), "axial")])
def test_ultrasound_is_called_axial_only_if_the_user_says_so(data, cli, tmp_path, given, plane):
    said = cli("track", data / "formats/pydicom/examples_ybr_color.dcm", "--spacing", 0.5, *given, "--out", tmp_path)
    assert ("no patient orientation" in said) == (not given)
    assert json.loads((tmp_path / "summary.json").read_text())["planes"] == [plane]
    assert read_result(tmp_path).model.reference.is_oriented == bool(given)


def test_a_real_inhale_is_found_from_one_slice(data, cli, tmp_path):
    subject = data / "liver-mri/subject23"
    cli("fit", subject / "exhale.nrrd", subject / "inhale2.nrrd", "--out", tmp_path / "model")
    given = ["--model", tmp_path / "model", "--landmarks", subject / "exhale.mrk.json"]
    cli("track", subject / "inhale1-coronal.nrrd", *given, "--out", tmp_path / "out")
    true, rows = read_landmarks(subject / "inhale1.mrk.json"), rows_of(tmp_path / "out")
    found = np.concatenate([positions(rows, label) for label in true.labels])
    assert np.linalg.norm(found - true.points, axis=1).mean() < 2
