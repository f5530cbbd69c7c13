import gzip
import json
import subprocess
import sys
import tracemalloc

import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.imaging.field import ForwardField
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.series import Series
from motionmodel.imaging.volume import Source, Volume
from motionmodel.io import streamed_series
from motionmodel.io.images import (
    Overrides,
    read_cine,
    read_field,
    read_series,
    read_volume,
    require_geometry,
    write_field,
    write_series,
    write_volume,
)
from motionmodel.io.transforms import read_setup, write_setup
from Testing.io.plain_itk import itk_read, itk_write

TURN = Rotation.from_rotvec((0.3, -0.2, 0.5)).as_matrix()
OBLIQUE = Grid.build((5, 4, 3), (1.5, 2, 3), (10, -20, 30), TURN * (1, -1, 1))
RAMP = np.arange(60, dtype=np.int16).reshape(3, 4, 5)


@given(
    size=st.tuples(*[st.integers(1, 4)] * 3),
    turn=st.tuples(*[st.floats(-3, 3)] * 3),
    mirror=st.sampled_from([1, -1]),
    dtype=st.sampled_from(["u1", "i2", "u2", "f4"]),
    suffix=st.sampled_from([".nrrd", ".mha", ".nii", ".nii.gz"]),
)
def test_every_voxel_is_where_itk_puts_it(tmp_path_factory, size, turn, mirror, dtype, suffix):
    grid = Grid.build(size, (1.5, 2, 3), (10, -20, 30), Rotation.from_rotvec(turn).as_matrix() * (mirror, 1, 1))
    data = np.arange(np.prod(size)).astype(dtype).reshape(grid.shape)
    path = tmp_path_factory.mktemp("é") / f"a b{suffix}"
    write_volume(path, Volume(data, grid))
    ours, theirs = read_volume(path), itk_read(path)
    assert ours.data.dtype == dtype
    assert ours.grid.is_slice == (1 in size)
    assert np.allclose(
        ours.grid.points().reshape(-1, 3)[ours.data.argsort(None)], grid.points().reshape(-1, 3), atol=1e-3
    )
    last = [count - 1 for count in size]
    assert theirs.TransformIndexToPhysicalPoint(last) == pytest.approx(grid.to_world(last), abs=1e-3)
    assert np.array_equal(sitk.GetArrayFromImage(theirs).ravel(), data.ravel())


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
def test_an_older_sequence_in_ras_with_its_list_axis_first(tmp_path, encoding, name):
    frames = np.stack([RAMP, RAMP + 100], axis=-1).astype(">i2")
    header = {
        "space": "right-anterior-superior",
        "space directions": np.vstack([[np.nan] * 3, np.diag([1.0, 2, 3])]),
        "space origin": (1, 2, 3),
        "kinds": ["list", "domain", "domain", "domain"],
        "labels": ["time", "", "", ""],
        "units": ["ms", "", "", ""],
        "axis 0 index values": "500 750",
        "encoding": encoding,
    }
    nrrd.write(str(tmp_path / name), frames, header, index_order="C")
    series = read_series(tmp_path / name)
    assert series.times_s.tolist() == [0, 0.25]
    assert np.array_equal(series.images[1].data, RAMP + 100)
    assert series.images[1].grid.to_world((1, 1, 1)).tolist() == [-2, -4, 6]


def test_gzip_in_several_members(tmp_path):
    write_volume(tmp_path / "a.nrrd", Volume(RAMP, OBLIQUE), compress=False)
    header, pixels = (tmp_path / "a.nrrd").read_bytes().split(b"\n\n", 1)
    packed = gzip.compress(pixels[:50]) + gzip.compress(pixels[50:])
    (tmp_path / "a.nrrd").write_bytes(header.replace(b"raw", b"gzip") + b"\n\n" + packed)
    assert np.array_equal(read_volume(tmp_path / "a.nrrd").data, RAMP)


