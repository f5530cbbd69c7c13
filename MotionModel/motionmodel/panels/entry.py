"""The classes that desktop Slicer looks for in an entry file. Each finds its module by its subclass's name."""

import functools
import logging
import pkgutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleWidget,
)

from motionmodel.panels import desktop
from motionmodel.panels.desktop import DesktopHost
from motionmodel.panels.dropping import module_for, to_open
from motionmodel.panels.module import ACKNOWLEDGEMENT, OpenModule, module_named
from motionmodel.panels.tasks import TaskRunner
from motionmodel.scene.restore import restore_saved_results
from motionmodel.translation import tr as _


class ModuleEntry(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        module = module_named(self.moduleName)
        parent.title = module.title
        parent.categories = ["MotionModel"]
        parent.dependencies = ["Markups", "Plots", "Segmentations", "Sequences", "Transforms"]
        parent.contributors = ["MotionModel contributors"]
        parent.helpText = module.help
        parent.acknowledgementText = ACKNOWLEDGEMENT


class MainEntry(ModuleEntry):
    """The entry that also joins the rest of Slicer: Sample Data, the DICOM browser and reopened scenes."""

    def __init__(self, parent: Any) -> None:
        ModuleEntry.__init__(self, parent)
        # The later a module is set up, the earlier Slicer lists it for dropped files.
        parent.dependencies = [*parent.dependencies, "DICOM"]
        desktop.when_started(self._join_slicer)
        # Slicer keeps debug messages (Base/Python/slicer/slicerqt.py), and numba gives thousands as it compiles.
        logging.getLogger("numba").setLevel(logging.WARNING)

    def _join_slicer(self) -> None:
        from motionmodel.panels.dicom_plugin import MotionDicomPlugin

        slicer.modules.dicomPlugins["MotionModel"] = MotionDicomPlugin
        desktop.add_sample("Phantom patient", Path(self.resourcePath("Icons/PhantomPatient.png")), self._load_sample)
        restore_saved_results()

    def _load_sample(self) -> None:
        with (host := DesktopHost()).showing_errors():
            panel = host.panel_of(self.moduleName)
            panel.open_sample()
            panel.tasks.wait()  # A script that asks Sample Data for the patient expects to have it afterwards.


class DropTarget:
    """Offers to open dropped models, results and traces. See Base/QTGUI/qSlicerScriptedFileDialog.cxx."""

    def __init__(self, dialog: Any) -> None:
        self._dialog = dialog
        dialog.fileType, dialog.description = "MotionModelFiles", _("Open in MotionModel")
        dialog.action = slicer.qSlicerFileDialog.Read

    def isMimeDataAccepted(self) -> None:
        self._dialog.acceptMimeData(module_for(self._paths()) is not None)

    def dropEvent(self) -> None:
        paths = self._paths()

        def open_files() -> None:
            with (host := DesktopHost()).showing_errors():
                host.panel_of(module_for(paths) or "MotionTrack").open_files(paths)

        # Later, since the program that the files were dragged from waits for this call to end.
        desktop.when_idle(open_files)

    def _paths(self) -> list[Path]:
        return to_open(Path(url.toLocalFile()) for url in self._dialog.mimeData().urls() if url.isLocalFile())


class EntryWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        # slicer.util.WaitCursor handles events, and one that switched modules now would leave two panels showing.
        qt.QApplication.setOverrideCursor(qt.Qt.WaitCursor)
        try:
            self.opened = OpenModule(module_named(self.moduleName), DesktopHost())
        finally:
            qt.QApplication.restoreOverrideCursor()
        self.logic = self.opened.panel.logic  # Where slicer.util.getModuleLogic looks.
        self.layout.addWidget(desktop.scrolled(self.opened.widget), 1)
        self._while_entered = ExitStack()
        if self.parent.isEntered:  # After Reload, Slicer does not enter the module again.
            self.enter()

    def enter(self) -> None:
        self._while_entered.enter_context(desktop.data_probe_collapsed())
        self._while_entered.callback(self.opened.exit)
        self.opened.enter()

    def exit(self) -> None:
        self._while_entered.close()

    def cleanup(self) -> None:
        self.exit()
        self.opened.cleanup()

    def onReload(self) -> None:
        """Slicer reads only the entry file again, so forget the panel's package and the logic's file as well."""
        module = module_named(self.moduleName)
        package, logic = module.panel.rpartition(".")[0], module.logic.partition(":")[0]
        for name in [name for name in sys.modules if name == logic or f"{name}.".startswith(f"{package}.")]:
            del sys.modules[name]
        ScriptedLoadableModuleWidget.onReload(self)


@functools.cache
def _script_runner() -> TaskRunner:
    return TaskRunner(DesktopHost())


class EntryLogic:
    """Calling a subclass gives its module's logic, which Slicer's start-up need not import. Scripts share a worker."""

    def __new__(cls) -> Any:
        module = module_named(cls.__name__.removesuffix("Logic"))
        return pkgutil.resolve_name(module.logic)(*[_script_runner().run] * module.runs_jobs)


class SelfTest:
    """Mixed into an entry file's test class. It is no test case itself, or unittest would run it with no module."""

    def runTest(self, **options: Any) -> None:
        slicer.mrmlScene.Clear(False)
        module = module_named(type(self).__name__.removesuffix("Test"))
        pkgutil.resolve_name(module.self_test)(DesktopHost())
