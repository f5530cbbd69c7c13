import csv
import hashlib
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pydicom
import pytest

from motionmodel.imaging import Grid, Landmarks, Series, Source, Volume
from motionmodel.io.annotations import read_rois, write_rois
from motionmodel.io.dicom.rt_dose import read_dose
from motionmodel.io.dicom.rt_series import find_volumes, referenced_volume
from motionmodel.io.dicom.rt_writing import write_structures
from motionmodel.io.images import read_series, write_series
from motionmodel.io.models import write_model
from motionmodel.io.results import read_result, write_result
from motionmodel.phantom import INHALE, cycle
from Testing.clinical import cases
from Testing.clinical.cases import PHASES, ball, box_dose, patient, write_dose, write_plan

NAME = "Quillfeather"
ODD_LABELS = ("<script>", "=1+1", "$\\frac$")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f" {data}"


def table(path):
    with path.open(encoding="utf-8") as file:
        return {row[0]: row[1:] for row in csv.reader(file)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A 4D-CT and its model, with an RTSTRUCT drawn at inhale, a dose and a plan. Every path holds a name."""
    home = tmp_path_factory.mktemp("report") / NAME
    box = Grid.centred((24, 24, 30), 4.0, patient().tumour.centroid)
    volumes = [image.resampled(box) for image in cases.images().images]
    scale = 1000 / volumes[0].data.max()
    cases.write_phases(home / "ct", Series([Volume((v.data * scale).astype(np.int16), box) for v in volumes]), NAME)
    images = read_series(home / "ct").images
    write_model(home / "model", replace(cases.model(), reference=images[PHASES // 2], reference_chosen=False))
    (inhale,) = find_volumes(home / "ct", images[:1])
    centre = patient().move(patient().tumour.centroid, INHALE)
    regions = [(ball(9, centre), "GTV"), (ball(7, centre + np.array((0, 25, 0)), "=Bowel$"), "ORGAN")]
    (home / "rt").mkdir()
    write_structures(home / "rt" / "rs.dcm", regions, inhale, 20)
    write_dose(home / "rt" / "rd.dcm", box_dose(centre, 22.0), PatientID=NAME)
    write_plan(home / "rt" / "rp.dcm")
    return home


def test_a_4d_ct_with_its_rt_objects_gives_the_page_the_files_and_dicom(cli, folder, tmp_path):
    given = ("--phases", folder / "ct", "--roi", folder / "rt" / "rs.dcm", "--dose", folder / "rt" / "rd.dcm")
    outputs = ("--out", tmp_path / "all" / "report.html", "--export", tmp_path / "all", "--dicom", folder / "ct")
    said = cli(
        "report", folder / "model", *given, *outputs, "--systematic", "1,2,3", "--random", 0, "--exclude-phase", 1
    )
    out = tmp_path / "all"
    page = Page(out / "report.html")
    assert NAME not in said + page.text + "".join(file.read_text() for file in out.glob("*.csv"))
    assert not re.search(r"\d+(\.\d+){5}", page.text)
    assert len(page.sources) == 6
    assert all(source.startswith("data:image/png") for source in page.sources)
    assert page.text.count("not a medical device") == 1
    assert "5 fraction(s)" in page.text

    assert table(out / "options.csv")["ITV 4D"][:4] == ["100.0", "2.5", "5.0", "7.5"]
    assert "Tracking" not in table(out / "options.csv")
    assert table(out / "phases.csv")["1 (16%)"][0] == "excluded"
    assert "'=Bowel$" in table(out / "dose.csv")
    files, structures = (
        {r.name: r for r in read_rois(out / p)} for p in ("structures.seg.nrrd", "dicom/structures.dcm")
    )
    assert list(files) == list(structures) == ["GTV", "ITV 4D", "PTV ITV 4D", "PTV Mid-position", "PTV Gating"]
    np.testing.assert_allclose(structures["GTV"].centroid, patient().tumour.centroid, atol=1)
    assert sorted(path.stem[-1] for path in out.glob("dicom/registration*")) == ["0", "2", "4", "5"]
    offsets = pydicom.dcmread(out / "dicom" / "registration-phase0.dcm").DeformableRegistrationSequence[1]
    assert np.frombuffer(offsets.DeformableRegistrationGridSequence[0].VectorGridData, "<f4")[2::3].min() < -10
    middle = {roi.name: roi for roi in read_rois(out / "dicom" / "structures-mid-position.dcm")}
    assert list(middle) == ["GTV mid-position", "=Bowel$ mid-position", "PTV Mid-position"]
    path = [patient().move(patient().tumour.centroid, breath) for breath in cycle(PHASES)]
    mean = np.average(path, 0, (3, 0, 3, 2, 2, 2))
    np.testing.assert_allclose(middle["GTV mid-position"].centroid, mean, atol=1)
    np.testing.assert_allclose(
        referenced_volume(out / "dicom" / "structures-mid-position.dcm").data,
        read_series(out / "mid-position.nrrd")[0].data,
    )
    np.testing.assert_allclose(read_rois(out / "dicom" / "structures-phase0.dcm")[0].centroid, path[0], atol=1)
    planned, edge = read_dose(folder / "rt" / "rd.dcm").dose, patient().tumour.centroid + np.array((0, 0, 6))
    passed = [patient().move(edge, breath) for breath in cycle(PHASES)]
    for name, place in (("", edge), ("-mid-position", np.average(passed, 0, (3, 0, 3, 2, 2, 2)))):
        estimate = read_dose(out / "dicom" / f"dose-estimate{name}.dcm", folder / "rt" / "rp.dcm").dose
        assert estimate.sample(place) == pytest.approx(
            np.average(planned.sample(passed), 0, (3, 0, 3, 2, 2, 2)), abs=1.5
        )
    assert hashlib.sha256((folder / "rt" / "rd.dcm").read_bytes()).hexdigest() in page.text
    assert page.text.index("Usual motion") < page.text.index("Warnings") < page.text.index("Signatures")
    assert not re.search(r"20\d\d-?\d\d-?\d\d\b|How to treat", page.text)
    assert read_series(out / "dicom" / "mip").images[0].equals(read_series(out / "mip.nrrd").images[0])


def test_track_carries_an_rtstruct_from_the_phase_that_it_refers_to(cli, folder, tmp_path):
    frames = [replace(image, source=Source()) for image in cases.cine()[0].images[:2]]
    write_series(tmp_path / "cine.seq.nrrd", Series(frames, np.array([0, 0.25])))
    model = ("--model", folder / "model")
    cli("track", tmp_path / "cine.seq.nrrd", *model, "--roi", folder / "rt" / "rs.dcm", "--out", tmp_path / "out")
    np.testing.assert_allclose(read_result(tmp_path / "out").rois[0].centroid, patient().tumour.centroid, atol=1.5)


def test_odd_names_stay_text_and_a_patient_is_named_only_when_asked(cli, tmp_path):
    marks = Landmarks(ODD_LABELS, patient().tumour.centroid + np.eye(3))
    write_result(tmp_path / "result", replace(cases.tracked(), landmarks=marks, rois=()))
    outputs = ("--out", tmp_path / "report.html", "--export", tmp_path / "files")
    said = cli("report", tmp_path / "result", *outputs, "--patient", "<i>A. Name")
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "i"}
    assert all(text in page.text for text in (*ODD_LABELS, "<i>A. Name", "not PTV margins"))
    assert list(table(tmp_path / "files" / "motion.csv"))[1:3] == ["<script>", "'=1+1"]
    assert "no PTV" in said
    assert "Motion's part" not in page.text
    assert "Motion's part S–I (mm)" in table(tmp_path / "files" / "options.csv")["Option"]


def test_uids_and_dates_are_printed_on_request(cli, folder, tmp_path):
    given = ("--roi", folder / "rt" / "rs.dcm", "--drawn-on-phase", 0, "--organ", "=Bowel$", "--identify")
    cli("report", folder / "model", *given, "--out", tmp_path / "report.html")
    text, header = Page(tmp_path / "report.html").text, pydicom.dcmread(folder / "rt" / "rs.dcm")
    assert all(fact in text for fact in (header.SOPInstanceUID, header.StudyInstanceUID, "20200102"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "--drawn-on-phase"),
        (("--drawn-on-phase", 3, "--target", "Liver"), "Choose from: GTV"),
        (("--drawn-on-phase", 3, "--systematic", 2), "the other, even if it is 0, with --random"),
        (("--drawn-on-phase", 3, "--systematic", 2, "--random", 1), "--fractions"),
        (("--systematic", "1,5", "--random", 1), "--systematic cannot be 1,5"),
        (("--window", "70-30"), "the lower one first"),
        (("--isodose", 0.95), "isodose cannot be"),
        (("--drawn-on-phase", 3, "--dose", "other.dcm"), "--photons"),
        (("--drawn-on-phase", 3, "--dose", "other.dcm", "--photons"), "another patient"),
    ],
)
def test_bad_input_names_its_remedy_and_leaves_nothing(cli, folder, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    write_rois("gtv.seg.nrrd", [ball(6, patient().tumour.centroid)])
    write_dose(tmp_path / "other.dcm", box_dose((0, 0, 0), 5.0, reach_mm=4), PatientID="Other")
    outputs = ("--out", "new/report.html", "--export", "new/files")
    assert cause in cli("report", folder / "model", "--roi", "gtv.seg.nrrd", *outputs, *options, status=2)
    assert not (tmp_path / "new").exists()
