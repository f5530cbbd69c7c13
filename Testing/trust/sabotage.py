"""``python -m Testing.trust.sabotage FOLDER COMMAND...`` runs a command again and again, and breaks each run.

One run is killed at each change that it makes to the disk, and others find the disk full. After each, a line of JSON
gives the exit status, the message and a digest of every visible file in FOLDER. Runs are forked, to share the imports.
"""

import hashlib
import json
import os
import resource
import sys
import tempfile
from itertools import count
from pathlib import Path

import motionmodel.workflows.exporting
import motionmodel.workflows.fitting
import motionmodel.workflows.reconstructing
import motionmodel.workflows.tracking  # noqa: F401
from motionmodel.cli.main import main
from motionmodel.matching import outlines, patches

KILLED = 137
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.chmod"}


def visible(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    named = {file.relative_to(folder).as_posix(): file for file in files}
    return {
        name: hashlib.sha1(file.read_bytes()).hexdigest()
        for name, file in named.items()
        if not any(part.startswith(".") for part in name.split("/"))
    }


def die_at(moment):
    changes = count()

    def watch(event, arguments):
        opens_to_write = event == "open" and arguments[2] & os.O_CREAT
        if (opens_to_write or event in CHANGES) and next(changes) == moment:
            os._exit(KILLED)

    sys.addaudithook(watch)


def fill_disk_at(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def attempt(folder, command, fault, when):
    with tempfile.TemporaryFile("w+") as printed:
        if not (child := os.fork()):
            os.dup2(printed.fileno(), 1)
            os.dup2(printed.fileno(), 2)
            fault(when)
            try:
                main(command)
            except SystemExit as stop:
                os._exit(stop.code or 0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        printed.seek(0)
        outcome = {"fault": fault.__name__, "status": status, "message": printed.read(), "files": visible(folder)}
    print(json.dumps(outcome), flush=True)
    return status


if __name__ == "__main__":
    folder, command = Path(sys.argv[1]), sys.argv[2:]
    if "track" in command:
        patches.load_loops()
        outlines.load_loops()
    largest = max((folder / name).stat().st_size for name in visible(folder))
    for size in (600, largest // 2):
        attempt(folder, command, fill_disk_at, size)
    for moment in count(0, 2):
        if attempt(folder, command, die_at, moment) != KILLED:
            break
