"""The scene's plot chart, drawn with the VTK chart that the desktop's plot view uses."""

from typing import Any

import numpy as np
import vtk

from motionmodel.standalone.views import RenderedView


class PlotView(RenderedView):
    """Shows the chart node of a plot view node."""

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        self.chart = vtk.vtkChartXY()
        actor = vtk.vtkContextActor()
        actor.GetScene().AddItem(self.chart)
        actor.GetScene().SetRenderer(self.renderer)
        self.renderer.AddActor(actor)
        self.renderer.SetBackground(1, 1, 1)
        style = vtk.vtkContextInteractorStyle()
        style.SetScene(actor.GetScene())
        self.interactor.SetInteractorStyle(style)
        self.interactor.AddObserver("MouseMoveEvent", self.invalidate)
        self._changed = True
        self._watched: list[tuple[Any, int]] = []
        node.AddObserver("AnyEvent", self._note_change)

    def picture(self) -> np.ndarray:
        if self._changed:
            self._rebuild()
            self._changed = False
        return super().picture()

    def _note_change(self, *_: Any) -> None:
        self._changed = self.stale = True

    def _watch(self, node: Any) -> None:
        self._watched.append((node, node.AddObserver("AnyEvent", self._note_change)))

    def _rebuild(self) -> None:
        for node, tag in self._watched:
            node.RemoveObserver(tag)
        self._watched.clear()
        self.chart.ClearPlots()
        chart = self.node.GetPlotChartNode()
        self.chart.SetTitle((chart.GetTitle() or "") if chart and chart.GetTitleVisibility() else "")
        if chart is None:
            return
        self._watch(chart)
        for index in range(chart.GetNumberOfPlotSeriesNodes()):
            if (series := chart.GetNthPlotSeriesNode(index)) is not None:
                self._add_series(series)
        self.chart.GetTitleProperties().SetFontSize(chart.GetTitleFontSize())
        self.chart.SetShowLegend(bool(chart.GetLegendVisibility()))
        self.chart.GetLegend().SetLabelSize(chart.GetLegendFontSize())
        for letter, side in (("X", vtk.vtkAxis.BOTTOM), ("Y", vtk.vtkAxis.LEFT)):
            _set_axis(self.chart.GetAxis(side), chart, letter)
        self.chart.RecalculateBounds()

    def _add_series(self, series: Any) -> None:
        self._watch(series)
        if (table_node := series.GetTableNode()) is None:
            return
        self._watch(table_node)
        table, x, y = table_node.GetTable(), series.GetXColumnName(), series.GetYColumnName()
        needs_x = series.IsXColumnRequired()
        if not table.GetColumnByName(y) or (needs_x and not table.GetColumnByName(x)):
            return
        is_bar = series.GetPlotType() in (series.PlotTypeBar, series.PlotTypeScatterBar)
        plot = self.chart.AddPlot(vtk.vtkChart.BAR if is_bar else vtk.vtkChart.LINE)
        plot.SetUseIndexForXSeries(not needs_x)
        plot.SetInputData(table, x if needs_x else y, y)
        plot.SetLabel(series.GetName() or "")
        plot.SetColorF(*series.GetColor(), series.GetOpacity())
        plot.SetWidth(series.GetLineWidth())
        if not is_bar:
            # Slicer numbers its line and marker styles as VTK does.
            plot.GetPen().SetLineType(series.GetLineStyle())
            plot.SetMarkerStyle(series.GetMarkerStyle())
            plot.SetMarkerSize(series.GetMarkerSize())


def _set_axis(axis: Any, chart: Any, letter: str) -> None:
    def setting(name: str) -> Any:
        return getattr(chart, f"Get{letter}Axis{name}")()

    axis.SetTitle((setting("Title") or "") if setting("TitleVisibility") else "")
    axis.GetTitleProperties().SetFontSize(chart.GetAxisTitleFontSize())
    axis.GetLabelProperties().SetFontSize(chart.GetAxisLabelFontSize())
    axis.SetGridVisible(bool(chart.GetGridVisibility()))
    axis.SetLogScale(setting("LogScale"))
    axis.SetBehavior(axis.AUTO if setting("RangeAuto") else axis.FIXED)
    if not setting("RangeAuto"):
        axis.SetUnscaledRange(*setting("Range"))
