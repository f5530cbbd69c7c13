"""The scene's images, contours and result as a clinical ``Case``, and the choices that are saved with them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import slicer

from motionmodel.clinical.case import USUAL_LATENCY_MS, Case, Choices
from motionmodel.clinical.gating import WINDOWS, Gate
from motionmodel.clinical.phases import is_fitted_to
from motionmodel.errors import InputError
from motionmodel.imaging import Landmarks, Roi, Series
from motionmodel.imaging.shapes import Shape
from motionmodel.io.dicom.rt_dose import PlannedDose
from motionmodel.motion import PatientModel
from motionmodel.scene.annotations import marks
from motionmodel.scene.annotations.drawn_on import KnownImages
from motionmodel.scene.inputs import is_cut_from, model_behind, phases_of, volume_nodes
from motionmodel.scene.nodes.image_refs import ImageRef, describe_place, key_of
from motionmodel.scene.nodes.images import add_volume, read_series, read_volume
from motionmodel.scene.nodes.lifetime import remove_node
from motionmodel.scene.session import Session
from motionmodel.scene.settings import Reference, SceneSettings, Value
from motionmodel.scene.tracked_cine import TrackedCine


class DecisionSettings(SceneSettings):
    """What the user has chosen under Decide. Targets, organs and ITVs go by their names."""

    def __init__(self) -> None:
        super().__init__("MotionDecide")

    target = Value("")
    organs: Value[list[str]] = Value([])
    planning_itv = Value("")
    occupancy_percent = Value(95.0)
    excluded: Value[list[list[Any]]] = Value([])
    """The ``ImageRef`` of each phase that is left out."""
    edits = Reference()
    """A segmentation, with the user's own contour of the target for some phases."""

    dose = Reference()
    dosed_image = Reference()
    """The 3D image for which the dose was opened. With any other, the dose is not used."""
    plan_seen = Value(False)

    gate = Value("amplitude")
    windows = Value({kind: list(window) for kind, window in WINDOWS.items()})
    boundary_mm = Value(Gate.boundary_mm)
    outside_percent = Value(Gate.outside_percent)
    latency_ms = Value(USUAL_LATENCY_MS)
    predict = Value(True)

    systematic_mm = Value([0.0, 0.0, 0.0])
    random_mm = Value([0.0, 0.0, 0.0])
    fractions = Value(0)
    penumbra_mm = Value(Choices.penumbra_mm)
    isodose_percent = Value(Choices.isodose_percent)

    @property
    def choices(self) -> Choices:
        low, high = self.windows[self.gate]
        gate = Gate(self.gate, (low, high), self.boundary_mm, self.outside_percent, self.latency_ms)
        errors: list[Any] = [self.systematic_mm, self.random_mm]
        # A clinic has some set-up error, so all zeros means that none was given.
        errors = [tuple(each) if np.any(errors) else None for each in errors]
        return Choices(
            gate, self.predict, errors[0], errors[1], self.fractions or None, self.penumbra_mm, self.isodose_percent
        )

    def keep_dose(self, planned: PlannedDose, image: Any) -> None:
        earlier, self.dosed_image = self.dose, image
        self.dose, self.plan_seen = add_volume(planned.dose, "Planned dose (Gy)"), planned.plan_seen
        self.fractions = self.fractions or planned.fractions or 0
        remove_node(earlier)


def phase_places(session: Session) -> list[ImageRef]:
    """Of each chosen volume, in the order in which they are fitted."""
    return list(phases_of(session.settings))


def phase_images(session: Session) -> Series | None:
    """The chosen 4D image, or pair of volumes. The images share the scene's memory."""
    series = [read_series(node) for node in volume_nodes(session.settings)]
    images = [image for each in series for image in each.images]
    return None if len(images) < 2 else series[0] if len(series) == 1 else Series(images)


def study_for(session: Session, images: Series | None) -> TrackedCine | None:
    """The tracked cine, unless it was cut from the phases and so adds no evidence, or other phases are now chosen."""
    study = session.study
    if study and is_cut_from(study.cine_node, session.settings.image):
        return None
    return study if study and (images is None or is_fitted_to(study.result.model, images)) else None


