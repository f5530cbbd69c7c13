"""Stand-in for Slicer's node selector."""

from typing import Any

import qt
import slicer

from motionmodel.standalone.signals import DeclaredSignal
from motionmodel.standalone.widgets.base import Setting, StandIn, quietly


class qMRMLNodeComboBox(StandIn):
    """Chooses one of the scene's nodes. As on the desktop, when that node goes a neighbour takes its place.

    It never offers to add or remove a node, so a panel must turn those off.
    """

    currentNodeChanged = DeclaredSignal("vtkMRMLNode*")
    nodeActivated = DeclaredSignal("vtkMRMLNode*")
    nodeTypes = Setting(())
    hideChildNodeTypes = Setting(())
    noneEnabled = Setting(False)
    noneDisplay = Setting("None")
    addEnabled = Setting(True)
    removeEnabled = Setting(True)

    def __init__(self, parent: Any = None, /) -> None:
        StandIn.__init__(self, parent)
        self._scene: Any = None
        self._current: Any = None
        self._of_type: list[Any] = []
        self._counted = 0
        self._choices: list[Any] = []
        self._names: list[str] = []
        self._box = qt.QComboBox()
        self._box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        self._box.minimumContentsLength = 8
        self._box.activated.connect(lambda: self.nodeActivated.emit(self._current))
        self._box.connect("currentIndexChanged(int)", lambda index: self._select(self._choices[index]))
        self._row(self._box)
        self.setEnabled(False)

    def setMRMLScene(self, scene: Any) -> None:
        self._scene = scene
        events = slicer.vtkMRMLScene
        self._watch("scene", [scene], events.EndBatchProcessEvent)
        self._watch("count", [scene], events.NodeAddedEvent, events.NodeRemovedEvent, then=self._recount)
        self.setEnabled(scene is not None)
        self._refresh()

    def currentNode(self) -> Any:
        return self._current

    def setCurrentNode(self, node: Any) -> None:
        """As on the desktop, choosing another node this way also counts as the user's choice."""
        is_new = node is not self._current
        self._select(node if node in self._choices else None)
        if is_new and self._current is not None:
            self.nodeActivated.emit(self._current)

    def _has_type(self, node: Any) -> bool:
        is_child = any(map(node.IsA, self.nodeTypes)) and not any(map(node.IsA, self.hideChildNodeTypes))
        return is_child or node.GetClassName() in self.nodeTypes

    def _refresh(self) -> None:
        if self._scene is None or self._scene.IsBatchProcessing():
            return
        self._of_type = [node for node in self._scene.GetNodes() if self._has_type(node)]
        self._counted = self._count()
        self._watch("nodes", self._of_type, then=self._list)
        self._list()

    def _recount(self) -> None:
        """Most nodes that come and go are of no interest here, and finding that out must be quick."""
        if self._count() != self._counted:
            self._refresh()

    def _count(self) -> int:
        return sum(map(self._scene.GetNumberOfNodesByClass, self.nodeTypes))

    def _list(self) -> None:
        choices = [None] * self.noneEnabled + [node for node in self._of_type if not node.GetHideFromEditors()]
        names = [self.noneDisplay if node is None else node.GetName() or "" for node in choices]
        if (choices, names) == (self._choices, self._names):  # As with each frame of a cine.
            return
        node = self._current
        if node not in choices:
            place = self._choices.index(node) if node in self._choices else 0
            node = choices[min(place, len(choices) - 1)] if choices else None
        self._choices, self._names = choices, names
        self._box.blockSignals(True)
        self._box.clear()
        self._box.addItems(names)
        self._box.blockSignals(False)
        self._select(node)

    def _select(self, node: Any) -> None:
        quietly(self._box, currentIndex=self._choices.index(node) if node in self._choices else -1)
        if node is not self._current:
            self._current = node
            self.currentNodeChanged.emit(node)
