"""A tracked cine in the scene, with the user's annotations and corrections applied to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from motionmodel.errors import InputError
from motionmodel.forecasting.horizons import with_horizons
from motionmodel.imaging import Landmarks, Roi
from motionmodel.io.limits import parsing
from motionmodel.methods.cine import check_annotations
from motionmodel.motion import PatientModel, TrackedMotion, Trajectories
from motionmodel.motion.arrays import pack_model, pack_result, unpack_model, unpack_result
from motionmodel.motion.correction import Correction, corrected
from motionmodel.scene.annotations.drawn_on import KnownImages
from motionmodel.scene.annotations.marks import Mark, Segment, read_marks, read_roi, read_segments
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import read_series
from motionmodel.scene.nodes.lifetime import remove_node
from motionmodel.scene.settings import TrackSettings
from motionmodel.workflows.propagation import Propagation

_AXES = ("L–R", "A–P", "S–I")


@dataclass(frozen=True)
class TrackedInputs:
    """What was tracked: the cine's node, and the image behind each of the model's phases that is in the scene.

    ``fitted`` is the model that has those phases, if the result's is another. ``weights`` names a network's.
    """

    cine: Any
    phases: dict[ImageRef, int]
    fitted: PatientModel | None = None
    weights: str = ""


def store_result(settings: TrackSettings, result: TrackedMotion, inputs: TrackedInputs) -> None:
    """Make ``result`` the scene's, in place of any earlier one and its corrections."""
    arrays, description = pack_result(result)
    description["places"] = [(*place, phase) for place, phase in inputs.phases.items()]
    description["weights"] = inputs.weights
    earlier = settings.result, settings.fitted
    settings.fitted = inputs.fitted and storage.store("Fitted model", *pack_model(inputs.fitted))
    settings.result = storage.store("Tracked motion", arrays, description)
    settings.tracked_cine, settings.corrections = inputs.cine, []
    for node in earlier:
        remove_node(node)


def chosen_segments(settings: TrackSettings) -> list[Segment]:
    segments = read_segments(settings.segmentation)
    return [segment for segment in segments if segment.id == settings.segment] or segments


def _drawn(mark: Mark) -> list[Any]:
    """What tells a mark from any other, and from itself after it was placed anew. JSON keeps it as it is."""
    return [*mark.position, *(mark.place or ())]


