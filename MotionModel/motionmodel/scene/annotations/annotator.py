"""Drawing on the image that the views show, and remembering which image that was."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
import slicer
import slicer.util

from motionmodel.errors import InputError
from motionmodel.imaging import Roi
from motionmodel.imaging.growing import grow_roi
from motionmodel.scene.annotations import marks
from motionmodel.scene.annotations.drawn_on import default_image
from motionmodel.scene.display import layouts, views
from motionmodel.scene.nodes.coordinates import flip
from motionmodel.scene.nodes.image_refs import place_shown_by
from motionmodel.scene.nodes.images import pause, read_volume
from motionmodel.scene.nodes.lifetime import Observations, Transients
from motionmodel.scene.settings import TrackSettings
from motionmodel.translation import tr as _


def _interaction() -> Any:
    return slicer.app.applicationLogic().GetInteractionNode()


def _placing_in() -> Any:
    """The markups node that a click would add a point to, if any."""
    if _interaction().GetCurrentInteractionMode() != _interaction().Place:
        return None
    return slicer.mrmlScene.GetNodeByID(slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID())


class Annotator:
    """``canvas`` gives the volume node being drawn on. ``on_change`` is told of edits, and ``on_problem`` of errors."""

    def __init__(
        self,
        settings: TrackSettings,
        canvas: Callable[[], Any],
        on_change: Callable[[], None],
        on_problem: Callable[[InputError | str], None],
    ) -> None:
        self._settings, self._canvas, self._on_change, self._on_problem = settings, canvas, on_change, on_problem
        self._watching, self._watching_tool, self._tools = Observations(), Observations(), Transients()
        self._marks: list[marks.Mark] = []
        self._seen: set[str] = set()
        self._empty: set[str] = set()
        self._tool = ""

    def watch(self) -> None:
        """Follow the landmarks and segmentation that the settings name now."""
        self._watching.clear()
        self._marks = marks.read_marks(self._settings.landmarks)
        if (node := self._settings.landmarks) is not None:
            self._watching.add(node, node.PointPositionDefinedEvent, self._point_placed)
            self._watching.add(node, node.PointEndInteractionEvent, self._point_moved)
            for event in (node.PointModifiedEvent, node.PointRemovedEvent, node.TransformModifiedEvent):
                self._watching.add(node, event, self._points_edited)
        if (node := self._settings.segmentation) is not None:
            events = slicer.vtkSegmentation
            self._seen, self._empty = {segment.id for segment in marks.read_segments(node)}, set()
            for event in (events.SegmentAdded, events.SourceRepresentationModified):
                self._watching.add(node, event, self._segments_edited)
            for event in (events.SegmentRemoved, events.SegmentModified):
                self._watching.add(node, event, lambda *_: self._on_change())

    @property
    def tool(self) -> str:
        """What is under way: ``landmark``, ``seed``, ``pick``, ``box`` or nothing. A box stays until it is used."""
        placing = _placing_in()
        if placing is not None and placing is self._settings.landmarks:
            return "landmark"
        return self._tool if self._tool == "box" or placing in self._tools.nodes else ""

    def start(self, tool: str) -> None:
        """Let the next click in a view place a ``landmark``, a ``seed`` that grows a contour, or a ``box``."""
        self.stop()
        pause(self._image())
        if tool == "landmark":
            if self._settings.landmarks is None:
                self._settings.landmarks = marks.add_landmarks()
                self.watch()
            node = self._settings.landmarks
        else:
            node, display = self._tools.add_shown("MarkupsROI" if tool == "box" else "MarkupsFiducial", "Tumour")
            display.SetSelectedColor(marks.free_colour(self._settings.segmentation))
            display.SetPointLabelsVisibility(False)
            display.SetPropertiesLabelVisibility(False)
            self._tool = tool
            if tool == "seed":
                self._watching_tool.add(node, node.PointPositionDefinedEvent, self._seed_placed)
        selection = slicer.app.applicationLogic().GetSelectionNode()
        selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
        selection.SetActivePlaceNodeID(node.GetID())
        _interaction().SetPlaceModePersistence(False)
        _interaction().SetCurrentInteractionMode(_interaction().Place)

    def pick(self, on_picked: Callable[[np.ndarray], None]) -> None:
        """Tell of the LPS position of every click, until ``stop``. Nothing is added to the annotations."""

        def picked(node: Any, _event: str) -> None:
            latest = marks.read_marks(node)[-1]
            node.SetNthControlPointVisibility(node.GetNthControlPointIndexByID(latest.id), False)
            on_picked(np.array(latest.position))

        self.start("pick")
        node = self._tools.nodes[0]
        self._watching_tool.add(node, node.PointPositionDefinedEvent, picked)
        _interaction().SetPlaceModePersistence(True)

    def stop(self) -> None:
        if self.tool:
            _interaction().SwitchToViewTransformMode()
        if self._tool == "pick":
            _interaction().SetPlaceModePersistence(False)
        self._tool = ""
        self._watching_tool.clear()
        self._tools.remove()

    def use_box(self) -> None:
        box = self._tools.nodes[0]
        if max(box.GetSize()) == 0:
            raise InputError(_("There is no box yet. Click two opposite corners around the structure."))
        roi = marks.roi_from_box(box, read_volume(self._image()).grid, self.new_name())
        self.stop()
        self.add_roi(roi)

    def add_roi(self, roi: Roi) -> None:
        """Add a region of the image that is shown."""
        marks.add_segment(self.segmentation(), roi, place_shown_by(self._image()))
        self._on_change()

    def new_name(self) -> str:
        """For the next contour. Only the first is taken to be the tumour."""
        names = [segment.name for segment in marks.read_segments(self._settings.segmentation)]
        numbered = (_("Structure {number}").format(number=n) for n in count(len(names) + 1))
        return next(name for name in numbered if name not in names) if names else _("Tumour")

    def segmentation(self) -> Any:
        """The chosen segmentation, or a new one."""
        if self._settings.segmentation is None:
            self._settings.segmentation = marks.add_segmentation()
            self.watch()
        return self._settings.segmentation

    def declare_drawn_here(self, mark_ids: list[str], segment_ids: list[str]) -> None:
        """Say that these annotations belong to the image that is shown."""
        place = place_shown_by(self._image())
        for own in mark_ids:
            marks.set_mark_place(self._settings.landmarks, own, place)
        for own in segment_ids:
            marks.set_segment_place(self._settings.segmentation, own, place)
        self._marks = marks.read_marks(self._settings.landmarks)
        self._on_change()

    def drawn_on(self, image: Any) -> dict[Any, list[str]]:
        """The IDs of the points and segments that belong to the frame that a volume node shows, or may, by node."""
        here, settings = place_shown_by(image), self._settings
        unsaid = image is (default_image(settings) or settings.image)
        own: dict[Any, Sequence[marks.Mark | marks.Segment]] = {
            settings.landmarks: marks.read_marks(settings.landmarks),
            settings.segmentation: marks.read_segments(settings.segmentation),
        }
        return {
            node: [each.id for each in parts if each.place == here or (each.place is None and unsaid)]
            for node, parts in own.items()
        }

    def _image(self) -> Any:
        if (image := self._canvas()) is None:
            raise InputError(_("There is no image to draw on. Open a cine or a 3D image first."))
        return image

    def _point_placed(self, node: Any, _event: str) -> None:
        if _placing_in() is node:
            self._point_moved(node, _event)
        else:
            self._points_edited(node, _event)

    def _point_moved(self, node: Any, _event: str) -> None:
        known = {(mark.id, mark.position) for mark in self._marks}
        moved = [mark.id for mark in marks.read_marks(node) if (mark.id, mark.position) not in known]
        if moved and self._canvas() is not None:
            self.declare_drawn_here(moved, [])

    def _points_edited(self, node: Any, _event: str) -> None:
        by_mouse = node.GetAttribute("Markups.MovingMarkupIndex")
        being_placed = _placing_in() is node and len(marks.read_marks(node)) > len(self._marks)
        if not by_mouse and not being_placed and (now := marks.read_marks(node)) != self._marks:
            self._marks = now
            self._on_change()

    def _segments_edited(self, node: Any, _event: str) -> None:
        """A segment that was empty belongs to the image that is shown when it is first painted."""
        was_empty, self._empty = self._empty, self._empty_segments(node, self._seen - self._empty)
        self._seen = {segment.id for segment in marks.read_segments(node)}
        painted = list(was_empty & self._seen - self._empty)
        if painted and self._canvas() is not None:
            self.declare_drawn_here([], painted)
        else:
            self._on_change()

    @staticmethod
    def _empty_segments(node: Any, known_full: set[str]) -> set[str]:
        unplaced = [s for s in marks.read_segments(node) if s.place is None and s.id not in known_full]
        return {segment.id for segment in unplaced if marks.read_roi(node, segment) is None}

    def _seed_placed(self, node: Any, _event: str) -> None:
        # Slicer is still handling the click, so the node is hidden now and removed later.
        node.SetDisplayVisibility(False)
        try:
            seed = flip(tuple(node.GetNthControlPointPositionWorld(0)))
            self.add_roi(grow_roi(read_volume(self._image()), seed, self.new_name()))
            for name in set(views.visible_slices()) & set(layouts.PLANES):
                views.move_slice(name, seed)
        except InputError as error:
            self._on_problem(error)
