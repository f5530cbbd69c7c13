"""What the panel says of images and results."""

from typing import Any

import numpy as np
import scipy

from motionmodel.errors import InputError
from motionmodel.imaging import Series
from motionmodel.methods.table import DEFAULT
from motionmodel.motion.breathing import breathing_statistics, setup_shift
from motionmodel.panels.remedies import worded
from motionmodel.scene.inputs import model_behind
from motionmodel.scene.nodes.images import read_series
from motionmodel.scene.tracked_cine import TrackedCine

_EVIDENCE = {"4d": "a 4D image", "pair": "two volumes", "volume": "one volume", "cine": "a cine alone"}


def describe_series(series: Series) -> str:
    grid, missing = series.images[0].grid, series.source.missing
    axes = 2 if grid.is_slice else 3
    size = " × ".join(map(str, grid.size[:axes]))
    spacing = "unknown size" if "spacing" in missing else " × ".join(f"{s:.3g}" for s in grid.spacing[:axes]) + " mm"
    if not grid.is_slice:
        kind = "One volume" if len(series) == 1 else f"4D image: {len(series)} phases"
        return f"{kind}, {size} voxels of {spacing}."
    names = dict.fromkeys(place.plane for place in series.grids)
    planes = "orientation unknown" if "orientation" in missing else " and ".join(names)
    if len(series) == 1:
        return f"One slice, {planes}, {size} pixels of {spacing}."
    kind = f"Cine: {len(series)} frames"
    if series.kind == "multislice":
        kind = f"Multi-slice series: {len(series.positions)} positions × {max(map(len, series.positions))} frames"
    timing = " with no timing"
    if series.times_s is not None and series.times_s[-1] > 0:
        timing = f" at {(len(series) - 1) / series.times_s[-1]:.1f} a second ({series.times_s[-1]:.0f} s)"
    return f"{kind}{timing}, {planes}, {size} pixels of {spacing}."


def describe_node(node: Any) -> str:
    """What was recognised in a chosen volume node, or why it cannot be used."""
    try:
        if (model := model_behind(node)) is not None:
            return f"Saved model, made from {_EVIDENCE[model.evidence]}."
        return "" if node is None else describe_series(read_series(node))
    except InputError as error:
        return worded(error)


def describe_setup(study: TrackedCine) -> str:
    if not study.original.model.is_3d:
        return ""
    shift = setup_shift(study.original)
    turn = scipy.spatial.transform.Rotation.from_matrix(study.original.states.setups[-1, :3, :3])
    degrees = np.degrees(turn.magnitude())
    sides = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))
    parts = [f"{abs(mm):.1f} mm {side[int(mm > 0)]}" for mm, side in zip(shift, sides, strict=True) if abs(mm) >= 0.05]
    if degrees >= 0.05:
        parts.append(f"turned {degrees:.1f}°")
    return f"Set-up, apart from breathing: {', '.join(parts) or 'no shift'}."


def describe_method(study: TrackedCine) -> str:
    result = study.original
    weights = f", with {study.weights}" if study.weights else ""
    corrected = ", corrected by each frame" if result.image_corrected else ""
    return f"Method: {result.method}{weights}{corrected}."


def describe_forecast(study: TrackedCine) -> str:
    """A warning, if the forecast that is shown is not the method's own."""
    if study.own_forecast or study.original.method == DEFAULT:
        return ""
    return (
        f"{study.original.method} was not run at {study.paths.horizon_ms:g} ms, so the default forecaster carries its "
        "motion ahead. Press Track for the method's own forecast."
    )


def describe_frame(study: TrackedCine, frame: int) -> str:
    paths, target = study.paths, study.target
    if not paths.ok[frame]:
        return f"Frame {frame} is UNTRUSTED: it does not match the model."
    if target is None:
        return f"Frame {frame} is trusted."
    found = f"forecast {paths.horizon_ms:g} ms ahead" if paths.horizon_ms else "located"
    return f"Frame {frame}: {paths.labels[target]} is {found} to ±{paths.radii95_mm[frame, target]:.1f} mm (95%)."


def breathing_table(study: TrackedCine) -> tuple[list[str], list[list[str | float | None]]]:
    """Headings, and one row for each target. None stands where the cine is too short for a figure.

    A single slice has no breathing to sum up, so its table gives the displacement from the reference.
    """
    axes, paths = [n for n, name in enumerate(study.axis_names) if name], study.breathing()
    figures: list[list[Any]] = []
    if len(paths.ok) == 1:
        headings = [*(f"{study.axis_names[n]} shift (mm)" for n in axes), "95% radius (mm)"]
        figures = np.column_stack([paths.positions[0][:, axes], paths.radii95_mm[0]]).tolist()
    else:
        headings = [*(f"{study.axis_names[n]} range (mm)" for n in axes), "Period (s)", "Drift (mm)", "Hysteresis (mm)"]
        for positions in paths.positions.swapaxes(0, 1):
            found = breathing_statistics(paths.times_s, positions, paths.ok)
            drift = None if found.drift_mm is None else np.linalg.norm(found.drift_mm)
            ranges = [None if found.range_mm is None else found.range_mm[n] for n in axes]
            figures.append([*ranges, found.period_s, drift, found.hysteresis_mm])
    rounded = [[None if figure is None else round(float(figure), 1) + 0.0 for figure in row] for row in figures]
    return ["Target", *headings], [[name, *row] for name, row in zip(paths.labels, rounded, strict=True)]
