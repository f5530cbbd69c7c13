"""Carrying landmarks and regions from the image that they were drawn on to the reference."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from motionmodel.errors import InputError, give
from motionmodel.imaging import Frame, Landmarks, Roi, Series, Volume, apply_affine
from motionmodel.imaging.annotations import PointMap
from motionmodel.imaging.shapes import carried
from motionmodel.methods.table import TrackingInputs, make_estimator
from motionmodel.modelling.placement import setup_from_volume
from motionmodel.motion import MotionState, PatientModel, TrackedMotion
from motionmodel.motion.measured import to_reference_space
from motionmodel.motion.projections import refuse_projection
from motionmodel.motion.provenance import DrawnOn
from motionmodel.progress import Progress, part_of, silent


@dataclass(frozen=True)
class PhaseOrigin:
    """One of the volumes that the model was fitted to, from 0."""

    number: int


@dataclass(frozen=True)
class FrameOrigin:
    """A frame of the cine, from 0, or of other 2D ``images`` that were taken with it."""

    index: int
    images: Series | None = None


Origin = PhaseOrigin | FrameOrigin | Volume | None
"""The image that an annotation was drawn on. None where nothing says."""


@dataclass(frozen=True)
class Propagation:
    """Maps points of the image that was drawn on to the reference, and back.

    ``setup`` (4×4) places the model in that image, if it is a volume from another scan.
    """

    there: PointMap
    back: PointMap
    setup: np.ndarray | None = None

    def carry(self, landmarks: Landmarks, rois: Sequence[Roi]) -> tuple[Landmarks, list[Roi]]:
        moved = Landmarks(landmarks.labels, self.there(landmarks.points))
        return moved, [carried(roi, self.there, self.back) for roi in rois]


@dataclass(frozen=True, eq=False)
class AnnotationMapper:
    """Carries annotations to the reference of ``model``, or without one to that of ``cine``.

    Attributes:
        phases: The volumes that the model was fitted to, if they are at hand.
        result: The tracked ``cine``, if there is one yet. Otherwise frames are tracked as far as they are needed.
        reference: With no model, the frame that is the reference, if not the first.
        drawn: Where each annotation that it has carried was drawn, by name.
    """

    model: PatientModel | None
    cine: Series = field(default_factory=lambda: Series([]))
    setup: np.ndarray | None = None
    phases: Sequence[Volume] = ()
    result: TrackedMotion | None = None
    device: str | None = None
    progress: Progress = silent
    reference: Volume | None = None
    drawn: dict[str, DrawnOn] = field(default_factory=dict)

    def carry(
        self, name: object, origin: Origin, landmarks: Landmarks = Landmarks(), rois: Sequence[Roi] = ()
    ) -> tuple[Landmarks, list[Roi]]:
        """The annotations on the reference. ``name`` is what messages call them."""
        way = self.propagation(name, origin)
        self.record(origin, way, landmarks, rois)
        return way.carry(landmarks, rois) if way else (landmarks, list(rois))

    def record(self, origin: Origin, way: Propagation | None, landmarks: Landmarks, rois: Sequence[Roi]) -> None:
        """Add annotations, as they were drawn, to ``drawn``."""
        place, setup = DrawnOn("reference", ()), way.setup if way else None
        if isinstance(origin, FrameOrigin):
            place = DrawnOn("other slice", ()) if origin.images else DrawnOn("frame", (), origin.index)
            setup = self.setup if self.result is None else np.linalg.inv(to_reference_space(self.result))
        elif isinstance(origin, PhaseOrigin):
            place = DrawnOn("phase", (), origin.number)
        elif origin is not None and way:
            number = self._phase_of(origin)
            place = DrawnOn("other volume" if number is None else "phase", (), number)
        centres = np.vstack([landmarks.points, *(roi.centroid for roi in rois)])
        centres = centres if setup is None else apply_affine(np.linalg.inv(setup), centres)
        for label, centre in zip((*landmarks.labels, *(roi.name for roi in rois)), centres.tolist(), strict=True):
            self.drawn[label] = replace(place, centre=tuple(centre))

    def _phase_of(self, image: Volume) -> int | None:
        return next((number for number, volume in enumerate(self.phases) if volume.equals(image)), None)

    def propagation(self, name: object, origin: Origin) -> Propagation | None:
        """None if ``origin`` is the reference. Where nothing says, it is that only if the user chose the reference."""
        model = self.model
        if isinstance(origin, FrameOrigin):
            return self._from_frame(name, origin)
        if model is None and origin is not None:
            raise InputError(f"{name} was drawn on a 3D image.", give("model", "a model of that image"))
        if model is None:
            return None
        if isinstance(origin, Volume):
            number = self._phase_of(origin)
            return self._from_volume(name, model, origin) if number is None else _from_phase(model, number)
        if origin is not None:
            return _from_phase(model, origin.number)
        if not model.reference_chosen:
            raise InputError(
                f"{name} does not say which phase of the 4D image it was drawn on, and inhale is a whole breath from "
                f"exhale. Counting from 0, end-exhale is phase {model.reference_phase}.",
                give("drawn_on", "that image"),
                give("drawn_on_phase", "its phase"),
            )
        return None

    def _from_volume(self, name: object, model: PatientModel, volume: Volume) -> Propagation | None:
        """By registration, which needs torch."""
        reference = model.reference
        if volume.equals(reference):
            return None
        refuse_projection(name, model, volume, self.phases)
        from motionmodel.registration import register

        placing, registering = (part_of(self.progress, "Carrying the annotations", n, 2) for n in range(2))
        # A volume on the reference's own grid is a phase of the same scan. Any other may be from another day.
        same_scan = volume.grid.matches(reference.grid)
        setup = np.eye(4) if same_scan else setup_from_volume(model, volume, self.device, placing)
        undo = np.linalg.inv(setup)
        placed = Volume(volume.data, volume.grid.transformed(undo), volume.source)
        dvf = register(reference, placed, device=self.device, progress=registering)
        return Propagation(lambda p: dvf.unmap(apply_affine(undo, p)), lambda p: apply_affine(setup, dvf.map(p)), setup)

    def _from_frame(self, name: object, origin: FrameOrigin) -> Propagation:
        if self.result is not None and origin.images is None:
            model, state = self.result.model, self.result.state(origin.index)
        else:
            model, state = self._tracked(origin)
        if not state.ok:
            raise InputError(
                f"{name} was drawn on frame {origin.index}, which is untrusted, so it cannot be placed.",
                "draw it on another frame",
            )
        return Propagation(partial(model.to_reference, state), partial(model.from_reference, state))

    def _tracked(self, origin: FrameOrigin) -> tuple[PatientModel, MotionState]:
        cine, drawn_on = self.cine, origin.images or self.cine
        estimator = make_estimator(TrackingInputs(cine, self.model, self.setup, reference=self.reference))
        images: Iterable[Volume] = islice(drawn_on.images, origin.index + 1)
        if not estimator.model.is_3d and drawn_on is not cine:
            if not any(plane.matches(drawn_on.images[origin.index].grid) for plane in cine.grids):
                cause = f"{drawn_on.source.name} is not in the cine's plane."
                raise InputError(cause, "draw on the cine", give("model", "a 3D model"))
            images = [*cine.images[: len(cine.grids)], drawn_on.images[origin.index]]
        for image in images:
            state = estimator.estimate(Frame(image, 0.0))
        return estimator.model, state


def _from_phase(model: PatientModel, number: int) -> Propagation | None:
    if not 0 <= number < len(model.phases):
        last = len(model.phases) - 1
        raise InputError(f"The model has no volume {number}.", give("drawn_on_phase", f"one from 0 to {last}"))
    if number == model.reference_phase:
        return None
    dvf = model.own_field(model.phases[number])
    return Propagation(dvf.map, dvf.unmap)
