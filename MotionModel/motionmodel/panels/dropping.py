"""Which dropped files are ours. Slicer asks while they are still being dragged, so this reads little of them."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from motionmodel.errors import InputError

_MOST_HEADER_BYTES = 10_000_000
_MOST_TRACE_BYTES = 2_000_000
_LEAST_SAMPLES = 20
_STATES = "states.safetensors"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def to_open(dropped: Iterable[Path]) -> list[Path]:
    """A result's file of states stands for its folder."""
    return [path.parent if path.name == _STATES else path for path in dropped]


def module_for(paths: Sequence[Path]) -> str | None:
    """The module that should open these, or None if there is no model, result, trace or weights file among them."""
    stored = [_description(path / _STATES if path.is_dir() else path) for path in paths]
    if stored and all(description and description.get("content") == "weights" for description in stored):
        return "MotionTrain"
    return "MotionTrack" if any(stored) or any(map(_is_trace, paths)) else None


def _description(path: Path) -> dict | None:
    """What we wrote in a safetensors file, whatever its suffix. Slicer may not have that package yet."""
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length)) if length < _MOST_HEADER_BYTES else {}
        return dict(json.loads(header["__metadata__"]["motionmodel"]))
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _is_trace(path: Path) -> bool:
    from motionmodel.io.tables import read_trace

    try:
        is_table = path.suffix.lower() in _TABLE_SUFFIXES and path.stat().st_size < _MOST_TRACE_BYTES
        return is_table and len(read_trace(path).times_s) >= _LEAST_SAMPLES
    except (InputError, OSError):
        return False
