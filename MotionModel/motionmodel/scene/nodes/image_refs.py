"""Which image an annotation was drawn on. A contour drawn at inhale is a whole breath from exhale."""

import json
import uuid
from typing import Any, NamedTuple

import slicer.util

from motionmodel.scene.nodes.images import frame_count, frame_of, holder_of, read_volume
from motionmodel.translation import tr as _

_KEY = "MotionModel.Key"


class ImageRef(NamedTuple):
    """One image of a volume node. The key outlasts saving and importing, which a node's ID need not."""

    key: str
    frame: int = 0


def key_of(node: Any) -> str:
    holder = holder_of(node)
    if not holder.GetAttribute(_KEY):
        holder.SetAttribute(_KEY, uuid.uuid4().hex)
    return holder.GetAttribute(_KEY)


def place_shown_by(node: Any) -> ImageRef:
    return ImageRef(key_of(node), frame_of(node))


def places_of(node: Any) -> list[ImageRef]:
    key = key_of(node)
    return [ImageRef(key, frame) for frame in range(frame_count(node))]


def parse_place(text: str | None) -> ImageRef | None:
    return ImageRef(*json.loads(text)) if text else None


def node_at(place: ImageRef) -> Any:
    """The volume node that can show a place, or None if it has left the scene."""
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    return next((node for node in volumes if holder_of(node).GetAttribute(_KEY) == place.key), None)


def describe_frame(node: Any, frame: int) -> str:
    """Which of a volume node's images that is. Empty if it has only one."""
    if (holder := holder_of(node)) is node:
        return ""
    if holder.GetIndexUnit() == "%" and holder.GetIndexType() == holder.NumericIndex:
        return _("phase {percent:.0f}%").format(percent=float(holder.GetNthIndexValue(frame)))
    if read_volume(node).grid.is_slice:
        return _("frame {number}").format(number=frame)
    return _("volume {number} of {count}").format(number=frame + 1, count=frame_count(node))


def describe_place(place: ImageRef | None) -> str:
    if place is None:
        return _("not said")
    if (node := node_at(place)) is None:
        return _("a deleted image")
    return ", ".join(filter(None, (node.GetName(), describe_frame(node, place.frame))))
