"""Motion Track's arrangements of the views. Importing this imports nothing heavy."""

from typing import Any

import slicer

ACQUIRED, PREDICTED = "Acquired", "Predicted"
STANDARD = ("Yellow", "Green", "Red")
"""The views whose normals are L, P and S."""

_FIRST_LAYOUT_ID = 7310
_SLICE_LOOKS = {
    "Red": ("R", "#F34A33", "Axial"),
    "Yellow": ("Y", "#EDD54C", "Sagittal"),
    "Green": ("G", "#6EB04B", "Coronal"),
    ACQUIRED: (ACQUIRED, "#8FB8DE", "Sagittal"),
    PREDICTED: (PREDICTED, "#C9A7E0", "Sagittal"),
}


def view(kind: str, name: str, **looks: str) -> str:
    """A layout's description of the ``vtkMRML<kind>Node`` called ``name``."""
    properties = "".join(f'<property name="{key}" action="default">{value}</property>' for key, value in looks.items())
    return f'<view class="vtkMRML{kind}Node" singletontag="{name}">{properties}</view>'


def split(direction: str, *parts: str) -> str:
    """A layout's description of ``parts`` in a ``horizontal`` or ``vertical`` line."""
    return f'<layout type="{direction}">{"".join(f"<item>{part}</item>" for part in parts)}</layout>'


def _slice(name: str) -> str:
    label, colour, orientation = _SLICE_LOOKS[name]
    return view("Slice", name, viewlabel=label, viewcolor=colour, orientation=orientation)


def _layouts() -> dict[str, str]:
    pair = _slice(ACQUIRED), _slice(PREDICTED)
    three_d, plot = view("View", "1", viewlabel="1"), view("PlotView", "PlotView1", viewlabel="P")
    layouts = {
        "cine": split("horizontal", pair[0]),
        "compare": split("vertical", split("horizontal", *pair), plot),
    }
    for own in STANDARD:
        crossing = [_slice(name) for name in STANDARD if name != own]
        top, bottom = split("horizontal", *pair, three_d), split("horizontal", *crossing, plot)
        layouts[f"overview {own}"] = split("vertical", top, bottom)
    return layouts


def layout_node() -> Any:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def register_layouts() -> dict[str, int]:
    """Tell Slicer our layouts, which a saved scene refers to by number, and return those numbers."""
    node, numbers = layout_node(), {}
    for number, (name, description) in enumerate(_layouts().items(), _FIRST_LAYOUT_ID):
        numbers[name] = number
        if not node.IsLayoutDescription(number):
            node.AddLayoutDescription(number, description)
    return numbers | {"planes": node.SlicerLayoutFourUpView}
