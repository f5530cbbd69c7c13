"""What every page of the Decide tab has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import qt

from motionmodel.clinical.assessment import Assessment
from motionmodel.imaging.shapes import Shape
from motionmodel.io.pages import Table
from motionmodel.panels import controls
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.display import views
from motionmodel.scene.display.treatment import COLOURS

if TYPE_CHECKING:
    from motionmodel.panels.track.decide_tab import DecideTab


class Figures:
    """A table of figures with its note."""

    def __init__(self, visible_rows: int, on_clicked: Callable[[int], None] = lambda _row: None) -> None:
        self.table, self.note = controls.TextTable(on_clicked, visible_rows=visible_rows), controls.label()
        self.table.widget.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Ignored)
        self.table.widget.minimumHeight += 2 * self.note.fontMetrics().height()  # Headings take three lines.
        self.widget = qt.QWidget()
        controls.column(self.widget, self.table.widget, self.note, tall=self.table.widget)

    def show(self, table: Table | None) -> None:
        self.widget.setVisible(table is not None)
        if table is not None:
            self.table.show([heading.replace(" ", "\n", 2) for heading in table.headings], table.texts)
            self.note.text = table.note


class DecidePage(Tab):
    """It is entered and refreshed only while there is an assessment. ``chosen`` holds its settings."""

    def __init__(self, tab: DecideTab) -> None:
        self.tab, self.chosen = tab, tab.chosen
        Tab.__init__(self, tab.host, tab.session, tab.tasks)

    @property
    def found(self) -> Assessment:
        assert self.tab.found is not None
        return self.tab.found

    def suits(self, found: Assessment) -> bool:
        return found.motion is not None

    def enter(self) -> None:
        if self.found.result is None:
            self.show_volumes()
        elif not self.session.showing_motion:
            self.session.show_motion()

    def show_volumes(self) -> None:
        """Put the 3D image in the views, through the target."""
        image = self.settings.image
        if image is not None and (self.session.showing_motion or self.session.shown is not image):
            self.session.show_image(image)
        for name in views.STANDARD if self.found.motion else ():
            views.move_slice(name, self.found.target.rest + self.found.target.mean_shift())

    def outline(self, shapes: Sequence[Shape], first_colour: int = 1) -> str:
        """Show these in the views, and return a key to their colours."""
        coloured = list(zip(shapes, list(COLOURS)[first_colour:], strict=False))
        result = self.found.result if self.session.showing_motion else None
        self.tab.outlines.show(coloured, result.states.setups[result.states.ok.argmax()] if result else None)
        key = "; ".join(f"{shape.name} is {colour}" for shape, colour in coloured)
        return key and f"{key}."

    def setter(self, name: str) -> Callable[[Any], None]:
        return self.guarded(lambda value: setattr(self.chosen, name, value))
