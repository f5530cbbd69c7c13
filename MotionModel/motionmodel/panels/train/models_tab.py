"""The trained models on this computer."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from motionmodel.errors import InputError
from motionmodel.imaging.figures import Showing
from motionmodel.methods.table import METHODS
from motionmodel.panels import controls, dialogs
from motionmodel.panels.train.monitor import learning_chart
from motionmodel.panels.train.page import TrainingTab
from motionmodel.scene.logic import library
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.logic.train import drop_unneeded_subjects
from motionmodel.translation import tr as _

_HEADINGS = (_("Name"), _("Method"), _("Learned\nfrom"), _("Error, mm\n(unmoved)"))


def _row(model: library.Model) -> tuple[str, ...]:
    record, error = model.record, model.record.get("error_mm")
    data = _("one patient") if model.personalised else f"{record.get('subjects', '')} {record.get('data', '')}"
    errors = f"{error:.1f} ({record['unmoved_mm']:.1f})" if error else "–"
    name = _("Demonstration") if model.shipped else model.name
    return name, model.method, data if model.job is None else "unfinished", errors


class ModelsTab(TrainingTab):
    title = "Models"

    def build(self) -> None:
        self.models: list[library.Model] = []
        self.table = controls.TextTable(self.guarded(lambda _row: None), self.guarded(self._rename), visible_rows=8)
        self.about = controls.label()
        self.use_button = self._button(_("Use in Motion Track"), _("Track with these weights."), self.use)
        self.resume_button = self._button(
            _("Resume"), _("Carry on from the last checkpoint."), lambda model: self.panel.tabs["Train"].resume(model)
        )
        self.export_button = self._button(_("Export…"), _("Save the weights, for another computer."), self._export)
        self.delete_button = self._button(_("Delete"), _("Delete the model from this computer."), self._delete)
        self.import_button = controls.button(
            _("Import…"), _("Add a weights file that was exported, or trained elsewhere."), self.guarded(self._import)
        )
        self.folder_button = controls.button(
            _("Show the folder"), _("Where the models are kept."), self.guarded(self._reveal)
        )
        hint = _(
            "Double-click a name to change it. Each error is on that model's own held-out data: to rank, use Compare."
        )
        self.layout.addWidget(self.table.widget, 1)
        self.add(
            self.about,
            controls.row(self.use_button, self.resume_button),
            controls.row(self.import_button, self.export_button, self.delete_button, self.folder_button),
            controls.label(hint, "font-style: italic"),
        )

    def _button(self, text: str, tip: str, action: Callable[[library.Model], object]) -> Any:
        return controls.button(text, tip, self.guarded(lambda: self.selected and action(self.selected)))

    @property
    def selected(self) -> library.Model | None:
        return None if self.table.selected is None else self.models[self.table.selected]

    def refresh(self) -> None:
        before, self.models = self.selected, library.models()
        self.table.show(_HEADINGS, [_row(model) for model in self.models])
        # The selection follows its model, so that a button never acts on a neighbour.
        files = [model.weights for model in self.models]
        self.table.select(files.index(before.weights) if before and before.weights in files else None)
        model, idle = self.selected, not self.tasks.running
        finished = model is not None and model.job is None
        self.about.text = "" if model is None else model.description
        self.use_button.enabled = bool(model and finished and model.method in METHODS)
        self.resume_button.enabled = idle and model is not None and not finished
        self.export_button.enabled = finished
        self.delete_button.enabled = idle and model is not None and not model.shipped
        self.import_button.enabled = idle

    def showing(self) -> Showing | None:
        points = self.panel.monitor.points_of(model.folder) if (model := self.selected) else []
        return Showing((), learning_chart(model.name, points, "error"), {}) if model and points else None

    def _rename(self, row: int, name: str) -> None:
        model, self.table.rows = self.models[row], [()] * len(self.models)  # So that a refused name is written over.
        if model.shipped or model.job is not None or self.tasks.running:
            raise InputError(_("Only a finished model of your own can be renamed, and not while a job runs."))
        if name.strip() != model.name:
            renamed = model.folder.rename(library.new_folder(name))
            self.models[row] = replace(model, name=renamed.name, weights=renamed / model.weights.name)
            if self.settings.weights == model.name:
                self.settings.weights = renamed.name

    def _export(self, model: library.Model) -> None:
        if path := dialogs.ask_new_file(self.host.main_window(), _("Export the weights"), _("Weights"), "safetensors"):
            library.copy_weights(model.weights, path)

    def _import(self) -> None:
        if path := dialogs.ask_file(self.host.main_window(), _("Import weights")):
            self.take_in([path])

    def take_in(self, paths: Sequence[Path]) -> None:
        def importing() -> Task:
            yield InThread(_("Importing"), lambda _progress: [library.take_in(path) for path in paths])

        self.start(importing())

    def _delete(self, model: library.Model) -> None:
        question = _("Delete the model '{name}' and its folder? This cannot be undone.").format(name=model.name)
        if not model.shipped and self.host.confirm(question):
            shutil.rmtree(model.folder)
            drop_unneeded_subjects()

    def _reveal(self) -> None:
        library.folder().mkdir(parents=True, exist_ok=True)
        dialogs.open_outside(library.folder())
