"""Motion Track shares the views, the scene and the screen with the rest of Slicer."""

import numpy as np
import pytest
import qt
import slicer
import slicer.util
import vtk

from motionmodel.scene import sample, session
from motionmodel.scene.annotations import marks
from motionmodel.scene.nodes.images import browser_of, frame_of, go_to_frame
from Testing.scene import studies
from Testing.scene.studies import RAS, inhale_frame, node, patient, truth

LAYOUTS = slicer.vtkMRMLLayoutNode


def tracked(desktop, **choices):
    panel = desktop.select_module("MotionTrack")
    studies.shown(**choices)
    panel.session.restored.notify()
    desktop.settle(0.3)
    desktop.finish(panel)
    return panel


def pixels_of(picture, colour):
    """The rows and columns that are nearly a saturated ``colour``."""
    return np.argwhere(np.abs(picture - 255 * np.array(colour)).max(axis=-1) < 45)


def is_drawn_around(desktop, view, colour, lps, within_px=6):
    found = pixels_of(desktop.picture(view), colour)
    corner = desktop.view(view).mapToGlobal(qt.QPoint(0, 0))
    x, y = np.subtract(desktop.at(view, lps * RAS), (corner.x(), corner.y()))
    near = found[np.hypot(*(found - (y, x)).T) < 70]
    return len(near) > 8 and np.hypot(*((near.min(axis=0) + near.max(axis=0)) / 2 - (y, x))) < within_px


def test_segment_editor_shows_its_own_source_with_the_contours_where_they_were_drawn(desktop):
    slicer.app.layoutManager().setLayout(LAYOUTS.SlicerLayoutSideBySideView)
    settings = tracked(desktop).session.settings
    go_to_frame(settings.image, studies.INHALE_PHASE)
    go_to_frame(settings.cine, inhale_frame())
    desktop.select_module("SegmentEditor")
    assert slicer.app.layoutManager().layout == LAYOUTS.SlicerLayoutSideBySideView
    view = slicer.app.layoutManager().sliceWidget("Yellow")
    assert slicer.modules.SegmentEditorWidget.editor.sourceVolumeNode() is settings.image
    assert view.mrmlSliceCompositeNode().GetBackgroundVolumeID() == settings.image.GetID()
    assert frame_of(settings.image) == studies.EXHALE_PHASE
    view.mrmlSliceNode().JumpSliceByOffsetting(*patient().tumour.centroid * RAS)
    assert is_drawn_around(desktop, "Yellow", marks.TUMOUR_COLOUR, patient().tumour.centroid, 3)

    desktop.select_module("MotionTrack")
    assert is_drawn_around(desktop, "Acquired", marks.TUMOUR_COLOUR, truth(patient().tumour.centroid, inhale_frame()))


def test_what_the_user_had_hidden_stays_hidden_and_the_rest_comes_back(desktop):
    theirs = [marks.add_landmarks(patient().landmarks, name) for name in ("Shown", "Hidden")]
    theirs[1].SetDisplayVisibility(False)
    tracked(desktop)
    assert [each.GetDisplayVisibility() for each in theirs] == [0, 0]
    desktop.select_module("Data")
    assert [each.GetDisplayVisibility() for each in theirs] == [1, 0]


def test_another_patients_image_and_contours_stay_out_of_the_views(desktop, tmp_path):
    other = slicer.util.addVolumeFromArray(np.random.default_rng(0).integers(0, 999, (90, 90, 90), np.int16))
    slicer.util.saveNode(other, str(tmp_path / "other.nrrd"))
    tracked(desktop)
    before = desktop.picture("Acquired")
    slicer.util.loadVolume(str(tmp_path / "other.nrrd"))
    marks.add_segment(theirs := marks.add_segmentation("Theirs"), patient().tumour, colour=(0, 1, 0))
    desktop.settle(0.5)
    assert before.std() > 20
    assert np.mean(desktop.picture("Acquired") != before) < 0.001
    desktop.select_module("Data")
    assert theirs.GetDisplayVisibility()
    slicer.mrmlScene.RemoveNode(theirs)  # Closing the scene with it logs a missing subject hierarchy item.


