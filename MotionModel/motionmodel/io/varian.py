"""Varian's RPM and RGSC breathing traces (.vxp): ``key=value`` lines under [Header], and then rows under [Data]."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.io.csv_reader import CsvTable
from motionmodel.io.limits import MAX_ROWS, MAX_TEXT_BYTES, check_limit, damaged, existing, parsing


@dataclass(frozen=True, eq=False)
class Vxp:
    """A ``table`` of time and amplitude, the millimetres in its unit, and whether it rises or falls to ``inhale``."""

    table: CsvTable
    scale: float
    inhale: str | None
    notes: tuple[str, ...]


def is_vxp(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024).lower()
    return path.suffix.lower() == ".vxp" or (b"[header]" in start and b"data_layout" in start)


def read_vxp(path: Path) -> Vxp:
    check_limit(path, existing(path).stat().st_size, MAX_TEXT_BYTES, "bytes")
    raw = path.read_bytes()
    is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # The patient's ID can be in any code page, and is not needed.
    lines = [line.strip() for line in raw.decode("utf-16" if is_wide else "utf-8", "replace").lower().splitlines()]
    check_limit(path, len(lines), MAX_ROWS, "lines")
    start = next((number + 1 for number, line in enumerate(lines) if line.startswith("[data]")), 0)
    header = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in lines[:start])}
    names = re.findall(r"\w+", header.get("data_layout", ""))
    if not {"amplitude", "timestamp"} <= set(names):
        raise damaged(path, "it lacks [Data], or a Data_layout that names the amplitude and the timestamp")
    rows = {n + 1: [cell.strip() for cell in lines[n].split(",")] for n in range(start, len(lines)) if lines[n]}
    if rows and len(rows[max(rows)]) < len(names):
        del rows[max(rows)]  # The recording stopped in the middle of a line.
    if not rows:
        raise damaged(path, "it has no samples")
    if wrong := [line for line, row in rows.items() if len(row) < len(names) or any(row[len(names) :])]:
        cause = f"{path}, line {wrong[0]}: the row does not have the {len(names)} cells that Data_layout names."
        raise InputError(cause, "export it again, with decimal points")
    columns = dict(zip(names, zip(*rows.values(), strict=False), strict=False))
    blank = [""] * len(rows)

    def table(heads: list[str] | None, *wanted: str) -> CsvTable:
        return CsvTable(path, heads, [columns.get(name, blank) for name in wanted], list(rows), ",", [])

    with parsing(path, "as a Varian trace"):
        scale = float(header.get("scale_factor", "").replace(",", ".") or 0)
    amplitudes, phases, flags = map(table(None, "amplitude", "phase", "validflag").numbers, range(3))
    # The phase is in radians from end-inhale. Which way the amplitude runs varies from system to system.
    agreement = (
        np.nansum((amplitudes - np.nansum(amplitudes) / len(rows)) * np.cos(phases)) if np.ptp(phases) > 3 else 0
    )
    flagged = int(np.sum(flags < 0))
    notes = (f"The recorder flagged {flagged} sample(s) as a lost marker or irregular breathing.",) * (flagged > 0)
    has_scale = 0 < scale < np.inf
    heads = ["time_ms", "amplitude_mm" if has_scale else "amplitude"]
    inhale = None if not agreement else "up" if agreement > 0 else "down"
    return Vxp(table(heads, "timestamp", "amplitude"), scale if has_scale else 1.0, inhale, notes)
