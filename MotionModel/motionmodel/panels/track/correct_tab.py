"""Personalising the model by dragging landmarks to where they really are."""

from motionmodel.panels import controls
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.nodes.images import go_to_frame

_HOW = (
    "Go to a frame where a landmark has left its feature, and drag it back onto it in the Acquired view. The model "
    "learns from this at once, for the tissue nearby and in every frame. A deep breath teaches it most.\n\n"
    "Only landmarks in the cine's plane show there. To correct another place, add a landmark on a frame where the "
    "prediction is right."
)


class CorrectTab(Tab):
    title = "Correct"
    needs_result = True

    def build(self) -> None:
        self.add_button = controls.button(
            "Place a landmark", "Click a clear feature of this frame.", self.guarded(self._place), checkable=True
        )
        self.undo_button = controls.button("Undo", "Take back the last correction.", self.guarded(self._undo))
        self.reset_button = controls.button(
            "Restore the original", "Take back every correction.", self.guarded(self._reset)
        )
        self.table = controls.TextTable(self.guarded(self._go_to))
        self.warning = controls.notice()
        self.add(controls.label(_HOW), self.add_button, self.warning)
        self.layout.addWidget(self.table.widget, 1)
        self.layout.addWidget(controls.row(self.undo_button, self.reset_button))

    def enter(self) -> None:
        Tab.enter(self)
        if "landmarks" not in self.settings.layers:
            self.session.choose(layers=[*self.settings.layers, "landmarks"])
        if self.settings.layout == "planes":
            self.session.choose(layout="overview")

    def leave(self) -> None:
        self.session.allow_dragging(False)

    def refresh(self) -> None:
        self.session.allow_dragging(True)
        corrections = self.settings.corrections
        rows = [(each["label"], str(each["frame"]), f"{each['moved_mm']:.1f} mm") for each in corrections]
        self.table.show(("Landmark", "Frame", "Moved"), rows)
        self.undo_button.enabled = self.reset_button.enabled = bool(corrections)
        self.add_button.checked = self.session.annotator.tool == "landmark"
        controls.show_text(self.warning, "\n".join(self.session.study.left_out[-3:] if self.session.study else ()))

    def _place(self) -> None:
        if self.session.annotator.tool == "landmark":
            self.session.annotator.stop()
        else:
            self.session.annotator.start("landmark")

    def _undo(self) -> None:
        self.session.choose(corrections=self.settings.corrections[:-1])

    def _reset(self) -> None:
        if self.host.confirm("Take back every correction, and return to the model as it was tracked?"):
            self.session.choose(corrections=[])

    def _go_to(self, index: int) -> None:
        correction = self.settings.corrections[index]
        go_to_frame(self.settings.tracked_cine, correction["frame"])
        self.session.choose(target=correction["label"])
