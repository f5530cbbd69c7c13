"""Slicer's DICOM browser, with our plugin."""

import re

import numpy as np
import pytest
import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin, DICOMUtils

from motionmodel.imaging import Roi, Series
from motionmodel.io.dicom.rt_series import find_volumes
from motionmodel.io.dicom.rt_writing import write_structures
from motionmodel.io.images import read_series
from motionmodel.phantom import Phantom, breathing
from motionmodel.phantom.acquisition import Protocol, acquire
from motionmodel.scene import session
from motionmodel.scene.annotations import marks
from motionmodel.scene.nodes import images
from motionmodel.workflows.simulated_slices import write_acquisition
from Testing.clinical.cases import write_phases
from Testing.desktop.looking import shows_an_image


def load(desktop, folder):
    """Import a folder, select all its series in the browser, and press Load."""
    DICOMUtils.importDicom(str(folder), slicer.dicomDatabase, copyFiles=True)
    desktop.select_module("DICOM")
    database, browser = slicer.dicomDatabase, slicer.modules.DICOMWidget.browserWidget
    studies = [study for patient in database.patients() for study in database.studiesForPatient(patient)]
    browser.onSeriesSelected([series for study in studies for series in database.seriesForStudy(study)])
    desktop.click(browser.loadButton)
    desktop.wait_until(lambda: not browser.visible)
    desktop.settle(0.3)
    check_log(desktop)


def check_log(desktop):
    """Slicer's reader of plain volumes examines every series too, and logs what it cannot make of them."""
    assert [entry for entry in desktop.take_log() if not re.search("DICOM(Utils|ScalarVolumePlugin).py:", entry)] == []


def volumes():
    return [node for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode") if not node.GetHideFromEditors()]


@pytest.mark.parametrize(
    ("folder", "role", "count"), [("liver-cine/varying-depth", "cine", 498), ("thorax-4dct", "image", 10)]
)
def test_a_real_cine_and_a_real_4d_ct_each_load_as_one_sequence(desktop, dicom_database, data, folder, role, count):
    load(desktop, data / folder)
    (node,) = volumes()
    loaded, direct = images.read_series(node), read_series(data / folder)
    assert len(loaded) == count
    assert all(a.equals(b) for a, b in zip(loaded.images, direct.images, strict=True))
    assert node.GetParentTransformNode() is None
    assert getattr(session.current().settings, role) is node
    assert slicer.modules.sequences.toolBar().activeBrowserNode() is images.browser_of(node)
    assert shows_an_image(desktop.picture("Yellow"))


@pytest.fixture(scope="module")
def patient():
    return Phantom(0, "ct", spacing_mm=8.0)


def write_contoured(folder, patient, phases):
    """Phases as a series each, with the tumour drawn on the last."""
    sources = find_volumes(write_phases(folder, Series(phases)), phases)
    write_structures(folder / "rs.dcm", [(Roi("GTV", patient.tumour.mask), "GTV")], sources[-1], 99)


@pytest.mark.parametrize("layout", ["dicom", "dicom-per-position"])
def test_a_multi_slice_scan_opens_in_motion_reconstruct(desktop, dicom_database, tmp_path, patient, layout):
    protocol = Protocol(positions=4, frames=36, interval_s=0.25, pixel_mm=6.0)
    write_acquisition(tmp_path / "scan", acquire(patient, protocol, breathing(protocol.times_s)).series, layout)
    load(desktop, tmp_path / "scan")
    assert slicer.util.selectedModule() == "MotionReconstruct"
    desktop.finish(panel := desktop.select_module("MotionReconstruct"))
    assert panel.description.text.startswith("4 sagittal positions")
    assert shows_an_image(desktop.picture("Sorting1"))
    assert volumes() == []


@pytest.mark.parametrize("count", [1, 3])
def test_a_structure_set_reaches_motion_track_with_its_image(desktop, dicom_database, tmp_path, patient, count):
    write_contoured(tmp_path / "plan", patient, patient.phases(4).images[3 - count : 3])
    load(desktop, tmp_path / "plan")
    assert slicer.util.selectedModule() == "MotionTrack"
    desktop.finish(desktop.select_module("MotionTrack"))
    settings = session.current().settings
    assert images.frame_count(settings.image) == count
    (segment,) = marks.read_segments(settings.segmentation)
    assert (segment.name, segment.place.frame) == ("GTV", count - 1)
    np.testing.assert_allclose(marks.read_roi(settings.segmentation, segment).centroid, patient.tumour.centroid, atol=3)


def test_slicer_rt_keeps_its_objects_and_slicer_its_plain_volumes(
    desktop, dicom_database, tmp_path, patient, monkeypatch
):
    class SlicerRt(DICOMPlugin):
        """With the name and the confidence of SlicerRT's plugin."""

        def examineForImport(self, series):
            loadable = DICOMLoadable()
            (loadable.files,) = [files for files in series if len(files) == 1]
            loadable.confidence = 1.0
            return [loadable]

        def load(self, loadable):
            loaded.append(loadable)
            return True

    loaded = []
    monkeypatch.setitem(slicer.modules.dicomPlugins, "DicomRtImportExportPlugin", SlicerRt)
    write_contoured(tmp_path / "plan", patient, [patient.phases(4).images[2]])
    DICOMUtils.importDicom(str(tmp_path / "plan"), dicom_database)
    DICOMUtils.loadPatientByUID(dicom_database.patients()[0])
    desktop.settle(0.3)
    assert (len(loaded), len(volumes()), slicer.util.selectedModule()) == (1, 1, "Data")
    assert session.current().settings.image is None


def offers(folder):
    """Each reader's loadables for a folder, with the default ones ticked."""
    database = slicer.dicomDatabase
    DICOMUtils.importDicom(str(folder), database)
    (study,) = database.studiesForPatient(database.patients()[0])
    found, _ = DICOMUtils.getLoadablesFromFileLists(
        [database.filesForSeries(s) for s in database.seriesForStudy(study)]
    )
    DICOMUtils.selectHighestConfidenceLoadables(found)
    return found, next(loadables for plugin, loadables in found.items() if plugin.loadType == "MotionModel")


def test_a_phase_that_is_unticked_is_left_out(desktop, dicom_database, tmp_path, patient):
    found, ours = offers(write_phases(tmp_path / "scan", patient.phases(4)))
    next(loadable for loadable in ours if "25%" in loadable.name).selected = False
    DICOMUtils.loadLoadables(found)
    (node,) = volumes()
    assert images.read_series(node).phases_percent.tolist() == [0, 50, 75]


def test_a_cine_of_one_heartbeat_is_offered_but_not_chosen(desktop, dicom_database, tmp_path, patient):
    times = 0.04 * np.arange(20)
    write_acquisition(tmp_path / "scan", patient.cine(times, breathing(times), patient.plane("sagittal", 8.0)), "dicom")
    assert [loadable.selected for loadable in offers(tmp_path / "scan")[1]] == [False]
    check_log(desktop)
