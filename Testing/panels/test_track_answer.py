"""The card, the plot, the views and the report tell one story."""

import re
from dataclasses import replace

import numpy as np
import pytest
import slicer
import slicer.util

from motionmodel.imaging import Series
from motionmodel.io.tables import SurrogateTrace
from motionmodel.methods.cine import track
from motionmodel.phantom import cycle
from motionmodel.scene import sample
from motionmodel.scene.annotations import marks
from motionmodel.scene.display import layouts
from motionmodel.scene.inputs import add_model, take_snapshot
from motionmodel.scene.logic.tasks import Span
from motionmodel.scene.nodes.image_refs import place_shown_by
from motionmodel.scene.nodes.images import add_series, go_to_frame
from motionmodel.scene.nodes.traces import add_trace
from motionmodel.workflows.messages import StageProgress
from Testing.clinical.cases import ball
from Testing.panels.in_process import run_jobs_here
from Testing.scene import studies
from Testing.scene.studies import inhale_frame, node, patient, truth


@pytest.fixture
def panel(window, monkeypatch):
    window.resize(640, 400)
    slicer.app.pauseRender()
    panel = window.select_module("MotionTrack")
    run_jobs_here(monkeypatch)
    monkeypatch.setattr("motionmodel.scene.logic.models._checksum", lambda volumes: 0)
    monkeypatch.setattr(panel.logic.models, "_fitted", {0: studies.model()})
    yield panel
    slicer.app.resumeRender()


def finish(window, panel):
    for _ in range(2):
        window.settle()
        panel.tasks.wait()
    window.settle()
    assert window.host.errors == []


def press_main(window, panel, text):
    window.settle()
    assert panel.main_button.text == text
    panel.main_button.click()
    finish(window, panel)


def millimetres(panel, caption):
    (text,) = (text for name, text in panel.tabs["Motion"].card.figures.items() if name.startswith(caption))
    return float(text.removesuffix(" mm"))


@pytest.mark.parametrize("given", ["cine", "4D image", "both"])
def test_one_target_everywhere_though_a_second_contour_is_added(window, panel, tmp_path, given):
    """The second lies high in the lung, which moves far less."""
    work, phantom, tumour = panel.session, patient().phantom, patient().tumour.centroid
    apex = tumour + np.array((0, 5, 110))
    cine, image, *_ = sample.add_patient(patient())
    work.choose(landmarks=None)
    if given == "cine":
        work.choose(image=None, segmentation=None)
        work.show_image(cine)
        plane = patient().cine.grids[0]
        for name, centre in (("Tumour", truth(tumour, 0)), ("Apex", apex)):
            section = ball(9, centre).mask.resampled(plane)
            work.annotator.add_roi(replace(patient().tumour, name=name, mask=section))
    else:
        work.choose(cine=cine if given == "both" else None)
        marks.add_segment(work.settings.segmentation, ball(9, apex, "Apex"), place_shown_by(image))
    press_main(window, panel, "Play and assess the phases" if given == "4D image" else "Track the cine")

    breaths = cycle(studies.PHASES) if given == "4D image" else patient().breaths
    deepest = int(np.argmax([breath.depth for breath in breaths]))
    work.choose(layers=studies.LAYERS)
    for name, centre in (("Tumour", tumour), ("Apex", apex)):
        finish(window, panel)
        path = np.array([phantom.move(centre, breath) for breath in breaths])
        travel = np.linalg.norm(path[:, None] - path, axis=-1).max()
        assert panel.tabs["Motion"].card.heading.text.startswith(f"{name}, in the")
        assert millimetres(panel, "Usual motion" if given == "4D image" else "At worst") == pytest.approx(
            travel, abs=1.2
        )
        assert work.playback.plot.chart.GetTitle().startswith(name)
        plotted = slicer.util.arrayFromTableColumn(work.playback.plot.lines, "s")
        assert np.ptp(plotted) == pytest.approx(np.ptp(path[:, 2]), abs=1.2)
        go_to_frame(work.player, deepest)
        assert {caption.lines[-1].partition(":")[0] for caption in work.views.captions.values()} == {name}
        assert np.linalg.norm((studies.contour_centre(name) - path[deepest])[1:]) < 2.5
        panel.tasks.start(panel.tabs["Report"].write(page=tmp_path / "report.html"))
        finish(window, panel)
        text = re.sub(r"\s*<[^>]+>\s*", "|", (tmp_path / "report.html").read_text(encoding="utf-8"))
        assert re.search(rf"\|Target\|+{name}\|", text)
        work.choose(target="Apex")
    assert node("Tumour (moving)").GetDisplayNode().GetColor() != node("Apex (moving)").GetDisplayNode().GetColor()


