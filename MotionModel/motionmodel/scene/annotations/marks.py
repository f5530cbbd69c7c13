"""The user's landmarks and segments in the scene, each with the image it was drawn on."""

import json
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
    display.SetGlyphScale(2.0)
    display.SetTextScale(2.6)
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
    node.GetDisplayNode().SetOpacity2DFill(0.3)
    return node


def add_segment(node: Any, roi: Roi, place: ImageRef | None = None) -> str:
    """Add a region to a segmentation node, and return the segment's ID."""
    segmentation = node.GetSegmentation()
    mask = roi.cropped().mask
    grid = mask.grid.transformed(np.linalg.inv(to_world(node.GetParentTransformNode(), node.GetName())))
    image = image_from(mask.data, slicer.vtkOrientedImageData)
    image.SetImageToWorldMatrix(ijk_to_ras(grid))
    segment = slicer.vtkSegment()
    segment.SetName(roi.name)
    segment.SetColor(TUMOUR_COLOUR)
    segment.AddRepresentation(slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName(), image)
    if place is not None:
        segment.SetTag(_DRAWN_ON, json.dumps(place))
    if not segmentation.AddSegment(segment):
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
