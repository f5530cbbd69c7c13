"""Choosing the method and its weights, and saying what it lacks."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import qt

from motionmodel.errors import InputError
from motionmodel.methods.table import DEFAULT, METHODS
from motionmodel.panels import controls
from motionmodel.panels.track.tab import Tab
from motionmodel.panels.track.wording import describe_weights
from motionmodel.scene.annotations.marks import read_marks, read_segments
from motionmodel.scene.inputs import evidence_of
from motionmodel.scene.logic import library
from motionmodel.scene.settings import TrackSettings


@dataclass(frozen=True)
class Chosen:
    """A method, as ``track`` is told of it. ``title`` is what a result calls its weights."""

    method: str = DEFAULT
    weights: Path | None = None
    correct: bool = False
    title: str = ""

    @property
    def needs_targets(self) -> bool:
        return METHODS[self.method].targeted

    @property
    def options(self) -> list[object]:
        weights = ["--weights", self.weights] if self.weights else []
        return ["--method", self.method, *weights, *(["--correct"] if self.correct else [])]


def lack(settings: TrackSettings) -> str:
    """What stops the chosen method from running on the chosen images, with the remedy. Empty if nothing does."""
    name, evidence = settings.method, evidence_of(settings)
    if name not in METHODS:
        return f"This version of MotionModel has no method called {name}. Choose another."
    method = METHODS[name]
    if method.model == "required" and evidence == "cine":
        return f"The method {name} needs a 3D image. Choose one, or a method that works in the cine's plane."
    if method.model == "measured" and evidence not in ("pair", "4d"):
        return f"The method {name} needs a 4D image, or an exhale with an inhale as the second volume."
    if method.model == "none" and evidence != "cine":
        return f"The method {name} works in the cine's plane alone. Choose None as the 3D image."
    if method.targeted and not (read_marks(settings.landmarks) or read_segments(settings.segmentation)):
        return f"The method {name} refines the motion around targets. Mark a landmark or a contour under Annotate."
    if method.weights and library.chosen(name, settings.weights) is None:
        if settings.weights:
            return f"The trained model '{settings.weights}' is not on this computer. Choose other weights."
        return f"The method {name} has no demonstration weights. Train it in Motion Train, and choose the result."
    return ""


def chosen_method(settings: TrackSettings) -> Chosen:
    if reason := lack(settings):
        raise InputError(reason)
    method = METHODS[settings.method]
    correct = method.correctable and settings.image_correction
    if (model := library.chosen(settings.method, settings.weights) if method.weights else None) is None:
        return Chosen(settings.method, correct=correct)
    return Chosen(settings.method, model.weights, correct, describe_weights(model.setting))


class MethodBox:
    def __init__(self, tab: Tab) -> None:
        self._session, self._settings = tab.session, tab.settings
        self.method = controls.ComboBox(
            "The default suits most work. The others are published methods and baselines, for comparison.",
            tab.guarded(self._choose),
            {name: name for name in METHODS},
        )
        self.weights = controls.ComboBox("The shipped weights, or a model from Motion Train.", tab.setter("weights"))
        self.train_button = controls.button(
            "Train…", "Train or personalise a network in Motion Train.", lambda: tab.host.select_module("MotionTrain")
        )
        self.correct = controls.check_box(
            "Correct it by each frame",
            "Make the network's motion agree with the cine. Without this it runs as published.",
            tab.guarded(lambda: tab.session.choose(image_correction=self.correct.checked)),
        )
        self.summary, self.lack = controls.label(), controls.notice()
        self._weights_row = controls.row(qt.QLabel("Weights:"), self.weights.widget, self.train_button, stretch=1)
        parts = (self.method.widget, self._weights_row, self.correct, self.summary, self.lack)
        self.widget = controls.group("Method", *parts)

    def _choose(self, method: str) -> None:
        # Personalised weights are never picked for the user, since they may be another patient's.
        general = [model.setting for model in library.usable(method) if not model.personalised]
        self._session.choose(method=method, weights=next(iter(general), ""))

    def refresh(self) -> None:
        settings = self._settings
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
