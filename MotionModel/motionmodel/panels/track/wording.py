"""What the panel says of images and results."""

import re
from typing import Any

import numpy as np
import scipy

from motionmodel.clinical.wording import flags
from motionmodel.errors import InputError
from motionmodel.imaging import Series
from motionmodel.methods.table import DEFAULT
from motionmodel.motion.breathing import breathing_statistics, setup_shift
from motionmodel.panels.remedies import worded
from motionmodel.scene.annotations.structures import target_of
from motionmodel.scene.decisions import DecisionSettings
from motionmodel.scene.inputs import evidence_of, lacks_timing, model_behind, volume_nodes
from motionmodel.scene.logic.assessing import Assessor
from motionmodel.scene.nodes.images import frame_count, read_series
from motionmodel.scene.session import Session
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.study import Study
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.translation import tr as _

_MOST_NAMED = 3
_MODELS = {
    "4d": _("Saved model, made from a 4D image."),
    "pair": _("Saved model, made from two volumes."),
    "volume": _("Saved model, made from one volume."),
    "cine": _("Saved model, made from a cine alone."),
}


def tidied(text: str) -> str:
    """With whole percentages for phases. Exported tables keep every digit, since programs look rows up by them."""
    return re.sub(r"\d+\.\d{3,}(?=%)", lambda number: f"{float(number[0]):.0f}", text)


def describe_series(series: Series) -> str:
    grid, missing = series.images[0].grid, series.source.missing
    axes = 2 if grid.is_slice else 3
    spacing = " × ".join(f"{s:.3g}" for s in grid.spacing[:axes]) + " mm"
    facts = {
        "count": len(series),
        "spacing": _("unknown size") if "spacing" in missing else spacing,
        "planes": _("orientation unknown")
        if "orientation" in missing
        else _(" and ").join(dict.fromkeys(place.plane for place in series.grids)),
    }
    if not grid.is_slice:
        said = _("One volume, voxels of {spacing}.") if len(series) == 1 else _("4D image: {count} phases, {spacing}.")
    elif len(series) == 1:
        said = _("One slice, {planes}, pixels of {spacing}.")
    else:
        facts |= {
            "positions": len(series.positions),
            "frames": max(map(len, series.positions)),
            "timing": _("no timing"),
        }
        if series.times_s is not None and series.times_s[-1] > 0:
            facts["timing"] = f"{series.times_s[-1]:.3g} s"
        said = _("Cine: {count} frames, {timing}, {planes}, {spacing}.")
        if series.kind == "multislice":
            said = _("Multi-slice series: {positions} positions × {frames} frames, {timing}, {planes}, {spacing}.")
    return said.format(**facts)


def describe_node(node: Any) -> str:
    """What was recognised in a chosen volume node, or why it cannot be used."""
    try:
        if (model := model_behind(node)) is not None:
            return _MODELS[model.evidence]
        return "" if node is None else describe_series(read_series(node))
    except InputError as error:
        return worded(error)


def describe_inputs(settings: TrackSettings, chosen: DecisionSettings) -> str:
    """A line for each thing that is open."""
    lines = [describe_node(node) for node in (settings.cine, *volume_nodes(settings)) if node is not None]
    if lacks_timing(settings.cine) and not settings.interval_s:
        lines.append(_("Give the frame interval, among the inputs below."))
    others = {
        _("Set-up: {name}."): settings.setup,
        _("Breathing trace: {name}."): settings.trace,
        _("Dose: {name}."): chosen.dose if chosen.dosed_image is settings.image else None,
    }
    lines += [line.format(name=node.GetName()) for line, node in others.items() if node is not None]
    if settings.cine is None and sum(map(frame_count, volume_nodes(settings))) < 2 and lines:
        needed = _("A trace needs a 4D image to drive.") if settings.trace else _("To see motion, also open a cine.")
        lines += [needed] * (evidence_of(settings) in ("cine", "volume"))
    return "\n".join(lines)


def describe_source(study: Study) -> str:
    """Which of the motion is measured and which is assumed."""
    if not isinstance(study, TrackedCine):
        return _("Each structure is carried from volume to volume by registration.")
    method = "" if study.method == DEFAULT else f"{describe_method(study)} "
    return f"{method}{study.original.statement} " + _("The predicted images are synthetic.")


def describe_trust(session: Session) -> str:
    """How the target's positions are known."""
    study = session.study
    if (
        session.playback is None
        or study is None
        or not (session.playback.study.cine or session.playback.study.is_timed)
    ):
        return _("Followed by registration. The phases hold one breath; a cine shows how breaths vary.") * bool(
            session.playback
        )
    if (target := study.target) is None:
        return ""
    status, radii = study.paths.status[:, target], study.paths.radii95_mm[study.paths.target_ok[:, target], target]
    words = {"measured": _("measured in {share}"), "inferred": _("inferred in {share}"), "lost": _("LOST in {share}")}
    counts = {word: int((status == kind).sum()) for kind, word in words.items()}
    shares = ", ".join(word.format(share=count) for word, count in counts.items() if count)
    said = _("{shares} of {count} frames") if study.cine else _("{shares} of {count} samples of the trace")
    said = said.format(shares=shares[:1].upper() + shares[1:], count=len(status))
    if study.paths.horizon_ms:
        said += _(", and forecast {ms:g} ms ahead").format(ms=study.paths.horizon_ms)
    return said + (_(", usually to ±{mm:.1f} mm (95%).").format(mm=np.median(radii)) if len(radii) else ".")


