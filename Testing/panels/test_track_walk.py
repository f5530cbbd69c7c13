"""A first patient, from files to a reopened scene, with the X server's own mouse."""

import csv
import time

import av
import numpy as np
import pytest
import qt
from PySide6.QtWidgets import QComboBox, QDoubleSpinBox, QLineEdit, QToolButton

from motionmodel.forecasting.horizons import with_horizons
from motionmodel.io.images import write_series, write_volume
from motionmodel.io.models import read_model
from motionmodel.panels import dialogs
from motionmodel.scene import export_sequences, sample
from motionmodel.scene.annotations import marks
from motionmodel.scene.display import layouts, views
from motionmodel.scene.nodes.images import frame_of, go_to_frame, is_playing
from motionmodel.standalone.pythonqt.proxies import native_of
from Testing.scene import studies
from Testing.scene.studies import RAS, inhale_frame, patient, truth


@pytest.fixture
def panel(window):
    window.resize(1150, 800)
    return window.select_module("MotionTrack")


def unfold(mouse, panel, step, key):
    mouse.click(native_of(panel.tabs[step].headers[key]).findChild(QToolButton))
    time.sleep(0.1)  # The section then scrolls into sight.
    return panel.tabs[key]


def test_load_annotate_track_review_correct_save_reopen_play(window, panel, mouse, wait_until, tmp_path, monkeypatch):
    session, frame, tumour = panel.session, inhale_frame(), patient().tumour.centroid
    vessel = tumour + np.array((0, 25, -20))
    write_series(tmp_path / "cine.seq.nrrd", patient().cine, compress=False)
    write_volume(tmp_path / "exhale.nrrd", patient().phases.images[studies.EXHALE_PHASE], compress=False)
    write_volume(tmp_path / "inhale.nrrd", patient().phases.images[studies.INHALE_PHASE], compress=False)

    def finish():
        window.settle()
        wait_until(lambda: not panel.tasks.running, 600)
        window.settle()
        session.refit()
        assert window.host.errors == []

    def on_screen(point):
        return mouse.at(layouts.ACQUIRED, point * RAS)

    start = panel.tabs["Patient"]
    monkeypatch.setattr(dialogs, "ask_files", lambda *_: sorted(tmp_path.iterdir()))
    mouse.click(start.files_button)
    finish()
    assert start.summary.text.startswith("Cine: 24 frames, 4.6 s, sagittal")

    listed = start.structures
    native_of(listed.canvas.widget).activated.emit(2)
    go_to_frame(session.settings.cine, frame)
    finish()
    mouse.click(listed.tools["seed"])
    mouse.click(on_screen(truth(tumour, frame)))
    mouse.click(listed.tools["landmark"])
    mouse.click(on_screen(truth(vessel, frame) + np.array((0, 12, 0))))
    mouse.drag(on_screen(truth(vessel, frame) + np.array((0, 12, 0))), on_screen(truth(vessel, frame)))
    listed.table.widget.item(1, 0).setText("Portal vein")
    window.settle()
    assert listed.table.rows == [("Tumour", "target", f"frame {frame}"), ("Portal vein", "landmark", f"frame {frame}")]

    mouse.click(panel.main_button)
    finish()
    motion = panel.tabs["Motion"]
    assert motion.card.trust.text.startswith("Measured in 24 of 24 frames")
    assert (is_playing(session.settings.cine), panel.main_button.visible) == (True, False)
    mouse.click(panel.player.button)
    assert not studies.node("Breathing arrows").GetDisplayVisibility()
    for layer in ("glyphs", "structures"):
        mouse.click(motion.layers[layer])
    mouse.click(motion.zoom_button)
    native_of(motion.arrangement.widget).activated.emit(2)
    details = unfold(mouse, panel, "Motion", "Details")
    assert "two volumes" in details.statement.text
    assert [row[0] for row in details.table.rows] == ["Portal vein", "Tumour"]

    def assert_all_at(frame):
        go_to_frame(session.settings.cine, frame)
        window.settle()
        assert abs(studies.image_shift_mm(window.application.views[layouts.PREDICTED], frame)) <= 2
        assert np.linalg.norm(studies.contour_centre() - truth(tumour, frame)) < 3
        assert np.linalg.norm(studies.arrow_tip(tumour) - truth(tumour, frame)) < 3
        assert np.linalg.norm(studies.landmarks()[0] - truth(vessel, frame)) < 2.5

    assert_all_at(0)
    assert_all_at(frame)

    correct = unfold(mouse, panel, "Motion", "Correct")
    monkeypatch.setattr(window.host, "confirm", lambda _question: True)
    go_to_frame(session.settings.cine, 0)
    for _ in range(2):
        before = studies.landmarks()[0]
        mouse.drag(on_screen(before), on_screen(before + np.array((0, 8, 0))))
        assert np.linalg.norm(studies.landmarks()[0] - before - (0, 8, 0)) < 2.5
    assert len(correct.table.rows) == 2
    mouse.click(correct.undo_button)
    assert np.allclose(studies.landmarks()[0], before)
    positions = session.study.paths.positions

    finish()
    save = unfold(mouse, panel, "Motion", "Save")
    monkeypatch.setattr(dialogs, "ask_new_file", lambda *_: tmp_path / "work.mrb")
    mouse.click(save.scene_button)
    finish()
    window.application.close_scene()
    window.settle()
    assert start.widget.visible
    window.open_files([tmp_path / "work.mrb"])
    finish()
    assert motion.widget.visible
    assert np.allclose(session.study.paths.positions, positions, atol=0.05)

    play = panel.player.button
    mouse.click(play)
    wait_until(lambda: frame_of(session.settings.cine) > 1)
    mouse.click(play)
    shown = frame_of(session.settings.cine)
    assert np.allclose(studies.landmarks(), positions[shown, :1], atol=0.05)


