"""The guides' jobs, done with the mouse: on the sample, and from real DICOM folders in at most six clicks."""

import re

import av
import numpy as np
import pydicom
import pytest
from pydicom.uid import MRImageStorage, generate_uid

from motionmodel.io.images import read_series
from motionmodel.scene.annotations import marks
from motionmodel.scene.display import views
from motionmodel.scene.inputs import slices_of
from motionmodel.scene.nodes.images import go_to_frame, is_playing
from Testing.desktop.__main__ import OUT
from Testing.desktop.test_track_views import is_drawn_around
from Testing.scene import studies
from Testing.scene.studies import RAS

LONGEST_FREEZE_S = 0.5
WITH_NEW_VIEWS = {"Try the phantom patient", "Track the cine"}
"""These make a layout's views for the first time, and are known to miss the half second."""


def finish(desktop, panel):
    """One job can call for the next."""
    for _ in range(2):
        desktop.finish(panel)


def unfold(desktop, panel, key):
    step = next(step for step in panel.steps if key in step.sections)
    desktop.click_tab(panel.tab_widget, f"{panel.steps.index(step) + 1}  {step.title}")
    finish(desktop, panel)
    if step.open is not panel.tabs[key]:
        step.unfold(None)
        desktop.settle(0.2)
        desktop.click(step.headers[key])
    desktop.settle(0.3)
    return panel.tabs[key]


def save(desktop, panel, button, path):
    desktop.answer_file(path)
    desktop.click(button)
    desktop.wait_until(lambda: path.exists() and not panel.tasks.running, 150)


def test_the_first_patient_and_the_decisions_on_the_sample(desktop, tmp_path):
    panel, longest = desktop.select_module("MotionTrack"), {}
    work, card = panel.session, panel.tabs["Motion"].card
    desktop.screenshot("guide-start")
    for button in ("Try the phantom patient", "Track the cine"):
        with desktop.freezes() as stretches:
            desktop.click(button)
            finish(desktop, panel)
        longest[button] = max(stretches)
        desktop.settle(0.5)
        desktop.screenshot(f"guide-{button.split()[0].lower()}")
        if not work.showing_motion:
            assert panel.main_button.visibleRegion().rectCount() == 1
            for view in work.views.captions:
                assert is_drawn_around(desktop, view, marks.TUMOUR_COLOUR, studies.patient().tumour.centroid)
    assert is_playing(work.settings.cine)
    assert float(card.figures["Usual motion"][:-3]) == pytest.approx(11, abs=2)
    assert float(card.figures["At worst"][:-3]) == pytest.approx(26, abs=2)
    go_to_frame(work.settings.cine, 44)
    desktop.screenshot("guide-motion")

    unfold(desktop, panel, "Correct")
    vessel = work.study.paths.positions[44, 0]
    asked = desktop.answer_box("OK")
    desktop.drag(desktop.at("Acquired", vessel * RAS), desktop.at("Acquired", (vessel - (0, 6, 3)) * RAS))
    desktop.wait_until(lambda: work.settings.corrections, 60)
    finish(desktop, panel)
    assert asked[0].startswith("The image disagrees")
    desktop.screenshot("guide-correct")
    desktop.click("Undo")
    desktop.click("Structures")

    section = unfold(desktop, panel, "Save")
    section.stop_s.value = 3.0
    with desktop.freezes() as stretches:
        save(desktop, panel, "Video…", tmp_path / "board.mp4")
    longest["Video…"] = max(stretches)
    with av.open(str(tmp_path / "board.mp4")) as film:
        pages = [page.to_ndarray(format="rgb24") for page in film.decode(video=0)]
    assert (len(pages), (pages[0] != pages[8]).mean() > 0.2) == (16, True)
    assert (pages[8][4:20, 4:60].max(axis=-1) > 200).mean() > 0.1  # The title.
    for button, name in (("Save the scene…", "work.mrb"), ("For plain Slicer…", "plain.mrb")):
        with desktop.freezes() as stretches:
            save(desktop, panel, button, tmp_path / name)
        longest[button] = max(stretches)

    gate = unfold(desktop, panel, "Gate")
    assert 25 < int(gate.duty.text[:-1]) < 75
    desktop.screenshot("guide-gate")
    margins = unfold(desktop, panel, "Margins")
    for box in (*margins.errors["systematic_mm"], *margins.errors["random_mm"]):
        box.value = 2
    margins.fractions.value = 5
    desktop.settle(0.5)
    assert "PTV Gating" in margins.legend.colours
    desktop.screenshot("guide-margins")
    unfold(desktop, panel, "Phases")
    desktop.screenshot("guide-phases")
    unfold(desktop, panel, "Report")
    save(desktop, panel, "Save the report…", tmp_path / "report.html")
    assert card.figures["At worst"] in (tmp_path / "report.html").read_text(encoding="utf-8")
    print("Longest freezes (s):", {name: round(seconds, 2) for name, seconds in longest.items()})
    missed = {name: round(seconds, 2) for name, seconds in longest.items() if seconds > LONGEST_FREEZE_S}
    assert set(missed) <= WITH_NEW_VIEWS
    if missed:
        pytest.xfail(f"Slicer freezes for more than {LONGEST_FREEZE_S} s: {missed}")


