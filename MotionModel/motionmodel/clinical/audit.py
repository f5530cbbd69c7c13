"""What a reader needs in order to repeat a report: its inputs, settings, versions and assumptions."""

from __future__ import annotations

import hashlib
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import scipy

from motionmodel import __version__
from motionmodel.clinical import wording
from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.margins import PerAxis
from motionmodel.imaging import Grid
from motionmodel.motion import TrackedMotion
from motionmodel.motion.breathing import found_shift, setup_shift_of

_MADE_FROM = {"4d": "A 4D image", "pair": "Two volumes", "volume": "One volume", "cine": "The cine alone"}


@dataclass(frozen=True)
class Audit:
    """By each input's role: the SHA-256 of its file, and its UIDs and dates if the user asked for those."""

    checksums: Mapping[str, str] = field(default_factory=dict)
    identifiers: Mapping[str, str] | None = None


def _size(grid: Grid) -> str:
    axes = 2 if grid.is_slice else 3
    spacing = " × ".join(f"{mm:.3g}" for mm in grid.spacing[:axes])
    return f"{' × '.join(map(str, grid.size[:axes]))} of {spacing} mm"


def _per_axis(errors: PerAxis) -> str:
    return " / ".join(f"{mm:g}" for mm in np.atleast_1d(errors)) + " mm"


def _recording(result: TrackedMotion) -> dict[str, str]:
    seconds, given = np.ptp(result.states.times_s), result.provenance.setup
    if result.is_from_trace:
        facts = {"Trace": f"{len(result)} samples in {seconds:.0f} s"}
    else:
        named = result.model.reference.is_oriented
        planes = " and ".join(dict.fromkeys(plane.plane for plane in result.planes)) if named else "unknown plane"
        facts = {"Cine": f"{len(result)} frames in {seconds:.0f} s, {planes}, {_size(result.planes[0])}"}
    facts["Tracking"] = f"Method: {result.method}. {result.statement}"
    if result.model.is_3d and given is not None:
        is_given = not np.array_equal(given, np.eye(4))
        facts["Set-up given"] = wording.shift(setup_shift_of(result.model, given)) if is_given else "None"
        facts |= {} if result.is_from_trace else {"Further shift found": wording.shift(found_shift(result))}
    return facts


def inputs(found: Assessment, with_recording: bool = True) -> dict[str, str]:
    """None of it names a file, since a file's name can be a patient's."""
    case, model = found.case, found.case.model
    parts = [_MADE_FROM[model.evidence], f"{len(model.phases)} phases" * (model.evidence == "4d")]
    parts += [model.reference.source.modality or "", _size(model.reference.grid)]
    facts = {"Model": ", ".join(filter(None, parts))}
    facts |= _recording(found.result) if found.result and with_recording else {}
    if found.motion:
        facts["Target"] = f"{found.motion.name}{' (a landmark)' * (found.motion.shape is None)}"
        facts["Organs at risk"] = ", ".join(organ.name for organ in found.organs) or "None chosen"
        drawn = [f"{each.name}: {wording.drawn_on(found, each.name)}" for each in (found.motion, *found.organs)]
        drawn += [f"{roi.name}: as planned, and not carried" for roi in (case.planning_itv, case.planning_ptv) if roi]
        facts["Drawn on"] = "; ".join(drawn)
    if case.dose:
        facts["Dose"] = f"Up to {case.dose.dose.data.max():.1f} Gy, {_size(case.dose.dose.grid)}"
    facts["Synthetic or by hand"] = "As the warnings say" if wording.interventions(found) else "Nothing is recorded"
    return facts


