"""The report's pictures, each as the bytes of a PNG file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from motionmodel.clinical.assessment import Assessment, Doses
from motionmodel.clinical.colours import colours
from motionmodel.clinical.commissioning import Commissioning
from motionmodel.clinical.gating import Gate
from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.figures import Colour
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.imaging.shapes import Shape
from motionmodel.io.plots import WIDTH_INCHES, blank_figure, png
from motionmodel.motion import TrackedMotion
from motionmodel.motion.spans import runs_of, sample_edges

_PIXELS = 240
_AROUND_MM = 45.0
AXIS_LINES = (("#9aa3ad", "-"), ("#5b6675", "--"), ("#111820", "-"))
"""Greys, since colours belong to structures."""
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


def _draw(
    axes: Axes, image: Volume, view: Grid, shapes: Sequence[tuple[Shape, Colour]], reference: Volume, title: str
) -> None:
    points = view.points()[0]
    low, high = np.percentile(reference.data.ravel()[:: 1 + reference.data.size // 100_000], (1, 99))
    low, high = (-900, 500) if low < -800 else (low, high)  # Hounsfield units: lung and soft tissue both show.
    axes.imshow(image.sample(points, outside=low), cmap="gray", vmin=low, vmax=high)
    for shape, colour in reversed(shapes):  # The target goes on top.
        if (distances := shape.distance.sample(points)).min() < 0 < distances.max():
            axes.contour(distances, [0], colors=[colour], linewidths=1.0)
    axes.set_title(title, fontsize=8)
    axes.set_axis_off()
    if view.plane in _SIDES and reference.is_oriented and view.direction[:, 0].max() > 0.99:
        for letter, place in zip(_SIDES[view.plane], ((0.05, 0.5), (0.95, 0.5), (0.5, 0.95), (0.5, 0.05)), strict=True):
            axes.text(*place, letter, transform=axes.transAxes, color="white", fontsize=6, ha="center", va="center")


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
    organs, own = (
        [organ.shape for organ in found.organs if organ.shape and organ.name in found.clearances],
        colours(found),
    )
    drawn = [(shape, own[shape.name]) for shape in (*shapes, *organs)]
    views = [_view(plane, centre, width) for plane in PLANE_AXES]
    if flat is not None:
        views = [_view(flat, reference.grid.centre, reference.grid.extent.max()), _view(flat, centre, width)]
        if reference.grid.is_slice and abs(flat.normal @ reference.grid.normal) < 0.99:
            reference = Volume(np.zeros_like(reference.data), reference.grid)  # Only the first plane's image is kept.
    figure = blank_figure(2.9 if flat is None else 3.1)
    for axes, view in zip(figure.subplots(1, len(views)), views, strict=True):
        name = "Cine's plane" if flat else view.plane.capitalize()
        _draw(axes, reference, view, drawn, reference, f"{name}, {view.extent[0]:.0f} mm across")
        if found.motion and not shapes:
            axes.plot(*view.to_index(found.motion.rest)[:2], "+", color=own[found.motion.name])
    keys = {shape.name: Line2D([], [], color=colour) for shape, colour in drawn}
    return png(figure, keys, dark=True)


def phases(found: Assessment) -> bytes | None:
    """Every phase, with its contour and the ITV."""
    if found.phases is None or (images := found.phases.images) is None:
        return None
    review, columns = found.review, min(len(images), 5)
    centre, width = _focus(found, [review.motion.outline, review.itv] if review else [])
    view, rows = _view("sagittal" if review else "coronal", centre, width), -(-len(images) // columns)
    figure = blank_figure(rows * min(WIDTH_INCHES / columns + 0.2, 2.6))
    own = colours(found)
    for place, phase in enumerate(found.phases.cycle.order.tolist(), 1):
        title = found.phases.label(phase) + ", excluded" * (not found.phases.included[phase])
        shapes = [(review.contours[phase], own[review.target.name]), (review.itv, own["ITV 4D"])] if review else []
        _draw(
            figure.add_subplot(rows, columns, place),
            images.images[phase],
            view,
            shapes,
            found.case.model.reference,
            title,
        )
    return png(
        figure,
        {shape: Line2D([], [], color=own[shape]) for shape in (review.target.name, "ITV 4D")} if review else None,
    )


def derived_images(found: Assessment) -> bytes | None:
    if found.phases is None or found.phases.images is None:
        return None
    reference, shapes = found.case.model.reference, [found.review.itv] if found.review else []
    centre, width = _focus(found, shapes)
    view, figure = _view("coronal", centre, 1.5 * width if shapes else width), blank_figure(2.6)
    made = found.phases.derived_images(grid=view)
    for axes, (title, image) in zip(figure.subplots(1, len(made), squeeze=False)[0], made.items(), strict=True):
        data = np.where(reference.grid.contains(view.points()), image.data, reference.data.min())
        _draw(axes, Volume(data, view), view, [], reference, title)
    return png(figure)


def trace(found: Assessment, gate: Gate) -> bytes:
    """The target against time or phase, from where it was drawn, with the beam. A long cine's start is shown again."""
    motion = found.target
    timed = motion.times_s is not None
    order = found.phases.cycle.order if found.phases and not timed else np.arange(len(motion.ok))
    beam_on = np.zeros_like(motion.ok) if found.gate_problem(gate) else found.gating(gate).beam_on
    along = np.arange(len(order)) if motion.times_s is None else motion.times_s - motion.times_s[0]
    ends = [along[-1], *[_LONGEST_TRACE_S / 2] * int(timed and along[-1] > _LONGEST_TRACE_S)]
    edges = sample_edges(along) if timed else np.arange(len(order) + 1) - 0.5
    shifts = np.where(motion.ok[:, None], motion.shifts - motion.planned, np.nan)[order]
    bands = {
        "Beam on": (beam_on, "#cfe8d5", 1.0),
        "Untrusted" if timed else "Excluded": (~motion.ok, "#f6b8b8", 1.0),
        "Breath-hold": (
            found.holds.during_any if found.holds else np.zeros_like(beam_on),
            "#17497f",
            0.04,
        ),
    }
    figure, keys = blank_figure(0.6 + 1.8 * len(ends)), {}
    for axes, end in zip(figure.subplots(len(ends), squeeze=False)[:, 0], ends, strict=True):
        for axis in np.flatnonzero(motion.measured.axes):
            colour, style = AXIS_LINES[axis]
            (line,) = axes.plot(along, shifts[:, axis], ls=style, marker="" if timed else "o", color=colour, lw=1, ms=3)
            keys[motion.measured.axis_names[axis]] = line
        for name, (where, colour, height) in bands.items():
            if where.any():
                starts, stops = edges[runs_of(where[order])].T
                spans, across = np.column_stack([starts, stops - starts]).tolist(), axes.get_xaxis_transform()
                axes.broken_barh(spans, (0, height), color=colour, lw=0, snap=False, transform=across, zorder=0)
                keys[name] = Line2D([], [], color=colour, lw=7)
        seen = np.nan_to_num(shifts[:, motion.measured.axes])
        low, high = seen.min(initial=0), seen.max(initial=0)
        axes.set(xlim=(edges[0], end if timed else edges[-1]), ylim=(low - 1 - 0.06 * (high - low), high + 1))
        axes.set_ylabel("Shift (mm)", fontsize=8)
        if not timed and found.phases:
            axes.set_xticks(along, [found.phases.label(phase) for phase in order.tolist()])
    axes.set_xlabel("Time (s)" if timed else "Phase", fontsize=8)
    return png(figure, keys)


