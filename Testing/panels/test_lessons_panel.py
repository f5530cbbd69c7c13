import numpy as np
import pytest

from motionmodel.imaging import Landmarks
from motionmodel.lessons import LESSONS
from motionmodel.lessons.patient import liver_patient
from motionmodel.panels.lessons.self_test import self_test
from motionmodel.scene.annotations import marks
from motionmodel.scene.display import views
from motionmodel.scene.display.figure_views import AWAY_MM
from motionmodel.scene.nodes.images import add_volume
from Testing.scene.studies import RAS

LATENCY = 2


def shown_nodes(scene):
    kinds = ("vtkMRMLVolumeNode", "vtkMRMLTableNode", "vtkMRMLPlotChartNode", "vtkMRMLMarkupsNode", "vtkMRMLModelNode")
    nodes = [node for kind in kinds for node in scene.GetNodesByClass(kind)]
    return sorted(node.GetName() for node in nodes if not node.GetName().endswith("Volume Slice"))


def coloured(picture, colour):
    """Where a colour is drawn, as columns and rows."""
    return np.argwhere(np.abs(picture - 255 * np.array(colour)).max(axis=-1) < 12)[:, ::-1]


@pytest.fixture
def small(window):
    window.resize(1000, 900)
    return window


def test_the_self_test_passes_and_leaves_nothing_behind(small, scene, vtk_warnings):
    before = shown_nodes(scene)
    self_test(small.host)
    assert (shown_nodes(scene), vtk_warnings()) == (before, [])


def test_a_student_plays_a_lesson_and_answers_its_question(small, mouse, wait_until):
    panel = small.select_module("MotionLessons")
    for _ in range(LATENCY):
        panel.next_button.click()
    panel.tasks.wait()
    page, view = panel.page, small.application.views["Lesson1"]
    small.settle()
    showing = LESSONS[LATENCY]().show(**page.values)
    for outline in showing.pictures[0].drawings:
        inside = outline.distance.grid.points()[outline.distance.data < 0] + np.ravel(outline.shifts) + AWAY_MM
        pixels = coloured(view.picture(), outline.colour)
        middle = view.pixel_of((inside.min(axis=0) + inside.max(axis=0)) / 2 * RAS)
        assert (pixels.min(axis=0) + pixels.max(axis=0)) / 2 == pytest.approx(middle, abs=4)

    assert "mm" not in page.readings.text
    page.options[0].click()
    wait_until(lambda: "mm RMS" in page.readings.text)
    readings = page.readings.text
    page.editors["latency_ms"].value = 0
    wait_until(lambda: page.readings.text != readings)
    mouse.click(page.reset_button)
    wait_until(lambda: page.readings.text == readings)
    mouse.click(page.play_button)
    wait_until(lambda: page.values["time_s"] > LESSONS[LATENCY].starts()["time_s"])
    page.play_button.click()
    for option, verdict in ((0, "No. About three quarters"), (1, "Right. About three quarters")):
        page.options[option].click()
        page.answer_button.click()
        panel.tasks.wait()
        assert page.answer.text.startswith(verdict)


def test_a_users_nodes_views_and_saved_scene_are_left_alone(small, scene, wait_until, tmp_path, vtk_warnings):
    patient = liver_patient()
    volume = add_volume(patient.image(patient.plane("axial")), "Drawing")
    points = marks.add_landmarks(Landmarks(("Mine",), patient.tumour.centroid[None]))
    views.show_volumes("Red", volume)
    small.settle()
    own = [volume, volume.GetDisplayNode(), points, points.GetDisplayNode(), views.composite_node("Red")]
    stamps, before = [node.GetMTime() for node in own], shown_nodes(scene)
    layout = views.layout_node().GetViewArrangement()

    panel = small.select_module("MotionLessons")
    small.settle()
    assert views.layout_node().GetViewArrangement() == layout
    panel.start_button.click()
    wait_until(lambda: panel.logic.views.is_shown)
    small.settle()
    assert not len(coloured(small.application.views["Lesson1"].picture(), marks.LANDMARK_COLOUR))
    assert not len(coloured(small.application.views["1"].picture(), (1.0, 0.55, 0.0)))
    panel.exit()
    assert [node.GetMTime() for node in own] == stamps
    assert (shown_nodes(scene), views.layout_node().GetViewArrangement()) == (before, layout)

    panel.enter()
    panel.tasks.wait()
    small.application.save_scene(tmp_path / "scene.mrb")
    assert views.layout_node().GetViewArrangement() != layout
    small.application.close_scene()
    wait_until(lambda: panel.logic.views.is_shown)
    panel.exit()
    small.application.open_scene(tmp_path / "scene.mrb")
    assert (shown_nodes(scene), views.layout_node().GetViewArrangement()) == (before, layout)
    assert vtk_warnings() == []
