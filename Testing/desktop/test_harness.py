"""The harness notices what it is there to notice."""

import logging

import numpy as np
import qt
import slicer


def test_a_click_lands_where_the_view_draws_a_point(desktop):
    voxels = np.zeros((1, 100, 100), np.int16)
    voxels[0, 15:25, 65:75] = 100
    slicer.util.setSliceViewerLayers(slicer.util.addVolumeFromArray(voxels), fit=True)
    landmarks = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    place = desktop.at("Red", (70, 20, 0))
    corner = desktop.view("Red").mapToGlobal(qt.QPoint(0, 0))
    picture = desktop.picture("Red")
    assert picture[place[1] - corner.y(), place[0] - corner.x()].min() > 200
    assert np.median(picture) < 50

    slicer.modules.markups.logic().SetActiveList(landmarks)
    slicer.modules.markups.logic().StartPlaceMode(0)
    desktop.move((place[0] + 3, place[1]))
    desktop.click(place)
    np.testing.assert_allclose(landmarks.GetNthControlPointPosition(0), (70, 20, 0), atol=1)


def test_warnings_of_python_and_vtk_and_exceptions_in_slots_are_caught(desktop):
    logging.warning("from Python")
    slicer.mrmlScene.AddNewNodeByClass("FromVTK")
    qt.QTimer.singleShot(0, lambda: 1 / 0)
    desktop.settle(0.2)
    log = "\n".join(desktop.take_log())
    assert all(words in log for words in ("from Python", "FromVTK", "ZeroDivisionError")), log


def test_dialogs_are_answered_and_an_unexpected_one_is_a_problem(desktop, tmp_path):
    desktop.answer_file(tmp_path)
    assert qt.QFileDialog.getExistingDirectory(desktop.window) == str(tmp_path)
    texts = desktop.answer_box()
    qt.QMessageBox.information(desktop.window, "", "expected")
    qt.QMessageBox.information(desktop.window, "", "surprise")
    assert texts == ["expected"]
    assert ["surprise" in problem for problem in desktop.end()] == [True]


def test_the_style_changes_what_the_screen_shows(desktop):
    panel = desktop.select_module("MotionReconstruct")
    desktop.use_style("Dark Slicer")
    dark = desktop.picture(panel.widget).mean()
    desktop.use_style("Light Slicer")
    assert dark < 128 < desktop.picture(panel.widget).mean()
