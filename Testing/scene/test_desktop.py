"""What desktop Slicer does with our nodes, where the standalone window has nothing to show it."""

import numpy as np
import pytest
import slicer

from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.figures import BLACK, Chart, Curve
from motionmodel.scene.display.drawings import ChartNodes
from motionmodel.scene.display.glyphs import GlyphLayer
from motionmodel.scene.display.plot import MotionPlot
from motionmodel.scene.nodes.lifetime import Transients

GRID = Grid.build((20, 20, 20), 2.0)


def test_arrows_need_nothing_that_came_after_slicer_5_10(application, monkeypatch):
    class OlderDisplay:
        def __init__(self, node):
            self.node = node

        def __getattr__(self, name):
            if name.endswith(("GlyphTipLengthPercent2D", "GlyphResolution2D")):
                raise AttributeError(name)
            return getattr(self.node, name)

    nodes = Transients()
    node, display = nodes.add_shown("Transform", "arrows")
    monkeypatch.setattr(nodes, "add_listed", lambda *_: (node, OlderDisplay(display)))
    GlyphLayer(nodes, Volume(np.ones(GRID.shape, np.uint8), GRID), 0)
    assert display.GetVisibility2D()


@pytest.mark.parametrize("points", [0, 1])
def test_a_curve_of_under_two_points_is_drawn_without_errors(application, vtk_warnings, points):
    nodes = ChartNodes(Transients())
    dots = Curve("", (1.0, 0.0, 0.0), [0.5] * points, [0.5] * points, "dots")
    nodes.show(Chart("", "", "", (0, 1), (0, 1), (Curve("", BLACK, (0, 1), (0, 0)), dots)))
    slicer.modules.plots.logic().ShowChartInLayout(nodes.chart)
    picture = application.views["PlotView1"].picture().astype(int)
    assert (picture[..., 0] - picture[..., 1] > 150).any() == bool(points)
    assert vtk_warnings() == []


def test_every_series_has_its_column_from_the_start_so_that_the_band_is_drawn_first(application):
    chart = MotionPlot(Transients()).chart
    series = [chart.GetNthPlotSeriesNode(n) for n in range(chart.GetNumberOfPlotSeriesNodes())]
    assert [each.GetTableNode().GetColumnIndex(each.GetYColumnName()) for each in series] == [1, 1, 1, 1, 1, 1, 2, 3, 1]