def test_a_layout_that_the_user_picks_is_their_own_until_they_ask_for_ours(desktop):
    work = tracked(desktop).session
    go_to_frame(work.settings.cine, inhale_frame())
    slicer.app.layoutManager().setLayout(LAYOUTS.SlicerLayoutOneUpYellowSliceView)
    desktop.settle(0.5)
    desktop.view("Yellow").mrmlSliceNode().JumpSliceByOffsetting(*patient().tumour.centroid * RAS)
    assert is_drawn_around(desktop, "Yellow", marks.TUMOUR_COLOUR, patient().tumour.centroid, 3)
    desktop.click("Bring Motion Track's views back")
    assert desktop.picture("Acquired").std() > 20


def test_a_reopened_result_survives_a_new_panel_and_has_its_landmarks_in_both_views(desktop, tmp_path):
    work = tracked(desktop).session
    go_to_frame(work.settings.cine, inhale_frame())
    assert slicer.util.saveScene(str(tmp_path / "work.mrb"))
    desktop.select_module("Data")
    slicer.mrmlScene.Clear(False)
    slicer.util.loadScene(str(tmp_path / "work.mrb"))
    desktop.settle(0.3)
    widget = slicer.util.getModuleWidget("MotionTrack")
    type(widget.opened.panel)(widget.opened.panel.host).cleanup()  # As when the module is first opened.
    desktop.finish(desktop.select_module("MotionTrack"))
    assert session.current().showing_motion
    for view in ("Acquired", "Predicted"):
        assert is_drawn_around(desktop, view, marks.TUMOUR_COLOUR, truth(patient().tumour.centroid, inhale_frame()))
        assert len(pixels_of(desktop.picture(view), marks.LANDMARK_COLOUR)) > 30
    desktop.select_module("Data")
    assert work.settings.segmentation.GetDisplayVisibility()
    assert len(folders()) == 1


@pytest.mark.parametrize("style", ["Dark Slicer", "Light Slicer"])
def test_every_step_and_section_fits_a_laptop(desktop, style):
    desktop.use_style(style)
    panel = tracked(desktop, layout="overview", layers=["volume", "target"], zoomed=True)
    assert desktop.panel_width() < 450
    go_to_frame(panel.session.settings.cine, inhale_frame())
    for key in panel.tabs:
        panel.turn_to(key)
        desktop.finish(panel)
        desktop.screenshot(f"track-{style.split()[0].lower()}-{key.lower()}")
        page = panel.tab_widget.currentWidget()
        assert (page.widget().width <= page.viewport().width, desktop.panel_width() < 450) == (True, True), key
        outer = desktop.window.findChildren("QScrollArea", "ScrollArea")
        assert not any(area.verticalScrollBar().maximum for area in outer if area.isAncestorOf(page)), key
    panel.turn_to("Motion")
    for layout in ("overview", "planes", "compare"):
        panel.session.choose(layout=layout, overlay="uncertainty", layers=studies.LAYERS)
        desktop.settle(0.4)
        desktop.screenshot(f"track-{style.split()[0].lower()}-{layout}")
        for name, caption in panel.session.views.captions.items():
            title = desktop.picture(name)[4:20, 4:60]
            assert (caption.lines[0] == "Acquired") == (name == "Acquired")
            assert (title.max(axis=-1) > 200).mean() > 0.1, f"{name} has no title on the screen"


def folders():
    hierarchy, items = slicer.mrmlScene.GetSubjectHierarchyNode(), vtk.vtkIdList()
    hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items)
    found = [items.GetId(n) for n in range(items.GetNumberOfIds())]
    return [item for item in found if hierarchy.GetItemName(item) == "Motion in Phantom cine"]


def test_the_result_is_a_folder_whose_nodes_show_move_and_export_and_the_toolbar_plays_it(desktop, tmp_path):
    cine = tracked(desktop).session.settings.cine
    toolbar = slicer.modules.sequences.toolBar()
    assert (toolbar.visible, toolbar.activeBrowserNode()) == (True, browser_of(cine))
    desktop.select_module("Data")
    hierarchy, (folder,) = slicer.mrmlScene.GetSubjectHierarchyNode(), folders()
    contour, predicted = node("Tumour (moving)"), node("Predicted volume (synthetic)")
    assert {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(each)) for each in (contour, predicted)} == {folder}

    slicer.app.layoutManager().setLayout(LAYOUTS.SlicerLayoutOneUpYellowSliceView)
    node("Phantom contours").SetDisplayVisibility(False)
    desktop.settle()
    desktop.view("Yellow").mrmlSliceNode().JumpSliceByOffsetting(*patient().tumour.centroid * RAS)
    assert not len(pixels_of(desktop.picture("Yellow"), marks.TUMOUR_COLOUR))
    item = hierarchy.GetItemByDataNode(contour)
    slicer.qSlicerSubjectHierarchyPluginHandler.instance().getOwnerPluginForSubjectHierarchyItem(
        item
    ).setDisplayVisibility(item, 1)
    browser_of(cine).SetSelectedItemNumber(inhale_frame())
    moved = truth(patient().tumour.centroid, inhale_frame())
    assert is_drawn_around(desktop, "Yellow", marks.TUMOUR_COLOUR, moved, 4)
    desktop.screenshot("track-data")
    assert slicer.util.exportNode(contour, str(tmp_path / "tumour.stl"))
    assert slicer.util.exportNode(predicted, str(tmp_path / "predicted.nrrd"), world=True)
    exported = slicer.util.arrayFromModelPoints(slicer.util.loadModel(str(tmp_path / "tumour.stl"))) * RAS
    assert np.linalg.norm(exported.mean(axis=0) - moved) < 2


