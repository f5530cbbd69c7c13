"""Fine-tuning a network on the patient in Motion Track, and showing what that changed."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import qt

from motionmodel.errors import InputError
from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.imaging import Series
from motionmodel.imaging.figures import Showing
from motionmodel.methods.table import METHODS
from motionmodel.networks.catalogue import NETWORKS, WEIGHTS_FILE
from motionmodel.panels import controls
from motionmodel.panels.tasks import InThread, InWorker, Task
from motionmodel.panels.track.wording import describe_node
from motionmodel.panels.train.monitor import learning_chart
from motionmodel.panels.train.page import TrainingTab
from motionmodel.scene.before_after import LOOKS, BeforeAfter, cine_through
from motionmodel.scene.inputs import Snapshot, take_snapshot
from motionmodel.scene.logic import library
from motionmodel.scene.logic.job_files import JobFiles, job_files
from motionmodel.scene.logic.track import Tracking, tracked
from motionmodel.scene.nodes.images import frame_count, read_series

_SOURCES = {"volumes": "The 4D image", "cine": "The cine"}
_CUT = " These frames are cut from the 4D image, so most were learned from. Untimed phases are played as 4 s breaths."
_LEAST_PHASES = 4
_HELD_OUT_SHARE = 0.3
_MOST_FRAMES = 150
_AHEAD_S = 0.35


class PersonaliseTab(TrainingTab):
    """After a run, ``summary`` is what ``personalise`` found and ``comparison`` is what the views show."""

    title = "Personalise"

    def build(self) -> None:
        self._tracking = Tracking(self.session)
        self._target: Path | None = None
        self._running = False
        self._recommended: tuple[str, str] = ("", "")
        self.summary: dict[str, Any] = {}
        self.comparison: BeforeAfter | None = None
        self.patient, self.lack = controls.label(), controls.notice()
        self.open_button = controls.button(
            "Choose images in Motion Track…",
            "The patient is the one under Load in Motion Track.",
            lambda: self.host.select_module("MotionTrack"),
        )
        redraw = self.guarded(lambda _: None)
        personal = {name: name for name, entry in NETWORKS.items() if entry.personal}
        self.method = controls.ComboBox("The network.", redraw, personal)
        self.weights = controls.ComboBox("The weights to start from. They stay as they are.", redraw)
        self.source = controls.ComboBox("A 4D image teaches the whole body, and a cine only its plane.", redraw)
        self.steps = controls.whole_number(0, 100_000, 0, step=100)
        self.steps.specialValueText = "usual"
        self.button = controls.main_button(
            "Personalise", "Fine-tune, and judge on breaths that were held out.", self.guarded(self.personalise)
        )
        self.verdict, self.figures = controls.label(style="font-weight: bold"), controls.label()
        self.look = controls.ComboBox("How each prediction is set against the acquired frame.", redraw)
        self.look.show("difference", LOOKS)
        self.frame = qt.QSlider(qt.Qt.Horizontal)
        self.frame.connect("valueChanged(int)", lambda _frame: self.panel.refresh_soon())
        self.use_button = controls.button(
            "Use the better weights in Motion Track", "Both are kept, under Models.", self.guarded(self._use)
        )
        self._lay_out()

    def _lay_out(self) -> None:
        self._network, self._viewing = qt.QGroupBox("Network"), qt.QWidget()
        form = qt.QFormLayout(self._network)
        form.addRow("Method:", self.method.widget)
        form.addRow("Start from:", self.weights.widget)
        form.addRow("Learn from:", self.source.widget)
        form.addRow("Steps:", self.steps)
        form = qt.QFormLayout(self._viewing)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Show:", self.look.widget)
        form.addRow("Frame:", self.frame)
        self._result = controls.group("Result", self.verdict, self.figures, self._viewing, self.use_button)
        patient = controls.group("Patient", self.patient, self.open_button)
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
            needs = "a cine" if self._in_plane else "a 4D image, or a cine with a 3D image"
            return f"Personalising {self.method.value} needs {needs}. Choose the patient's images in Motion Track."
        return "" if self.weights.value else f"There are no weights of {self.method.value} to start from. Train some."

    def refresh(self) -> None:
        nodes = {"cine": self.settings.cine, "3D image": self.settings.image}
        lines = [f"{node.GetName()}. {describe_node(node)}" if node else f"No {role}." for role, node in nodes.items()]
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
        return Showing((), learning_chart("Personalising", points, "error"), {}) if points else None

    def forget(self) -> None:
        """The patient has left the scene."""
        if self._running:
            self.tasks.cancel()
        self._tracking.forget()
        self._target, self.summary, self.comparison = None, {}, None

    def personalise(self) -> None:
        self.refresh()
        if reason := self._lack():
            raise InputError(reason)
        self.start(self._run())

    def _snapshot(self) -> Snapshot:
        settings = self.settings
        cut = cine_through(read_series(settings.image)) if settings.cine is None else None
        snapshot = take_snapshot(settings, cut)
        return replace(snapshot, volumes=[], model=None, setup=None) if self._in_plane else snapshot

    def _run(self) -> Task:
        start = next(model for model in library.usable(self.method.value) if model.weights == self.weights.value)
        snapshot, on_cine, device = self._snapshot(), self.source.value == "cine", self.panel.device_options
        steps = [f"--steps={self.steps.value}"] if self.steps.value else []
        target = self._target = library.new_folder(library.free_name(f"{start.method} personalised"))
        self.summary, self.comparison, self._running = {}, None, True
        try:
            with job_files() as files:
                _, placing = yield from self._tracking.placed_model(snapshot, files, device)
                source = snapshot.cine if on_cine else snapshot.volumes[0]
                image = yield InThread("Writing the images", lambda _: files.write(source))
                options = [*(placing if on_cine else ()), "--weights", start.weights, *steps, *device]
                with self.panel.monitor.watching(target) as hear:
                    yield InWorker("Personalising", ["personalise", image, *options, "--out", target], hear)
                self._conclude(target, start, source.source.name)
                cine = _later_part(snapshot.cine, on_cine)
                horizon_ms = 0 if placing else _frames_ahead_ms(cine)
                found = yield from _before_and_after(files, cine, [*placing, *device], start, target, horizon_ms)
        finally:
            self._running = False
        self.frame.maximum, self.frame.value = len(found.frames) - 1, int(np.argmax(found.distances_mm[0]))
        self.comparison = found
        self.figures.text += f"\n\n{found.description}{_CUT if snapshot.inputs.cine is None else ''}"

    def _conclude(self, target: Path, start: library.Model, image: str) -> None:
        found = self.summary = json.loads((target / "summary.json").read_text(encoding="utf-8"))
        better = found["recommended"] == "personalised"
        self._recommended = start.method, target.name if better else start.setting
        change = f"{found['before_mm']:.2f} mm before, and {found['after_mm']:.2f} mm after"
        self.verdict.text = f"{'It helped' if better else 'It did not help, so keep the original'}: {change}."
        self.figures.text = (
            f"That is against {found['measured_against']}, where no motion gives {found['unmoved_mm']:.2f} mm. "
            f"The weights learned from {image} are kept as '{target.name}'."
        )
        self.session.changed.notify()

    def _use(self) -> None:
        self.use(library.chosen(*self._recommended))


def _before_and_after(
    files: JobFiles, cine: Series, options: list[object], start: library.Model, target: Path, horizon_ms: int
) -> Task:
    """Returns the ``BeforeAfter`` of the weights of ``start`` and those in ``target``, against the default method."""
    common = [(yield InThread("Writing the images", lambda _: files.write(cine))), *options]
    results = [(yield from tracked(files, common, "Tracking with the default method"))]
    for name, weights in (("original", start.weights), ("personalised", target / WEIGHTS_FILE)):
        network = ["--method", start.method, "--weights", weights, "--horizon", horizon_ms]
        results.append((yield from tracked(files, [*common, *network], f"Tracking with the {name} weights")))
    return (yield InThread("Comparing", lambda progress: BeforeAfter(cine, results, horizon_ms, progress)))


def _frames_ahead_ms(cine: Series) -> int:
    """A horizon that ends on a frame of the same plane. An in-plane network says nothing of the present."""
    step_s = (cine.interval_s or _AHEAD_S) * len(cine.grids)
    return round(1000 * min(max(1, round(_AHEAD_S / step_s)) * step_s, LONGEST_HORIZON_S))


def _later_part(cine: Series, learned_from: bool) -> Series:
    """The end of a cine. If the network learned from it, only frames that were held out."""
    count = max(1, min(int(len(cine) * (_HELD_OUT_SHARE if learned_from else 1)), _MOST_FRAMES))
    times_s = None if cine.times_s is None else cine.times_s[-count:] - cine.times_s[-count]
    return Series(cine.images[-count:], times_s)
