"""Motion Track's job: the scene's images to files, ``fit`` and ``track`` in the worker, and the result back again."""

import importlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.methods.table import DEFAULT
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.progress import Progress
from motionmodel.scene.display.anatomy import BodyMasks
from motionmodel.scene.inputs import DrawnTogether, drawn_structures, take_snapshot, volume_nodes
from motionmodel.scene.logic.assessing import Assessor
from motionmodel.scene.logic.job_files import JobFiles, job_files
from motionmodel.scene.logic.method_choice import chosen_method
from motionmodel.scene.logic.models import FittedModels
from motionmodel.scene.logic.tasks import InThread, Runner, Span, Task, in_worker
from motionmodel.scene.nodes.images import browser_of, frame_count, read_series
from motionmodel.scene.nodes.lifetime import in_scene
from motionmodel.scene.nodes.traces import read_columns
from motionmodel.scene.session import current
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.translation import tr as _
from motionmodel.workflows.messages import StageProgress

OWN_HORIZONS_MS = range(100, 1001, 100)
"""Other methods than the default may forecast in a way of their own, which only the worker can do."""

_FITTING = {"Registering phases": 0.4, "Registering": 0.5, "Building the model": 0.1}
_FRAMES_A_FIT = 600
"""About as many frames are tracked in the time that a model is fitted. This only shares out the progress bar."""
_CINE_CHANGED = _("The cine was deleted or changed while it was being tracked, so there is no result.")


class TrackLogic:
    """Tracks the nodes that the ``session``'s settings choose, with or without the panel."""

    def __init__(self, run: Runner) -> None:
        self._run, self.session, self.models = run, current(), FittedModels()
        self.assessor = Assessor(self.session)

    def track(self, **choices: Any) -> TrackedCine:
        """Make these ``TrackSettings`` choices, track, and show the result. Raises ``InputError`` for bad input."""
        self.session.choose(**choices)
        self.session.away = False
        if not self._run(self.tracking()) or (tracked := self.session.study) is None:
            raise InputError(_CINE_CHANGED)
        return tracked

    def tracking(self) -> Task:
        """Returns whether there is a new result."""
        session, settings = self.session, self.session.settings
        snapshot, chosen = take_snapshot(settings), chosen_method(settings)
        drawn = drawn_structures(settings, snapshot.inputs.phases)
        nodes, offset_s = {"trace": settings.trace, "scan": settings.scan_trace}, settings.trace_offset_s
        traces = {role: (node.GetName(), read_columns(node)) for role, node in nodes.items() if node is not None}
        horizons = () if chosen.method == DEFAULT else (*OWN_HORIZONS_MS, settings.horizon_ms)
        with job_files() as files:
            out = files.new(".result", "The result")
            yield Span(0.0, 0.02)
            file = yield InThread(
                _("Writing the images"), lambda _progress: self.models.write(files, snapshot.volumes, snapshot.model)
            )
            yield Span(
                0.02, 0.85, (_FITTING if file.fit else {}) | {"Tracking": (1 + len(snapshot.cine)) / _FRAMES_A_FIT}
            )

            def prepare() -> tuple[Any, Any]:
                from motionmodel.workflows.fitted_tracking import FitAndTrackRequest, fit_and_track

                first, *more = [_write(files, group) for group in drawn] or [workflows.Annotations()]
                trace, scan = (files.write_table(*traces[role]) if role in traces else None for role in nodes)
                has_cine = bool(len(snapshot.cine))
                request = workflows.TrackRequest(
                    files.write(snapshot.cine) if has_cine or trace is None else trace,
                    out,
                    horizons,
                    model=file.path,
                    annotations=first,
                    more_annotations=tuple(more),
                    setup=files.write_setup(snapshot.setup),
                    method=chosen.method,
                    weights=chosen.weights,
                    correct=chosen.correct,
                    surrogate=trace if has_cine else None,
                    surrogate_offset_s=offset_s if has_cine and trace else 0.0,
                    scan_trace=None if has_cine else scan,
                )
                return fit_and_track, FitAndTrackRequest(file.fit, request)

            try:
                yield from in_worker(_("Starting"), prepare)
            except InputError:
                yield from self.models.read(file)  # The model may be good, and only the set-up wrong.
                raise
            model = yield from self.models.read(file)
            result = yield InThread(_("Reading the result"), partial(read_tracked, out))
        anatomy = yield from _anatomy(result.model)
        cine = snapshot.inputs.cine
        if not in_scene(cine) or (len(snapshot.cine) and frame_count(cine) != len(result)):
            session.on_problem(_CINE_CHANGED)
            return False
        if (browser := browser_of(cine)) is not None and snapshot.cine.interval_s:
            browser.SetPlaybackRateFps(1 / snapshot.cine.interval_s)
        with_phases = None if chosen.method == DEFAULT else model
        session.accept(result, replace(snapshot.inputs, fitted=with_phases, weights=chosen.title))
        return (yield from self._showing(anatomy))

    def following_phases(self) -> Task:
        """Fit a model to the chosen 4D image or pair, unless there is one, and show its motion. Returns whether."""
        session, nodes = self.session, volume_nodes(self.session.settings)
        if (model := session.studies.phase_model()) is None:
            if sum(map(frame_count, nodes)) < 2:
                raise InputError(_("One volume shows no motion. Open a cine, a 4D image or a second volume too."))
            yield Span(0.0, 0.85, _FITTING)
            model = yield from self.models.of([read_series(node) for node in nodes])
            if nodes != volume_nodes(session.settings):
                return False
            session.accept_phases(model)
        return (yield from self._showing((yield from _anatomy(model)), phases=True))

    def _showing(self, anatomy: BodyMasks, phases: bool = False) -> Task:
        """In several steps, each of which is short."""
        session = self.session
        session.settings.showing_phases = phases
        opening = session.studies.open, partial(session.open_result, anatomy)
        for step in (*opening, session.make_room, partial(session.show_motion, phases)):
            yield StageProgress(_("Preparing the views"), 0.0)
            step()
        yield Span(0.9, 1.0)
        return session.showing_motion


def _anatomy(model: PatientModel) -> Task:
    yield Span(0.85, 0.9)
    # Breaths are found with this, and the application would stand still for a second while it loaded.
    yield InThread(_("Preparing the views"), lambda _progress: importlib.import_module("scipy.signal"))
    return (yield InThread(_("Preparing the views"), lambda _progress: BodyMasks.of(model)))


def read_tracked(folder: Path, _progress: Progress) -> TrackedMotion:
    """What ``track`` wrote, for a step in a thread."""
    from motionmodel.io.results import read_result

    return read_result(folder)


def _write(files: JobFiles, drawn: DrawnTogether) -> Any:
    from motionmodel.io.annotations import write_landmarks, write_rois

    landmarks = roi = None
    if len(drawn.landmarks):
        write_landmarks(landmarks := files.new(".mrk.json", _("A landmark")), drawn.landmarks)
    if drawn.rois:
        write_rois(roi := files.new(".seg.nrrd", _("A contour")), drawn.rois)
    return workflows.Annotations(landmarks, roi, drawn_on_frame=drawn.frame, drawn_on_phase=drawn.phase)
