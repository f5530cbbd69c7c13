"""ITVs, PTVs and dose-volume histograms in the views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from motionmodel.clinical.assessment import Doses
from motionmodel.imaging.shapes import Shape
from motionmodel.scene.annotations import marks
from motionmodel.scene.display import views
from motionmodel.scene.display.plot import add_chart, add_series, fill_table
from motionmodel.scene.display.shapes import Contour
from motionmodel.scene.nodes.lifetime import Transients, one_render

Colours = Mapping[str, tuple[float, ...]]


class Outlines:
    """Shapes of the reference that stay still while the patient breathes, in our views alone."""

    def __init__(self) -> None:
        self._shown: dict[tuple[Shape, bytes], tuple[Transients, Contour]] = {}

    def show(self, shapes: Sequence[Shape], colours: Colours, setup: np.ndarray) -> None:
        """Only these, in the colours of their names. ``setup`` (4×4) places them in the room."""
        wanted = [(shape, setup.tobytes()) for shape in shapes]
        with one_render():
            for key in self._shown.keys() - wanted:
                self._shown.pop(key)[0].remove()
            for shape, _ in wanted:
                if (key := (shape, setup.tobytes())) not in self._shown:
                    contour = Contour(nodes := Transients(), shape.roi(), colours[shape.name], shape.name)
                    contour.place(setup)
                    self._shown[key] = nodes, contour
                self._shown[key][1].display.SetViewNodeIDs([view.GetID() for view in views.own_nodes()])

    def clear(self) -> None:
        self.show((), {}, np.eye(4))


def add_structures(shapes: Sequence[Shape], colours: Colours) -> Any:
    """A segmentation to keep, in the reference's coordinates."""
    node = marks.add_segmentation("Motion structures")
    node.GetDisplayNode().SetVisibility2DFill(False)
    for shape in shapes:
        marks.add_segment(node, shape.fine_roi(), colour=colours[shape.name])
    return node


class DvhChart:
    """Each structure in a colour of its own, with a style of line for each way of delivering the dose."""

    def __init__(self, doses: Doses, colours: Colours) -> None:
        self._nodes = Transients()
        self.node, levels = add_chart(self._nodes, "Estimated dose"), doses.levels_gy
        self.node.SetXAxisTitle("Estimated dose (Gy)")
        self.node.SetYAxisTitle("Volume (%)")
        self.node.SetXAxisRange(0, 1.35 * levels[-1])  # The legend would hide the shoulder.
        self.node.SetYAxisRange(0, 105)
        for number, (name, curves) in enumerate(doses.structures.items()):
            for delivery, curve, style in zip(doses.deliveries, curves, ("Dot", "Solid", "Dash"), strict=False):
                fill_table(table := self._nodes.add("Table", "Estimated DVH"), time=levels, y=curve.volume_at(levels))
                series = add_series(self._nodes, self.node, table, "y")
                series.SetName(f"{name}, {delivery.lower()}" if number == 0 else name * (style == "Solid"))
                series.SetLineStyle(getattr(series, f"LineStyle{style}"))
                series.SetColor(*(0.75 * np.array(colours[name])))

    def put_in_view(self) -> None:
        if (view := views.plot_node()) is not None:
            view.SetPlotChartNodeID(self.node.GetID())

    def remove(self) -> None:
        self._nodes.remove()
