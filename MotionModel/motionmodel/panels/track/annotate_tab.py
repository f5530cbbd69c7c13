"""Placing landmarks and outlining the tumour."""

from pathlib import Path
from typing import Any

import numpy as np
import qt

from motionmodel.errors import InputError
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track.opening import open_paths
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.annotations.drawn_on import default_image
from motionmodel.scene.annotations.marks import Mark, Segment, read_marks, read_roi, read_segments
from motionmodel.scene.display import views
from motionmodel.scene.inputs import volume_nodes
from motionmodel.scene.logic.tasks import Task
from motionmodel.scene.nodes.image_refs import ImageRef, describe_place, node_at
from motionmodel.scene.nodes.images import frame_count, go_to_frame

_HEADINGS = ("Name", "Drawn on")
_HINTS = {
    "": "Go to any frame or phase, and mark it there. Drag a landmark to move it; double-click its name to rename it.",
    "landmark": "Click a vessel or another clear feature.",
    "seed": "Click the middle of the tumour.",
    "box": "Click two opposite corners around the tumour. Adjust the handles, and press Use the box.",
}


class AnnotateTab(Tab):
    title = "Annotate"

    def build(self) -> None:
        self.canvas = controls.ComboBox("The image to mark.", self.guarded(self.session.show_image))
        self.hint, self.warning = controls.label(), controls.notice()
        self.declare_button = controls.button(
            "Mark them as drawn on the image shown",
            "Give this frame or phase to every annotation that does not say where it was drawn.",
            self.guarded(self._declare),
        )
        self.tools = {
            tool: controls.button(text, _HINTS[tool], self.guarded(self._toggle, tool), checkable=True)
            for tool, text in (("landmark", "Place a landmark"), ("seed", "Grow from a click"), ("box", "Draw a box"))
        }
        drawing_on = controls.row(qt.QLabel("Draw on:"), self.canvas.widget, stretch=1)
        self.add(drawing_on, self.hint, self.warning, self.declare_button)
        self.layout.addWidget(self._build_landmarks(), 1)
        self.layout.addWidget(self._build_contours())

    def _source_row(self, role: str, kind: str, what: str) -> tuple[Any, Any]:
        selector = controls.node_selector([kind], "None yet", f"The {what} to follow.", self.setter(role))
        opener = controls.button("File…", f"Open {what} from a file.", self.guarded(self._browse, role, what))
        return selector, controls.row(selector, opener, stretch=0)

    def _build_landmarks(self) -> Any:
        self.landmarks, source = self._source_row("landmarks", "MarkupsFiducial", "landmarks")
        self.marks = controls.TextTable(self.guarded(self._go_to_mark), self.guarded(self._rename_mark))
        self.delete_mark = controls.button("Delete", "Delete the selected landmark.", self.guarded(self._delete_mark))
        actions = controls.row(self.tools["landmark"], self.delete_mark, stretch=0)
        return controls.group("Landmarks", source, actions, self.marks.widget)

    def _build_contours(self) -> Any:
        self.segmentation, source = self._source_row("segmentation", "Segmentation", "contours")
        self.segments = controls.TextTable(self.guarded(self._go_to_segment), self.guarded(self._rename_segment), 2)
        self.segments.widget.maximumHeight = self.segments.widget.minimumHeight
        self.followed = controls.ComboBox("Which contours move with the result.", self.setter("segment"))
        self.editor_button = controls.button(
            "Segment Editor…", "Paint or refine the contour in Slicer's Segment Editor.", self.guarded(self._edit)
        )
        self.delete_segment = controls.button(
            "Delete", "Delete the selected contour.", self.guarded(self._delete_segment)
        )
        making = controls.row(self.tools["seed"], self.tools["box"])
        using = controls.row(self.followed.widget, self.editor_button, self.delete_segment, stretch=0)
        return controls.group("Tumour", source, making, self.segments.widget, using)

    def enter(self) -> None:
        images = self._images()
        if images and (self.session.showing_motion or self.session.shown not in images):
            self.session.show_image(images[0])

    def refresh(self) -> None:
        settings, tool = self.settings, self.session.annotator.tool
        marks, segments = self._marks(), self._segments()
        self.canvas.show(self.session.shown, {node: node.GetName() for node in self._images()})
        self.hint.text = _HINTS[tool]
        for name, button in self.tools.items():
            button.checked = name == tool
        self.tools["box"].text = "Use the box" if tool == "box" else "Draw a box"
        self.landmarks.setCurrentNode(settings.landmarks)
        self.segmentation.setCurrentNode(settings.segmentation)
        self.marks.show(_HEADINGS, [(mark.label, self._where(mark.place)) for mark in marks])
        self.segments.show(_HEADINGS, [(segment.name, self._where(segment.place)) for segment in segments])
        choices = {"": "Follow all"} | {segment.id: f"Follow {segment.name}" for segment in segments}
        self.followed.show(settings.segment if settings.segment in choices else "", choices)
        self.delete_mark.enabled = self.marks.selected is not None
        self.delete_segment.enabled = self.segments.selected is not None

        unplaced = None in [*(mark.place for mark in marks), *(segment.place for segment in segments)]
        warning = "Some annotations do not say which phase they were drawn on. Go to that phase, and say so."
        controls.show_text(self.warning, warning if unplaced and default_image(self.settings) is None else "")
        self.declare_button.setVisible(unplaced)

    def _images(self) -> list[Any]:
        return [node for node in (self.settings.cine, *volume_nodes(self.settings)) if node is not None]

    def _where(self, place: ImageRef | None) -> str:
        if place is not None or (image := default_image(self.settings)) is None:
            return describe_place(place)
        return f"taken to be {image.GetName()}" + (", frame 0" if frame_count(image) > 1 else "")

    def _marks(self) -> list[Mark]:
        return read_marks(self.settings.landmarks)

    def _segments(self) -> list[Segment]:
        return read_segments(self.settings.segmentation)

    def _toggle(self, tool: str) -> None:
        annotator = self.session.annotator
        if annotator.tool != tool:
            annotator.start(tool)
        elif tool == "box":
            annotator.use_box()
        else:
            annotator.stop()

    def _browse(self, role: str, what: str) -> None:
        if (path := dialogs.ask_file(self.host.main_window(), f"Open {what}")) is not None:
            self.start(self._open_and_show(path, role))

    def _open_and_show(self, path: Path, role: str) -> Task:
        """Annotations are drawn only on their own image, so the views go there."""
        yield from open_paths(self.host, self.session, [path], role)
        if role == "landmarks" and self._marks():
            self._go_to_mark(0)
        elif role == "segmentation" and self._segments():
            self._go_to_segment(0)

    def _declare(self) -> None:
        marks, segments = ([each.id for each in own if each.place is None] for own in (self._marks(), self._segments()))
        self.session.annotator.declare_drawn_here(marks, segments)

    def _go_to(self, place: ImageRef | None, point: Any) -> None:
        image = (default_image(self.settings) or self.settings.image) if place is None else node_at(place)
        if image is not None and image is not self.session.shown:
            self.session.show_image(image)
        if image is not None and place is not None:
            go_to_frame(image, place.frame)
        if point is not None:
            for name in set(views.visible_slices()) & set(views.STANDARD):
                views.move_slice(name, point)

    def _go_to_mark(self, index: int) -> None:
        mark = self._marks()[index]
        self._go_to(mark.place, np.array(mark.position))

    def _go_to_segment(self, index: int) -> None:
        segment = self._segments()[index]
        roi = read_roi(self.settings.segmentation, segment)
        self._go_to(segment.place, roi and roi.centroid)

    def _point_index(self, row: int) -> int:
        return self.settings.landmarks.GetNthControlPointIndexByID(self._marks()[row].id)

    def _rename_mark(self, row: int, name: str) -> None:
        self.settings.landmarks.SetNthControlPointLabel(self._point_index(row), name.strip() or "Landmark")

    def _rename_segment(self, row: int, name: str) -> None:
        segment = self.settings.segmentation.GetSegmentation().GetSegment(self._segments()[row].id)
        segment.SetName(name.strip() or "Tumour")

    def _delete_mark(self) -> None:
        if self.marks.selected is not None:
            self.settings.landmarks.RemoveNthControlPoint(self._point_index(self.marks.selected))

    def _delete_segment(self) -> None:
        if self.segments.selected is not None:
            segment = self._segments()[self.segments.selected]
            if self.host.confirm(f"Delete the contour {segment.name}?"):
                self.settings.segmentation.RemoveSegment(segment.id)

    def _edit(self) -> None:
        if self._segments():
            self._go_to_segment(self.segments.selected or 0)
        if self.session.shown is None:
            raise InputError("There is no image to draw on. Choose a cine or a 3D image under Load.")
        self.host.edit_segments(self.session.annotator.segmentation(), self.session.shown)
