"""Words on the image itself, so that they are in every screenshot and video. A view's bar has room for one letter."""

from typing import Any

import slicer
import vtk

Colour = tuple[float, float, float]

PLAIN: Colour = (1.0, 1.0, 1.0)
SYNTHETIC: Colour = (0.87, 0.72, 1.0)
WARNING: Colour = (1.0, 0.75, 0.3)

_LINE_PX = 19
_EDGE_PX = 5
# VTK reads these as mathematics and as columns.
_MARKUP = str.maketrans("$|", "S/")


def widget_of(view_node: Any) -> Any:
    """The widget that draws a slice, 3D or plot view node. None until a layout has shown it."""
    manager = slicer.app.layoutManager()
    if (frame := manager and manager.viewWidget(view_node)) is None:
        return None
    if view_node.IsA("vtkMRMLSliceNode"):
        return frame.sliceView()
    return frame.threeDView() if view_node.IsA("vtkMRMLViewNode") else frame.plotView()


class _Text:
    """One line, ``offset_px`` from the point ``anchor`` of a view, whose corners are (0, 0) and (1, 1)."""

    def __init__(self, anchor: tuple[float, float], offset_px: tuple[int, int], size: int, bold: bool = False) -> None:
        self.actor, corner = vtk.vtkTextActor(), vtk.vtkCoordinate()
        corner.SetCoordinateSystemToNormalizedViewport()
        corner.SetValue(*anchor)
        self.actor.GetPositionCoordinate().SetReferenceCoordinate(corner)
        self.actor.SetPosition(*offset_px)
        self.actor.SetVisibility(False)
        self.actor.PickableOff()
        look = self.actor.GetTextProperty()
        look.SetFontSize(size)
        look.SetBold(bold)
        look.SetJustification(round(2 * anchor[0]))
        look.SetVerticalJustification(round(2 * anchor[1]))
        look.SetBackgroundColor(0, 0, 0)
        look.SetBackgroundOpacity(0.55)
        slicer.app.applicationLogic().UseCustomFontFile(look)  # Slicer's has the letters of every language.
        self.shown = "", PLAIN

    def show(self, text: str, colour: Colour) -> bool:
        """Whether that changed anything."""
        if self.shown == (text, colour):
            return False
        self.shown = text, colour
        self.actor.SetInput(text.translate(_MARKUP))
        self.actor.GetTextProperty().SetColor(colour)
        self.actor.SetVisibility(bool(text))
        return True


class Caption:
    """A title over a line of detail and a line of status, in a slice or 3D view that a layout has shown."""

    def __init__(self, view_node: Any) -> None:
        self._view = widget_of(view_node)
        self._lines = [_Text((0, 1), (_EDGE_PX, -_EDGE_PX - n * _LINE_PX), 13, bold=n == 0) for n in range(3)]
        self._sides = [_Text((0, 0.5), (_EDGE_PX, 0), 13), _Text((1, 0.5), (-_EDGE_PX, 0), 13)]
        if self._view is not None:
            self._renderer = self._view.renderWindow().GetRenderers().GetFirstRenderer()
            for text in (*self._lines, *self._sides):
                self._renderer.AddViewProp(text.actor)
            # Slicer's own corner text would lie over ours, and can name the patient.
            self._view.cornerAnnotation().SetVisibility(False)

    @property
    def lines(self) -> list[str]:
        return [line.shown[0] for line in self._lines if line.shown[0]]

    def show(
        self, title: str, detail: str = "", status: str = "", colour: Colour = PLAIN, status_colour: Colour = PLAIN
    ) -> None:
        texts = ((title, colour), (detail, PLAIN), (status, status_colour))
        self._redraw([line.show(*text) for line, text in zip(self._lines, texts, strict=True)])

    def show_sides(self, left: str = "", right: str = "") -> None:
        """Name the patient's directions at the view's edges."""
        self._redraw([side.show(text, PLAIN) for side, text in zip(self._sides, (left, right), strict=True)])

    def remove(self) -> None:
        if self._view:
            for text in (*self._lines, *self._sides):
                self._renderer.RemoveViewProp(text.actor)
        self._redraw([True])

    def _redraw(self, changes: list[bool]) -> None:
        if self._view and any(changes):
            self._view.scheduleRender()
