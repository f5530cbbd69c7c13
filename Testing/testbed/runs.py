"""Calls of ``track`` whose truth is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

import motionmodel as mm
from Testing.testbed.cache import SCENE_CODE, entry
from Testing.testbed.cases import case
from Testing.testbed.scenes import WAYS, scene


def no_model():
    return None


@dataclass(frozen=True, eq=False)
class Run:
    """One call of ``track``.

    Attributes:
        way: One of ``WAYS``.
        model: Gives the model, fitted on first use. It raises ``InputError`` if ``fit`` refuses.
        truth: (frames, targets, 3) in the order of ``trajectories``; NaN where there is nothing to score.
        in_plane: Whether the radius is judged by the error within the plane alone.
        allowance_mm: The truth's own error, at 95%.
        masks: (frames, rows, columns) the true section of the last region, if known.
    """

    name: str
    way: str
    cine: mm.Series
    model: Callable[[], mm.PatientModel | None]
    landmarks: mm.Landmarks
    rois: tuple[mm.Roi, ...]
    truth: np.ndarray
    in_plane: bool
    allowance_mm: float = 0.0
    masks: np.ndarray | None = None

    def arguments(self):
        return self.cine, self.model(), self.landmarks, self.rois

    def track(self):
        return mm.track(*self.arguments())


def fitted_once(name, planning):
    """A function that gives the model of the series ``planning()``, on its first volume. Refusals are kept too."""

    @cache
    def outcome():
        path = entry("models", name, SCENE_CODE)
        if path and path.exists():
            return mm.read_model(path)
        try:
            model = mm.fit(planning(), reference=0)
        except mm.InputError as refusal:
            return refusal
        if not path:
            return model
        mm.write_model(path, model)
        return mm.read_model(path)

    def model():
        if isinstance(outcome(), mm.InputError):
            raise outcome()
        return outcome()

    return model


def _planning(name, way):
    return scene(name).planning(way)


@cache
def scene_model(name, way):
    return no_model if way == "none" else fitted_once(f"{name}-{way}", partial(_planning, name, way))


def after_first(truth):
    """``truth`` without the frame on which annotations were drawn, where no tracker can be wrong."""
    return np.concatenate([np.full_like(truth[:1], np.nan), truth[1:]])


def run_of(drawn, way):
    """A ``Case`` in one way. Targets are ``target``, the further landmarks, then ``region``."""
    marks, name = drawn.annotations(way), f"{drawn.kind} {drawn.seed}, {way} ({drawn.description})"
    truth, model = after_first(marks.truth) if way == "none" else marks.truth, scene_model(drawn.scene_name, way)
    return Run(name, way, drawn.cine, model, marks.landmarks, (marks.roi,), truth, way == "none", masks=drawn.masks)


def simulated_runs(kinds, seeds, ways=WAYS):
    return [run_of(drawn, way) for drawn in (case(kind, seed) for kind in kinds for seed in seeds) for way in ways]
