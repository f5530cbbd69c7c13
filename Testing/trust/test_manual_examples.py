"""The manual's commands and Python run as they are printed, page by page, after the README's own commands."""

import importlib
import re
import shlex
import shutil
import tomllib
from contextlib import chdir

import numpy as np
import pytest

import motionmodel as mm
from motionmodel.cli.main import main
from motionmodel.live.feed import Feed, Timing
from motionmodel.methods.table import TrackingInputs
from motionmodel.training.recipe import recipe_for
from Testing.live.rig import serving
from Testing.scene.studies import shown
from Testing.trust.command_reference import PROGRAM
from Testing.trust.manual import PAGES, blocks

TOO_HEAVY = {"app", "demo", "evaluate", "personalise", "replay", "serve", "train"}
NOT_AT_HAND = re.compile(r"patient/|--weights mine")
SMALL_PHANTOM = ["--voxel", "6", "--pixel", "3", "--phases", "4"]
WITH_OWN_TEST = {"README.md", "architecture.md", "hosts.md", "live.md", "python.md"}


def commands_in(block):
    """The arguments of each ``motionmodel`` command in a block of shell."""
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if "motionmodel" in words:
            yield words[words.index("motionmodel") + 1 :]


def run(arguments):
    """Run a command, or only parse it if it is heavy or needs the reader's own files."""
    name, *rest = arguments
    if name in TOO_HEAVY or NOT_AT_HAND.search(" ".join(rest)):
        PROGRAM.commands[name].make_context(name, rest)
        return
    if name == "simulate":
        arguments += SMALL_PHANTOM + ["--positions", "4", "--frames", "50"] * ("--positions" in rest)
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert not stop.value.code, arguments


def follow(examples):
    """Run blocks in order, and give the names that their Python has made."""
    names = {}
    for language, block in examples:
        assert language in ("sh", "python", "toml"), block
        if language == "python":
            exec(block, names)
        elif language == "sh":
            for arguments in commands_in(block):
                run(arguments)
    return names


@pytest.fixture(scope="module")
def readme_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    with chdir(folder):
        follow(blocks("README.md"))
    return folder


@pytest.fixture(autouse=True)
def _after_the_readme(readme_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readme_folder, tmp_path / "work"))


def test_the_readme_leaves_a_model_a_result_and_a_report(readme_folder):
    assert {path.name for path in readme_folder.iterdir()} == {
        "study",
        "model",
        "result",
        "images",
        "report.html",
        ".motionmodel-output.json",
    }


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page not in WITH_OWN_TEST])
def test_a_guide_can_be_followed(page):
    follow(blocks(page))


def test_the_example_recipe_is_valid():
    [text] = [block for language, block in blocks("training.md") if language == "toml"]
    assert recipe_for("cvae", tomllib.loads(text)).size == "paper"


def test_the_python_examples_give_what_they_say():
    names = follow(blocks("python.md")[:-1])
    assert names["paths"].labels[-1] == "tumour"
    assert names["update"].positions.shape == (2, len(names["landmarks"]) + 1, 3)
    assert names["update"].positions[1] == pytest.approx(names["paths"].positions[-1], abs=0.1)
    true = mm.read_landmarks("study/landmarks-inhale.mrk.json").points
    assert np.linalg.norm(names["at_inhale"] - true, axis=1).mean() < 2
    assert names["forecast"].values[0, 1] == pytest.approx(8 * np.cos(1.5 * 30), abs=0.5)
    assert 0 < names["gating"].duty_cycle < 1
    assert len(names["made"].image) == 6
    assert {row.method for row in names["found"].summary if row.rank == 1} == {"default"}


@pytest.mark.usefixtures("application")
def test_the_example_for_slicers_console_changes_the_horizon():
    shown()
    assert follow(blocks("python.md")[-1:])["paths"].horizon_ms == 400


def test_the_example_panel_asks_a_worker(window, wait_until):
    names = follow(blocks("hosts.md"))
    panel = names["DevicePanel"](window.host)
    panel.button.click()
    wait_until(lambda: panel.button.text != "Ask")
    panel.cleanup()
    assert re.search("CPU|cuda|mps", panel.button.text, re.IGNORECASE)


def test_the_example_client_gets_the_tumours_position():
    [tumour] = mm.read_rois("study/tumour.seg.nrrd")
    feed = Feed(
        TrackingInputs(mm.Series([]), mm.read_model("model"), rois=[tumour]), Timing(horizon_ms=0, max_age_ms=5000)
    )
    with serving(feed) as server:
        names = follow((language, block.replace("18944", str(server.port))) for language, block in blocks("live.md"))
    assert names["position_ras"] * (-1, -1, 1) == pytest.approx(tumour.centroid, abs=10)


def add(new_file, row, folder, monkeypatch):
    """Put a new file where its first line says, and its row into the table that the row's first line names."""
    name = re.match(r"# (\S+)\.py", new_file)[1]
    package, _, module = f"motionmodel.{name.replace('/', '.')}".rpartition(".")
    (folder / f"{module}.py").write_text(new_file, encoding="utf-8")
    parent = importlib.import_module(package)
    monkeypatch.setattr(parent, "__path__", [*parent.__path__, str(folder)])

    table, home = re.match(r"# A row of (\w+) in (\S+)\.py", row).groups()
    home = vars(importlib.import_module(f"motionmodel.{home.replace('/', '.')}"))
    for key, value in eval(f"{{\n{row}}}", home).items():
        monkeypatch.setitem(home[table], key, value)


def test_a_method_is_one_file_and_one_row(tmp_path, monkeypatch):
    (_, new_file), (_, row), command = blocks("architecture.md")[:3]
    add(new_file, row, tmp_path, monkeypatch)
    follow([command])
    usual, default = (mm.read_result(name) for name in ("usual", "result"))
    assert usual.statement.startswith("Only the depth")
    assert 0 < np.abs(usual.trajectories().positions - default.trajectories().positions).max() < 4


def test_an_image_format_is_one_file_and_one_row(tmp_path, monkeypatch):
    cine = mm.read_series("study/cine.seq.nrrd")
    frames, grid = [image.data for image in cine.images], cine.grids[0]
    np.savez("cine.npz", size=grid.size, affine=grid.affine, times_s=cine.times_s, frames=frames)
    (_, new_file), (_, row), command = blocks("architecture.md")[3:]
    add(new_file, row, tmp_path, monkeypatch)
    follow([command])
    from_npz, from_nrrd = (mm.read_result(name).trajectories() for name in ("from-npz", "result"))
    assert from_npz.positions == pytest.approx(from_nrrd.positions, abs=0.01)
