"""Files that are dropped on Slicer's window."""

import shutil
from pathlib import Path

import numpy as np
import qt
import slicer

from motionmodel.io.images import write_series
from motionmodel.io.results import write_result
from motionmodel.methods.cine import track
from motionmodel.networks.catalogue import weights_file
from motionmodel.phantom import Phantom, breathing
from motionmodel.scene.logic import library
from Testing.desktop.looking import shows_an_image

STORED = Path(__file__).parents[1] / "trust" / "version1"
OURS = "Open in MotionModel"


def drop(desktop, *paths):
    """Take the first of the readers that Slicer offers, and give its name."""
    mime, offered = qt.QMimeData(), []
    mime.setUrls([qt.QUrl.fromLocalFile(str(path)) for path in paths])

    def take_first(dialog):
        offered.append(dialog.textValue() if dialog.inherits("QInputDialog") else dialog.windowTitle)
        dialog.accept() if offered == [OURS] else dialog.reject()

    desktop.answer(take_first)
    how = qt.Qt.CopyAction, mime, qt.Qt.LeftButton, qt.Qt.NoModifier
    slicer.app.sendEvent(desktop.window, qt.QDragEnterEvent(qt.QPoint(700, 400), *how))
    slicer.app.sendEvent(desktop.window, qt.QDropEvent(qt.QPointF(700, 400), *how))
    desktop.wait_until(lambda: offered, 10)
    return offered[0]


def test_a_model_with_no_suffix_becomes_motion_tracks_3d_image(desktop):
    assert drop(desktop, STORED / "model") == OURS
    assert slicer.util.selectedModule() == "MotionTrack"
    desktop.finish(panel := desktop.select_module("MotionTrack"))
    assert panel.session.settings.image.GetName() == "model"


def test_weights_join_the_library(desktop, tmp_path):
    assert drop(desktop, shutil.copy(weights_file("cvae"), tmp_path)) == OURS
    assert slicer.util.selectedModule() == "MotionTrain"
    desktop.finish(desktop.select_module("MotionTrain"))
    assert library.chosen("cvae", "cvae imported 1") is not None


def test_a_result_opens_with_its_cine(desktop, tmp_path):
    patient, times = Phantom(0, spacing_mm=8.0), 0.4 * np.arange(6)
    cine = patient.cine(times, breathing(times), patient.plane("sagittal", 4.0))
    write_series(tmp_path / "cine.seq.nrrd", cine)
    write_result(tmp_path / "result", track(cine))
    assert drop(desktop, tmp_path / "result" / "states.safetensors", tmp_path / "cine.seq.nrrd") == OURS
    desktop.finish(panel := desktop.select_module("MotionTrack"))
    assert len(panel.session.study.result) == 6
    assert shows_an_image(desktop.picture("Acquired"))


def test_a_trace_goes_to_motion_track(desktop, tmp_path):
    times = np.arange(0, 20, 0.1)
    np.savetxt(tmp_path / "belt.csv", np.c_[times, np.sin(times)], delimiter=",", header="time_s,belt", comments="")
    assert drop(desktop, tmp_path / "belt.csv") == OURS
    desktop.finish(panel := desktop.select_module("MotionTrack"))
    assert panel.session.settings.trace is not None


def test_other_files_are_left_to_slicer(desktop, tmp_path):
    (tmp_path / "doses.csv").write_text("organ,dose\nliver,20\nlung,5\n")
    assert drop(desktop, tmp_path / "doses.csv") != OURS
