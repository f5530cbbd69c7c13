"""Training a network on a population."""

from dataclasses import replace
from pathlib import Path

import qt

from motionmodel.imaging.figures import Showing
from motionmodel.methods.table import METHODS
from motionmodel.networks.catalogue import NETWORKS
from motionmodel.panels import controls, dialogs
from motionmodel.panels.train.monitor import PLOTS, learning_chart
from motionmodel.panels.train.page import TrainingTab
from motionmodel.panels.train.subjects import SubjectsBox
from motionmodel.scene.logic import library
from motionmodel.scene.logic.tasks import Task
from motionmodel.scene.logic.train import set_up, start_weights, training
from motionmodel.training.recipe import TrainingRecipe, read_recipe, recipe_for
from motionmodel.translation import tr as _

_SIZES = {"small": _("Small: trains on a CPU"), "paper": _("As in the paper: needs a GPU")}
_KINDS = {"volumes": _("4D images"), "cine": _("cines")}
_LEAST_CHECKS = 12


class TrainTab(TrainingTab):
    """``recipe`` holds the settings that have no control. ``name`` is that of the latest model trained here."""

    title = "Train"

    def build(self) -> None:
        self.recipe, self.name, self._suggested = TrainingRecipe(), "", ""
        self._starts: dict[Path | None, str] = {}
        self.subjects = SubjectsBox(self, TrainingRecipe.phantoms, 2)
        self.method = controls.ComboBox(_("The network."), self.guarded(self.choose), {name: name for name in NETWORKS})
        self.size = controls.ComboBox(
            _("The size of the network."), self.guarded(lambda size: self.choose(self.method.value, size)), _SIZES
        )
        self.start_from = controls.ComboBox(_("The weights that training starts with."))
        tip = _("At most. Training ends sooner once the held-out subjects stop gaining.")
        self.steps = controls.whole_number(1, 10_000_000, TrainingRecipe.steps, tip, 100)
        self.recipe_button = controls.button(
            _("Settings file…"), _("Take every setting from a recipe, which is a TOML file."), self.guarded(self._ask)
        )
        self.name_edit, self.about = qt.QLineEdit(), controls.label()
        self.train_button = controls.main_button(_("Train"), _("Start a new model."), self.guarded(self.train))
        self.status = controls.label()
        self.plot = controls.ComboBox(_("What the plot shows."), self.guarded(lambda _: None), PLOTS)
        self.resume_button = controls.button(
            _("Resume"), _("Carry on from the last checkpoint."), self.guarded(lambda: self.resume(self.model))
        )
        self.use_button = controls.button(
            _("Use in Motion Track"), _("Track with these weights."), self.guarded(lambda: self.use(self.model))
        )
        self._lay_out()
        self.choose(next(iter(NETWORKS)))

    def _lay_out(self) -> None:
        self._network = qt.QGroupBox(_("Network"))
        form = qt.QFormLayout(self._network)
        form.addRow(_("Method:"), self.method.widget)
        form.addRow(self.about)
        form.addRow(_("Size:"), self.size.widget)
        form.addRow(_("Start from:"), self.start_from.widget)
        form.addRow(_("Steps:"), controls.row(self.steps, self.recipe_button, stretch=0))
        form.addRow(_("Name:"), self.name_edit)
        self._latest = controls.group(_("Latest"), self.status, self.plot.widget, self.resume_button, self.use_button)
        self.add(self.subjects.widget, self._network, self.train_button, self._latest)
        self.layout.addStretch(1)

    @property
    def model(self) -> library.Model | None:
        """The latest model of this tab, or before there is one, any that was left unfinished."""
        own = [model for model in library.models() if not model.shipped]
        return next((model for model in own if (model.name == self.name if self.name else model.job is not None)), None)

    def choose(self, method: str, size: str = "small") -> None:
        self.method.show(method)
        self._take(recipe_for(method, {"size": size}))

    def _ask(self) -> None:
        if (path := dialogs.ask_file(self.host.main_window(), _("Open training settings (TOML)"))) is not None:
            self.open_recipe(path)

    def open_recipe(self, path: Path) -> None:
        self._take(read_recipe(self.method.value, path))

    def _take(self, recipe: TrainingRecipe) -> None:
        start = start_weights(self.method.value, recipe)
        self.recipe, self._starts = recipe, {start: _("The settings file's weights")} if start else {}
        self.size.show(recipe.size)
        self.steps.value, self.subjects.phantoms.value = recipe.steps, recipe.phantoms
        self._show_starts(start)

    def _show_starts(self, start: Path | None) -> None:
        method = self.method.value
        parent = NETWORKS[method].parent
        borrows = parent and self.recipe.size == "small" and not self.recipe.network
        starts: dict[Path | None, str] = {
            None: _("Demonstration weights of {parent}").format(parent=parent) if borrows else _("Nothing")
        }
        for model in library.usable(method, parent):
            fits = model.record.get("recipe", {}).get("size", "small") == self.recipe.size
            if fits and not (model.shipped and model.method == parent):
                starts[model.weights] = model.title
        starts |= {path: text for path, text in self._starts.items() if path not in starts}
        self.start_from.show(start if start in starts else None, starts)

    def train(self) -> None:
        self.start(self._train(self.subjects.paths))

    def _train(self, subjects: list[Path]) -> Task:
        steps = self.steps.value
        checks = min(self.recipe.check_every, max(steps // _LEAST_CHECKS, 1))
        recipe = replace(self.recipe, steps=steps, phantoms=self.subjects.phantoms.value, check_every=checks)
        model = set_up(self.name_edit.text, self.method.value, subjects, recipe, self.start_from.value)
        self.name = self._suggested = model.name
        self.name_edit.text = model.name
        yield from self._run(model)

    def _run(self, model: library.Model) -> Task:
        with self.panel.monitor.watching(model.folder) as hear:
            yield from training(model, self.panel.device.value, hear)

    def resume(self, model: library.Model | None) -> None:
        if model is not None and model.job is not None:
            self.start(self._run(model))
            self.name = model.name
            self.panel.turn_to(self.title)

    def refresh(self) -> None:
        entry, model, idle = NETWORKS[self.method.value], self.model, not self.tasks.running
        self.about.text = _("{summary} It learns from {kinds}.").format(
            summary=entry.summary, kinds=" or ".join(_KINDS[kind] for kind in entry.kinds)
        )
        self._show_starts(self.start_from.value)
        if idle and self.name_edit.text in ("", self._suggested):
            self.name_edit.text = self._suggested = library.free_name(self.method.value)
        self.subjects.widget.enabled = self._network.enabled = self.train_button.enabled = idle
        self._latest.setVisible(model is not None)
        if model is not None:
            self._latest.title = model.name.replace("&", "&&")
            self.status.text = self._describe(model)
            self.resume_button.setVisible(idle and model.job is not None)
            self.use_button.setVisible(model.job is None and model.method in METHODS)

    def _describe(self, model: library.Model) -> str:
        if model.job is None:
            return _("Finished. {description}").format(description=model.description)
        points, running = self.panel.monitor.points_of(model.folder), self.panel.monitor.folder == model.folder
        if not points and running:
            return _("Waiting for the first check on the held-out subjects.")
        if not points:
            return _("Stopped before any check.")
        last = points[-1]
        text = _("Last checked at step {step} of {steps}").format(step=last.step, steps=last.steps)
        if last.error_mm is not None:
            errors = _("{error:.2f} mm, against {unmoved:.2f} mm unmoved")
            text += ": " + errors.format(error=last.error_mm, unmoved=last.unmoved_mm)
        return f"{text}." if running else _("Stopped. {checked}.").format(checked=text)

    def showing(self) -> Showing | None:
        if (model := self.model) is None:
            return None
        points = self.panel.monitor.points_of(model.folder)
        return Showing((), learning_chart(model.name, points, self.plot.value, self.steps.value), {})
