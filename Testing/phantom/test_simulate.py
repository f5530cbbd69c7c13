import csv

import numpy as np
import pytest
from scipy import ndimage

from motionmodel.io.annotations import read_landmarks, read_rois
from motionmodel.io.images import read_series, read_volume, write_volume
from motionmodel.io.transforms import read_setup
from motionmodel.phantom import Phantom

QUICK = ("--duration", 2.4, "--voxel", 8, "--phases", 0)


def truth(folder, label):
    with (folder / "truth.csv").open() as file:
        return np.array([[float(row[axis]) for axis in "lps"] for row in csv.DictReader(file) if row["label"] == label])


def test_the_tumour_in_the_written_cine_follows_the_truth_table(cli, tmp_path):
    cli("simulate", "--out", tmp_path, *QUICK, "--phases", 4, "--contrast", "CT", "--shift", 0, 10, 0, "--noise", 0)
    cine, path = read_series(tmp_path / "cine.seq.nrrd"), truth(tmp_path, "tumour")
    assert (len(cine), cine.interval_s) == (12, pytest.approx(0.2))
    assert np.ptp(path[:, 2]) > 8
    np.testing.assert_allclose(
        path[0], read_rois(tmp_path / "tumour.seg.nrrd")[0].centroid + np.array([0, 10, 0]), atol=0.3
    )
    for image, centroid in zip(cine.images, path, strict=True):
        dark, _ = ndimage.label(ndimage.binary_opening(image.smoothed(1.5).data[0] < 62, iterations=2))
        i, j, _ = np.rint(image.grid.to_index(centroid)).astype(int)
        assert np.linalg.norm((image.grid.points()[0][dark == dark[j, i]].mean(axis=0) - centroid)[1:]) < 2
    np.testing.assert_allclose(read_setup(tmp_path / "setup.tfm")[:3, 3], (0, 10, 0), atol=1e-6)
    phases, exhale = read_series(tmp_path / "4d.seq.nrrd"), read_volume(tmp_path / "exhale.nrrd")
    assert np.argmin([np.abs(image.data - exhale.data).mean() for image in phases.images]) == 2
    before, after = (read_landmarks(tmp_path / f"landmarks{end}.mrk.json") for end in ("", "-inhale"))
    assert after.points[0, 2] < before.points[0, 2] - 6


def test_a_users_volume_follows_a_trace_on_alternating_planes(cli, tmp_path):
    write_volume(tmp_path / "ct.nrrd", Phantom(0, "ct", spacing_mm=5).volume(), compress=False)
    times = np.arange(0, 12, 0.1)
    np.savetxt(tmp_path / "trace.txt", np.column_stack([times, -(np.sin(np.pi * times / 3) ** 4)]))
    given = ("--volume", tmp_path / "ct.nrrd", "--trace", tmp_path / "trace.txt")
    cli("simulate", "--out", tmp_path / "out", *QUICK, *given, "--plane", "sagittal", "--plane", "coronal")
    assert [grid.plane for grid in read_series(tmp_path / "out" / "cine").grids] == ["sagittal", "coronal"]
    assert np.corrcoef(truth(tmp_path / "out", "target")[:, 2], np.sin(np.pi * times[:24:2] / 3) ** 4)[0, 1] < -0.99


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--contrast", "pet"), "contrast"),
        (("--plane", "frontal"), "plane"),
        (("--phases", 1), "phases"),
        (("--depth", "nan"), "--depth"),
        (("--shift", 0, "nan", 0), "finite"),
        (("--amplitude", 35, "--depth", 2, "--deep-breath", 0), "70 mm"),
        (("--wall", 20), "Leave --wall out, or give one with --volume"),
        (("--duration", 3600, "--rate", 30, "--pixel", 0.3), "cine"),
    ],
)
def test_wrong_options_are_named_and_leave_nothing(cli, tmp_path, arguments, cause):
    assert cause in cli("simulate", "--out", tmp_path / "out", *arguments, status=2)
    assert not list(tmp_path.iterdir())
