"""Choosing the method and its weights, and saying what it lacks."""

from __future__ import annotations

import qt

from motionmodel.methods.table import DEFAULT, METHODS
from motionmodel.panels import controls
from motionmodel.panels.track.sections import Section
from motionmodel.scene.logic import library
from motionmodel.scene.logic.method_choice import lack
from motionmodel.translation import tr as _


class MethodSection(Section):
    key, title = "Method", _("Another method")

    def build(self) -> None:
        self.method = controls.ComboBox(
            _("The default suits most work. The others are published methods and baselines, for comparison."),
            self.guarded(self._choose),
            {name: name for name in METHODS},
        )
        self.weights = controls.ComboBox(
            _("The shipped weights, or a model from Motion Train."), self.setter("weights")
        )
        self.train_button = controls.button(
            _("Train…"),
            _("Train or personalise a network in Motion Train."),
            lambda: self.host.select_module("MotionTrain"),
        )
        self.correct = controls.check_box(
            _("Correct it by each frame"),
            _("Make the network's motion agree with the cine. Without this it runs as published."),
            self.guarded(lambda: self.session.choose(image_correction=self.correct.checked)),
        )
        self.summary, self.lack = controls.label(), controls.notice()
        self._weights_row = controls.row(qt.QLabel(_("Weights:")), self.weights.widget, self.train_button, stretch=1)
        self.add(self.method.widget, self._weights_row, self.correct, self.summary, self.lack)

    @property
    def available(self) -> bool:
        return self.settings.cine is not None

    def _choose(self, method: str) -> None:
        # Personalised weights are never picked for the user, since they may be another patient's.
        general = [model.setting for model in library.usable(method) if not model.personalised]
        self.session.choose(method=method, weights=next(iter(general), ""))

    def refresh(self) -> None:
        settings = self.settings
        method = METHODS.get(settings.method, METHODS[DEFAULT])
        models = {model.setting: model for model in library.usable(settings.method)} if method.weights else {}
        self.method.show(settings.method)
        self.weights.show(settings.weights, {setting: model.title for setting, model in models.items()})
        self._weights_row.setVisible(method.weights)
        self.correct.setVisible(method.correctable)
        self.correct.checked = settings.image_correction
        caveat = models[settings.weights].caveat if settings.weights in models else ""
        self.summary.text = f"{method.summary} {caveat}".strip()
        controls.show_text(self.lack, lack(settings))
