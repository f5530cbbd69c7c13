"""The panel: open slices, check their breathing, sort them, and pass the 4D image on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

from motionmodel.panels import controls, dialogs
from motionmodel.panels.first_run import ensure_installed
from motionmodel.panels.host import Host
from motionmodel.panels.tasks import TaskBar
from motionmodel.panels.track.asking import read_headers
from motionmodel.reconstruction import DEFAULT_METHOD, METHODS, Breathing, Reconstruction, Volumes
from motionmodel.reconstruction.showing import cut_count, liveliest_cut
from motionmodel.reconstruction.sorting import MOST_BINS
from motionmodel.scene.display.figure_views import AWAY_MM, FigureViews
from motionmodel.scene.logic.reconstruct import ReconstructLogic, sample_scan, tables_beside
from motionmodel.scene.logic.tasks import Task
from motionmodel.scene.nodes.lifetime import Observations
from motionmodel.translation import tr as _

_TICK_MS = 250
_METHODS = {name: method.title for name, method in METHODS.items()}
_KINDS = {"phase": _("Phases of a breath"), "amplitude": _("Exhale to inhale"), "continuous": _("Continuous, in time")}


class _Stepper:
    """A slider over numbered things, with a caption that names the present one."""

    def __init__(self, form: Any, title: str, tip: str, on_moved: Callable[[], None]) -> None:
        self.slider, self.caption = qt.QSlider(qt.Qt.Horizontal), qt.QLabel()
        self.slider.toolTip, self.slider.pageStep, self.caption.minimumWidth = tip, 1, 95
        self.slider.connect("valueChanged(int)", lambda _value: on_moved())
        form.addRow(f"{title}:", controls.row(self.slider, self.caption, stretch=0))

    def among(self, count: int) -> int:
        """Keep the slider within ``count`` things, and say which it is on."""
        with controls.quiet(self.slider):
            self.slider.setRange(0, max(count - 1, 0))
        return self.slider.value


class ReconstructPanel:
    def __init__(self, host: Host) -> None:
        self.host, self.figure_views = host, FigureViews("Sorting", AWAY_MM)
        self.widget = qt.QWidget()
        self.tasks = TaskBar(host, lambda _busy: self._refresh())
        self.logic = ReconstructLogic(self.tasks.run)
        self.method, self.kind, self._in_front = DEFAULT_METHOD, "phase", False
        self._groups = [self._slices_group(), self._breathing_group(), self._sorting_group(), self._result_group()]
        controls.column(self.widget, *self._groups[:3], self.tasks.widget, self._groups[3]).addStretch(1)
        self._timer = controls.timer(self.widget, self._tick)
        self._watching = Observations()
        self._watching.add(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._scene_closing)
        self._refresh()

    def _button(self, text: str, tip: str, action: Callable[[], None], kind: Any = controls.button) -> Any:
        def slot() -> None:
            with self.host.showing_errors():
                action()

        return kind(text, tip, slot)

    def _slices_group(self) -> Any:
        self.folder_button = self._button(
            _("Folder…"), _("DICOM, or a sequence for each position."), lambda: self._browse(dialogs.ask_folder)
        )
        self.file_button = self._button(
            _("File…"), _("One multi-frame DICOM file."), lambda: self._browse(dialogs.ask_file)
        )
        self.sample_button = self._button(_("Try a phantom"), _("Simulate a scan of the liver."), self._open_sample)
        self.description = controls.label()
        buttons = controls.row(self.folder_button, self.file_button, self.sample_button)
        return controls.group(_("1. Slices"), buttons, self.description)

    def _breathing_group(self) -> Any:
        box = qt.QGroupBox(_("2. Breathing"))
        form = qt.QFormLayout(box)
        self.position = _Stepper(
            form, _("Position"), _("The slice whose frames and breathing are shown."), self._refresh
        )
        self.frame = _Stepper(form, _("Frame"), _("Step to the last frame before the organs descend."), self._refresh)
        self.mark_button = self._button("", _("Marking a frame near an end-exhale moves it here."), self._toggle_exhale)
        self.reset_button = self._button(
            _("Undo all"),
            _("Find every end-exhale automatically again."),
            lambda: self._correct(lambda b: b.with_exhales({})),
        )
        form.addRow(controls.row(self.mark_button, self.reset_button, stretch=0))
        return box

    def _sorting_group(self) -> Any:
        box = qt.QGroupBox(_("3. Sorting"))
        form = qt.QFormLayout(box)
        self.method_choice = controls.ComboBox(
            _("How frames are matched."), lambda x: self._choose(x, self.kind), _METHODS
        )
        self.kind_choice = controls.ComboBox(_("What the volumes are."), lambda x: self._choose(self.method, x), _KINDS)
        self.bins = controls.whole_number(2, MOST_BINS, Volumes.count, _("The number of volumes."))
        self.sort_button = self._button(
            _("Reconstruct"), _("Sort the frames into a 4D image."), self.reconstruct, controls.main_button
        )
        form.addRow(_("Method:"), self.method_choice.widget)
        form.addRow(_("Volumes:"), controls.row(self.kind_choice.widget, self.bins, stretch=0))
        form.addRow(self.sort_button)
        return box

    def _result_group(self) -> Any:
        box = qt.QGroupBox(_("4. Result"))
        form = qt.QFormLayout(box)
        self.volume = _Stepper(
            form, _("Volume"), _("The volume that is shown beside the unsorted slices."), self._refresh
        )
        self.cut = _Stepper(form, _("Cut"), _("Move the plane that crosses the slices."), self._refresh)
        self.play_box = controls.check_box(_("Play"), _("Step through the volumes."), self._refresh)
        self.verdict, self.summary = controls.label(), controls.label()
        self.tables_box = controls.check_box(
            _("With tables"), _("Also save the order, signal and quality."), self._refresh
        )
        self.tables_box.checked = True
        self.save_button = self._button(_("Save…"), _("Write the 4D image as a Slicer sequence."), self._save)
        self.send_button = self._button(
            _("Send to Motion Track"), _("Use it as the 3D image for tracking."), self._send
        )
        form.addRow(self.play_box, self.verdict)
        form.addRow(self.summary)
        form.addRow(controls.row(self.save_button, self.tables_box, stretch=0))
        form.addRow(self.send_button)
        return box

    def open_files(self, paths: Sequence[Path]) -> None:
        if ensure_installed(self.host):
            self.start_on(self._open(paths[0]))

    def _open(self, path: Path) -> Task:
        from motionmodel.workflows.reconstructing import open_slices

        if (slices := (yield from read_headers(self.host, path, "slices", open_slices))) is not None:
            yield from self.logic.open(path, slices)

    def start_on(self, opening: Task) -> None:
        """Run a task that gives the logic new slices, and then show the middle of them."""

        def task() -> Task:
            yield from opening
            if (found := self.logic.breathing) is not None:
                self._refresh()
                self.position.slider.value = len(found.slab.positions) // 2
                self.cut.slider.value = liveliest_cut(found)

        self.tasks.start(task())

    def reconstruct(self) -> None:
        self.tasks.start(self.logic.sort(self.method, Volumes(self.kind, self.bins.value)))

    def enter(self) -> None:
        self._in_front = True
        self._timer.start(_TICK_MS)
        self._refresh()

    def exit(self) -> None:
        self._in_front = False
        self._timer.stop()
        self.figure_views.clear()

    def cleanup(self) -> None:
        self.exit()
        self.tasks.stop()
        self._watching.clear()

    def _browse(self, ask: Callable[[Any, str], Path | None]) -> None:
        if (path := ask(self.host.main_window(), _("Open: Slices"))) is not None:
            self.open_files([path])

    def _open_sample(self) -> None:
        self.start_on(self.logic.take(lambda progress: sample_scan(progress=progress).series))

    def _toggle_exhale(self) -> None:
        place, frame = self.position.slider.value, self.frame.slider.value
        self._correct(lambda found: found.with_exhale_toggled(place, frame))

    def _correct(self, change: Callable[[Breathing], Breathing]) -> None:
        self.tasks.start(self.logic.correct(change))

    def _choose(self, method: str, kind: str) -> None:
        self.method, self.kind = method, kind
        self._refresh()

    def _save(self) -> None:
        path = dialogs.ask_new_file(self.host.main_window(), _("Save the 4D image"), _("Slicer sequence"), "seq.nrrd")
        if path is not None and ensure_installed(self.host):
            tables = tables_beside(path) if self.tables_box.checked else []
            taken = ", ".join(table.name for table in tables if table.exists())
            if not taken or self.host.confirm(_("Replace {taken}?").format(taken=taken)):
                self.tasks.start(self.logic.save(path, tables))

    def _send(self) -> None:
        self.host.select_module("MotionTrack")
        self.logic.send()

    def _scene_closing(self, *_: Any) -> None:
        self.tasks.cancel()
        self.logic.forget()
        self._refresh()

    def _tick(self) -> None:
        self.figure_views.refit()
        if self.play_box.checked and self.logic.result is not None:
            self.volume.slider.value = (self.volume.slider.value + 1) % len(self.logic.result.image)

    def _refresh(self) -> None:
        found, result, idle = self.logic.breathing, self.logic.result, not self.tasks.running
        for group, needs in zip(self._groups, (True, found, found, result), strict=True):
            group.enabled = idle and needs is not None
        self.method_choice.show(self.method)
        self.kind_choice.show(self.kind)
        self.bins.setVisible(self.kind != "continuous")
        self.summary.text = "" if result is None else " ".join((*result.summary, *self.logic.notes))
        if found is None:
            self.description.text = _("Parallel slices, each filmed for several breaths of free breathing.")
            self.mark_button.text = _("Mark as end-exhale")
            for stepper in (self.position, self.frame, self.volume, self.cut):
                stepper.caption.text = self.verdict.text = ""
        else:
            self._show_slices(found, result)

    def _show_slices(self, found: Breathing, result: Reconstruction | None) -> None:
        slab, grid = found.slab, found.slab.grid
        self.description.text = _(
            "{count} {plane} positions, {spacing:.3g} mm apart. A breath takes {period_s:.1f} s and moves "
            "{breath_mm:.0f} mm."
        ).format(
            count=len(slab.positions),
            plane=grid.plane,
            spacing=grid.spacing[2],
            period_s=found.period_s,
            breath_mm=found.breath_mm,
        )
        place = self.position.among(len(slab.watched))
        position, cut = slab.watched[place], self.cut.among(cut_count(grid))
        frame, volume = self.frame.among(len(position)), self.volume.among(len(result.image) if result else 0)
        self.position.caption.text = f"{position.number}{', navigator' if position is slab.navigator else ''}"
        self.frame.caption.text, self.cut.caption.text = f"{frame}, {position.times_s[frame]:.1f} s", str(cut)
        marked = found.exhales[found.spans[place]][frame]
        self.mark_button.text = _("Remove this end-exhale") if marked else _("Mark as end-exhale")
        self.reset_button.enabled = bool(found.corrections)
        self.volume.caption.text = self.verdict.text = ""
        if result is not None:
            quality, synthetic = result.quality, result.sorting.synthetic[volume].sum()
            self.volume.caption.text = f"{volume}, {quality.depths_mm[volume]:.1f} mm"
            self.verdict.text = _("Quality {factors:.2f}; synthetic slices: {synthetic}").format(
                factors=quality.factors[volume], synthetic=synthetic
            )
        if self._in_front:
            self.figure_views.show(self.logic.showing(place, frame, volume, cut), insist=False)
