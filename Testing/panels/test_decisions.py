from dataclasses import replace

import numpy as np
import pytest
import slicer
import slicer.util
from pydicom.uid import RTIonPlanStorage

from motionmodel.clinical.case import Choices
from motionmodel.panels import dialogs
from motionmodel.scene import sample
from motionmodel.scene.annotations import marks
from motionmodel.scene.annotations.phase_edits import keep_edit
from motionmodel.scene.inputs import take_snapshot
from motionmodel.scene.nodes.image_refs import places_of
from motionmodel.scene.nodes.images import add_volume, frame_of, go_to_frame
from Testing.clinical.cases import ball, box_dose, write_dose, write_plan
from Testing.scene import studies
from Testing.scene.studies import EXHALE_PHASE, INHALE_PHASE, node, patient


@pytest.fixture
def panel(window):
    window.resize(640, 400)
    slicer.app.pauseRender()  # No test here looks at pixels, and drawing them would take most of the time.
    yield window.select_module("MotionTrack")
    slicer.app.resumeRender()


def finish(window, panel):
    """Each job can call for the next."""
    for _ in range(3):
        window.settle()
        panel.tasks.wait()
    window.settle()


def assessed(window, panel, key):
    panel.turn_to(key)
    finish(window, panel)
    assert window.host.errors == []
    return panel.logic.assessor, panel.tabs[key]


def figures(shown):
    return {row[0]: row[1:] for row in shown.table.rows}


def true_depths():
    return np.array([studies.truth(patient().tumour.centroid, frame)[2] for frame in range(len(patient().cine))])


def test_sliders_update_the_gate_and_set_up_errors_give_ptvs(window, panel, tmp_path):
    work = studies.shown()
    exhale = places_of(work.settings.image)[EXHALE_PHASE]
    marks.add_segment(
        work.settings.segmentation, ball(8, patient().tumour.centroid - np.array((0, 0, 28)), "Bowel"), exhale
    )
    panel.logic.assessor.chosen.organs = ["Bowel"]
    tab, gate = assessed(window, panel, "Gate")

    gate.sliders["on_latency_ms"].value = gate.sliders["off_latency_ms"].value = 0
    gate.ends[1].value = 100
    window.settle()
    assert gate.duty.text == "100%"
    assert float(gate.residual.text.split()[-2]) == pytest.approx(np.ptp(true_depths()), abs=1)
    assert gate.nearest.text.startswith("Bowel ")
    gate.ends[1].value = 30
    window.settle()
    prompt = float(gate.residual.text.split()[-2])
    assert prompt < 0.4 * np.ptp(true_depths())
    bars = slicer.util.arrayFromTableColumn(work.playback.plot.stretches["beam"], "time").reshape(-1, 3)
    assert f"{np.ptp(bars, axis=1).sum() / 4.8:.0%}" == gate.duty.text
    gate.sliders["off_latency_ms"].value = 500
    window.settle()
    assert float(gate.residual.text.split()[-2]) > prompt + 1

    panel.turn_to("Margins")
    window.settle()
    margins = panel.tabs["Margins"]
    assert not any("argin" in heading for heading in margins.figures.table.headings)
    assert node("PTV Gating") is None
    for box in margins.errors["systematic_mm"]:
        box.value = 2
    margins.fractions.value = 5
    window.settle()
    assert figures(margins.figures)["ITV cine"][:4] == ["100.0", "5.0", "5.0", "5.0"]
    outline = slicer.util.arrayFromModelPoints(node("PTV ITV cine"))
    assert np.ptp(outline[:, 2]) == pytest.approx(np.ptp(tab.found.itvs[-1].bounds[:, 2]) + 10, abs=1.5)
    margins.keep_button.click()
    assert "PTV Tracking" in [segment.name for segment in marks.read_segments(node("Motion structures"))]

    panel.turn_to("Report")
    panel.tasks.start(panel.tabs["Report"].write(page=tmp_path / "report.html"))
    finish(window, panel)
    page = (tmp_path / "report.html").read_text()
    assert "500 ms" in page
    assert "Phantom" not in page  # The nodes' names may be a patient's.
    panel.turn_to("Motion")
    assert node("PTV ITV cine") is None
    assert window.host.errors == []


def test_a_phase_can_be_excluded_or_edited_and_figures_never_outlive_their_contour(window, panel):
    studies.shown()
    tab, page = assessed(window, panel, "Phases")
    image, whole = panel.session.settings.image, tab.found.review.itv.bounds
    page.figures.table.widget.cellClicked(INHALE_PHASE, 0)
    window.settle()
    assert (panel.session.shown, frame_of(image)) == (image, INHALE_PHASE)
    inhaled = patient().phantom.move(patient().tumour.centroid, sample.Breath(1.0))
    assert (
        np.linalg.norm(slicer.util.arrayFromModelPoints(node("Tumour (moving)")).mean(axis=0) * studies.RAS - inhaled)
        < 2
    )

    page.exclude_button.click()
    finish(window, panel)
    assert page.figures.table.rows[INHALE_PHASE][1] == "excluded"
    assert tab.found.review.itv.bounds[0, 2] > whole[0, 2] + 3
    page.exclude_button.click()
    finish(window, panel)
    page.figures.table.widget.cellClicked(INHALE_PHASE, 0)

    keep_edit(ball(20, inhaled, "Tumour"), (1, 0, 0), places_of(image)[INHALE_PHASE])
    tab.check()
    assert tab.found is None
    panel.session.structures_changed()
    assessed(window, panel, "Phases")
    assert slicer.util.arrayFromModelPoints(node("Tumour (moving)"))[:, 2].min() == pytest.approx(
        inhaled[2] - 20, abs=1
    )
    assert tab.found.review.itv.bounds[0, 2] == pytest.approx(inhaled[2] - 20, abs=0.7)
    page.discard_button.click()
    finish(window, panel)
    np.testing.assert_allclose(tab.found.review.itv.bounds, whole, atol=1e-3)

    page.images_button.click()
    finish(window, panel)
    assert (slicer.util.arrayFromVolume(node("MIP")) >= slicer.util.arrayFromVolume(image)).all()
    window.application.close_scene()
    window.settle()
    assert (tab.found, window.host.errors) == (None, [])