def test_a_structure_drawn_after_tracking_is_called_inferred_until_one_click_measures_it(window, panel):
    work = studies.shown()
    marks.add_segment(
        work.settings.segmentation,
        ball(7, patient().landmarks.points[0] - (0, 0, 3), "Vessel"),
        place_shown_by(work.settings.image),
    )
    work.choose(target="Vessel")
    panel.turn_to("Motion")
    finish(window, panel)
    card = panel.tabs["Motion"].card
    assert card.trust.text.startswith("Inferred in 24 of 24")
    assert "Vessel was not looked for" in card.warning.text
    press_main(window, panel, "Track again to measure Vessel")
    assert (card.trust.text.startswith("Measured in"), panel.main_button.visible) == (True, False)


def test_a_drag_off_the_vessel_is_questioned_and_if_kept_is_owned_up_to_everywhere(
    window, panel, tmp_path, monkeypatch
):
    work, frame, asked = studies.shown(target="Liver vessel"), inhale_frame(), []
    monkeypatch.setattr(window.host, "confirm", lambda question: asked.append(question) or len(asked) > 1)
    panel.turn_to("Correct")
    go_to_frame(work.settings.cine, frame)
    tracked = work.study.paths.positions[frame, 0]
    for drag, corrections, questions in (((0, 0, -6), 0, 1), ((0, 0.3, 0), 1, 1), ((0, 0, -6), 2, 2)):
        work.on_drag(0, tracked + drag)
        finish(window, panel)
        assert (len(work.settings.corrections), len(asked)) == (corrections, questions)

    section = panel.tabs["Correct"]
    assert [row[3] for row in section.table.rows] == ["", "against the image"]
    name, before, after, moved = section.effects.rows[0]
    assert (name, float(after[:-3]) - float(before[:-3])) == ("Liver vessel", pytest.approx(6, abs=1.5))
    assert work.views.captions[layouts.ACQUIRED].lines[-1].startswith("Liver vessel: corrected by hand, ")
    assert float(moved[:-3]) == pytest.approx(6, abs=0.7)
    cross = slicer.util.arrayFromMarkupsControlPoints(node("Before the corrections")) * studies.RAS
    assert cross[0] == pytest.approx(tracked, abs=0.01)
    assert "by hand" in " ".join(panel.tabs["Motion"].card.warnings)
    panel.tasks.start(panel.tabs["Report"].write(page=tmp_path / "report.html"))
    finish(window, panel)
    assert "by hand" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_single_slice_plays_as_a_breath_and_has_no_forecast(window, panel):
    frame, tumour = inhale_frame(), patient().tumour
    cine = Series([patient().cine.images[frame]])
    work = studies.shown(track(cine, studies.model(), rois=[tumour]), replace(patient(), cine=cine), horizon_ms=400.0)
    panel.turn_to("Motion")
    finish(window, panel)
    assert (work.study.paths.horizon_ms, panel.tabs["Motion"].horizon.visible) == (0, False)
    assert work.playback.plot.chart.GetXAxisTitle() == "One synthetic breath (%)"
    shift = truth(tumour.centroid, frame) - tumour.centroid
    assert millimetres(panel, "From the reference") == pytest.approx(np.linalg.norm(shift), abs=1)
    acquired = slicer.mrmlScene.GetSingletonNode(layouts.ACQUIRED, "vtkMRMLSliceNode").GetID()
    for step, share in ((0, 0), (4, 0.5), (8, 1)):
        go_to_frame(work.player, step)
        assert np.linalg.norm(studies.contour_centre() - tumour.centroid - share * shift) < 2
        assert node("Tumour (moving)").GetDisplayNode().IsDisplayableInView(acquired) == (share == 1)


