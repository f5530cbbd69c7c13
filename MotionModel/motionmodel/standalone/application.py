"""Slicer's scene and module logics, wired as the desktop wires them. No Qt."""

import contextlib
import functools
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import slicer
import slicer.util
import vtk

from motionmodel.errors import InputError
from motionmodel.scene.nodes.storage import write_scene
from motionmodel.standalone.colours import write_colour_files
from motionmodel.standalone.layout import Views
from motionmodel.standalone.slicer_app import SlicerApp

_MODULE_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
    "Data": "vtkSlicerDataModuleLogic",
    "Units": "vtkSlicerUnitsLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Texts": "vtkSlicerTextsLogic",
    "Plots": "vtkSlicerPlotsLogic",
}
_HIERARCHY_CLASSES = (
    "vtkMRMLDisplayableNode",
    "vtkMRMLTableNode",
    "vtkMRMLTextNode",
    "vtkMRMLPlotChartNode",
    "vtkMRMLSequenceBrowserNode",
)


class Application:
    """The one scene of this process, its logics and its off-screen views. Get it from `start`."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="motionmodel-")
        self.temporary_path = self._folder.name
        self.process_events: Callable[[], None] = lambda: None
        """What ``slicer.app.processEvents`` does; a window replaces it."""

        self.scene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetTemporaryPath(self.temporary_path)
        self.logic.SetHomeDirectory(self.temporary_path)
        self.logic.SetShareDirectory("share")
        write_colour_files(Path(self.temporary_path, "share", "ColorFiles"))
        self.logic.SetSliceLogics(vtk.vtkCollection())
        self.logic.SetViewLogics(vtk.vtkCollection())
        self.logic.SetMRMLScene(self.scene)
        self._wire_file_access()

        crosshair = slicer.vtkMRMLCrosshairNode()
        crosshair.SetCrosshairName("default")
        self.scene.AddNode(crosshair)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)

        self.module_logics = {name: self._module_logic(name, kind) for name, kind in _MODULE_LOGICS.items()}
        self.logic.SetColorLogic(self.module_logics["Colors"])
        self._keep_subject_hierarchy()
        self.views = Views(self.scene, self.logic)

    def advance_playback(self) -> None:
        """Move every playing sequence browser on by the time that has passed, as the desktop's timer does."""
        self.module_logics["Sequences"].UpdateAllProxyNodes()

    def has_unsaved_changes(self) -> bool:
        return self.scene.GetStorableNodesModifiedSinceRead()

    def close_scene(self) -> None:
        self.scene.Clear(False)

    def save_scene(self, path: str | Path) -> None:
        """Write the scene and all its data as one ``.mrb`` file."""
        write_scene(self.scene, Path(path))

    def open_scene(self, path: str | Path) -> None:
        """Replace the scene with the one in an ``.mrb`` file."""
        # Slicer empties the scene before it looks at the file, and after a bad one stays in a deleted working folder.
        if not _is_bundle(path):
            raise InputError(f"{path} is not a Slicer scene, or is cut short. Choose an .mrb file that Slicer saved.")
        messages = slicer.vtkMRMLMessageCollection()
        with contextlib.chdir(Path.cwd()):
            if not self.scene.ReadFromMRB(str(Path(path).absolute()), True, messages):
                raise InputError(f"{path} could not be opened in full. {messages.GetAllMessagesAsString()}")

    def _wire_file_access(self) -> None:
        self._remote_io = slicer.vtkMRMLRemoteIOLogic()
        self._remote_io.SetMRMLScene(self.scene)
        self._remote_io.GetCacheManager().SetRemoteCacheDirectory(str(Path(self.temporary_path, "cache")))
        self._data_io = slicer.vtkDataIOManagerLogic()
        self._data_io.SetMRMLApplicationLogic(self.logic)
        self._data_io.SetAndObserveDataIOManager(self._remote_io.GetDataIOManager())
        self.logic.SetMRMLSceneDataIO(self.scene, self._remote_io, self._data_io)

    def _module_logic(self, name: str, kind: str) -> Any:
        logic = getattr(slicer, kind)()
        logic.SetMRMLApplicationLogic(self.logic)
        self.logic.SetModuleLogic(name, logic)
        logic.SetMRMLScene(self.scene)
        return logic

    def _keep_subject_hierarchy(self) -> None:
        # On the desktop this is the work of Qt plugins, which slicer-core lacks.
        scene = self.scene
        excluded = slicer.vtkMRMLSubjectHierarchyConstants.GetSubjectHierarchyExcludeFromTreeAttributeName()

        def add_item(node: Any) -> None:
            if node.GetHideFromEditors() or node.GetAttribute(excluded) or not any(map(node.IsA, _HIERARCHY_CLASSES)):
                return
            hierarchy = scene.GetSubjectHierarchyNode()
            if not hierarchy.GetItemByDataNode(node):
                hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def added(_scene: Any, _event: str, node: Any) -> None:
            if not scene.IsImporting():
                add_item(node)

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def removing(_scene: Any, _event: str, node: Any) -> None:
            if not scene.IsClosing() and any(map(node.IsA, _HIERARCHY_CLASSES)):
                hierarchy = scene.GetSubjectHierarchyNode()
                if item := hierarchy.GetItemByDataNode(node):
                    hierarchy.RemoveItem(item, False, False)

        def imported(*_: Any) -> None:
            slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)
            for node in list(scene.GetNodes()):
                add_item(node)

        scene.AddObserver(scene.NodeAddedEvent, added)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, removing)
        scene.AddObserver(scene.EndImportEvent, imported)


def _is_bundle(path: str | Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as bundle:
        return any(name.endswith(".mrml") for name in bundle.namelist())
    return False


@functools.cache
def start() -> Application:
    """The application, made on the first call, with ``slicer.mrmlScene``, ``slicer.app`` and ``slicer.modules`` set."""
    application = Application()
    slicer.mrmlScene = application.scene
    slicer.app = SlicerApp(application)
    slicer.modules = SimpleNamespace(
        **{
            name.lower(): SimpleNamespace(name=name, logic=lambda logic=logic: logic)
            for name, logic in application.module_logics.items()
        }
    )
    return application
