import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import slicer

from motionmodel.imaging import Series, Volume
from motionmodel.io.models import write_model
from motionmodel.io.transforms import write_setup
from motionmodel.scene import sample
from motionmodel.scene.nodes.images import add_series, holder_of
from motionmodel.workflows import Annotations, TrackRequest, fitted_tracking
from Testing.scene import studies
from Testing.scene.studies import patient


@pytest.fixture
def panel(window):
    window.resize(900, 600)
    return window.select_module("MotionTrack")


def short_cine(change=lambda image: image):
    return Series([change(image) for image in patient().cine.images[:8]], patient().cine.times_s[:8])


def start_worker(panel, wait_until):
    panel.main_button.click()
    wait_until(lambda: panel.tasks.job is not None and panel.tasks.worker.pid is not None)
    return panel.tasks.worker.pid


def job_folders():
    return list(Path(slicer.app.temporaryPath).glob("tmp*"))


@pytest.mark.parametrize("ending", ["cancel", "close the scene"])
def test_an_ended_job_leaves_no_worker_no_files_and_no_result(window, panel, wait_until, ending):
    sample.add_patient(patient())
    window.settle()
    worker = start_worker(panel, wait_until)
    assert job_folders()
    panel.tasks.cancel_button.click() if ending == "cancel" else window.application.close_scene()
    panel.tasks.wait()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
    assert (panel.session.study, job_folders(), window.host.errors) == (None, [], [])


@pytest.mark.parametrize("part", [lambda cine: cine, holder_of], ids=["proxy", "sequence"])
def test_deleting_the_cine_during_a_job_is_harmless(window, panel, wait_until, part):
    cine = add_series(short_cine(), "cine")
    panel.session.choose(cine=cine)
    window.settle()
    start_worker(panel, wait_until)
    slicer.mrmlScene.RemoveNode(part(cine))
    panel.tasks.wait()
    assert (panel.session.study, window.host.errors) == (None, [])
    assert "deleted" in panel.notice.text


def test_a_saved_model_is_placed_by_a_transform_file_and_refused_without_it_in_the_panels_words(
    window, panel, tmp_path
):
    setup = np.eye(4)
    setup[:3, 3] = (0, 600, -12)
    write_model(tmp_path / "model", studies.model())
    write_setup(tmp_path / "today.tfm", setup)
    moved = short_cine(lambda image: Volume(image.data, image.grid.transformed(setup), image.source))
    panel.session.choose(cine=add_series(moved, "Tuesday's cine"))
    panel.open_files([tmp_path / "model"])
    panel.tasks.wait()
    panel.track()
    panel.tasks.wait()
    (message,) = window.host.errors
    assert message.startswith("Tuesday's cine lies outside")
    assert "--" not in message

    panel.open_files([tmp_path / "today.tfm"])
    panel.tasks.wait()
    panel.track()
    panel.tasks.wait()
    window.settle()
    found = replace(panel.session.study.result, landmarks=patient().landmarks).trajectories().positions[7]
    assert np.abs(found - setup[:3, 3] - studies.truth(patient().landmarks.points, 7)).max() < 2.5
    panel.turn_to("Details")
    assert "Set-up, apart from breathing:" in panel.tabs["Details"].setup.text
    assert "mm posterior" in panel.tabs["Details"].setup.text


def test_a_cine_alone_with_no_timing_asks_for_it_and_is_called_in_plane(window, panel):
    panel.session.choose(cine=add_series(Series(short_cine().images), "clip"))
    panel.track()
    panel.tasks.wait()
    assert "frame interval" in window.host.errors.pop()
    panel.tabs["Inputs"].interval.value = 0.25
    panel.track()
    panel.tasks.wait()
    window.settle()
    assert np.allclose(np.diff(panel.session.study.paths.times_s), 0.25)
    panel.turn_to("Details")
    assert "in-plane only" in panel.tabs["Details"].statement.text
    assert not any("L–R" in heading for heading in panel.tabs["Details"].table.headings)


@pytest.mark.parametrize(("drawn_on", "tracked_from"), [(0, 0), (None, 3)])
def test_a_first_track_keeps_the_phase_that_the_target_was_drawn_on(monkeypatch, tmp_path, drawn_on, tracked_from):
    monkeypatch.setattr(fitted_tracking, "fit", lambda *_: SimpleNamespace(reference_phase=3))
    monkeypatch.setattr(fitted_tracking, "track", lambda request, _: request.annotations.drawn_on_phase)
    tracking = TrackRequest(tmp_path / "cine", tmp_path / "out", annotations=Annotations(drawn_on_phase=drawn_on))
    assert fitted_tracking.fit_and_track(fitted_tracking.FitAndTrackRequest(object(), tracking)) == tracked_from
