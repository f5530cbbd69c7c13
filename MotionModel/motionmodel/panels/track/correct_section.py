"""Personalising the model by dragging landmarks to where they really are."""

import numpy as np
import qt

from motionmodel.panels import controls
from motionmodel.panels.track.sections import ResultSection
from motionmodel.scene import correction_check
from motionmodel.scene.nodes.images import frame_of, go_to_frame, pause
from motionmodel.translation import tr as _

_HOW = _(
    "Where a landmark has left its feature, drag it back in the Acquired view. The tissue nearby follows, in every "
    "frame. Orange crosses and the dashed line show where things were."
)


class CorrectSection(ResultSection):
    key, title = "Correct", _("Correct by hand")

    def build(self) -> None:
        self.add_button = controls.tool_button(
            _("Place a landmark"), _("Click a clear feature of this frame."), self.guarded(self._place), checkable=True
        )
        self.undo_button = controls.tool_button(
            _("Undo"), _("Take back the last correction."), self.guarded(self._undo)
        )
        self.reset_button = controls.tool_button(_("Undo all"), _("Take back every one."), self.guarded(self._reset))
        self.table, self.effects = controls.TextTable(self.guarded(self._go_to)), controls.TextTable()
        buttons = controls.row(self.add_button, self.undo_button, self.reset_button)
        self.add(controls.label(_HOW), buttons, self.table.widget, self.effects.widget)

    def enter(self) -> None:
        self.session.on_drag = self._dragged
        self._stop_on_a_frame()
        layout = "overview" if self.settings.layout == "planes" else self.settings.layout
        layers = list(dict.fromkeys([*self.settings.layers, "contours", "landmarks"]))
        self.session.choose(layers=layers, **({"layout": layout} if layout != self.settings.layout else {}))

    def leave(self) -> None:
        self.session.on_drag = self.session.correct
        self.session.annotator.stop()
        self.session.allow_dragging(False)

    def refresh(self) -> None:
        self.session.allow_dragging(True)
        study, corrections = self.study, self.settings.corrections
        rows = [
            (
                each["label"],
                study.moment(each["frame"]),
                f"{each['moved_mm']:.1f} mm",
                _("against the image") * each.get("questioned", False),
            )
            for each in corrections
        ]
        self.table.show((_("Landmark"), _("At"), _("Dragged"), ""), rows)
        changed = correction_check.effects(study)
        changes = [(name, *(f"{mm:.1f} mm" for mm in figures)) for name, *figures in changed]
        self.effects.show((_("Changed"), _("Range\nbefore"), _("Range\nafter"), _("Moved\nby up to")), changes)
        self.effects.paint([study.carried.colours[name] for name, *_figures in changed])
        for table in (self.table, self.effects):
            table.fit_height(4)
            table.widget.setVisible(bool(table.rows))
        self.undo_button.enabled = self.reset_button.enabled = bool(corrections)
        self.add_button.checked = self.session.annotator.tool == "landmark"

    def _stop_on_a_frame(self) -> None:
        assert self.session.playback is not None
        played = self.session.playback.study
        pause(played.player)
        if played.frame_at(frame_of(played.player)) is None:
            go_to_frame(played.player, next(n for n in range(len(played.paths.ok)) if played.frame_at(n) is not None))

    def _dragged(self, landmark: int, position: np.ndarray) -> None:
        # Slicer is still handling the mouse, and would lose its release to a question.
        qt.QTimer.singleShot(0, self.guarded(self._check, landmark, frame_of(self.study.cine_node), position))

    def _check(self, landmark: int, frame: int, position: np.ndarray) -> None:
        there, here = correction_check.matches(self.study, landmark, frame, position)
        question = _(
            "The image disagrees. {name} matches this frame where it was tracked (correlation {there:.2f}) better than "
            "where you put it ({here:.2f}).\n\nKeep your correction anyway?"
        ).format(name=self.study.paths.labels[landmark], there=there, here=here)
        doubted = correction_check.is_contradicted(there, here)
        if doubted and not self.host.confirm(question):
            self.session.choose()
        else:
            self.session.correct(landmark, position, doubted)
            self.panel.reveal(self.panel.tabs["Motion"].headers[self.key])

    def _place(self) -> None:
        if self.session.annotator.tool == "landmark":
            self.session.annotator.stop()
        else:
            self._stop_on_a_frame()
            self.session.annotator.start("landmark")
            self.session.choose()

    def _undo(self) -> None:
        self.session.choose(corrections=self.settings.corrections[:-1])

    def _reset(self) -> None:
        if self.host.confirm(_("Take back every correction, and return to the model as it was tracked?")):
            self.session.choose(corrections=[])

    def _go_to(self, index: int) -> None:
        go_to_frame(self.study.cine_node, self.settings.corrections[index]["frame"])
