"""Tables of where landmarks truly are in the frames of a cine."""

from __future__ import annotations

import unicodedata
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.io.annotations import table_points
from motionmodel.io.csv_reader import read_table, words
from motionmodel.io.limits import check_limit

_MOST_POSITIONS = 20_000_000


def read_truth(path: Path, frames: int) -> dict[str, np.ndarray]:
    """Each label's LPS positions (frames, 3), NaN in the frames that the table leaves out."""
    table = read_table(path)
    column = next((column for column, name in enumerate(table.names or ()) if words(name)[:1] == ["frame"]), None)
    rows = list(table_points(path))
    if column is None or len(rows) != len(table.lines) or not all(label for label, _ in rows):
        raise InputError(f"{path} needs a frame, a label and a position in each row.", "head it frame,label,l,p,s")
    labels = dict.fromkeys(label for label, _ in rows)
    check_limit(path, len(labels) * frames, _MOST_POSITIONS, "labels times frames")
    paths = {label: np.full((frames, 3), np.nan) for label in labels}
    spellings: dict[str, str] = {}
    for row, (frame, (label, point)) in enumerate(zip(table.numbers(column).tolist(), rows, strict=True)):
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if first != label:
            raise table.error(row, f"“{label}” looks like “{first}” above", "Spell each landmark in one way")
        if not (0 <= frame < frames and frame.is_integer()):
            raise table.error(row, f"the cine has no frame {frame:g}", f"Count frames from 0 to {frames - 1}")
        if np.isfinite(point).all():
            if np.isfinite(paths[label][int(frame)]).all():
                raise table.error(row, f"{label} already has a position in frame {frame:g}", "Keep one of them")
            paths[label][int(frame)] = point
    return paths
