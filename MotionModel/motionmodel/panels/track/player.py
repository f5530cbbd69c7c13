"""Playing and scrubbing whatever the views show. Slicer's own toolbar has the rate and single steps."""

from typing import Any

import qt

from motionmodel.panels import controls
from motionmodel.panels.track import desktop
from motionmodel.scene.nodes.images import browser_of, frame_count, frame_of, go_to_frame, is_playing, pause
from motionmodel.translation import tr as _


class Player:
    def __init__(self) -> None:
        self._node: Any = None
        self._playing: bool | None = None
        self.button = controls.tool_button("", _("Play or pause."), self._toggle)
        self.button.minimumWidth = self.button.fontMetrics().horizontalAdvance(_("Pause")) + 20
        self.slider = qt.QSlider(qt.Qt.Horizontal)
        self.slider.toolTip = _("The frame or phase. A click on the plot goes there too.")
        self.slider.connect("valueChanged(int)", lambda frame: go_to_frame(self._node, frame))
        self.widget = controls.row(self.button, self.slider, stretch=1)

    def follow(self, node: Any) -> None:
        self.widget.setVisible((browser := browser_of(node)) is not None)
        if node is not self._node:
            self._node = node
            desktop.put_in_toolbar(browser)
        with controls.quiet(self.slider):
            self.slider.maximum = frame_count(node) - 1 if browser else 0
        self.refresh()

    def play(self) -> None:
        if (browser := browser_of(self._node)) is not None:
            browser.SetPlaybackActive(True)

    def refresh(self) -> None:
        controls.show_value(self.slider, frame_of(self._node))
        if self._playing != (playing := is_playing(self._node)):
            # In words, since Qt's icons are black in the dark style too.
            self._playing, self.button.text = playing, _("Pause") if playing else _("Play")

    def _toggle(self) -> None:
        if is_playing(self._node):
            pause(self._node)
        else:
            self.play()
