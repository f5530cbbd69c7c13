"""The Track job: the scene's images to files, ``fit`` and ``track`` in the worker, and the result back again."""

import importlib
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motionmodel.imaging import Landmarks, Series
from motionmodel.methods.table import DEFAULT
from motionmodel.motion import PatientModel
from motionmodel.panels.tasks import InThread, InWorker, Task, TaskProgress
from motionmodel.panels.track.method_box import chosen_method
from motionmodel.scene.display.motion import imaged_body
from motionmodel.scene.inputs import Snapshot, rough_targets, take_snapshot
from motionmodel.scene.logic.job_files import JobFiles, job_files
from motionmodel.scene.nodes.images import browser_of, frame_count
from motionmodel.scene.nodes.lifetime import in_scene
from motionmodel.scene.session import Session

OWN_HORIZONS_MS = range(100, 1001, 100)
"""Other methods than the default may forecast in a way of their own, which only the worker can do."""


def tracked(files: JobFiles, options: Sequence[object], stage: str = "Tracking") -> Task:
    """Returns the ``TrackedMotion`` of ``track OPTIONS``."""
    from motionmodel.io.results import read_result

    out = files.new(".result", "The result")
    yield InWorker(stage, ["track", *options, "--out", out])
    return (yield InThread("Reading the result", lambda _: read_result(out)))


def fitted(files: JobFiles, volumes: Sequence[Series], out: Path, options: Sequence[object] = ()) -> Task:
    """Returns the ``PatientModel`` that ``fit VOLUMES OPTIONS`` has written at ``out``."""
    from motionmodel.io.models import read_model

    paths = yield InThread("Writing the images", lambda _: [*map(files.write, volumes)])
    yield InWorker("Fitting the model", ["fit", *paths, *options, "--out", out])
    return (yield InThread("Reading the model", lambda _: read_model(out)))


class Tracking:
    """Remembers the last model that was fitted, so that another cine or method skips that step."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._fitted: dict[int, PatientModel] = {}

    def forget(self) -> None:
        self._fitted.clear()

    def run(self) -> Task:
        """Returns whether there is a new result."""
        session, settings = self._session, self._session.settings
        snapshot, chosen = take_snapshot(settings), chosen_method(settings)
        targets, frame = rough_targets(settings) if chosen.needs_targets else (Landmarks(), None)
        horizons = [] if chosen.method == DEFAULT else [*OWN_HORIZONS_MS, settings.horizon_ms]
        with job_files() as files:
            cine_file = yield InThread("Writing the images", lambda _: files.write(snapshot.cine))
            model, options = yield from self.placed_model(snapshot, files)
            options += [*chosen.options, *(f"--horizon={horizon}" for horizon in horizons)]
            if len(targets):
                options += _target_options(files, targets, frame, model)
            result = yield from tracked(files, [cine_file, *options])
        body = yield InThread("Preparing the views", lambda _: imaged_body(result.model))
        # Review's table needs this, and the application would stand still for a second while it loaded.
        yield InThread("Preparing the views", lambda _: importlib.import_module("scipy.signal"))
        cine = snapshot.inputs.cine
        if not in_scene(cine) or frame_count(cine) != len(result):
            session.on_problem("The cine was deleted or changed while it was being tracked, so there is no result.")
            return False
        if (browser := browser_of(cine)) is not None and snapshot.cine.interval_s:
            browser.SetPlaybackRateFps(1 / snapshot.cine.interval_s)
        with_phases = None if chosen.method == DEFAULT else model
        session.accept(result, replace(snapshot.inputs, fitted=with_phases, weights=chosen.title))
        yield TaskProgress("Preparing the views", 0.0)
        session.open_result(body)
        yield TaskProgress("Preparing the views", 0.0)
        session.show_motion()
        return session.showing_motion

    def placed_model(self, snapshot: Snapshot, files: JobFiles, device_options: Sequence[object] = ()) -> Task:
        """Returns the patient's model, fitted if need be, and the options that name it and the set-up."""
        from motionmodel.io.models import write_model

        if snapshot.model is None and not snapshot.volumes:
            return None, []
        options = yield InThread("Writing the images", lambda _: files.write_setup(snapshot.setup))
        key = yield InThread("Writing the images", lambda _: _checksum(snapshot.volumes))
        path = files.new(".model", "the 3D image")
        if (known := snapshot.model or self._fitted.get(key)) is not None:
            yield InThread("Writing the model", lambda _: write_model(path, known))
        else:
            self._fitted = {key: (yield from fitted(files, snapshot.volumes, path, device_options))}
        return known or self._fitted[key], [*options, "--model", path]


def _target_options(files: JobFiles, targets: Landmarks, frame: int | None, model: PatientModel) -> list[object]:
    from motionmodel.io.annotations import write_landmarks

    write_landmarks(path := files.new(".mrk.json", "The targets"), targets)
    where = f"--drawn-on-phase={model.reference_phase}" if frame is None else f"--drawn-on-frame={frame}"
    return ["--landmarks", path, where]


def _checksum(volumes: list[Series]) -> int:
    total = 0
    for image in (image for series in volumes for image in series.images):
        for part in (image.data, image.grid.affine):
            total = zlib.crc32(np.ascontiguousarray(part).data, total)
    return zlib.crc32(repr([series.source for series in volumes]).encode(), total)
