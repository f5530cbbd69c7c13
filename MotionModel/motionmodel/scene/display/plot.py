"""A target's position against time, in Slicer's plot view."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer.util
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk

from motionmodel.motion import Trajectories
from motionmodel.scene.display import views
from motionmodel.scene.display.captions import widget_of
from motionmodel.scene.nodes.lifetime import Observations, Transients
from motionmodel.translation import tr as _

STRETCHES = {
    "untrusted": (_("Untrusted"), (0.85, 0.1, 0.1)),
    "hold": (_("Breath-hold"), (0.1, 0.65, 0.7)),
    "beam": (_("Beam on"), (0.65, 0.2, 0.7)),
}

_COLOURS = ((0.13, 0.55, 0.3), (0.85, 0.45, 0.0), (0.1, 0.35, 0.8))
_BAR_SHARE = 0.06
_LEGEND_SHARE = 0.16
_LEAST_DRAG_PX = 4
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


def _band(times: np.ndarray, during: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """A level line over each stretch of samples, with gaps between them."""
    half = np.diff(times) / 2 if len(times) > 1 else np.zeros(1)
    edges = np.concatenate([times[:1] - half[:1], times[:-1] + half[: len(times) - 1], times[-1:] + half[-1:]])
    ends = edges[np.flatnonzero(np.diff(during, prepend=False, append=False))].reshape(-1, 2)
    return {"time": ends[:, [0, 1, 1]], "y": np.tile((level, level, np.nan), len(ends))}


class MotionPlot:
    """The whole trace: displacement along each axis, the 95% band, bars for ``STRETCHES``, and a cursor.

    ``on_click`` is told the step nearest a click.
    """

    def __init__(self, nodes: Transients, on_click: Callable[[int], None] = lambda _step: None) -> None:
        self._nodes, self._on_click, self._watching = nodes, on_click, Observations()
        self.chart = add_chart(nodes, "Motion")
        self.band, self.lines, self.before, self.cursor = map(self._add_table, ("band", "lines", "before", "cursor"))
        # Slicer's plots cannot fill an area, so the band is a dense zigzag. A series with no name has no legend.
        self._add_series(self.band, "y", (0.8, 0.87, 0.97), 2)
        self.stretches = {kind: self._add_table(kind) for kind in STRETCHES}
        self._bars = {kind: self._add_series(self.stretches[kind], "y", STRETCHES[kind][1], 7) for kind in STRETCHES}
        self._before = self._add_series(self.before, "y", (0.45, 0.45, 0.45), 1.2)
        self._before.SetLineStyle(self._before.LineStyleDash)
        self._axes = [self._add_series(self.lines, *look, 1.8) for look in zip("lps", _COLOURS, strict=True)]
        self._add_series(self.cursor, "y", (0.1, 0.1, 0.1), 1.5)
        self._times, self._range, self._pressed = np.zeros(1), (0.0, 1.0), (0, 0)

    def _add_table(self, name: str) -> Any:
        # Slicer's plot view draws series in the order in which their columns appear.
        table = self._nodes.add("Table", f"Motion plot {name}")
        fill_table(table, time=(), **dict.fromkeys("lps" if name == "lines" else "y", ()))
        return table

    def _add_series(self, table: Any, column: str, colour: tuple[float, ...], width: float) -> Any:
        series = add_series(self._nodes, self.chart, table, column)
        series.SetName("")
        series.SetColor(*colour)
        series.SetLineWidth(width)
        return series

    def put_in_view(self) -> None:
        self.release()
        if (view := views.plot_node()) is not None:
            view.SetPlotChartNodeID(self.chart.GetID())
            if widget := widget_of(view):
                mouse = widget.renderWindow().GetInteractor()
                self._watching.add(mouse, "LeftButtonPressEvent", self._press, 1.0)
                self._watching.add(mouse, "LeftButtonReleaseEvent", self._release, 1.0)

    def release(self) -> None:
        self._watching.clear()

    def set_target(
        self, paths: Trajectories, target: int, axis_names: tuple[str, ...], before: Trajectories | None = None
    ) -> None:
        """Plot one of ``paths``, whose positions are displacements. An axis whose name is empty is left out."""
        self._times = times = paths.times_s
        ok, radii, offsets = paths.target_ok[:, target], paths.radii95_mm[:, target], paths.positions[:, target]
        usable = ok | ~ok.any()
        main = int(np.ptp(offsets[usable], axis=0).argmax())
        margin = np.percentile(radii[usable], 90) + 0.5
        low, high = offsets[usable].min() - margin, offsets[usable].max() + margin
        self._range = low - len(STRETCHES) * _BAR_SHARE * (high - low), high
        strokes = np.linspace(times[0], times[-1], _BAND_STROKES)
        middle, radius = (np.interp(strokes, times, values) for values in (offsets[:, main], radii))
        fill_table(self.band, time=strokes, y=middle + radius * np.resize((1, -1), len(strokes)))
        fill_table(self.lines, time=times, **dict(zip("lps", offsets.T, strict=True)))
        earlier: Any = ()
        if before:
            earlier = before.positions[:, target, np.abs(before.positions[:, target] - offsets).max(axis=0).argmax()]
        fill_table(self.before, time=times if before else (), y=earlier)
        self._before.SetName(_("Uncorrected") if before else "")
        for series, name in zip(self._axes, axis_names, strict=True):
            series.SetName(name)
            series.SetLineStyle(series.LineStyleSolid if name else series.LineStyleNone)
        title = _("{name}, with its 95% band") if radii.any() else "{name}"
        ahead = _(", {ms:g} ms ahead").format(ms=paths.horizon_ms) if paths.horizon_ms else ""
        with slicer.util.NodeModify(self.chart):
            self.chart.SetTitle(title.format(name=paths.labels[target] + ahead))
            self.chart.SetYAxisTitle(_("Shift (mm)"))
            self.chart.SetYAxisRange(*self._range)
            self.chart.SetXAxisRange(times[0], times[-1] + _LEGEND_SHARE * max(np.ptp(times), 1e-3))
        self.mark("untrusted", ~ok)

    def set_depths(self, paths: Trajectories, depths: np.ndarray) -> None:
        """With no target, plot the depth of each frame's breath, inhaling downwards as organs do."""
        positions, radii = np.outer(-depths, (0, 0, 1))[:, None], np.zeros((len(depths), 1))
        signal = Trajectories(("",), paths.times_s, paths.horizon_ms, positions, radii, paths.ok)
        self.set_target(signal, 0, ("", "", _("Breathing")))
        self.chart.SetTitle(_("Add a contour or a landmark to plot mm"))
        self.chart.SetYAxisTitle(_("Breaths, inhale down"))

    def mark(self, kind: str, during: np.ndarray | None) -> None:
        """Draw a bar of one of ``STRETCHES`` under the steps for which ``during`` holds."""
        during = during if during is not None and len(during) == len(self._times) else np.zeros_like(self._times, bool)
        level = self._range[0] + (0.5 + list(STRETCHES).index(kind)) * 0.9 * _BAR_SHARE * np.ptp(self._range)
        fill_table(self.stretches[kind], **_band(self._times, during, level))
        self._bars[kind].SetName(STRETCHES[kind][0] if during.any() else "")

    def show_frame(self, step: int) -> None:
        fill_table(self.cursor, time=self._times[[step, step]], y=self._range)

    def _press(self, mouse: Any, _event: str) -> None:
        self._pressed = mouse.GetEventPosition()

    def _release(self, mouse: Any, _event: str) -> None:
        view, (x, y) = views.plot_node(), mouse.GetEventPosition()
        if view.GetPlotChartNode() is self.chart and np.hypot(*np.subtract((x, y), self._pressed)) < _LEAST_DRAG_PX:
            axis = widget_of(view).chart().GetAxis(vtk.vtkAxis.BOTTOM)
            time = np.interp(x, (axis.GetPoint1()[0], axis.GetPoint2()[0]), (axis.GetMinimum(), axis.GetMaximum()))
            self._on_click(int(np.abs(self._times - time).argmin()))
