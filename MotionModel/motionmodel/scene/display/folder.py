"""The result's folder in the Data module."""

import slicer
import vtk

_MARK = "MotionModel.Result"


def add_folder(name: str) -> int:
    """In place of any earlier one. A scene that was saved with it holds the names of its nodes, but not the nodes."""
    remove_folder()
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
    hierarchy.SetItemAttribute(folder, _MARK, "1")
    return folder


def _children(item: int, recursive: bool) -> list[int]:
    slicer.mrmlScene.GetSubjectHierarchyNode().GetItemChildren(item, ids := vtk.vtkIdList(), recursive)
    return [ids.GetId(n) for n in range(ids.GetNumberOfIds())]


def remove_folder() -> None:
    """Whatever the user has moved into it stays in the scene."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    marked = [item for item in _children(hierarchy.GetSceneItemID(), True) if hierarchy.HasItemAttribute(item, _MARK)]
    for folder in marked:
        for item in _children(folder, False):
            if hierarchy.GetItemDataNode(item) is None and not _children(item, False):
                hierarchy.RemoveItem(item)
            else:
                hierarchy.SetItemParent(item, hierarchy.GetSceneItemID())
        hierarchy.RemoveItem(folder)
