"""Slicer's entry to the Motion Train module. The panel is in motionmodel.panels.train."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from motionmodel.panels import entry


class MotionTrain(entry.ModuleEntry):
    pass


class MotionTrainWidget(entry.EntryWidget):
    pass


class MotionTrainLogic(entry.EntryLogic):
    pass


class MotionTrainTest(entry.SelfTest, ScriptedLoadableModuleTest):
    pass
