"""A workflow that behaves well or badly, as a test asks."""

import ctypes
import os
import time
from dataclasses import dataclass
from pathlib import Path

from motionmodel.errors import InputError, give


@dataclass(frozen=True)
class Words:
    text: str


def trial(request, progress, notify):
    how = request.text
    print("half a line from some library", end="", flush=True)
    progress("Working", 0.25)
    if how == "refuse":
        raise InputError("cine.nrrd is empty.", give("model", "a 3D model"), give("seed", "a seed"))
    if how == "open":
        Path("missing.nrrd").stat()
    if how == "raise":
        raise ZeroDivisionError("a bug")
    if how == "die":
        os.kill(os.getpid(), 9)
    if how == "wait":
        try:
            for _ in range(6000):
                time.sleep(0.01)
        finally:
            notify(Words("tidied up"))
    if how == "freeze":
        ctypes.PyDLL(None).sleep(60)  # Holds the interpreter lock, as a long native call can.
    if how == "numpy":
        import numpy

        return Words(numpy.__version__)
    if how == "loaders":
        from motionmodel.training.recipe import NO_LOADER_PROCESSES

        return Words("none" if NO_LOADER_PROCESSES.is_set() else "some")
    notify(request)
    return Words(how.upper())
