from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from motionmodel.imaging import Grid, Series, Volume
from motionmodel.io.dicom.rt_series import find_volumes
from motionmodel.io.dicom.rt_writing import write_structures
from motionmodel.io.images import write_series, write_volume
from motionmodel.io.results import write_result
from motionmodel.panels import dialogs
from motionmodel.scene.annotations import marks
from motionmodel.scene.decisions import DecisionSettings
from motionmodel.scene.display import layouts, views
from motionmodel.scene.nodes.image_refs import places_of
from motionmodel.scene.nodes.images import frame_count, frame_of, go_to_frame, read_series
from Testing.clinical.cases import ball, box_dose, write_dose, write_phases, write_plan
from Testing.io.dicom_files import AXIAL, clock, image, item, values
from Testing.scene import studies


@pytest.fixture
def panel(window):
    window.resize(900, 600)
    return window.select_module("MotionTrack")


@pytest.fixture
def open_as(window, panel, monkeypatch):
    """Open a path among the inputs, giving these answers to any question. Returns what was recognised."""

    def run(role, path, **answers):
        monkeypatch.setattr(dialogs, "ask_file", lambda *_: path)
        monkeypatch.setattr(dialogs, "ask_values", lambda _, __, fields: {f: answers[f](fields[f]) for f in fields})
        panel.turn_to("Inputs")
        panel.tabs["Inputs"].inputs[role].file_button.click()
        panel.tasks.wait()
        window.settle()
        return panel.tabs["Patient"].summary.text

    return run


def test_four_slices_at_25_times_are_not_one_volume_of_100(window, open_as, tmp_path):
    for n in range(100):
        image(tmp_path / f"{n}", n, (0, 0, -4 * (n // 25)), AcquisitionTime=clock(n / 4))
    assert open_as("cine", tmp_path).startswith("Multi-slice series: 4 positions × 25 frames, 24.8 s")
    open_as("image", tmp_path)
    assert "unsorted slices" in window.host.errors.pop()


def test_an_enhanced_multi_frame_file_comes_out_in_order_and_can_be_cut_into_a_cine(panel, open_as, tmp_path):
    frames = [(phase, depth) for depth in (6, 0, 3) for phase in (50, 0)]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=(0, 0, depth))],
            RespiratorySynchronizationSequence=[item(NominalPercentageOfRespiratoryPhase=phase)],
        )
        for phase, depth in frames
    ]
    shared = [item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])]
    pixels = np.array([np.full((4, 6), sum(frame)) for frame in frames], np.uint16)
    image(tmp_path / "a", pixels, None, PerFrameFunctionalGroupsSequence=groups, SharedFunctionalGroupsSequence=shared)
    assert open_as("image", tmp_path / "a").startswith("4D image: 2 phases")
    assert values(read_series(panel.session.settings.image)) == [[0, 3, 6], [50, 53, 56]]

    views.move_slice(layouts.SAGITTAL, (2, 0, 0))
    panel.tabs["Inputs"].cut_button.click()
    cine = read_series(panel.session.settings.cine)
    assert (cine.grids[0].plane, cine.grids[0].centre[0], cine.times_s) == ("sagittal", pytest.approx(2), None)
    assert [frame.sample([(2, 3, 3)])[0] for frame in cine.images] == pytest.approx([3, 53], abs=0.1)


def test_the_user_chooses_among_series_and_gives_missing_geometry(open_as, tmp_path):
    for series, count in ((1, 2), (2, 3)):
        bare = {"ImageOrientationPatient": None, "PixelSpacing": None, "FrameTime": 100, "Modality": "US"}
        image(tmp_path / f"{series}", np.ones((count, 4, 6), np.uint8), None, series, **bare)
    answers = {"Series": lambda names: names[1], "Pixel size": lambda _: 0.5, "Plane": lambda _: "coronal"}
    said = open_as("cine", tmp_path, **answers)
    assert said.splitlines()[0] == "Cine: 3 frames, 0.2 s, coronal, 0.5 × 0.5 mm."


def test_a_stack_opened_as_the_cine_becomes_frames(open_as, tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(np.arange(120, dtype=np.int16).reshape(5, 4, 6)), tmp_path / "clip.nrrd")
    assert open_as("cine", tmp_path / "clip.nrrd", **{"Frame interval": lambda _: 0.5}).startswith(
        "Cine: 5 frames, 2 s"
    )


@pytest.mark.parametrize("role", ["cine", "image"])
def test_a_file_that_is_no_image_is_named_and_changes_nothing(window, open_as, tmp_path, role):
    (tmp_path / "letter.doc").write_text("Dear colleague")
    open_as(role, tmp_path / "letter.doc")
    assert "letter.doc" in window.host.errors.pop()
    assert window.application.scene.GetFirstNodeByClass("vtkMRMLScalarVolumeNode") is None