def settings(found: Assessment, choices: Choices) -> dict[str, str]:
    if found.motion is None:
        return {}
    facts = {"Gate": str(choices.gate).capitalize()}
    if found.result:
        facts["Latency"] = "{:g} ms to beam on, {:g} ms to beam off".format(*choices.gate.latencies_ms)
    if found.result and not found.result.is_from_trace:
        facts["Latency"] += (
            f"; {choices.gate.latency_ms:g} ms in tracking, with{'out' * (not choices.predict)} a forecast"
        )
    facts["Beam"] = f"Penumbra σ {choices.penumbra_mm:g} mm, {choices.isodose_percent:g}% isodose"
    facts["Set-up errors"] = "Not given"
    if recipe := choices.recipe:
        errors = f"Σ {_per_axis(recipe.systematic_mm)}, σ {_per_axis(recipe.random_mm)}"
        facts["Set-up errors"] = f"{errors}, {recipe.fractions} fraction(s)"
    return facts


def versions(found: Assessment) -> dict[str, str]:
    libraries = f"Python {platform.python_version()}, numpy {np.__version__}, scipy {scipy.__version__}"
    facts = {"Reported by": f"MotionModel {__version__}; {libraries}"}
    if found.result and found.result.provenance.version:
        facts["Tracked by"] = f"MotionModel {found.result.provenance.version}"
    return facts


def content_checksums(case: Case) -> dict[str, str]:
    """For a case that came from no files: of the values themselves."""
    arrays = {"Reference's voxels": case.model.reference.data, "Model's phases": case.model.phases}
    arrays |= {
        f"Voxels of {roi.name}": roi.mask.data for roi in (*case.rois, case.planning_itv, case.planning_ptv) if roi
    }
    arrays |= {"Tracked states": case.result.states.coefficients[:, 0]} if case.result else {}
    arrays |= {"Dose's voxels": case.dose.dose.data} if case.dose else {}
    return {role: hashlib.sha256(array.tobytes()).hexdigest() for role, array in arrays.items()}


def assumptions(found: Assessment, choices: Choices) -> list[str]:
    said = ["The patient breathes in treatment as they did here."]
    if found.phases and found.phases.has_durations:
        own = found.phases.cycle.time_shares(found.phases.included) is not None
        said.append(
            "Phases last for equal shares of the cycle, or as their percentages say. Those are not seconds."
            if own
            else "Each volume lasts for as long as the recorded breathing stays near its depth."
        )
    if found.review:
        said.append("Between neighbouring phases, the target travels in a straight line, which the 4D ITV includes.")
    if found.motion and choices.recipe and not found.scale_assumed:
        said += [
            "Margins follow van Herk et al. (2000), for the isodose to cover the target in 90% of patients. Errors are "
            "Gaussian and independent, and the target neither turns nor changes shape.",
            "The set-up errors that were given hold no breathing. Over N fractions, σ²/N of the daily error is "
            "systematic. Breathing is random however few the fractions.",
        ]
    if found.result and found.motion:
        said += [
            "The target follows the trace as it did in the 4D scan, from the baseline of the trace's first breaths."
            if found.result.is_from_trace
            else "Gating and tracking follow the target itself, and not a surrogate.",
            "The 95% radius of each position is a systematic error wherever the beam acts on that position.",
            "Amplitude and phase gates know the usual depth and each breath's phase with hindsight, so real ones do "
            "somewhat worse.",
        ]
    if found.case.dose:
        said.append("Every dose is that of the same plan, not aimed anew. Edited contours do not change the dose.")
    return said


def facts(found: Assessment, choices: Choices, audit: Audit | None, with_recording: bool = True) -> dict[str, object]:
    """What ``audit.html`` shows."""
    tracked = found.result.provenance.checksums if found.result and with_recording else {}
    sums = dict(audit.checksums) if audit else content_checksums(found.case)
    return {
        "inputs": inputs(found, with_recording) | settings(found, choices) | versions(found),
        "checksums": sums | {f"{role}, when tracking": own for role, own in tracked.items()},
        "identifiers": audit and audit.identifiers,
        "dated": bool(audit and audit.identifiers is not None),
        "assumptions": assumptions(found, choices),
    }
