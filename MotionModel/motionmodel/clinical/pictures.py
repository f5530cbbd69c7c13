"""The report's pictures, each as the bytes of a PNG file."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from motionmodel.clinical.assessment import Assessment, Doses
from motionmodel.clinical.gating import Gate
from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.imaging.shapes import Shape
from motionmodel.io.plots import WIDTH_INCHES, blank_figure, png
from motionmodel.motion import TrackedMotion

_PIXELS = 240
_AROUND_MM = 45.0
_OUTLINES = ("#ff5a5f", "#ffd23f", "#3fd7ff", "#8dea6b", "#d99bff", "#ff9f45", "#ffffff", "#7f9cff")
_LINES = ("#1b7f4b", "#d97400", "#1f5fbf", "#a03b9b", "#7a5c3a", "#c62828", "#00838f")
_SIDES = {"sagittal": "APSI", "coronal": "RLSI", "axial": "RLAP"}
_LONGEST_TRACE_S = 120.0


def _view(plane: str | Grid, centre: np.ndarray, width_mm: float) -> Grid:
    """A square view in a named plane, or in a slice's own, turned as radiologists read it."""
    if isinstance(plane, str):
        return Grid.centred((_PIXELS, _PIXELS, 1), width_mm / _PIXELS, centre, np.array(PLANE_AXES[plane], float).T)
    on_plane = centre - ((centre - plane.origin) @ plane.normal) * plane.normal
    upright = plane.plane != "oblique" and np.abs(plane.normal).max() > 0.999
    axes = np.array(PLANE_AXES[plane.plane], float).T if upright else plane.direction
    return Grid.centred((_PIXELS, _PIXELS, 1), width_mm / _PIXELS, on_plane, axes)


