"""The phantom patient that Sample Data and the demo offer. It is computed, so nothing is downloaded."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from motionmodel.imaging import Landmarks, Roi, Series
from motionmodel.phantom import Breath, Phantom, breathing
from motionmodel.progress import Progress, part_of, silent
from motionmodel.scene import session
from motionmodel.scene.annotations import marks
from motionmodel.scene.display import views
from motionmodel.scene.logic.tasks import InThread, Span, Task, steps
from motionmodel.scene.nodes.image_refs import place_shown_by
from motionmodel.scene.nodes.images import add_series, fill_sequence, go_to_frame
from motionmodel.scene.settings import NO_PATIENT
from motionmodel.workflows.messages import StageProgress

_FRAME_INTERVAL_S = 0.2


@dataclass(frozen=True)
class SamplePatient:
    """A sagittal cine through a liver tumour, and a 4D image whose phase ``exhale`` the annotations lie on."""

    phantom: Phantom
    breaths: list[Breath]
    cine: Series
    phases: Series
    landmarks: Landmarks
    tumour: Roi

    @property
    def exhale(self) -> int:
        return len(self.phases) // 2


def sample_patient(
    frames: int = 120, phases: int = 6, spacing_mm: float = 3.0, progress: Progress = silent
) -> SamplePatient:
    """Needs no scene. ``phases`` must be even, so that one of them is end-exhale."""
    progress("Making the phantom", 0.0)
    phantom = Phantom(0, "mri", spacing_mm=spacing_mm)
    times = _FRAME_INTERVAL_S * np.arange(frames)
    breaths = breathing(times, period_s=4.0, deep_breaths_s=[15.0])
    plane = phantom.plane("sagittal")
    cine = phantom.cine(times, breaths, plane, progress=part_of(progress, "Making the phantom", 0, 2))
    volumes = phantom.phases(phases, progress=part_of(progress, "Making the phantom", 1, 2))
    return SamplePatient(phantom, breaths, cine, volumes, _vessels(phantom), Roi("Tumour", phantom.tumour.mask))


def _vessels(phantom: Phantom) -> Landmarks:
    """The liver and the lung landmark nearest the cine's plane, and the liver landmark farthest from it."""
    labels, points = phantom.landmarks.labels, phantom.landmarks.points
    nearest = np.abs(points[:, 0] - phantom.tumour.centroid[0]).argsort()
    liver, lung = ([n for n in nearest if labels[n].startswith(organ)] for organ in ("liver", "lung"))
    return Landmarks(("Liver vessel", "Lung vessel", "Left lobe"), points[[liver[0], lung[0], liver[-1]]])


def add_patient(patient: SamplePatient, frames: Any = None) -> list[Any]:
    """Put a patient in the scene as MotionTrack's inputs. Returns the cine, 4D image, landmarks and contours.

    ``frames`` is a sequence node that already holds the cine.
    """
    nodes = _add_inputs(patient, frames)
    _show(patient, nodes[1])
    return nodes


def _add_inputs(patient: SamplePatient, frames: Any) -> list[Any]:
    cine, image = add_series(patient.cine, "Phantom cine", frames), add_series(patient.phases, "Phantom 4D MRI")
    go_to_frame(image, patient.exhale)
    place = place_shown_by(image)
    landmarks = marks.add_landmarks(patient.landmarks, "Phantom landmarks", place)
    contours = marks.add_segmentation("Phantom contours")
    marks.add_segment(contours, patient.tumour, place)
    work = session.current()
    work.choose(**NO_PATIENT | {"cine": cine, "image": image, "landmarks": landmarks, "segmentation": contours})
    return [cine, image, landmarks, contours]


def _show(patient: SamplePatient, image: Any) -> None:
    views.offer_to_user(image)
    session.current().show_image(image, patient.tumour.centroid)


def loading() -> Task:
    """``load_phantom_patient``, with the application alive."""
    yield Span(0.0, 0.9)
    patient = yield InThread("Making the phantom", lambda progress: sample_patient(progress=progress))
    yield Span(0.9, 1.0)
    yield from steps("Loading", fill_sequence(frames := slicer.vtkMRMLSequenceNode(), patient.cine))
    image = _add_inputs(patient, frames)[1]
    yield StageProgress("Preparing the views", 0.0)
    _show(patient, image)


def load_phantom_patient() -> list[Any]:
    """Make the phantom patient and load it, ready for Track. Takes a few seconds."""
    return add_patient(sample_patient())
