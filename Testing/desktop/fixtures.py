"""The fixtures of the desktop tests."""

import json
import os
from pathlib import Path

import pytest
import slicer

from motionmodel.scene.logic import library
from Testing.desktop.driver import Desktop
from Testing.real_data import DATA


@pytest.fixture(scope="session")
def _desktop():
    return Desktop(Path(json.loads(os.environ["MOTIONMODEL_TESTS"])["out"], "screenshots"))


@pytest.fixture
def desktop(_desktop, tmp_path, monkeypatch, request):
    """Slicer with an empty scene. The test fails on a logged warning, an unexpected dialog or too large a window."""
    monkeypatch.setenv(library.FOLDER_VARIABLE, str(tmp_path / "library"))
    _desktop.begin()
    yield _desktop
    _desktop.screenshot(f"end-of-{request.node.originalname}")
    problems = _desktop.end()
    assert not problems, "\n".join(problems)


@pytest.fixture(scope="session")
def data():
    """The folder of real public images."""
    if not DATA.is_dir():
        pytest.skip(f"no real data at {DATA}; set MOTIONMODEL_DATA")
    return DATA


@pytest.fixture
def dicom_database(desktop, tmp_path):
    """An empty DICOM database, in place of the user's."""
    from DICOMLib import DICOMUtils

    with DICOMUtils.TemporaryDICOMDatabase(str(tmp_path / "database")):
        yield slicer.dicomDatabase
