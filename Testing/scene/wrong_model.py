"""Three corrections of a model that is wrong on purpose, shared by a test and a benchmark."""

from dataclasses import replace

import numpy as np

from motionmodel.imaging import ForwardField, Landmarks
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.phantom import INHALE
from motionmodel.scene.nodes.images import go_to_frame
from Testing.scene import studies


def session_with_wrong_model():
    """The model is right in the cine's plane, and has only 40% of the true motion from 40 mm beside it."""
    patient = studies.patient()
    phantom, grid = patient.phantom, patient.phantom.grid.with_spacing(7.0)
    vectors = phantom.forward_field(INHALE, grid).vectors
    beside = np.abs(grid.points()[..., :1] - phantom.tumour.centroid[0])
    vectors *= 1 - 0.6 * np.clip((beside - 10) / 30, 0, 1)
    model = model_from_fields(patient.phases.images[studies.EXHALE_PHASE], [ForwardField(vectors, grid)])
    phases = np.insert(np.zeros((studies.PHASES - 1, model.basis.size), np.float32), studies.EXHALE_PHASE, 0, axis=0)
    model = replace(model, phases=phases, reference_phase=studies.EXHALE_PHASE)
    liver = [n for n, label in enumerate(phantom.landmarks.labels) if label.startswith("liver")]
    marks = Landmarks(tuple(phantom.landmarks.labels[n] for n in liver), phantom.landmarks.points[liver])
    return studies.shown(track(patient.cine, model), replace(patient, landmarks=marks)), marks.points


def three_corrections(points):
    """(landmark, frame, true position): the two outermost landmarks and one between, around inhale."""
    chosen = points[:, 0].argsort()[[0, 3 * len(points) // 4, -1]].tolist()
    frames = [studies.inhale_frame() + step for step in (0, -2, 2)]
    return [(n, frame, studies.truth(points[n], frame)) for n, frame in zip(chosen, frames, strict=True)]


def apply(work, landmark, frame, position):
    go_to_frame(work.settings.cine, frame)
    work.correct(landmark, position)


def error_elsewhere_mm(work, points, corrections):
    """The mean error of the landmarks that were not corrected, in the frames that were not."""
    positions = work.study.paths.positions[:, : len(points)]
    errors = np.linalg.norm(positions - [studies.truth(points, frame) for frame in range(len(positions))], axis=-1)
    landmarks, frames, _ = zip(*corrections, strict=True)
    return np.delete(np.delete(errors, frames, axis=0), landmarks, axis=1).mean()
