"""Finding the parts of a TrackRAD2025 case."""

from pathlib import Path
from typing import NamedTuple


class TrackradCase(NamedTuple):
    """The cine, and the target's contour on its first frame if the case has one."""

    frames: Path
    first_label: Path | None


def trackrad_case(path: Path) -> TrackradCase | None:
    """The case whose folder, or whose file of frames, is ``path``."""
    cines = sorted(path.glob("images/*_frames.mha")) if path.is_dir() else [path] * path.match("images/*_frames*.mha")
    if len(cines) != 1:
        return None
    label = cines[0].parents[1] / "targets" / cines[0].name.replace("_frames", "_first_label")
    return TrackradCase(cines[0], label if label.is_file() else None)
