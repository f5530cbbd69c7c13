import json
import shutil
import subprocess
import sys
from datetime import datetime

import numpy as np
import pytest
import SimpleITK as sitk

from motionmodel.imaging import Grid, Series, Volume
from motionmodel.io.dicom.writing import new_study, slices_of, write_slices
from motionmodel.io.images import read_series, write_series, write_volume
from motionmodel.workflows.reconstructing import read_exhales
from motionmodel.workflows.simulated_slices import write_acquisition
from Testing.io import dicom_files
from Testing.reconstruction.scans import even_breaths, slid


def table(path):
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")


@pytest.fixture(scope="module")
def scan():
    return slid(even_breaths(3, 36))


@pytest.fixture
def slices(scan, tmp_path):
    write_series(tmp_path / "slices", scan.series)
    return tmp_path / "slices"


def test_simulated_slices_are_sorted_fitted_and_tracked_to_the_truth(cli, tmp_path):
    study, image, model = tmp_path / "study", tmp_path / "4d.seq.nrrd", tmp_path / "model"
    imaging = ("--pixel", 5, "--thickness", 7, "--rate", 4, "--duration", 5, "--voxel", 8, "--phases", 0)
    cli("simulate", "--out", study, "--seed", 2, "--positions", 14, "--frames", 24, "--interleaved", *imaging)
    cli("reconstruct", study / "slices", "--out", image, "--bins", 4, "--order", tmp_path / "order.csv")
    truth = {(row["position"], row["frame"]): row["s"] for row in table(study / "slices-truth.csv")}
    heights = np.reshape([truth[row["position"], row["frame"]] for row in table(tmp_path / "order.csv")], (4, 14))
    assert np.abs(heights - np.median(heights, axis=1, keepdims=True)).mean() < 0.8

    cli("fit", image, "--out", model)
    drawn = ("--roi", study / "tumour.seg.nrrd", "--drawn-on", study / "exhale.nrrd")
    cli("track", study / "cine.seq.nrrd", "--model", model, *drawn, "--out", tmp_path / "result")
    tracked, true = table(tmp_path / "result" / "landmarks.csv"), table(study / "truth.csv")
    true = true[true["label"] == tracked["label"][0]]
    assert np.ptp(true["s"]) > 10
    assert np.linalg.norm([tracked[axis] - true[axis] for axis in "lps"], axis=0).mean() < 2.0


@pytest.mark.parametrize("layout", ["dicom", "dicom-per-position", "nrrd"])
def test_every_layout_gives_the_frames_that_the_order_names(cli, scan, tmp_path, layout):
    # The stack is filmed from its middle, so that positions are not numbered in their order through the patient.
    images = [Volume(np.rint(500 * image.data), image.grid) for image in np.roll(scan.series.images, 36)]
    write_acquisition(tmp_path / "in", Series(images, scan.series.times_s), layout)
    cli("reconstruct", tmp_path / "in", "--out", tmp_path / "4d.seq.nrrd", "--order", tmp_path / "order.csv")
    order, image = table(tmp_path / "order.csv"), read_series(tmp_path / "4d.seq.nrrd")
    assert order.dtype.names == ("volume", "position", "frame", "synthetic")
    assert order[["volume", "position"]].tolist() == [(volume, n) for volume in range(10) for n in range(3)]
    assert image.phases_percent.tolist() == list(range(0, 100, 10))
    assert sitk.ReadImage(str(tmp_path / "4d.seq.nrrd")).GetNumberOfComponentsPerPixel() == 10
    for volume, position, frame, _ in order[order["synthetic"] == 0]:
        acquired = images[36 * position + frame]
        assert image.images[volume].sample(acquired.grid.points()) == pytest.approx(acquired.data, abs=0.1)


@pytest.mark.parametrize("series_of", [lambda place: place + 1, lambda place: 9 if place == 1 else 1])
def test_a_navigator_is_found_in_a_series_of_its_own(cli, tmp_path, series_of):
    places = np.ravel([(1, place) for place in (0, 2, 3) for _ in range(18)])
    depths = even_breaths(1, len(places))[0]
    frames = slid([depths] * 4).series.images
    for index, place in enumerate(places.tolist()):
        pixels = (500 * frames[place * len(places) + index].data[0] + 50).astype(np.uint16)
        tags = {"ImageOrientationPatient": dicom_files.SAGITTAL, "PixelSpacing": (3, 3), "InstanceNumber": index}
        tags |= {"AcquisitionTime": dicom_files.clock(index / 4), "SeriesDescription": "nav" if place == 1 else "data"}
        dicom_files.image(tmp_path / "in" / f"{index}.dcm", pixels, (-4 * place, 0, 0), series_of(place), **tags)
    printed = cli("reconstruct", tmp_path / "in", "--method", "navigator", "--out", tmp_path / "4d.seq.nrrd")
    assert "Position 0 is a navigator" in printed
    assert "from 4 positions" in printed


