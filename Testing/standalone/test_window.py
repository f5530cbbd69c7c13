"""The standalone window, driven by the X server's mouse."""

import numpy as np
import pytest
import qt
import slicer
from PySide6 import QtWidgets
from PySide6.QtCore import QPoint
from PySide6.QtGui import QAction

from motionmodel.errors import InputError
from motionmodel.panels import module as modules
from Testing.standalone.ball import CENTRE, add_rising_ball


@pytest.fixture(autouse=True)
def _example_modules(monkeypatch):
    panel = "Testing.standalone.example_panel:ExamplePanel"
    monkeypatch.setattr(modules, "MODULES", [modules.Module(name, name, "", panel, "", "") for name in ("One", "Two")])


def test_a_point_is_placed_and_dragged_where_the_mouse_is(window, mouse, vtk_warnings):
    add_rising_ball()
    points = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    slicer.modules.markups.logic().SetActiveList(points)
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    interaction.SwitchToSinglePlaceMode()

    mouse.click(mouse.at("Yellow", (20, 12, 30)))
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform
    assert points.GetNumberOfDefinedControlPoints() == 1
    assert points.GetNthControlPointPosition(0) == pytest.approx((20, 12, 30), abs=0.15)

    mouse.drag(mouse.at("Yellow", (20, 12, 30)), mouse.at("Yellow", (20, 25, 8)))
    assert points.GetNthControlPointPosition(0) == pytest.approx((20, 25, 8), abs=0.25)
    assert vtk_warnings() == []


def test_the_wheel_and_the_slider_move_through_slices(window, mouse):
    add_rising_ball()
    red = window.views.frames["Red"]
    mouse.scroll(mouse.at("Red", CENTRE))
    assert red.view.logic.GetSliceOffset() == pytest.approx(21)
    assert red.slider.value() == 21

    red.slider.setValue(5)
    assert red.view.logic.GetSliceOffset() == pytest.approx(5)


def test_dragging_turns_the_3d_view(window, mouse):
    canvas = window.views.frames["1"].canvas
    before = canvas.grab().toImage()
    centre = canvas.mapToGlobal(canvas.rect().center())
    mouse.drag(centre, centre + QPoint(80, 0))
    assert abs(canvas.view.renderer.GetActiveCamera().GetDirectionOfProjection()[0]) > 0.3
    assert canvas.grab().toImage() != before


def test_the_play_button_plays_and_the_view_follows(window, mouse, wait_until):
    browser = add_rising_ball()
    browser.SetPlaybackLooped(False)
    panel = window.select_module("One")
    panel.player.follow(browser.GetProxyNode(browser.GetMasterSequenceNode()))
    above = mouse.at("Yellow", (20, 20, 31))

    def brightness():
        return window.grab().toImage().pixelColor(window.mapFromGlobal(above)).value()

    assert brightness() < 20
    browser.SetPlaybackItemSkippingEnabled(False)
    mouse.click(panel.player.button)
    wait_until(lambda: brightness() > 200, timeout_s=10)
    panel.player.refresh()
    assert panel.player.slider.value == browser.GetSelectedItemNumber() > 0


@pytest.mark.parametrize(
    ("layout", "shown"),
    [
        ("Slices and 3D", {"Red", "Yellow", "Green", "1"}),
        ("Slices, 3D and plot", {"Red", "Yellow", "Green", "1", "PlotView1"}),
        ("Slices and plot", {"Red", "Yellow", "Green", "PlotView1"}),
        ("Side by side", {"Red", "Yellow"}),
        ("One slice", {"Red"}),
        ("Plot", {"PlotView1"}),
    ],
)
def test_each_layout_shows_its_views(window, layout, shown):
    next(action for action in window.findChildren(QAction) if action.text() == layout).trigger()
    window.views.refresh()
    assert {name for name, frame in window.views.frames.items() if frame.isVisible()} == shown


def test_the_host_shows_a_chart_and_captures_it_with_the_other_views(window):
    chart = slicer.util.plot(np.array([[0.0, 0.0], [1.0, 1.0]]), xColumnIndex=0, show=False)
    chart.GetNthPlotSeriesNode(0).SetColor(1, 0, 0)
    slicer.modules.plots.logic().ShowChartInLayout(chart)
    picture = window.host.capture()
    assert picture.shape == (window.views.height(), window.views.width(), 3)
    assert (picture == (255, 0, 0)).all(axis=2).sum() > 50


def test_panels_are_entered_left_and_cleaned_up_as_on_the_desktop(window, tmp_path):
    one = window.select_module("One")
    window.host.select_module("Two")
    window.open_files([tmp_path / "cine.nrrd"])
    assert one.calls == ["enter", "exit", "enter", [tmp_path / "cine.nrrd"]]
    assert window.selector.currentText() == "One"


def test_unsaved_work_is_not_lost_without_asking_and_can_be_saved_there(window, tmp_path, monkeypatch):
    buttons = QtWidgets.QMessageBox.StandardButton
    answers = [buttons.Cancel, buttons.Save]
    monkeypatch.setattr(QtWidgets.QMessageBox, "question", lambda *_: answers.pop(0))
    monkeypatch.setattr(QtWidgets.QFileDialog, "exec", lambda dialog: dialog.selectFile(str(tmp_path / "a.mrb")) or 1)
    add_rising_ball()
    assert not window.close()
    assert (window.close(), answers, (tmp_path / "a.mrb").is_file()) == (True, [], True)
    assert window.close()


def test_an_error_is_shown_as_plain_text(window):
    def read_and_close():
        box = qt.QApplication.activeModalWidget()
        seen.append((box.text, box.textFormat))
        box.accept()

    seen = []
    del window.host.show_error
    qt.QTimer.singleShot(0, read_and_close)
    with window.host.showing_errors():
        raise InputError("<b>cine</b>.nrrd is empty")
    assert seen == [("<b>cine</b>.nrrd is empty", qt.Qt.PlainText)]


def test_the_app_command_explains_a_missing_file_or_display(cli, monkeypatch, tmp_path):
    assert "does not exist" in cli("app", tmp_path / "gone.nrrd", status=2)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert "needs a display" in cli("app", status=2)
