"""One page with an evaluation's tables and plots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from motionmodel.evaluation import plots
from motionmodel.evaluation.cases import PHASES
from motionmodel.evaluation.results import Evaluation, Key, numbered
from motionmodel.evaluation.scoring import BY_DISTANCE, BY_GROUP, BY_PHASE, DISTANCES
from motionmodel.evaluation.significance import LEAST_SUBJECTS
from motionmodel.evaluation.summary import BASELINES, FIGURES, STUDIES, SummaryRow, heading
from motionmodel.io.pages import Cell, Table, render
from motionmodel.methods.table import METHODS

_LANDMARK_FIGURES = dict.fromkeys(list(FIGURES)[:6], 2) | {"coverage_percent": 0, "ok_percent": 0, "ms_per_frame": 1}
_DENSE_FIGURES = {"field_error_mm": 2, "dice": 3, "surface_mm": 2, "surface_p95_mm": 2, "mse": 4, "ncc": 3, "ssim": 3}
_DENSE_FIGURES |= {"psnr_db": 1, "jacobian_deviation": 3, "folded_percent": 2}
_MOST_GROUPS = 8


def _figures(title: str, rows: Sequence[SummaryRow], decimals: dict[str, int]) -> Table | None:
    names = [name for name in decimals if any(name in row.figures for row in rows)]
    cells: list[list[Cell]] = [[row.method, row.rank, row.subjects, *map(row.figures.get, names)] for row in rows]
    headings = ["Method", "Rank", "Subjects", *(FIGURES[name] for name in names)]
    return Table(title, headings, cells, "", [0, 0, 0, *(decimals[name] for name in names)]) if names else None


def _broken_down(found: Evaluation, rows: Sequence[SummaryRow], by: str) -> plots.Curves:
    curves = {}
    for row in rows:
        errors = defaultdict(list)
        for score in found.scores[Key.of(row)].values():
            for (name, value), figures in score.breakdown.items():
                if name == by:
                    errors[value].append(figures["error_mm"])
        curves[row.method] = {value: float(np.mean(own)) for value, own in errors.items()}
    return curves


def _across(title: str, places: Sequence[str], curves: plots.Curves) -> Table | None:
    places = [place for place in places if any(place in curve for curve in curves.values())]
    cells: list[list[Cell]] = [[method, *map(curve.get, places)] for method, curve in curves.items()]
    return Table(f"{title}: mean landmark error (mm)", ["Method", *places], cells, "", 2) if len(places) > 1 else None


def _curves(rows: Sequence[SummaryRow], places: Sequence[str]) -> plots.Curves:
    curves: dict[str, dict[str, float]] = defaultdict(dict)
    for row, place in zip(rows, places, strict=True):
        curves[row.method][place] = row.figures["error_mm"]
    return curves


def _tests(found: Evaluation, task: str, horizon_ms: float) -> Table | None:
    """Between methods, or in a study between its conditions. tests.csv has both."""
    conditions = found.study.conditions
    own = [one for one in found.comparisons if (one.key.task, one.key.horizon_ms) == (task, horizon_ms)]
    own = [one for one in own if len(conditions) == 1 or one.against == conditions[0]]
    rivals = list(dict.fromkeys(one.against for one in own))
    rows: dict[Key, list[Cell]] = {}
    for key, against, test in own:
        row = rows.setdefault(key, [", ".join(filter(None, (key.method, key.condition))), *[None] * len(rivals)])
        p = "" if test.p_holm is None else ", p < 0.001" if test.p_holm < 0.001 else f", p = {test.p_holm:.3f}"
        row[1 + rivals.index(against)] = f"{test.median_difference_mm:+.2f} ({test.better_on} of {test.subjects}){p}"
    cells = [[cell or "–" for cell in row] for row in rows.values()]
    note = (
        "The median difference in mm, where negative is better; on how many subjects it was better; and Wilcoxon's "
        f"two-sided p over subjects, with Holm's correction down the column. "
        f"There is no p below {LEAST_SUBJECTS} subjects."
    )
    title = f"Paired tests, {heading(task, '', horizon_ms)}"
    return Table(title, ["Method", *(f"Against {rival}" for rival in rivals)], cells, note) if cells else None


class _Section:
    """A task's tables and pictures, in order. Each is added to the page's own under a new name."""

    def __init__(self, found: Evaluation, task: str, tables: dict[str, Table], pictures: dict[str, bytes]) -> None:
        self.task, self._found, self._tables, self._pictures = task, found, tables, pictures
        self.items: list[tuple[str, str]] = []
        rows = [row for row in found.summary if row.task == task and row.subjects]
        by_horizon = {h: [row for row in rows if row.horizon_ms == h] for h in sorted({row.horizon_ms for row in rows})}
        if rows:
            (self._conditions if len(found.study.conditions) > 1 else self._methods)(by_horizon)
        for horizon in by_horizon:
            self._table(_tests(found, task, horizon))

    def _table(self, table: Table | None) -> None:
        if table:
            self._tables[name := f"table {len(self._tables)}"] = table
            self.items.append((name, ""))

    def _picture(self, png: bytes | None, caption: str) -> None:
        if png:
            self._pictures[name := f"picture {len(self._pictures)}"] = png
            self.items.append((name, caption))

    def _conditions(self, by_horizon: dict[float, list[SummaryRow]]) -> None:
        study = self._found.study
        places = study.conditions
        if any(view.shift_mm for view in study.views.values()):
            places.sort(key=lambda name: study.views[name].shift_mm)
        panels = {
            heading(self.task, "", horizon): (places, _curves(rows, [row.condition for row in rows]))
            for horizon, rows in by_horizon.items()
        }
        ends = {title: panels[title] for title in (next(iter(panels)), list(panels)[-1])}
        self._picture(plots.curves(self._found, ends), f"{study.axis}, and the mean over subjects.")
        for title, (_, curves) in panels.items():
            self._table(_across(f"{study.axis}, {title}", places, curves))

    def _methods(self, by_horizon: dict[float, list[SummaryRow]]) -> None:
        found, longest = self._found, max(by_horizon)
        ends = [[Key.of(row) for row in by_horizon[horizon]] for horizon in sorted({min(by_horizon), longest})]
        self._picture(plots.ranking(found, ends), "Each dot is a subject, and the bar is their mean.")
        for horizon, rows in by_horizon.items():
            self._table(_figures(f"Landmarks, {heading(self.task, '', horizon)}", rows, _LANDMARK_FIGURES))

        every, last = [row for rows in by_horizon.values() for row in rows], by_horizon[longest]
        horizons, when = [f"{row.horizon_ms:g} ms" for row in every], heading(self.task, "", longest)
        phases = _broken_down(found, last, BY_PHASE)
        panels = {
            "By horizon": (list(dict.fromkeys(horizons)), _curves(every, horizons)),
            "By phase": (list(PHASES), phases),
            "By distance from the plane": (list(DISTANCES), _broken_down(found, last, BY_DISTANCE)),
        }
        self._picture(plots.curves(found, panels), f"Means over subjects. Unless by horizon: {when}.")
        self._table(_across(f"By phase, {when}", PHASES, phases))
        groups = _broken_down(found, last, BY_GROUP)
        if len(names := sorted({name for curve in groups.values() for name in curve})) <= _MOST_GROUPS:
            self._table(_across(f"By label, {when}", names, groups))
        if trace := found.traces.get(self.task):
            caption = f"The landmark that moves most in subject {trace.subject}, and the best methods: "
            picture = plots.trace(found, trace, [row.method for row in last])
            self._picture(picture, f"{caption}{heading(self.task, '', trace.horizon_ms)}.")
        for horizon, rows in by_horizon.items():
            self._table(
                _figures(f"Fields, contours and images, {heading(self.task, '', horizon)}", rows, _DENSE_FIGURES)
            )


def _gaps(found: Evaluation) -> list[str]:
    """Each reason once, with the methods that it stopped."""
    stopped: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for row in found.summary:
        if row.gap:
            stopped[row.task, row.gap][row.method] = None
    return [f"{', '.join(methods)} ({task}). {gap}" for (task, gap), methods in stopped.items()]


def page(found: Evaluation) -> str:
    tables: dict[str, Table] = {}
    pictures: dict[str, bytes] = {}
    sections = [_Section(found, task, tables, pictures) for task in found.study.tasks]
    by_truth = groupby(sorted(found.truths, key=found.truths.__getitem__), found.truths.__getitem__)
    truths = " ".join(f"{numbered(list(subjects))}: {truth}." for truth, subjects in by_truth)
    methods = {
        one.name: f"{METHODS[one.method].summary} {'Corrected by each frame. ' * one.correct}{found.origins[one.name]}"
        for one in found.configs
    }
    return render(
        Path(__file__).with_name("report.html"),
        tables,
        {**pictures, "latent": plots.latent(found.latent)},
        title=STUDIES[found.name],
        about=found.study.about,
        settings={**found.settings, "Truth": truths},
        gaps=_gaps(found),
        sections=[section for section in sections if section.items],
        methods=BASELINES | methods,
    )
