"""The packages that Slicer lacks, and installing them without touching those it has."""

import importlib
import importlib.metadata
import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.panels.host import Host
from motionmodel.translation import tr as _

REQUIREMENTS = {
    "safetensors": "safetensors>=0.4",
    "cattrs": "cattrs>=24.1",
    "nrrd": "pynrrd>=1.1",
    "typer": "typer>=0.16",
    "rich": "rich>=13",
    "matplotlib": "matplotlib>=3.8",
    "contourpy": "contourpy>=1.2",
    "PIL": "pillow>=10.1",
    "threadpoolctl": "threadpoolctl>=3.2",
    "jinja2": "Jinja2>=3.1",
    "pyigtl": "pyigtl>=0.3",
    "anycrc": "anycrc>=2.1",
    "nibabel": "nibabel>=5.2",
    "jpeg_ls": "pyjpegls>=1.4",
    "av": "av>=12",
    "numba": "numba>=0.60",
    "torch": "torch>=2.2",
}
"""By the name that is imported. Slicer has the project's other dependencies."""

_WORKERS_OWN = {"numpy": "numpy>=1.26.4,<2", "numba": REQUIREMENTS["numba"]}
"""Slicer for macOS is built for Intel. There the last torch needs numpy 1, and the last numba refuses numpy 2.4."""

_WHEELS = {"PIP_PREFER_BINARY": "1", "PIP_ONLY_BINARY": "numba,llvmlite"}
"""An older wheel is better than a newer source release, and these two cannot be built without LLVM."""


def missing(host: Host) -> list[str]:
    """The requirements that are not installed. Nothing is imported to find out."""
    private = [line for name, line in _private().items() if not (host.packages_folder() / name).is_dir()]
    return [*missing_from_slicer(), *private]


def _private() -> dict[str, str]:
    """What goes in a folder that only the worker sees."""
    on_intel_mac = sys.platform == "darwin" and platform.machine() == "x86_64"
    return _WORKERS_OWN if on_intel_mac and not importlib.metadata.version("numpy").startswith("1.") else {}


def missing_from_slicer() -> list[str]:
    """The requirements that Slicer's own Python should have, and has not."""
    importlib.invalidate_caches()
    shared = (name for name in REQUIREMENTS if name not in _private())
    return [REQUIREMENTS[name] for name in shared if importlib.util.find_spec(name) is None]


def has_torch_extension() -> bool:
    """Whether Slicer's PyTorch extension is there, to choose the build of torch. Otherwise pip does."""
    return importlib.util.find_spec("PyTorchUtils") is not None


def install(host: Host) -> None:
    """Install what is missing. The first step that fails stops the rest, with pip's reason in an `InputError`."""
    wanted = missing_from_slicer()
    torch = REQUIREMENTS["torch"] if has_torch_extension() else ""
    with tempfile.TemporaryDirectory() as name:
        log = Path(name, "pip.log")
        try:
            with versions_held(), _environment(PIP_LOG=str(log)):
                if plain := [requirement for requirement in wanted if requirement != torch]:
                    host.install_packages(plain)
                if torch in wanted:
                    host.install_torch(torch.removeprefix("torch"))
            if any(requirement in missing(host) for requirement in _private().values()):
                with _environment(PIP_LOG=str(log), **_WHEELS):
                    host.install_packages(["--target", str(host.packages_folder()), *_private().values()])
        except subprocess.CalledProcessError as error:
            failure = _(
                "The installation failed, and Slicer's own packages are unchanged.\n\n{cause}\n\n"
                "Check the internet connection and the free disk space, then try again."
            )
            raise InputError(failure.format(cause=_cause(log, error))) from error
    if absent := missing(host):
        failure = _("The installation ended without {names}. Restart Slicer and try again.")
        raise InputError(failure.format(names=", ".join(absent)))


@contextmanager
def versions_held() -> Iterator[None]:
    """Keep any pip that starts in the block, such as the PyTorch extension's, from replacing an installed package."""
    # Of two copies, the one that Python imports comes first.
    names = sorted({found.name for found in importlib.metadata.distributions() if found.name})
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("".join(f"{name}=={importlib.metadata.version(name)}\n" for name in names), "utf-8")
        # pip would split a plain path at its spaces.
        with _environment(PIP_CONSTRAINT=constraints.as_uri(), **_WHEELS):
            yield


def _cause(log: Path, error: subprocess.CalledProcessError) -> str:
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines() if log.exists() else []
    causes = [line.partition("ERROR: ")[2] for line in lines if "ERROR: " in line]
    return "\n".join(causes[:3]) or f"pip's exit status was {error.returncode}; its output is in the Python console."


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