class TrackedCine:
    """Reads the stored result, and keeps ``result`` and ``paths`` in step with the settings on ``update``.

    Attributes:
        original: As it was tracked. Corrections never change it.
        result: With the chosen horizon, the corrections, and the annotations carried to the reference.
        paths: Of ``result``'s landmarks and regions, at the chosen horizon.
        marks, segments: What those landmarks and regions came from.
        left_out: One message for each annotation that could not be followed.
    """

    def __init__(self, settings: TrackSettings) -> None:
        self._settings = settings
        self.node, self.cine_node = settings.result, settings.tracked_cine
        with parsing("The scene's tracked motion", "as a result"):
            arrays, description = storage.restore(self.node)
            self.original = self._ahead = unpack_result(arrays, description, "The scene's tracked motion")
            self._fitted = settings.fitted and unpack_model(*storage.restore(settings.fitted), "The scene's model")
        self.weights: str = description.get("weights", "")
        self.cine = read_series(self.cine_node)
        if len(self.cine) != len(self.original):
            raise InputError(f"{self.cine.source.name} has gained or lost frames since it was tracked. Track it again.")
        self._cine_key = key_of(self.cine_node)
        self._phases = {ImageRef(key, frame): phase for key, frame, phase in description["places"]}
        self.update()

    def update(self) -> None:
        horizon = self._settings.horizon_ms
        if np.isclose(self.original.states.horizons_ms, horizon).any():
            self._ahead = self.original
        elif not np.isclose(self._ahead.states.horizons_ms, horizon).any():
            self._ahead = with_horizons(self.original, [horizon])
        self.result = corrected(self._ahead, self._corrections())
        self.left_out: list[str] = []
        self.marks: list[Mark] = []
        self.segments: list[Segment] = []
        origins = KnownImages(self._fitted or self.result.model, self._phases, self.result, self._cine_key)
        points, rois = self._carried_marks(origins), self._carried_segments(origins)
        names = _distinct([*(mark.label for mark in self.marks), *(roi.name for roi in rois)])
        self.result = replace(
            self.result,
            landmarks=Landmarks(names[: len(points)], np.reshape(points, (-1, 3))),
            rois=tuple(Roi(name, roi.mask) for name, roi in zip(names[len(points) :], rois, strict=True)),
        )
        self.paths = self.result.trajectories(horizon)

    @property
    def own_forecast(self) -> bool:
        """Whether the chosen horizon was tracked. Any other is forecast here, as the default method would."""
        return self._ahead is self.original

    @property
    def axis_names(self) -> tuple[str, ...]:
        """What to call motion along L, P and S. The name is empty for an axis that a cine alone says nothing of."""
        if self.original.model.is_3d:
            return _AXES
        if "orientation" in self.cine.source.missing:
            return ("Across", "Down", "")
        unseen = np.abs([plane.normal for plane in self.cine.grids]).min(axis=0) > 0.98
        return tuple("" if hidden else name for name, hidden in zip(_AXES, unseen, strict=True))

    def breathing(self, ahead: bool = False) -> Trajectories:
        """Each target's displacement from the reference, without the set-up: now, or at the chosen horizon."""
        paths = self.paths if ahead or not self.paths.horizon_ms else self.result.trajectories()
        at_rest = np.vstack([self.result.landmarks.points, *(roi.centroid for roi in self.result.rois)])
        setups = self.result.states.setups
        placed = at_rest @ setups[:, :3, :3].transpose(0, 2, 1) + setups[:, None, :3, 3]
        return replace(paths, positions=paths.positions - placed)

    @property
    def target(self) -> int | None:
        """The index in ``paths`` of the chosen target: by default the first region, or else the first landmark."""
        labels = self.paths.labels
        if self._settings.target in labels:
            return labels.index(self._settings.target)
        return (len(self.marks) if self.segments else 0) if labels else None

    def least_certain_frames(self, count: int = 10) -> list[int]:
        """The worst frame of each uncertain stretch, untrusted ones first."""
        states = self.original.states
        uncertainty = 1.0 - states.match if self.target is None else self.paths.radii95_mm[:, self.target].copy()
        uncertainty = uncertainty + np.where(states.ok, 0, np.ptp(uncertainty) + 1)
        chosen: list[int] = []
        while len(chosen) < count and np.isfinite(uncertainty).any():
            chosen.append(int(uncertainty.argmax()))
            uncertainty[np.abs(states.times_s - states.times_s[chosen[-1]]) < 1.0] = -np.inf
        return chosen

    def correct(self, landmark: int, frame: int, position: np.ndarray) -> None:
        """Record that a landmark is really at the LPS ``position`` in ``frame``. Call ``update`` afterwards."""
        mark = self.marks[landmark]
        record = {
            "label": self.paths.labels[landmark],
            "mark": _drawn(mark),
            "frame": frame,
            "reference_point": self.result.landmarks.points[landmark].tolist(),
            "position": np.asarray(position).tolist(),
            "moved_mm": float(np.linalg.norm(position - self.paths.positions[frame, landmark])),
        }
        if mark.place is not None and mark.place.key == self._cine_key:
            record["placed"] = [mark.place.frame, mark.position]
        self._settings.corrections = [*self._settings.corrections, record]

    def _corrections(self) -> list[Correction]:
        """The latest word on each point in each frame. Where a corrected point was first placed counts as one."""
        latest: dict[tuple[int, tuple[float, ...]], list[float]] = {}
        for record in self._settings.corrections:
            point = tuple(record["reference_point"])
            if "placed" in record:
                latest.setdefault((record["placed"][0], point), record["placed"][1])
            latest[record["frame"], point] = record["position"]
        return [Correction(frame, np.array(point), np.array(position)) for (frame, point), position in latest.items()]

    def _check_inside(self, name: str, point: np.ndarray) -> None:
        try:
            check_annotations(self.result.model, self.cine, Landmarks(("",), point[None]), ())
        except InputError:
            raise InputError(f"{name} lies outside the images.") from None

    def _carried_marks(self, origins: KnownImages) -> list[np.ndarray]:
        points, ways = [], dict[ImageRef | None, Propagation | None]()
        for mark in read_marks(self._settings.landmarks):
            try:
                if mark.place not in ways:
                    ways[mark.place] = origins.mapper.propagation(mark.label, origins.origin(mark.label, mark.place))
                point, propagation = np.array(mark.position), ways[mark.place]
                point = point if propagation is None else propagation.there(point)
                # A corrected landmark stays the piece of tissue that its corrections speak of.
                pinned = (r["reference_point"] for r in self._settings.corrections if r["mark"] == _drawn(mark))
                point = np.array(next(pinned, point))
                self._check_inside(mark.label, point)
            except InputError as reason:
                self.left_out.append(reason.cause)
            else:
                self.marks.append(mark)
                points.append(point)
        return points

    def _carried_segments(self, origins: KnownImages) -> list[Roi]:
        rois = []
        for segment in chosen_segments(self._settings):
            try:
                if (roi := read_roi(self._settings.segmentation, segment)) is None:
                    raise InputError(f"{segment.name} is empty.")
                _, (roi,) = origins.mapper.carry(segment.name, origins.origin(segment.name, segment.place), rois=[roi])
                self._check_inside(segment.name, roi.centroid)
            except InputError as reason:
                self.left_out.append(reason.cause)
            else:
                self.segments.append(segment)
                rois.append(roi)
        return rois


def _distinct(names: list[str]) -> tuple[str, ...]:
    distinct: list[str] = []
    for name in names:
        candidates = (name, *(f"{name} ({count})" for count in range(2, len(names) + 2)))
        distinct.append(next(candidate for candidate in candidates if candidate not in distinct))
    return tuple(distinct)