def slice_figures(session: Session) -> dict[str, str]:
    """A single slice has no breathing to sum up, only a displacement."""
    study = session.study and session.studies.current
    if study is None or study.is_timed or study.target is None:
        return {}
    return {_("From the reference"): f"{np.linalg.norm(study.breathing().positions[0, study.target]):.1f} mm"}


def warnings(session: Session, assessor: Assessor) -> list[str]:
    """What to know before believing the card, the most pressing first."""
    assert session.playback is not None
    played, study, settings, said = session.playback.study, session.study, session.settings, []
    if study is not None and (played.cine or played.is_timed):
        if session.studies.current is None:
            return [_("This is the motion in {name}, and other images are now chosen.").format(name=study.name)]
        if study.original.states.ok.mean() < 0.5 and study.model.is_3d:
            said.append(_("Most frames are untrusted. Check that the images are of one patient, and give a set-up."))
        if study.target is not None and (name := study.paths.labels[study.target]) in study.unmeasured():
            said.append(_("{name} was not looked for in the frames, so its motion is only inferred.").format(name=name))
        said += filter(None, [describe_forecast(study)])
    target = target_of(settings)
    left_out = sorted(played.carried.left_out.items(), key=lambda each: not target or each[0] != target.name)
    said += [reason for _name, reason in left_out[:_MOST_NAMED]]
    if unnamed := len(left_out[_MOST_NAMED:]):
        said.append(_("{count} more structures are not followed.").format(count=unnamed))
    if assessor.refusal is not None and not slice_figures(session):
        said.append(worded(assessor.refusal))
    if assessor.found is not None and target is not None and not slice_figures(session):
        said += flags(assessor.found, assessor.chosen.choices)
    return list(dict.fromkeys(map(tidied, said)))


def corrections_table(corrections: list[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    rows = [
        [each["label"], each["frame"], *np.round([*each["position"], each["moved_mm"]], 3), int("questioned" in each)]
        for each in corrections
    ]
    return ["label", "frame", "l", "p", "s", "moved_mm", "against_the_image"], rows


def describe_setup(study: Study) -> str:
    if not (isinstance(study, TrackedCine) and study.cine and study.model.is_3d):
        return ""
    shift = setup_shift(study.original)
    turn = scipy.spatial.transform.Rotation.from_matrix(study.original.states.setups[-1, :3, :3])
    degrees = np.degrees(turn.magnitude())
    sides = ((_("right"), _("left")), (_("anterior"), _("posterior")), (_("inferior"), _("superior")))
    parts = [f"{abs(mm):.1f} mm {side[int(mm > 0)]}" for mm, side in zip(shift, sides, strict=True) if abs(mm) >= 0.05]
    if degrees >= 0.05:
        parts.append(_("turned {degrees:.1f}°").format(degrees=degrees))
    return _("Set-up, apart from breathing: {shift}.").format(shift=", ".join(parts) or _("no shift"))


def describe_method(study: TrackedCine) -> str:
    weights = _(", with {weights}").format(weights=study.weights) if study.weights else ""
    corrected = _(", corrected by each frame") if study.original.image_corrected else ""
    return _("Method: {method}.").format(method=study.method + weights + corrected)


def describe_forecast(study: TrackedCine) -> str:
    """A warning, if the forecast that is shown is not the method's own."""
    if study.own_forecast or study.method == DEFAULT:
        return ""
    said = _("{method} was not run at {ms:g} ms, so the default forecaster carries its motion ahead.")
    return said.format(method=study.method, ms=study.paths.horizon_ms)


def breathing_table(study: Study) -> tuple[list[str], list[list[str | float | None]]]:
    """Headings, and one row for each target. None stands where the cine is too short for a figure.

    A single slice has no breathing to sum up, so its table gives the displacement from the reference.
    """
    axes, paths = [n for n, name in enumerate(study.axis_names) if name], study.displacements(study.paths)
    if isinstance(study, TrackedCine):
        paths = study.breathing()
    figures: list[list[Any]] = []
    if len(paths.ok) == 1:
        headings = [*(f"{study.axis_names[n]} shift (mm)" for n in axes), "95% radius (mm)"]
        figures = np.column_stack([paths.positions[0][:, axes], paths.radii95_mm[0]]).tolist()
    elif not study.is_timed:
        headings, figures = (
            [f"{study.axis_names[n]} range (mm)" for n in axes],
            np.ptp(paths.positions, axis=0).tolist(),
        )
    else:
        headings = [*(f"{study.axis_names[n]} range (mm)" for n in axes), "Period (s)", "Drift (mm)", "Hysteresis (mm)"]
        for positions, ok in zip(paths.positions.swapaxes(0, 1), paths.target_ok.T, strict=True):
            found = breathing_statistics(paths.times_s, positions, ok)
            drift = None if found.drift_mm is None else np.linalg.norm(found.drift_mm)
            ranges = [None if found.range_mm is None else found.range_mm[n] for n in axes]
            figures.append([*ranges, found.period_s, drift, found.hysteresis_mm])
    rounded = [[None if figure is None else round(float(figure), 1) + 0.0 for figure in row] for row in figures]
    return ["Target", *headings], [[name, *row] for name, row in zip(paths.labels, rounded, strict=True)]
