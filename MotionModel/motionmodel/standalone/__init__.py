"""Runs the panels and viewers without desktop Slicer, on slicer-core and PySide6. Not part of the extension."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.standalone.fallback import supply_qt

__all__ = ["has_display", "open_viewer", "supply_qt"]


def open_viewer(paths: Sequence[Path | str] = ()) -> None:
    """Show the panels and views with these files (a scene, images, annotations), until the user closes the window."""
    files = [Path(path) for path in paths]
    for file in files:
        if not file.exists():
            raise InputError(f"{file} does not exist. Check the path.")
    if not all(map(importlib.util.find_spec, ("slicer_core", "PySide6"))):
        raise InputError('The viewer is not installed. In the clone, run: pip install ".[viewer]"')
    if not has_display():
        raise InputError("The viewer needs a display, and there is none. Run it on a desktop, or through ssh -X.")
    supply_qt()
    from motionmodel.standalone.window import run

    run(files)


def has_display() -> bool:
    """Whether a window can be opened."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))
