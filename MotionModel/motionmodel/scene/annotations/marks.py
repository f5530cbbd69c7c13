"""The user's landmarks and segments in the scene, each with the image it was drawn on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import slicer
import slicer.util
import vtk

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Landmarks, Roi, Volume
from motionmodel.scene.nodes.coordinates import array_of, flip, grid_from, ijk_to_ras, image_from, to_world
from motionmodel.scene.nodes.image_refs import ImageRef, parse_place
from motionmodel.scene.nodes.lifetime import add_node

LANDMARK_COLOUR = (0.25, 0.9, 1.0)
TUMOUR_COLOUR = (1.0, 0.3, 0.35)
_OTHER_COLOURS = (
    (0.45, 0.85, 0.45),
    (1.0, 0.62, 0.27),
    (0.55, 0.6, 1.0),
    (0.95, 0.5, 0.85),
    (0.3, 0.8, 0.7),
    (0.8, 0.7, 0.5),
    (0.75, 0.9, 0.3),
    (0.7, 0.45, 0.95),
)

_DRAWN_ON = "MotionModel.DrawnOn"


@dataclass(frozen=True)
class Mark:
    """A control point: ``position`` is in LPS, and ``place`` is None where nothing says what it was drawn on."""

    id: str
    label: str
    position: tuple[float, float, float]
    place: ImageRef | None


@dataclass(frozen=True)
class Segment:
    id: str
    name: str
    colour: tuple[float, float, float]
    place: ImageRef | None


def style_landmarks(display: Any) -> None:
    display.SetSelectedColor(LANDMARK_COLOUR)
    display.SetColor(LANDMARK_COLOUR)
    display.SetGlyphType(display.CrossDot2D)  # It leaves the feature in sight.
    display.SetGlyphScale(4.5)
    display.SetTextScale(2.6)
    display.GetTextProperty().SetBold(False)
    display.SetPropertiesLabelVisibility(False)


def add_landmarks(landmarks: Landmarks = Landmarks(), name: str = "Landmarks", place: ImageRef | None = None) -> Any:
    node = add_node("MarkupsFiducial", name)
    node.CreateDefaultDisplayNodes()
    node.SetControlPointLabelFormat("Landmark %d")
    style_landmarks(node.GetDisplayNode())
    with slicer.util.NodeModify(node):
        for label, point in zip(landmarks.labels, flip(landmarks.points), strict=True):
            index = node.AddControlPointWorld(point.tolist(), label)
            if place is not None:
                set_mark_place(node, node.GetNthControlPointID(index), place)
    return node


def read_marks(node: Any) -> list[Mark]:
    """The points of a markups node that have been placed."""
    if node is None:
        return []
    places = json.loads(node.GetAttribute(_DRAWN_ON) or "{}")
    marks = []
    for index in range(node.GetNumberOfControlPoints()):
        if node.GetNthControlPointPositionStatus(index) == node.PositionDefined:
            own = node.GetNthControlPointID(index)
            left, back, up = flip(tuple(node.GetNthControlPointPositionWorld(index))).round(3).tolist()
            place = ImageRef(*places[own]) if own in places else None
            marks.append(Mark(own, node.GetNthControlPointLabel(index), (left, back, up), place))
    return marks


def set_mark_place(node: Any, mark_id: str, place: ImageRef) -> None:
    node.SetAttribute(_DRAWN_ON, json.dumps(json.loads(node.GetAttribute(_DRAWN_ON) or "{}") | {mark_id: place}))


def add_segmentation(name: str = "Contours") -> Any:
    node = add_node("Segmentation", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(0.1)
    node.GetDisplayNode().SetSliceIntersectionThickness(2)
    return node


def free_colour(node: Any, for_target: bool = True) -> tuple[float, float, float]:
    """The colour that a segmentation's segments use least. Red is only ``for_target``."""
    used = np.reshape([segment.colour for segment in read_segments(node)], (-1, 3))
    colours = (TUMOUR_COLOUR,) * for_target + _OTHER_COLOURS
    return min(colours, key=lambda colour: int((np.abs(used - colour).max(axis=1) < 0.01).sum()))


