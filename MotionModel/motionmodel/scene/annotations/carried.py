"""The structures on a model's reference, each carried from the image that it was drawn on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Landmarks, Roi
from motionmodel.scene.annotations.drawn_on import KnownImages
from motionmodel.scene.annotations.marks import Mark, Segment, edit_count, read_roi
from motionmodel.scene.annotations.structures import Structure, structures
from motionmodel.scene.nodes.image_refs import ImageRef
from motionmodel.scene.settings import TrackSettings
from motionmodel.translation import tr as _
from motionmodel.workflows.propagation import Propagation

Place = Callable[[Structure, np.ndarray], np.ndarray]
"""Has the last word on a landmark's carried position, or raises ``InputError`` to leave a structure out."""


@dataclass
class Carried:
    """``marks`` are what the ``landmarks`` came from. ``fixed`` regions stay as they were drawn.

    ``left_out`` says why each other structure is missing, by its name.
    """

    landmarks: Landmarks = field(default_factory=Landmarks)
    rois: list[Roi] = field(default_factory=list)
    fixed: list[Roi] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    colours: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)


class Carrier:
    """Keeps the regions, which are slow to carry, until they are edited."""

    def __init__(self, settings: TrackSettings) -> None:
        self._settings = settings
        self._regions: dict[object, Roi] = {}

    def carry(self, origins: KnownImages, place: Place = lambda _structure, point: point, version: str = "") -> Carried:
        """``version`` must change whenever ``origins`` would carry a region elsewhere."""
        found, points, kept = Carried(), dict[str, np.ndarray](), dict[object, Roi]()
        ways: dict[ImageRef | None, Propagation | None] = {}
        for each in structures(self._settings):
            name, drawn = each.name, each.drawn
            found.colours[name] = each.colour
            try:
                if each.moves and drawn.place not in ways:
                    ways[drawn.place] = origins.mapper.propagation(name, origins.origin(name, drawn.place))
                way = ways[drawn.place] if each.moves else None
                if isinstance(drawn, Mark):
                    points[name] = place(each, way.there(np.array(drawn.position)) if way else np.array(drawn.position))
                    found.marks.append(drawn)
                    continue
                node = self._settings.segmentation
                key = node, drawn.id, name, drawn.place, edit_count(node, drawn), version
                kept[key] = roi = self._regions.get(key) or self._region(name, drawn, way)
                if each.moves:
                    place(each, roi.centroid)
                (found.rois if each.moves else found.fixed).append(roi)
            except InputError as reason:
                found.left_out[name] = reason.cause
        self._regions = kept
        found.landmarks = Landmarks(tuple(points), np.reshape(list(points.values()), (-1, 3)))
        return found

    def _region(self, name: str, segment: Segment, way: Propagation | None) -> Roi:
        if (roi := read_roi(self._settings.segmentation, segment)) is None:
            raise InputError(_("{name} is empty.").format(name=name))
        return Roi(name, (way.carry(Landmarks(), [roi])[1][0] if way else roi).mask)
