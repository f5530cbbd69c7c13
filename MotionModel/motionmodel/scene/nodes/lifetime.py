"""Making, watching and removing nodes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import slicer


def add_node(kind: str, name: str = "") -> Any:
    """A new node of the class ``vtkMRML<kind>Node``, under a name that no other node has."""
    scene = slicer.mrmlScene
    taken = name and scene.GetFirstNodeByName(name) is not None
    return scene.AddNewNodeByClass(f"vtkMRML{kind}Node", scene.GenerateUniqueName(name) if taken else name)


def in_scene(node: Any) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def remove_node(node: Any) -> None:
    """Remove a node, if it is still there, with its display and storage nodes."""
    if not in_scene(node):
        return
    parts = [
        node.GetNthNodeReference(role, index)
        for role in ("display", "storage")
        for index in range(node.GetNumberOfNodeReferences(role))
    ]
    # The Data module complains of a node that it lists and that has lost its display.
    for each in (*reversed(parts), node) if node.GetHideFromEditors() else (node, *reversed(parts)):
        if in_scene(each):
            slicer.mrmlScene.RemoveNode(each)


def list_in(folder: int, node: Any) -> Any:
    """Let the user find a node in a folder of the Data module."""
    node.SetHideFromEditors(False)
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(folder, node), folder)
    return node


@contextmanager
def one_render() -> Iterator[None]:
    """Keep the views from drawing a half-made change."""
    slicer.app.pauseRender()
    try:
        yield
    finally:
        slicer.app.resumeRender()


class Transients:
    """Nodes that only show something. They are not saved, not offered in selectors, and are removed together."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def add(self, kind: str, name: str = "") -> Any:
        node = getattr(slicer, f"vtkMRML{kind}Node")()
        node.SetName(name or kind)
        node.SetHideFromEditors(True)
        return self.adopt(slicer.mrmlScene.AddNode(node))

    def adopt(self, node: Any) -> Any:
        node.SetSaveWithScene(False)
        self.nodes.append(node)
        return node

    def add_shown(self, kind: str, name: str) -> tuple[Any, Any]:
        """A node and its display node."""
        node, display = self.add(kind, name), self.add(f"{kind}Display")
        node.SetAndObserveDisplayNodeID(display.GetID())
        return node, display

    def add_listed(self, kind: str, name: str, folder: int) -> tuple[Any, Any]:
        """As ``add_shown``, for a node that the user finds in a ``folder`` of the Data module."""
        node, display = self.add_shown(kind, name)
        return list_in(folder, node), display

    def remove(self) -> None:
        self.nodes.sort(key=lambda node: node.IsA("vtkMRMLDisplayableNode") and not node.GetHideFromEditors())
        while self.nodes:
            remove_node(self.nodes.pop())


class Observations:
    """Observers of VTK objects that end together."""

    def __init__(self) -> None:
        self._tags: list[tuple[Any, int]] = []

    def add(self, subject: Any, event: int | str, callback: Callable[..., None], priority: float = 0.0) -> None:
        self._tags.append((subject, subject.AddObserver(event, callback, priority)))

    def clear(self) -> None:
        while self._tags:
            subject, tag = self._tags.pop()
            subject.RemoveObserver(tag)


class Listeners(list[Callable[[], None]]):
    """Functions to call when something has happened."""

    def notify(self) -> None:
        for listener in list(self):
            listener()
