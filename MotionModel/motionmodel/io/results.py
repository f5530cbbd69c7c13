"""The folder of a tracked result."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path

import numpy as np
import scipy

from motionmodel.io.atomic import atomic_folder
from motionmodel.io.limits import existing, parsing
from motionmodel.io.models import read_arrays, write_arrays
from motionmodel.io.tables import as_text, write_table
from motionmodel.motion import TrackedMotion, Trajectories
from motionmodel.motion.arrays import pack_result, unpack_result
from motionmodel.motion.breathing import breathing_statistics, setup_shift_of, setup_shifts
from motionmodel.motion.local import STATUSES
from motionmodel.motion.measured import measured_axes

_STATES = "states.safetensors"
RESULT_FILES = ("landmarks.csv", "frames.csv", "summary.json", _STATES)


def write_positions(path: Path, horizons: Sequence[Trajectories]) -> None:
    """A table as ``landmarks.csv`` is, from the trajectories at each horizon.

    An hour has millions of rows. Those of one frame differ only in their numbers, so they are filled in at once.
    """
    blank, places = io.StringIO(), count(2 + len(horizons[0].labels))
    for paths in horizons:
        for number, label in enumerate(paths.labels):
            text = str(as_text(label)).replace("{", "{{").replace("}", "}}")
            figures = [f"{{{next(places)}:z.3f}}" for _ in range(4)]
            csv.writer(blank).writerow(["{0}", "{1}", f"{paths.horizon_ms:.15g}", text, *figures, f"{{{2 + number}}}"])
    fill, now = blank.getvalue().format, horizons[0]
    verdicts = np.char.add(np.where(now.target_ok, "1,", "0,"), now.status)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("frame,time_s,horizon_ms,label,l,p,s,radius95_mm,ok,status\r\n")
        for frame, time_s in enumerate(now.times_s.round(6).tolist()):
            numbers = [np.column_stack([paths.positions[frame], paths.radii95_mm[frame]]) for paths in horizons]
            file.write(fill(str(frame), str(time_s), *verdicts[frame].tolist(), *np.ravel(numbers).tolist()))


def _frame_rows(result: TrackedMotion) -> Iterator[tuple]:
    states = result.states
    numbers = (np.column_stack([states.match, setup_shifts(result)]).round(3) + 0.0).tolist()
    for frame, values in enumerate(numbers):
        match = None if result.is_from_trace else values[0]
        yield frame, round(float(states.times_s[frame]), 6), int(states.ok[frame]), match, *values[1:]


def _rounded(value: np.ndarray | float | None, axes: np.ndarray | None = None) -> object:
    """A vector has None along each axis that is not among the measured ``axes``."""
    if value is None:
        return None
    return np.where(
        True if axes is None or not np.ndim(value) else axes, np.round(value, 2) + 0.0, np.array(None)
    ).tolist()


def _degrees(rotation: np.ndarray) -> np.ndarray:
    return scipy.spatial.transform.Rotation.from_matrix(rotation).as_rotvec(degrees=True)


def summarise(result: TrackedMotion, now: Trajectories) -> dict[str, object]:
    """What was tracked and from what, with set-up, drift and breathing apart. ``now`` is at horizon 0."""
    shifts, axes, given = setup_shifts(result), measured_axes(result), result.provenance.setup
    breathing, trusted, status = now.positions - shifts[:, None], now.target_ok, now.status

    def statistics(target: int) -> dict[str, object]:
        found = breathing_statistics(now.times_s, breathing[:, target], trusted[:, target])
        return {name: _rounded(value, axes) for name, value in asdict(found).items()}

    return {
        "frames": len(result),
        "trusted_frames": int(result.states.ok.sum()),
        "method": result.method,
        "image_corrected": result.image_corrected,
        "model_from": result.model.evidence,
        "in_plane_only": not result.model.is_3d,
        "measured_and_assumed": result.statement,
        "planes": [plane.plane if result.model.reference.is_oriented else "unknown" for plane in result.planes],
        "horizons_ms": result.states.horizons_ms.tolist(),
        "setup": {
            "shift_lps_mm": _rounded(shifts[-1], axes | result.model.is_3d),
            "given_shift_lps_mm": None if given is None else _rounded(setup_shift_of(result.model, given)),
            "rotation_degrees": _rounded(_degrees(result.states.setups[-1, :3, :3])),
        },
        "hand_corrections": [asdict(correction) for correction in result.model.corrections],
        "breathing": {label: statistics(n) for n, label in enumerate(now.labels)},
        "status": {
            label: {name: int((status[:, n] == name).sum()) for name in STATUSES} for n, label in enumerate(now.labels)
        },
    }


def write_result_files(
    folder: Path, result: TrackedMotion, horizons: Sequence[Trajectories], extra: Mapping[str, object]
) -> None:
    """Fill a staging folder. ``horizons`` has the trajectories at each horizon, and ``extra`` joins the summary."""
    write_positions(folder / "landmarks.csv", horizons)
    header = ("frame", "time_s", "ok", "match", "setup_l", "setup_p", "setup_s")
    write_table(folder / "frames.csv", header, _frame_rows(result))
    summary = json.dumps({**summarise(result, horizons[0]), **extra}, indent=2)
    (folder / "summary.json").write_text(summary + "\n", encoding="utf-8")
    write_arrays(folder / _STATES, *pack_result(result))


def write_result(path: Path | str, result: TrackedMotion) -> None:
    with atomic_folder(path, names=RESULT_FILES, overwrite=True) as folder:
        write_result_files(folder, result, [result.trajectories(h) for h in result.states.horizons_ms], {})


def read_result(path: Path | str) -> TrackedMotion:
    """From the folder, or from its states file alone."""
    file = Path(path) / _STATES if existing(path).is_dir() else Path(path)
    stored = read_arrays(file, "a tracked result")
    with parsing(file, "as a result"):
        return unpack_result(*stored, str(path))
