"""Damaged and oversized files give one InputError, and never another exception or a large allocation."""

import os
import subprocess
import sys
import zipfile
from contextlib import suppress

import nibabel
import numpy as np
import pytest
from PIL import Image

from motionmodel.errors import InputError
from motionmodel.imaging.annotations import Landmarks, Roi
from motionmodel.imaging.grid import Grid
from motionmodel.imaging.series import Series
from motionmodel.imaging.volume import Volume
from motionmodel.io import limits
from motionmodel.io.annotations import write_landmarks, write_rois
from motionmodel.io.images import read_series, write_series, write_volume
from motionmodel.io.summary import summarise
from Testing.io.dicom_files import image

VOLUME = Volume(np.random.default_rng(0).integers(0, 999, (4, 5, 6), np.int16), Grid.build((6, 5, 4), 2))
IMAGES = {
    "a.nrrd": lambda path: write_volume(path, VOLUME, compress=False),
    "a.seq.nrrd": lambda path: write_series(path, Series([VOLUME] * 3, np.arange(3) / 4)),
    "a.mha": lambda path: write_volume(path, VOLUME),
    "a.nii": lambda path: write_volume(path, VOLUME),
    "a.nii.gz": lambda path: write_volume(path, VOLUME),
    "a.png": lambda path: Image.fromarray(VOLUME.data.reshape(20, 6).astype(np.uint16)).save(path),
    "a.dcm": lambda path: image(path, VOLUME.data, FrameTime=50, AcquisitionTime="101010", SOPInstanceUID="1.2"),
}


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            zipfile.ZipInfo("a.nrrd"), b"NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 2\nencoding: raw\n\n1234"
        )


OTHERS = {
    "a.seg.nrrd": lambda path: write_rois(path, [Roi("a", VOLUME), Roi("b", VOLUME)]),
    "a.mrk.json": lambda path: write_landmarks(path, Landmarks(("a", "b"), np.eye(2, 3))),
    "points.csv": lambda path: write_landmarks(path, Landmarks(("a", "b"), np.eye(2, 3))),
    "a.fcsv": lambda path: path.write_text("# CoordinateSystem = LPS\nid,1,2,3,0,0,0,1,1,1,0,a,,\n"),
    "trace.csv": lambda path: path.write_text('Title\n"Frame";t;x\n0;0;1,5\n1;100;2\n2;200;\n3;300;-1e3\n0;0;0\n'),
    "a.vxp": lambda path: path.write_text(
        "[Header]\nData_layout=amplitude,phase,timestamp,validflag\nScale_factor=10\n[Data]\n1,0,0,0\n2,4,40,-1\n3,5,80,0"
    ),
    "a.zip": zipped,
    "two.nii": lambda path: nibabel.save(nibabel.Nifti2Image(VOLUME.data, np.eye(4)), path),
    "clock.csv": lambda path: path.write_text("time,x\n2024-01-31 23:59:59.8,1.5 mm\n2024-02-01 00:00:00,2 mm\n"),
}
ROUNDS = int(os.environ.get("MOTIONMODEL_FUZZ_ROUNDS", 100))


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_cut_anywhere_is_refused(tmp_path, cli, name):
    IMAGES[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in (0, 3, 140, len(whole) // 2, len(whole) - 12):
        (tmp_path / name).write_bytes(whole[:length])
        assert name in cli("info", tmp_path / name, status=2)


@pytest.mark.parametrize("name", ["a.nrrd", "a.seq.nrrd", "a.mha"])
@pytest.mark.parametrize("sizes", [b"6 5 5", b"6 4 4", b"6 0 4", b"-6 -5 4", b"600 500 400"])
def test_a_header_that_lies_about_its_size_is_refused(tmp_path, cli, name, sizes):
    IMAGES[name](tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"6 5 4", sizes))
    assert name in cli("info", tmp_path / name, status=2)


@pytest.mark.parametrize("name", ["a.seq.nrrd", "a.mha", "a.nii.gz"])
def test_a_changed_bit_in_packed_pixels_is_noticed(tmp_path, name):
    IMAGES[name](tmp_path / name)
    damaged = bytearray((tmp_path / name).read_bytes())
    damaged[-40] ^= 1
    (tmp_path / name).write_bytes(damaged)
    with pytest.raises(InputError, match=name):
        read_series(tmp_path / name)


@pytest.mark.parametrize("name", IMAGES | OTHERS)
def test_fuzzed_files_are_read_or_refused(tmp_path, name):
    path, random = tmp_path / name, np.random.default_rng(0)
    (IMAGES | OTHERS)[name](path)
    whole = path.read_bytes()
    summarise(path)
    pieces = [b"", b"0", b"9", b"-", b" ", b"\n", b",", b";", b'"', b"\xff", b"\0", b"nan", b"1e99", b"99999999999"]
    for _ in range(ROUNDS):
        changed = bytearray(whole)
        for start in random.integers(len(whole), size=random.integers(1, 4)):
            piece = pieces[random.integers(len(pieces))]
            changed[start : start + random.choice([len(piece), len(piece), 1, 8])] = piece
        path.write_bytes(changed)
        with suppress(InputError):
            summarise(path)
            if name in IMAGES:
                series = read_series(path)
                assert all(np.isfinite(v.data).all() and np.isfinite(v.grid.affine).all() for v in series.images)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with setrlimit")
def test_each_limit_is_a_quick_refusal_under_a_memory_cap(tmp_path):
    def sparse(name, header, size):
        with (tmp_path / name).open("wb") as file:
            file.write(header.encode())
            file.truncate(len(header) + size)

    def nrrd(name, sizes):
        header = f"NRRD0004\ntype: uchar\ndimension: 4\nsizes: {' '.join(map(str, sizes))}\nencoding: raw\n\n"
        sparse(name, header, min(int(np.prod(sizes)), 2**31))

    nrrd("bytes.nrrd", (512, 512, 512, 129))
    nrrd("voxels.nrrd", (1024, 1024, 1025, 1))
    nrrd("images.nrrd", (2, 2, 1, limits.MAX_IMAGES + 1))
    sparse("header.nrrd", "NRRD0004\n", limits.MAX_HEADER_BYTES + 1)
    sparse("text.csv", "", limits.MAX_TEXT_BYTES + 1)
    (tmp_path / "rows.csv").write_text("1,2\n" * (limits.MAX_ROWS + 1))
    (tmp_path / "columns.csv").write_text("1," * (limits.MAX_COLUMNS + 1))
    (tmp_path / "line.csv").write_text("1" * (limits.MAX_LINE_LENGTH + 1))
    (tmp_path / "points.fcsv").write_text("a,1,2,3,1,1\n" * (limits.MAX_LANDMARKS + 1))
    write_rois(tmp_path / "many.seg.nrrd", [Roi("a", Volume(VOLUME.data * 0, VOLUME.grid))] * (limits.MAX_ROIS + 1))
    script = """
import pathlib, resource, sys
from motionmodel.io.summary import summarise
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        summarise(path)
    except Exception as error:
        print(type(error).__name__, error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).splitlines()
    assert [line.startswith("InputError") and "the limit is" in line for line in lines] == [True] * 10, lines
