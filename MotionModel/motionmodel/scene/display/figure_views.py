"""Views of our own that show plain figures, so that the user's views and nodes stay as they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import slicer.util
from numpy.typing import ArrayLike

from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.figures import Picture, Showing
from motionmodel.scene.display import views
from motionmodel.scene.display.captions import Caption
from motionmodel.scene.display.drawings import ChartNodes, Sketch, Solids
from motionmodel.scene.display.layouts import layout_node, split, view
from motionmodel.scene.nodes.images import fix_grey_window, set_grey_window, set_volume
from motionmodel.scene.nodes.lifetime import Observations, Transients, one_render

AWAY_MM = (0.0, 0.0, 5000.0)
"""An offset that is far above any patient in the scene."""

_FIRST_LAYOUT_IDS = {"Lesson": 7350, "Live": 7360, "Sorting": 7370, "Train": 7380}
_BAR_COLOUR = "#C5CED9"


def _cell(kind: str, stage: str, label: str) -> str:
    return view(kind, stage + label, viewlabel=label, viewcolor=_BAR_COLOUR)


def _layout(stage: str, pictures: int, solids: bool) -> int:
    """The number of the layout with a row of pictures, and perhaps a 3D view, over a plot."""
    number, node = _FIRST_LAYOUT_IDS[stage] + 2 * pictures + solids, layout_node()
    if not node.IsLayoutDescription(number):
        top = [_cell("Slice", stage, str(n + 1)) for n in range(pictures)]
        bottom = [_cell("View", stage, "3D")] * solids + [_cell("PlotView", stage, "Plot")]
        node.AddLayoutDescription(
            number, split("vertical", *(split("horizontal", *row) for row in (top, bottom) if row))
        )
    return number


def _set_layout(layout: int, maximised: Sequence[Any] = ()) -> None:
    with slicer.util.NodeModify(node := layout_node()):
        node.RemoveAllMaximizedViewNodes()
        node.SetViewArrangement(layout)
        for view_node in maximised:
            node.AddMaximizedViewNode(view_node)


def _view_node(name: str, kind: str) -> Any:
    node = slicer.mrmlScene.GetSingletonNode(name, f"vtkMRML{kind}Node")
    node.SetSaveWithScene(False)
    if frame := slicer.app.layoutManager() and slicer.app.layoutManager().viewWidget(node):
        frame.controllerWidget().setVisible(False)  # Three bars abreast are wider than a laptop.
    return node


class FigureViews:
    """Shows one ``Showing`` after another, from the first ``show`` until ``clear``. Nothing of it is saved.

    The views are called ``name`` and then 1, 2, 3, 3D or Plot. A user's models and markups appear in every view,
    and only changing them could stop that. So what should be seen alone is drawn ``offset_mm`` (LPS) away from them.
    """

    def __init__(self, name: str, offset_mm: ArrayLike = (0.0, 0.0, 0.0)) -> None:
        self._name, self._offset = name, np.asarray(offset_mm, float)
        self._nodes, self._aim, self._watching = Transients(), views.SliceAim(), Observations()
        self._own_layout = self._users_layout = 0
        self._users_maximised: list[Any] = []
        self._planes: dict[str, tuple[Grid, object]] = {}
        self.volumes: dict[str, Any] = {}
        self.sketches: dict[str, Sketch] = {}
        self.captions: dict[str, Caption] = {}
        self.solids: Solids | None = None
        self.chart: ChartNodes | None = None

    @property
    def is_shown(self) -> bool:
        return self.chart is not None

    def show(self, showing: Showing, insist: bool = True) -> None:
        """Unless ``insist``, a layout that the user has chosen since the last time stays."""
        with one_render():
            layout = _layout(self._name, len(showing.pictures), bool(showing.solids))
            if insist or layout != self._own_layout:
                self._arrange(layout)
            for number, picture in enumerate(showing.pictures, 1):
                self._show_picture(f"{self._name}{number}", picture)
            if showing.solids:
                self._show_solids(showing)
            if self.chart is None:
                self.chart = ChartNodes(self._nodes)
                plot = _view_node(f"{self._name}Plot", "PlotView")
                plot.SetDoPropagatePlotChartSelection(False)
                plot.SetPlotChartNodeID(self.chart.chart.GetID())
            self.chart.show(showing.chart)

    def refit(self) -> None:
        """Fit the pictures to views whose size has changed. Call this now and then."""
        self._aim.refit()
        for name, (plane, _) in self._planes.items():
            views.move_slice(name, plane.centre)  # Slicer can move a new view off an image of one slice.

    def clear(self) -> None:
        """Remove every node, and give the user their layout back unless they have chosen another since."""
        self._watching.clear()
        self._aim.release()
        if self._own_layout:
            layout_node().SetSaveWithScene(True)
            if layout_node().GetViewArrangement() == self._own_layout:
                _set_layout(self._users_layout, self._users_maximised)
        for caption in self.captions.values():
            caption.remove()
        self._nodes.remove()
        self._own_layout, self._planes, self.volumes, self.sketches, self.captions = 0, {}, {}, {}, {}
        self.solids = self.chart = None

    def _arrange(self, layout: int) -> None:
        if not self._own_layout:
            scene = slicer.mrmlScene
            for event in (scene.StartCloseEvent, scene.StartImportEvent):
                self._watching.add(scene, event, lambda *_: self.clear(), 1.0)
            # A scene that was saved with our layout would reopen without its views.
            layout_node().SetSaveWithScene(False)
        if (present := layout_node().GetViewArrangement()) != self._own_layout or not self._own_layout:
            count = layout_node().GetNumberOfMaximizedViewNodes()
            self._users_layout = present
            self._users_maximised = [layout_node().GetMaximizedViewNode(number) for number in range(count)]
        self._own_layout = layout
        if present != layout:
            _set_layout(layout)

    def _show_picture(self, name: str, picture: Picture) -> None:
        slice_node, plane = _view_node(name, "Slice"), self._placed(picture.image.grid)
        if name not in self.volumes:
            views.composite_node(name).SetSaveWithScene(False)
            views.composite_node(name).SetDoPropagateVolumeSelection(False)  # Or any volume that loads would show.
            self.captions[name] = Caption(slice_node)
            self.volumes[name], _ = self._nodes.add_shown("ScalarVolume", picture.title)
            self.sketches[name] = Sketch(self._nodes, slice_node, self._offset)
        volume = self.volumes[name]
        set_volume(volume, Volume(picture.image.data, plane))
        look = picture.title, picture.window
        if name not in self._planes or not self._planes[name][0].matches(plane) or self._planes[name][1] != look:
            self._planes[name] = plane, look
            if picture.window is None:
                set_grey_window(volume.GetDisplayNode(), picture.image.data)
            else:
                fix_grey_window(volume.GetDisplayNode(), *picture.window)
            volume.SetName(picture.title)
            self.captions[name].show(picture.title)
            self._aim.along(name, plane)
        views.show_volumes(name, volume)
        views.move_slice(name, plane.centre)
        self.sketches[name].show(picture.drawings)

    def _show_solids(self, showing: Showing) -> None:
        if self.solids is None:
            three_d = _view_node(f"{self._name}3D", "View")
            self.solids = Solids(self._nodes, three_d, self._offset)
            views.camera_of(three_d).SetSaveWithScene(False)
            views.look_at(three_d, self._placed(showing.solids[0].roi.mask.grid), (-0.9, -1.8, 0.15))
        self.solids.show(showing.solids)

    def _placed(self, grid: Grid) -> Grid:
        return Grid.build(grid.size, grid.spacing, grid.origin + self._offset, grid.direction)
