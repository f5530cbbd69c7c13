"""Playing the result, and choosing what is drawn."""

import qt

from motionmodel.methods.table import DEFAULT
from motionmodel.panels import controls
from motionmodel.panels.track import wording
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.logic.method_choice import describe_weights
from motionmodel.scene.nodes.images import frame_of, go_to_frame, pause

_LAYERS = {
    "volume": ("Volume", "The predicted volume. It is synthetic: the reference, warped."),
    "glyphs": ("Arrows", "From each place at rest to where that tissue is now, without the set-up."),
    "contours": ("Contours", "The moving contours. They turn grey in untrusted frames."),
    "landmarks": ("Landmarks", "The moving landmarks. They turn grey in untrusted frames."),
    "trails": ("Trajectories", "The path of the last six seconds."),
}
_LAYOUTS = {"overview": "Overview", "planes": "Three planes and 3D", "compare": "Comparison and plot"}
_OVERLAYS = {"": "None", "uncertainty": "Uncertainty (95% radius)", "jacobian": "Jacobian (volume ratio)"}
_COMPARISONS = {"side by side": "Side by side", "checkerboard": "Checkerboard", "difference": "Difference"}
_MOST_NAMED = 3


class ReviewTab(Tab):
    title = "Review"
    needs_result = True

    def build(self) -> None:
        self.verdict = controls.readout("font-weight: bold")
        self.warning = controls.notice()
        self.statement, self.setup = controls.label(), controls.label()
        self.uncertain_button = controls.button(
            "Go to the least certain frame",
            "Untrusted frames come first. Press again for the next.",
            self.guarded(self._next_uncertain),
        )
        self.table = controls.TextTable(self.guarded(self._choose_row), visible_rows=4)
        self._tabulated: object = None
        self.add(self.verdict, self.warning, self.statement)
        self.layout.addLayout(self._build_form())
        self.layout.addWidget(self.uncertain_button)
        self.layout.addWidget(self.table.widget, 1)
        self.layout.addWidget(self.setup)

    def _build_form(self) -> qt.QFormLayout:
        self.horizon = controls.horizon_slider(self.setter("horizon_ms"))
        self.target = controls.ComboBox("What is plotted, and what the views pass through.", self.setter("target"))
        self.follow = controls.check_box(
            "Views follow it",
            "Keep the slice views on the target as it moves.",
            self.guarded(lambda: self.session.choose(follow_target=self.follow.checked)),
        )
        self.arrangement = controls.ComboBox("How the views are arranged.", self.setter("layout"), _LAYOUTS)
        self.comparison = controls.ComboBox(
            "How the predicted slice is set against the acquired one.", self.guarded(self._compare), _COMPARISONS
        )
        self.overlay = controls.ComboBox("The colour map over the predicted volume.", self.setter("overlay"), _OVERLAYS)
        self.layers = {
            key: controls.check_box(*texts, self.guarded(self._set_layers)) for key, texts in _LAYERS.items()
        }
        boxes = qt.QGridLayout()
        for index, box in enumerate(self.layers.values()):
            boxes.addWidget(box, index // 3, index % 3)

        return controls.form(
            {
                "Horizon": self.horizon,
                "Target": controls.row(self.target.widget, self.follow, stretch=0),
                "Views": self.arrangement.widget,
                "Compare": self.comparison.widget,
                "Map": self.overlay.widget,
                "Layers": boxes,
            }
        )

    def refresh(self) -> None:
        study, settings = self.study, self.settings
        model, labels = study.original.model, study.paths.labels
        method = "" if study.original.method == DEFAULT else f"{wording.describe_method(study)} "
        self.statement.text = f"{method}{study.original.statement} The predicted images are synthetic."
        span = "over the trusted frames" if len(study.paths.ok) > 1 else "with left, posterior and superior positive"
        self.setup.text = f"Distances are in mm, {span}. {wording.describe_setup(study)}"
        controls.show_text(self.warning, "\n".join(self._warnings()))
        controls.show_value(self.horizon, settings.horizon_ms)
        self.target.show(None if study.target is None else labels[study.target], {name: name for name in labels})
        self.follow.checked = settings.follow_target
        self.arrangement.show("compare" if not model.is_3d else settings.layout)
        self.arrangement.widget.enabled = self.follow.enabled = model.is_3d
        self.comparison.show(settings.comparison)
        self.overlay.show(settings.overlay)
        for key, box in self.layers.items():
            box.checked = key in settings.layers
        if self._tabulated is not study.paths:
            self._tabulated = study.paths
            headings, rows = wording.breathing_table(study)
            short = [text.removesuffix(" (mm)").replace(" ", "\n") for text in headings]
            self.table.show(short, [["–" if cell is None else str(cell) for cell in cells] for cells in rows])
        self.table.select(study.target)
        self.uncertain_button.setVisible(len(study.paths.ok) > 1)
        self.frame_changed()

    def frame_changed(self) -> None:
        self.verdict.text = wording.describe_frame(self.study, frame_of(self.study.cine_node))
        self.verdict.cursorPosition = 0

    def _warnings(self) -> list[str]:
        study = self.study
        untrusted, count = int((~study.paths.ok).sum()), len(study.paths.ok)
        warnings = [f"{untrusted} of {count} frames are untrusted."] if untrusted else []
        if untrusted > count / 2 and study.original.model.is_3d:
            warnings.append("Check that the images are of one patient, and choose a set-up under Load if they moved.")
        if self.settings.cine not in (None, study.cine_node):
            warnings.append(f"This is the result for {study.cine_node.GetName()}. Press Track for the new cine.")
        other_weights = study.weights and study.weights != describe_weights(self.settings.weights)
        if self.settings.method != study.original.method or other_weights:
            warnings.append("Another method or other weights are chosen under Load. Press Track to run them.")
        if forecast := wording.describe_forecast(study):
            warnings.append(forecast)
        warnings += study.left_out[:_MOST_NAMED]
        if unnamed := study.left_out[_MOST_NAMED:]:
            warnings.append(f"…and {len(unnamed)} more are not followed.")
        return warnings

    def _set_layers(self) -> None:
        self.session.choose(layers=[key for key, box in self.layers.items() if box.checked])

    def _compare(self, how: str) -> None:
        if self.settings.layout == "planes":
            self.session.choose(comparison=how, layout="compare")
        else:
            self.session.choose(comparison=how)

    def _choose_row(self, index: int) -> None:
        self.session.choose(target=self.study.paths.labels[index])

    def _next_uncertain(self) -> None:
        cine, frames = self.study.cine_node, self.study.least_certain_frames()
        pause(cine)
        now = frame_of(cine)
        go_to_frame(cine, frames[(frames.index(now) + 1) % len(frames) if now in frames else 0])