def test_our_layout_ends_with_the_scene(desktop):
    tracked(desktop)
    slicer.mrmlScene.Clear(False)
    desktop.settle()
    assert slicer.app.layoutManager().layout == LAYOUTS.SlicerLayoutFourUpView


def test_the_save_dialog_lists_nothing_of_the_display(desktop):
    tracked(desktop)
    listed = []

    def read(dialog):
        table = slicer.util.findChild(dialog, "FileWidget")
        listed.extend(table.item(row, 0).text() for row in range(table.rowCount))
        dialog.reject()

    desktop.answer(read)
    slicer.util.openSaveDataDialog()
    assert len(listed) > 3
    assert [name for name in listed if not (name.startswith("Phantom") or name.endswith((".mrml", ".mrb")))] == []


def test_a_click_on_the_plot_goes_to_that_moment(desktop):
    cine = tracked(desktop).session.settings.cine
    plot = desktop.view("MotionPlot")
    line = pixels_of(desktop.picture("MotionPlot")[:, : int(0.8 * plot.width)], (0.1, 0.35, 0.8))
    row, column = np.median(line[line[:, 0] >= line[:, 0].max() - 1], axis=0).astype(int).tolist()
    place = plot.mapToGlobal(qt.QPoint(column, row - 30))
    desktop.click((place.x(), place.y()))
    assert abs(frame_of(cine) - inhale_frame()) <= 1


@pytest.mark.parametrize(("role", "view"), [("image", "MotionCoronal"), ("cine", "Acquired")])
def test_the_brush_paints_a_contour_of_the_image_shown_and_spares_the_others(desktop, role, view):
    panel = desktop.select_module("MotionTrack")
    sample.add_patient(patient())
    settings, centre = panel.session.settings, patient().tumour.centroid
    image = getattr(settings, role)
    panel.session.show_image(image, centre)
    go_to_frame(image, 1)
    desktop.settle(0.3)
    desktop.click("Paint")
    desktop.drag(desktop.at(view, (centre - (0, 0, 20)) * RAS), desktop.at(view, (centre + np.array((0, 0, 20))) * RAS))
    desktop.screenshot(f"track-brush-{role}")
    assert desktop.panel_width() < 450
    desktop.click("Done")
    tumour, painted = marks.read_segments(settings.segmentation)
    roi = marks.read_roi(settings.segmentation, painted)
    assert (painted.name, painted.place.frame, panel.target.value) == ("Structure 2", 1, "Tumour")
    assert (roi.centroid, np.ptp(roi.points()[:, 2]) > 35) == (pytest.approx(centre, abs=4), True)
    assert np.array_equal(marks.read_roi(settings.segmentation, tumour).points(), patient().tumour.points())

    desktop.click("Paint")
    desktop.click("Done")
    assert len(marks.read_segments(settings.segmentation)) == 2

    desktop.click("Edit")
    beside = [desktop.at("MotionCoronal", (centre + np.array((mm, 0, 0))) * RAS) for mm in (8, 35)]
    desktop.drag(*beside)
    desktop.click("Done")
    edited = marks.read_segments(settings.segmentation)[0]
    assert (edited, marks.read_roi(settings.segmentation, edited).points()[:, 0].max() > centre[0] + 30) == (
        tumour,
        True,
    )
    # Slicer's own brush logs this where VTK is built with Viskores.
    assert [entry for entry in desktop.take_log() if "vtkmSlice" not in entry] == []