@pytest.mark.parametrize(("role", "view"), [("cine", layouts.ACQUIRED), ("image", layouts.SAGITTAL)])
def test_a_box_drawn_with_the_mouse_becomes_a_contour(window, panel, mouse, role, view):
    sample.add_patient(patient())
    window.settle()
    work, centre = panel.session, patient().tumour.centroid
    annotate = panel.tabs["Patient"].structures
    work.show_image(getattr(work.settings, role))
    views.move_slice(view, centre)
    window.settle()
    work.refit()
    mouse.click(annotate.tools["box"])
    for corner in ((0, -20, -15), (0, 20, 15)):
        mouse.click(mouse.at(view, (centre + corner) * RAS))
    assert annotate.tools["box"].text == "Use the box"
    mouse.click(annotate.tools["box"])
    contours = work.settings.segmentation
    roi = marks.read_roi(contours, marks.read_segments(contours)[-1])
    assert (roi.name, panel.target.value) == ("Structure 2", "Tumour")
    assert np.allclose(roi.centroid, centre, atol=3)
    extent = np.ptp(roi.points(), axis=0)
    assert np.allclose(extent[1:], (40, 30), atol=9)
    assert extent[0] == 0 if role == "cine" else extent[0] > 20


def test_the_motion_controls_and_the_exports(window, panel, tmp_path, monkeypatch):
    work = studies.shown()
    panel.turn_to("Details")
    motion, review, save = panel.tabs["Motion"], panel.tabs["Details"], panel.tabs["Save"]
    go_to_frame(work.settings.cine, 20)
    motion.horizon.value = 400
    window.settle()
    assert work.views.captions[layouts.PREDICTED].lines[:2] == [
        "Forecast, 400 ms ahead (synthetic)",
        "Sagittal · 4.0 s",
    ]
    assert work.views.captions[layouts.ACQUIRED].lines[::2] == [
        "Acquired",
        f"Tumour: in 400 ms, ±{work.study.paths.radii95_mm[20, -1]:.1f} mm",
    ]
    expected = with_horizons(work.study.result, [400]).trajectories(400).positions
    assert np.allclose(studies.landmarks(), expected[20, :3], atol=0.01)
    heights = [truth(patient().tumour.centroid, frame)[2] for frame in range(24)]
    assert float(review.table.rows[-1][3]) == pytest.approx(np.ptp(heights), abs=1)
    assert review.table.selected == 3
    native_of(panel.target.widget).activated.emit(2)
    window.settle()
    assert review.table.selected == 1
    work.choose(target="Tumour")
    motion.uncertain_button.click()
    assert frame_of(work.settings.cine) == work.study.paths.radii95_mm[:, -1].argmax()

    work.settings.landmarks.SetNthControlPointLabel(0, "=1+1")
    work.correct(0, studies.landmarks()[0] + 1)
    panel.tasks.wait()
    panel.turn_to("Save")
    panel.tasks.wait()
    save.start_s.value, save.stop_s.value = 1.0, 1.4
    monkeypatch.setattr(export_sequences, "MOST_FRAMES", 3)
    monkeypatch.setattr(dialogs, "ask_new_file", lambda *asked: tmp_path / f"export.{asked[-1]}")
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: tmp_path / "tables")
    for button in (save.tables_button, save.video_button, save.model_button, save.plain_button):
        button.click()
        panel.tasks.wait()
    assert window.host.errors == []
    with (tmp_path / "tables/landmarks.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["frame"], row["horizon_ms"]) == ("20", "400")]
    assert [row["label"] for row in rows] == ["'=1+1", "Lung vessel", "Left lobe", "Tumour"]
    assert np.allclose([[float(row[a]) for a in "lps"] for row in rows], work.study.paths.positions[20], atol=0.01)
    assert "Hysteresis (mm)" in (tmp_path / "tables/breathing.csv").read_text(encoding="utf-8")
    assert "'=1+1," in (tmp_path / "tables/corrections.csv").read_text(encoding="utf-8")
    with av.open(str(tmp_path / "export.mp4")) as film:
        assert [frame.time for frame in film.decode(video=0)] == pytest.approx([0, 0.2, 0.4])
    assert read_model(tmp_path / "export.safetensors").basis.rank > studies.model().basis.rank
    assert (tmp_path / "export.mrb").is_file()


def test_the_dialogs_return_what_the_user_gave(window, tmp_path):
    def answer(fill):
        qt.QTimer.singleShot(0, lambda: fill(qt.QApplication.activeModalWidget()))

    def choose(dialog):
        native_of(dialog).findChild(QDoubleSpinBox).setValue(0.55)
        native_of(dialog).findChild(QComboBox).setCurrentIndex(1)
        dialog.accept()

    parent, fields = window.host.main_window(), {"Pixel size": "mm", "Plane": ["axial", "coronal"]}
    answer(choose)
    assert dialogs.ask_values(parent, "?", fields) == {"Pixel size": 0.55, "Plane": "coronal"}
    answer(lambda dialog: dialog.reject())
    assert dialogs.ask_values(parent, "?", fields) is None

    def type_name(dialog):
        native_of(dialog).findChild(QLineEdit, "fileNameEdit").setText(str(tmp_path / "work"))
        dialog.accept()

    answer(type_name)
    assert dialogs.ask_new_file(parent, "Save", "Scene", "mrb") == tmp_path / "work.mrb"
