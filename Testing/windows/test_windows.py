"""What has gone wrong on Windows. These run everywhere, and `make test-windows` runs them under Wine."""

import csv
import os
import subprocess
import sys

import numpy as np
import pytest

from motionmodel import workflows
from motionmodel.imaging import ForwardField, Grid, Volume
from motionmodel.io.atomic import atomic_folder
from motionmodel.io.images import read_field, read_volume, write_field, write_volume
from motionmodel.io.transforms import read_setup, write_setup
from motionmodel.workflows.messages import Message, Refusal, decode, encode


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "Müller" / "肝臓").mkdir(parents=True)
    return path


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii", ".nii.gz"])
def test_images_and_fields_under_any_name(folder, suffix):
    grid, values = Grid.build((4, 3, 2), 2.0), np.arange(72, dtype=np.float32).reshape(2, 3, 4, 3)
    write_volume(folder / f"呼気{suffix}", Volume(values[..., 0].copy(), grid))
    write_field(folder / f"größe{suffix}", ForwardField(values, grid))
    assert np.array_equal(read_volume(folder / f"呼気{suffix}").data, values[..., 0])
    assert np.array_equal(read_field(folder / f"größe{suffix}").vectors, values)
    assert {file.name for file in folder.iterdir()} == {f"呼気{suffix}", f"größe{suffix}"}


@pytest.mark.parametrize("suffix", [".tfm", ".h5", ".mat"])
def test_transforms_under_any_name(folder, suffix):
    shift = np.eye(4)
    shift[:3, 3] = 1, 2, 3
    write_setup(folder / f"位置{suffix}", shift)
    assert read_setup(folder / f"位置{suffix}") == pytest.approx(shift)


@pytest.mark.parametrize("arguments", [["report", "--help"], ["info", "肝臓"]])
def test_output_that_is_redirected_in_a_code_page_does_not_crash(arguments):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-m", "motionmodel", *arguments], capture_output=True, env=environment)
    assert (done.returncode, b"Traceback" in done.stderr) == (2 * (arguments[0] == "info"), False)


def test_no_folder_on_an_outputs_way_is_private(folder):
    """Windows turns the mode 0o700 into an ACL that files inherit, and keep when they are moved."""
    (folder / "usual").mkdir()
    with atomic_folder(folder / "out") as staging:
        assert {path.stat().st_mode for path in (staging, staging.parent)} == {(folder / "usual").stat().st_mode}


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks a file that is open")
def test_an_output_that_is_open_elsewhere_is_left_whole(folder):
    def write(text):
        with atomic_folder(folder) as staging:
            for name in "abc":
                (staging / name).write_text(text)

    write("1")
    with (folder / "b").open(), pytest.raises(PermissionError):
        write("2")
    assert [(folder / name).read_text() for name in "abc"] == ["1"] * 3
    write("3")


def test_the_worker_does_the_main_job(folder):
    study, cine = folder / "study", folder / "study" / "cine.seq.nrrd"
    drawn = workflows.Annotations(roi=study / "tumour.seg.nrrd")
    jobs = [
        (workflows.simulate, workflows.SimulateRequest(study, voxel_mm=8, pixel_mm=4, duration_s=3, phases=0)),
        (workflows.fit, workflows.FitRequest((study / "exhale.nrrd", study / "inhale.nrrd"), folder / "模型")),
        (workflows.track, workflows.TrackRequest(cine, folder / "結果", model=folder / "模型", annotations=drawn)),
        (workflows.info, workflows.InfoRequest(folder / "無")),
    ]
    command, results = [sys.executable, "-m", "motionmodel.workflows.worker"], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        for workflow, request in jobs:
            worker.stdin.write(encode(Message(request, workflow)))
            worker.stdin.flush()
            results.append(next(message.value for message in map(decode, worker.stdout) if message.workflow))
    assert [isinstance(result, Refusal) for result in results] == [False, False, False, True], results
    assert "肝臓" in results[-1].cause

    def path(table):
        with table.open(encoding="utf-8") as file:
            return np.array([float(row["s"]) for row in csv.DictReader(file) if row["label"] == "tumour"])

    truth, found = path(study / "truth.csv"), path(folder / "結果" / "landmarks.csv")
    assert np.abs(found - truth).mean() < 0.5 * np.abs(truth - truth[0]).mean()
