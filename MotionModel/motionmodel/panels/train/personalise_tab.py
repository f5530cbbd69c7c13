"""Fine-tuning a network on the patient in Motion Track, and showing what that changed."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import qt

from motionmodel.errors import InputError
from motionmodel.imaging.figures import Showing
from motionmodel.methods.table import METHODS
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

_SOURCES = {"volumes": _("The 4D image"), "cine": _("The cine")}
_CUT = _(
    " These frames are cut from the 4D image, so most were learned from. Untimed phases are played as 4 s breaths."
)
_LEAST_PHASES = 4


class PersonaliseTab(TrainingTab):
    """After a run, ``summary`` is what ``personalise`` found and ``comparison`` is what the views show."""

    title = "Personalise"

    def build(self) -> None:
        self._target: Path | None = None
        self._running = False
        self._recommended: tuple[str, str] = ("", "")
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
        self.source = controls.ComboBox(_("A 4D image teaches the whole body, and a cine only its plane."), redraw)
        self.steps = controls.whole_number(0, 100_000, 0, step=100)
        self.steps.specialValueText = "usual"
        self.button = controls.main_button(
            _("Personalise"), _("Fine-tune, and judge on breaths that were held out."), self.guarded(self.personalise)
        )
        self.verdict, self.figures = controls.label(style="font-weight: bold"), controls.label()
        self.look = controls.ComboBox(_("How each prediction is set against the acquired frame."), redraw)
        self.look.show("difference", LOOKS)
        self.frame = qt.QSlider(qt.Qt.Horizontal)
        self.frame.connect("valueChanged(int)", lambda _frame: self.panel.refresh_soon())
        self.use_button = controls.button(
            _("Use the better weights in Motion Track"), _("Both are kept, under Models."), self.guarded(self._use)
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
        self._result = controls.group(_("Result"), self.verdict, self.figures, self._viewing, self.use_button)
        patient = controls.group(_("Patient"), self.patient, self.open_button)
        self.add(patient, self._network, self.lack, self.button, self._result)
        self.layout.addStretch(1)

    @property
    def _in_plane(self) -> bool:
        return METHODS[self.method.value].model == "none"

    def _sources(self) -> list[str]:
        image, cine = self.settings.image, self.settings.cine
        has_phases = image is not None and frame_count(image) >= _LEAST_PHASES and not self._in_plane
        has_cine = cine is not None and frame_count(cine) > 1 and (image is not None or self._in_plane)
        return [source for source, there in (("volumes", has_phases), ("cine", has_cine)) if there]

    def _lack(self) -> str:
        if not self._sources():
            needs = _("a cine") if self._in_plane else _("a 4D image, or a cine with a 3D image")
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
        image = (self.settings.cine if on_cine else self.settings.image).GetName()
        target = self._target = new_target(start)
        self.summary, self.comparison, self._running = None, None, True

        def conclude(summary: PersonaliseResult) -> None:
            watching.close()
            self._conclude(summary, target, start, image)

        try:
            with ExitStack() as watching:
                hear = watching.enter_context(self.panel.monitor.watching(target))
                models, steps, device = self.panel.logic.models, self.steps.value or None, self.panel.device.value
                found = yield from personalising(models, start, target, on_cine, steps, device, conclude, hear)
        finally:
            self._running = False
        self.frame.maximum, self.frame.value = len(found.frames) - 1, int(np.argmax(found.distances_mm[0]))
        self.comparison = found
        self.figures.text += f"\n\n{found.description}{_CUT if is_cut else ''}"

    def _conclude(self, found: PersonaliseResult, target: Path, start: library.Model, image: str) -> None:
        self.summary = found
        better = found.recommended == "personalised"
        self._recommended = start.method, target.name if better else start.setting
        change = _("{before_mm:.2f} mm before, and {after_mm:.2f} mm after").format(
            before_mm=found.before_mm, after_mm=found.after_mm
        )
        verdict = _("It helped") if better else _("It did not help, so keep the original")
        self.verdict.text = f"{verdict}: {change}."
        self.figures.text = _(
            "That is against {measured_against}, where no motion gives {unmoved_mm:.2f} mm. The weights learned "
            "from {image} are kept as '{name}'."
        ).format(measured_against=found.measured_against, unmoved_mm=found.unmoved_mm, image=image, name=target.name)
        self.session.changed.notify()

    def _use(self) -> None:
        self.use(library.chosen(*self._recommended))