def test_a_repeated_scan_in_the_folder_is_asked_about(cli, scan, tmp_path):
    study, start = new_study("P", datetime(2020, 1, 1)), datetime(2020, 1, 1)
    for number in (1, 2):
        times = [start.replace(minute=10 * number, second=n // 4, microsecond=n % 4 * 250_000) for n in range(108)]
        write_slices(tmp_path / "in", scan.series.images, study, "MR", number, "scan", acquired=times)
    assert "--series" in cli("reconstruct", tmp_path / "in", "--out", tmp_path / "4d.seq.nrrd", status=2)


def test_the_signal_can_be_edited_and_given_back(cli, slices, tmp_path):
    outputs = ("--out", tmp_path / "4d.seq.nrrd", "--quality", tmp_path / "quality.json", "--method", "Phase")
    cli("reconstruct", slices, *outputs, "--signal", tmp_path / "signal.csv")
    signal = table(tmp_path / "signal.csv")
    assert signal["depth_mm"] - signal["depth_mm"][0] == pytest.approx(even_breaths(3, 36).ravel(), abs=1.0)
    assert read_exhales(tmp_path / "signal.csv")[1] == [10, 25]
    assert len(json.loads((tmp_path / "quality.json").read_text())["factors"]) == 10
    (tmp_path / "mine.csv").write_text("My marks\nFrame;Position\n12;1\n\n27;1\n")
    cli("reconstruct", slices, *outputs, "--exhales", tmp_path / "mine.csv", "--signal", tmp_path / "again.csv")
    assert read_exhales(tmp_path / "again.csv") == read_exhales(tmp_path / "signal.csv") | {1: [12, 27]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--method", "best"), "Choose from joint, graph"),
        (("--method", "navigator"), "has no navigator"),
        (("--bins", 1), "cannot have 1 bins"),
        (("--by", "continuous", "--bins", 5), "has no bins. Leave --bins out"),
        (("--signal", "out/order.csv"), "named for two outputs"),
        (("--signal", "slices/position000.seq.nrrd"), "would overwrite the input"),
        (("--exhales", "marks.csv"), "line 3: a value is not a whole number"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(cli, slices, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "marks.csv").write_text("position,frame\n0,3\n1,2.5\n")
    assert cause in cli(
        "reconstruct", slices, "--out", "out/4d.seq.nrrd", "--order", "out/order.csv", *options, status=2
    )
    assert not (tmp_path / "out").exists()


def test_a_volume_is_not_taken_for_slices(cli, tmp_path):
    write_volume(tmp_path / "ct.nrrd", Volume(np.ones((20, 20, 20), np.int16), Grid.build((20, 20, 20))))
    assert "it is one volume" in cli("reconstruct", tmp_path / "ct.nrrd", "--out", tmp_path / "a.seq.nrrd", status=2)


def test_sorting_needs_no_torch():
    check = "import sys, motionmodel.workflows.reconstructing; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize("modality", ["MR", "CT"])
def test_written_dicom_is_read_by_itk_and_passes_the_validator(tmp_path, modality):
    grid = Grid.build((7, 5, 3), (1.1, 1.3, 4.0), (10.0, -20.0, 1 / 3), [[0, 0, -1], [1, 0, 0], [0, -1, 0]])
    volume = Volume(np.random.default_rng(0).normal(0, 300, grid.shape), grid)
    write_slices(tmp_path, slices_of(volume), new_study("P", datetime(2020, 1, 1)), modality, 1, "Test")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)), sitk.sitkFloat32)
    assert Grid.build(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection()).matches(grid)
    assert sitk.GetArrayFromImage(image) == pytest.approx(volume.data, abs=0.05)
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")
    report = subprocess.run(["dciodvfy", next(tmp_path.iterdir())], capture_output=True, text=True, check=False)
    assert f"{modality}Image" in report.stderr
    assert "Error" not in report.stderr
