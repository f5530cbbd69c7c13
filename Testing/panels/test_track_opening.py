from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from PySide6.QtWidgets import QPushButton

from motionmodel.io.images import write_series
from motionmodel.io.results import write_result
from motionmodel.panels import dialogs
from motionmodel.scene.display import views
from motionmodel.scene.nodes.images import go_to_frame, read_series
from motionmodel.standalone.pythonqt.proxies import native_of
from Testing.io.dicom_files import AXIAL, clock, image, item, values
from Testing.scene import studies


@pytest.fixture
def panel(window):
    window.resize(900, 600)
    return window.select_module("MotionTrack")


@pytest.fixture
def open_as(window, panel, monkeypatch):
    """Open a path from the Load tab, giving these answers to any question. Returns what was recognised."""

    def run(role, path, **answers):
        monkeypatch.setattr(dialogs, "ask_file", lambda *_: path)
        monkeypatch.setattr(dialogs, "ask_values", lambda _, __, fields: {f: answers[f](fields[f]) for f in fields})
        panel.tabs["Load"].inputs[role].file_button.click()
        panel.tasks.wait()
        window.settle()
        return panel.tabs["Load"].inputs[role].description.text

    return run


def test_four_slices_at_25_times_are_not_one_volume_of_100(window, open_as, tmp_path):
    for n in range(100):
        image(tmp_path / f"{n}", n, (0, 0, -4 * (n // 25)), AcquisitionTime=clock(n / 4))
    assert open_as("cine", tmp_path).startswith("Multi-slice series: 4 positions × 25 frames at 4.0 a second")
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

    views.move_slice("Yellow", (2, 0, 0))
    panel.tabs["Load"].cut_button.click()
    cine = read_series(panel.session.settings.cine)
    assert (cine.grids[0].plane, cine.grids[0].centre[0], cine.times_s) == ("sagittal", pytest.approx(2), None)
    assert [frame.sample([(2, 3, 3)])[0] for frame in cine.images] == pytest.approx([3, 53], abs=0.1)


def test_the_user_chooses_among_series_and_gives_missing_geometry(open_as, tmp_path):
    for series, count in ((1, 2), (2, 3)):
        bare = {"ImageOrientationPatient": None, "PixelSpacing": None, "FrameTime": 100, "Modality": "US"}
        image(tmp_path / f"{series}", np.ones((count, 4, 6), np.uint8), None, series, **bare)
    answers = {"Series": lambda names: names[1], "Pixel size": lambda _: 0.5, "Plane": lambda _: "coronal"}
    said = open_as("cine", tmp_path, **answers)
    assert said == "Cine: 3 frames at 10.0 a second (0 s), coronal, 6 × 4 pixels of 0.5 × 0.5 mm."


def test_a_stack_opened_as_the_cine_becomes_frames(open_as, tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(np.arange(120, dtype=np.int16).reshape(5, 4, 6)), tmp_path / "clip.nrrd")
    assert open_as("cine", tmp_path / "clip.nrrd", **{"Frame interval": lambda _: 0.5}).startswith(
        "Cine: 5 frames at 2"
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
    go_to_frame(panel.session.settings.cine, studies.inhale_frame())
    window.settle()
    assert panel.tabs["Review"].widget.visible
    studies.assert_everything_is_at(studies.inhale_frame(), window.application.views[views.PREDICTED])

    panel.turn_to("Annotate")
    window.settle()
    assert panel.tabs["Annotate"].landmarks.currentNode().GetName() == "result landmarks"


def test_files_from_the_command_line_find_their_places(window, panel, data):
    folder = data / "liver-mri/subject18"
    window.open_files([folder / n for n in ("exhale.mrk.json", "exhale.nrrd", "inhale1-coronal.nrrd", "inhale2.nrrd")])
    panel.tasks.wait()
    settings = panel.session.settings
    names = [node.GetName() for node in (settings.cine, settings.image, settings.second_image)]
    assert names == ["inhale1-coronal", "exhale", "inhale2"]
    assert settings.landmarks.GetNumberOfControlPoints() == 52
    window.settle()
    assert not panel.player.visible  # One slice has nothing to play.


def test_opened_landmarks_are_shown_on_the_image_that_they_belong_to(window, panel, open_as, data, monkeypatch):
    folder = data / "liver-mri/subject18"
    open_as("image", folder / "exhale.nrrd")
    open_as("second_image", folder / "inhale1.nrrd")
    panel.turn_to("Annotate")
    monkeypatch.setattr(dialogs, "ask_file", lambda *_: folder / "exhale.mrk.json")
    native_of(panel.tabs["Annotate"].landmarks.parent()).findChild(QPushButton).click()
    panel.tasks.wait()
    assert panel.session.shown is panel.session.settings.image
