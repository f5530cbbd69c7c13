"""The extension as Slicer builds, installs and loads it, against a double of Slicer's side."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import jsonschema
import pytest
from PIL import Image

from motionmodel.panels.module import MODULES

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "MotionModel"
DOUBLE = Path(__file__).with_name("slicer_double")
CATALOG_ENTRY = json.loads((ROOT / "SlicerExtension.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("needs cmake")
    build = tmp_path_factory.mktemp("extension") / "Slicer é"
    for arguments in (["-S", ROOT, "-B", build, f"-DSlicer_DIR={DOUBLE}"], ["--install", build, "--prefix", build]):
        done = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return build


@pytest.fixture(scope="module")
def start_slicer(tmp_path_factory):
    """Load a folder of modules in a Python that has this one's libraries, but not our package."""
    home = tmp_path_factory.mktemp("python")
    venv.create(home, symlinks=True)
    next(home.glob("lib/*/site-packages")).joinpath("libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = home / "bin" / "python"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments):
        return subprocess.run([python, *arguments], cwd=home, env=environment, capture_output=True, text=True)

    def start(folder, *options):
        done = run(DOUBLE / "start_slicer.py", folder, SOURCE / "motionmodel" / "standalone", *options)
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    assert "No module named 'motionmodel'" in run("-c", "import motionmodel").stderr
    return start


def files_in(folder):
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {file for file in found if "__pycache__" not in file.parts and not file.name.startswith(".")}


def test_the_installed_tree_holds_the_modules_and_the_package_without_standalone(build):
    installed = build / "qt-scripted-modules"
    names = {module.name for module in MODULES}
    assert {file.stem for file in installed.glob("*.py")} == names
    assert set((build / "description" / "TESTS").read_text().split()) == {f"{name}.py" for name in names}
    package = {file for file in files_in(SOURCE / "motionmodel") if file.parts[0] != "standalone"}
    assert files_in(installed / "motionmodel") == package
    assert {Image.open(installed / "Resources" / "Icons" / f"{name}.png").size for name in names} == {(128, 128)}


def test_the_description_points_at_files_that_exist(build):
    said = {file.name: file.read_text() for file in (build / "description").iterdir()}
    plain = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")  # As the Extensions Index reads it.
    assert said["DEPENDS"].split() == CATALOG_ENTRY["build_dependencies"] == ["PyTorch"]
    assert CATALOG_ENTRY["scm_url"] == said["HOMEPAGE"] + ".git"
    assert all(f'"{said[key]}"' in plain for key in ("HOMEPAGE", "ICONURL", "SCREENSHOTURLS"))
    for address in [said["ICONURL"], *said["SCREENSHOTURLS"].split()]:
        assert (ROOT / address.partition("/raw/main/")[2]).is_file()


def test_the_installed_modules_open_bare_and_then_run_their_job_without_torch_in_slicer(build, start_slicer):
    seen = start_slicer(build / "qt-scripted-modules", MODULES[0].name)
    assert Path(seen["package"]).is_relative_to(build)
    for module in MODULES:
        described = seen["modules"][module.name]
        assert (described["title"], described["helpText"]) == (module.title, module.help)
        assert "not a medical device" in described["acknowledgementText"]
    assert "must be installed" in seen["offers"][MODULES[0].name]
    assert seen["self_test"] == [1, []]
    assert not seen["torch"]
    assert not seen["numba_debugs"]


def test_the_modules_and_the_sample_open_bare_from_a_plain_clone(start_slicer):
    seen = start_slicer(SOURCE, "--sample")
    assert Path(seen["thumbnail"]).is_file()
    assert seen["sample_sequences"] > 0
    assert seen["dicom_plugins"] == ["MotionModel"]
    assert seen["logics"] == {module.name: [module.logic.partition(":")[2]] * 2 for module in MODULES}
    assert set(seen["modules"]) == {module.name for module in MODULES}
    assert Path(seen["package"]).is_relative_to(SOURCE)


def test_the_catalog_entry_follows_the_schema(slicer_facts):
    schema = json.loads((slicer_facts / "catalog-entry-schema-v1.0.2.json").read_text(encoding="utf-8"))
    jsonschema.validate(CATALOG_ENTRY, schema)
    assert CATALOG_ENTRY["$schema"] == schema["$id"]
