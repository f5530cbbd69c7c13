"""Putting methods side by side with ``evaluate``."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import qt

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.evaluation.summary import (
    BASELINES,
    CORRECTED,
    FIGURES,
    PAGE_FILE,
    STUDIES,
    SummaryRow,
    heading,
    read_summary,
)
from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.imaging import figures
from motionmodel.imaging.figures import Chart, Curve, Showing
from motionmodel.methods.table import DEFAULT, METHODS
from motionmodel.panels import controls, dialogs
from motionmodel.panels.train.page import TrainingTab
from motionmodel.panels.train.subjects import SubjectsBox
from motionmodel.scene.logic import library
from motionmodel.scene.logic.tasks import Task, in_worker
from motionmodel.translation import tr as _

_Candidate = tuple[str, Path | None]
"""A name that ``evaluate`` takes, and its weights unless those are the usual."""

_COLOURS = (figures.ORANGE, figures.BLUE, figures.GREEN, figures.PURPLE, figures.RED, (0.5, 0.3, 0.1), (0.0, 0.5, 0.5))
_FIRST_TICKED = (DEFAULT, "rigid", "pca", "cvae")


def _candidates() -> Iterator[tuple[_Candidate, str]]:
    models = [model for model in library.models() if model.job is None]
    for name, method in METHODS.items():
        own = [model for model in models if model.method == name]
        usual = (
            "" if not method.weights else _("demonstration weights") if any(m.shipped for m in own) else _("to train")
        )
        for weights, title in [(None, usual), *((model.weights, model.name) for model in own if not model.shipped)]:
            for suffix in ("", CORRECTED) if method.correctable else ("",):
                yield (name + suffix, weights), f"{name}{suffix} ({title})" if title else name + suffix


def _group_of(row: SummaryRow) -> str:
    return heading(row.task, row.condition, row.horizon_ms)


class CompareTab(TrainingTab):
    """``rows`` is the summary of the evaluation in ``folder``."""

    title = "Compare"

    def build(self) -> None:
        self.folder: Path | None = None
        self.rows: list[SummaryRow] = []
        self.subjects = SubjectsBox(self, 6, 1)
        self.methods = controls.Ticks(visible_rows=4)
        self.methods.show(dict(_candidates()), [(name, None) for name in _FIRST_TICKED])
        self.kind = controls.ComboBox(_("The plain comparison, or one of the papers' studies."), texts=STUDIES)
        tip = _("How far ahead to judge. The present is always judged too.")
        self.horizon = controls.whole_number(0, round(1000 * LONGEST_HORIZON_S), 400, tip, 50, "ms")
        tip = _("How much of each cine to use. Its start is not scored, as methods are still learning.")
        self.duration = controls.whole_number(0, 3600, 0, tip, unit="s")
        self.duration.specialValueText = "all"
        self.leave_one_out = controls.check_box(
            _("Train the networks, leaving each subject out in turn"), _("This is slow without a GPU."), lambda: None
        )
        self.run_button = controls.button(
            _("Compare…"), _("Choose a folder for the tables and the report, and run."), self.guarded(self._ask_out)
        )
        self.run_button.styleSheet = "font-weight: bold"
        self.open_button = controls.button(
            _("Open results…"), _("Show an earlier comparison."), self.guarded(self._ask_old)
        )
        redraw = self.guarded(lambda _: None)
        self.group, self.figure = (
            controls.ComboBox(_("Which ranking."), redraw),
            controls.ComboBox(_("Which figure."), redraw),
        )
        self.table, self.gaps = controls.TextTable(visible_rows=5), controls.notice()
        self.used = controls.label()
        self.report_button = controls.button(
            _("Open the report"), _("Every table, plot and test, in your browser."), self.guarded(self._open_report)
        )
        self._lay_out()

    def _lay_out(self) -> None:
        for widget in (self.methods.widget, self.table.widget):
            widget.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Ignored)
        self._methods = controls.group(_("Methods"), self.methods.widget)
        form = controls.form(
            {_("Study"): self.kind.widget, _("Horizon"): self.horizon, _("Of each cine"): self.duration}
        )
        form.addRow(self.leave_one_out)
        self._methods.layout().addLayout(form)
        choosing = controls.row(self.group.widget, self.figure.widget)
        self._results = controls.group(
            _("Results"), choosing, self.table.widget, self.used, self.gaps, self.report_button
        )
        self.layout.addWidget(self.subjects.widget)
        self.layout.addWidget(self._methods, 1)
        self.layout.addWidget(controls.row(self.run_button, self.open_button, stretch=0))
        self.layout.addWidget(self._results, 2)

    def _choices(self) -> dict[str, Any]:
        """Fields of an ``EvaluateRequest``."""
        ticked, weights = self.methods.ticked, dict[str, Path | None]()
        if not ticked:
            raise InputError(_("Tick at least one method. No motion and holding the last position are always added."))
        for name, own in ticked:
            if weights.setdefault(name.removesuffix(CORRECTED), own) != own:
                raise InputError(
                    _("{name} is ticked with two sets of weights. Compare them one after the other.").format(name=name)
                )
        subjects = tuple(self.subjects.paths)
        return {
            "subjects": subjects,
            "phantoms": None if subjects else self.subjects.phantoms.value,
            "methods": tuple(name for name, _ in ticked),
            "weights": {name: own for name, own in weights.items() if own},
            "study": self.kind.value,
            "horizons_ms": (self.horizon.value,),
            "duration_s": self.duration.value or None,
            "train": self.leave_one_out.checked,
            "device": self.panel.device.value,
        }

    def _ask_out(self) -> None:
        self._choices()
        if (folder := dialogs.ask_folder(self.host.main_window(), _("Write the comparison in"))) is not None:
            self.compare(folder)

    def compare(self, folder: Path) -> None:
        self.start(self._run(self._choices(), folder.absolute()))

    def _run(self, choices: dict[str, Any], folder: Path) -> Task:
        titles = dict(_candidates())
        networks = [titles[each] for each in self.methods.ticked if METHODS[each[0].removesuffix(CORRECTED)].weights]
        yield from in_worker(_("Comparing"), lambda: (workflows.evaluate, workflows.EvaluateRequest(folder, **choices)))
        self.open(folder)
        if networks and not choices["train"]:
            controls.show_text(self.used, _("Networks: {names}.").format(names=", ".join(networks)))

    def _ask_old(self) -> None:
        if (folder := dialogs.ask_folder(self.host.main_window(), _("The folder of a comparison"))) is not None:
            self.open(folder)

    def open(self, folder: Path) -> None:
        self.rows, self.folder = read_summary(folder), folder
        controls.show_text(self.used, "")

    def _open_report(self) -> None:
        if self.folder is not None:
            dialogs.open_outside(self.folder / PAGE_FILE)

    @property
    def _shown(self) -> list[SummaryRow]:
        return [row for row in self.rows if _group_of(row) == self.group.value]

    def refresh(self) -> None:
        self.methods.show(dict(_candidates()), self.methods.ticked)
        self.subjects.widget.enabled = self._methods.enabled = self.run_button.enabled = not self.tasks.running
        self._results.setVisible(bool(self.rows))
        self.group.offer({name: name for name in map(_group_of, self.rows)})
        shown = self._shown
        self.figure.offer({name: text for name, text in FIGURES.items() if any(name in row.figures for row in shown)})
        columns = list(dict.fromkeys(filter(None, ("error_mm", self.figure.value, "error_p95_mm"))))[:2]
        rows = [
            [str(row.rank or "–"), row.method, str(row.subjects)]
            + [f"{row.figures[name]:.3g}" if name in row.figures else "–" for name in columns]
            for row in shown
        ]
        headings = [FIGURES[name].replace(" (", "\n(") for name in columns]
        self.table.show([_("Rank"), _("Method"), _("Subjects"), *headings], rows)
        controls.show_text(self.gaps, "\n".join(f"{row.method}: {row.gap}" for row in shown if row.gap))

    def showing(self) -> Showing | None:
        if not self._shown or self.figure.value is None:
            return None
        return Showing((), summary_chart(self.rows, self._shown[0], self.figure.value), {})


def summary_chart(rows: list[SummaryRow], like: SummaryRow, figure: str) -> Chart:
    """``figure`` for each method in the task of ``like``: against a study's conditions, or else against the horizon."""
    rows = [row for row in rows if row.task == like.task and figure in row.figures]
    conditions = list(dict.fromkeys(row.condition for row in rows))
    if varied := len(conditions) > 1:
        rows = [row for row in rows if row.horizon_ms == like.horizon_ms]
    places = [conditions.index(row.condition) + 1 if varied else row.horizon_ms for row in rows]
    curves, colours = [], cycle(_COLOURS)
    for method in dict.fromkeys(row.method for row in rows):
        x, y = np.transpose(
            [(x, row.figures[figure]) for x, row in zip(places, rows, strict=True) if row.method == method]
        )
        plain = method in BASELINES
        colour = (figures.GREY, figures.BLACK)[list(BASELINES).index(method)] if plain else next(colours)
        curves += [Curve(method, colour, x, y, "dashes" if plain else "line"), Curve("", colour, x, y, "dots")]
    values, margin = [0.0, *(row.figures[figure] for row in rows)], 0.05 * (np.ptp(places) or 100)
    x_title = ",   ".join(f"{n}: {name}" for n, name in enumerate(conditions, 1)) if varied else _("Horizon (ms)")
    ranges = (min(places) - margin, max(places) + 5 * margin), (min(values), 1.1 * max(values) or 1.0)
    return Chart(
        _group_of(like) if varied else _("Mean over the subjects, {task}").format(task=like.task),
        x_title,
        FIGURES[figure],
        *ranges,
        curves,
    )
