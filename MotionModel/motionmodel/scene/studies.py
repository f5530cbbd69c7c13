"""The motion that the scene holds: a tracked cine, the phases of the 3D images, or both."""

from typing import Any

from motionmodel.imaging import Volume
from motionmodel.motion import PatientModel
from motionmodel.motion.arrays import pack_model, unpack_model
from motionmodel.scene.annotations.drawn_on import KnownImages
from motionmodel.scene.breaths import PhaseStudy, SliceBreath
from motionmodel.scene.display.anatomy import BodyMasks
from motionmodel.scene.inputs import model_behind, phases_of, volume_nodes
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.nodes.images import browser_of, holder_of
from motionmodel.scene.nodes.lifetime import remove_node
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.study import Study
from motionmodel.scene.tracked_cine import TrackedCine
from motionmodel.scene.tracked_trace import TrackedTrace


class Studies:
    """``needed`` are the nodes without which they must be closed."""

    def __init__(self, settings: TrackSettings) -> None:
        self._settings = settings
        self.tracked: TrackedCine | None = None
        self.needed: list[Any] = []
        self._phases: PhaseStudy | None = None
        self._phases_of: list[Any] = []
        self._breath: SliceBreath | None = None
        self._anatomy: tuple[Volume, BodyMasks] | None = None

    def open(self) -> None:
        settings = self._settings
        if self.tracked is None and settings.result is not None and settings.tracked_cine is not None:
            self.tracked = (TrackedTrace if settings.tracked_cine.IsA("vtkMRMLTableNode") else TrackedCine)(settings)
            self._need(settings.tracked_cine)
            self.needed.append(settings.result)

    @property
    def current(self) -> TrackedCine | None:
        """``tracked``, unless other images have been chosen since."""
        settings, tracked = self._settings, self.tracked
        if tracked is None or tracked.source is not (settings.cine or settings.trace):
            return None
        return tracked if {place.key for place in tracked.phases} == set(map(key_of, volume_nodes(settings))) else None

    def phase_model(self) -> PatientModel | None:
        """The model of the chosen 3D images, if it is known and they show a breath."""
        settings, tracked = self._settings, self.tracked
        model, places = model_behind(settings.image), list(phases_of(settings))
        if model is None and tracked is not None and list(tracked.phases) == places:
            model = tracked.fitted
        if model is None and settings.phase_model is not None:
            arrays, description = storage.restore(settings.phase_model)
            if [ImageRef(*place) for place in description["places"]] == places:
                model = unpack_model(arrays, description, "The scene's model")
        return model if model and model.has_measured_breath else None

    def keep_phase_model(self, model: PatientModel) -> None:
        arrays, description = pack_model(model)
        earlier, places = self._settings.phase_model, list(phases_of(self._settings))
        self._settings.phase_model = storage.store("Model of the phases", arrays, description | {"places": places})
        remove_node(earlier)

    def played(self) -> Study | None:
        """What the views are to show."""
        if (self._settings.showing_phases or self.current is None) and (phases := self._phase_study()):
            return phases
        if self.tracked is None or self.tracked.is_timed:
            return self.tracked
        self._breath = self._breath or SliceBreath(self._settings, self.tracked)
        return self._breath

    def holds(self, study: Study) -> bool:
        return study in (self.tracked, self._phases, self._breath)

    def anatomy(self, model: PatientModel, known: BodyMasks | None) -> BodyMasks:
        if known or self._anatomy is None or not self._anatomy[0].equals(model.reference):
            self._anatomy = model.reference, known or BodyMasks.of(model)
        return self._anatomy[1]

    def update(self) -> None:
        self._drop_other_phases()
        for study in filter(None, (self.tracked, self._breath, self._phases)):
            study.update()

    def close(self) -> None:
        studies, self.needed = (self.tracked, self._breath, self._phases), []
        self.tracked = self._breath = self._phases = self._anatomy = None
        for study in filter(None, studies):
            study.remove()

    def _need(self, node: Any) -> None:
        self.needed += filter(None, (node, holder_of(node), browser_of(node)))

    def _drop_other_phases(self) -> None:
        if self._phases is not None and self._phases_of != volume_nodes(self._settings):
            self._phases.remove()
            self._phases = None

    def _phase_study(self) -> PhaseStudy | None:
        self._drop_other_phases()
        if self._phases is None and (model := self.phase_model()):
            settings, tracked = self._settings, self.current
            origins = tracked.origins(tracked.original) if tracked else KnownImages(model, phases_of(settings, model))
            self._phases, self._phases_of = PhaseStudy(settings, model, origins), volume_nodes(settings)
            for node in self._phases_of:
                self._need(node)
        return self._phases