@pytest.mark.parametrize("scaled", [False, True])
def test_a_trace_stands_in_for_the_cine_and_reopens(window, panel, tmp_path, scaled):
    work, tumour, times = panel.session, patient().tumour, np.arange(0, 24, 0.2)
    level = np.sin(np.pi * times / 4) ** 4

    def trace(depth):
        return add_trace(SurrogateTrace(times, 7 * depth * level[:, None], ("amplitude",)), "RPM")

    contours, image = marks.add_segmentation(), add_model(studies.model(), "model")
    marks.add_segment(contours, tumour, place_shown_by(image))
    work.choose(image=image, segmentation=contours, trace=trace(0.5), scan_trace=trace(1.0) if scaled else None)
    press_main(window, panel, "Follow the trace")
    window.application.save_scene(tmp_path / "trace.mrb")
    window.application.open_scene(tmp_path / "trace.mrb")
    finish(window, panel)
    travel = np.linalg.norm(patient().phantom.move(tumour.centroid, sample.Breath(1.0)) - tumour.centroid)
    go_to_frame(work.player, 50)
    assert work.views.captions[layouts.CORONAL].lines[:2] == ["Predicted (synthetic)", "Coronal · 10.0 s of the trace"]
    assert ("assumed" in work.views.captions[layouts.CORONAL].lines[2]) != scaled
    assert any(caption.startswith("ITV") for caption in panel.tabs["Motion"].card.figures) == scaled
    assert np.linalg.norm(studies.contour_centre() - tumour.centroid) == pytest.approx(travel / (1 + scaled), abs=2)


def test_a_breath_hold_is_marked_on_the_whole_trace(window, panel):
    frames = [*range(24), *range(inhale_frame()), *[inhale_frame()] * 40, *range(inhale_frame(), 24), *range(24)]
    noise = np.random.default_rng(0)
    images = [patient().cine.images[n] for n in frames]
    images = [replace(each, data=each.data + noise.normal(0, 2, each.data.shape).astype(np.float32)) for each in images]
    cine = Series(images, 0.2 * np.arange(len(frames)))
    work = panel.session
    sample.add_patient(patient())
    work.choose(cine=add_series(cine, "held"), landmarks=None)
    work.accept(track(cine, studies.model(), rois=[patient().tumour]), take_snapshot(work.settings).inputs)
    panel.turn_to("Holds")
    finish(window, panel)
    start, stop, _ = slicer.util.arrayFromTableColumn(work.playback.plot.stretches["hold"], "time")
    assert (start, stop) == pytest.approx((0.2 * (24 + inhale_frame()), 0.2 * (64 + inhale_frame())), abs=0.7)
    assert work.playback.plot.chart.GetXAxisRange()[1] > cine.times_s[-1]
    assert panel.tabs["Holds"].figures.table.rows


def test_a_job_of_many_stages_has_one_bar_that_never_goes_back(window, panel):
    seen = []

    def job():
        yield Span(0.0, 0.8, {"Fitting": 3, "Tracking": 1})
        for stage in ("Reading", "Fitting", "Writing", "Tracking"):
            yield StageProgress(stage, 0.0)
            seen.append(panel.tasks.bar.value)
        yield Span(0.8, 1.0)
        yield StageProgress("Assessing", 0.0)
        seen.append(panel.tasks.bar.value)

    panel.tasks.run(job())
    assert seen == [0, 0, 0, 600, 800]
