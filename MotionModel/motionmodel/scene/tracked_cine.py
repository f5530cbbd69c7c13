"""A tracked cine in the scene, with the user's annotations and corrections applied to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from motionmodel.errors import InputError
from motionmodel.forecasting.horizons import with_horizons
from motionmodel.imaging import Landmarks, Series
from motionmodel.io.limits import parsing
from motionmodel.methods.cine import check_annotations
from motionmodel.methods.table import DEFAULT
from motionmodel.motion import MotionState, PatientModel, Targets, TrackedMotion, Trajectories
from motionmodel.motion.arrays import pack_model, pack_result, unpack_model, unpack_result
from motionmodel.motion.correction import Correction, corrected
from motionmodel.motion.measured import to_reference_space
from motionmodel.motion.targets import rows_in
from motionmodel.scene.annotations.carried import Carrier
from motionmodel.scene.annotations.drawn_on import KnownImages
from motionmodel.scene.annotations.marks import Mark
from motionmodel.scene.annotations.structures import Structure
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import read_series
from motionmodel.scene.nodes.lifetime import remove_node
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.study import AXES, Study
from motionmodel.translation import tr as _

CORRECTED_MM = 0.5
"""A target that corrections have moved by more than this is said to be corrected."""


@dataclass(frozen=True)
class TrackedInputs:
    """What was tracked: the cine's node, and the image behind each of the model's phases that is in the scene.

    ``fitted`` is the model that has those phases, if the result's is another. ``weights`` names a network's.
    ``given`` are the ``other_inputs``, if they are known.
    """

    cine: Any
    phases: dict[ImageRef, int]
    fitted: PatientModel | None = None
    weights: str = ""
    given: list[Any] | None = None


def other_inputs(settings: TrackSettings) -> list[Any]:
    """What a result also depends on, as JSON can keep it."""
    nodes = settings.setup, settings.trace, settings.scan_trace
    return [*(node and key_of(node) for node in nodes), settings.trace_offset_s, settings.interval_s]


def store_result(settings: TrackSettings, result: TrackedMotion, inputs: TrackedInputs) -> None:
    """Make ``result`` the scene's, in place of any earlier one and its corrections."""
    arrays, description = pack_result(result)
    description["places"] = [(*place, phase) for place, phase in inputs.phases.items()]
    description |= {"weights": inputs.weights, "given": inputs.given}
    earlier = settings.result, settings.fitted
    settings.fitted = inputs.fitted and storage.store("Fitted model", *pack_model(inputs.fitted))
    settings.result = storage.store("Tracked motion", arrays, description)
    settings.tracked_cine, settings.corrections = inputs.cine, []
    for node in earlier:
        remove_node(node)


def _drawn(mark: Mark) -> list[Any]:
    """What tells a mark from any other, and from itself after it was placed anew. JSON keeps it as it is."""
    return [*mark.position, *(mark.place or ())]


