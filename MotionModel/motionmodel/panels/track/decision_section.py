"""What every section of the Decision step has."""

from collections.abc import Callable, Sequence
from typing import Any

import qt

from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.colours import colours
from motionmodel.imaging.shapes import Shape
from motionmodel.io.pages import Table
from motionmodel.panels import controls
from motionmodel.panels.track.sections import Section
from motionmodel.panels.track.wording import tidied
from motionmodel.scene.display.treatment import Outlines


class Figures:
    """A table of figures with its note. A row that is named after a structure has its swatch."""

    def __init__(self, most_rows: int = 7, on_clicked: Callable[[int], None] = lambda _row: None) -> None:
        self.table, self.note, self._most_rows = controls.TextTable(on_clicked), controls.label(), most_rows
        self.widget = qt.QWidget()
        controls.column(self.widget, self.table.widget, self.note)

    def show(self, table: Table | None, found: Assessment | None, prefix: str = "") -> None:
        """``prefix`` makes a row's name that of its structure."""
        self.widget.setVisible(table is not None)
        if table is not None and found is not None:
            rows, known = [[tidied(name), *cells] for name, *cells in table.texts], colours(found)
            self.table.show([heading.replace(" ", "\n", 2) for heading in table.headings], rows)
            self.table.paint([known.get(prefix + row[0]) for row in rows])
            self.table.fit_height(self._most_rows)
            controls.show_text(self.note, tidied(table.note))


class DecisionSection(Section):
    """It is entered and refreshed only while there is an assessment. ``chosen`` holds its settings."""

    def build(self) -> None:
        self.chosen, self.outlines, self.legend = self.assessor.chosen, Outlines(), controls.Legend()

    @property
    def found(self) -> Assessment:
        assert self.assessor.found is not None
        return self.assessor.found

    @property
    def available(self) -> bool:
        editing = self.panel.tabs["Decision"].brush.active
        return self.assessor.found is not None and not editing and self.suits(self.found)

    def suits(self, found: Assessment) -> bool:
        return found.motion is not None

    def enter(self) -> None:
        self.show_motion(phases=self.found.result is None)

    def leave(self) -> None:
        self.outlines.clear()

    def show_motion(self, phases: bool) -> None:
        playback = self.session.playback
        shows_phases = playback is not None and not (playback.study.cine or playback.study.is_timed)
        if not self.session.showing_motion or phases != shows_phases:
            self.session.show_motion(phases)

    def outline(self, shapes: Sequence[Shape]) -> None:
        """Show these in the views around the moving target, and all of them in ``legend``."""
        if self.session.playback is not None:
            known = colours(self.found)
            self.outlines.show(shapes, known, self.session.playback.study.planned_setup)
            names = [self.found.target.name, *(shape.name for shape in shapes)] if shapes else []
            self.legend.show({name: known[name] for name in names})

    def setter(self, name: str) -> Callable[[Any], None]:
        return self.guarded(lambda value: setattr(self.chosen, name, value))
