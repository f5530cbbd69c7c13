"""``python Testing/windows/run.py [PYTEST ARGUMENTS]`` runs tests on Windows's Python, under Wine.

It keeps that Python, PyPI's Windows wheels and Wine's settings in ``.venv-windows``, and makes them on first use.
Every temporary file, input and output lies below folders called Müller and 肝臓.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOME = ROOT / ".venv-windows"
PYTHON, TEMPORARY = HOME / "python", HOME / "Müller" / "肝臓"

TESTS = [
    "Testing/windows",
    "Testing/imaging",
    "Testing/motion",
    "Testing/io",
    "--ignore=Testing/io/test_slicer_reads_ours.py",
    "Testing/live/test_wire.py",
    "Testing/live/test_server.py",
]
"""Those that touch files, pipes and sockets, and enough of the rest to load every compiled library."""

ALSO = ("pytest", "hypothesis", "colorama", "filelock", "fsspec", "networkx", "setuptools", "sympy")

OLDER = {"typer": "typer==0.20.0", "safetensors": "safetensors==0.4.2"}
"""Wine 8 cannot load what newer Rust builds, which later releases of these hold or need."""

ENVIRONMENT = os.environ | {
    "WINEPREFIX": str(HOME / "wine"),
    "WINEDEBUG": "-all",
    # Wine's own C runtime lacks parts of Microsoft's, and its .NET and browser would ask to be downloaded.
    "WINEDLLOVERRIDES": "ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml,winemenubuilder.exe=",
    "KMP_AFFINITY": "disabled",  # torch's OpenMP asks Windows about the processors in a way that Wine cannot answer.
    "LC_ALL": "C.UTF-8",  # For Wine to read the names of files. Windows's code page is then still 1252.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def run(*command, **more):
    subprocess.run([str(part) for part in command], check=True, env=ENVIRONMENT | more)


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


def set_up(pins):
    if not shutil.which("micromamba"):
        sys.exit("Install micromamba, which fetches Windows's Python from conda-forge.")
    shutil.rmtree(HOME, ignore_errors=True)
    create = ("micromamba", "create", "--yes", "--quiet", "--platform", "win-64", "--channel", "conda-forge")
    run(*create, "--prefix", PYTHON, "python=3.12", CONDA_OVERRIDE_WIN="10")
    (PYTHON / "DLLs" / "_wmi.pyd").unlink()  # It hangs under Wine, and Python does without it.
    constraints = HOME / "constraints.txt"
    constraints.write_text("\n".join(OLDER.get(line.partition("==")[0], line) for line in pins.splitlines()))
    pip = (sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--constraint", constraints)
    pip = (*pip, "--target", PYTHON / "Lib" / "site-packages")
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wheels = (*pip, "--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:")
    # pip takes the platform in a requirement for this computer's. It would miss colorama, and give torch Linux's CUDA.
    run(*wheels, *(name for name in wanted if not name.startswith(("pyigtl", "torch"))), *ALSO)
    run(*wheels, "--no-deps", "torch")
    run(*pip, "--no-deps", "pyigtl", "crcmod")  # crcmod has no wheel, so it runs uncompiled, as it does for users.
    run("wine", "winecfg", "-v", "win10")
    for name in ("TEMP", "TMP"):
        run("wine", "reg", "add", r"HKCU\Environment", "/f", "/v", name, "/d", on_windows(TEMPORARY))


def main(arguments):
    pins, stamp = (ROOT / "constraints.txt").read_text(), HOME / "pins"
    if not stamp.exists() or stamp.read_text() != pins:
        set_up(pins)
        stamp.write_text(pins)
    shutil.rmtree(TEMPORARY, ignore_errors=True)
    TEMPORARY.mkdir(parents=True)
    paths = {"PYTHONPATH": ROOT / "MotionModel", "WINEPATH": PYTHON / "Library" / "bin"}
    environment = ENVIRONMENT | {name: on_windows(path) for name, path in paths.items()}
    pytest = ["wine", str(PYTHON / "python.exe"), "-m", "pytest", "-q", "-o", f"cache_dir={HOME.name}/cache"]
    # Through a pipe, since Windows's Python cannot start on the file or the terminal that Wine would hand it.
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*pytest, *(arguments or TESTS)], cwd=ROOT, env=environment, **options) as tests:
        for text in iter(tests.stdout.read1, b""):
            print(text.decode("cp1252", "replace"), end="", flush=True)
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
