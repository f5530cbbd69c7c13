"""Loads a folder of modules as desktop Slicer does, on slicer-core, with only the packages that Slicer has.

Usage: start_slicer.py MODULE_FOLDER STANDALONE_FOLDER [--sample | MODULE_TO_SELF_TEST]. It prints what it saw as JSON.
"""

import importlib
import importlib.util
import json
import logging
import sys
import unittest
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace

NOT_IN_SLICER = (
    "av",
    "nibabel",
    "anycrc",
    "torch",
    "safetensors",
    "nrrd",
    "typer",
    "rich",
    "matplotlib",
    "threadpoolctl",
    "numba",
    "cattrs",
)
folder, standalone = Path(sys.argv[1]), Path(sys.argv[2])


class SlicersPackagesOnly(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in NOT_IN_SLICER else super().find_spec(name, path, target)


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__

    def resourcePath(self, filename):
        return str(folder / "Resources" / filename)


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = SimpleNamespace(isEntered=False, widget=parent), parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def setup(self):
        pass


def start_desktop(when_started, samples):
    """Supply the desktop's side of what the entry files use."""
    sys.path.insert(0, str(folder))
    importlib.import_module("motionmodel")
    spec = importlib.util.spec_from_file_location("motionmodel.standalone", standalone / "__init__.py")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

    import slicer
    from PySide6.QtWidgets import QApplication

    from motionmodel.standalone.application import start
    from motionmodel.standalone.widgets import supply_widgets

    application = start()
    application.process_events = QApplication(["Slicer", "-platform", "offscreen"]).processEvents
    supply_widgets()
    slicer.app.extensionsInstallPath = application.temporary_path
    slicer.app.connect = lambda signature, slot: when_started.append(slot)
    slicer.app.topLevelWidgets = tuple
    slicer.util.selectModule = lambda name: None
    slicer.util.findChild = lambda window, name: SimpleNamespace(collapsed=False)
    slicer.modules.dicomPlugins = {}
    sys.modules["DICOMLib"] = SimpleNamespace(DICOMPlugin=object, DICOMLoadable=SimpleNamespace)
    sys.modules["slicer.ScriptedLoadableModule"] = SimpleNamespace(
        ScriptedLoadableModule=ScriptedLoadableModule,
        ScriptedLoadableModuleWidget=ScriptedLoadableModuleWidget,
        ScriptedLoadableModuleTest=unittest.TestCase,
    )
    logic = SimpleNamespace(registerCustomSampleDataSource=lambda **source: samples.append(source))
    sys.modules["SampleData"] = SimpleNamespace(SampleDataLogic=logic)


def open_module(entry):
    import qt

    parent = qt.QWidget()
    parent.setLayout(qt.QVBoxLayout())
    widget = getattr(entry, f"{entry.__name__}Widget")(parent)
    widget.setup()
    widget.enter()
    return widget


def main():
    when_started, samples, seen = [], [], {}
    logging.getLogger().setLevel(logging.DEBUG)
    start_desktop(when_started, samples)
    import slicer

    hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in NOT_IN_SLICER}
    sys.meta_path[sys.meta_path.index(PathFinder)] = SlicersPackagesOnly
    entries = {file.stem: importlib.import_module(file.stem) for file in sorted(folder.glob("*.py"))}
    seen["modules"] = {name: vars(getattr(entry, name)(SimpleNamespace()).parent) for name, entry in entries.items()}
    for action in when_started:
        action()
    widgets = {name: open_module(entry) for name, entry in entries.items()}
    slicer.util.getModuleWidget = widgets.get
    seen["dicom_plugins"] = list(slicer.modules.dicomPlugins)
    seen["offers"] = {name: one.opened.set_up.label.text for name, one in widgets.items() if one.opened.set_up}
    seen["logics"] = {
        name: [type(getattr(entries[name], f"{name}Logic")()).__name__, type(widget.logic).__name__]
        for name, widget in widgets.items()
    }

    # The DICOM browser and dropped files use these before anything has been installed.
    for name in ("io.dicom.series", "io.tables"):
        importlib.import_module(f"motionmodel.{name}")

    if "--sample" in sys.argv:
        samples[0]["customDownloader"](samples[0])
        seen["thumbnail"] = samples[0]["thumbnailFileName"]
        seen["sample_sequences"] = slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLSequenceNode")

    sys.meta_path[sys.meta_path.index(SlicersPackagesOnly)] = PathFinder
    sys.modules.update(hidden)
    for name in entries.keys() & sys.argv:
        result = unittest.TestResult()
        unittest.defaultTestLoader.loadTestsFromModule(entries[name]).run(result)
        seen["self_test"] = [result.testsRun, [trace for _, trace in result.errors + result.failures]]
    for widget in widgets.values():
        widget.exit()
        widget.cleanup()
    seen["package"] = sys.modules["motionmodel"].__file__
    seen["torch"] = "torch" in sys.modules
    seen["numba_debugs"] = logging.getLogger("numba.core.ssa").isEnabledFor(logging.DEBUG)
    print(json.dumps(seen))


main()
