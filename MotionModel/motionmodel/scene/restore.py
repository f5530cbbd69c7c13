"""Lets a reopened scene play before anyone has opened Motion Track. Importing this imports nothing heavy."""

from typing import Any

import slicer

from motionmodel.scene.display.layouts import register_layouts


def restore_saved_results() -> None:
    """Start the session whenever the scene turns out to hold Motion Track's settings. Call once, at start-up."""

    def start_session(*_: Any) -> None:
        if slicer.mrmlScene.GetSingletonNode("MotionTrack", "vtkMRMLScriptedModuleNode") is not None:
            from motionmodel.scene import session

            session.current()

    slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartImportEvent, lambda *_: register_layouts())
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, start_session)
    start_session()
