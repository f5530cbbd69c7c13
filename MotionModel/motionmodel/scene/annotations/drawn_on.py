"""From the image that an annotation was drawn on to a model's reference."""

from dataclasses import dataclass

from motionmodel.errors import InputError
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.scene.nodes.image_refs import ImageRef, describe_place
from motionmodel.workflows.propagation import AnnotationMapper, FrameOrigin, Origin, PhaseOrigin, Propagation


@dataclass(frozen=True)
class KnownImages:
    """The images that a model knows: its ``phases``, and the frames of ``result``, whose cine has ``cine_key``."""

    model: PatientModel
    phases: dict[ImageRef, int]
    result: TrackedMotion | None = None
    cine_key: str = ""

    def propagation(self, name: str, place: ImageRef | None) -> Propagation | None:
        """For the annotation ``name``. None if it was drawn on the reference itself."""
        return AnnotationMapper(self.model, result=self.result).propagation(name, self._origin(name, place))

    def _origin(self, name: str, place: ImageRef | None) -> Origin:
        if place is None:
            return None
        if self.result is not None and place.key == self.cine_key:
            return FrameOrigin(place.frame)
        if place not in self.phases:
            raise InputError(f"{name} was drawn on {describe_place(place)}, which is not in use.", "draw it again")
        return PhaseOrigin(self.phases[place])
