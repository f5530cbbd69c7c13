"""Motion Track's steps, and the sections that fold away under them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import ctk
import qt

from motionmodel.panels import controls
from motionmodel.panels.track.tab import Tab

if TYPE_CHECKING:
    from motionmodel.panels.track.panel import TrackPanel


class Section(Tab):
    """``key`` is its name in any language."""

    key = ""

    def __init__(self, panel: TrackPanel) -> None:
        self.panel, self.assessor = panel, panel.logic.assessor
        Tab.__init__(self, panel.host, panel.session, panel.tasks)
        self.layout.setContentsMargins(2, 4, 2, 4)
        self.layout.setSpacing(5)


class ResultSection(Section):
    """One about the tracked cine."""

    @property
    def available(self) -> bool:
        playback = self.session.playback
        return bool(self.session.showing_motion and playback and playback.study.cine and self.session.study)


class Step(Section):
    """Its own controls, over ``sections`` of which at most one is open. That one alone is entered and refreshed."""

    kinds: tuple[type[Section], ...] = ()

    def __init__(self, panel: TrackPanel) -> None:
        Section.__init__(self, panel)
        self.sections = {kind.key: kind(panel) for kind in self.kinds}
        self.headers: dict[str, Any] = {}
        self.open: Section | None = None
        self._entered: Section | None = None
        folded = controls.column(holder := qt.QWidget())
        folded.setSpacing(1)
        for key, section in self.sections.items():
            self.headers[key] = header = ctk.ctkCollapsibleButton()
            controls.column(header, section.widget)
            header.text, header.collapsedHeight, header.collapsed = section.title, 0, True
            header.connect("contentsCollapsed(bool)", self.guarded(partial(self._folded, key)))
            folded.addWidget(header)
        self.layout.addWidget(holder)
        self.layout.addStretch(1)

    def unfold(self, key: str | None) -> None:
        self.open = self.sections[key] if key else None
        for name, header in self.headers.items():
            header.collapsed = name != key

    def leave(self) -> None:
        self._enter(None)

    def refresh(self) -> None:
        for key, header in self.headers.items():
            header.setVisible(self.sections[key].available)
        self._enter(self.open if self.open and self.open.available else None)
        if self._entered:
            self._entered.refresh()

    def frame_changed(self) -> None:
        if self._entered and self._entered.available:
            self._entered.frame_changed()

    def _folded(self, key: str, collapsed: bool) -> None:
        if not collapsed and self.open is not self.sections[key]:
            self.unfold(key)
            self.panel.reveal(self.headers[key])
        elif collapsed and self.open is self.sections[key]:
            self.open = None

    def _enter(self, section: Section | None) -> None:
        if section is not self._entered:
            earlier, self._entered = self._entered, section
            if earlier:
                earlier.leave()
            if section:
                section.enter()
