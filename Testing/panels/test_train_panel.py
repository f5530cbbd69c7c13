"""Motion Train, with real trainings that are as small as they can be."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import slicer.util

from motionmodel.imaging import Series
from motionmodel.io.images import write_series
from motionmodel.io.models import write_model
from motionmodel.methods.cine import track
from motionmodel.networks.catalogue import read_weights, weights_file
from motionmodel.panels import dialogs
from motionmodel.panels.train.monitor import Monitor, saved_points
from motionmodel.panels.train.self_test import self_test
from motionmodel.scene.inputs import add_model
from motionmodel.scene.logic import library
from motionmodel.scene.nodes.images import add_series
from motionmodel.workflows.messages import StageProgress
from Testing.panels.in_process import run_jobs_here
from Testing.scene import studies
from Testing.scene.studies import patient, truth


@pytest.fixture
def panel(window, tmp_path, monkeypatch):
    monkeypatch.setenv(library.FOLDER_VARIABLE, str(tmp_path / "models"))
    window.resize(900, 600)
    return window.select_module("MotionTrain")


def finish(window, panel):
    panel.tasks.wait()
    window.settle()
    return window.host.errors


def plotted(name):
    """The (x, y) of a curve in the plot view."""
    chart = slicer.mrmlScene.GetSingletonNode("TrainPlot", "vtkMRMLPlotViewNode").GetPlotChartNode()
    every = map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))
    series = next(series for series in every if series.GetName() == name)
    columns = (series.GetXColumnName(), series.GetYColumnName())
    return [slicer.util.arrayFromTableColumn(series.GetTableNode(), column).tolist() for column in columns]


def own_models():
    return [model.name for model in library.models() if not model.shipped]


def test_the_self_test_trains_and_leaves_the_users_models_alone(window, panel):
    self_test(window.host)
    assert (window.host.errors, library.folder().exists()) == ([], False)


def test_ticked_subjects_train_with_live_curves_and_a_stopped_training_resumes(
    window, panel, wait_until, tmp_path, monkeypatch
):
    subjects, tab = tmp_path / "Dr Ångström's patients", panel.tabs["Train"]
    for name in ("Jane Doe", "John Roe"):
        write_series(subjects / f"{name}.seq.nrrd", patient().cine, compress=False)
    write_series(subjects / "no cine.nrrd", Series(patient().phases.images[:1]))
    (tmp_path / "tiny.toml").write_text("steps = 24\nbatch = 2\nchecked_samples = 2\n")
    tab.choose("msed-st")
    tab.open_recipe(tmp_path / "tiny.toml")
    tab.subjects.open(subjects)
    finish(window, panel)
    with monkeypatch.context() as patch:
        run_jobs_here(patch)
        tab.train_button.click()
        assert "no cine.nrrd holds one image" in finish(window, panel).pop()
        assert own_models() == []

    tab.subjects.ticks.tick([subjects / "Jane Doe.seq.nrrd", subjects / "John Roe.seq.nrrd"])
    tab.train_button.click()
    wait_until(lambda: panel.monitor.points or not panel.tasks.running, 300)
    panel.tasks.cancel_button.click()
    assert finish(window, panel) == []
    early = saved_points(tab.model.folder)
    assert 0 < early[-1].step < 24
    assert dict(zip(*plotted("Held-out subjects"), strict=True)) == {point.step: point.error_mm for point in early}
    assert (tab.resume_button.visible, tab.use_button.visible) == (True, False)
    assert library.chosen("msed-st", "msed-st 1") is None

    run_jobs_here(monkeypatch)
    tab.resume_button.click()
    assert finish(window, panel) == []
    whole = saved_points(tab.model.folder)
    assert (whole[: len(early)], len(whole) > len(early)) == (early, True)
    kept = [file for file in library.folder().rglob("*") if file.is_file()]
    assert {file.parent for file in kept} == {tab.model.folder}
    assert not any(b"Doe" in file.read_bytes() for file in kept)
    tab.use_button.click()
    tracking = window.select_module("MotionTrack")
    tracking.session.choose(cine=add_series(patient().cine, "cine"))
    tracking.turn_to("Method")
    window.settle()
    box = tracking.tabs["Method"]
    assert (box.method.value, box.weights.widget.currentText, box.lack.text) == ("msed-st", "msed-st 1", "")


def test_the_time_left_follows_the_pace_of_this_run(qt_application, tmp_path, monkeypatch):
    monitor = Monitor(lambda: None)
    with monitor.watching(tmp_path) as hear:
        for seconds, stage, done in ((0, "Preparing subjects", 0.1), (500, "Training", 0.5), (560, "Training", 0.6)):
            monkeypatch.setattr("time.monotonic", lambda seconds=seconds: seconds)
            hear(StageProgress(stage, done))
        assert monitor.time_left == "About 4 min left."
    assert monitor.time_left == ""


def test_models_are_imported_renamed_exported_and_deleted(window, panel, tmp_path, monkeypatch):
    tab = panel.tabs["Models"]
    panel.turn_to("Models")
    write_model(tmp_path / "model", studies.model())
    for path in (tmp_path / "model", weights_file("cvae"), weights_file("cvae")):
        monkeypatch.setattr(dialogs, "ask_file", lambda *_, path=path: path)
        tab.import_button.click()
        finish(window, panel)
    assert "is a model, not weights" in window.host.errors.pop()
    panel.session.choose(method="cvae", weights="cvae imported 1")
    tab.table.select(0)
    for name in ("../outside", "CVAE imported 2", "Liver, 2026"):
        tab.table.widget.item(0, 0).setText(name)
        window.settle()
    assert ["cannot name" in window.host.errors[0], "already" in window.host.errors[1]] == [True, True]
    assert (own_models(), panel.session.settings.weights) == (["Liver, 2026", "cvae imported 2"], "Liver, 2026")

    monkeypatch.setattr(dialogs, "ask_new_file", lambda *_: tmp_path / "out.safetensors")
    tab.export_button.click()
    assert (tmp_path / "out.safetensors").read_bytes() == weights_file("cvae").read_bytes()
    for sure, left in ((False, 2), (True, 1)):
        window.host.confirm = lambda _question, sure=sure: sure
        tab.delete_button.click()
        finish(window, panel)
        assert len(own_models()) == left
    assert (own_models(), tab.selected) == (["cvae imported 2"], None)
    tab.table.select(1)
    panel.refresh()
    assert (tab.table.rows[1][0], tab.delete_button.enabled) == ("Demonstration", False)


def test_the_ticked_methods_are_compared_and_one_that_cannot_run_says_why(window, panel, tmp_path, monkeypatch):
    run_jobs_here(monkeypatch)
    tab, out = panel.tabs["Compare"], tmp_path / "comparison"
    write_series(tmp_path / "subjects" / "one.seq.nrrd", patient().cine, compress=False)
    panel.turn_to("Compare")
    tab.subjects.open(tmp_path / "subjects")
    finish(window, panel)
    tab.methods.tick([("default", None), ("classification", None)])
    tab.horizon.value = 200
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: out)
    tab.run_button.click()
    assert finish(window, panel) == []

    tab.group.show("in-plane, 200 ms ahead")
    panel.refresh()
    with (out / "summary.csv").open(encoding="utf-8") as file:
        errors = {(row["method"], float(row["horizon_ms"])): row["error_mm"] for row in csv.DictReader(file)}
    shown = {method: error for _, method, _, error, _ in tab.table.rows}
    assert shown.keys() == {"default", "classification", "hold", "no-motion"}
    assert float(shown["default"]) == pytest.approx(float(errors["default", 200]), rel=0.01)
    assert plotted("default") == [[0, 200], [float(errors["default", horizon]) for horizon in (0, 200)]]
    assert (shown["classification"], tab.gaps.text.startswith("classification: ")) == ("–", True)
    assert tab.used.text == "Networks: classification (to train)."
    opened = []
    monkeypatch.setattr(dialogs, "open_outside", opened.append)
    tab.report_button.click()
    assert "<html" in opened[0].read_text(encoding="utf-8")


def test_one_volume_and_no_cine_is_enough_and_no_gain_is_claimed(window, panel, monkeypatch):
    run_jobs_here(monkeypatch)
    tab = panel.tabs["Personalise"]
    panel.turn_to("Personalise")
    panel.session.choose(image=add_model(studies.model(), "model"))
    tab.steps.value = 1
    window.settle()
    tab.button.click()
    assert finish(window, panel) == []
    assert "no gain on the patient is claimed" in tab.verdict.text
    assert tab.use_button.isHidden()


def test_one_button_personalises_and_the_views_show_before_and_after(window, panel, monkeypatch):
    run_jobs_here(monkeypatch)
    tab = panel.tabs["Personalise"]
    panel.turn_to("Personalise")
    window.settle()
    assert (tab.button.enabled, "needs a 3D image" in tab.lack.text) == (False, True)
    panel.session.choose(cine=add_series(patient().cine, "cine"), image=add_model(studies.model(), "model"))
    tab.steps.value = 2
    window.settle()
    tab.button.click()
    assert finish(window, panel) == []
    (model,) = [model for model in library.models() if model.personalised]
    found = tab.summary
    assert found.real_images > 0
    assert [[cell.text for cell in row] for row in tab.cells[::2]] == [
        ["Before", f"{found.before_mm:.2f} mm", f"{found.deep_before_mm:.2f} mm"],
        ["Default method", f"{found.default_mm:.2f} mm", f"{found.deep_default_mm:.2f} mm"],
    ]
    assert read_weights(model.weights)[1]["training"]["error_mm"] == tab.summary.after_mm
    titles = [caption.lines[0] for caption in panel.figure_views.captions.values()]
    assert titles == ["Acquired", "Before: acquired − synthetic", "After: acquired − synthetic"]

    frames, plane = range(24), patient().cine.grids[0]
    assert plotted("Before")[1] != plotted("After")[1]
    points = plane.with_spacing(10.0).points().reshape(-1, 3)
    moved = [np.linalg.norm((truth(points, frame) - points)[:, 1:], axis=1).mean() for frame in frames]
    assert np.corrcoef(plotted("No motion")[1], moved)[0, 1] > 0.95
    tab.look.show("predicted")
    tab.frame.value = 6
    panel.refresh()
    after = track(patient().cine, studies.model(), method="cvae", weights=model.weights)
    expected = after.model.volume(after.state(6), plane).data
    assert (
        np.median(np.abs(slicer.util.arrayFromVolume(panel.figure_views.volumes["Train3"]) - expected))
        < 1e-3 * expected.max()
    )

    for beats, method, corrected, offered in (
        ((), "cvae", False, False),
        (("original", "unmoved"), "default", False, False),
        (("original", "unmoved"), "cvae", True, False),
        (("original", "unmoved"), "cvae", False, True),
        (("original", "unmoved", "default"), "default", False, True),
    ):
        tab.summary = replace(found, beats=beats)
        panel.session.choose(method=method, image_correction=corrected)
        panel.refresh()
        assert tab.use_button.isHidden() != offered
    tab.use_button.click()
    assert (panel.session.settings.method, panel.session.settings.weights) == ("cvae", model.name)
    assert not panel.figure_views.is_shown
