"""Every call that only desktop Slicer has. Each follows the part of Slicer's source that its comment names."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ctk
import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from motionmodel.errors import InputError
from motionmodel.panels.host import Host
from motionmodel.scene.annotations.editor import prepare_editor


class DesktopHost(Host):
    def main_window(self) -> Any:
        return slicer.util.mainWindow()

    def select_module(self, name: str) -> None:
        slicer.util.selectModule(name)

    def edit_segments(self, segmentation: Any, volume: Any) -> None:
        # Modules/Scripted/SegmentEditor/SegmentEditor.py
        self.select_module("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(segmentation)
        editor.setSourceVolumeNode(volume)
        prepare_editor(editor.mrmlSegmentEditorNode())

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
        slicer.util.pip_install(list(pip_arguments))

    def install_torch(self, version_requirement: str) -> None:
        # PyTorchUtils/PyTorchUtils.py in the PyTorch extension
        try:
            import PyTorchUtils
        except ModuleNotFoundError as error:
            raise InputError(
                "The PyTorch extension is missing. Install it in the Extensions Manager, restart Slicer and try again."
            ) from error
        # installTorch ends by importing torch. That import is made to fail, to keep torch out of this process.
        refusal = _TorchRefusal()
        sys.meta_path.insert(0, refusal)
        try:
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


class _TorchRefusal:
    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name == "torch":
            raise ModuleNotFoundError("Slicer's own process does not import torch.", name=name)


def when_started(action: Callable[[], None]) -> None:
    """Run ``action`` once Slicer has loaded all its modules."""
    slicer.app.connect("startupCompleted()", action)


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