def test_a_photon_dose_is_accumulated_and_a_proton_dose_refused(window, panel, tmp_path):
    studies.shown()
    tab, page = assessed(window, panel, "Dose")
    dose = box_dose(patient().tumour.centroid, 20.0, spacing=3.0)
    page.open(write_dose(tmp_path / "protons" / "rd.dcm", dose, RTIonPlanStorage))
    finish(window, panel)
    assert "proton" in window.host.errors.pop()
    write_plan(tmp_path / "photons" / "rp.dcm", fractions=8)
    page.open(write_dose(tmp_path / "photons" / "rd.dcm", dose))
    finish(window, panel)
    measure, still, free, gated = page.figures.table.rows[0][1:]
    assert measure == "D98"
    assert float(free) + 2 < float(gated) <= float(still) + 0.3 < 60.5
    assert "estimate" in page.figures.note.text
    chart = slicer.mrmlScene.GetSingletonNode("MotionPlot", "vtkMRMLPlotViewNode").GetPlotChartNode()
    assert (chart.GetXAxisTitle(), tab.chosen.fractions) == ("Estimated dose (Gy)", 8)
    assert window.host.errors == []


@pytest.mark.parametrize(("choice", "plan_seen"), [(None, None), (0, True), (1, False)])
def test_a_dose_with_no_plan_is_used_only_with_its_plan_or_on_the_users_word(
    window, panel, tmp_path, monkeypatch, choice, plan_seen
):
    def ask(_window, _question, fields):
        return None if choice is None else {caption: texts[choice] for caption, texts in fields.items()}

    studies.shown()
    tab, page = assessed(window, panel, "Dose")
    write_plan(plan := tmp_path / "plans" / "older" / "rp.dcm", fractions=8)
    monkeypatch.setattr(dialogs, "ask_values", ask)
    monkeypatch.setattr(dialogs, "ask_file", lambda *_: plan)
    monkeypatch.setattr(page, "_accumulating", lambda *_: (step for step in ()))
    page.open(write_dose(tmp_path / "doses" / "new" / "rd.dcm", box_dose(patient().tumour.centroid, 20.0, spacing=6.0)))
    finish(window, panel)
    dose = tab.found.case.dose
    assert (dose and dose.plan_seen, window.host.errors) == (plan_seen, [])
    assert ("your word" in page.warning.text) == (plan_seen is False)


def test_an_uncorrected_network_is_refused_on_every_page_with_its_remedy(window, panel):
    work = studies.shown()
    work.accept(replace(studies.result(), method="cvae", image_corrected=False), take_snapshot(work.settings).inputs)
    work.show_motion()
    assessed(window, panel, "Gate")
    notes = {"Gate": panel.tabs["Gate"].note, "Margins": panel.tabs["Margins"].figures.note}
    for title, note in (notes | {"Report": panel.tabs["Report"].flags}).items():
        panel.turn_to(title)
        window.settle()
        assert "Track again with each frame correcting it" in note.text
        assert "--" not in note.text


def test_one_volume_with_no_cine_is_refused_and_a_pair_is_fitted(window, panel):
    phases = patient().phases.images
    coarse = phases[0].grid.with_spacing(9.0)
    exhale = add_volume(phases[EXHALE_PHASE].resampled(coarse), "Exhale")
    contours = marks.add_segmentation()
    marks.add_segment(contours, patient().tumour)
    panel.session.choose(image=exhale, segmentation=contours)
    window.settle()
    assert (panel.main_button.visible, "also open a cine" in panel.tabs["Patient"].summary.text) == (False, True)

    panel.session.choose(second_image=add_volume(phases[INHALE_PHASE].resampled(coarse), "Inhale"))
    window.settle()
    panel.main_button.click()
    finish(window, panel)
    go_to_frame(panel.session.player, 4)
    assert panel.session.views.captions["MotionCoronal"].lines == [
        "Predicted (synthetic)",
        "Coronal · 50% of the way to inhale",
        "Tumour: inferred between the two",
    ]
    _, page = assessed(window, panel, "ITV")
    rows = figures(page.volumes)
    travel = np.ptp([patient().phantom.move(patient().tumour.centroid, sample.Breath(d))[2] for d in (0, 1)])
    assert float(rows["ITV 4D"][3]) - float(rows["Tumour"][3]) == pytest.approx(travel, abs=4)
    tab, gate = assessed(window, panel, "Gate")
    assert "cannot be judged" in gate.note.text
    assert "0.0" not in gate.residual.text
    assert [option.name for option in tab.found.options(Choices())] == ["ITV 4D"]
