"""An assessment's figures, as the report, the spreadsheets and the panel all show them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionmodel.clinical.assessment import Assessment, Doses, Plan
from motionmodel.clinical.case import Choices
from motionmodel.clinical.dose import CAVEAT
from motionmodel.clinical.gating import WINDOWS, Gate
from motionmodel.clinical.itv import OUTSIDE_MM
from motionmodel.errors import InputError
from motionmodel.imaging import apply_affine
from motionmodel.imaging.shapes import spread
from motionmodel.io.pages import Cell, Table
from motionmodel.motion.breathing import breathing_statistics
from motionmodel.motion.measured import AXIS_NAMES, measured_in, to_reference_space


def _axes(found: Assessment, what: str = "") -> list[str]:
    names = AXIS_NAMES if found.motion is None else found.motion.measured.axis_names
    return [f"{what} {name} (mm)".strip() for name in names]


def _sentences(*parts: str) -> str:
    return " ".join(filter(None, dict.fromkeys(parts)))


def statistics(found: Assessment) -> Table:
    """Of every landmark and region."""
    case, result = found.case, found.result
    names = (*case.landmarks.labels, *(roi.name for roi in case.rois))
    if result is None:
        assert found.phases is not None
        spans = np.ptp(found.phases.places(case.landmarks, case.rois)[found.phases.included], axis=0)
        if found.review:
            spans = np.where(np.array(names)[:, None] == found.target.name, found.target.span(), spans)
        rows: list[list[Cell]] = [[name, *span] for name, span in zip(names, spans, strict=True)]
        return Table("Motion", ["Name", *_axes(found, "Range")], rows, "Of each centre, over the phases that are used.")
    paths, rows, lacks = result.trajectories(), [], []
    bodies = [*case.landmarks.points[:, None], *(spread(roi.points(), 2000) for roi in case.rois)]
    for name, body, path in zip(names, bodies, paths.positions.swapaxes(0, 1), strict=True):
        places = apply_affine(to_reference_space(result), path)
        try:
            measured = measured_in(result, name, body + np.median(places[paths.ok], axis=0) - body.mean(axis=0))
        except InputError:
            rows.append([name, *[None] * 7])
            lacks.append("A row with no figures lies off the cine's plane, where motion is only assumed.")
            continue
        breaths = breathing_statistics(paths.times_s, places @ measured.projection, paths.ok)
        drift = None if breaths.drift_mm is None else float(np.linalg.norm(breaths.drift_mm))
        span = measured.only(np.ptp(places[paths.ok], axis=0))
        rows.append([name, *span, breaths.amplitude_mm, breaths.period_s, drift, breaths.hysteresis_mm])
        lacks.append(measured.lack)
    headings = ["Name", *_axes(found, "Range"), "Usual breath (mm)", "Period (s)", "Drift (mm)", "Hysteresis (mm)"]
    return Table("Motion", headings, rows, _sentences("Of each centre, over the trusted frames.", *lacks))


def phases(found: Assessment) -> Table | None:
    if found.phases is None:
        return None
    rows: list[list[Cell]] = []
    for phase, used in enumerate(found.phases.included):
        state = "excluded" if not used else "edited" if phase in found.case.edits else "used"
        figures: list[Cell] = []
        if review := found.review:
            figures = [review.contours[phase].size, *review.motion.shifts[phase]]
        flags = "; ".join((review or found.phases).flags(phase))
        rows.append([found.phases.label(phase), state, *figures, flags])
    headings = ["Volume (cm³)", "Left (mm)", "Posterior (mm)", "Superior (mm)"] * bool(found.review)
    note = _sentences(
        f"The reference is phase {found.phases.label(found.case.model.reference_phase)}.",
        "Shifts are of the target's centre from there." * bool(found.review),
        "Sorting artefacts were not looked for, as the phases' images were not given." * (found.case.images is None),
    )
    return Table("Phases", ["Phase", "State", *headings, "Flags"], rows, note)


def volumes(found: Assessment) -> Table | None:
    if not (shapes := found.volumes):
        return None
    measured = found.target.measured
    rows: list[list[Cell]] = [[s.name, s.size, *measured.only(np.ptp(s.bounds, axis=0))] for s in shapes]
    if flat := shapes[0].is_flat:
        across = np.abs(shapes[0].grid.normal) > 0.2
        rows = [[*row[:2], *np.where(across, np.nan, np.array(row[2:], float))] for row in rows]
    note = _sentences(
        "These are outlines in the cine's plane, and not volumes." * flat,
        measured.lack,
        "An occupancy volume leaves part of the motion out, so it is not an ITV." * bool(found.occupancy),
    )
    return Table("Target volumes", ["Name", f"Size ({shapes[0].unit})", *_axes(found, "Extent")], rows, note)


def escape(found: Assessment) -> Table | None:
    if (left := found.escape) is None or found.planning_itv is None:
        return None
    headings = ["Planning ITV", "Time outside (%)", "Mean share outside (%)", "Worst share (%)", "Farthest (mm)"]
    shares = 100 * np.array([left.time_share, left.mean_share, left.worst_share])
    row: list[Cell] = [found.planning_itv.name, *shares, np.nanmax(left.distances_mm)]
    note = f"The target counts as outside while any of it is more than {OUTSIDE_MM:g} mm out. Shares are of the target."
    return Table("The cine against the planning ITV", headings, [row], note)


def gates(found: Assessment, chosen: Gate) -> Table | None:
    """The chosen gate, the other kinds at their usual windows, and no gate."""
    if (motion := found.motion) is None:
        return None
    rows: list[list[Cell]] = []
    reasons = []
    for gate in (chosen, *(replace(chosen, kind=kind, window=None) for kind in WINDOWS if kind != chosen.kind)):
        try:
            gating = found.gating(gate)
        except InputError as reason:
            reasons.append(str(reason))
            continue
        least = map(gating.least, found.clearances.values())
        name = str(gate).capitalize() + " (chosen)" * (gate is chosen)
        rows.append([name, 100 * gating.duty_cycle, *gating.residual_mm, *least])
    rows.append(["No gate", 100.0, *motion.span(), *map(np.nanmin, found.clearances.values())])
    nearest = [f"Nearest to {organ} (mm)" for organ in found.clearances]
    headings = ["Gate", "Duty cycle (%)", *_axes(found, "Residual"), *nearest]
    return Table("Gating", headings, rows, _sentences(gating_note(found, chosen), *reasons))


def gating_note(found: Assessment, gate: Gate) -> str:
    timing = f"The latency is {gate.latency_ms:g} ms, and an untrusted frame counts as beam off."
    return _sentences(
        "Residual motion is from one extreme to the other while the beam is on.",
        timing if found.result else "Phases have no timing, so latency is left out, which flatters every gate.",
    )


def options(found: Assessment, choices: Choices, plans: Sequence[Plan]) -> Table:
    recipe = choices.recipe or choices.motion_only
    rows: list[list[Cell]] = [[p.option.name, 100 * p.option.duty_cycle, *p.option.margins(recipe)] for p in plans]
    headings = ["Option", "Duty cycle (%)", *_axes(found, "Margin" if choices.recipe else "Motion's part")]
    if sized := next((plan.ptv for plan in plans if plan.ptv), None):
        rows = [[*row, plan.ptv.size if plan.ptv else None] for row, plan in zip(rows, plans, strict=True)]
        headings.append(f"PTV ({sized.unit})")
    note = _sentences(
        "These are not PTV margins: they leave out set-up errors. Give the systematic and random errors and the "
        "number of fractions." * (choices.recipe is None),
        "An ITV holds the breathing already, so its margin is for set-up alone." * bool(found.itvs),
        "Each margin is added on both sides of the target where the beam finds it on average.",
        "Tracking cannot be judged without a cine." * (found.result is None),
        found.target.measured.lack,
    )
    return Table("Options compared", headings, rows, note)


def errors(found: Assessment, choices: Choices, plans: Sequence[Plan]) -> Table:
    """The Σ and σ behind each margin, so that a reader can check it."""
    recipe = choices.recipe or choices.motion_only
    rows: list[list[Cell]] = [[plan.option.name, *np.concatenate(plan.option.errors(recipe))] for plan in plans]
    note = f"Margin = 2.5 Σ + {recipe.beta:.2f} (√(σ² + {recipe.penumbra_mm:g}²) − {recipe.penumbra_mm:g})."
    return Table("Errors behind the margins", ["Option", *_axes(found, "Σ"), *_axes(found, "σ")], rows, note, 2)


def doses(found: Assessment, accumulated: Doses) -> Table:
    rows: list[list[Cell]] = []
    notes = [CAVEAT]
    for name, curves in accumulated.structures.items():
        if name == found.target.name:
            rows.append([name, "D98", *(curve.dose_to(98) for curve in curves)])
        else:
            rows.append([name, "D0.03cc", *(curve.near_maximum_gy for curve in curves)])
        rows.append([name, "Mean", *(curve.doses_gy.mean() if curve.covered > 0.99 else None for curve in curves)])
        if curves[0].covered <= 0.99:
            notes.append(f"{1 - curves[0].covered:.0%} of {name} leaves the dose's grid, where it counts as 0 Gy.")
    if not found.target.measured.axes.all():
        notes.append("Motion through the cine's plane was not measured, and is left out, so the true blur is greater.")
    headings = ["Structure", "Measure", *(f"{delivery} (Gy)" for delivery in accumulated.deliveries)]
    return Table("Estimated dose", headings, rows, _sentences(*notes), 2)
