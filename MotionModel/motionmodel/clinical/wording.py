"""What a report says in words: its inputs, its warnings and its assumptions."""

from __future__ import annotations

import numpy as np

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import USUAL_LATENCY_MS, Choices
from motionmodel.clinical.margins import PerAxis
from motionmodel.imaging import Grid
from motionmodel.methods.table import METHODS
from motionmodel.motion.breathing import setup_shift, turning_points

PLAN_UNSEEN = "The dose is taken to be of photons on your word alone, as its RTPLAN was not found."

_MADE_FROM = {"4d": "A 4D image", "pair": "Two volumes", "volume": "One volume", "cine": "The cine alone"}
_FEW_BREATHS = 10
_GAUSSIAN_UP_TO_MM = 10.0
_OFTEN_OUTSIDE = 0.05
_THICK_MM = 3.0


def _size(grid: Grid) -> str:
    axes = 2 if grid.is_slice else 3
    spacing = " × ".join(f"{mm:.3g}" for mm in grid.spacing[:axes])
    return f"{' × '.join(map(str, grid.size[:axes]))} of {spacing} mm"


def _per_axis(errors: PerAxis) -> str:
    return " / ".join(f"{mm:g}" for mm in np.atleast_1d(errors)) + " mm"


def inputs(found: Assessment, choices: Choices) -> dict[str, str]:
    """None of it names a file, since a file's name can be a patient's."""
    case, model = found.case, found.case.model
    parts = [_MADE_FROM[model.evidence], f"{len(model.phases)} phases" * (model.evidence == "4d")]
    parts += [model.reference.source.modality or "", _size(model.reference.grid)]
    facts = {"Model": ", ".join(filter(None, parts))}
    if result := found.result:
        named = model.reference.is_oriented
        planes = " and ".join(dict.fromkeys(plane.plane for plane in result.planes)) if named else "unknown plane"
        seconds = np.ptp(result.states.times_s)
        facts["Cine"] = f"{len(result)} frames in {seconds:.0f} s, {planes}, {_size(result.planes[0])}"
        facts["Tracking"] = f"Method: {result.method}. {result.statement}"
        if model.is_3d:
            facts["Set-up shift"] = "L {:+.1f}, P {:+.1f}, S {:+.1f} mm".format(*setup_shift(result).round(1) + 0.0)
    if found.motion:
        facts["Target"] = found.motion.name + " (a landmark)" * (found.motion.shape is None)
        facts["Organs at risk"] = ", ".join(organ.name for organ in found.organs) or "None chosen"
        facts["Gate"] = str(choices.gate).capitalize()
        if result:
            facts["Latency"] = (
                f"{choices.gate.latency_ms:g} ms, tracking {'with' if choices.predict else 'without'} a forecast"
            )
        facts["Beam"] = f"Penumbra σ {choices.penumbra_mm:g} mm, {choices.isodose_percent:g}% isodose"
        facts["Set-up errors"] = "Not given"
    if recipe := choices.recipe:
        errors = f"Σ {_per_axis(recipe.systematic_mm)}, σ {_per_axis(recipe.random_mm)}"
        facts["Set-up errors"] = f"{errors}, {recipe.fractions} fraction(s)"
    if case.dose:
        facts["Dose"] = f"Up to {case.dose.dose.data.max():.1f} Gy, {_size(case.dose.dose.grid)}"
    return facts


def flags(found: Assessment, choices: Choices) -> list[str]:
    """What should be looked at before any figure is used."""
    case, motion, said = found.case, found.motion, []
    if phases := found.phases:
        flagged = [
            phases.label(n) for n in range(len(phases)) if phases.included[n] and (found.review or phases).flags(n)
        ]
        said += [f"These phases are flagged, and are used: {', '.join(flagged)}."] * bool(flagged)
        if not phases.included[case.model.reference_phase]:
            said.append("The reference phase is excluded, but every contour is still carried from it.")
        if case.model.evidence == "pair":
            said.append("Two volumes show only the ends of a breath. The path between them is assumed straight.")
        if (coarsest := case.model.reference.grid.spacing.max()) > _THICK_MM:
            said.append(f"Voxels are up to {coarsest:.3g} mm long, so edges and extents are uncertain by millimetres.")
    if (result := found.result) and (untrusted := int((~result.states.ok).sum())):
        said.append(
            f"{untrusted} of {len(result)} frames are untrusted, and are left out. If they were deep breaths or "
            "coughs, the true motion is greater."
        )
    if result and result.method not in METHODS:
        said.append(f"The method '{result.method}' is your own. Its motion and radii are taken as measured, unchecked.")
    if motion:
        if result and (breaths := len(turning_points(motion.depths_mm[motion.ok])[0])) < _FEW_BREATHS:
            said.append(f"The cine holds only {breaths} breath(s), and a treatment will show more variety.")
        if result and choices.gate.latency_ms == USUAL_LATENCY_MS:
            said.append(f"The latency is the default, {USUAL_LATENCY_MS:g} ms. Check it against your machine's.")
        if np.nanmax(motion.span(), initial=0) > _GAUSSIAN_UP_TO_MM:
            said.append(
                f"The target moves by more than {_GAUSSIAN_UP_TO_MM:g} mm, where the recipe's Gaussian describes "
                "breathing poorly. Check a mid-position margin against the accumulated dose."
            )
        said += filter(None, (found.gate_problem(choices.gate), motion.measured.lack))
    if found.escape and found.escape.time_share > _OFTEN_OUTSIDE:
        said.append(
            f"In the cine, the target is outside the planning ITV for {found.escape.time_share:.0%} of the time."
        )
    if case.dose and not case.dose.plan_seen:
        said.append(PLAN_UNSEEN)
    return [*said, *found.left_out]


def assumptions(found: Assessment, choices: Choices) -> list[str]:
    said = ["The patient breathes in treatment as they did in these images."]
    if found.phases:
        said.append("Phases last for equal shares of the cycle, or as their percentages say. Those are not seconds.")
    if found.review:
        said.append("Between neighbouring phases, the target travels in a straight line, which the 4D ITV includes.")
    if found.result and found.case.model.is_3d:
        said.append(
            "The set-up found in the cine's first trusted frame is corrected. Any later shift counts as motion."
        )
    if found.motion:
        said += [
            "Margins follow van Herk et al. (2000), for the isodose to cover the target in 90% of patients. Errors are "
            "Gaussian and independent, and the target neither turns nor changes shape.",
            "The set-up errors that were given hold no breathing. Over N fractions, σ²/N of the daily error is "
            "systematic. Breathing is random however few the fractions.",
        ]
    if found.result and found.motion:
        said += [
            "Gating and tracking follow the target itself, and not a surrogate. The tracker's 95% radius is a "
            "systematic error of both; tracking's residual adds the miss caused by latency.",
            "Gates know the usual depth and each breath's phase with hindsight, so real ones do somewhat worse.",
        ]
    if found.case.dose:
        said.append("The gated dose is that of the same plan, not aimed anew. Edited contours do not change the dose.")
    return said
