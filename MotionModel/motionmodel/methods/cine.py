"""Tracking a whole recorded cine."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError, give, omit, run
from motionmodel.imaging import Frame, Landmarks, Roi, Series
from motionmodel.matching.features import is_blank
from motionmodel.methods.table import DEFAULT, METHODS, TrackingInputs, make_estimator
from motionmodel.motion import PatientModel, StateTable, TrackedMotion
from motionmodel.motion.provenance import Provenance
from motionmodel.progress import Progress, silent
from motionmodel.tracking.estimator import Estimator
from motionmodel.tracking.in_plane import InPlaneEstimator, in_plane_model
from motionmodel.tracking.model_estimator import ModelEstimator
from motionmodel.tracking.tracker import Tracker, Update

_MOST_PLANES_WITHOUT_MODEL = 3
_UNSTATED = "This motion comes from the user's own estimator, which does not say what it measures and what it assumes."
_LONG_AGO_S = -1e6
_EDGE_MM = 5.0
_OFF_PLANE_MM = 150.0


class OutsideError(InputError):
    """A landmark or region lies outside the images. ``label`` tells a caller which of its files that came from."""

    def __init__(self, label: str, point: np.ndarray, image_name: str) -> None:
        super().__init__(
            f"{label!r} lies outside {image_name}, at LPS {np.round(point, 1).tolist()}.",
            "check which image it was drawn on, and whether its file says RAS or LPS correctly",
        )
        self.label = label


def estimator_for(cine: Series, model: PatientModel | None, setup: np.ndarray | None = None) -> Estimator:
    """The default method for ``cine``, after checking that it and ``model`` belong together."""
    return make_estimator(TrackingInputs(cine, model, setup))


def default_estimator(request: TrackingInputs) -> Estimator:
    if request.model is not None and request.model.is_3d:
        return ModelEstimator(request.model, request.setup)
    cine, name = request.cine, request.cine.source.name
    if cine.kind == "multislice" or len(cine.grids) > _MOST_PLANES_WITHOUT_MODEL:
        raise InputError(
            f"{name} has {len(cine.grids)} slice positions.",
            give("model", "a 3D model"),
            run("reconstruct", "first sort it"),
        )
    reference = request.reference or next((image for image in cine.images if not is_blank(image.data)), None)
    if reference is None:
        raise InputError(f"Every frame of {name} is blank. Export the cine again.")
    estimator = InPlaneEstimator(in_plane_model(reference, cine.grids))
    if request.reference:
        estimator.estimate(Frame(reference, _LONG_AGO_S))
    return estimator


def check_annotations(model: PatientModel, cine: Series, landmarks: Landmarks, rois: Sequence[Roi]) -> None:
    """Refuse annotations that the model knows nothing about, or that would share a label."""
    labels = (*landmarks.labels, *(roi.name for roi in rois))
    for label, count in Counter(labels).items():
        if count > 1:
            raise InputError(f"Two targets are named {label!r}. Rename one of them.")
    grids = [model.reference.grid]
    if not model.is_3d:
        layers = [int(_OFF_PLANE_MM / plane.spacing[2]) for plane in cine.grids]
        grids = [p.cropped((0, 0, -n), (*p.size[:2], 2 * n + 1)) for p, n in zip(cine.grids, layers, strict=True)]
    for label, point in zip(labels, (*landmarks.points, *(roi.centroid for roi in rois)), strict=True):
        if not any(grid.contains(point, _EDGE_MM) for grid in grids):
            raise OutsideError(label, point, model.reference.source.name)


def track(
    cine: Series,
    model: PatientModel | None = None,
    landmarks: Landmarks = Landmarks(),
    rois: Sequence[Roi] = (),
    horizons_ms: Iterable[float] = (),
    *,
    setup: np.ndarray | None = None,
    estimator: Estimator | None = None,
    method: str = DEFAULT,
    weights: Path | None = None,
    correct: bool = False,
    device: str | None = None,
    progress: Progress = silent,
    on_frame: Callable[[Update, float], None] | None = None,
) -> TrackedMotion:
    """Track every frame, each from the frames up to it alone.

    Args:
        model: Without one, motion is in-plane and the first frame is the reference.
        landmarks, rois: On the reference.
        setup: A rigid 4×4 matrix from the model to the room. A further shift is found from the cine.
        estimator: Your own, which brings its model and set-up, in place of a method.
        method: A name in ``table.METHODS``.
        weights: Of the method's network, instead of the shipped ones.
        correct: Correct the method's estimate by the image.
        on_frame: Called with each frame's update, and the seconds that it took.
    """
    request = TrackingInputs(cine, model, setup, landmarks, rois, method, weights, correct, device, progress)
    if estimator is None:
        return track_inputs(request, horizons_ms, on_frame)
    if method != DEFAULT or weights or correct or setup is not None or model not in (None, estimator.model):
        raise InputError("An estimator brings its own method, model and set-up.", "give it alone", omit("estimator"))
    result = _follow(estimator, request, horizons_ms, on_frame)
    return replace(result, method=type(estimator).__name__, method_statement=getattr(estimator, "statement", _UNSTATED))


def track_inputs(
    request: TrackingInputs, horizons_ms: Iterable[float] = (), on_frame: Callable[[Update, float], None] | None = None
) -> TrackedMotion:
    """As ``track``."""
    result = _follow(make_estimator(request), request, horizons_ms, on_frame)
    statement = "" if request.correct else METHODS[request.method].statement
    result = replace(result, provenance=Provenance(request.placement))
    return replace(result, method=request.method, image_corrected=request.correct, method_statement=statement)


def _follow(
    estimator: Estimator,
    request: TrackingInputs,
    horizons_ms: Iterable[float],
    on_frame: Callable[[Update, float], None] | None,
) -> TrackedMotion:
    cine, model, landmarks, rois = request.cine, estimator.model, request.landmarks, tuple(request.rois)
    check_annotations(model, cine, landmarks, rois)
    tracker, table = Tracker(estimator, landmarks, rois, horizons_ms, request.drawings), None
    for index, frame in enumerate(cine.frames()):
        request.progress("Tracking", index / len(cine))
        started = time.perf_counter()
        update = tracker.update(frame)
        if on_frame:
            on_frame(update, time.perf_counter() - started)
        table = table or StateTable.empty(len(cine), tracker.horizons_ms, update.states[0])
        table.put(index, update.states)
    assert table is not None
    return TrackedMotion(model, table, tuple(cine.grids), landmarks, rois)
