"""Top-level modules for a process that has no real ones. See `motionmodel.standalone.supply_qt`."""

import sys
from pathlib import Path


def supply_qt() -> None:
    """Let ``import qt`` and ``import ctk`` find the stand-ins. They come last on the path, so real ones win."""
    if (folder := str(Path(__file__).parent)) not in sys.path:
        sys.path.append(folder)
