"""From the image that an annotation was drawn on to a model's reference."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from motionmodel.errors import InputError
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.scene.nodes.image_refs import ImageRef, describe_place
from motionmodel.scene.nodes.images import frame_count
from motionmodel.scene.settings import TrackSettings
from motionmodel.workflows.propagation import AnnotationMapper, FrameOrigin, Origin, PhaseOrigin


def default_image(settings: TrackSettings) -> Any:
    """What an annotation belongs to if it does not say: the reference. None if that is ours to pick, in a 4D image."""
    image = settings.image
    return settings.cine if image is None else image if frame_count(image) == 1 else None


@dataclass(frozen=True)
class KnownImages:
    """The images that a model knows: its ``phases``, and the frames of ``result``, whose cine has ``cine_key``."""

    model: PatientModel
    phases: dict[ImageRef, int]
    result: TrackedMotion | None = None
    cine_key: str = ""

    @cached_property
    def mapper(self) -> AnnotationMapper:
        """It carries annotations from an ``origin``, and does not touch the scene."""
        return AnnotationMapper(self.model, result=self.result)

    def origin(self, name: str, place: ImageRef | None) -> Origin:
        if place is None:
            return None
        if self.result is not None and place.key == self.cine_key:
            return FrameOrigin(place.frame)
        if place not in self.phases:
            raise InputError(f"{name} was drawn on {describe_place(place)}, which is not in use.", "draw it again")
        return PhaseOrigin(self.phases[place])
