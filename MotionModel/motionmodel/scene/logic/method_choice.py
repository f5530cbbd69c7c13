"""The method and weights that the settings choose, and what they lack."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.methods.table import DEFAULT, METHODS
from motionmodel.scene.annotations.marks import read_marks, read_segments
from motionmodel.scene.inputs import evidence_of
from motionmodel.scene.logic import library
from motionmodel.scene.settings import TrackSettings


@dataclass(frozen=True)
class ChosenMethod:
    """A method, as ``track`` is told of it. ``title`` is what a result calls its weights."""

    method: str = DEFAULT
    weights: Path | None = None
    correct: bool = False
    title: str = ""


def describe_weights(name: str) -> str:
    return f"the weights '{name}'" if name else "demonstration weights"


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
        return f"The method {name} refines the motion around targets. Mark a landmark or a contour under Patient."
    if method.weights and library.chosen(name, settings.weights) is None:
        if settings.weights:
            return f"The trained model '{settings.weights}' is not on this computer. Choose other weights."
        return f"The method {name} has no demonstration weights. Train it in Motion Train, and choose the result."
    return ""


def chosen_method(settings: TrackSettings) -> ChosenMethod:
    if reason := lack(settings):
        raise InputError(reason)
    method = METHODS[settings.method]
    correct = method.correctable and settings.image_correction
    if (model := library.chosen(settings.method, settings.weights) if method.weights else None) is None:
        return ChosenMethod(settings.method, correct=correct)
    return ChosenMethod(settings.method, model.weights, correct, describe_weights(model.setting))