def test_a_result_from_the_command_line_plays_with_its_own_cine_only(window, panel, tmp_path):
    patient = studies.patient()
    write_series(tmp_path / "cine.seq.nrrd", patient.cine, compress=False)
    write_result(tmp_path / "result", replace(studies.result(), landmarks=patient.landmarks, rois=(patient.tumour,)))
    for names in (["result"], ["result", "cine.seq.nrrd"]):
        window.open_files([tmp_path / name for name in names])
        panel.tasks.wait()
    (message,) = window.host.errors
    assert "own cine" in message
    panel.session.choose(layers=studies.LAYERS, layout="compare")
    go_to_frame(panel.session.settings.cine, studies.inhale_frame())
    window.settle()
    assert panel.tabs["Motion"].widget.visible
    studies.assert_everything_is_at(studies.inhale_frame(), window.application.views[layouts.PREDICTED])

    panel.turn_to("Inputs")
    window.settle()
    assert panel.tabs["Inputs"].inputs["landmarks"].selector.currentNode().GetName() == "result landmarks"


def test_files_from_the_command_line_find_their_places(window, panel, data):
    folder = data / "liver-mri/subject18"
    window.open_files([folder / n for n in ("exhale.mrk.json", "exhale.nrrd", "inhale1-coronal.nrrd", "inhale2.nrrd")])
    panel.tasks.wait()
    settings = panel.session.settings
    names = [node.GetName() for node in (settings.cine, settings.image, settings.second_image)]
    assert names == ["inhale1-coronal", "exhale", "inhale2"]
    assert settings.landmarks.GetNumberOfControlPoints() == 52
    window.settle()
    assert not panel.player.widget.visible  # Nothing has several images to play.


def test_opened_landmarks_are_shown_on_the_image_that_they_belong_to(window, panel, open_as, data):
    folder = data / "liver-mri/subject18"
    open_as("image", folder / "exhale.nrrd")
    open_as("second_image", folder / "inhale1.nrrd")
    open_as("landmarks", folder / "exhale.mrk.json")
    assert panel.session.shown is panel.session.settings.image


@pytest.fixture
def folder(tmp_path):
    """A 4D-CT with its average, contours on its second phase and a dose; a cine; and a trace."""
    grid, rng = Grid.centred((12, 12, 12), 3, (0, 0, 0)), np.random.default_rng(0)
    images = [Volume(rng.integers(0, 999, grid.shape, np.int16), grid) for _ in range(3)]
    (second,) = find_volumes(write_phases(tmp_path / "ct", Series(images)), images[1:2])
    structures = [(ball(mm, name=name), "ORGAN") for mm, name in ((12, "Liver"), (6, "GTV"), (9, "ITV"))]
    write_structures(tmp_path / "rs.dcm", structures, second, 9)
    write_volume(tmp_path / "average.nrrd", images[0])
    write_dose(tmp_path / "rd.dcm", box_dose((0, 0, 0), 10.0, spacing=6.0))
    write_plan(tmp_path / "rp.dcm", fractions=8)
    write_series(tmp_path / "cine.seq.nrrd", Series(studies.patient().cine.images[:3], np.arange(3) / 4))
    (tmp_path / "rpm.csv").write_text("time,amplitude\n" + "".join(f"{n / 5},{np.sin(n / 3):.3f}\n" for n in range(99)))
    (tmp_path / "notes.txt").write_text("Seen on Tuesday.")
    return tmp_path


def test_one_folder_gives_every_input_with_no_question(window, panel, folder, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: folder)
    monkeypatch.setattr(dialogs, "ask_values", lambda *asked: pytest.fail(f"asked {asked}"))
    panel.tabs["Patient"].open_button.click()
    panel.tasks.wait()
    window.settle()
    settings, listed = panel.session.settings, panel.tabs["Patient"].structures.table.rows
    assert window.host.errors == []
    assert (frame_count(settings.cine), frame_count(settings.image), settings.trace.GetNumberOfRows()) == (3, 3, 99)
    assert [row[:2] for row in listed] == [("Liver", "moves"), ("GTV", "target"), ("ITV", "stays still")]
    segments = marks.read_segments(settings.segmentation)
    assert {segment.place for segment in segments} == {places_of(settings.image)[1]}
    assert (len({segment.colour for segment in segments}), segments[1].colour) == (3, marks.TUMOUR_COLOUR)
    assert (panel.session.shown, frame_of(settings.image)) == (settings.image, 1)
    assert (DecisionSettings().dosed_image, DecisionSettings().fractions) == (settings.image, 8)
    assert panel.main_button.text == "Track the cine"


def test_a_choice_is_asked_for_once_and_another_patient_keeps_nothing_of_the_last(window, panel, folder, monkeypatch):
    asked = []

    def ask(_window, _question, fields):
        asked.append(list(fields))
        return {caption: texts[1 if caption == "Cine" else 0] for caption, texts in fields.items()}

    monkeypatch.setattr(dialogs, "ask_values", ask)
    write_series(folder / "later.seq.nrrd", Series(studies.patient().cine.images[:5], np.arange(5) / 4))
    (folder / "rs.dcm").unlink()
    studies.shown()
    panel.open_files([folder])
    panel.tasks.wait()
    settings = panel.session.settings
    assert (asked, window.host.errors) == ([["Cine"], ["These are of"]], [])
    assert (frame_count(settings.cine), settings.landmarks, settings.segmentation) == (5, None, None)
    panel.turn_to("Motion")
    card = panel.tabs["Motion"].card
    assert (card.figures, "other images are now chosen" in card.warning.text) == ({}, True)
