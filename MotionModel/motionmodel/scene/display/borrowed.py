"""The main window's views while Motion Track has them, and giving them back as they were."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import slicer
import slicer.util

from motionmodel.scene.display import layouts, views
from motionmodel.scene.display.captions import Caption
from motionmodel.scene.display.layouts import layout_node

_HIDDEN = "MotionModel.Hidden"
"""What we have hidden of a node. It is saved with the node, so a scene that is saved meanwhile loses nothing."""
_WHOLE = "*"
_DRAWN_IN_EVERY_VIEW = ("vtkMRMLSegmentationNode", "vtkMRMLMarkupsFiducialNode", "vtkMRMLModelNode")


def _parts(node: Any) -> list[str]:
    if node.IsA("vtkMRMLSegmentationNode"):
        return list(node.GetSegmentation().GetSegmentIDs())
    return [node.GetNthControlPointID(n) for n in range(node.GetNumberOfControlPoints())]


def _is_visible(node: Any, part: str) -> bool:
    if part == _WHOLE:
        return bool(node.GetDisplayNode().GetVisibility())
    if node.IsA("vtkMRMLSegmentationNode"):
        return node.GetDisplayNode().GetSegmentVisibility(part)
    return node.GetNthControlPointVisibility(node.GetNthControlPointIndexByID(part))


def _set_visible(node: Any, part: str, visible: bool) -> None:
    if part == _WHOLE:
        node.GetDisplayNode().SetVisibility(visible)
    elif part in _parts(node) and node.IsA("vtkMRMLSegmentationNode"):
        node.GetDisplayNode().SetSegmentVisibility(part, visible)
    elif part in _parts(node):
        node.SetNthControlPointVisibility(node.GetNthControlPointIndexByID(part), visible)


def _hide(node: Any, parts: Collection[str]) -> None:
    """Hide these parts, and show again any others that we hid. What the user has hidden stays so."""
    before = set(json.loads(node.GetAttribute(_HIDDEN) or "[]"))
    now = {part for part in parts if part in before or _is_visible(node, part)}
    if now != before:
        node.SetAttribute(_HIDDEN, json.dumps(sorted(now)) if now else None)
        for part in now ^ before:
            _set_visible(node, part, part in before)


def _users_drawings() -> list[Any]:
    nodes = (node for kind in _DRAWN_IN_EVERY_VIEW for node in slicer.util.getNodesByClass(kind))
    return [n for n in nodes if n.GetSaveWithScene() and not n.GetHideFromEditors() and n.GetDisplayNode() is not None]


def show_all_of(node: Any) -> None:
    """For an annotation node that was saved hidden, with no record of what the user had hidden themselves."""
    if node is not None and node.GetDisplayNode() is not None:
        for part in _parts(node):
            _set_visible(node, part, True)


class BorrowedViews:
    """Only the layout and what is hidden need giving back: the views in our layouts are our own.

    Attributes:
        captions: Of each slice and 3D view of the present layout, by its name.
    """

    def __init__(self) -> None:
        self.aim = views.SliceAim()
        self.captions: dict[str, Caption] = {}
        self.layout, self._own_layout = "", 0
        self._users_layout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    @property
    def held(self) -> bool:
        return bool(self._own_layout)

    @property
    def displaced(self) -> bool:
        """Whether the user has chosen another layout in place of ours."""
        return self.held and layout_node().GetViewArrangement() != self._own_layout

    def take(self, layout: str, bars: bool = False) -> None:
        """Show one of ``layouts``. Three views with their ``bars`` are too wide for a laptop."""
        numbers, node, was_held = layouts.register_layouts(), layout_node(), self.held
        if not layouts.is_ours():
            self._users_layout = node.GetViewArrangement()
        self._clear()
        self.layout, self._own_layout = layout, numbers[layout]
        node.SetSaveWithScene(False)  # Without the extension, a scene with our layout would open with no views.
        node.SetViewArrangement(self._own_layout)
        for view in views.own_nodes():
            view.SetSaveWithScene(False)
            if frame := slicer.app.layoutManager() and slicer.app.layoutManager().viewWidget(view):
                frame.controllerWidget().setVisible(bars)
            if view.IsA("vtkMRMLSliceNode"):
                view.SetRulerType(view.RulerTypeThin)
                composite = views.composite_node(view.GetLayoutName())
                composite.SetSaveWithScene(False)
                composite.SetDoPropagateVolumeSelection(False)  # Slicer would put any new volume here.
            if view.IsA("vtkMRMLPlotViewNode"):
                view.SetDoPropagatePlotChartSelection(False)
            else:
                self.captions[view.GetLayoutName()] = Caption(view)
        if not was_held:
            layouts.taken.notify()

    def show_only(self, parts: Mapping[Any, Collection[str]]) -> None:
        """Of the user's contours, points and models, show only these segments and control points, by their IDs."""
        for node in _users_drawings():
            _hide(node, set(_parts(node)) - set(parts[node]) if node in parts else [_WHOLE])

    def give_back(self) -> None:
        self._clear()
        for node in _users_drawings():
            _hide(node, ())
        self.layout, self._own_layout, node = "", 0, layout_node()
        node.SetSaveWithScene(True)
        if layouts.is_ours():
            node.SetViewArrangement(self._users_layout)

    def _clear(self) -> None:
        self.aim.release()
        while self.captions:
            self.captions.popitem()[1].remove()
