"""Stand-in for CTK's collapsible button."""

from typing import Any

import qt

from motionmodel.standalone.signals import DeclaredSignal
from motionmodel.standalone.widgets.base import Setting, StandIn


class ctkCollapsibleButton(StandIn):
    """A heading that folds away the widgets of its layout."""

    contentsCollapsed = DeclaredSignal("bool")
    text = Setting("")
    collapsed = Setting(False)
    collapsedHeight = Setting(10)

    def __init__(self, parent: Any = None, /) -> None:
        StandIn.__init__(self, parent)
        self._was_collapsed, self._heading = False, qt.QToolButton(self)
        self._heading.toolButtonStyle = qt.Qt.ToolButtonTextBesideIcon
        self._heading.autoRaise = True
        self._heading.connect("clicked()", lambda: setattr(self, "collapsed", not self.collapsed))

    def _refresh(self) -> None:
        self._heading.text = self.text
        self._heading.arrowType = qt.Qt.RightArrow if self.collapsed else qt.Qt.DownArrow
        self._heading.adjustSize()
        self.setContentsMargins(0, self._heading.height, 0, 0)
        for index in range(self.layout().count() if self.layout() else 0):
            self.layout().itemAt(index).widget().setVisible(not self.collapsed)
        if self.collapsed != self._was_collapsed:
            self._was_collapsed = self.collapsed
            self.contentsCollapsed.emit(self.collapsed)
