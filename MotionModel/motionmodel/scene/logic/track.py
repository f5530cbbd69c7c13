"""Motion Track's job: the scene's images to files, ``fit`` and ``track`` in the worker, and the result back again."""

import importlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.imaging import Landmarks
from motionmodel.methods.table import DEFAULT
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.progress import Progress
from motionmodel.scene.display.motion import imaged_body
from motionmodel.scene.inputs import rough_targets, take_snapshot
from motionmodel.scene.logic.job_files import JobFiles, job_files
from motionmodel.scene.logic.method_choice import chosen_method
from motionmodel.scene.logic.models import FittedModels
from motionmodel.scene.logic.tasks import InThread, Runner, Task, in_worker
from motionmodel.scene.nodes.images import browser_of, frame_count
from motionmodel.scene.nodes.lifetime import in_scene
from motionmodel.scene.session import current
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.workflows.messages import StageProgress

OWN_HORIZONS_MS = range(100, 1001, 100)
"""Other methods than the default may forecast in a way of their own, which only the worker can do."""

_CINE_CHANGED = "The cine was deleted or changed while it was being tracked, so there is no result."


class TrackLogic:
    """Tracks the nodes that the ``session``'s settings choose, with or without the panel."""

    def __init__(self, run: Runner) -> None:
        self._run, self.session, self.models = run, current(), FittedModels()

    def track(self, **choices: Any) -> TrackedCine:
        """Make these ``TrackSettings`` choices, track, and show the result. Raises ``InputError`` for bad input."""
        self.session.choose(**choices)
        if not self._run(self.tracking()) or (tracked := self.session.study) is None:
            raise InputError(_CINE_CHANGED)
        return tracked

    def tracking(self) -> Task:
        """Returns whether there is a new result."""
        session, settings = self.session, self.session.settings
        snapshot, chosen = take_snapshot(settings), chosen_method(settings)
        targets = rough_targets(settings) if chosen.needs_targets else (Landmarks(), None)
        horizons = () if chosen.method == DEFAULT else (*OWN_HORIZONS_MS, settings.horizon_ms)
        with job_files() as files:
            out = files.new(".result", "The result")
            file = yield InThread(
                "Writing the images", lambda _: self.models.write(files, snapshot.volumes, snapshot.model)
            )

            def prepare() -> tuple[Any, Any]:
                from motionmodel.workflows.fitted_tracking import FitAndTrackRequest, fit_and_track

                request = workflows.TrackRequest(
                    files.write(snapshot.cine),
                    out,
                    horizons,
                    model=file.path,
                    annotations=_write_targets(files, *targets, file.known),
                    setup=files.write_setup(snapshot.setup),
                    method=chosen.method,
                    weights=chosen.weights,
                    correct=chosen.correct,
                )
                return fit_and_track, FitAndTrackRequest(file.fit, request)

            try:
                yield from in_worker("Starting", prepare)
            except InputError:
                yield from self.models.read(file)  # The model may be good, and only the set-up wrong.
                raise
            model = yield from self.models.read(file)
            result = yield InThread("Reading the result", partial(read_tracked, out))
        body = yield InThread("Preparing the views", lambda _: imaged_body(result.model))
        # Review's table needs this, and the application would stand still for a second while it loaded.
        yield InThread("Preparing the views", lambda _: importlib.import_module("scipy.signal"))
        cine = snapshot.inputs.cine
        if not in_scene(cine) or frame_count(cine) != len(result):
            session.on_problem(_CINE_CHANGED)
            return False
        if (browser := browser_of(cine)) is not None and snapshot.cine.interval_s:
            browser.SetPlaybackRateFps(1 / snapshot.cine.interval_s)
        with_phases = None if chosen.method == DEFAULT else model
        session.accept(result, replace(snapshot.inputs, fitted=with_phases, weights=chosen.title))
        yield StageProgress("Preparing the views", 0.0)
        session.open_result(body)
        yield StageProgress("Preparing the views", 0.0)
        session.show_motion()
        return session.showing_motion


def read_tracked(folder: Path, _progress: Progress) -> TrackedMotion:
    """What ``track`` wrote, for a step in a thread."""
    from motionmodel.io.results import read_result

    return read_result(folder)


def _write_targets(files: JobFiles, targets: Landmarks, frame: int | None, model: PatientModel | None) -> Any:
    """They lie on a ``frame`` of the cine, or else on the reference."""
    from motionmodel.io.annotations import write_landmarks

    if not len(targets):
        return workflows.Annotations()
    write_landmarks(path := files.new(".mrk.json", "The targets"), targets)
    phase = model.reference_phase if model and frame is None else None
    return workflows.Annotations(path, drawn_on_frame=frame, drawn_on_phase=phase)
