"""The classes that desktop Slicer looks for in an entry file. Each finds its module by its subclass's name."""

import functools
import logging
import pkgutil
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleWidget,
)

from motionmodel.panels.desktop import DesktopHost, add_sample, when_started
from motionmodel.panels.module import ACKNOWLEDGEMENT, OpenModule, module_named
from motionmodel.panels.tasks import TaskRunner
from motionmodel.scene.restore import restore_saved_results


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
    """The entry that also puts the phantom patient in Sample Data, and lets a reopened scene play at once."""

    def __init__(self, parent: Any) -> None:
        ModuleEntry.__init__(self, parent)
        thumbnail = Path(self.resourcePath("Icons/PhantomPatient.png"))
        when_started(lambda: add_sample("Phantom patient", thumbnail, self._load_sample))
        when_started(restore_saved_results)
        # Slicer keeps debug messages (Base/Python/slicer/slicerqt.py), and numba gives thousands as it compiles.
        logging.getLogger("numba").setLevel(logging.WARNING)

    def _load_sample(self) -> None:
        from motionmodel.scene.sample import load_phantom_patient

        host = DesktopHost()
        with host.showing_errors(), slicer.util.WaitCursor():
            # The panel is opened first, so that it sees the patient arrive.
            host.select_module(self.moduleName)
            load_phantom_patient()


class EntryWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.opened = OpenModule(module_named(self.moduleName), DesktopHost())
        self.logic = self.opened.panel.logic  # Where slicer.util.getModuleLogic looks.
        self.layout.addWidget(self.opened.widget)

    def enter(self) -> None:
        self.opened.enter()

    def exit(self) -> None:
        self.opened.exit()

    def cleanup(self) -> None:
        self.opened.cleanup()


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

    def runTest(self, **_: Any) -> None:
        slicer.mrmlScene.Clear(False)
        module = module_named(type(self).__name__.removesuffix("Test"))
        pkgutil.resolve_name(module.self_test)(DesktopHost())
