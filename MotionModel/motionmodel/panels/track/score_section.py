"""Scoring the result against where the user sees its landmarks in later frames."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.evaluation.metrics import distance_figures
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track import wording
from motionmodel.panels.track.sections import ResultSection
from motionmodel.scene import scoring
from motionmodel.scene.nodes.images import frame_of, go_to_frame
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.translation import tr as _

_HOW = _(
    "Press Mark it, go to a later frame, and click where the landmark really is in the Acquired view. Repeat over "
    "several breaths. The result is hidden meanwhile, and learns nothing from this."
)
_DISTANCES = {"tracked": _("Tracked"), "forecast": _("Forecast"), "held": _("Held last"), "unmoved": _("No motion")}


def _mm(value: float | None) -> str:
    return "–" if value is None else f"{value:.1f}"


class ScoreSection(ResultSection):
    key, title = "Score", _("Score it against your own marks")

    def build(self) -> None:
        self.scores: list[scoring.ObservationScore] = []
        self.landmark = controls.ComboBox(_("The landmark to mark."))
        self.mark_button = controls.button(
            _("Mark it"), _("Each click marks the frame shown. Press again to stop."), self.guarded(self._mark), True
        )
        self.warning, self.verdict = controls.notice(), controls.label()
        self.summary = controls.TextTable()
        self.table = controls.TextTable(self.guarded(self._go_to))
        self.delete_button = controls.button(_("Delete"), _("Delete the selected mark."), self.guarded(self._delete))
        self.export_button = controls.button(
            _("Export…"), _("Save every distance as a table."), self.guarded(self._ask_file)
        )
        marking = controls.row(self.landmark.widget, self.mark_button, stretch=0)
        self.layout.addWidget(controls.label(_HOW))
        self.add(marking, self.warning, self.summary.widget, self.verdict, self.table.widget)
        self.layout.addWidget(controls.row(self.delete_button, self.export_button))

    def enter(self) -> None:
        if self.settings.layout == "planes":
            self.session.choose(layout="overview")

    def leave(self) -> None:
        self.session.annotator.stop()
        self.session.show_observations(False)

    def refresh(self) -> None:
        study, marking = self.study, self.session.annotator.tool == "pick"
        labels = study.result.landmarks.labels
        self.landmark.offer({label: label for label in labels})
        self.mark_button.checked, self.mark_button.enabled = marking, bool(labels)
        self.session.show_observations(True, alone=marking)
        warning = "" if labels else _("There is no landmark to score. Place one under Patient.")
        controls.show_text(self.warning, warning or wording.describe_forecast(study))
        self.scores = scoring.scores(self.settings, study)
        self._show_scores(study)
        for table in (self.summary, self.table):
            table.fit_height(5)
        self.table.widget.setVisible(bool(self.scores))
        self.delete_button.enabled = self.table.selected is not None
        self.export_button.enabled = bool(self.scores)

    def _show_scores(self, study: TrackedCine) -> None:
        kinds = list(_DISTANCES) if study.paths.horizon_ms else ["tracked", "unmoved"]
        rows = [
            [
                each.observation.label,
                str(each.observation.frame),
                *(_mm(getattr(each, kind)) for kind in kinds),
                each.exclusion,
            ]
            for each in self.scores
        ]
        self.table.show([_("Landmark"), _("Frame"), *(f"{_DISTANCES[kind]}\n(mm)" for kind in kinds), _("Note")], rows)
        # Every row of the summary is over the same marks.
        counted = [each for each in self.scores if each.covered is not None]
        rows = []
        for kind in kinds if counted else ():
            figures = distance_figures(np.array([getattr(each, kind) for each in counted]))
            rows.append([_DISTANCES[kind], *map(_mm, figures.values())])
        self.summary.show([_("Error (mm)"), _("Mean"), _("95th percentile"), _("Worst")], rows)
        self.summary.widget.setVisible(bool(counted))
        verdict = _(
            "{method} Over {count} mark(s), in the cine's plane, with the error of your clicks included. "
            "The 95% radius reached {covered} of them."
        ).format(
            method=wording.describe_method(study), count=len(counted), covered=sum(bool(n.covered) for n in counted)
        )
        controls.show_text(self.verdict, verdict if counted else "")

    def _mark(self) -> None:
        if self.session.annotator.tool == "pick":
            self.session.annotator.stop()
        else:
            self.session.annotator.pick(self.add_observation)

    def add_observation(self, position: np.ndarray) -> None:
        """The chosen landmark is really at this LPS position, in the frame that is shown."""
        self.session.on_problem("")
        try:
            scoring.add_observation(
                self.settings, self.study, self.landmark.value, frame_of(self.study.cine_node), position
            )
        except InputError as error:
            self.session.on_problem(error)
        self.session.changed.notify()

    def _go_to(self, row: int) -> None:
        go_to_frame(self.study.cine_node, self.scores[row].observation.frame)

    def _delete(self) -> None:
        if self.table.selected is not None:
            scoring.remove_observation(self.settings, self.scores[self.table.selected].observation)

    def _ask_file(self) -> None:
        if path := dialogs.ask_new_file(self.host.main_window(), _("Export the scores"), _("Table"), "csv"):
            self.export(path)

    def export(self, path: Path) -> None:
        from motionmodel.io.tables import write_table

        result, horizon, rows = self.study.result, self.study.paths.horizon_ms, []
        for score in self.scores:
            numbers = (*score.observation.position, *(getattr(score, kind) for kind in _DISTANCES))
            rounded = [None if number is None else round(number, 3) for number in numbers]
            covered = None if score.covered is None else int(score.covered)
            about = (result.method, score.observation.label, score.observation.frame, horizon)
            rows.append([*about, *rounded, covered, score.exclusion])
        header = ["method", "label", "frame", "horizon_ms", "l", "p", "s", *(f"{kind}_mm" for kind in _DISTANCES)]
        write_table(path, [*header, "within_radius95", "left_out"], rows)