def programme(checked: Commissioning) -> bytes:
    """A phantom's measured motion over its programme, and their difference."""
    (times, programmed, measured), figure = checked.curves, blank_figure(3.0)
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    keys = {
        "Programmed": above.plot(times, -programmed, color=AXIS_LINES[0][0], lw=2)[0],
        "Measured": above.plot(times, -measured, ".", color=AXIS_LINES[2][0], ms=2.5)[0],
    }
    below.plot(times, programmed - measured, color=AXIS_LINES[2][0], lw=0.8)
    above.set_ylabel("Position (mm)", fontsize=8)
    below.set_ylabel("Error (mm)", fontsize=8)
    below.set_xlabel("Time (s)", fontsize=8)
    return png(figure, keys)


def trends(offsets: np.ndarray, usual_mm: np.ndarray, worst_mm: np.ndarray, axis_names: Sequence[str]) -> bytes:
    """Over the fractions of a course: the target's mean position (fractions, 3), and how far it moves."""
    figure, numbers, keys = blank_figure(2.6), np.arange(1, len(offsets) + 1), {}
    left, right = figure.subplots(1, 2)
    for name, values, (colour, style) in zip(axis_names, offsets.T, AXIS_LINES, strict=True):
        if not np.isnan(values).all():
            keys[name] = left.plot(numbers, values, ls=style, marker="o", color=colour, lw=1, ms=3)[0]
    keys["Usual breath"] = right.plot(numbers, usual_mm, "s-", color="#17497f", lw=1, ms=4)[0]
    keys["At worst"] = right.plot(numbers, worst_mm, "^:", color="#17497f", lw=1, ms=4)[0]
    left.axhline(0, color="#dde2e8", zorder=0)
    right.set_ylim(0, 1.1 * worst_mm.max() + 0.1)
    for axes, label in ((left, "Mean position from the plan (mm)"), (right, "Motion (mm)")):
        axes.locator_params("x", integer=True)
        axes.set_xlabel("Fraction", fontsize=8)
        axes.set_ylabel(label, fontsize=8)
    return png(figure, keys)


def depths(result: TrackedMotion) -> bytes:
    """The breathing of the image as a whole, for when nothing is drawn on it."""
    figure, states = blank_figure(2.2), result.states
    axes = figure.subplots()
    axes.plot(states.times_s, np.where(states.ok, result.depths(), np.nan), color=AXIS_LINES[2][0], lw=1)
    axes.set_xlabel("Time (s)", fontsize=8)
    axes.set_ylabel("Depth of breath", fontsize=8)
    return png(figure)


def histograms(doses: Doses, own: Mapping[str, Colour]) -> bytes:
    figure, styles = blank_figure(3.2), (":", "-", "--", "-.")
    axes, keys = figure.subplots(), {}
    levels = doses.levels_gy
    for name, curves in (doses.structures | {name: [dvh] for name, dvh in doses.planned.items()}).items():
        keys[name] = Line2D([], [], color=(colour := own[name]), lw=4)
        for curve, style in zip(curves, styles, strict=False):
            axes.plot(levels, curve.volume_at(levels), style, color=colour, lw=1.2)
    keys |= {name: Line2D([], [], color="#444", ls=s) for name, s in zip(doses.deliveries, styles, strict=False)}
    axes.set(xlim=(0, max(levels[-1], 0.1)), ylim=(0, 103))
    axes.set_xlabel("Estimated dose (Gy)", fontsize=8)
    axes.set_ylabel("Volume (%)", fontsize=8)
    axes.grid(color="#e4e4e4", lw=0.5)
    return png(figure, keys)
