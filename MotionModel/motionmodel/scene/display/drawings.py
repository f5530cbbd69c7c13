"""Lines, solids and charts that are given as plain figures, as nodes that only some views show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer.util
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

from motionmodel.imaging.figures import BLACK, Chart, Curve, Outline, Solid, Strokes
from motionmodel.scene.display.plot import add_chart, add_series, fill_table
from motionmodel.scene.display.shapes import line_mesh, set_mesh, surface_mesh, surface_of
from motionmodel.scene.nodes.coordinates import image_from
from motionmodel.scene.nodes.lifetime import Transients


def _lines_of(drawing: Outline | Strokes) -> np.ndarray:
    if isinstance(drawing, Strokes):
        return drawing.lines
    contour = vtk.vtkFlyingEdges2D()
    contour.SetInputData(image_from(drawing.distance.data))
    contour.SetValue(0, 0.0)
    contour.Update()
    found = contour.GetOutput()
    if not found.GetNumberOfLines():
        return np.empty((0, 2, 3))
    ends = vtk_to_numpy(found.GetPoints().GetData())[vtk_to_numpy(found.GetLines().GetConnectivityArray())]
    return (drawing.distance.grid.to_world(ends) + np.reshape(drawing.shifts, (-1, 1, 3))).reshape(-1, 2, 3)


class _Models:
    """As many model nodes as are needed at once, in one view, with everything moved by ``offset``."""

    def __init__(self, nodes: Transients, view: Any, offset: np.ndarray) -> None:
        self._nodes, self._view, self._offset = nodes, view, offset
        self.models: list[Any] = []

    def _take(self, count: int) -> list[Any]:
        while len(self.models) < count:
            model, display = self._nodes.add_shown("Model", "Drawing")
            model.SetSelectable(False)
            display.SetViewNodeIDs([self._view.GetID()])
            self.models.append(model)
        for number, model in enumerate(self.models):
            model.GetDisplayNode().SetVisibility(number < count)
        return self.models[:count]


class Sketch(_Models):
    def show(self, drawings: Sequence[Outline | Strokes]) -> None:
        for model, drawing in zip(self._take(len(drawings)), drawings, strict=True):
            set_mesh(model, line_mesh((_lines_of(drawing) + self._offset).swapaxes(0, 1)))
            with slicer.util.NodeModify(display := model.GetDisplayNode()):
                display.SetSliceDisplayModeToProjection()
                display.SetVisibility2D(True)
                display.SetColor(drawing.colour)
                display.SetSliceIntersectionThickness(round(drawing.width))


class Solids(_Models):
    def __init__(self, nodes: Transients, view: Any, offset: np.ndarray) -> None:
        super().__init__(nodes, view, offset)
        self._surfaces: dict[Any, tuple[np.ndarray, Any]] = {}

    def show(self, solids: Sequence[Solid]) -> None:
        for model, solid in zip(self._take(len(solids)), solids, strict=True):
            if solid.roi not in self._surfaces:
                self._surfaces[solid.roi] = surface_of(solid.roi, 1.0)
            vertices, triangles = self._surfaces[solid.roi]
            set_mesh(model, surface_mesh(solid.move(vertices) + self._offset, triangles))
            with slicer.util.NodeModify(display := model.GetDisplayNode()):
                display.SetColor(solid.colour)
                display.SetOpacity(solid.opacity)
                display.SetAmbient(0.25)
                display.SetBackfaceColorHSVOffset(0, 0, 0)


class ChartNodes:
    def __init__(self, nodes: Transients) -> None:
        self._nodes, self.chart = nodes, add_chart(nodes, "Chart")
        self.series: list[Any] = []

    def show(self, chart: Chart) -> None:
        curves = list(chart.curves)
        if chart.cursor is not None:
            curves.append(Curve("", BLACK, (chart.cursor, chart.cursor), chart.y_range))
        # Without any series, the desktop's plot view is black.
        curves += [Curve("", BLACK, (), ())] * (max(len(self.series), 1) - len(curves))
        while len(self.series) < len(curves):
            self.series.append(add_series(self._nodes, self.chart, self._nodes.add("Table", "Chart's curve"), "y"))
        for series, curve in zip(self.series, curves, strict=True):
            lines = {"line": series.LineStyleSolid, "dashes": series.LineStyleDash}
            markers = {"dots": series.MarkerStyleCircle, "crosses": series.MarkerStyleCross}
            with slicer.util.NodeModify(series):
                series.SetName(curve.name if np.size(curve.x) else "")
                series.SetColor(*curve.colour)
                series.SetLineWidth(2.5 if curve.name else 1.0)
                series.SetLineStyle(lines.get(curve.style, series.LineStyleNone))
                series.SetMarkerStyle(markers.get(curve.style, series.MarkerStyleNone))
                series.SetMarkerSize(9)
            fill_table(series.GetTableNode(), time=curve.x, y=curve.y)
        with slicer.util.NodeModify(self.chart):
            self.chart.SetTitle(chart.title)
            self.chart.SetXAxisTitle(chart.x_title)
            self.chart.SetYAxisTitle(chart.y_title)
            self.chart.SetXAxisRange(*chart.x_range)
            self.chart.SetYAxisRange(*chart.y_range)
