import os
import time
from pathlib import Path

import numpy as np
import pytest
import slicer
import slicer.util

from motionmodel.io.results import read_result
from motionmodel.panels import dialogs
from motionmodel.scene.display import layouts
from Testing.live import rig
from Testing.scene import studies


@pytest.fixture
def panel(window):
    window.resize(900, 600)
    return window.select_module("MotionTrack")


def drawn(tab):
    """The LPS points of each visible drawing on the live frame."""
    models = [model for model in tab.view.figure_views.sketches["Live1"].models if model.GetDisplayVisibility()]
    return [slicer.util.arrayFromModelPoints(model) * studies.RAS for model in models]


def test_a_tracked_patient_is_served_rehearsed_and_shown_until_the_scene_closes(
    window, panel, wait_until, tmp_path, monkeypatch
):
    tab = panel.tabs["Live"]
    studies.shown()
    layout = layouts.layout_node().GetViewArrangement()
    panel.turn_to("Live")
    tab.port.value, tab.latency.value = 0, 100
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: tmp_path / "recording")
    tab.record.click()
    tab.serve_button.click()
    wait_until(lambda: "waiting for a frame" in tab.status.text or window.host.errors)
    worker = tab.server.worker.pid
    tab.rehearse_button.click()
    wait_until(lambda: tab.status.text.startswith("Valid") or window.host.errors)
    assert not window.host.errors
    answer = tab.view.latest
    frame = next(n for n, image in enumerate(studies.patient().cine.images) if image.equals(answer.image))
    assert answer.labels == (*studies.patient().landmarks.labels, "Tumour")
    assert answer.horizon_ms == pytest.approx(100 + answer.age_ms, abs=0.2)
    assert np.linalg.norm(answer.positions[0] - studies.truth(studies.patient().landmarks.points[0], frame)) < 5
    assert not studies.node("Landmarks (moving)").GetDisplayVisibility()

    panel.turn_to("Motion")
    assert layouts.layout_node().GetViewArrangement() == layout
    assert studies.node("Landmarks (moving)").GetDisplayVisibility()
    assert tab.server.running

    window.application.close_scene()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
    assert tab.status.text == f"Recorded {len(read_result(tmp_path / 'recording'))} frames in recording."
    assert (list(Path(slicer.app.temporaryPath).glob("tmp*")), window.host.errors) == ([], [])


def test_a_watched_server_is_drawn_where_the_target_is_and_not_at_all_when_invalid(
    window, panel, wait_until, vtk_warnings
):
    tab, image = panel.tabs["Live"], rig.cine().images[12]
    panel.turn_to("Live")
    with rig.serving() as server, rig.connected(server) as scanner:
        tab.port.value = server.port
        tab.watch_button.click()
        wait_until(lambda: "waiting for a frame" in tab.status.text)
        scanner.send_frame(image, time.time())
        wait_until(lambda: tab.status.text.startswith("Valid"))
        chosen = drawn(tab)[1]
        assert (chosen.min(axis=0) + chosen.max(axis=0)) / 2 == pytest.approx(rig.truth(12)[2], abs=1.0)
        assert [float(cell) for cell in tab.table.rows[2][1:4]] == pytest.approx(rig.truth(12)[2], abs=1.0)
        window.settle()
        points = image.grid.points()[0, 20:60:4, 20:60:4].reshape(-1, 3)
        seen = studies.drawn_values(window.application.views["Live1"], points)
        assert np.corrcoef(seen, image.sample(points))[0, 1] > 0.9

        assert tab.table.rows[2][5] in ("measured", "inferred")
        wait_until(lambda: "gone silent" in tab.status.text)
        (border,) = drawn(tab)
        assert np.ptp(border, axis=0) == pytest.approx(np.ptp(image.grid.corners, axis=0), abs=0.01)
        assert tab.table.rows[2][1:] == [*["–"] * 4, ""]
    wait_until(lambda: "ended" in tab.status.text)
    assert tab.watch_button.enabled
    assert not tab.view.figure_views.is_shown
    assert vtk_warnings() == []
