"""Calls that only desktop Slicer has. Each follows the part of Slicer's source that its comment names."""

import importlib.util
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ctk
import numpy as np
import qt
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from motionmodel.panels.host import Host
from motionmodel.translation import tr as _

_PANEL_WIDTH_IN_LINES = 23


class DesktopHost(Host):
    def main_window(self) -> Any:
        return slicer.util.mainWindow()

    def select_module(self, name: str) -> None:
        slicer.util.selectModule(name)

    def capture(self) -> np.ndarray:
        # Modules/Scripted/ScreenCapture/ScreenCapture.py
        slicer.util.forceRenderAllViews()
        image = vtk.vtkImageData()
        grabbed = ctk.ctkWidgetsUtils.grabWidget(slicer.app.layoutManager().viewport())
        slicer.qMRMLUtils().qImageToVtkImageData(grabbed, image)
        width, height, _ = image.GetDimensions()
        return vtk_to_numpy(image.GetPointData().GetScalars()).reshape(height, width, -1)[::-1, :, :3].copy()

    def install_packages(self, pip_arguments: Sequence[str]) -> None:
        # Base/Python/slicer/util.py. Unlike slicer.packaging, this is in 5.10 too.
        with _one_dialog():
            slicer.util.pip_install(list(pip_arguments))

    def install_torch(self, version_requirement: str) -> None:
        # PyTorchUtils/PyTorchUtils.py in the PyTorch extension
        import PyTorchUtils

        # installTorch ends by importing torch. That import is made to fail, to keep torch out of this process.
        refusal = _TorchRefusal()
        sys.meta_path.insert(0, refusal)
        try:
            with _one_dialog():
                PyTorchUtils.PyTorchUtilsLogic().installTorch(
                    askConfirmation=False, torchVersionRequirement=version_requirement
                )
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
        finally:
            sys.meta_path.remove(refusal)

    def packages_folder(self) -> Path:
        return Path(slicer.app.extensionsInstallPath, "MotionModel-worker")

    def panel_of(self, name: str) -> Any:
        """Switch to one of our modules, and give its panel."""
        self.select_module(name)
        return slicer.util.getModuleWidget(name).opened.panel


@contextmanager
def _one_dialog() -> Iterator[None]:
    """Slicer handles events while pip runs, so a dialog must stop a second installation. From 5.12 it has its own."""
    if importlib.util.find_spec("slicer.packaging") is not None:
        yield
        return
    dialog = slicer.util.createProgressDialog(
        windowTitle="MotionModel", labelText=_("Installing Python packages…"), maximum=0
    )
    dialog.setCancelButton(None)
    slicer.app.processEvents()
    try:
        yield
    finally:
        dialog.close()
        dialog.deleteLater()


class _TorchRefusal:
    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name == "torch":
            raise ModuleNotFoundError("Slicer's own process does not import torch.", name=name)


def when_started(action: Callable[[], None]) -> None:
    """Run ``action`` once Slicer has loaded all its modules."""
    slicer.app.connect("startupCompleted()", action)


def when_idle(action: Callable[[], None]) -> None:
    """Run ``action`` once Slicer has closed its dialogs, such as that of the DICOM browser's progress."""

    def attempt() -> None:
        if qt.QApplication.activeModalWidget() is None:
            action()
        else:
            qt.QTimer.singleShot(100, attempt)

    qt.QTimer.singleShot(0, attempt)


def scrolled(panel: Any) -> Any:
    """A panel in a scroll area of its own, as narrow as its controls allow.

    Slicer's area takes the width that the longest text prefers. From a module's second visit on, it also keeps a stale
    height for wrapped text, which squeezes the controls.
    """
    area = qt.QScrollArea()
    area.frameShape, area.widgetResizable = qt.QFrame.NoFrame, True
    area.setWidget(panel)
    area.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
    area.minimumWidth = max(panel.minimumSizeHint.width(), _PANEL_WIDTH_IN_LINES * panel.fontMetrics().height())
    return area


@contextmanager
def data_probe_collapsed() -> Iterator[None]:
    """Open, it takes a quarter of the panel's height on a laptop."""
    # Base/Python/slicer/util.py, setDataProbeVisible
    probe = slicer.util.findChild(slicer.util.mainWindow(), "DataProbeCollapsibleWidget")
    was_collapsed, probe.collapsed = probe.collapsed, True
    try:
        yield
    finally:
        probe.collapsed = was_collapsed


def add_sample(name: str, thumbnail: Path, make: Callable[[], None]) -> None:
    """Add a button to the Sample Data module that calls ``make`` and downloads nothing."""
    # Modules/Scripted/SampleData/SampleData.py, which wants an address and a file name even so.
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="MotionModel",
        sampleName=name,
        uris="",
        fileNames=name,
        nodeNames=name,
        thumbnailFileName=str(thumbnail),
        customDownloader=lambda _source: make(),
    )
