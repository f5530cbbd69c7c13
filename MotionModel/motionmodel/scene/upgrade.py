"""Scenes that the first release saved."""

import json

import numpy as np
import slicer

from motionmodel.scene.annotations import marks
from motionmodel.scene.display.borrowed import show_all_of
from motionmodel.scene.settings import TrackSettings


def from_first_release(settings: TrackSettings) -> None:
    """It saved annotations hidden, gave every contour one colour, and had a second target for decisions."""
    if settings.keeps_visibility:
        return
    settings.keeps_visibility = True
    if settings.showing_motion:
        show_all_of(settings.landmarks)
        show_all_of(settings.segmentation)
    decisions = slicer.mrmlScene.GetSingletonNode("MotionDecide", "vtkMRMLScriptedModuleNode")
    if decisions is not None and (target := json.loads(decisions.GetParameter("target") or '""')):
        settings.target = settings.target or target
    node = settings.segmentation
    for segment in [s for s in marks.read_segments(node) if np.allclose(s.colour, marks.TUMOUR_COLOUR, atol=0.01)][1:]:
        node.GetSegmentation().GetSegment(segment.id).SetColor(marks.free_colour(node, for_target=False))