@pytest.mark.parametrize(
    ("name", "step", "interval"), [("a.nii", 0.25, 0.25), ("a.nii", 1, None), ("a.mhd", 2, None), ("a.nrrd", 2, None)]
)
def test_a_fourth_axis_is_time_only_with_a_unit(tmp_path, name, step, interval):
    image = sitk.GetImageFromArray(np.stack([RAMP, RAMP + 1]), isVector=False)
    image.SetSpacing((1, 2, 3, step))
    itk_write(image, tmp_path / name)
    series = read_series(tmp_path / name)
    assert (series.kind, series.interval_s, series.source.missing) == ("volumes", interval, frozenset())
    assert np.array_equal(series.images[1].data, RAMP + 1)


@pytest.mark.parametrize("planes", [1, 2])
@pytest.mark.parametrize("times", [None, np.array([0, 0.21, 0.4, 0.65])])
@pytest.mark.parametrize("phases", [None, np.array([0, 25, 50, 75.5])])
def test_a_series_survives_writing(tmp_path, planes, times, phases):
    grids = [Grid.build((5, 4, 1), 2, 7, TURN), Grid.build((5, 4, 1), 2)]
    source = Source("Smith", "MR", "12ab", "34cd", frozenset({"orientation"}))
    images = [Volume(RAMP[:1] + n, grids[n % planes], source) for n in range(4)]
    write_series(tmp_path / "a.seq.nrrd", Series(images, times, phases))
    back = read_series(tmp_path / "a.seq.nrrd")
    assert all(
        a.grid.matches(b.grid) and np.array_equal(a.data, b.data) for a, b in zip(images, back.images, strict=True)
    )
    assert np.array_equal(back.times_s, times)
    assert np.array_equal(back.phases_percent, phases)
    assert back.source == Source(str(tmp_path / "a.seq.nrrd"), "MR", "12ab", "34cd", frozenset({"orientation"}))


def test_a_tilted_nifti_follows_its_sform(tmp_path):
    write_volume(tmp_path / "a.nii", Volume(RAMP, Grid.build((5, 4, 3), 2)))
    file = bytearray((tmp_path / "a.nii").read_bytes())
    file[304:308] = np.float32(0.5).tobytes()  # srow_y[2]: each slice lies 0.5 mm further anterior.
    (tmp_path / "a.nii").write_bytes(file)
    tilted = read_volume(tmp_path / "a.nii")
    assert tilted.grid.to_world((0, 0, 2)).tolist() == [0, -1, 4]
    with pytest.raises(InputError, match="tilted"):
        write_volume(tmp_path / "b.nii", tilted)


