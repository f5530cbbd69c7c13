"""Slicer's entry to the Motion Track module. The panel is in motionmodel.panels.track."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from motionmodel.panels import entry


class MotionTrack(entry.MainEntry):
    pass


class MotionTrackWidget(entry.EntryWidget):
    pass


class MotionTrackFileDialog(entry.DropTarget):
    pass


class MotionTrackLogic(entry.EntryLogic):
    pass


class MotionTrackTest(entry.SelfTest, ScriptedLoadableModuleTest):
    pass
