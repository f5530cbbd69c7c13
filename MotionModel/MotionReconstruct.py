"""Slicer's entry to the Motion Reconstruct module. The panel is in motionmodel.panels.reconstruct."""

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from motionmodel.panels import entry


class MotionReconstruct(entry.ModuleEntry):
    pass


class MotionReconstructWidget(entry.EntryWidget):
    pass


class MotionReconstructLogic(entry.EntryLogic):
    pass


class MotionReconstructTest(entry.SelfTest, ScriptedLoadableModuleTest):
    pass
