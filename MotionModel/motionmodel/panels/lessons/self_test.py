"""The module's self-test: every lesson reaches the views, and the tracker that they teach with finds the truth."""

import numpy as np
import slicer

from motionmodel.imaging import Frame, Landmarks
from motionmodel.lessons import LESSONS
from motionmodel.lessons.patient import scanner
from motionmodel.motion import Targets
from motionmodel.panels.host import Host
from motionmodel.panels.lessons.panel import LessonsPanel
from motionmodel.phantom import INHALE
from motionmodel.scene.display import views
from motionmodel.scene.nodes.coordinates import array_of

_MOST_ERROR_MM = 1.5


def self_test(host: Host) -> None:
    panel = LessonsPanel(host)
    try:
        panel.enter()
        for number, kind in enumerate(LESSONS):
            panel.open_lesson(number)
            panel.tasks.wait()
            shown = slicer.mrmlScene.GetNodeByID(views.composite_node("Lesson1").GetBackgroundVolumeID() or "")
            if shown is None or not np.ptp(array_of(shown.GetImageData())):
                raise AssertionError(f"The lesson '{kind.title}' shows no image.")
    finally:
        panel.cleanup()
    room = scanner()
    patient = room.patient
    estimator = room.estimator()
    state = estimator.estimate(Frame(patient.image(room.plane, INHALE), 0.0))
    positions = Targets(estimator.model, Landmarks(), [patient.tumour]).locate([state])[0]
    error = np.linalg.norm(positions[0, 0] - patient.move(patient.tumour.centroid, INHALE))
    if not error < _MOST_ERROR_MM:
        raise AssertionError(f"At inhale the tumour is tracked {error:.1f} mm from the truth.")
