"""Fine-tuning a network on the patient in Motion Track, and showing what that changed."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import qt

from motionmodel.errors import InputError
from motionmodel.imaging.figures import Showing
from motionmodel.methods.table import DEFAULT, METHODS
from motionmodel.networks.catalogue import NETWORKS
from motionmodel.panels import controls
from motionmodel.panels.track.wording import describe_node
from motionmodel.panels.train.monitor import learning_chart
from motionmodel.panels.train.page import TrainingTab
from motionmodel.scene.before_after import LOOKS, BeforeAfter
from motionmodel.scene.logic import library
from motionmodel.scene.logic.personalise import new_target, personalising
from motionmodel.scene.logic.tasks import Task
from motionmodel.scene.nodes.images import frame_count
from motionmodel.training.comparison import PersonaliseResult
from motionmodel.translation import tr as _

_SOURCES = {"volumes": _("The 3D image"), "cine": _("The cine")}
_CUT = _(" They are cut from the 4D image, so most were learned from.")


class PersonaliseTab(TrainingTab):
    """After a run, ``summary`` is what ``personalise`` found and ``comparison`` is what the views show."""

    title = "Personalise"

    def build(self) -> None:
        self._target: Path | None = None
        self._running = False
        self._start: library.Model | None = None
        self._name = ""
        self.summary: PersonaliseResult | None = None
        self.comparison: BeforeAfter | None = None
        self.patient, self.lack = controls.label(), controls.notice()
        self.open_button = controls.button(
            _("Choose images in Motion Track…"),
            _("The patient is the one under Patient in Motion Track."),
            lambda: self.host.select_module("MotionTrack"),
        )
        redraw = self.guarded(lambda _: None)
        personal = {name: name for name, entry in NETWORKS.items() if entry.personal}
        self.method = controls.ComboBox(_("The network."), redraw, personal)
        self.weights = controls.ComboBox(_("The weights to start from. They stay as they are."), redraw)
        self.source = controls.ComboBox(
            _("The 3D image's model teaches the whole body, and leaves all of the cine to judge on."), redraw
        )
        self.steps = controls.whole_number(0, 100_000, 0, step=100)
        self.steps.specialValueText = "usual"
        self.button = controls.main_button(
            _("Personalise"), _("Fine-tune, and judge on breaths that were held out."), self.guarded(self.personalise)
        )
        self.verdict, self.figures = controls.label(style="font-weight: bold"), controls.label()
        self.cells = [[qt.QLabel() for _column in range(3)] for _row in range(3)]
        self.shown = controls.label()
        self.look = controls.ComboBox(_("How each prediction is set against the acquired frame."), redraw)
        self.look.show("difference", LOOKS)
        self.frame = qt.QSlider(qt.Qt.Horizontal)
        self.frame.connect("valueChanged(int)", lambda _frame: self.panel.refresh_soon())
        self.use_button = controls.button(
            _("Use them in Motion Track"), _("They beat the method that is chosen there."), self.guarded(self._use)
        )
        self._lay_out()

    def _lay_out(self) -> None:
        self._network, self._viewing = qt.QGroupBox(_("Network")), qt.QWidget()
        form = qt.QFormLayout(self._network)
        form.addRow(_("Method:"), self.method.widget)
        form.addRow(_("Start from:"), self.weights.widget)
        form.addRow(_("Learn from:"), self.source.widget)
        form.addRow(_("Steps:"), self.steps)
        form = qt.QFormLayout(self._viewing)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(_("Show:"), self.look.widget)
        form.addRow(_("Frame:"), self.frame)
        form.addRow(self.shown)
        table = qt.QWidget()
        grid = qt.QGridLayout(table)
        grid.setContentsMargins(0, 0, 0, 0)
        headings = [qt.QLabel(text) for text in (_("Mean error"), _("All breaths"), _("Deep breaths"))]
        for row, cells in enumerate((headings, *self.cells)):
            for column, cell in enumerate(cells):
                grid.addWidget(cell, row, column)
        self._result = controls.group(_("Result"), self.verdict, table, self.figures, self._viewing, self.use_button)
        patient = controls.group(_("Patient"), self.patient, self.open_button)
        self.add(patient, self._network, self.lack, self.button, self._result)
        self.layout.addStretch(1)

    @property
    def _in_plane(self) -> bool:
        return METHODS[self.method.value].model == "none"

    def _sources(self) -> list[str]:
        image, cine = self.settings.image, self.settings.cine
        has_volume = image is not None and not self._in_plane
        has_cine = cine is not None and frame_count(cine) > 1 and (image is not None or self._in_plane)
        return [source for source, there in (("volumes", has_volume), ("cine", has_cine)) if there]

    def _lack(self) -> str:
        if not self._sources():
            needs = _("a cine") if self._in_plane else _("a 3D image")
            return _("Personalising {method} needs {needs}. Choose the patient's images in Motion Track.").format(
                method=self.method.value, needs=needs
            )
        return (
            ""
            if self.weights.value
            else _("There are no weights of {method} to start from. Train some.").format(method=self.method.value)
        )

    def refresh(self) -> None:
        nodes = {"cine": self.settings.cine, _("3D image"): self.settings.image}
        lines = [
            f"{node.GetName()}. {describe_node(node)}" if node else _("No {role}.").format(role=role)
            for role, node in nodes.items()
        ]
        self.patient.text = "\n".join(lines)
        self.weights.offer({model.weights: model.title for model in library.usable(self.method.value)})
        self.source.offer({source: _SOURCES[source] for source in self._sources()})
        controls.show_text(self.lack, self._lack())
        self._network.enabled = not self.tasks.running
        self.button.enabled = not self.tasks.running and not self._lack()
        self._result.setVisible(bool(self.summary))
        self.use_button.setVisible(self._beats_method_in_use())
        self._viewing.setVisible(self.comparison is not None)

    def showing(self) -> Showing | None:
        if self.comparison is not None:
            return self.comparison.showing(self.frame.value, self.look.value)
        points = self.panel.monitor.points_of(self._target) if self._target else []
        return Showing((), learning_chart(_("Personalising"), points, "error"), {}) if points else None

    def forget(self) -> None:
        """The patient has left the scene."""
        if self._running:
            self.tasks.cancel()
        self.panel.logic.models.forget()
        self._target, self.summary, self.comparison = None, None, None

    def personalise(self) -> None:
        self.refresh()
        if reason := self._lack():
            raise InputError(reason)
        self.start(self._run())

    def _run(self) -> Task:
        start = next(model for model in library.usable(self.method.value) if model.weights == self.weights.value)
        on_cine, is_cut = self.source.value == "cine", self.settings.cine is None
        target = self._target = new_target(start)
        self.summary, self.comparison, self._running = None, None, True

        def conclude(summary: PersonaliseResult) -> None:
            watching.close()
            self._conclude(summary, target, start)

        try:
            with ExitStack() as watching:
                hear = watching.enter_context(self.panel.monitor.watching(target))
                models, steps, device = self.panel.logic.models, self.steps.value or None, self.panel.device.value
                found = yield from personalising(models, start, target, on_cine, steps, device, conclude, hear)
        finally:
            self._running = False
        if found is not None:
            self.frame.maximum, self.frame.value = len(found.frames) - 1, int(np.argmax(found.distances_mm[0]))
            self.comparison = found
            self.shown.text = found.description + _CUT * is_cut

    def _conclude(self, found: PersonaliseResult, target: Path, start: library.Model) -> None:
        self.summary, self._start, self._name = found, start, target.name
        self.verdict.text = found.verdict
        for cells, (name, *errors_mm) in zip(self.cells, found.rows, strict=True):
            for cell, text in zip(cells, (name, *(f"{error:.2f} mm" for error in errors_mm)), strict=True):
                cell.text = text
        self.figures.text = _("Against {truth}. No motion gives {unmoved_mm:.2f} mm. Kept as '{name}'.").format(
            truth=found.measured_against, unmoved_mm=found.unmoved_mm, name=target.name
        )
        self.session.changed.notify()

    def _beats_method_in_use(self) -> bool:
        """Only the default and the starting weights, uncorrected, were judged, so it may beat no other choice."""
        found, start, settings = self.summary, self._start, self.settings
        if found is None or start is None or not found.helped:
            return False
        if settings.method == DEFAULT:
            return found.recommended_method == found.method
        return (settings.method, settings.weights, settings.image_correction) == (start.method, start.setting, False)

    def _use(self) -> None:
        assert self._start is not None
        self.use(library.chosen(self._start.method, self._name))
