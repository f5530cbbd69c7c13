"""Run the desktop tests in an installed Slicer: ``python -m Testing.desktop /path/to/Slicer [pytest's arguments]``.

Slicer gets a private X display of a laptop's size, settings that are thrown away, and a folder of its own for the
packages that it lacks. That folder, Slicer's output and the screenshots are in ``build/desktop``.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
OUT = ROOT / "build" / "desktop"
_SCREEN = "1366x768x24"
_LONGEST_S = 3600


@contextmanager
def _display():
    read, write = os.pipe()
    command = ["Xvfb", "-displayfd", str(write), "-screen", "0", _SCREEN, "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, pass_fds=[write], stderr=subprocess.DEVNULL) as server:
        os.close(write)
        try:
            with os.fdopen(read) as number:
                yield f":{int(number.readline())}"
        finally:
            server.terminate()


def _environment(home, display, arguments):
    own = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "WAYLAND_DISPLAY")}
    return own | {
        "DISPLAY": display,
        "XDG_CONFIG_HOME": str(home),
        "XDG_RUNTIME_DIR": str(home),
        "TMPDIR": str(home),
        "MOTIONMODEL_TESTS": json.dumps(
            {"home": str(home), "out": str(OUT), "arguments": arguments, "config": own.get("XDG_CONFIG_HOME", "")}
        ),
    }


def _follow(slicer, report):
    deadline = time.monotonic() + _LONGEST_S
    with report.open(encoding="utf-8") as lines:
        while slicer.poll() is None and time.monotonic() < deadline:
            time.sleep(0.3)
            print(lines.read(), end="", flush=True)
        print(lines.read(), end="")


def main(program, *arguments):
    if not shutil.which(program) or Path(program).is_dir():
        sys.exit(f"'{program}' is not a program. Give the path of Slicer's launcher, as in SLICER=/opt/Slicer/Slicer.")
    OUT.mkdir(parents=True, exist_ok=True)
    (OUT / "slicer.log").unlink(missing_ok=True)
    command = [program, "--no-splash", "--disable-settings", "--ignore-slicerrc"]
    command += ["--additional-module-path", ROOT / "MotionModel", "--python-script", Path(__file__).with_name("run.py")]
    with tempfile.TemporaryDirectory() as name, _display() as display, (OUT / "slicer.log").open("a") as log:
        home = Path(name)
        (home / "report").touch()
        environment = _environment(home, display, arguments)
        slicer = subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=ROOT, start_new_session=True)
        try:
            _follow(slicer, home / "report")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(slicer.pid, signal.SIGKILL)
        if not (home / "status").exists():
            sys.exit(f"Slicer stopped before the tests ended. Its output is in {log.name}.")
        status = int((home / "status").read_text())
        if not status and slicer.wait():
            sys.exit(f"Slicer did not close cleanly. Its output is in {log.name}.")
        sys.exit(status)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("The tests were stopped."))
    main(*sys.argv[1:] or [""])
