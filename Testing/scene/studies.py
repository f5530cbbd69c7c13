"""A small tracked phantom, and ways to read what the scene shows without asking the code that drew it."""

import functools

import numpy as np
import slicer
import slicer.util
from scipy import ndimage

from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.phantom import cycle
from motionmodel.scene import sample, session
from motionmodel.scene.inputs import take_snapshot

PHASES, EXHALE_PHASE, INHALE_PHASE = 4, 2, 0
LAYERS = ["volume", "target", "glyphs", "contours", "landmarks", "trails"]
RAS = np.array([-1.0, -1.0, 1.0])


@functools.cache
def patient():
    return sample.sample_patient(frames=24, phases=PHASES, spacing_mm=4.5)


@functools.cache
def model():
    """From the true motion, which needs no registration."""
    phantom = patient().phantom
    grid = phantom.grid.with_spacing(7.0)
    fields = [phantom.forward_field(breath, grid) for n, breath in enumerate(cycle(PHASES)) if n != EXHALE_PHASE]
    return model_from_fields(patient().phases.images[EXHALE_PHASE], fields, EXHALE_PHASE)


@functools.cache
def result():
    return track(patient().cine, model(), patient().landmarks, [patient().tumour])


def inhale_frame():
    return int(np.argmax([breath.depth for breath in patient().breaths]))


def truth(points, frame):
    return patient().phantom.move(points, patient().breaths[frame])


def shown(tracked=None, who=None, **choices):
    """The session, with the patient loaded and a result in the views: by default every layer, beside the cine."""
    sample.add_patient(who or patient())
    work = session.current()
    work.accept(tracked or result(), take_snapshot(work.settings).inputs)
    work.choose(**{"layers": LAYERS, "layout": "compare", "zoomed": False} | choices)
    work.show_motion()
    return work


def node(name):
    return slicer.mrmlScene.GetFirstNodeByName(name)


def landmarks():
    return slicer.util.arrayFromMarkupsControlPoints(node("Landmarks (moving)"), world=True) * RAS


def contour_centre(name="Tumour"):
    vertices = slicer.util.arrayFromModelPoints(node(f"{name} (moving)")) * RAS
    return (vertices.min(axis=0) + vertices.max(axis=0)) / 2


def arrow_tip(point):
    """Where the arrow that starts at an LPS point ends."""
    return np.array(node("Breathing arrows").GetTransformToParent().TransformPoint(point * RAS)) * RAS


def drawn_values(view, points):
    """The background image of a slice view at LPS points, as Slicer has resliced it."""
    reslice = view.logic.GetBackgroundLayer().GetReslice()
    reslice.Update()
    width, height, _ = reslice.GetOutput().GetDimensions()
    pixels = slicer.util.arrayFromVolume(_holding(reslice.GetOutput())).reshape(height, width)[::-1]
    columns, rows = np.transpose([view.pixel_of(point * RAS) for point in points])
    return ndimage.map_coordinates(pixels, [rows, columns], order=1)


def _holding(image):
    volume = slicer.vtkMRMLScalarVolumeNode()
    volume.SetAndObserveImageData(image)
    return volume


def image_shift_mm(view, frame):
    """How far up or down the drawn image must slide, around the tumour, to best match the acquired ``frame``."""
    acquired = patient().cine.images[frame]
    around = truth(patient().tumour.centroid, frame) + np.mgrid[0:1, -30:31:3, -30:31:3].reshape(3, -1).T
    shifts = np.arange(-30, 31)
    scores = [
        np.corrcoef(drawn_values(view, around + np.array((0, 0, s))), acquired.sample(around))[0, 1] for s in shifts
    ]
    return shifts[np.argmax(scores)]


def assert_everything_is_at(frame, view, tolerance_mm=2.0):
    """Image, contour, arrows and landmarks are all where the phantom truly is."""
    marks, tumour = patient().landmarks.points, patient().tumour
    middle = (tumour.points().min(axis=0) + tumour.points().max(axis=0)) / 2
    assert abs(image_shift_mm(view, frame)) <= tolerance_mm
    assert np.linalg.norm(contour_centre() - truth(middle, frame)) < tolerance_mm
    assert np.linalg.norm(arrow_tip(middle) - truth(middle, frame)) < tolerance_mm
    assert np.linalg.norm(landmarks()[: len(marks)] - truth(marks, frame), axis=1).mean() < tolerance_mm