def known_model(session: Session, study: TrackedCine | None) -> PatientModel | None:
    return study.result.model if study else model_behind(session.settings.image)


def edit_of(settings: DecisionSettings, target: str, place: ImageRef) -> marks.Segment | None:
    segments = marks.read_segments(settings.edits)
    return next((each for each in segments if each.place == place and each.name.startswith(f"{target}, ")), None)


def start_edit(settings: DecisionSettings, contour: Shape, target: str, place: ImageRef) -> None:
    """Make a segment of the target's contour on one phase, unless there is one, and show it alone."""
    settings.edits = node = settings.edits or marks.add_segmentation("Edited phases")
    edit = edit_of(settings, target, place)
    name = f"{target}, {describe_place(place).rpartition(', ')[2]}"
    own = edit.id if edit else marks.add_segment(node, Roi(name, contour.roi().mask), place)
    node.GetDisplayNode().SetAllSegmentsVisibility(False)
    node.GetDisplayNode().SetSegmentVisibility(own, True)


def fingerprint(session: Session, settings: DecisionSettings) -> list[object]:
    """Changes whenever anything that a case is read from does."""
    given, labelmap = session.settings, slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()
    parts: list[object] = [given.result, given.image, given.second_image, given.corrections, settings.dose]
    parts += [settings.target, settings.organs, settings.planning_itv, settings.occupancy_percent, settings.excluded]
    for node in filter(None, (given.segmentation, settings.edits)):
        for segment in marks.read_segments(node):
            voxels = node.GetSegmentation().GetSegment(segment.id).GetRepresentation(labelmap)
            parts += [segment.name, segment.place, voxels and voxels.GetMTime()]
    for node in filter(None, (given.segmentation, settings.edits, given.image, given.second_image, settings.dose)):
        parent = node.GetParentTransformNode()
        parts.append(parent and parent.GetTransformToWorldMTime())
    return [*parts, marks.read_marks(given.landmarks)]


def _region(node: Any, segment: marks.Segment) -> Roi:
    if (roi := marks.read_roi(node, segment)) is None:
        raise InputError(f"{segment.name} is empty. Draw it, or do not choose it.")
    return roi


def read_case(session: Session, settings: DecisionSettings, model: PatientModel) -> Callable[[], Case]:
    """Reads the scene now. The function that it returns does the slow carrying, and does not touch the scene."""
    images, node, places = phase_images(session), session.settings.segmentation, phase_places(session)
    study, target = study_for(session, images), settings.target
    result, cine_key = (study.result, key_of(study.cine_node)) if study else (None, "")
    origins = KnownImages(model, phases_of(session.settings, model), result, cine_key)
    segments = {segment.name: segment for segment in reversed(marks.read_segments(node))}
    organs = [name for name in settings.organs if name in segments and name != target]
    drawn = [
        (_region(node, segments[name]), origins.origin(name, segments[name].place))
        for name in (target, *organs)
        if name in segments
    ]
    landmarks = study.result.landmarks if study else _landmarks(session, origins)
    edits = {n: _region(settings.edits, e) for n, place in enumerate(places) if (e := edit_of(settings, target, place))}
    dosed = settings.dose is not None and settings.dosed_image is session.settings.image and target in segments
    dose = PlannedDose(read_volume(settings.dose), None, settings.plan_seen) if dosed else None
    planned = _region(node, segments[settings.planning_itv]) if settings.planning_itv in segments else None
    excluded = [number for number, place in enumerate(places) if list(place) in settings.excluded]

    def carry() -> Case:
        rois = [origins.mapper.carry(roi.name, origin, rois=[roi])[1][0] for roi, origin in drawn]
        return Case(model, result, landmarks, rois, images, target or None, organs, excluded, edits, planned, dose)

    return carry


def _landmarks(session: Session, origins: KnownImages) -> Landmarks:
    points = {}
    for mark in marks.read_marks(session.settings.landmarks):
        with suppress(InputError):  # One that cannot be placed on the phases is left out.
            drawn = Landmarks((mark.label,), np.array([mark.position]))
            points[mark.label] = origins.mapper.carry(mark.label, origins.origin(mark.label, mark.place), drawn)[
                0
            ].points
    return Landmarks(tuple(points), np.reshape(list(points.values()), (-1, 3)))
