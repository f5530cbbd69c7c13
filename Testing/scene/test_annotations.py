from dataclasses import replace

import numpy as np
import pytest
import slicer.util

from motionmodel.imaging import Grid, Landmarks, Roi, Volume
from motionmodel.phantom import INHALE
from motionmodel.scene.annotations import marks
from motionmodel.scene.nodes.image_refs import place_shown_by
from motionmodel.scene.nodes.images import add_volume, go_to_frame, read_volume
from motionmodel.scene.nodes.lifetime import add_node
from Testing.scene import studies, wrong_model
from Testing.scene.studies import RAS, inhale_frame, patient, truth


def ball(name, centre):
    grid = Grid.centred((15, 15, 15), 2.0, centre)
    return Roi(name, Volume((np.linalg.norm(grid.points() - centre, axis=-1) < 11).astype(np.uint8), grid))


def test_a_contour_drawn_at_inhale_is_carried_to_every_frame(application):
    work, centre = studies.shown(), patient().tumour.centroid
    work.show_image(work.settings.image)
    go_to_frame(work.settings.image, studies.INHALE_PHASE)
    work.annotator.add_roi(ball("GTV", patient().phantom.move(centre, INHALE)))
    work.show_motion()
    for frame in (0, inhale_frame()):
        go_to_frame(work.settings.cine, frame)
        assert np.linalg.norm(studies.contour_centre("GTV") - truth(centre, frame)) < 2


def test_a_landmark_added_on_a_frame_after_tracking_has_its_trajectory_at_once(application):
    work, point = studies.shown(), patient().tumour.centroid + np.array((0, 20, -15))
    go_to_frame(work.settings.cine, inhale_frame())
    work.annotator.start("landmark")
    work.settings.landmarks.AddControlPointWorld((truth(point, inhale_frame()) * RAS).tolist())
    work.annotator.stop()
    go_to_frame(work.settings.cine, 0)
    assert np.linalg.norm(studies.landmarks()[3] - truth(point, 0)) < 1.5

    work.settings.landmarks.SetNthControlPointLabel(3, "Tumour")
    assert work.study.paths.labels[3:] == ("Tumour (2)", "Tumour")
    work.settings.landmarks.RemoveNthControlPoint(0)
    assert len(studies.landmarks()) == 3


def test_annotations_that_cannot_be_placed_are_left_out_by_name(application):
    work = studies.shown(replace(studies.result(), model=replace(studies.model(), reference_chosen=False)))
    points = np.array([patient().tumour.centroid, patient().tumour.centroid, (900, 0, 0)])
    node = marks.add_landmarks(Landmarks(("unsaid", "elsewhere", "far"), points))
    other = add_volume(patient().phases.images[0], "last year's MRI")
    for index, image in ((1, other), (2, work.settings.image)):
        marks.set_mark_place(node, node.GetNthControlPointID(index), place_shown_by(image))
    work.choose(landmarks=node)
    assert work.study.paths.labels == ("Tumour",)
    for message, words in zip(work.study.left_out, ("which phase", "last year's MRI", "outside"), strict=True):
        assert words in message

    work.show_image(work.settings.image)
    work.annotator.declare_drawn_here([node.GetNthControlPointID(0)], [])
    assert work.study.paths.labels == ("unsaid", "Tumour")


def test_a_segment_painted_in_the_editor_belongs_to_the_phase_that_was_shown(application):
    work = studies.shown()
    work.show_image(work.settings.image)
    go_to_frame(work.settings.image, studies.INHALE_PHASE)
    contours = work.settings.segmentation
    own = contours.GetSegmentation().AddEmptySegment("painted")
    mask = np.zeros(read_volume(work.settings.image).grid.shape, np.uint8)
    mask[30:34, 30:34, 30:34] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask, contours, own, work.settings.image)
    painted = marks.read_segments(contours)[-1]
    assert painted.place == place_shown_by(work.settings.image)
    assert np.allclose(marks.read_roi(contours, painted).centroid, patient().phases.grids[0].to_world([31.5] * 3))


@pytest.mark.parametrize("depth_mm", [0.0, 30.0])
def test_a_box_on_a_frame_takes_the_pixels_inside_its_outline(scene, depth_mm):
    plane, box = patient().cine.grids[0], add_node("MarkupsROI")
    box.SetCenter((plane.centre * RAS).tolist())
    box.SetSize(depth_mm, 20, 40)
    roi = marks.roi_from_box(box, plane, "box")
    assert np.allclose(roi.centroid, plane.centre, atol=1)
    assert np.allclose(np.ptp(roi.points(), axis=0), (0, 20, 40), atol=2.01)


def test_three_corrections_help_other_landmarks_in_other_frames_and_can_be_undone(application):
    work, points = wrong_model.session_with_wrong_model()
    corrections = wrong_model.three_corrections(points)
    original, before = work.study.paths.positions, wrong_model.error_elsewhere_mm(work, points, corrections)
    for landmark, frame, position in corrections:
        wrong_model.apply(work, landmark, frame, position)
        assert np.linalg.norm(studies.landmarks()[landmark] - position) < 1
    assert wrong_model.error_elsewhere_mm(work, points, corrections) < 0.7 * before
    work.choose(corrections=[])
    assert np.array_equal(work.study.paths.positions, original)
