"""Each module's logic, as a script uses it: with no panel, and here with no Qt either."""

import numpy as np
import pytest

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.io.images import write_series
from motionmodel.progress import silent
from motionmodel.scene.annotations import marks
from motionmodel.scene.inputs import add_model
from motionmodel.scene.logic import library
from motionmodel.scene.logic.lessons import LessonsLogic
from motionmodel.scene.logic.reconstruct import ReconstructLogic
from motionmodel.scene.logic.tasks import InThread, InWorker
from motionmodel.scene.logic.track import TrackLogic
from motionmodel.scene.logic.train import TrainLogic
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import add_series, frame_count
from Testing.scene import studies
from Testing.scene.studies import patient, truth

pytestmark = pytest.mark.usefixtures("scene")


def run_here(task):
    answer = None
    try:
        while True:
            match task.send(answer):
                case InThread(_, work):
                    answer = work(silent)
                case InWorker(_, workflow, request):
                    answer = workflow(request)
                case _:
                    answer = None
    except StopIteration as end:
        return end.value


def test_a_script_tracks_the_scenes_nodes():
    logic, image = TrackLogic(run_here), add_model(studies.model(), "model")
    with pytest.raises(InputError, match="no cine"):
        logic.track()
    landmarks = marks.add_landmarks(patient().landmarks, place=ImageRef(key_of(image)))
    tracked = logic.track(cine=add_series(patient().cine, "cine"), image=image, landmarks=landmarks)
    frame = studies.inhale_frame()
    assert np.linalg.norm(tracked.paths.positions[frame] - truth(patient().landmarks.points, frame), axis=1).mean() < 2
    assert logic.session.showing_motion


def test_a_script_sorts_slices(tmp_path):
    scan = workflows.simulate(
        workflows.SimulateRequest(
            tmp_path / "scan", voxel_mm=8, pixel_mm=5, duration_s=1, phases=0, positions=3, frames=45
        )
    )
    node = ReconstructLogic(run_here).reconstruct(scan.slices, "amplitude")
    assert frame_count(node) == 10


def test_a_script_trains_and_personalises(tmp_path, monkeypatch):
    monkeypatch.setenv(library.FOLDER_VARIABLE, str(tmp_path / "models"))
    for name in "ab":
        write_series(tmp_path / "subjects" / f"{name}.seq.nrrd", patient().cine, compress=False)
    logic = TrainLogic(run_here)
    model = logic.train("Mine", "msed-st", [tmp_path / "subjects"], steps=2, batch=2, checked_samples=2)
    assert (model.name, model.record["subjects"] > 0, model.job) == ("Mine", True, None)
    TrackLogic(run_here).session.choose(
        cine=add_series(patient().cine, "cine"), image=add_model(studies.model(), "model")
    )
    name, result = logic.personalise("cvae", on_cine=True, steps=1)
    assert library.chosen("cvae", name).record["error_mm"] == result.after_mm


def test_the_library_is_where_qt_keeps_a_users_data(monkeypatch):
    from PySide6.QtCore import QStandardPaths

    monkeypatch.delenv(library.FOLDER_VARIABLE, raising=False)
    assert str(library.folder().parents[1]) == QStandardPaths.writableLocation(QStandardPaths.GenericDataLocation)


def test_a_script_shows_a_lesson_and_gives_the_views_back():
    logic = LessonsLogic()
    assert len(logic.show(0).pictures) == len(logic.views.volumes) > 0
    logic.views.clear()
    assert not logic.views.is_shown
