"""Scoring the result against where the user sees its landmarks in later frames."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.evaluation.metrics import distance_figures
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track import wording
from motionmodel.panels.track.tab import Tab
from motionmodel.scene import scoring
from motionmodel.scene.nodes.images import frame_of, go_to_frame
from motionmodel.scene.tracked_cine import TrackedCine

_HOW = (
    "Press Mark it, go to a later frame, and click where the landmark really is in the Acquired view. Repeat over "
    "several breaths. The result is hidden meanwhile, and learns nothing from this."
)
_DISTANCES = {"tracked": "Tracked", "forecast": "Forecast", "held": "Held last", "unmoved": "No motion"}


def _mm(value: float | None) -> str:
    return "–" if value is None else f"{value:.1f}"


class ScoreTab(Tab):
    title = "Score"
    needs_result = True

    def build(self) -> None:
        self.scores: list[scoring.ObservationScore] = []
        self.landmark = controls.ComboBox("The landmark to mark.")
        self.mark_button = controls.button(
            "Mark it", "Each click marks the frame shown. Press again to stop.", self.guarded(self._mark), True
        )
        self.horizon = controls.horizon_slider(self.setter("horizon_ms"))
        self.warning, self.verdict = controls.notice(), controls.label()
        self.summary = controls.TextTable()
        self.summary.widget.maximumHeight = self.summary.widget.minimumHeight
        self.table = controls.TextTable(self.guarded(self._go_to))
        self.delete_button = controls.button("Delete", "Delete the selected mark.", self.guarded(self._delete))
        self.export_button = controls.button("Export…", "Save every distance as a table.", self.guarded(self._ask_file))
        marking = controls.row(self.landmark.widget, self.mark_button, stretch=0)
        self.layout.addWidget(controls.label(_HOW))
        self.layout.addLayout(controls.form({"Landmark": marking, "Horizon": self.horizon}))
        self.add(self.warning, self.summary.widget, self.verdict)
        self.layout.addWidget(self.table.widget, 1)
        self.layout.addWidget(controls.row(self.delete_button, self.export_button))

    def enter(self) -> None:
        Tab.enter(self)
        if self.settings.layout == "planes":
            self.session.choose(layout="overview")

    def leave(self) -> None:
        self.session.show_observations(False)

    def refresh(self) -> None:
        study, marking = self.study, self.session.annotator.tool == "pick"
        labels = study.result.landmarks.labels
        self.landmark.offer({label: label for label in labels})
        self.mark_button.checked, self.mark_button.enabled = marking, bool(labels)
        controls.show_value(self.horizon, self.settings.horizon_ms)
        self.session.show_observations(True, alone=marking)
        warning = "" if labels else "There is no landmark to score. Place one under Annotate."
        controls.show_text(self.warning, warning or wording.describe_forecast(study))
        self.scores = scoring.scores(self.settings, study)
        self._show_scores(study)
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
        self.table.show(["Landmark", "Frame", *(_DISTANCES[kind].replace(" ", "\n") for kind in kinds), "Note"], rows)
        # Every row of the summary is over the same marks.
        counted = [each for each in self.scores if each.covered is not None]
        rows = []
        for kind in kinds if counted else ():
            figures = distance_figures(np.array([getattr(each, kind) for each in counted]))
            rows.append([_DISTANCES[kind], *map(_mm, figures.values())])
        self.summary.show(["Error (mm)", "Mean", "95th percentile", "Worst"], rows)
        self.summary.widget.setVisible(bool(counted))
        verdict = (
            f"{wording.describe_method(study)} Over {len(counted)} mark(s), in the cine's plane, with the error of "
            f"your clicks included. The 95% radius reached {sum(bool(each.covered) for each in counted)} of them."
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
        if path := dialogs.ask_new_file(self.host.main_window(), "Export the scores", "Table", "csv"):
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
