"""A target's position against time, in Slicer's plot view."""

from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk

from motionmodel.motion import Trajectories
from motionmodel.scene.nodes.lifetime import Transients

_COLOURS = ((0.13, 0.55, 0.3), (0.85, 0.45, 0.0), (0.1, 0.35, 0.8))
_WINDOW_S = 30.0
_BAND_STROKES = 1500


def fill_table(table_node: Any, **columns: Any) -> None:
    """A lone point is repeated, and none becomes two NaNs: VTK logs an error each time it draws a shorter line."""
    table = vtk.vtkTable()
    for name, values in columns.items():
        rows = np.ravel(values) if np.size(values) else np.nan
        column = numpy_to_vtk(np.resize(rows, max(np.size(values), 2)).astype(np.float64), True, vtk.VTK_DOUBLE)
        column.SetName(name)
        table.AddColumn(column)
    table_node.SetAndObserveTable(table)


def add_chart(nodes: Transients, name: str) -> Any:
    """A chart whose axes keep the ranges that they are given."""
    chart = nodes.add("PlotChart", name)
    chart.SetTitleFontSize(13)
    chart.SetAxisTitleFontSize(12)
    chart.SetAxisLabelFontSize(11)
    chart.SetLegendFontSize(11)
    chart.SetXAxisRangeAuto(False)
    chart.SetYAxisRangeAuto(False)
    return chart


def add_series(nodes: Transients, chart: Any, table: Any, column: str) -> Any:
    """A line of a table's ``column`` against its column ``time``."""
    series = nodes.add("PlotSeries")
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName("time")
    series.SetYColumnName(column)
    series.SetPlotType(series.PlotTypeScatter)
    series.SetMarkerStyle(series.MarkerStyleNone)
    chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return series


class MotionPlot:
    """Displacement along each axis, the 95% band, the untrusted frames, and a cursor. Long cines turn pages."""

    def __init__(self, nodes: Transients) -> None:
        self._nodes = nodes
        self.chart = add_chart(nodes, "Motion")
        self.chart.SetXAxisTitle("Time (s)")
        self.band, self.lines, self.untrusted, self.cursor = (
            nodes.add("Table", f"Motion plot {name}") for name in ("band", "lines", "untrusted", "cursor")
        )
        # Slicer's plot view draws series in the order in which their columns appear.
        for table, columns in ((self.band, "y"), (self.untrusted, "y"), (self.lines, "lps"), (self.cursor, "y")):
            fill_table(table, time=(), **dict.fromkeys(columns, ()))
        # Slicer's plots cannot fill an area, so the band is a dense zigzag. A series with no name has no legend.
        self._add_series("", self.band, "y", (0.8, 0.87, 0.97), 2)
        self._untrusted_series = self._add_series("", self.untrusted, "y", (0.85, 0.1, 0.1), 1)
        self._untrusted_series.SetLineStyle(self._untrusted_series.LineStyleNone)
        self._untrusted_series.SetMarkerStyle(self._untrusted_series.MarkerStyleCross)
        self._untrusted_series.SetMarkerSize(8)
        self._axis_series = [
            self._add_series("", self.lines, column, colour, 1.8)
            for column, colour in zip("lps", _COLOURS, strict=True)
        ]
        self._add_series("", self.cursor, "y", (0.1, 0.1, 0.1), 1.5)
        self._times = np.zeros(0)
        self._page = -1

    def _add_series(self, name: str, table: Any, column: str, colour: tuple[float, ...], width: float) -> Any:
        series = add_series(self._nodes, self.chart, table, column)
        series.SetName(name)
        series.SetColor(*colour)
        series.SetLineWidth(width)
        return series

    def put_in_view(self) -> None:
        if (view := slicer.mrmlScene.GetSingletonNode("PlotView1", "vtkMRMLPlotViewNode")) is not None:
            view.SetPlotChartNodeID(self.chart.GetID())

    def set_target(self, paths: Trajectories, target: int, axis_names: tuple[str, ...]) -> None:
        """Plot one of ``paths``, whose positions are displacements. An axis whose name is empty is left out."""
        self._page = -1
        self._times, frames = paths.times_s, np.arange(len(paths.ok))
        if len(frames) == 1:  # One slice is drawn as level lines.
            self._times, frames = np.array([0.0, 1.0]), np.zeros(2, int)
        self._ok, self._radii = paths.ok[frames], paths.radii95_mm[frames, target]
        self._offsets, usable = paths.positions[frames, target], self._ok | ~self._ok.any()
        self._main = int(np.abs(self._offsets[usable]).mean(axis=0).argmax())
        low, high = self._offsets[usable].min(), self._offsets[usable].max()
        margin = np.percentile(self._radii[usable], 90) + 0.5
        # The legend needs room above the curves.
        self._range = low - margin, high + margin + 0.3 * (high - low + 2 * margin)
        self.chart.SetYAxisRange(*self._range)
        self.chart.SetYAxisTitle("From the reference (mm)")
        ahead = f", {paths.horizon_ms:g} ms ahead" if paths.horizon_ms else ""
        self.chart.SetTitle(f"{paths.labels[target]}{ahead}, with its 95% band")
        self._untrusted_series.SetName("" if paths.ok.all() else "Untrusted")
        for series, name in zip(self._axis_series, axis_names, strict=True):
            series.SetName(name)
            series.SetLineStyle(series.LineStyleSolid if name else series.LineStyleNone)

    def set_depths(self, paths: Trajectories, depths: np.ndarray) -> None:
        """With no target, plot the depth of each frame's breath, inhaling downwards as organs do."""
        signal = replace(paths, labels=("",), positions=np.outer(-depths, (0, 0, 1))[:, None])
        self.set_target(replace(signal, radii95_mm=np.zeros((len(depths), 1))), 0, ("", "", "Breathing"))
        self.chart.SetTitle("Add a landmark or a contour to plot mm")
        self.chart.SetYAxisTitle("Usual breaths (inhale is down)")

    def show_frame(self, frame: int) -> None:
        now, end = self._times[frame], max(self._times[-1], 1.0)
        pages = max(1, round(end / _WINDOW_S))
        if (page := min(int(now / end * pages), pages - 1)) != self._page:
            self._page = page
            self._draw(page * end / pages, (page + 1) * end / pages)
        fill_table(self.cursor, time=(now, now), y=self._range)

    def _draw(self, start: float, stop: float) -> None:
        first, last = self._times.searchsorted((start, stop))
        shown = slice(max(first - 1, 0), last + 1)
        times, offsets, untrusted = self._times[shown], self._offsets[shown], ~self._ok[shown]
        strokes = np.linspace(times[0], times[-1], _BAND_STROKES)
        middle, radius = (np.interp(strokes, times, values) for values in (offsets[:, self._main], self._radii[shown]))
        fill_table(self.band, time=strokes, y=middle + radius * np.resize((1, -1), len(strokes)))
        fill_table(self.lines, time=times, **dict(zip("lps", offsets.T, strict=True)))
        fill_table(self.untrusted, time=times[untrusted], y=offsets[untrusted, self._main])
        self.chart.SetXAxisRange(start, stop)
