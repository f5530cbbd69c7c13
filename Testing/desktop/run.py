"""The script that Slicer runs for ``python -m Testing.desktop``: it supplies packages, runs pytest and quits."""

import importlib.util
import json
import os
import subprocess
import sys
import sysconfig
import traceback
from contextlib import redirect_stdout
from pathlib import Path

import qt
import slicer

from motionmodel.panels import packages

GIVEN = json.loads(os.environ["MOTIONMODEL_TESTS"])
HOME = Path(GIVEN["home"])


def supply_packages():
    """Install what this Slicer lacks in a folder of our own, and let Slicer and its workers import from there."""
    prefix = str(Path(GIVEN["out"], f"packages-{slicer.app.applicationVersion}"))
    folders = {sysconfig.get_path(kind, vars={"base": prefix, "platbase": prefix}) for kind in ("purelib", "platlib")}
    sys.path += folders
    os.environ["PYTHONPATH"] = os.pathsep.join([*os.environ.get("PYTHONPATH", "").split(os.pathsep), *folders])
    if wanted := packages.missing_from_slicer() + ["pytest"] * (importlib.util.find_spec("pytest") is None):
        print("Installing", *wanted)
        with packages.versions_held():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--prefix", prefix, *wanted]
            with_pips_settings = os.environ | {"XDG_CONFIG_HOME": GIVEN["config"]}
            subprocess.run(pip, env=with_pips_settings, stdout=sys.stdout, stderr=sys.stdout, check=True)
        importlib.invalidate_caches()


def run_tests():
    import pytest

    sys.path.append(str(Path.cwd()))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # Nothing is captured, so that what Python prints reaches Slicer's error log as it would for a user.
    options = ["-q", "--noconftest", "--capture=no", "-o", "testpaths=Testing/desktop", "--tb=short"]
    options += ["-W", "ignore:Setting the shape:DeprecationWarning"]
    plugins = ["-p", "Testing.desktop.fixtures", "-p", "no:logging", "-p", "no:faulthandler"]
    return pytest.main([*options, *plugins, *GIVEN["arguments"]])


def main():
    with (HOME / "report").open("a", buffering=1, encoding="utf-8") as report, redirect_stdout(report):
        try:
            print(f"3D Slicer {slicer.app.applicationVersion}, revision {slicer.app.revision}, Qt {qt.qVersion()}")
            supply_packages()
            (HOME / "status").write_text(str(int(run_tests())))
        except Exception:
            traceback.print_exc(file=report)
    slicer.util.exit(0)


qt.QTimer.singleShot(0, main)
