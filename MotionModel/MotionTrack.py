"""Slicer's entry to the Motion Track module. The panel is in motionmodel.panels.track."""

from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from motionmodel.panels import entry
from motionmodel.scene.display import layouts


class MotionTrack(entry.MainEntry):
    def __init__(self, parent: Any) -> None:
        entry.MainEntry.__init__(self, parent)
        # A reopened scene or a script can take the views, and only leaving the module gives them back.
        layouts.taken[:] = [self._come_forward_soon]

    def _come_forward_soon(self) -> None:
        if not slicer.util.mainWindow():
            return
        before = slicer.util.selectedModule()

        def come_forward() -> None:
            """Unless a module has been chosen meanwhile."""
            if layouts.is_ours() and slicer.util.selectedModule() == before != self.moduleName:
                slicer.util.selectModule(self.moduleName)

        qt.QTimer.singleShot(0, come_forward)


class MotionTrackWidget(entry.EntryWidget):
    pass


class MotionTrackFileDialog(entry.DropTarget):
    pass


class MotionTrackLogic(entry.EntryLogic):
    pass


class MotionTrackTest(entry.SelfTest, ScriptedLoadableModuleTest):
    pass
