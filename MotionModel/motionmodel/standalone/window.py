"""The window of ``motionmodel app``: a module's panel beside the views."""

import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer
from PySide6 import QtCore, QtGui, QtWidgets
from threadpoolctl import threadpool_limits

from motionmodel.panels import module as modules
from motionmodel.standalone.application import Application, start
from motionmodel.standalone.host import StandaloneHost
from motionmodel.standalone.pythonqt.proxies import native_of, wrap
from motionmodel.standalone.view_widgets import ViewArea
from motionmodel.standalone.widgets import supply_widgets

_TICK_MS = 20
_SCENES = "Slicer scene (*.mrb)"
_LAYOUTS = {
    "Slices and 3D": "FourUpView",
    "Slices, 3D and plot": "ConventionalPlotView",
    "Slices and plot": "FourUpPlotView",
    "Side by side": "SideBySideView",
    "One slice": "OneUpRedSliceView",
    "Plot": "OneUpPlotView",
}


class Window(QtWidgets.QMainWindow):
    """Shows no module until `select_module` is called."""

    def __init__(self, application: Application) -> None:
        super().__init__()
        supply_widgets()
        self.application = application
        self.host = StandaloneHost(application, wrap(self), self.select_module)
        self._opened: dict[str, modules.OpenModule] = {}
        self._current: modules.OpenModule | None = None
        self.setWindowTitle("MotionModel")

        self.selector = QtWidgets.QComboBox(placeholderText="Choose a module")
        for module in modules.MODULES:
            self.selector.addItem(module.title, module.name)
        self.selector.activated.connect(lambda: self.select_module(self.selector.currentData()))
        self._pages = QtWidgets.QStackedWidget()
        side = QtWidgets.QWidget()
        column = QtWidgets.QVBoxLayout(side)
        column.addWidget(self.selector)
        column.addWidget(self._pages)
        self.views = ViewArea(application.views)
        splitter = QtWidgets.QSplitter(childrenCollapsible=False)
        splitter.addWidget(side)
        splitter.addWidget(self.views)
        splitter.setStretchFactor(1, 1)
        splitter.setSizes([460, 940])
        self.setCentralWidget(splitter)
        self._add_menus()

        # After each of playback's small products, the other BLAS threads would spin on the cores that drawing needs.
        self._blas_limit = threadpool_limits(1, "blas")
        application.process_events = QtWidgets.QApplication.processEvents
        self._timer = QtCore.QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._tick)
        self._timer.start()

    def select_module(self, name: str) -> Any:
        """Show a module, opening it if need be, and return its panel."""
        if name not in self._opened:
            self._opened[name] = modules.OpenModule(modules.module_named(name), self.host)
            page = QtWidgets.QScrollArea(widgetResizable=True)
            page.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)
            page.setWidget(native_of(self._opened[name].widget))
            self._pages.addWidget(page)
        opened = self._opened[name]
        if opened is not self._current:
            if self._current is not None:
                self._current.exit()
            self._current = opened
            self._pages.setCurrentIndex(list(self._opened).index(name))
            self.selector.setCurrentIndex(self.selector.findData(name))
            opened.enter()
        return opened.panel

    def open_files(self, paths: Sequence[Path]) -> None:
        """Open a scene, then give the other files to the first module."""
        scenes = [path for path in paths if path.suffix.lower() == ".mrb"]
        for scene in scenes:
            self.application.open_scene(scene)
        if others := [path.absolute() for path in paths if path not in scenes]:
            self.select_module(modules.MODULES[0].name).open_files(others)

    def settle(self) -> None:
        """Handle waiting events, and bring the views up to date."""
        for _ in range(2):
            QtWidgets.QApplication.processEvents()
            self.views.refresh()

    def shut_down(self) -> None:
        """End the modules' jobs, and close without asking."""
        self._timer.stop()
        self._blas_limit.restore_original_limits()
        if self._current is not None:
            self._current.exit()
        for opened in self._opened.values():
            opened.cleanup()
        self._opened, self._current = {}, None
        self.hide()
        self.deleteLater()
        QtWidgets.QApplication.sendPostedEvents(None, QtCore.QEvent.Type.DeferredDelete)

    def closeEvent(self, event: QtGui.QCloseEvent) -> None:
        event.setAccepted(self._may_discard_scene())

    def _tick(self) -> None:
        self.application.advance_playback()
        self.views.refresh()

    def _add_menus(self) -> None:
        keys = QtGui.QKeySequence.StandardKey
        file = self.menuBar().addMenu("&File")
        self._add_action(file, "Open &files…", self._choose_files)
        self._add_action(file, "Open a patient's f&older…", self._choose_folder)
        self._add_action(file, "Open the &phantom patient", self._load_phantom)
        file.addSeparator()
        self._add_action(file, "Open s&cene…", self._choose_scene).setShortcut(keys.Open)
        self._add_action(file, "&Save scene…", self._save_scene).setShortcut(keys.Save)
        self._add_action(file, "C&lose scene", self._close_scene).setShortcut(keys.Close)
        file.addSeparator()
        self._add_action(file, "&Quit", self.close).setShortcut(keys.Quit)
        view = self.menuBar().addMenu("&Layout")
        for text, layout in _LAYOUTS.items():
            number = getattr(slicer.vtkMRMLLayoutNode, f"SlicerLayout{layout}")
            self._add_action(view, text, lambda number=number: self.application.views.node.SetViewArrangement(number))
        self._add_action(self.menuBar().addMenu("&Help"), "About this module", self._show_help).setShortcut(
            keys.HelpContents
        )

    def _add_action(self, menu: QtWidgets.QMenu, text: str, command: Callable[..., Any]) -> QtGui.QAction:
        def run() -> None:
            with self.host.showing_errors():
                command()

        action = menu.addAction(text)
        action.triggered.connect(run)
        return action

    def _may_discard_scene(self) -> bool:
        if not self.application.has_unsaved_changes():
            return True
        buttons = QtWidgets.QMessageBox.StandardButton
        question, offered = "The scene has changes that are not saved.", buttons.Save | buttons.Discard | buttons.Cancel
        answer = QtWidgets.QMessageBox.question(self, "MotionModel", question, offered, buttons.Save)
        with self.host.showing_errors():
            return answer == buttons.Discard or (answer == buttons.Save and self._save_scene())
        return False

    def _choose_files(self) -> None:
        paths = [Path(name) for name in qt.QFileDialog.getOpenFileNames(wrap(self), "Open images or annotations")]
        if not any(path.suffix.lower() == ".mrb" for path in paths) or self._may_discard_scene():
            self.open_files(paths)

    def _choose_folder(self) -> None:
        if name := qt.QFileDialog.getExistingDirectory(wrap(self), "Open a patient's folder"):
            self.open_files([Path(name)])

    def _load_phantom(self) -> None:
        self.select_module(modules.MODULES[0].name).open_sample()

    def _choose_scene(self) -> None:
        name = qt.QFileDialog.getOpenFileName(wrap(self), "Open a scene", "", _SCENES)
        if name and self._may_discard_scene():
            self.application.open_scene(name)

    def _save_scene(self) -> bool:
        dialog = QtWidgets.QFileDialog(self, "Save the scene", "", _SCENES)
        dialog.setAcceptMode(dialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("mrb")
        if chosen := bool(dialog.exec()):
            self.application.save_scene(dialog.selectedFiles()[0])
        return chosen

    def _close_scene(self) -> None:
        if self._may_discard_scene():
            self.application.close_scene()

    def _show_help(self) -> None:
        module = modules.MODULES[max(self.selector.currentIndex(), 0)]
        QtWidgets.QMessageBox.about(self, module.title, f"<p>{module.help}</p><p>{modules.ACKNOWLEDGEMENT}</p>")


def run(paths: Sequence[Path]) -> None:
    """Show the window with these files, until the user closes it."""
    qt_application = QtWidgets.QApplication.instance() or QtWidgets.QApplication(sys.argv[:1])
    window = Window(start())
    window.resize(QtCore.QSize(1400, 900).boundedTo(window.screen().availableSize()))
    try:
        window.select_module(modules.MODULES[0].name)
        window.show()
        window.settle()
        window.open_files(paths)
        signal.signal(signal.SIGINT, lambda *_: qt_application.exit())
        qt_application.exec()
    finally:
        window.shut_down()