def test_a_newer_format_is_refused_by_name(tmp_path):
    write_volume(tmp_path / "a.nrrd", Volume(RAMP, OBLIQUE))
    (tmp_path / "a.nrrd").write_bytes((tmp_path / "a.nrrd").read_bytes().replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(InputError, match="newer MotionModel"):
        read_volume(tmp_path / "a.nrrd")


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii.gz"])
def test_itk_moves_points_as_our_field_does(tmp_path, suffix):
    field = ForwardField(np.random.default_rng(0).normal(0, 3, (3, 4, 5, 3)).astype(np.float32), OBLIQUE)
    path, point = tmp_path / f"field{suffix}", OBLIQUE.to_world((1.5, 2.2, 0.7))
    write_field(path, field)
    transform = sitk.DisplacementFieldTransform(itk_read(path, sitk.sitkVectorFloat64))
    assert transform.TransformPoint(point) == pytest.approx(field.map(point), abs=1e-3)
    assert read_field(path).map(point) == pytest.approx(field.map(point), abs=1e-3)
    with pytest.raises(InputError, match="displacement field"):
        read_series(path)


def test_missing_geometry_and_timing_are_reported_asked_for_and_supplied(tmp_path, cli):
    path = tmp_path / "bare.nrrd"
    nrrd.write(str(path), RAMP, index_order="C")
    assert json.loads(cli("info", path, "--json"))["missing"] == ["spacing", "orientation"]
    assert "--plane" in cli("info", path)
    with pytest.raises(InputError, match=r"bare\.nrrd.*`spacing_mm`.*`plane`"):
        require_geometry(read_series(path), True)
    require_geometry(read_series(path, Overrides(2)), False)
    series = read_series(path, Overrides((2, 3), 0.2, "sagittal"))
    assert (series.kind, series.times_s.tolist(), series.source.missing) == ("cine", [0, 0.2, 0.4], frozenset())
    assert series.images[2].grid.to_world((1, 1, 0)).tolist() == [0, 2, -3]
    assert np.array_equal(series.images[2].data[0], RAMP[2])


@pytest.mark.parametrize("option", [("--spacing", "0"), ("--spacing", "big"), ("--interval", "nan"), ("--plane", "up")])
def test_bad_options_are_named(tmp_path, cli, option):
    assert option[0] in cli("info", tmp_path, *option, status=2)


def test_numbered_files_are_in_order_of_their_numbers(tmp_path):
    for number in (10, 2, 1):
        write_volume(
            tmp_path / f"frame{number}.nrrd", Volume(RAMP[:1] + number, OBLIQUE.cropped(0 * TURN[0], (5, 4, 1)))
        )
    assert [image.data.min() for image in read_series(tmp_path).images] == [1, 2, 10]


def test_nans_take_the_lowest_value_unless_there_is_nothing_else(tmp_path):
    write_volume(tmp_path / "some.nrrd", Volume(np.where(RAMP > 9, RAMP, np.nan), OBLIQUE))
    assert np.array_equal(read_volume(tmp_path / "some.nrrd").data, np.maximum(RAMP, 10))
    write_volume(tmp_path / "all.nrrd", Volume(RAMP * np.nan, OBLIQUE))
    with pytest.raises(InputError, match="NaN"):
        read_volume(tmp_path / "all.nrrd")


@pytest.mark.parametrize("suffix", [".tfm", ".txt", ".h5", ".mat"])
def test_a_setup_maps_points_as_itk_does(tmp_path, suffix):
    transform = sitk.Euler3DTransform((5, 6, 7), 0.1, -0.2, 0.3, (10, 0, -4))
    itk_write(transform, tmp_path / f"a{suffix}")
    matrix = read_setup(tmp_path / f"a{suffix}")
    assert (matrix @ (1, 2, 3, 1))[:3] == pytest.approx(transform.TransformPoint((1, 2, 3)))
    write_setup(tmp_path / f"b{suffix}", matrix)
    assert np.allclose(read_setup(tmp_path / f"b{suffix}"), matrix)


@pytest.mark.parametrize(
    "transform", [sitk.ScaleTransform(3, (1, 1, 2)), sitk.BSplineTransform(3), sitk.Euler2DTransform()]
)
def test_a_setup_must_be_rigid(tmp_path, transform):
    itk_write(transform, tmp_path / "a.tfm")
    with pytest.raises(InputError, match="rigid"):
        read_setup(tmp_path / "a.tfm")


@pytest.mark.parametrize("compress", [False, True])
def test_a_long_cine_is_gone_through_in_little_memory(tmp_path, monkeypatch, compress):
    grid = Grid.build((256, 256, 1))
    frames = [Volume(np.full(grid.shape, number, np.int16), grid) for number in range(400)]
    write_series(tmp_path / "long.seq.nrrd", Series(frames, np.arange(400) / 4), compress)
    monkeypatch.setattr(streamed_series, "KEPT_PIXELS", 5 * 256**2)
    tracemalloc.start()
    cine = read_cine(tmp_path / "long.seq.nrrd")
    seen = [(frame.image.data.max(), frame.time_s) for frame in cine.frames()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen == [(number, number / 4) for number in range(400)]
    assert peak < 100 * frames[0].data.nbytes
    assert [image.data.max() for image in (cine.images[-1], *cine.images[4:7])] == [399, 4, 5, 6]
    assert [image.data.max() for image in cine.images[7:2:-2]] == [7, 5, 3]


def test_info_on_a_nrrd_loads_no_heavy_library(tmp_path):
    write_volume(tmp_path / "a.nrrd", Volume(RAMP, OBLIQUE))
    script = "import sys; from motionmodel.io.summary import summarise; summarise(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.nrrd"], text=True).split()
    assert not {"torch", "SimpleITK", "pydicom"} & set(loaded)