class TrackedCine(Study):
    """Reads the stored result, and keeps ``result`` and ``paths`` in step with the settings on ``update``.

    Attributes:
        original: As it was tracked. Corrections never change it.
        result: With the chosen horizon, the corrections, and the annotations carried to the reference.
        paths: Of ``result``'s landmarks and regions, at the chosen horizon.
        fitted: The model of the patient's own volumes, which another method's is not.
        phases: Which of that model's phases each image in the scene is.
    """

    cine: Series

    def __init__(self, settings: TrackSettings) -> None:
        super().__init__(settings)
        self.node, self._carrier = settings.result, Carrier(settings)
        with parsing("The scene's tracked motion", "as a result"):
            arrays, description = storage.restore(self.node)
            self.original = self._ahead = unpack_result(arrays, description, "The scene's tracked motion")
            fitted = settings.fitted and unpack_model(*storage.restore(settings.fitted), "The scene's model")
        self.fitted: PatientModel = fitted or self.original.model
        self.weights: str = description.get("weights", "")
        self._given = description.get("given")
        self.phases = {ImageRef(key, frame): phase for key, frame, phase in description["places"]}
        self.setups, self.source = self.original.states.setups, settings.tracked_cine
        self.name, self.method, self.has_uncertainty = self.source.GetName(), self.original.method, True
        self._read_source()
        self.update()

    def _read_source(self) -> None:
        self.player = self.cine_node = self.source
        self.cine = read_series(self.source)
        if len(self.cine) != len(self.original):
            said = _("{name} has gained or lost frames since it was tracked. Track it again.")
            raise InputError(said.format(name=self.cine.source.name))

    def update(self) -> None:
        horizon = self._settings.horizon_ms if self.is_timed else 0.0
        if np.isclose(self.original.states.horizons_ms, horizon).any():
            self._ahead = self.original
        elif not np.isclose(self._ahead.states.horizons_ms, horizon).any():
            self._ahead = with_horizons(self.original, [horizon])
        self.result = corrected(self._ahead, self._corrections())
        self.model = self.result.model
        self.carried = self._carrier.carry(self.origins(self.result), self._place, repr(self._settings.corrections))
        annotations: dict[str, Any] = {"landmarks": self.carried.landmarks, "rois": tuple(self.carried.rois)}
        self.result = replace(self.result, **annotations)
        self.paths = self.result.trajectories(horizon)
        self.before = replace(self._ahead, **annotations).trajectories(horizon) if self._settings.corrections else None
        self._status = self.paths.status
        self.choose_target()

    def origins(self, result: TrackedMotion) -> KnownImages:
        return KnownImages(self.fitted, self.phases, result, key_of(self.source))

    @property
    def marks(self) -> list[Mark]:
        """What the landmarks came from."""
        return self.carried.marks

    @property
    def is_timed(self) -> bool:
        return len(self.original) > 1

    @property
    def settings_changed(self) -> bool:
        return self._given not in (None, other_inputs(self._settings))

    @property
    def planned_setup(self) -> np.ndarray:
        return np.linalg.inv(to_reference_space(self.original))

    @property
    def own_forecast(self) -> bool:
        """Whether the chosen horizon was tracked. Any other is forecast here, as the default method would."""
        return self._ahead is self.original

    @property
    def axis_names(self) -> tuple[str, ...]:
        if self.original.model.is_3d:
            return AXES
        if "orientation" in self.cine.source.missing:
            return (_("Across"), _("Down"), "")
        unseen = np.abs([plane.normal for plane in self.cine.grids]).min(axis=0) > 0.98
        return tuple("" if hidden else name for name, hidden in zip(AXES, unseen, strict=True))

    def state(self, step: int, ahead: bool = True) -> MotionState:
        return self.result.state(step, self.paths.horizon_ms if ahead else 0.0)

    def depths(self) -> np.ndarray:
        return self.result.depths(self.paths.horizon_ms)

    def frame_at(self, step: int) -> int | None:
        return step

    def moment(self, step: int) -> str:
        return _("{seconds:.1f} s").format(seconds=self.paths.times_s[step])

    def verdict(self, step: int) -> tuple[str, bool]:
        assert self.target is not None
        paths, at, status = self.paths, (step, self.target), self._status[step, self.target]
        if status == "lost":
            return _("LOST"), True
        if self.before and (moved := np.linalg.norm(paths.positions[at] - self.before.positions[at])) > CORRECTED_MM:
            return _("corrected by hand, {mm:.1f} mm").format(mm=moved), True
        if paths.horizon_ms:
            return _("in {ms:g} ms, ±{mm:.1f} mm").format(ms=paths.horizon_ms, mm=paths.radii95_mm[at]), False
        said = _("measured, ±{mm:.1f} mm") if status == "measured" else _("inferred, ±{mm:.1f} mm")
        return said.format(mm=paths.radii95_mm[at]), False

    def unmeasured(self) -> list[str]:
        """The structures that were drawn or changed after tracking, and so were not looked for in the frames."""
        local, labels = self.original.states.local, self.paths.labels
        if self.original.method != DEFAULT or not labels:
            return []
        if local is None:
            return list(labels)
        targets = Targets(self.model, self.carried.landmarks, self.carried.rois)
        rows = rows_in(local.layout, targets.centres, targets.sizes_mm)
        return [label for label, row in zip(labels, rows, strict=True) if row < 0]

    def breathing(self, ahead: bool = False) -> Trajectories:
        """Each target's displacement from the reference, without the set-up: now, or at the chosen horizon."""
        return self.displacements(self.paths if ahead or not self.paths.horizon_ms else self.result.trajectories())

    def least_certain_frames(self, count: int = 10) -> list[int]:
        """The worst frame of each uncertain stretch, untrusted ones first."""
        states = self.original.states
        uncertainty = 1.0 - states.match if self.target is None else self.paths.radii95_mm[:, self.target].copy()
        trusted = states.ok if self.target is None else self.paths.target_ok[:, self.target]
        uncertainty = uncertainty + np.where(trusted, 0, np.ptp(uncertainty) + 1)
        chosen: list[int] = []
        while len(chosen) < count and np.isfinite(uncertainty).any():
            chosen.append(int(uncertainty.argmax()))
            uncertainty[np.abs(states.times_s - states.times_s[chosen[-1]]) < 1.0] = -np.inf
        return chosen

    def frame_of(self, mark: Mark) -> int | None:
        """The frame that a landmark was placed on, if it was placed on this cine."""
        return mark.place.frame if mark.place and mark.place.key == key_of(self.source) else None

    def correct(self, landmark: int, frame: int, position: np.ndarray, questioned: bool = False) -> None:
        """Record that a landmark is really at the LPS ``position`` in ``frame``. Call ``update`` afterwards.

        ``questioned`` says that the image contradicted it, and the user kept it.
        """
        mark = self.marks[landmark]
        record = {
            "label": self.paths.labels[landmark],
            "mark": _drawn(mark),
            "frame": frame,
            "reference_point": self.result.landmarks.points[landmark].tolist(),
            "position": np.asarray(position).tolist(),
            "moved_mm": float(np.linalg.norm(position - self.paths.positions[frame, landmark])),
        }
        if (drawn_in := self.frame_of(mark)) is not None:
            record["placed"] = [drawn_in, mark.position]
        if questioned:
            record["questioned"] = True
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

    def _place(self, structure: Structure, point: np.ndarray) -> np.ndarray:
        if isinstance(mark := structure.drawn, Mark):
            # A corrected landmark stays the piece of tissue that its corrections speak of.
            pinned = (r["reference_point"] for r in self._settings.corrections if r["mark"] == _drawn(mark))
            point = np.array(next(pinned, point))
        try:
            check_annotations(self.model, self.cine or Series([]), Landmarks(("",), point[None]), ())
        except InputError:
            raise InputError(_("{name} lies outside the images.").format(name=structure.name)) from None
        return point
