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
    write_landmarks(folder / "marks.mrk.json", Landmarks(("a",), planes[0].centre[None]))
    track(TrackRequest(folder / "cine.seq.nrrd", folder / "result", annotations=Annotations(folder / "marks.mrk.json")))
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can swap a folder in one step")
@pytest.mark.parametrize("command", EARLIER_AND_LATER)
def test_a_kill_or_a_full_disk_leaves_one_whole_output(inputs, cli, tmp_path, monkeypatch, command):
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
            assert outcome["files"] == before or lasting(outcome["files"]) == lasting(finished["files"])
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "arguments",
    [
        "fit a.nrrd --out a.nrrd",
        "register a.nrrd b.nrrd --out b.nrrd",
        "track cine.seq.nrrd --out cine.seq.nrrd",
        "export result --out result",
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
