"""The views that the scene's layout node asks for, and where each lies."""

import functools
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np
import slicer

from motionmodel.standalone.plot_view import PlotView
from motionmodel.standalone.views import RenderedView, SliceView, ThreeDView, register_displayable_managers

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the whole layout."""


class Views:
    """Every view by its layout name: ``Red``, ``Yellow``, ``Green``, ``1`` (3D), and ``PlotView1`` once shown."""

    def __init__(self, scene: Any, application_logic: Any) -> None:
        self.paused = 0
        self.size = (960, 720)
        """Of the whole layout, in pixels. A window keeps this up to date."""
        self._scene = scene
        self._application_logic = application_logic
        self._views: dict[str, RenderedView] = {}
        register_displayable_managers(application_logic)
        self._links = slicer.vtkMRMLSliceLinkLogic()
        self._links.SetMRMLScene(scene)
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(scene)
        self.node = self._logic.GetLayoutNode()
        self.node.AddObserver("ModifiedEvent", self._make_views)
        for event in (scene.EndCloseEvent, scene.EndImportEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, self._make_views)
        self.node.SetViewArrangement(self.node.SlicerLayoutFourUpView)

    def __getitem__(self, name: str) -> Any:
        return self._views[name]

    def __contains__(self, name: str) -> bool:
        return name in self._views

    def boxes(self) -> dict[str, Box]:
        """The views that the layout shows now, and their places."""
        boxes = _boxes_of(self.node.GetCurrentLayoutDescription() or "<layout/>")
        return {name: box for name, box in boxes if name in self._views}

    def picture(self, width: int, height: int) -> np.ndarray:
        """The whole layout as RGB bytes shaped (height, width, 3). Resizes each view to its place."""
        canvas = np.full((height, width, 3), 255, np.uint8)
        for name, box in self.boxes().items():
            left, top, right, bottom = np.rint(np.multiply(box, (width, height, width, height))).astype(int).tolist()
            right, bottom = right - (right < width), bottom - (bottom < height)  # A line between neighbours.
            self[name].resize(right - left, bottom - top)
            canvas[top:bottom, left:right] = self[name].picture()
        return canvas

    def _make_views(self, *_: Any) -> None:
        if self._scene.IsBatchProcessing():
            return
        if self.node.GetViewArrangement() in (self.node.SlicerLayoutNone, self.node.SlicerLayoutInitialView):
            self.node.SetViewArrangement(self.node.SlicerLayoutFourUpView)
        for node in list(self._logic.GetViewNodes()):
            name = node.GetLayoutName()
            if name in self._views:
                continue
            if node.IsA("vtkMRMLSliceNode"):
                self._views[name] = SliceView(node, self._application_logic)
            elif node.IsA("vtkMRMLViewNode"):
                self._views[name] = ThreeDView(node, self._application_logic)
            elif node.IsA("vtkMRMLPlotViewNode"):
                self._views[name] = PlotView(node)
        shown = self.boxes()
        for name, view in self._views.items():
            view.node.SetMappedInLayout(name in shown)
            view.invalidate()
            if isinstance(view, SliceView):
                view.fit_node_to_size()


@functools.cache
def _boxes_of(description: str) -> tuple[tuple[str, Box], ...]:
    return tuple(_boxes(ElementTree.fromstring(description), (0, 0, 1, 1)))


def _boxes(element: ElementTree.Element, box: Box) -> Iterator[tuple[str, Box]]:
    if element.tag == "view":
        yield element.get("singletontag", ""), box
        return
    children = list(element)[:1] if element.get("type") == "tab" else list(element)
    axis = 1 if element.get("type") == "vertical" else 0
    sizes = np.cumsum([0, *(int(child.get("splitSize", 1)) for child in children)])
    edges = np.interp(sizes, (0, max(sizes[-1], 1)), (box[axis], box[axis + 2])).tolist()
    for child, start, end in zip(children, edges, edges[1:], strict=False):
        yield from _boxes(child, (box[0], start, box[2], end) if axis else (start, box[1], end, box[3]))
