"""An assessment's figures, as the report, the spreadsheets and the panel all show them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionmodel.clinical import wording
from motionmodel.clinical.assessment import Assessment, Doses, Plan
from motionmodel.clinical.breathing_tables import axis_headings, holds, statistics
from motionmodel.clinical.case import Choices
from motionmodel.clinical.dose import CAVEAT
from motionmodel.clinical.gating import WINDOWS, Gate
from motionmodel.clinical.itv import OUTSIDE_MM, Escape
from motionmodel.errors import InputError
from motionmodel.io.pages import Cell, Table, sentences
from motionmodel.motion.measured import AXIS_NAMES

__all__ = ["AXIS_NAMES", "holds", "statistics"]

_OTHER_WINDOWS = {"amplitude": ((0, 20), (0, 30), (0, 40), (0, 50)), "phase": ((40, 60), (30, 70), (20, 80))}
_MOST_SPELLS = 3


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
    note = sentences(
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
    note = sentences(
        "These are outlines in the cine's plane, and not volumes." * flat,
        measured.lack,
        "An occupancy volume leaves part of the motion out, so it is not an ITV." * bool(found.occupancy),
    )
    return Table("Target volumes", ["Name", f"Size ({shapes[0].unit})", *axis_headings(found, "Extent")], rows, note)


def _when(found: Assessment, left: Escape) -> str:
    if left.motion.times_s is None and found.phases:
        return (
            "phase " + ", ".join(map(found.phases.label, np.flatnonzero(left.outside).tolist()))
            if left.outside.any()
            else ""
        )
    spells = left.spells_s
    longest = spells[np.sort(np.argsort(spells[:, 0] - spells[:, 1])[:_MOST_SPELLS])]
    more = f" and {len(spells) - len(longest)} more" * (len(spells) > len(longest))
    return ", ".join(f"{start:.1f}–{stop:.1f} s" for start, stop in longest) + more


def escape(found: Assessment) -> Table | None:
    """The target against each planned volume: in the cine or the trace, and then in the phases."""
    rows: list[list[Cell]] = []
    for left in found.escapes:
        name = left.planned.name + " (phases)" * bool(found.result and left.motion.times_s is None)
        shares = 100 * np.array([left.time_share, left.mean_share, left.worst_share])
        longest = None if left.motion.times_s is None else np.diff(left.spells_s).max(initial=0)
        rows.append([name, *shares, np.nanmax(left.distances_mm), longest, left.side, _when(found, left)])
    headings = ["Planning ITV", "Time outside (%)", "Mean share outside (%)", "Worst share (%)", "Farthest (mm)"]
    note = f"The target counts as outside while any of it is more than {OUTSIDE_MM:g} mm out. Shares are of the target."
    title = f"The {found.recording if found.result else 'phases'} against the planned volumes"
    return Table(title, [*headings, "Longest (s)", "Side", "When"], rows, note) if rows else None


def _gate_table(found: Assessment, title: str, tried: dict[str, Gate], ungated: bool, note: str) -> Table:
    motion, reasons = found.target, []
    rows: list[list[Cell]] = []
    for name, gate in tried.items():
        try:
            gating = found.gating(gate)
        except InputError as reason:
            reasons.append(reason.cause)
            continue
        least, within = map(gating.least, found.clearances.values()), (gating.residual95_mm, gating.from_plan95_mm)
        rows.append([name, 100 * gating.duty_cycle, *gating.residual_mm, *least, *within])
    if ungated:
        free = [motion.within_mm(95, place, motion.ok) for place in (motion.mean_shift(), motion.planned)]
        nearest = map(np.nanmin, found.clearances.values())
        rows.append(["No gate", 100.0, *motion.span(), *nearest, *(free if motion.has_durations else [None, None])])
    headings = ["Gate", "Duty cycle (%)", *axis_headings(found, "Residual")]
    headings += [f"Nearest to {organ} (mm)" for organ in found.clearances]
    return Table(title, [*headings, "Residual 95% (mm)", "From the plan 95% (mm)"], rows, sentences(note, *reasons))


def gates(found: Assessment, chosen: Gate) -> Table | None:
    """The chosen gate, the other kinds at their usual windows, and no gate."""
    if found.motion is None:
        return None
    others = [replace(chosen, kind=kind, window=None) for kind in WINDOWS if kind != chosen.kind]
    tried = {f"{str(chosen).capitalize()} (chosen)": chosen} | {str(gate).capitalize(): gate for gate in others}
    return _gate_table(found, "Gating", tried, True, gating_note(found, chosen))


def windows(found: Assessment, chosen: Gate) -> Table | None:
    """The usual windows of the two gates that a surrogate can drive, from which to choose."""
    if found.motion is None or found.result is None or not found.result.is_from_trace:
        return None
    tried = [replace(chosen, kind=kind, window=window) for kind, own in _OTHER_WINDOWS.items() for window in own]
    return _gate_table(found, "Which gate?", {str(gate).capitalize(): gate for gate in tried}, False, "")


def gating_note(found: Assessment, gate: Gate) -> str:
    timing = "The beam comes on {:g} ms late and goes off {:g} ms late, and is off in an untrusted frame."
    around = f"phase {gate.around_phase}"
    if gate.around_phase is None:
        around = f"the target as it was drawn, on {wording.drawn_on(found, found.target.name)}"
    return sentences(
        "Residual motion is from one extreme to the other while the beam is on.",
        "The 95% figures are distances from the mean position with the beam on, and from the planned one.",
        f"A boundary stays around {around}." * bool(found.volumes),
        timing.format(*gate.latencies_ms)
        if found.result
        else "Phases have no timing, so latency is left out, which flatters every gate.",
    )


def residuals(found: Assessment, plans: Sequence[Plan]) -> Table:
    """What motion leaves in each way of treating, for when there are no set-up errors to make a margin with."""
    own = [plan.option for plan in plans if plan.option.aim is not None]
    rows: list[list[Cell]] = [[o.name, 100 * o.duty_cycle, *o.random_mm, *o.systematic_mm] for o in own]
    headings = ["Option", "Duty cycle (%)", *axis_headings(found, "SD"), *axis_headings(found, "Bias")]
    note = sentences(
        "These are not PTV margins, but standard deviations of the target's position under the beam, and of what "
        "would repeat in every fraction.",
        "For margins, give the systematic and random set-up errors and the number of fractions.",
        found.target.measured.lack,
    )
    return Table("Motion that each option leaves", headings, rows, note)


def options(found: Assessment, choices: Choices, plans: Sequence[Plan]) -> Table:
    recipe = choices.recipe or choices.motion_only
    rows: list[list[Cell]] = [[p.option.name, 100 * p.option.duty_cycle, *p.option.margins(recipe)] for p in plans]
    headings = ["Option", "Duty cycle (%)", *axis_headings(found, "Margin" if choices.recipe else "Motion's part")]
    if sized := next((plan.ptv for plan in plans if plan.ptv), None):
        rows = [[*row, plan.ptv.size if plan.ptv else None] for row, plan in zip(rows, plans, strict=True)]
        headings.append(f"PTV ({sized.unit})")
    note = sentences(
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
    return Table(
        "Errors behind the margins", ["Option", *axis_headings(found, "Σ"), *axis_headings(found, "σ")], rows, note, 2
    )


def registrations(found: Assessment) -> Table:
    rows: list[list[Cell]] = [
        [c.name, *c.jacobian, *c.near_jacobian, c.folded_percent, c.round_trip_mm, c.reverse_mm, c.near_reverse_mm]
        for c in found.registration_checks
    ]
    headings = ["DVF", "Least Jacobian", "Greatest", "Least at the target", "Greatest at the target", "Folded (%)"]
    headings += ["Round trip (mm)", "Other way round (mm)", "The same at the target (mm)"]
    note = sentences(
        "The Jacobian determinant is that of the DVF to the reference: below 1 where tissue has grown, and 0 or less "
        "where the DVF folds, as it may where organs slide.",
        "Inverse consistency is given as 95th percentiles, and should be within a voxel.",
        "The round trip is through the DVF and its own inverse, so it shows only that it can be inverted.",
        "The other way round is a separate registration, made for the farthest phase."
        if found.case.reverse_dvfs
        else "No images were registered the other way round; the command does so when it has the phases' images.",
    )
    return Table("Checks of the registrations (TG-132)", headings, rows, note, 2)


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
    unmoved = [None] * (len(accumulated.deliveries) - 1)
    rows += [[name, f"D{v}", dvh.dose_to(v), *unmoved] for name, dvh in accumulated.planned.items() for v in (98, 95)]
    if not found.target.measured.axes.all():
        notes.append("Motion through the cine's plane was not measured, and is left out, so the true blur is greater.")
    headings = ["Structure", "Measure", *(f"{delivery} (Gy)" for delivery in accumulated.deliveries)]
    return Table("Estimated dose", headings, rows, sentences(*notes), 2)
