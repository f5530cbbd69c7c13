"""Desktop Slicer as a user meets it: the X server's own pointer and keys, and the pixels on the screen."""

import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import qt
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from motionmodel.panels.module import MODULES

_ENTRY = re.compile(r"^(?=\[[A-Z]+\]\[)", re.MULTILINE)
_PROBLEMS = ("[WARNING]", "[ERROR]", "[CRITICAL]", "[FATAL]")


class Desktop:
    """A mouse target is a widget, the text of a visible button, or an (x, y) on the screen, such as `at` gives."""

    def __init__(self, screenshots):
        self._screenshots, self.window = screenshots, slicer.util.mainWindow()
        self._answers, self._unexpected = [], []
        self._watch = qt.QTimer()
        self._watch.connect("timeout()", self._look_for_dialog)
        self._watch.start(100)
        self._log = Path(slicer.app.errorLogModel().filePath)
        self._read = 0  # The first test also answers for Slicer's start-up.
        qt.QApplication.setDoubleClickInterval(0)
        self._screen = slicer.app.screens()[0]
        self.window.activateWindow()

    def begin(self):
        self.use_style("Light Slicer")
        self.select_module("Data")
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.settle()
        self.window.setGeometry(self._screen.geometry)
        self.settle()

    def end(self):
        """Stop any job, leave the module, close the scene, and say what went wrong in the test."""
        for module in MODULES:
            if (widget := getattr(slicer.modules, f"{module.name}Widget", None)) is not None:
                widget.opened.panel.tasks.cancel()
                widget.opened.panel.tasks.wait()
        self.select_module("Data")
        slicer.mrmlScene.Clear(False)
        self.settle()
        problems = [*self.take_log(), *(f"Unexpected dialog: {text}" for text in self._unexpected)]
        problems += ["A dialog never appeared."] * len(self._answers)
        if not self._screen.geometry.contains(self.window.geometry):
            problems.append(f"The window grew to {self.window.width} × {self.window.height}, beyond the screen.")
        self._answers, self._unexpected = [], []
        return problems

    def take_log(self):
        """The warnings and errors in Slicer's log since the last call. Taking them excuses them."""
        new = self._log.read_bytes()[self._read :]
        self._read += len(new)
        entries = _ENTRY.split(new.decode(errors="replace"))
        problems = [entry.strip() for entry in entries if entry.startswith(_PROBLEMS)]
        # As it starts, Slicer sometimes logs a blank line of its own as critical.
        return [entry for entry in problems if not entry.endswith("(unknown:0) -")]

    def select_module(self, name):
        """Switch to a module. Gives its panel, if it is one of ours."""
        slicer.util.selectModule(name)
        self.settle()
        return slicer.util.getModuleWidget(name).opened.panel if name.startswith("Motion") else None

    def use_style(self, name):
        """``Light Slicer`` or ``Dark Slicer``."""
        styles = slicer.app.settingsDialog().findChildren("qSlicerSettingsStylesPanel")[0]
        if styles.currentStyle != name:
            styles.currentStyle = name
            self.settle()

    def settle(self, seconds=0.06):
        """Run the event loop, as when the user does nothing."""
        loop = qt.QEventLoop()
        qt.QTimer.singleShot(round(1000 * seconds), lambda: loop.quit())
        loop.exec_()
        # A change of size rises by one widget in each turn, and on a busy computer there may have been few turns.
        for _ in range(12):
            slicer.app.sendPostedEvents(None, qt.QEvent.LayoutRequest)
        slicer.app.processEvents()

    def wait_until(self, condition, timeout_s=300):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline, "the condition never held"
            self.settle()
        self.settle()

    def finish(self, panel):
        """Wait for a panel's job to end."""
        self.wait_until(lambda: not panel.tasks.running)

    @contextmanager
    def freezes(self):
        """Gives a list that fills with the CPU seconds of each stretch in which the window handled no event."""
        stretches, last = [], [time.thread_time()]

        def beat():
            stretches.append(time.thread_time() - last[0])
            last[0] = time.thread_time()

        timer = qt.QTimer()
        timer.connect("timeout()", beat)
        timer.start(10)
        try:
            yield stretches
        finally:
            beat()
            timer.stop()

    # Dialogs

    def answer(self, action):
        """Give the next modal dialog to ``action``, which must close it. Call this before what opens the dialog."""
        self._answers.append(action)

    def answer_box(self, button="OK"):
        """Press a button of the next message box. Gives a list that will hold its text."""
        texts = []
        self.answer(lambda box: (texts.append(box.text), self.button(button, box).click()))
        return texts

    def answer_file(self, path):
        """Type a path into the next file dialog."""

        def choose(dialog):
            slicer.util.findChild(dialog, "fileNameEdit").text = str(path)
            dialog.accept()

        self.answer(choose)

    def _look_for_dialog(self):
        dialog = qt.QApplication.activeModalWidget()
        if dialog is None or dialog.property("seen") or any(bar.visible for bar in dialog.findChildren("QProgressBar")):
            return
        dialog.setProperty("seen", True)
        dialog.connect("finished(int)", lambda _result: dialog.setProperty("seen", False))
        # From a timer of its own, so that this one goes on looking while the answer opens another dialog.
        qt.QTimer.singleShot(0, lambda: self._handle(dialog))

    def _handle(self, dialog):
        if not self._answers:
            self._unexpected.append(" ".join(label.text for label in dialog.findChildren("QLabel")))
            dialog.reject()
            return
        try:
            self._answers.pop(0)(dialog)
        except BaseException:
            dialog.reject()
            raise

    # The mouse and the keyboard

    def button(self, text, within=None):
        """The one visible button with this text."""
        buttons = (within or self.window).findChildren("QAbstractButton")
        found = [button for button in buttons if button.visible and button.text.replace("&", "") == text]
        assert len(found) == 1, f"{len(found)} visible buttons read '{text}'"
        return found[0]

    def at(self, name, ras):
        """The place on the screen where a slice view draws a point in RAS."""
        view = self.view(name)
        to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(view.mrmlSliceNode().GetXYToRAS()))
        x, y = np.round((to_xy @ [*ras, 1])[:2]).astype(int).tolist()
        assert view.rect.contains(x, y), "the point is outside the view"
        return self._on_screen(view, qt.QPoint(x, view.height - 1 - y))

    def move(self, target):
        self._send("mousemove", *self._place(target))

    def click(self, target, button=1):
        self._send("mousemove", *self._place(target), "click", "--delay", 0, button)

    def scroll(self, target, forward=True):
        self.click(target, 4 if forward else 5)

    def drag(self, start, end):
        start, end = np.array(self._place(start)), np.array(self._place(end))
        self._send("mousemove", *start, "mousedown", 1)
        self._send("mousemove", *(start + end) // 2)
        self._send("mousemove", *end)
        self._send("mouseup", 1)

    def click_tab(self, tabs, title):
        bar = tabs.tabBar()
        index = [tabs.tabText(n) for n in range(tabs.count)].index(title)
        self._place(bar)
        self.click(self._on_screen(bar, bar.tabRect(index).center()))

    def choose(self, combo_box, text):
        """Open a combo box, and click an entry."""
        self.click(combo_box)
        self.settle(0.2)
        view = combo_box.view()
        index = combo_box.model().index(combo_box.findText(text), 0)
        assert index.isValid(), f"there is no entry '{text}'"
        view.scrollTo(index)
        place = self._on_screen(view.viewport(), view.visualRect(index).center())
        self.move(place)
        self.click(place)

    def key(self, name):
        """Press a key, by its X name, such as ``Escape`` or ``ctrl+z``."""
        self._send("key", name)

    def _place(self, target):
        if isinstance(target, tuple):
            return target
        widget = self.button(target) if isinstance(target, str) else target
        assert widget.visible, "the widget is hidden"
        assert widget.enabled, "the widget is disabled"
        for area in self.window.findChildren("QScrollArea"):
            if area.isAncestorOf(widget):
                area.ensureWidgetVisible(widget)
        point = widget.rect.center()
        if widget.inherits("QCheckBox") or widget.inherits("QRadioButton"):
            point.setX(8)
        under = qt.QApplication.widgetAt(widget.mapToGlobal(point))
        assert under is not None, "the widget is off the screen"
        assert widget.isAncestorOf(under), "the widget is covered"
        return self._on_screen(widget, point)

    def _on_screen(self, widget, point):
        place = widget.mapToGlobal(point)
        return place.x(), place.y()

    def _send(self, *command):
        subprocess.run(["xdotool", *map(str, command)], env=slicer.util.startupEnvironment(), check=True)
        self.settle()

    # What is on the screen

    def view(self, name):
        """The widget that draws the slice, 3D or plot view with this layout name, such as ``Red`` or ``1``."""
        for kind, drawing in (("Slice", "sliceView"), ("View", "threeDView"), ("PlotView", "plotView")):
            if (node := slicer.mrmlScene.GetSingletonNode(name, f"vtkMRML{kind}Node")) is not None:
                view = getattr(slicer.app.layoutManager().viewWidget(node), drawing)()
                assert view.visible, f"the view {name} is not in the layout"
                return view
        raise AssertionError(f"there is no view {name}")

    def maximise(self, name):
        """Let a slice view fill the layout, as a double click does."""
        slicer.app.layoutManager().addMaximizedViewNode(self.view(name).mrmlSliceNode())
        self.settle()

    def picture(self, target):
        """What the screen shows of a view, by its name, or of a widget: RGB bytes (height, width, 3).

        Nothing is made to draw first, so a view that Slicer has left stale or black is stale or black here.
        """
        self.settle(0.15)
        widget = self.view(target) if isinstance(target, str) else target
        x, y = self._on_screen(widget, qt.QPoint(0, 0))
        image = vtk.vtkImageData()
        slicer.qMRMLUtils().qImageToVtkImageData(self._grab().copy(x, y, widget.width, widget.height), image)
        pixels = vtk_to_numpy(image.GetPointData().GetScalars())
        return pixels.reshape(widget.height, widget.width, -1)[::-1, :, :3].copy()

    def screenshot(self, name):
        """Save the whole screen in ``build/desktop/screenshots``."""
        self.settle(0.15)
        self._screenshots.mkdir(exist_ok=True)
        assert self._grab().save(str(self._screenshots / f"{name}.png"))

    def panel_width(self):
        """The pixels that the module panel takes from the views."""
        return slicer.util.findChild(self.window, "PanelDockWidget").width

    def _grab(self):
        return self._screen.grabWindow(0).toImage()