def _draw(axes: Axes, image: Volume, view: Grid, shapes: Sequence[Shape], reference: Volume, title: str) -> None:
    points = view.points()[0]
    low, high = np.percentile(reference.data.ravel()[:: 1 + reference.data.size // 100_000], (1, 99))
    low, high = (-900, 500) if low < -800 else (low, high)  # Hounsfield units: lung and soft tissue both show.
    axes.imshow(image.sample(points, outside=low), cmap="gray", vmin=low, vmax=high)
    for number, shape in enumerate(shapes):
        if (distances := shape.distance.sample(points)).min() < 0 < distances.max():
            axes.contour(distances, [0], colors=_OUTLINES[number % len(_OUTLINES)], linewidths=0.9)
    axes.set_title(title, fontsize=8)
    axes.set_axis_off()
    if view.plane in _SIDES and reference.is_oriented and view.direction[:, 0].max() > 0.99:
        for letter, place in zip(_SIDES[view.plane], ((0.05, 0.5), (0.95, 0.5), (0.5, 0.95), (0.5, 0.05)), strict=True):
            axes.text(*place, letter, transform=axes.transAxes, color="#ffd23f", fontsize=6, ha="center", va="center")


def _focus(found: Assessment, shapes: Sequence[Shape]) -> tuple[np.ndarray, float]:
    """The centre and the width of views that show ``shapes``, or else the whole reference."""
    grid = found.case.model.reference.grid
    if not shapes:
        return grid.centre if found.motion is None else found.motion.rest, float(np.median(grid.extent))
    bounds = np.concatenate([shape.bounds for shape in shapes])
    return shapes[0].centroid, float(np.abs(bounds - shapes[0].centroid).max() + _AROUND_MM) * 2


def anatomy(found: Assessment, shapes: Sequence[Shape]) -> bytes:
    """The reference with ``shapes``, the first being the target, and then the organs at risk."""
    reference, (centre, width) = found.case.model.reference, _focus(found, shapes)
    flat = shapes[0].grid if shapes and shapes[0].is_flat else reference.grid if reference.grid.is_slice else None
    drawn = [*shapes, *(organ.shape for organ in found.organs if organ.shape and organ.name in found.clearances)]
    views = [_view(plane, centre, width) for plane in PLANE_AXES]
    if flat is not None:
        views = [_view(flat, reference.grid.centre, reference.grid.extent.max()), _view(flat, centre, width)]
        if reference.grid.is_slice and abs(flat.normal @ reference.grid.normal) < 0.99:
            reference = Volume(np.zeros_like(reference.data), reference.grid)  # Only the first plane's image is kept.
    figure = blank_figure(2.9 if flat is None else 3.1)
    for axes, view in zip(figure.subplots(1, len(views)), views, strict=True):
        name = "Cine's plane" if flat else view.plane.capitalize()
        _draw(axes, reference, view, drawn, reference, f"{name}, {view.extent[0]:.0f} mm across")
        if found.motion and found.motion.shape is None:
            axes.plot(*view.to_index(found.motion.rest)[:2], "+", color=_OUTLINES[0])
    keys = {s.name: Line2D([], [], color=_OUTLINES[n % len(_OUTLINES)]) for n, s in enumerate(drawn)}
    return png(figure, keys, dark=True)


def phases(found: Assessment) -> bytes | None:
    """Every phase, with its contour and the ITV."""
    if found.phases is None or (images := found.phases.images) is None:
        return None
    review, columns = found.review, min(len(images), 5)
    centre, width = _focus(found, [review.motion.outline, review.itv] if review else [])
    view, rows = _view("sagittal" if review else "coronal", centre, width), -(-len(images) // columns)
    figure = blank_figure(rows * min(WIDTH_INCHES / columns + 0.2, 2.6))
    for phase, image in enumerate(images.images):
        title = found.phases.label(phase) + ", excluded" * (not found.phases.included[phase])
        shapes = [review.contours[phase], review.itv] if review else []
        _draw(figure.add_subplot(rows, columns, phase + 1), image, view, shapes, found.case.model.reference, title)
    return png(figure)


def derived_images(found: Assessment) -> bytes | None:
    if found.phases is None or found.phases.images is None:
        return None
    reference, shapes = found.case.model.reference, [found.review.itv] if found.review else []
    centre, width = _focus(found, shapes)
    view, figure = _view("coronal", centre, 1.5 * width if shapes else width), blank_figure(2.6)
    for axes, (title, image) in zip(figure.subplots(1, 3), found.phases.derived_images(grid=view).items(), strict=True):
        data = np.where(reference.grid.contains(view.points()), image.data, reference.data.min())
        _draw(axes, Volume(data, view), view, [], reference, title)
    return png(figure)


def trace(found: Assessment, gate: Gate) -> bytes:
    """The target against time or phase, with the beam. A long cine is shown whole, and then its start."""
    motion = found.target
    timed = motion.times_s is not None
    beam_on = np.zeros_like(motion.ok) if found.gate_problem(gate) else found.gating(gate).beam_on
    along = np.arange(len(motion.ok)) if motion.times_s is None else motion.times_s - motion.times_s[0]
    ends = [along[-1], *[_LONGEST_TRACE_S / 2] * int(timed and along[-1] > _LONGEST_TRACE_S)]
    overhang = 0.0 if timed else 0.5
    edges = np.concatenate([along[:1] - overhang, (along[1:] + along[:-1]) / 2, along[-1:] + overhang])
    figure, keys = blank_figure(0.6 + 1.8 * len(ends)), {}
    for axes, end in zip(figure.subplots(len(ends), squeeze=False)[:, 0], ends, strict=True):
        for axis in np.flatnonzero(motion.measured.axes):
            shifts = np.where(motion.ok, motion.shifts[:, axis], np.nan)
            (line,) = axes.plot(along, shifts, "-" if timed else "o-", color=_LINES[axis], lw=1, ms=3)
            keys[motion.measured.axis_names[axis]] = line
        bands = {"Beam on": (beam_on, "#cfe8d5"), "Untrusted" if timed else "Excluded": (~motion.ok, "#f6b8b8")}
        for name, (where, colour) in bands.items():
            if where.any():
                starts, stops = edges[np.flatnonzero(np.diff(where, prepend=False, append=False))].reshape(-1, 2).T
                spans = np.column_stack([starts, stops - starts]).tolist()
                axes.broken_barh(
                    spans, (0, 1), color=colour, lw=0, snap=False, transform=axes.get_xaxis_transform(), zorder=0
                )
                keys[name] = Line2D([], [], color=colour, lw=7)
        seen = motion.shifts[motion.ok][:, motion.measured.axes]
        axes.set(xlim=(edges[0], end if timed else edges[-1]), ylim=(seen.min(initial=0) - 1, seen.max(initial=0) + 1))
        axes.set_ylabel("Shift (mm)", fontsize=8)
        if not timed and found.phases:
            axes.set_xticks(along, [found.phases.label(phase) for phase in range(len(along))])
    axes.set_xlabel("Time (s)" if timed else "Phase", fontsize=8)
    return png(figure, keys)


def depths(result: TrackedMotion) -> bytes:
    """The breathing of the image as a whole, for when nothing is drawn on it."""
    figure, states = blank_figure(2.2), result.states
    axes = figure.subplots()
    axes.plot(states.times_s, np.where(states.ok, result.depths(), np.nan), color=_LINES[2], lw=1)
    axes.set_xlabel("Time (s)", fontsize=8)
    axes.set_ylabel("Depth of breath", fontsize=8)
    return png(figure)


def histograms(doses: Doses) -> bytes:
    figure, styles = blank_figure(3.2), (":", "-", "--")
    axes, keys = figure.subplots(), {}
    levels = doses.levels_gy
    for number, (name, curves) in enumerate(doses.structures.items()):
        keys[name] = Line2D([], [], color=(colour := _LINES[number % len(_LINES)]), lw=4)
        for curve, style in zip(curves, styles, strict=False):
            axes.plot(levels, curve.volume_at(levels), style, color=colour, lw=1.2)
    keys |= {name: Line2D([], [], color="#444", ls=s) for name, s in zip(doses.deliveries, styles, strict=False)}
    axes.set(xlim=(0, max(levels[-1], 0.1)), ylim=(0, 103))
    axes.set_xlabel("Estimated dose (Gy)", fontsize=8)
    axes.set_ylabel("Volume (%)", fontsize=8)
    axes.grid(color="#e4e4e4", lw=0.5)
    return png(figure, keys)
