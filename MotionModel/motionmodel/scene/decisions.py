"""The scene's images, contours and result as a clinical ``Case``, and the choices that are saved with them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from motionmodel.clinical.case import USUAL_LATENCY_MS, Case, Choices
from motionmodel.clinical.gating import WINDOWS, Gate
from motionmodel.clinical.names import only_planned
from motionmodel.errors import InputError
from motionmodel.imaging import Landmarks, Roi, Series
from motionmodel.io.dicom.rt_dose import PlannedDose
from motionmodel.motion import PatientModel
from motionmodel.scene.annotations import marks
from motionmodel.scene.annotations.drawn_on import KnownImages
from motionmodel.scene.annotations.phase_edits import EditSettings, edited_phases
from motionmodel.scene.annotations.structures import Structure, structures, target_of
from motionmodel.scene.inputs import is_cut_from, phases_of, volume_nodes
from motionmodel.scene.nodes.image_refs import ImageRef
from motionmodel.scene.nodes.images import add_volume, read_series, read_volume
from motionmodel.scene.nodes.lifetime import remove_node
from motionmodel.scene.session import Session
from motionmodel.scene.settings import Reference, Value
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.translation import tr as _

PLANNED = {"planning_itv": "ITV", "planning_ptv": "PTV"}


class DecisionSettings(EditSettings):
    """What the user has chosen under Decision. Organs, ITVs and PTVs go by their names."""

    organs: Value[list[str]] = Value([])
    planning_itv: Value[str | None] = Value(None)
    planning_ptv: Value[str | None] = Value(None)
    """Empty for none. Until the user chooses, each is the only contour with such a name."""
    occupancy_percent = Value(95.0)
    excluded: Value[list[list[Any]]] = Value([])
    """The ``ImageRef`` of each phase that is left out."""

    dose = Reference()
    dosed_image = Reference()
    """The 3D image for which the dose was opened. With any other, the dose is not used."""
    plan_seen = Value(False)
    plans: Value[list[str]] = Value([])
    """The UIDs of the plans that the dose refers to, for the dose that is exported."""
    prescription_gy = Value(0.0)

    gate = Value("amplitude")
    windows = Value({kind: list(window) for kind, window in WINDOWS.items()})
    boundary_mm = Value(Gate.boundary_mm)
    outside_percent = Value(Gate.outside_percent)
    around_phase: Value[int | None] = Value(None)
    latency_ms = Value(USUAL_LATENCY_MS)
    on_latency_ms: Value[float | None] = Value(None)
    off_latency_ms: Value[float | None] = Value(None)
    predict = Value(True)

    systematic_mm = Value([0.0, 0.0, 0.0])
    random_mm = Value([0.0, 0.0, 0.0])
    fractions = Value(0)
    penumbra_mm = Value(Choices.penumbra_mm)
    isodose_percent = Value(Choices.isodose_percent)

    @property
    def choices(self) -> Choices:
        low, high = self.windows[self.gate]
        gate = Gate(
            self.gate,
            (low, high),
            self.boundary_mm,
            self.outside_percent,
            self.latency_ms,
            self.on_latency_ms,
            self.off_latency_ms,
            self.around_phase if self.gate == "boundary" else None,
        )
        errors: list[Any] = [self.systematic_mm, self.random_mm]
        # A clinic has some set-up error, so all zeros means that none was given.
        errors = [tuple(each) if np.any(errors) else None for each in errors]
        return Choices(
            gate, self.predict, errors[0], errors[1], self.fractions or None, self.penumbra_mm, self.isodose_percent
        )

    def planned(self, role: str, contours: list[str]) -> str:
        """The name among ``contours`` of the ``planning_itv`` or ``planning_ptv``, or nothing."""
        if (chosen := getattr(self, role)) is not None:
            return chosen if chosen in contours else ""
        return only_planned(PLANNED[role], contours) or ""

    def keep_dose(self, planned: PlannedDose, image: Any) -> None:
        earlier, self.dosed_image = self.dose, image
        self.dose, self.plan_seen = add_volume(planned.dose, "Planned dose (Gy)"), planned.plan_seen
        self.plans = list(planned.plans)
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


def study_for(session: Session) -> TrackedCine | None:
    """The tracked cine, unless other images are now chosen, or it was cut from the phases and so adds no evidence."""
    study = session.study and session.studies.current
    return None if study is None or is_cut_from(study.source, session.settings.image) else study


def fingerprint(session: Session, settings: DecisionSettings) -> list[object]:
    """Changes whenever anything that a case is read from does."""
    given = session.settings
    parts: list[object] = [given.result, given.phase_model, given.cine, given.trace, given.image, given.second_image]
    parts += [given.corrections, target_of(given), structures(given), settings.dose, settings.prescription_gy]
    parts += [settings.organs, settings.planning_itv, settings.planning_ptv, settings.occupancy_percent]
    for node in filter(None, (given.segmentation, settings.edits)):
        parts += [(segment.place, marks.edit_count(node, segment)) for segment in marks.read_segments(node)]
    for node in filter(None, (given.image, given.second_image, settings.dose)):
        parent = node.GetParentTransformNode()
        parts.append(parent and parent.GetTransformToWorldMTime())
    return [*parts, settings.excluded]


def _region(node: Any, structure: Structure) -> Roi:
    assert isinstance(structure.drawn, marks.Segment)
    if (roi := marks.read_roi(node, structure.drawn)) is None:
        raise InputError(_("{name} is empty. Draw it, or do not choose it.").format(name=structure.name))
    return Roi(structure.name, roi.mask)


def read_case(session: Session, settings: DecisionSettings, model: PatientModel) -> Callable[[], Case]:
    """Reads the scene now. The function that it returns does the slow carrying, and does not touch the scene."""
    given, places, study = session.settings, phase_places(session), study_for(session)
    result = study.result if study else None
    origins = study.origins(study.result) if study else KnownImages(model, phases_of(given, model))
    images = phase_images(session) if not study or study.fitted is study.original.model else None
    every, target = structures(given), chosen.name if (chosen := target_of(given)) else ""
    contours = {each.name: each for each in every if each.is_contour}
    organs = [name for name in settings.organs if name in contours and name != target]
    drawn = [
        (_region(given.segmentation, contours[name]), origins.origin(name, contours[name].drawn.place))
        for name in (target, *organs)
        if name in contours
    ]
    landmarks = study.result.landmarks if study else _landmarks(every, origins)
    dosed = settings.dose is not None and settings.dosed_image is given.image and target in contours
    names = {role: settings.planned(role, [name for name in contours if name != target]) for role in PLANNED}
    parts: dict[str, Any] = {
        "images": images,
        "target": target or None,
        "organs": organs,
        "excluded": [number for number, place in enumerate(places) if list(place) in settings.excluded],
        "edits": edited_phases(target, places),
        "dose": PlannedDose(read_volume(settings.dose), None, settings.plan_seen, tuple(settings.plans))
        if dosed
        else None,
        "prescription_gy": (settings.prescription_gy or None) if dosed else None,
        "colours": {each.name: each.colour for each in every},
        **{role: _region(given.segmentation, contours[name]) for role, name in names.items() if name},
    }

    def carry() -> Case:
        rois = [origins.mapper.carry(roi.name, origin, rois=[roi])[1][0] for roi, origin in drawn]
        return Case(model, result, landmarks, rois, drawn=origins.mapper.drawn, **parts)

    return carry


def _landmarks(every: list[Structure], origins: KnownImages) -> Landmarks:
    points = {}
    for each in every:
        if isinstance(mark := each.drawn, marks.Mark):
            with suppress(InputError):  # One that cannot be placed on the phases is left out.
                drawn = Landmarks((each.name,), np.array([mark.position]))
                points[each.name] = origins.mapper.carry(each.name, origins.origin(each.name, mark.place), drawn)[0]
    return Landmarks(tuple(points), np.reshape([each.points for each in points.values()], (-1, 3)))
