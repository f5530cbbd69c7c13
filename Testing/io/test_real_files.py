import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from motionmodel.errors import InputError
from motionmodel.imaging.volume import Volume
from motionmodel.io.annotations import read_landmarks, read_rois
from motionmodel.io.exchange import write_trackrad_labels
from motionmodel.io.images import read_series, read_volume, require_geometry
from motionmodel.io.tables import read_trace
from Testing.io.plain_itk import itk_read

BOTH = ["spacing", "orientation"]


@pytest.mark.parametrize(
    ("name", "kind", "frames", "positions", "interval_s", "missing"),
    [
        ("liver-cine/varying-depth", "cine", 498, 1, 1 / 6, []),
        ("liver-cine/noisy.seq.nrrd", "cine", 498, 1, 1 / 6, []),
        ("liver-ultrasound/cine.seq.nrrd", "cine", 220, 1, 1 / 19, []),
        ("liver-mri/subject18/inhale1-coronal.nrrd", "cine", 1, 1, None, []),
        ("thorax-two-planes", "multislice", 200, 2, 1 / 3.18, []),
        ("thorax-4dct", "volumes", 10, 47, None, []),
        ("lung-tumour-4dct/phases.seq.nrrd", "volumes", 10, 107, None, []),
        ("formats/itksnap/img4d_11f.nii.gz", "volumes", 11, 38, None, ["timing"]),
        ("formats/plus/NwirePhantomFreehand.igs.mha", "cine", 97, 1, 0.079, BOTH),
        ("formats/pydicom/emri_small.dcm", "volume", 1, 10, None, BOTH),
        ("formats/pydicom/examples_ybr_color.dcm", "cine", 30, 1, 1 / 30, BOTH),
        ("formats/trackrad_synthetic/Z_001", "cine", 10, 1, 1 / 8, []),
        ("formats/slicertrack_simulated/2D Cine Images", "cine", 71, 2, None, ["timing"]),
    ],
)
def test_info(data, cli, name, kind, frames, positions, interval_s, missing):
    facts = json.loads(cli("info", data / name, "--json"))
    assert [facts[key] for key in ("kind", "frames", "positions", "missing")] == [kind, frames, positions, missing]
    assert facts["interval_s"] == (interval_s and pytest.approx(interval_s, rel=0.01))


def assert_same(volume, image):
    assert np.array_equal(volume.data, sitk.GetArrayFromImage(image))
    assert np.allclose(volume.grid.origin, image.GetOrigin())
    assert np.allclose(volume.grid.spacing, image.GetSpacing())
    assert np.allclose(volume.grid.direction.ravel(), image.GetDirection())


@pytest.mark.parametrize(
    "name", ["static/abdomen-t2-1.nii.gz", "liver-mri/subject23/exhale.nrrd", "formats/slicerio/CTChest4.nrrd"]
)
def test_volumes_equal_itks(data, name):
    assert_same(read_volume(data / name), sitk.ReadImage(data / name))


def test_a_4dct_phase_equals_itks(data):
    series = read_series(data / "thorax-4dct")
    assert series.phases_percent.tolist() == list(range(0, 100, 10))
    assert_same(
        series.images[6], sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(data / "thorax-4dct/60"))
    )


def test_the_siemens_cine_is_in_order_of_time(data):
    series = read_series(data / "liver-cine/varying-depth")
    for number in (1, 10, 100, 498):
        expected = pydicom.dcmread(data / f"liver-cine/varying-depth/image{number}.IMA").pixel_array
        assert np.array_equal(series.images[number - 1].data[0], expected)


def test_info_on_a_model_and_a_result(data, cli, tmp_path):
    subject = data / "liver-mri/subject18"
    cli("fit", subject / "exhale.nrrd", "--out", tmp_path / "model")
    cli("track", subject / "inhale1-sagittal.nrrd", "--model", tmp_path / "model", "--out", tmp_path / "result")
    for kind in ("model", "result"):
        facts = json.loads(cli("info", tmp_path / kind, "--json"))
        assert (facts["kind"], facts["size"]) == (kind, [166, 195, 25])


def test_both_plus_formats_agree(data):
    first, second = (read_series(data / f"formats/plus/NwirePhantomFreehand.igs.{end}") for end in ("mha", "nrrd"))
    assert np.array_equal(first.times_s, second.times_s)
    assert np.array_equal(first.images[50].data, second.images[50].data)


def test_shrunken_colour_ultrasound_is_its_luminance_and_asks_for_spacing(data):
    path = data / "formats/pydicom/examples_ybr_color.dcm"
    series, colour = read_series(path), pydicom.dcmread(path).pixel_array[20]
    assert np.abs(series.images[20].data[0] - colour[..., 0].astype(float)).mean() < 1
    with pytest.raises(InputError, match="`spacing_mm`"):
        require_geometry(series, need_orientation=False)


def test_trackrad_labels_come_back_as_the_challenge_stores_them(data, tmp_path):
    path = data / "formats/trackrad_synthetic/Z_001/targets/Z_001_labels.mha"
    masks = read_series(path).images
    (first,) = read_rois(path.with_name("Z_001_first_label.mha"))
    assert first.mask.grid.matches(masks[0].grid)
    assert np.array_equal(first.mask.data, masks[0].data)
    write_trackrad_labels(tmp_path / "output.mha", masks)
    theirs = itk_read(path)
    assert itk_read(tmp_path / "output.mha").IsSameImageGeometryAs(theirs)
    assert sitk.Hash(itk_read(tmp_path / "output.mha")) == sitk.Hash(theirs)


def test_fcsv_in_ras_equals_json_in_lps(data):
    first, second = (
        read_landmarks(data / f"formats/slicermorph/Gorilla_template_LM1.{end}") for end in ("fcsv", "json")
    )
    assert first.labels == second.labels
    assert np.allclose(first.points, second.points)


def test_segmentations(data):
    rois = read_rois(data / "formats/slicerio/SegmentationOverlapping.seg.nrrd")
    assert (len(rois), rois[0].name, sum(roi.mask.data for roi in rois).max()) == (8, "ribs", 2)
    (liver,) = read_rois(data / "formats/pydicom/liver.dcm")
    assert liver.name == "Liver"
    assert_same(
        Volume(liver.mask.data * 255, liver.mask.grid), 255 * (sitk.ReadImage(data / "formats/pydicom/liver.dcm") > 0)
    )


def test_every_trace_keeps_its_real_rows(data):
    for path in (data / "traces/markers").glob("*.csv"):
        rows = np.loadtxt(path.read_text().replace(",", ".").splitlines(), delimiter=";", skiprows=1)
        rows, trace = rows[rows.any(axis=1)], read_trace(path)
        assert np.array_equal(trace.values, rows[:, 2:])
        assert np.abs(trace.times_s - rows[:, 0] / 60).max() < 0.04  # The camera counts 60 frames a second.
    for path in (data / "traces/tumour").glob("*-1*.txt"):
        trace = read_trace(path)
        assert np.allclose(np.column_stack([trace.times_s, trace.values]), np.loadtxt(path))
