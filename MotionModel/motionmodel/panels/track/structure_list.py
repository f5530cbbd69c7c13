"""The list of structures, and the tools that make and change them."""

from functools import partial
from typing import Any

import qt

from motionmodel.panels import controls
from motionmodel.panels.track import desktop
from motionmodel.panels.track.sections import Section
from motionmodel.scene.annotations import marks
from motionmodel.scene.annotations.drawn_on import default_image
from motionmodel.scene.annotations.structures import Structure, structures, target_of
from motionmodel.scene.inputs import volume_nodes
from motionmodel.scene.nodes.image_refs import describe_frame, node_at, place_shown_by
from motionmodel.scene.nodes.images import pause
from motionmodel.translation import tr as _

_TOOLS = {
    "seed": (_("Grow"), _("Click the middle of the tumour. Scroll a view to find it.")),
    "box": (_("Box"), _("Click two opposite corners. Adjust the handles, and press Use the box.")),
    "landmark": (_("Landmark"), _("Click a vessel or another clear feature.")),
}
_MOST_ROWS = 5


class StructureList(Section):
    def build(self) -> None:
        self.canvas = controls.ComboBox(_("The image to draw on."), self.guarded(self._draw_on))
        self.tools = {
            tool: controls.tool_button(*texts, self.guarded(self._toggle, tool), checkable=True)
            for tool, texts in _TOOLS.items()
        }
        self.paint_button = controls.tool_button(
            _("Paint"), _("Paint a new contour with Segment Editor's brush."), self.guarded(self._paint)
        )
        self.edit_button = controls.tool_button(
            _("Edit"), _("Change the selected contour with Segment Editor's effects."), self.guarded(self._edit)
        )
        self.delete_button = controls.tool_button(
            _("Delete"), _("Delete the selected structure."), self.guarded(self._delete)
        )
        self.hint, self.warning = controls.label(), controls.notice()
        self.declare_button = controls.button(
            _("They were drawn on the image shown"),
            _("Give this frame or phase to every structure that does not say where it was drawn."),
            self.guarded(self._declare),
        )
        self.table = controls.TextTable(self.guarded(self._go_to_row), self.guarded(self._rename))
        self.table.widget.toolTip = _("Click a structure to find it. Double-click its name to rename it.")
        self.brush = desktop.Brush(self.guarded(self.leave))
        self._drawing_on = controls.row(qt.QLabel(_("Draw on:")), self.canvas.widget, stretch=1)
        seed, box, landmark = self.tools.values()
        tools = controls.row(seed, box, self.paint_button, landmark, self.edit_button, self.delete_button)
        self._listing = qt.QWidget()
        parts = (self._drawing_on, tools, self.hint, self.table.widget, self.warning, self.declare_button)
        controls.column(self._listing, *parts)
        self.add(self._listing, self.brush.widget)
        for button in (self.paint_button, self.edit_button):
            button.setVisible(desktop.IS_DESKTOP)

    @property
    def available(self) -> bool:
        return bool(self._images())

    def enter(self) -> None:
        if self.available and (self.session.showing_motion or self.session.player not in self._images()):
            self.session.show_target()

    def leave(self) -> None:
        if self.brush.active:
            self.brush.stop()
            self.session.show_all_structures()

    def frame_changed(self) -> None:
        if self.brush.has_left_its_image:
            self.guarded(self.leave)()

    def refresh(self) -> None:
        every, tool, target = structures(self.settings), self.session.annotator.tool, target_of(self.settings)
        self._listing.setVisible(not self.brush.active)
        self.canvas.show(self.session.shown, {node: node.GetName() for node in self._images()})
        self._drawing_on.setVisible(len(self._images()) > 1)
        start = "" if every else _("Outline the tumour: press Grow, and click its middle.")
        controls.show_text(self.hint, _TOOLS[tool][1] if tool else start)
        for name, button in self.tools.items():
            button.checked = name == tool
        self.tools["box"].text = _("Use the box") if tool == "box" else _TOOLS["box"][0]
        rows = [(each.name, self._role(each, target), self._where(each)) for each in every]
        self.table.show((_("Structure"), _("Role"), _("Drawn on")), rows)
        self.table.paint([each.colour for each in every])
        self.table.fit_height(_MOST_ROWS)
        self.table.widget.setVisible(bool(every))
        chosen = self._selected()
        self.delete_button.enabled = self.table.selected is not None
        self.edit_button.enabled = bool(chosen and chosen.is_contour)

        unplaced = any(each.drawn.place is None and each.moves for each in every)
        warning = _("Some structures do not say which phase they were drawn on. Go to that phase, and say so.")
        controls.show_text(self.warning, warning if unplaced and default_image(self.settings) is None else "")
        self.declare_button.setVisible(unplaced)

    def _images(self) -> list[Any]:
        return [node for node in (*volume_nodes(self.settings), self.settings.cine) if node is not None]

    def _selected(self) -> Structure | None:
        every, row = structures(self.settings), self.table.selected
        return every[row] if row is not None and row < len(every) else target_of(self.settings)

    @staticmethod
    def _role(structure: Structure, target: Structure | None) -> str:
        if structure == target:
            return _("target")
        return _("landmark") if not structure.is_contour else _("moves") if structure.moves else _("stays still")

    def _where(self, structure: Structure) -> str:
        place = structure.drawn.place
        if (image := node_at(place) if place else default_image(self.settings)) is None:
            return _("a deleted image") if place else _("not said")
        said = describe_frame(image, place.frame if place else 0) or image.GetName()
        return said if place else _("{image} (assumed)").format(image=said)

    def _draw_on(self, image: Any) -> None:
        self.session.show_image(image)

    def _go_to_row(self, row: int) -> None:
        if row < len(every := structures(self.settings)):
            self.session.show_structure(every[row])

    def _toggle(self, tool: str) -> None:
        annotator = self.session.annotator
        if annotator.tool != tool:
            annotator.start(tool)
        elif tool == "box":
            annotator.use_box()
        else:
            annotator.stop()

    def _declare(self) -> None:
        unplaced = [each for each in structures(self.settings) if each.drawn.place is None]
        ids = ([each.drawn.id for each in unplaced if each.is_contour == kind] for kind in (False, True))
        self.session.annotator.declare_drawn_here(*ids)

    def _rename(self, row: int, name: str) -> None:
        renamed, target = structures(self.settings)[row], target_of(self.settings)
        name = name.strip() or renamed.name
        if renamed.is_contour:
            self.settings.segmentation.GetSegmentation().GetSegment(renamed.drawn.id).SetName(name)
        else:
            landmarks = self.settings.landmarks
            landmarks.SetNthControlPointLabel(landmarks.GetNthControlPointIndexByID(renamed.drawn.id), name)
        now = structures(self.settings)[row].name
        chosen = self.assessor.chosen
        chosen.organs = [now if organ == renamed.name else organ for organ in chosen.organs]
        self.settings.target = now if renamed == target else target.name if target else ""
        self.session.choose(segment="")

    def _delete(self) -> None:
        if (chosen := self._selected()) is None:
            return
        if not chosen.is_contour:
            landmarks = self.settings.landmarks
            landmarks.RemoveNthControlPoint(landmarks.GetNthControlPointIndexByID(chosen.drawn.id))
        elif self.host.confirm(_("Delete the contour {name}?").format(name=chosen.name)):
            self.settings.segmentation.RemoveSegment(chosen.drawn.id)

    def _paint(self) -> None:
        annotator, image = self.session.annotator, self.session.shown
        annotator.stop()
        pause(image)
        place, colour = place_shown_by(image), marks.free_colour(self.settings.segmentation)
        self.brush.start(
            image,
            annotator.new_name(),
            colour,
            None,
            lambda roi: marks.add_segment(annotator.segmentation(), roi, place),
        )

    def _edit(self) -> None:
        if (chosen := self._selected()) and isinstance(segment := chosen.drawn, marks.Segment):
            node = self.settings.segmentation
            self.session.annotator.stop()
            self.session.show_structure(chosen, drawn=False)
            place = place_shown_by(self.session.shown)
            keep = partial(marks.add_segment, node, place=place, colour=segment.colour, replacing=segment.id)
            self.brush.start(self.session.shown, segment.name, segment.colour, marks.read_roi(node, segment), keep)
