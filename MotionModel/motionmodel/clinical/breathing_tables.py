"""Tables of how the patient breathed: each structure's motion, breath-holds and surrogates."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.sufficiency import require_most
from motionmodel.errors import InputError
from motionmodel.imaging import apply_affine
from motionmodel.imaging.shapes import spread
from motionmodel.io.pages import Cell, Table, sentences
from motionmodel.motion import TrackedMotion
from motionmodel.motion.breathing import BreathingStatistics, breathing_statistics, usual_extremes
from motionmodel.motion.measured import AXIS_NAMES, Measured, measured_in, to_reference_space
from motionmodel.motion.spans import SHORTEST_S

_NO_FIGURES = "A row with no figures lies off the cine's plane, where motion is only assumed, or was mostly lost."


def axis_headings(found: Assessment, what: str = "", unit: str = "mm") -> list[str]:
    names = AXIS_NAMES if found.motion is None else found.motion.measured.axis_names
    return [f"{what} {name} ({unit})".strip() for name in names]


def signs(found: Assessment) -> str:
    if found.case.model.reference.is_oriented:
        return "Left, posterior and superior are positive."
    return "Right and down in the image are positive."


def _each(found: Assessment, result: TrackedMotion) -> Iterator[tuple[str, Measured | None, BreathingStatistics]]:
    paths, case = result.trajectories(), found.case
    bodies = [*case.landmarks.points[:, None], *(spread(roi.points(), 2000) for roi in case.rois)]
    for name, body, path, ok in zip(
        paths.labels, bodies, paths.positions.swapaxes(0, 1), paths.target_ok.T, strict=True
    ):
        places = apply_affine(to_reference_space(result), path)
        try:
            require_most(name, ok)
            measured = measured_in(result, name, body + np.median(places[ok], axis=0) - body.mean(axis=0))
        except InputError:
            yield name, None, BreathingStatistics()
        else:
            yield name, measured, breathing_statistics(paths.times_s, places @ measured.projection, ok)


def _along_axes(measured: Measured | None, figures: np.ndarray | None) -> list[Cell]:
    return [None] * 3 if measured is None or figures is None else list(measured.only(figures))


def motion_tables(found: Assessment) -> tuple[Table, Table | None]:
    """Of every landmark and region: how far it moves, and for a recording how it drifts and varies."""
    case, result = found.case, found.result
    if result is None:
        assert found.phases is not None
        names = (*case.landmarks.labels, *(roi.name for roi in case.rois))
        spans = np.ptp(found.phases.places(case.landmarks, case.rois)[found.phases.included], axis=0)
        if found.review:
            spans = np.where(np.array(names)[:, None] == found.target.name, found.target.span(), spans)
        rows: list[list[Cell]] = [[name, *span] for name, span in zip(names, spans, strict=True)]
        note = "Of each centre, over the phases that are used."
        return Table("Motion", ["Name", *axis_headings(found, "Range")], rows, note), None
    rows, lacks = [], []
    changes: list[list[Cell]] = []
    for name, measured, own in _each(found, result):
        drift = None if own.drift_mm is None else float(np.linalg.norm(own.drift_mm))
        rows.append(
            [name, *_along_axes(measured, own.range_mm), own.amplitude_mm, own.period_s, drift, own.hysteresis_mm]
        )
        variations = own.amplitude_variation_percent, own.period_variation_percent
        changes.append([name, *_along_axes(measured, own.drift_mm_per_min), *variations])
        lacks.append(measured.lack if measured else _NO_FIGURES)
    headings = ["Usual breath (mm)", "Period (s)", "Drift (mm)", "Hysteresis (mm)"]
    note = sentences("Of each centre, over its trusted frames.", "The scale is assumed." * found.scale_assumed, *lacks)
    varying = [*axis_headings(found, "Drift", "mm/min"), "Depth varies (%)", "Period varies (%)"]
    how = "Drift is that of the exhale. Variation is the SD over breaths, as a share of the mean."
    return (
        Table("Motion", ["Name", *axis_headings(found, "Range"), *headings], rows, note),
        Table("Drift and regularity", ["Name", *varying], changes, how),
    )


def statistics(found: Assessment) -> Table:
    return motion_tables(found)[0]


def holds(found: Assessment) -> Table | None:
    if not (held := found.holds):
        return None
    motion, start = held.motion, float(found.result.states.times_s[0]) if found.result else 0.0
    rows: list[list[Cell]] = [
        [
            str(n),
            hold.kind,
            hold.start_s - start,
            hold.length_s,
            *motion.measured.only(hold.mean - motion.planned),
            hold.stability_mm,
        ]
        for n, hold in enumerate(held.each, 1)
    ]
    if len(treated := held.treated) > 1:
        lengths, travels = np.array([(hold.length_s, hold.stability_mm) for hold in treated]).T
        mean = motion.measured.only(np.mean([hold.mean for hold in treated], axis=0) - motion.planned)
        rows.append(["Mean", treated[0].kind, None, lengths.mean(), *mean, travels.mean()])
        rows.append(["Reproducibility (SD)", treated[0].kind, None, None, *held.reproducibility_mm, None])
    headings = ["Hold", "At", "Start (s)", "Length (s)", *axis_headings(found, "From the plan"), "Stability (mm)"]
    note = (
        f"A hold lasts at least {SHORTEST_S['inhale']:g} s at inhale, or {SHORTEST_S['exhale']:g} s at exhale. Its "
        "position is the target's mean, from where it was drawn. Stability is its whole travel within the hold."
    )
    return Table("Breath-holds", headings, rows, note)


def typical(found: Assessment) -> Table | None:
    """A trace against that of the 4D scan."""
    provenance = found.result.provenance if found.result else None
    if provenance is None or provenance.trace is None or provenance.scan_trace is None:
        return None
    scanned = np.ptp(usual_extremes(provenance.scan_trace.levels))
    rows: list[list[Cell]] = []
    for name, trace in (("4D scan", provenance.scan_trace), ("This trace", provenance.trace)):
        path = np.outer(100 * trace.levels / scanned, (0, 0, -1))
        own = breathing_statistics(trace.times_s, path, np.ones(len(path), bool))
        variations = own.amplitude_variation_percent, own.period_variation_percent
        rows.append(
            [
                name,
                np.ptp(trace.times_s),
                np.ptp(usual_extremes(-path[:, 2])),
                np.ptp(path[:, 2]),
                own.period_s,
                *variations,
            ]
        )
    headings = [
        "Length (s)",
        "Usual breath (%)",
        "Whole range (%)",
        "Period (s)",
        "Depth varies (%)",
        "Period varies (%)",
    ]
    return Table("Was the 4D scan typical?", ["Trace", *headings], rows, "100% is the usual breath of the 4D scan.")


def surrogate(found: Assessment) -> Table | None:
    if (lag := found.surrogate_lag) is None:
        return None
    row: list[Cell] = [found.target.name, abs(lag.correlation), 1000 * lag.lag_s, abs(lag.aligned)]
    headings = ["Name", "Correlation", "Lag (ms)", "Correlation without the lag"]
    return Table(
        "The surrogate", headings, [row], "A positive lag means that the target follows the trace.", (0, 2, 0, 2)
    )
