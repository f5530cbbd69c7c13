"""Motion Track's arrangements of views of its own. Importing this imports nothing heavy."""

from collections.abc import Sequence
from typing import Any

import slicer

from motionmodel.scene.nodes.lifetime import Listeners

ACQUIRED, PREDICTED = "Acquired", "Predicted"
"""The views that lie in the cine's plane."""
SAGITTAL, CORONAL, AXIAL = PLANES = ("MotionSagittal", "MotionCoronal", "MotionAxial")
"""The views whose normals are L, P and S."""
SLICES = (ACQUIRED, PREDICTED, *PLANES)
THREE_D, PLOT = "Motion3D", "MotionPlot"
STANDARD = ("Yellow", "Green", "Red")
"""Slicer's own counterparts of ``PLANES``. They are the user's."""

taken = Listeners()
"""Told when one of these layouts has taken the place of the user's."""

_FIRST_LAYOUT_ID = 7310
_BAR_COLOUR = "#C5CED9"
_ORIENTATIONS = {CORONAL: "Coronal", AXIAL: "Axial"}


def view(kind: str, name: str, **looks: str) -> str:
    """A layout's description of the ``vtkMRML<kind>Node`` called ``name``."""
    properties = "".join(f'<property name="{key}" action="default">{value}</property>' for key, value in looks.items())
    return f'<view class="vtkMRML{kind}Node" singletontag="{name}">{properties}</view>'


def split(direction: str, *parts: str, sizes: Sequence[int] = ()) -> str:
    """A layout's description of ``parts`` in a ``horizontal`` or ``vertical`` line, equal or of these ``sizes``."""
    if not sizes:
        return f'<layout type="{direction}">{"".join(f"<item>{part}</item>" for part in parts)}</layout>'
    items = "".join(f'<item splitSize="{size}">{part}</item>' for part, size in zip(parts, sizes, strict=True))
    return f'<layout type="{direction}" split="true">{items}</layout>'


def _cell(name: str) -> str:
    kind = {THREE_D: "View", PLOT: "PlotView"}.get(name, "Slice")
    looks = {"orientation": _ORIENTATIONS.get(name, "Sagittal")} if kind == "Slice" else {}
    return view(kind, name, viewlabel=name.removeprefix("Motion")[0], viewcolor=_BAR_COLOUR, **looks)


def _row(*names: str) -> str:
    return split("horizontal", *map(_cell, names))


def _over_plot(*names: str) -> str:
    return split("vertical", _row(*names), _cell(PLOT), sizes=(640, 360))


def _layouts() -> dict[str, str]:
    """Saved scenes refer to these by their order."""
    return {
        "cine": _row(ACQUIRED),
        "compare": _over_plot(ACQUIRED, PREDICTED),
        f"overview {SAGITTAL}": _over_plot(ACQUIRED, CORONAL, THREE_D),
        f"overview {CORONAL}": _over_plot(ACQUIRED, SAGITTAL, THREE_D),
        f"overview {AXIAL}": _over_plot(ACQUIRED, CORONAL, THREE_D),
        "overview": _over_plot(SAGITTAL, CORONAL, THREE_D),
        "planes": split("vertical", _row(*PLANES), _row(PLOT, THREE_D)),
        "volume": split("horizontal", _cell(CORONAL), split("vertical", _cell(AXIAL), _cell(SAGITTAL))),
    }


def layout_node() -> Any:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def register_layouts() -> dict[str, int]:
    """Tell Slicer our layouts, and return their numbers."""
    node, numbers = layout_node(), {}
    for number, (name, description) in enumerate(_layouts().items(), _FIRST_LAYOUT_ID):
        numbers[name] = number
        if not node.IsLayoutDescription(number):
            node.AddLayoutDescription(number, description)
    return numbers


def is_ours() -> bool:
    """Whether the present layout is one of these."""
    return layout_node().GetViewArrangement() in register_layouts().values()
