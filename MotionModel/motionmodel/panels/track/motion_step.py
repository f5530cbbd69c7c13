"""The second step: the answer, the moving views, and what they draw."""

import qt

from motionmodel.clinical import breathing_tables
from motionmodel.panels import controls
from motionmodel.panels.track import wording
from motionmodel.panels.track.card import Card
from motionmodel.panels.track.correct_section import CorrectSection
from motionmodel.panels.track.decision_section import Figures
from motionmodel.panels.track.live_section import LiveSection
from motionmodel.panels.track.save_section import SaveSection
from motionmodel.panels.track.score_section import ScoreSection
from motionmodel.panels.track.sections import Section, Step
from motionmodel.scene.nodes.images import frame_of, go_to_frame
from motionmodel.translation import tr as _

_LAYERS = {
    "structures": (("contours", "landmarks"), _("Structures"), _("Every contour and landmark. A lost one turns grey.")),
    "glyphs": (("glyphs",), _("Arrows"), _("From each place at rest to where that tissue is now, without the set-up.")),
    "trails": (("trails",), _("Trails"), _("The path of the last six seconds, or of the whole breath.")),
}
_VIEWS = {
    ("overview", "side by side"): _("Overview"),
    ("planes", "side by side"): _("Three planes and 3D"),
    ("compare", "side by side"): _("Acquired beside predicted"),
    ("compare", "checkerboard"): _("Checkerboard of the two"),
    ("compare", "difference"): _("Difference of the two"),
}
_MAPS = {"": _("None"), "uncertainty": _("Uncertainty (95% radius, mm)"), "jacobian": _("Jacobian (volume ratio)")}


class DetailsSection(Section):
    key, title = "Details", _("Every structure, and how it is known")

    def build(self) -> None:
        self.statement, self.setup = controls.label(), controls.label()
        self.table = controls.TextTable(self.guarded(self._choose_row))
        self.overlay = controls.ComboBox(
            _("Tints where the figure calls for attention."), self.setter("overlay"), _MAPS
        )
        self.follow = controls.check_box(
            _("The crossing views follow the target"),
            _("Keep the slice views on the target as it moves."),
            self.guarded(lambda: self.session.choose(follow_target=self.follow.checked)),
        )
        self._tabulated: object = None
        self.surrogate = Figures()
        self.add(self.table.widget, self.setup, self.statement, self.surrogate.widget)
        self.layout.addLayout(controls.form({_("Map"): self.overlay.widget}))
        self.add(self.follow)

    @property
    def available(self) -> bool:
        return self.session.showing_motion

    def refresh(self) -> None:
        assert self.session.playback is not None
        played = self.session.playback.study
        study = self.study if played.cine or played.is_timed else played
        self.statement.text = wording.describe_source(study)
        controls.show_text(self.setup, wording.describe_setup(study))
        self.overlay.show(self.settings.overlay)
        self.follow.checked, self.follow.enabled = self.settings.follow_target, study.model.is_3d
        if self._tabulated is not study.paths:
            self._tabulated, (headings, rows) = study.paths, wording.breathing_table(study)
            texts = [["–" if cell is None else str(cell) for cell in cells] for cells in rows]
            self.table.show([heading.replace(" (", "\n(") for heading in headings], texts)
            self.table.paint([study.carried.colours[name] for name in study.paths.labels])
        found = self.assessor.found
        self.surrogate.show(breathing_tables.surrogate(found) if found else None, found)
        self.table.fit_height(6)
        self.table.select(study.target)

    def _choose_row(self, index: int) -> None:
        self.session.choose(target=self.table.rows[index][0])


class MotionStep(Step):
    key, title = "Motion", _("Motion")
    kinds = (DetailsSection, CorrectSection, ScoreSection, LiveSection, SaveSection)

    def build(self) -> None:
        self.card, self.legend = Card(self.panel), controls.Legend()
        self.advice = controls.label(_("No motion yet. Open a patient under Patient, and press the button below."))
        self.layers = {
            key: controls.tool_button(text, tip, self.guarded(self._toggle, key), checkable=True)
            for key, (_names, text, tip) in _LAYERS.items()
        }
        self.map_button = controls.tool_button(
            _("Map"), _("Tint where positions are uncertain by more than 3 mm."), self.guarded(self._map), True
        )
        self.zoom_button = controls.tool_button(
            _("Zoom"),
            _("On the target, or else the whole image."),
            self.guarded(lambda: self.session.choose(zoomed=self.zoom_button.checked)),
            True,
        )
        self.arrangement = controls.ComboBox(_("What the views show."), self.guarded(self._arrange))
        self.uncertain_button = controls.tool_button(
            _("Least certain frame"),
            _("Frames where the target is lost come first. Press again for the next."),
            self.guarded(self._next_uncertain),
        )
        self.horizon = controls.horizon_slider(self.setter("horizon_ms"))
        self._forecast = controls.row(qt.QLabel(_("Forecast:")), self.horizon, stretch=1)
        self._controls = qt.QWidget()
        toggles = controls.row(*self.layers.values(), self.map_button, self.zoom_button)
        viewing = controls.row(self.arrangement.widget, self.uncertain_button, stretch=0)
        controls.column(self._controls, self.card.widget, toggles, self.legend.widget, viewing, self._forecast)
        self.add(self.advice, self._controls)

    def enter(self) -> None:
        if not self.session.showing_motion or self.settings.showing_phases:
            self.session.show_motion()

    def refresh(self) -> None:
        playback, settings = self.session.playback, self.settings
        self.advice.setVisible(not self.session.showing_motion and not self.session.lent)
        self._controls.setVisible(self.session.showing_motion and not self.session.lent)
        if playback and self.session.showing_motion:
            study = playback.study
            self.card.refresh()
            for key, button in self.layers.items():
                button.checked = _LAYERS[key][0][0] in settings.layers
            self.map_button.checked, self.zoom_button.checked = bool(settings.overlay), settings.zoomed
            self.map_button.setVisible(study.has_uncertainty)
            contours = (*study.carried.rois, *study.carried.fixed) if "contours" in settings.layers else ()
            self.legend.show({roi.name: study.carried.colours[roi.name] for roi in contours})
            offered = {view: text for view, text in _VIEWS.items() if self._offers(view[0])}
            chosen = settings.layout if self._offers(settings.layout) else next(iter(offered))[0]
            self.arrangement.show((chosen, settings.comparison if chosen == "compare" else "side by side"), offered)
            controls.show_value(self.horizon, settings.horizon_ms)
            self._forecast.setVisible(study.is_timed)
            self.uncertain_button.setVisible(study.is_timed)
            playback.mark_stretches({"hold": self.assessor.holds})
        Step.refresh(self)

    def _offers(self, layout: str) -> bool:
        assert self.session.playback is not None
        study = self.session.playback.study
        return study.cine is not None if layout == "compare" else study.model.is_3d

    def _toggle(self, key: str) -> None:
        own, others = _LAYERS[key][0], [name for name in self.settings.layers if name not in _LAYERS[key][0]]
        self.session.choose(layers=list(dict.fromkeys([*others, "target", *own * self.layers[key].checked])))

    def _map(self) -> None:
        self.session.choose(overlay="uncertainty" * self.map_button.checked)

    def _arrange(self, view: tuple[str, str]) -> None:
        self.session.choose(layout=view[0], comparison=view[1])

    def _next_uncertain(self) -> None:
        player, frames = self.study.player, self.study.least_certain_frames()
        now = frame_of(player)
        go_to_frame(player, frames[(frames.index(now) + 1) % len(frames) if now in frames else 0])
