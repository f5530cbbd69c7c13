"""The module's self-test: its real job on a small phantom, checked against the phantom's true motion."""

import numpy as np

from motionmodel.panels.host import Host
from motionmodel.panels.track.panel import TrackPanel
from motionmodel.scene import sample
from motionmodel.scene.nodes.coordinates import flip
from motionmodel.scene.nodes.images import go_to_frame

_MOST_ERROR_MM = 2.5


def self_test(host: Host) -> None:
    """Fit and track in the worker, play to the deepest breath, and raise unless the landmarks are there."""
    panel = TrackPanel(host)
    try:
        patient = sample.sample_patient(frames=20, phases=2, spacing_mm=5.0)
        cine, *_ = sample.add_patient(patient)
        panel.track()
        panel.tasks.wait()
        if panel.session.playback is None:
            raise AssertionError("Tracking gave no result.")
        panel.session.choose(layers=["volume", "landmarks"])
        deepest = int(np.argmax([breath.depth for breath in patient.breaths]))
        go_to_frame(cine, deepest)
        node = panel.session.playback.display.landmarks.node
        shown = flip([tuple(node.GetNthControlPointPositionWorld(n)) for n in range(len(patient.landmarks))])
        truth = patient.phantom.move(patient.landmarks.points, patient.breaths[deepest])
        error = np.linalg.norm(shown - truth, axis=1).mean()
        if not error < _MOST_ERROR_MM:
            raise AssertionError(f"At inhale the landmarks are {error:.1f} mm from the truth.")
    finally:
        panel.cleanup()
