"""What an evaluation offers and what it writes, for a panel. This module does not import torch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.io.csv_reader import as_typed, read_table

SUMMARY_FILE = "summary.csv"
PAGE_FILE = "report.html"

NO_MOTION, HOLD = "no-motion", "hold"
BASELINES = {NO_MOTION: "Nothing moves from the reference.", HOLD: "The last true position, or frame, is held."}
CORRECTED = "+correct"
"""After a correctable method's name, it is corrected by the image."""

IN_3D, IN_PLANE = "3D", "in-plane"
"""The two tasks: with a model of the patient, and from the cine alone."""

STUDIES = {
    "compare": "Methods side by side",
    "shift": "A shifted imaging plane that is not reported",
    "position": "A shifted imaging plane that is reported",
    "planes": "Sagittal against coronal",
    "drift": "Drift over time",
    "depth": "Deeper breaths than the model saw",
    "frames": "Number of input frames",
    "ablation": "Ablations",
    "latent": "The latent map, coloured by phase",
}

FIGURES = {
    "error_mm": "Mean error (mm)",
    "error_p95_mm": "95th percentile (mm)",
    "error_max_mm": "Worst (mm)",
    "error_l_mm": "L–R (mm)",
    "error_p_mm": "A–P (mm)",
    "error_s_mm": "S–I (mm)",
    "coverage_percent": "Within the 95% radius (%)",
    "radius95_mm": "95% radius (mm)",
    "ok_percent": "Frames trusted (%)",
    "ms_per_frame": "Time (ms a frame)",
    "ms_p99": "99th percentile (ms)",
    "field_error_mm": "Field error (mm)",
    "dice": "Dice",
    "surface_mm": "Surface distance (mm)",
    "surface_p95_mm": "Surface, 95th percentile (mm)",
    "mse": "MSE",
    "ncc": "NCC",
    "ssim": "SSIM",
    "psnr_db": "PSNR (dB)",
    "jacobian_deviation": "Mean |J − 1|",
    "folded_percent": "Folded (%)",
}
"""The columns of figures, with their headings."""

SUMMARY_COLUMNS = ("task", "condition", "horizon_ms", "rank", "method", "subjects", "error_sd_mm", *FIGURES, "gap")


@dataclass(frozen=True)
class SummaryRow:
    """One method at one horizon, over the subjects.

    Attributes:
        condition: What a study varied; otherwise empty.
        rank: By mean error, among the rows of this task, condition and horizon. None unless it ran on all subjects.
        error_sd_mm: The standard deviation of the subjects' mean errors.
        figures: Those of ``FIGURES`` that could be measured.
        gap: Why subjects are missing, if any are.
    """

    task: str
    condition: str
    horizon_ms: float
    rank: int | None
    method: str
    subjects: int
    error_sd_mm: float | None
    figures: dict[str, float]
    gap: str = ""

    @property
    def cells(self) -> list[object]:
        """In the order of ``SUMMARY_COLUMNS``."""
        return [self.figures.get(name) if name in FIGURES else getattr(self, name) for name in SUMMARY_COLUMNS]


def read_summary(path: Path) -> list[SummaryRow]:
    """The rows of a summary, or of the one in an evaluation's folder, in order of rank within each horizon."""
    table = read_table(path / SUMMARY_FILE if path.is_dir() else path)
    columns = {name.lower(): column for column, name in enumerate(table.names or ()) if name.lower() in SUMMARY_COLUMNS}
    if not {"task", "method", "horizon_ms", "subjects"} <= columns.keys():
        raise InputError(f"{path} is not a summary.", f"give the {SUMMARY_FILE} of an evaluation")
    texts = {
        name: table.columns[columns.pop(name)] for name in ("task", "condition", "method", "gap") if name in columns
    }
    numbers = {name: table.numbers(column).tolist() for name, column in columns.items()}
    rows = []
    for row in range(len(table.lines)):
        text = {name: as_typed(cells[row]) for name, cells in texts.items()}
        known = {name: values[row] for name, values in numbers.items() if not math.isnan(values[row])}
        rows.append(
            SummaryRow(
                text["task"],
                text.get("condition", ""),
                known.get("horizon_ms", 0.0),
                int(known["rank"]) if "rank" in known else None,
                text["method"],
                int(known.get("subjects", 0)),
                known.get("error_sd_mm"),
                {name: known[name] for name in FIGURES if name in known},
                text.get("gap", ""),
            )
        )
    return rows


def heading(task: str, condition: str, horizon_ms: float) -> str:
    return ", ".join(filter(None, (task, condition, f"{horizon_ms:g} ms ahead" if horizon_ms else "now")))


def summary_lines(rows: Sequence[SummaryRow]) -> Iterator[str]:
    """The ranking as plain text."""
    width = max(len(row.method) for row in rows)
    for group, own in groupby(rows, lambda row: (row.task, row.condition, row.horizon_ms)):
        yield f"Mean landmark error, {heading(*group)}:"
        for row in own:
            error = f"{row.figures['error_mm']:5.2f} mm" if row.subjects else "    –   "
            yield f"  {row.rank or '':>2} {row.method:{width}}  {error}  {row.gap}".rstrip()