def add_segment(
    node: Any, roi: Roi, place: ImageRef | None = None, colour: Sequence[float] = (), replacing: str = ""
) -> str:
    """Add a region to a segmentation node, by default in a colour of its own, and return the segment's ID.

    It takes the ID and the position of the segment that it is ``replacing``.
    """
    segmentation = node.GetSegmentation()
    mask = roi.cropped().mask
    grid = mask.grid.transformed(np.linalg.inv(to_world(node.GetParentTransformNode(), node.GetName())))
    image = image_from(mask.data, slicer.vtkOrientedImageData)
    image.SetImageToWorldMatrix(ijk_to_ras(grid))
    segment = slicer.vtkSegment()
    segment.SetName(roi.name)
    segment.SetColor(colour or free_colour(node))
    segment.AddRepresentation(slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName(), image)
    if place is not None:
        segment.SetTag(_DRAWN_ON, json.dumps(place))
    order = list(segmentation.GetSegmentIDs())
    following = order[order.index(replacing) + 1 :] if replacing in order else []
    with slicer.util.NodeModify(node):
        if replacing in order:
            segmentation.RemoveSegment(replacing)
        is_added = segmentation.AddSegment(segment, replacing, next(iter(following), ""))
    if not is_added:
        raise InputError(f"{node.GetName()} cannot take a new segment. Choose None as the contours, and try again.")
    return segmentation.GetSegmentIdBySegment(segment)


def read_segments(node: Any) -> list[Segment]:
    segments = []
    for own in [] if node is None else node.GetSegmentation().GetSegmentIDs():
        segment, tag = node.GetSegmentation().GetSegment(own), vtk.reference("")
        segment.GetTag(_DRAWN_ON, tag)
        segments.append(Segment(own, segment.GetName() or own, segment.GetColor(), parse_place(str(tag))))
    return segments


def set_segment_place(node: Any, segment_id: str, place: ImageRef) -> None:
    node.GetSegmentation().GetSegment(segment_id).SetTag(_DRAWN_ON, json.dumps(place))


def edit_count(node: Any, segment: Segment) -> tuple[int | None, int | None]:
    """Changes whenever the segment's voxels or their place do."""
    labelmap = slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()
    voxels, parent = (
        node.GetSegmentation().GetSegment(segment.id).GetRepresentation(labelmap),
        node.GetParentTransformNode(),
    )
    return voxels and voxels.GetMTime(), parent and parent.GetTransformToWorldMTime()


def read_roi(node: Any, segment: Segment) -> Roi | None:
    """A segment's voxels, placed by its parent transforms. None if it is empty."""
    image, to_ras = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    node.CreateBinaryLabelmapRepresentation()
    node.GetBinaryLabelmapRepresentation(segment.id, image)
    if image.IsEmpty() or not array_of(image).any():
        return None
    image.GetImageToWorldMatrix(to_ras)
    grid = grid_from(image.GetDimensions(), to_ras).cropped(image.GetExtent()[::2], image.GetDimensions())
    placed = grid.transformed(to_world(node.GetParentTransformNode(), node.GetName()))
    return Roi(segment.name, Volume(array_of(image), placed)).cropped()


def roi_from_box(box: Any, grid: Grid, name: str) -> Roi:
    """The voxels of ``grid`` inside a markups box. On a slice only the box's outline counts, not its depth."""
    unit = grid_from((1, 1, 1), box.GetObjectToWorldMatrix())
    half = np.array(box.GetSize()) / 2
    if grid.is_slice:
        across = np.abs(grid.normal @ unit.direction).argmax()
        half[across] = max(half[across], grid.spacing[2] / 2)
    corners = grid.to_index(unit.to_world(half * list(product((-1, 1), repeat=3))))
    start = np.clip(np.floor(corners.min(axis=0)), 0, np.array(grid.size) - 1)
    part = grid.cropped(start, np.clip(np.ceil(corners.max(axis=0)) + 1, start + 1, grid.size) - start)
    inside = np.all(np.abs(unit.to_index(part.points())) <= half, axis=-1)
    if not inside.any():
        raise InputError("The box holds no part of the image. Drag its handles around the tumour.")
    return Roi(name, Volume(inside.view(np.uint8), part))
