"""Fine-tuning a network on the patient in Motion Track, and tracking with it before and after."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.imaging import Series
from motionmodel.methods.table import METHODS
from motionmodel.networks.catalogue import WEIGHTS_FILE
from motionmodel.scene import session
from motionmodel.scene.before_after import BeforeAfter, cine_through
from motionmodel.scene.inputs import take_snapshot
from motionmodel.scene.logic import library
from motionmodel.scene.logic.job_files import job_files
from motionmodel.scene.logic.models import FittedModels
from motionmodel.scene.logic.tasks import InThread, InWorker, OnEvent, Task, in_worker, unheard
from motionmodel.scene.logic.track import read_tracked
from motionmodel.scene.nodes.images import read_series
from motionmodel.training.comparison import LEAST_FRAMES, LEAST_VOLUMES, PersonaliseResult
from motionmodel.translation import tr as _

_HELD_OUT_SHARE = 0.3
_MOST_FRAMES = 150
_AHEAD_S = 0.35


def new_target(start: library.Model) -> Path:
    """A free folder in the library, for personalised weights."""
    return library.new_folder(library.free_name(_("{method} personalised").format(method=start.method)))


def personalising(
    models: FittedModels,
    start: library.Model,
    target: Path,
    on_cine: bool,
    steps: int | None,
    device: str | None,
    on_result: Callable[[PersonaliseResult], None],
    on_event: OnEvent = unheard,
) -> Task:
    """Learn from the cine, or else from the 3D images. Returns the ``BeforeAfter``, if there are frames to show.

    What the 3D images' model teaches is judged on the cine. With no cine, a 4D image holds out some of its phases.
    """
    settings = session.current().settings
    image = read_series(settings.image) if settings.cine is None and settings.image else None
    cut = None if image is None else cine_through(image)
    on_phases = image is not None and len(image) >= LEAST_VOLUMES
    snapshot = take_snapshot(settings, cut)
    if METHODS[start.method].model == "none":
        snapshot = replace(snapshot, volumes=[], model=None, setup=None)
    if on_cine and cut is not None:
        raise InputError(_("There is no cine to learn from."), _("learn from the 3D image"))
    if not (on_cine or snapshot.volumes or snapshot.model):
        raise InputError(_("There is no 3D image for this network to learn from."), _("learn from the cine"))
    with job_files() as files:
        file = yield InThread(
            _("Writing the images"), lambda _: models.write(files, snapshot.volumes, snapshot.model, device)
        )
        setup = yield InThread(_("Writing the images"), lambda _: files.write_setup(snapshot.setup))
        yield from models.fit(file)

        def prepare() -> tuple[Any, Any]:
            given: dict[str, Any] = {"image": file.path}
            if on_cine:
                given = {"image": files.write(snapshot.cine), "model": file.path, "setup": setup}
            elif on_phases:
                given = {"image": files.write(snapshot.volumes[0])}
            elif cut is None and len(snapshot.cine) >= LEAST_FRAMES:
                given |= {"check_on": files.write(snapshot.cine), "setup": setup}
            request = workflows.PersonaliseRequest(
                out=target, weights=start.weights, steps=steps, device=device, **given
            )
            return workflows.personalise, request

        on_result((yield from in_worker(_("Personalising"), prepare, on_event)))
        if cut is not None and not on_phases:
            return None
        cine = _later_part(snapshot.cine, on_cine)
        horizon_ms = 0 if file.path else _frames_ahead_ms(cine)
        path = yield InThread(_("Writing the images"), lambda _: files.write(cine))
        runs = {
            _("default method"): None,
            _("original weights"): start.weights,
            _("personalised weights"): target / WEIGHTS_FILE,
        }
        results = []
        for name, weights in runs.items():
            out = files.new(".result", _("The result"))
            request = workflows.TrackRequest(path, out, model=file.path, setup=setup, device=device)
            if weights is not None:
                request = replace(request, method=start.method, weights=weights, horizons_ms=(horizon_ms,))
            yield InWorker(_("Tracking with the {name}").format(name=name), workflows.track, request)
            results.append((yield InThread(_("Reading the result"), partial(read_tracked, out))))
    return (yield InThread(_("Comparing"), lambda progress: BeforeAfter(cine, results, horizon_ms, progress)))


def _frames_ahead_ms(cine: Series) -> int:
    """A horizon that ends on a frame of the same plane. An in-plane network says nothing of the present."""
    step_s = (cine.interval_s or _AHEAD_S) * len(cine.grids)
    return round(1000 * min(max(1, round(_AHEAD_S / step_s)) * step_s, LONGEST_HORIZON_S))


def _later_part(cine: Series, learned_from: bool) -> Series:
    """The end of a cine. If the network learned from it, only frames that were held out."""
    count = max(1, min(int(len(cine) * (_HELD_OUT_SHARE if learned_from else 1)), _MOST_FRAMES))
    times_s = None if cine.times_s is None else cine.times_s[-count:] - cine.times_s[-count]
    return Series(cine.images[-count:], times_s)
