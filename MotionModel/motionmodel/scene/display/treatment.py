"""ITVs, PTVs and the gated beam in the views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer.util

from motionmodel.clinical.assessment import Doses
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.imaging.shapes import Shape
from motionmodel.motion import Trajectories
from motionmodel.scene.annotations import marks
from motionmodel.scene.display.layouts import layout_node
from motionmodel.scene.display.plot import MotionPlot, add_chart, add_series, fill_table
from motionmodel.scene.display.shapes import Contour
from motionmodel.scene.nodes.lifetime import Transients, one_render

COLOURS = {
    "red": marks.TUMOUR_COLOUR,
    "yellow": (1.0, 0.82, 0.25),
    "blue": (0.25, 0.84, 1.0),
    "green": (0.55, 0.92, 0.42),
    "violet": (0.85, 0.6, 1.0),
    "orange": (1.0, 0.62, 0.27),
}


def has_plot_view() -> bool:
    return "vtkMRMLPlotViewNode" in (layout_node().GetCurrentLayoutDescription() or "")


class Outlines:
    """Shapes of the reference that stay still while the patient breathes."""

    def __init__(self) -> None:
        self._shown: dict[tuple[Shape, str, bytes], Transients] = {}

    def show(self, shapes: Sequence[tuple[Shape, str]] = (), setup: np.ndarray | None = None) -> None:
        """Only these, each in one of ``COLOURS``. ``setup`` (4×4) places them in the room."""
        setup = np.eye(4) if setup is None else setup
        wanted = [(shape, colour, setup.tobytes()) for shape, colour in shapes]
        with one_render():
            for key in self._shown.keys() - wanted:
                self._shown.pop(key).remove()
            for key in (key for key in wanted if key not in self._shown):
                shape, colour, _ = key
                self._shown[key] = Transients()
                contour = Contour(self._shown[key], shape.roi(), COLOURS[colour])
                contour.node.SetName(shape.name)
                contour.display.SetOpacity(0.25)
                contour.place(setup)


def add_structures(shapes: Sequence[Shape]) -> Any:
    """A segmentation to keep, in the reference's coordinates."""
    node = marks.add_segmentation("Motion structures")
    node.GetDisplayNode().SetVisibility2DFill(False)
    for number, shape in enumerate(shapes):
        segment = node.GetSegmentation().GetSegment(marks.add_segment(node, shape.fine_roi()))
        segment.SetColor(list(COLOURS.values())[number % len(COLOURS)])
    return node


class GatePlot(MotionPlot):
    """The target's trace, with the frames in which the beam is on."""

    def __init__(self, motion: TargetMotion) -> None:
        assert motion.times_s is not None
        assert motion.radii95_mm is not None
        MotionPlot.__init__(self, Transients())
        self.motion, self.beam = motion, self._nodes.add("Table", "Motion plot beam")
        paths = Trajectories(("",), motion.times_s, 0.0, motion.shifts[:, None], motion.radii95_mm[:, None], motion.ok)
        self.set_target(paths, 0, tuple(np.where(motion.measured.axes, motion.measured.axis_names, "").tolist()))
        self.chart.SetTitle(f"{motion.name}, and when the beam is on")
        self.show_beam(motion.ok)
        series = self._add_series("Beam on", self.beam, "y", (0.75, 0.1, 0.55), 1)
        series.SetLineStyle(series.LineStyleNone)
        series.SetMarkerStyle(series.MarkerStyleCircle)
        series.SetMarkerSize(7)

    def show_beam(self, beam_on: np.ndarray) -> None:
        fill_table(self.beam, time=self._times[beam_on], y=self._offsets[beam_on, self._main])

    def remove(self) -> None:
        self._nodes.remove()


class DvhChart:
    """Each structure in a colour of its own, with a style of line for each way of delivering the dose."""

    def __init__(self, doses: Doses) -> None:
        self._nodes = Transients()
        self.node, levels = add_chart(self._nodes, "Estimated dose"), doses.levels_gy
        self.node.SetXAxisTitle("Estimated dose (Gy)")
        self.node.SetYAxisTitle("Volume (%)")
        self.node.SetXAxisRange(0, levels[-1])
        self.node.SetYAxisRange(0, 110 + 8 * (len(doses.structures) + 2))  # The legend would hide the shoulder.
        for number, (name, curves) in enumerate(doses.structures.items()):
            for delivery, curve, style in zip(doses.deliveries, curves, ("Dot", "Solid", "Dash"), strict=False):
                fill_table(table := self._nodes.add("Table", "Estimated DVH"), time=levels, y=curve.volume_at(levels))
                series = add_series(self._nodes, self.node, table, "y")
                series.SetName(f"{name}, {delivery.lower()}" if number == 0 else name * (style == "Solid"))
                series.SetLineStyle(getattr(series, f"LineStyle{style}"))
                series.SetColor(*(0.75 * np.array(list(COLOURS.values())[number % len(COLOURS)])))

    def put_in_view(self) -> None:
        for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
            view.SetPlotChartNodeID(self.node.GetID())

    def remove(self) -> None:
        self._nodes.remove()
