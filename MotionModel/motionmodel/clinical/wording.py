"""A report's warnings."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import USUAL_LATENCY_MS, Choices
from motionmodel.clinical.phases import Phases
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.methods.table import METHODS
from motionmodel.motion import TrackedMotion
from motionmodel.motion.breathing import found_shift, setup_shift, turning_points
from motionmodel.motion.lag import POOR_CORRELATION

PLAN_UNSEEN = "The dose is taken to be of photons on your word alone, as its RTPLAN was not found."

_FEW_BREATHS = 10
_FEW_HOLDS = 3
_FEW_PHASES = 8
_GAUSSIAN_UP_TO_MM = 10.0
_OFTEN_OUTSIDE = 0.05
_THICK_MM = 3.0
_SHIFTED_MM = 2.0
_BASELINE_MM = 3.0
_SAME_POINT_MM = 2.0
_UNLIKE_SCAN = 0.2
_NOTABLY_SHORTER = 0.95


def shift(lps_mm: np.ndarray) -> str:
    return "L {:+.1f}, P {:+.1f}, S {:+.1f} mm".format(*lps_mm.round(1) + 0.0)


def drawn_on(found: Assessment, name: str) -> str:
    """The image on which an annotation was drawn."""
    if (place := found.case.drawn_on.get(name)) is None:
        return "the reference, as far as is recorded"
    if place.kind == "phase" and found.phases and place.number is not None:
        return f"phase {found.phases.label(place.number)}"
    named = {"reference": "the reference", "other slice": "another 2D image", "other volume": "another volume"}
    return named.get(place.kind, f"{place.kind} {place.number}")


def _dragged(found: Assessment) -> Iterator[str]:
    case, corrections = found.case, found.case.model.corrections
    drags = []
    for each in corrections:
        apart = np.linalg.norm(case.landmarks.points - each.point, axis=1)
        name = repr(case.landmarks.labels[apart.argmin()]) if np.any(apart < _SAME_POINT_MM) else "a point"
        drags.append(f"{name} by {each.moved_mm:.1f} mm in frame {each.frame}")
    yield f"The motion was corrected by hand, by dragging {', '.join(drags)}."
    if motion := found.motion:
        modes = sorted({mode for each in corrections for mode in each.modes})
        amounts = found.result.states.coefficients[:, 0] if found.result else case.model.phases
        at_target = case.model.basis.modes_at((motion.rest + motion.shifts).astype(np.float32))[..., modes]
        added = -np.einsum("scm,sm->sc", at_target, amounts[:, modes])[motion.ok] @ motion.measured.projection
        longer = np.ptp(motion.shifts[motion.ok], axis=0) - np.ptp(motion.shifts[motion.ok] - added, axis=0)
        axis = np.abs(longer).argmax()
        yield (
            f"That moves the target by up to {np.linalg.norm(added, axis=1).max():.1f} mm, and changes its range, and "
            f"so the ITV's length, by {longer[axis]:+.1f} mm along {motion.measured.axis_names[axis]}."
        )


def interventions(found: Assessment) -> list[str]:
    """What was synthesised, or changed by hand."""
    case = found.case
    said = [" ".join(_dragged(found))] if case.model.corrections else []
    if "slices" in case.model.reference.source.missing:
        said.append(
            "Some slices of the 4D image were never acquired, and are synthetic. The reconstruction lists them."
        )
    if (phases := found.phases) and case.edits:
        said.append(f"The target was edited by hand in phase {', '.join(map(phases.label, sorted(case.edits)))}.")
    if phases and case.excluded:
        kept = f" The rest span {phases.kept_range:.0%} of the breath." * (phases.kept_range < _NOTABLY_SHORTER)
        said.append(f"You excluded phase {', '.join(map(phases.label, sorted(case.excluded)))}.{kept}")
    return said


def _of_position(found: Assessment) -> Iterator[str]:
    """Whether the target is where it was planned."""
    result, motion = found.result, found.motion
    if result and result.model.is_3d:
        if result.provenance.setup is None and np.linalg.norm(moved := setup_shift(result)) > _SHIFTED_MM:
            yield (
                f"This result does not record how much of its set-up ({shift(moved)}) you gave, so all of it is taken "
                "as corrected. Track the cine again to count a shift that only the tracker found."
            )
        elif np.linalg.norm(moved := found_shift(result)) > _SHIFTED_MM:
            yield (
                f"The patient lies shifted from the plan, by {shift(moved)}. No set-up that you gave corrects this, so "
                "it counts in the ITV, the gates and the dose."
            )
        elif motion and motion.phase_shifts is not None and found.phases and not result.is_from_trace:
            moved = motion.exhale_shift - motion.phase_shifts[found.phases.cycle.levels.argmin()]
            if np.linalg.norm(moved) > _BASELINE_MM:
                yield f"The target's baseline at exhale is shifted from that of the phases, by {shift(moved)}."


def _of_escapes(found: Assessment) -> Iterator[str]:
    for timed, where in ((True, found.recording), (False, "phases")):
        parts = []
        for left in found.escapes:
            is_notable = left.time_share > _OFTEN_OUTSIDE if timed else left.outside.any()
            if (left.motion.times_s is not None) == timed and is_notable:
                name = (
                    f"the planning ITV ({left.planned.name})"
                    if left.planned is found.planning_itv
                    else left.planned.name
                )
                share = "" if np.isnan(left.time_share) else f" for {left.time_share:.0%} of the time"
                parts.append(f"outside {name}{share}, by up to {np.nanmax(left.distances_mm):.1f} mm {left.side}")
        if parts:
            yield f"In the {where}, the target is {'; '.join(parts)}."


def _of_phases(found: Assessment, phases: Phases) -> Iterator[str]:
    model, cycle = found.case.model, phases.cycle
    if cycle.reordered:
        yield (
            "The phases were not in the order of a breath, so they were put in order by their motion: "
            f"{', '.join(map(str, cycle.order))}. That cannot tell the way in from the way out."
        )
    if (
        cycle.percents is None
        and cycle.labels is None
        and len(phases) > 2
        and "durations" not in model.reference.source.missing
    ):
        yield "The volumes run one way only, as amplitude bins do. Check that they reach full inhale and full exhale."
    elif cycle.percents is not None and cycle.labels is None and len(phases) < _FEW_PHASES:
        yield f"The {len(phases)} phases have no percentages, and are taken as a whole cycle. Is any missing?"
    if flagged := [
        phases.label(n) for n in np.flatnonzero(phases.included).tolist() if (found.review or phases).flags(n)
    ]:
        yield f"These phases are flagged, and are used: {', '.join(flagged)}."
    if not phases.included[model.reference_phase]:
        yield "The reference phase is excluded, but every contour is still carried from it."
    if model.evidence == "pair":
        yield "Two volumes show only the ends of a breath. The path between them is assumed straight."
    if (coarsest := model.reference.grid.spacing.max()) > _THICK_MM:
        yield f"Voxels are up to {coarsest:.3g} mm long, so edges and extents are uncertain by millimetres."
    for each in found.registration_checks if found.case.reverse_dvfs else ():
        if each.near_reverse_mm > max(coarsest, _THICK_MM):
            yield f"{each.name}: registered the other way, it differs by {each.near_reverse_mm:.1f} mm at the target."


def _of_recording(found: Assessment, result: TrackedMotion, choices: Choices) -> Iterator[str]:
    motion = found.motion
    if untrusted := int((~(motion.ok if motion else result.states.ok)).sum()):
        yield (
            f"{untrusted} of {len(result)} frames are untrusted, and are left out. If they were deep breaths or "
            "coughs, the true motion is greater."
        )
    if result.method not in METHODS and not result.is_from_trace:
        yield f"The method '{result.method}' is your own. Its motion and radii are taken as measured, unchecked."
    if motion is None:
        return
    if folded := [c.name for c in found.registration_checks if c.name.startswith("Frame") and c.near_jacobian[0] <= 0]:
        yield f"The DVF folds near the target in {' and '.join(folded).lower()}. Look at its contour there."
    if result.is_from_trace:
        yield "Nothing was imaged: the target's motion is inferred from the trace, which cannot show a baseline shift."
    elif result.states.local and motion.inferred_share > 0.5:  # Other methods give no verdict on a target.
        yield f"The target was not seen in {motion.inferred_share:.0%} of the frames, and follows its surroundings."
    if (ratio := found.breath_against_scan) is not None and abs(ratio - 1) > _UNLIKE_SCAN:
        yield f"The 4D scan was not typical: the usual breath here is {ratio:.0%} of that in the scan."
    if (lag := found.surrogate_lag) and abs(lag.correlation) < POOR_CORRELATION:
        yield f"The surrogate's correlation is poor, at {abs(lag.correlation):.2f}. Check its clock's offset."
    if found.holds and 1 < len(found.holds.treated) < _FEW_HOLDS:
        yield f"Only {len(found.holds.treated)} breath-holds were seen, so their reproducibility is itself uncertain."
    if not found.holds and (breaths := len(turning_points(motion.depths_mm[motion.ok])[0])) < _FEW_BREATHS:
        yield f"The {found.recording} holds only {breaths} breath(s), and a treatment will show more variety."
    if choices.gate.latencies_ms == (USUAL_LATENCY_MS,) * 2:
        yield f"The latency is the default, {USUAL_LATENCY_MS:g} ms. Check it against your machine's."


def _of_figures(found: Assessment, motion: TargetMotion, choices: Choices) -> Iterator[str]:
    has_margins = choices.recipe and motion.has_durations and not motion.scale_assumed
    if has_margins and np.nanmax(motion.span(), initial=0) > _GAUSSIAN_UP_TO_MM:
        yield (
            f"The target moves by more than {_GAUSSIAN_UP_TO_MM:g} mm, where the recipe's Gaussian describes "
            "breathing poorly. Check a mid-position margin against the accumulated dose."
        )
    yield from filter(None, (found.gate_problem(choices.gate) * motion.has_durations, motion.measured.lack))


def flags(found: Assessment, choices: Choices) -> list[str]:
    """What should be looked at before any figure is used, the gravest first."""
    said = [*_of_position(found), *_of_escapes(found), *interventions(found), *found.left_out]
    said += _of_phases(found, found.phases) if found.phases else ()
    said += _of_recording(found, found.result, choices) if found.result else ()
    said += _of_figures(found, found.motion, choices) if found.motion else ()
    said += [PLAN_UNSEEN] * bool(found.case.dose and not found.case.dose.plan_seen)
    return list(dict.fromkeys(said))
