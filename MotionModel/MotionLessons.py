"""Slicer's entry to the Motion Lessons module. The panel is in motionmodel.panels.lessons."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from motionmodel.panels import entry


class MotionLessons(entry.ModuleEntry):
    pass


class MotionLessonsWidget(entry.EntryWidget):
    pass


class MotionLessonsLogic(entry.EntryLogic):
    pass


class MotionLessonsTest(entry.SelfTest, ScriptedLoadableModuleTest):
    pass
