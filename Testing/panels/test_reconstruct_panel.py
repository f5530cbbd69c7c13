import numpy as np
import pytest
import slicer

from motionmodel.imaging import Landmarks
from motionmodel.io.images import read_series, write_series
from motionmodel.panels import dialogs
from motionmodel.panels.reconstruct.self_test import self_test
from motionmodel.phantom import Phantom, breathing
from motionmodel.phantom.acquisition import Protocol, acquire
from motionmodel.scene.annotations import marks
from motionmodel.scene.nodes import images
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.workflows.simulated_slices import write_acquisition
from Testing.reconstruction import scans


@pytest.fixture
def panel(window):
    return window.select_module("MotionReconstruct")


def press(panel, button):
    assert button.enabled
    button.click()
    panel.tasks.wait()


def take(panel, series):
    panel.start_on(panel.logic.take(lambda _: series))
    panel.tasks.wait()


def dome_rows(image):
    """In a cut through the slid dome, the row at which each slice turns bright."""
    return (image.data[0] < 0.5).sum(axis=1)


def test_slices_are_sorted_sent_on_and_tracked_to_the_truth(window, panel, tmp_path, monkeypatch):
    patient, protocol = Phantom(2), Protocol(positions=14, frames=36, interval_s=0.25, pixel_mm=5.0, thickness_mm=7.0)
    write_acquisition(tmp_path / "slices", acquire(patient, protocol, breathing(protocol.times_s, 2)).series, "dicom")
    monkeypatch.setattr(dialogs, "ask_folder", lambda *_: tmp_path / "slices")
    press(panel, panel.folder_button)
    assert "14 sagittal positions, 7 mm apart" in panel.description.text
    panel.bins.value = 4
    press(panel, panel.sort_button)
    press(panel, panel.send_button)
    assert not panel.figure_views.is_shown

    track = window.select_module("MotionTrack")
    assert track.session.settings.image is panel.logic.node
    times = np.arange(16) * 0.25
    breaths = breathing(times, 7)
    cine = images.add_series(patient.cine(times, breaths, patient.plane("sagittal", 4.0)), "Cine")
    # The point is marked on the sorted image's exhale, as a user would mark it.
    images.go_to_frame(panel.logic.node, 2)
    target = marks.add_landmarks(
        Landmarks(("target",), patient.tumour.centroid[None]), "Marks", ImageRef(key_of(panel.logic.node), 2)
    )
    track.session.choose(cine=cine, landmarks=target)
    window.settle()
    press(track, track.main_button)
    assert window.host.errors == []
    truth = np.array([patient.move(patient.tumour.centroid, breath) for breath in breaths])
    assert np.ptp(truth[:, 2]) > 10
    tracked = track.session.study.result.trajectories().positions[:, 0]
    assert np.linalg.norm(tracked - truth, axis=1).mean() < 2.0


def test_the_cut_shows_steps_before_sorting_and_none_after(window, panel):
    take(panel, scans.slid(scans.even_breaths(8)).series)
    assert set(panel.figure_views.volumes) == {"Sorting1", "Sorting2"}
    press(panel, panel.sort_button)
    window.settle()
    unsorted, inhale = (images.read_volume(panel.figure_views.volumes[f"Sorting{n}"]) for n in (2, 3))
    assert unsorted.grid.plane == "coronal"
    assert np.ptp(dome_rows(unsorted)) >= 3
    assert np.ptp(dome_rows(inhale)) <= 1
    at_inhale = dome_rows(inhale).mean()
    panel.volume.slider.value = 5
    assert at_inhale - dome_rows(images.read_volume(panel.figure_views.volumes["Sorting3"])).mean() > 3
    assert window.application.views["Sorting3"].picture().std() > 20


def test_an_end_exhale_is_moved_removed_and_found_again(panel):
    take(panel, scans.slid(scans.even_breaths()).series)
    press(panel, panel.sort_button)

    def plotted():
        series = next(each for each in panel.figure_views.chart.series if each.GetName() == "End-exhale")
        times = slicer.util.arrayFromTableColumn(series.GetTableNode(), "time")
        return np.rint(times / 0.25).astype(int) - 48 * panel.position.slider.value

    found = plotted()
    panel.frame.slider.value = int(found[1]) + 2
    press(panel, panel.mark_button)
    assert plotted().tolist() == [found[0], found[1] + 2, *found[2:]]
    assert not panel.send_button.enabled
    assert panel.mark_button.text == "Remove this end-exhale"
    press(panel, panel.mark_button)
    assert plotted().tolist() == [found[0], *found[2:]]
    press(panel, panel.reset_button)
    assert plotted().tolist() == found.tolist()


def test_sorting_again_replaces_the_image_and_saving_writes_it(window, panel, tmp_path, monkeypatch):
    take(panel, scans.slid(scans.even_breaths()).series)
    press(panel, panel.sort_button)
    panel.bins.value = 6
    press(panel, panel.sort_button)
    assert slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLSequenceNode") == 1
    monkeypatch.setattr(dialogs, "ask_new_file", lambda *_: tmp_path / "out" / "4d.seq.nrrd")
    press(panel, panel.save_button)
    saved, shown = read_series(tmp_path / "out" / "4d.seq.nrrd"), images.read_series(panel.logic.node)
    assert [a.equals(b) for a, b in zip(saved.images, shown.images, strict=True)] == [True] * 6
    assert len((tmp_path / "out" / "4d-order.csv").read_text().splitlines()) == 1 + 6 * 5
    window.application.close_scene()
    assert not panel.sort_button.enabled


def test_cancel_and_bad_slices_leave_the_earlier_work_as_it_was(window, panel, tmp_path, wait_until):
    take(panel, scans.slid(scans.even_breaths()).series)
    before = panel.logic.breathing
    panel.sample_button.click()
    wait_until(lambda: panel.tasks.stage.text == "Imaging")
    press(panel, panel.tasks.cancel_button)
    write_series(tmp_path / "brief", scans.slid(scans.even_breaths(frames=5)).series)
    panel.open_files([tmp_path / "brief"])
    panel.tasks.wait()
    assert ["too few frames" in error for error in window.host.errors] == [True]
    assert panel.logic.breathing is before


def test_the_self_test_passes(window):
    self_test(window.host)
    assert window.host.errors == []
