"""The one list of the patient's structures, and which of them is the target."""

from dataclasses import dataclass

import numpy as np

from motionmodel.clinical.names import likely_targets, stays_still
from motionmodel.scene.annotations.marks import LANDMARK_COLOUR, Mark, Segment, read_marks, read_roi, read_segments
from motionmodel.scene.settings import TrackSettings


@dataclass(frozen=True)
class Structure:
    """A contour or a landmark, under a name that no other has."""

    name: str
    drawn: Segment | Mark

    @property
    def is_contour(self) -> bool:
        return isinstance(self.drawn, Segment)

    @property
    def colour(self) -> tuple[float, float, float]:
        return self.drawn.colour if isinstance(self.drawn, Segment) else LANDMARK_COLOUR

    @property
    def moves(self) -> bool:
        """An ITV, a PTV or the couch belongs to the plan or the room, and not to the breathing patient."""
        return not (self.is_contour and stays_still(self.name))


def structures(settings: TrackSettings) -> list[Structure]:
    """The contours, and then the landmarks."""
    drawn: list[Segment | Mark] = [*read_segments(settings.segmentation), *read_marks(settings.landmarks)]
    found: dict[str, Structure] = {}
    for each in drawn:
        given = each.name if isinstance(each, Segment) else each.label
        candidates = (given, *(f"{given} ({count})" for count in range(2, len(found) + 2)))
        name = next(candidate for candidate in candidates if candidate not in found)
        found[name] = Structure(name, each)
    return list(found.values())


def middle_of(settings: TrackSettings, structure: Structure) -> np.ndarray | None:
    """In LPS, on the image that it was drawn on. None for an empty contour."""
    if isinstance(structure.drawn, Mark):
        return np.array(structure.drawn.position)
    return None if (roi := read_roi(settings.segmentation, structure.drawn)) is None else roi.centroid


def target_of(settings: TrackSettings) -> Structure | None:
    """The one that was chosen; or else the first GTV, CTV or tumour, or the first contour or landmark that moves."""
    every = structures(settings)
    chosen = [each for each in every if each.name == settings.target]
    chosen += [each for each in every if each.is_contour and each.drawn.id == settings.segment]
    moving = [each for each in every if each.moves]
    likely = likely_targets([each.name for each in moving if each.is_contour])
    return next(iter([*chosen, *(each for each in moving if each.name in likely), *moving]), None)