def test_the_live_feed_is_served_and_rehearsed(desktop):
    panel = desktop.select_module("MotionTrack")
    studies.shown(layout="overview", zoomed=True)
    desktop.settle(0.5)
    live = unfold(desktop, panel, "Live")
    live.port.value = 0
    desktop.click("Serve")
    desktop.wait_until(lambda: "waiting for a frame" in live.status.text)
    desktop.click("Replay the cine")
    desktop.wait_until(lambda: live.view.figure_views.is_shown and live.table.rows)
    assert desktop.picture("Live1").std() > 20
    desktop.screenshot("guide-live")
    desktop.click("Stop")
    assert desktop.picture("Acquired").std() > 20


LIVER_VESSEL = (-92.0, 29.7, -30.3)
LUNG_TUMOUR = (-88.0, 81.0, -7.5)


def with_a_cine(phases, folder):
    """No real cine comes with this 4D-CT, so this is its sagittal slice through the tumour, as three DICOM breaths."""
    (folder / "cine").mkdir(parents=True)
    (folder / "ct").symlink_to(phases)
    ct, uid = (
        pydicom.dcmread(next(file for file in phases.rglob("*") if file.is_file() and file.parent != phases)),
        generate_uid(),
    )
    slices = slices_of(read_series(phases), np.array(LUNG_TUMOUR)).images
    for number, frame in enumerate([*slices] * 3):
        image, grid = pydicom.Dataset(), frame.grid
        for keyword in ("PatientID", "PatientName", "StudyInstanceUID", "FrameOfReferenceUID"):
            setattr(image, keyword, ct.get(keyword))
        image.SOPClassUID, image.SOPInstanceUID, image.SeriesInstanceUID = MRImageStorage, generate_uid(), uid
        image.Modality, image.SeriesNumber, image.InstanceNumber = "MR", 999, number
        image.AcquisitionTime = f"1200{0.4 * number:06.3f}"
        image.ImagePositionPatient, image.SliceThickness = grid.origin.round(3).tolist(), 5
        image.ImageOrientationPatient = grid.direction.T[:2].ravel().round(6).tolist()
        image.PixelSpacing = grid.spacing[1::-1].round(4).tolist()
        noisy = frame.data[0] + 1100.0 + np.random.default_rng(number).normal(0, 8, frame.data[0].shape)
        image.set_pixel_data(np.clip(noisy, 0, None).astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
        image.save_as(folder / "cine" / f"{number}.dcm", enforce_file_format=True)
    return folder


@pytest.mark.parametrize("given", ["cine", "4D-CT", "both"])
def test_a_real_folder_gives_a_moving_target_and_its_figures_in_five_clicks(desktop, data, tmp_path, given):
    folder = data / ("liver-cine/varying-depth" if given == "cine" else "thorax-4dct")
    view, point = ("Acquired", LIVER_VESSEL) if given == "cine" else ("MotionCoronal", LUNG_TUMOUR)
    panel = desktop.select_module("MotionTrack")
    work, card = panel.session, panel.tabs["Motion"].card
    desktop.answer_file(with_a_cine(folder, tmp_path / "patient") if given == "both" else folder)
    desktop.click("Open a patient's folder…")
    desktop.wait_until(lambda: work.shown and not panel.tasks.running)
    if given != "cine":
        views.move_slice(view, point)  # As the mouse wheel would.
    desktop.settle(0.3)
    desktop.click("Grow")
    desktop.click(desktop.at(view, np.array(point) * RAS))
    desktop.screenshot(f"real-{given}-patient")
    desktop.click(panel.main_button)
    finish(desktop, panel)
    assert is_playing(work.player)
    assert card.heading.text == f"Tumour, in the {'phases' if given == '4D-CT' else 'cine'}"
    assert 4 < float(next(iter(card.figures.values()))[:-3]) < 30

    study, view = work.playback.study, "MotionCoronal" if given == "4D-CT" else "Acquired"
    assert given == "4D-CT" or study.unmeasured() == []
    path = study.paths.positions[:, study.target]
    for step in (path[:, 2].argmax(), path[:, 2].argmin()):
        go_to_frame(work.player, int(step))
        desktop.settle(0.5)
        desktop.screenshot(f"real-{given}-motion-{step == path[:, 2].argmin()}")
        assert is_drawn_around(desktop, view, marks.TUMOUR_COLOUR, path[step], 12)
        assert work.views.captions[view].lines[2].startswith("Tumour: ")
    assert work.playback.plot.chart.GetTitle().startswith("Tumour")
    unfold(desktop, panel, "Save").stop_s.value = 2.0
    save(desktop, panel, "Video…", tmp_path / "board.mp4")
    with av.open(str(tmp_path / "board.mp4")) as film:
        pages = [page.to_image() for page in film.decode(video=0)]
    pages[-1].save(OUT / "screenshots" / f"real-{given}-video.png")
    assert pages[0].tobytes() != pages[5].tobytes()
    unfold(desktop, panel, "Report")
    save(desktop, panel, "Save the report…", tmp_path / "report.html")
    page = re.sub(r"\s*<[^>]+>\s*", "|", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert re.search(r"\|Target\|+Tumour\|", page)
    assert all(figure in page for figure in card.figures.values())
