"""Other methods in Motion Track: choosing them, their future frames, and scoring them."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from motionmodel.imaging import Landmarks, Series, Volume
from motionmodel.methods.cine import track
from motionmodel.methods.table import METHODS
from motionmodel.scene import sample
from motionmodel.scene.annotations import marks
from motionmodel.scene.display import layouts
from motionmodel.scene.inputs import take_snapshot
from motionmodel.scene.logic import library
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import add_series, add_volume, go_to_frame
from motionmodel.standalone.pythonqt.proxies import native_of
from Testing.panels.in_process import run_jobs_here
from Testing.scene import studies
from Testing.scene.studies import RAS, patient, truth


@pytest.fixture
def panel(window, tmp_path, monkeypatch):
    monkeypatch.setenv(library.FOLDER_VARIABLE, str(tmp_path / "models"))
    window.resize(900, 600)
    return window.select_module("MotionTrack")


def choose(panel, method):
    native_of(panel.tabs["Method"].method.widget).activated.emit(list(METHODS).index(method))
    panel.tabs["Method"].refresh()
    return panel.tabs["Method"]


def test_the_panel_says_what_a_method_lacks_before_any_job_starts(window, panel, monkeypatch):
    commands = run_jobs_here(monkeypatch)
    panel.session.choose(cine=add_series(patient().cine, "cine"))
    assert "needs a 3D image" in choose(panel, "cvae").lack.text
    assert "no demonstration weights" in choose(panel, "classification").lack.text
    assert choose(panel, "pca-2d").lack.text == ""
    panel.session.choose(image=add_volume(patient().phases.images[0], "volume"))
    assert "Choose None as the 3D image" in choose(panel, "pca-2d").lack.text
    assert "Mark a landmark" in choose(panel, "refiner").lack.text
    assert "an exhale with an inhale" in choose(panel, "rigid").lack.text
    box = choose(panel, "cvae")
    assert (box.lack.text, box.weights.widget.currentText) == ("", "Demonstration weights")
    panel.session.choose(weights="from another computer")
    panel.track()
    panel.tasks.wait()
    assert ("is not on this computer" in window.host.errors[0], commands) == (True, [])


def test_a_network_shows_its_own_forecast_of_landmarks_from_any_phase_and_reopens(window, panel, monkeypatch, tmp_path):
    run_jobs_here(monkeypatch)
    monkeypatch.setattr("motionmodel.scene.logic.models._checksum", lambda volumes: 0)
    monkeypatch.setattr(panel.logic.models, "_fitted", {0: studies.model()})
    short = Series(patient().cine.images[:10], patient().cine.times_s[:10])
    _, image, *_ = sample.add_patient(replace(patient(), cine=short))
    at_rest = patient().landmarks.points
    at_inhale = patient().phantom.move(at_rest, studies.cycle(studies.PHASES)[studies.INHALE_PHASE])
    drawn = marks.add_landmarks(
        Landmarks(("a", "b", "c"), at_inhale), place=ImageRef(key_of(image), studies.INHALE_PHASE)
    )
    panel.session.choose(landmarks=drawn)
    choose(panel, "cvae")
    panel.track()
    panel.tasks.wait()
    window.application.save_scene(tmp_path / "cvae.mrb")
    window.application.open_scene(tmp_path / "cvae.mrb")
    panel.session.choose(horizon_ms=400.0, layers=studies.LAYERS)
    panel.turn_to("Details")
    panel.tasks.wait()

    study, card = panel.session.study, panel.tabs["Motion"].card
    assert window.host.errors == []
    assert np.linalg.norm(study.result.landmarks.points - at_rest, axis=1).max() < 2.5
    assert panel.tabs["Details"].statement.text.startswith(
        "Method: cvae, with demonstration weights. A network read the breath"
    )
    expected = track(study.cine, studies.model(), study.result.landmarks, (), [400], method="cvae").trajectories(400)
    go_to_frame(study.cine_node, 6)
    assert np.abs(studies.landmarks() - expected.positions[6]).max() < 0.1
    assert "default forecaster" not in " ".join(card.warnings)
    panel.session.choose(horizon_ms=333.0)
    window.settle()
    assert "default forecaster" in " ".join(card.warnings)
    panel.tabs["Live"].serve()
    panel.tabs["Live"].server.wait()
    assert ("Track with the default" in window.host.errors.pop(), panel.tabs["Live"].server.worker.pid) == (True, None)


def test_without_a_model_the_future_is_the_latest_frame_carried_on(window, panel):
    """A bright spot appears after the first frame, as a vessel does that crosses the plane."""
    depths, plane = np.array([breath.depth for breath in patient().breaths]), patient().cine.grids[0]
    now = 1 + int(np.abs(depths[3:] - depths[1:-2]).argmax())
    later = now + 2
    spot = patient().tumour.centroid + np.array((0, 30, -15))
    frames = [patient().cine.images[0]]
    for frame, image in enumerate(patient().cine.images[1:], 1):
        inside = np.linalg.norm(np.cross(plane.points() - truth(spot, frame), plane.normal), axis=-1) < 5
        frames.append(Volume(np.where(inside, 3 * float(image.data.max()), image.data.astype(np.float32)), plane))
    cine = Series(frames, patient().cine.times_s)
    result = track(Series(patient().cine.images, cine.times_s), horizons_ms=[400])
    result.states.coefficients[now, 1] = result.states.coefficients[later, 0]  # A perfect forecast.
    session = panel.session
    session.choose(cine=add_series(cine, "cine"))
    session.accept(result, take_snapshot(session.settings).inputs)
    session.show_motion()
    session.choose(horizon_ms=400.0)
    go_to_frame(session.settings.cine, now)
    window.settle()

    points = plane.points().reshape(-1, 3)
    points = points[np.linalg.norm(points - truth(spot, now), axis=1) < 25]
    bright = studies.drawn_values(window.application.views[layouts.PREDICTED], points) > 0.6 * frames[now].data.max()
    miss, moved = (
        np.linalg.norm((each - truth(spot, later))[1:]) for each in (points[bright].mean(0), truth(spot, now))
    )
    assert miss < 1.5
    assert moved > 3


def test_clicks_on_later_frames_score_the_result_and_are_saved(window, panel, mouse, tmp_path):
    session = studies.shown()
    panel.turn_to("Score")
    window.settle()
    tab, vessel, frames = panel.tabs["Score"], patient().landmarks.points[0], (studies.inhale_frame(), 20)
    before = session.study.paths.positions.copy()
    tab.mark_button.click()
    for frame, slip in ((frames[0], 20), (frames[0], 0), (frames[1], 10)):
        go_to_frame(session.settings.cine, frame)
        mouse.click(mouse.at(layouts.ACQUIRED, (truth(vessel, frame) + np.array((0, slip, 0))) * RAS))
    assert not session.playback.display.landmarks.display.GetVisibility()
    tab.mark_button.click()
    window.settle()
    assert session.playback.display.landmarks.display.GetVisibility()
    assert np.array_equal(session.study.paths.positions, before)

    window.application.save_scene(tmp_path / "scored.mrb")
    window.application.open_scene(tmp_path / "scored.mrb")
    panel.turn_to("Score")
    panel.tabs["Motion"].horizon.value = 400
    window.settle()
    right, wrong = tab.scores
    assert (right.tracked < 2.5, wrong.tracked) == (True, pytest.approx(10, abs=2.5))
    assert (right.observation.frame, wrong.observation.frame) == frames

    def distance(position, score):
        return pytest.approx(np.linalg.norm((position - score.observation.position)[1:]), abs=0.01)

    forecast = session.study.paths.positions[frames[1] - 2, 0]
    assert (wrong.forecast, wrong.held) == (distance(forecast, wrong), distance(before[frames[1] - 2, 0], wrong))
    assert right.unmoved == pytest.approx(np.linalg.norm((truth(vessel, frames[0]) - vessel)[1:]), abs=2.5)
    assert tab.summary.rows[0][:2] == ["Tracked", f"{(right.tracked + wrong.tracked) / 2:.1f}"]
    tab.export(tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open() as file:
        assert [float(row["held_mm"]) for row in csv.DictReader(file)] == pytest.approx(
            [right.held, wrong.held], abs=1e-3
        )

    go_to_frame(session.settings.cine, frames[1])
    session.correct(0, np.array(wrong.observation.position))
    window.settle()
    assert (tab.scores[1].tracked, tab.scores[1].exclusion) == (None, "corrected in this frame")
