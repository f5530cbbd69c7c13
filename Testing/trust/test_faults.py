import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from motionmodel.imaging import Grid, Landmarks, Series, Volume
from motionmodel.io.annotations import write_landmarks
from motionmodel.io.images import write_series, write_volume
from motionmodel.io.models import read_model
from motionmodel.io.provenance import MANIFEST
from motionmodel.workflows import Annotations, TrackRequest, track
from Testing.trust.sabotage import KILLED, visible

SAGITTAL = [[0, 0, 1], [1, 0, 0], [0, -1, 0]]
EARLIER_AND_LATER = {
    "fit": ("fit a.nrrd --out {}/model", "fit b.nrrd --out {}/model"),
    "track": ("track cine.seq.nrrd --landmarks marks.mrk.json --out {}/result", "--horizon 200"),
    "export": ("export result --what volumes --frames 0 --out {}/images", "--frames 5"),
    "reconstruct": ("reconstruct slices --method amplitude --bins 3 --out {}/4d.seq.nrrd", "--bins 4"),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    texture = ndimage.gaussian_filter(rng.random((2, 12, 40, 24), np.float32), (0, 1, 1, 1))
    for name, data in zip("ab", texture, strict=True):
        write_volume(folder / f"{name}.nrrd", Volume(data[:, :12, :12], Grid.build((12, 12, 12), 4.0)))
    times, planes = 0.3 * np.arange(120), [Grid.build((24, 40, 1), 4.0, (4 * n, 0, 0), SAGITTAL) for n in range(3)]
    frames = [
        Volume(ndimage.shift(texture[0, n // 40], (2 * np.sin(time) ** 4, 0), mode="nearest")[None], planes[n // 40])
        for n, time in enumerate(times)
    ]
    write_series(folder / "slices", Series(frames, times))
    write_series(folder / "cine.seq.nrrd", Series(frames[:20], times[:20]))
    write_series(folder / "4d.seq.nrrd", Series([Volume(data, Grid.build((24, 40, 12), 4.0)) for data in texture]))
    np.savetxt(folder / "trace.csv", np.column_stack([times, np.sin(times)]), "%.3f", ",", header="time_s,depth")
    write_landmarks(folder / "marks.mrk.json", Landmarks(("a",), planes[0].centre[None]))
    track(TrackRequest(folder / "cine.seq.nrrd", folder / "result", annotations=Annotations(folder / "marks.mrk.json")))
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="the runs are forked")
@pytest.mark.parametrize("command", EARLIER_AND_LATER)
def test_a_kill_or_a_full_disk_never_mixes_two_runs_or_leaves_half_a_file(inputs, cli, tmp_path, monkeypatch, command):
    earlier, later = (text.format(tmp_path).split() for text in EARLIER_AND_LATER[command])
    later = later if later[0] == command else earlier + later
    monkeypatch.chdir(inputs)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    cli(*earlier)
    before = visible(tmp_path)
    run = subprocess.run(
        [sys.executable, "-m", "Testing.trust.sabotage", tmp_path, *later], capture_output=True, check=True
    )
    *broken, finished = map(json.loads, run.stdout.splitlines())

    def lasting(files):
        return {name: digest for name, digest in files.items() if not name.endswith("summary.json")}  # It holds times.

    assert finished["status"] == 0
    assert lasting(finished["files"]) != lasting(before)
    assert {outcome["status"] for outcome in broken} == {2, KILLED}
    for outcome in broken:
        if outcome["fault"] == "fill_disk_at":
            assert (outcome["status"], outcome["files"]) == (2, before)
            assert "disk" in outcome["message"]
        else:
            left = lasting(outcome["files"]).items()
            assert left <= before.items() or left <= finished["files"].items()
            assert left or command in ("track", "export")  # A folder's files are moved one by one.
    assert not list(tmp_path.rglob(".motionmodel-partial*"))


@pytest.mark.parametrize(
    "arguments",
    [
        "fit a.nrrd --out a.nrrd",
        "register a.nrrd b.nrrd --out b.nrrd",
        "track cine.seq.nrrd --out cine.seq.nrrd",
        "export result --out result",
        "fit a.nrrd --out a.nrrd --overwrite",
        "report result --out result/landmarks.csv",
        "reconstruct slices --out slices/position000.seq.nrrd",
        "forecast result/frames.csv --horizon 200 --out result/frames.csv",
    ],
)
def test_no_command_overwrites_an_input(inputs, cli, monkeypatch, arguments):
    monkeypatch.chdir(inputs)
    before = visible(inputs)
    cli(*arguments.split(), status=2)
    assert visible(inputs) == before


SINGLE_FILES = {
    "model": "fit a.nrrd --out {}",
    "field.nrrd": "register a.nrrd a.nrrd --out {}",
    "field.nii.gz": "register a.nrrd a.nrrd --out {}",
    "field.mha": "register a.nrrd a.nrrd --out {}",
    "ahead.csv": "forecast trace.csv --horizon 200 --out {}",
    "4d.seq.nrrd": "reconstruct slices --method amplitude --bins 3 --out {}",
    "order.csv": "reconstruct slices --method amplitude --out {}.seq.nrrd --order {}",
    "signal.csv": "reconstruct slices --method amplitude --out {}.seq.nrrd --signal {}",
    "quality.json": "reconstruct slices --method amplitude --out {}.seq.nrrd --quality {}",
    "report.html": "report result --out {}",
}


@pytest.mark.parametrize("name", SINGLE_FILES)
def test_a_command_replaces_only_its_own_unchanged_file(inputs, cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(inputs)
    out = tmp_path / name
    command = SINGLE_FILES[name].replace("{}", str(out)).split()
    for other in ("b.nrrd", "cine.seq.nrrd", "4d.seq.nrrd", "result/landmarks.csv", "result/states.safetensors"):
        out.write_bytes(theirs := (inputs / other).read_bytes())
        assert name in cli(*command, status=2)
        assert out.read_bytes() == theirs
    out.unlink()
    cli(*command)
    (tmp_path / MANIFEST).unlink(missing_ok=True)  # The last release kept no record of single files.
    cli(*command)
    if name != "model":
        out.write_bytes(edited := out.read_bytes() + b"1")
        assert "has been changed" in cli(*command, status=2)
        assert out.read_bytes() == edited


def test_overwrite_replaces_a_users_file(inputs, cli, tmp_path):
    cli("forecast", inputs / "trace.csv", "--horizon", 200, "--out", tmp_path / "scan.nrrd")
    (tmp_path / "scan.nrrd").write_bytes((inputs / "b.nrrd").read_bytes())
    command = ("fit", inputs / "a.nrrd", "--out", tmp_path / "scan.nrrd")
    assert "--overwrite" in cli(*command, status=2)
    cli(*command, "--overwrite")
    cli(*command)
    assert read_model(tmp_path / "scan.nrrd").reference.grid.size == (12, 12, 12)
