"""Installing what Slicer lacks, with the real pip and wheels made here."""

import os
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from motionmodel.panels import desktop, packages
from motionmodel.panels.desktop import DesktopHost
from motionmodel.panels.first_run import SetUpLine, ensure_installed
from motionmodel.panels.host import Host
from motionmodel.panels.jobs import Worker

pytestmark = pytest.mark.usefixtures("qt_application")


class PipHost(Host):
    """Installs from a folder of wheels into another folder, and agrees to whatever it is asked."""

    def __init__(self, folder):
        self.wheels, self.site = folder / "wheels", folder / "site"
        self.wheels.mkdir()
        self.site.mkdir()
        self.questions, self.errors, self.steps = [], [], []
        self.answer = True

    def offer(self, name, version="1.0", requires=None):
        info = f"{name}-{version}.dist-info"
        needs = f"Requires-Dist: {requires}\n" if requires else ""
        with zipfile.ZipFile(self.wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", "")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")

    def offer_source(self, name, version):
        """A release that cannot be built."""
        (self.wheels / f"{name}-{version}.tar.gz").touch()

    def install_packages(self, pip_arguments):
        self.steps.append("pip")
        pip = [sys.executable, "-m", "pip", "install", "--no-index", "--find-links", self.wheels, "--target", self.site]
        subprocess.run([*pip, *pip_arguments], check=True, capture_output=True)

    def install_torch(self, version_requirement):
        self.steps.append(f"torch{version_requirement}, constrained: {'PIP_CONSTRAINT' in os.environ}")
        (self.site / "pretend_torch.py").touch()

    def packages_folder(self):
        return self.site.with_name("private")

    def confirm(self, question):
        self.questions.append(question)
        return self.answer

    def show_error(self, message):
        self.errors.append(message)


@pytest.fixture
def host(tmp_path, monkeypatch):
    folder = tmp_path / "First Last"  # As in many a home folder on Windows.
    folder.mkdir()
    host = PipHost(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.syspath_prepend(host.site)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(SetUpLine, "device", "CPU")
    monkeypatch.setattr(packages, "REQUIREMENTS", {"needy": "needy>=1", "torch": "torch>=2.2"})
    monkeypatch.setattr(packages, "has_torch_extension", lambda: True)
    find = packages.importlib.util.find_spec
    monkeypatch.setattr(packages.importlib.util, "find_spec", lambda name: find(name.replace("torch", "pretend_torch")))
    return host


def test_one_prompt_installs_everything_and_the_offer_goes(host):
    host.offer("needy")
    line = SetUpLine(host, Worker())
    line.refresh()
    assert not line.install_button.isHidden()

    line.install_button.click()
    assert ensure_installed(host)
    assert len(host.questions) == 1
    assert "needy, torch" in host.questions[0]
    assert host.steps == ["pip", "torch>=2.2, constrained: True"]
    assert (line.install_button.isHidden(), line.label.text, host.errors) == (True, "Device: CPU", [])
    assert "PIP_CONSTRAINT" not in os.environ
    line.cleanup()


def test_declining_installs_nothing(host):
    host.answer = False
    assert not ensure_installed(host)
    assert (host.steps, host.errors) == ([], [])


@pytest.mark.parametrize("slicers_own", ["numpy", "SimpleITK"])
def test_a_package_that_would_replace_slicers_own_stops_the_installation_with_the_cause(host, slicers_own):
    host.offer("needy", requires=f"{slicers_own}<1")
    host.offer(slicers_own, "0.1")
    assert not ensure_installed(host)
    assert list(host.site.iterdir()) == []
    assert host.steps == ["pip"]
    assert "conflicting dependencies" in host.errors[0]


def test_on_an_intel_mac_numpy_1_and_numba_go_in_a_folder_for_the_worker_alone(host, monkeypatch):
    monkeypatch.setattr(packages, "REQUIREMENTS", {"torch": "torch>=2.2", "numba": "numba>=0.60"})
    monkeypatch.setattr(packages, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(packages.platform, "machine", lambda: "x86_64")
    host.offer("numpy", "1.26.4")
    host.offer("numpy", "2.3.0")
    host.offer("llvmlite", "0.45.1")
    host.offer("numba", "0.62.1", requires="llvmlite")
    host.offer_source("numba", "0.68.0")
    host.offer_source("llvmlite", "0.50.0")
    assert ensure_installed(host), host.errors
    installed = {folder.name.removesuffix(".dist-info") for folder in host.packages_folder().glob("*.dist-info")}
    assert installed == {"numpy-1.26.4", "numba-0.62.1", "llvmlite-0.45.1"}
    assert [file.name for file in host.site.iterdir()] == ["pretend_torch.py"]


def test_a_wheel_is_preferred_to_a_newer_source_release(host):
    host.offer("needy", "1.0")
    host.offer_source("needy", "2.0")
    assert ensure_installed(host), host.errors
    assert (host.site / "needy-1.0.dist-info").is_dir()


def test_the_pytorch_extension_installs_torch_without_importing_it_here(monkeypatch):
    class Logic:
        def installTorch(self, askConfirmation, torchVersionRequirement):
            asked.append((askConfirmation, torchVersionRequirement))
            import torch

            asked.append(torch)

    asked = []
    monkeypatch.setattr(desktop, "_one_dialog", nullcontext)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", SimpleNamespace(PyTorchUtilsLogic=Logic))
    DesktopHost().install_torch(">=2.2")
    assert asked == [(False, ">=2.2")]
    assert "torch" not in sys.modules


def test_without_the_pytorch_extension_pips_torch_is_offered_and_comes_with_the_rest(host, monkeypatch):
    monkeypatch.setattr(packages, "has_torch_extension", lambda: False)
    monkeypatch.setitem(packages.REQUIREMENTS, "torch", "pretend_torch>=2.2")
    host.offer("needy")
    host.offer("pretend_torch", "2.2")
    assert ensure_installed(host), host.errors
    assert host.steps == ["pip"]
    assert "Extensions Manager" in host.questions[0]


def test_the_first_run_knows_every_dependency_that_slicer_lacks():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    slicers_own = ("numpy", "scipy", "SimpleITK", "pydicom")
    assert {line for line in project["dependencies"] if not line.startswith(slicers_own)} == {
        *packages.REQUIREMENTS.values()
    }


def test_the_panel_names_the_device_that_a_worker_found(window, wait_until, monkeypatch):
    monkeypatch.setattr(SetUpLine, "device", None)
    line = SetUpLine(window.host, worker := Worker())
    line.refresh()
    wait_until(lambda: "checking" not in line.label.text)
    assert line.label.text.startswith(("Device: CPU", "Device: GPU"))
    line.cleanup()
    worker.stop()


def test_a_gpu_that_torch_has_no_kernel_for_is_passed_over_and_reported(cli, monkeypatch):
    import torch

    from motionmodel import device

    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(device, "_fault", device._fault.__wrapped__)
    assert cli("device").startswith("CPU (cuda:0 was skipped: CUDA error: no kernel image")
