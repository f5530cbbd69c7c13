"""The extension's modules, and what a panel must be. Both hosts build their modules from here."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import qt

from motionmodel.panels import controls
from motionmodel.panels.first_run import SetUpLine
from motionmodel.panels.host import Host
from motionmodel.translation import tr as _


class Panel(Protocol):
    """A plain class, made as ``Panel(host)`` when its module is first opened."""

    widget: Any
    logic: Any
    tasks: Any
    """Its ``TaskBar``, or a plain ``TaskRunner`` if its module runs no jobs."""

    def enter(self) -> None:
        """The user has switched to this module."""

    def exit(self) -> None:
        """The user has switched to another."""

    def cleanup(self) -> None:
        """The application is closing: end jobs and timers, and remove observers."""

    def open_files(self, paths: Sequence[Path]) -> None:
        """Load files that were dropped, or named on the command line. Motion Lessons does not need this."""


@dataclass(frozen=True)
class Module:
    """A module. Its code is named as ``package.file:attribute``, so that nothing is imported until it is opened."""

    name: str
    """Also the name of its entry file and of its icon."""
    title: str
    help: str
    panel: str
    logic: str
    """A class that does the module's work with no panel. If the module runs jobs, it is given a ``Runner``."""
    self_test: str
    """A function of the host, which runs the module's real job in an empty scene and raises if the result is wrong."""
    runs_jobs: bool = True


MODULES = (
    Module(
        name="MotionTrack",
        title=_("Motion Track"),
        help=_(
            "Shows how a breathing patient moves in 3D, now and a moment ahead, from a 2D cine (MRI or ultrasound). "
            "Choose the cine and any 3D images, mark landmarks or a tumour, press <b>Track</b>, and play the result. "
            "To try it without data, open the phantom patient in the <b>Sample Data</b> module."
        ),
        panel="motionmodel.panels.track.panel:TrackPanel",
        logic="motionmodel.scene.logic.track:TrackLogic",
        self_test="motionmodel.panels.track.self_test:self_test",
    ),
    Module(
        name="MotionReconstruct",
        title=_("Motion Reconstruct"),
        help=_(
            "Makes a 4D image from MRI slices that were filmed one position after another in free breathing. "
            "Open the slices, check the breathing that was found, press <b>Reconstruct</b>, compare the sorted slices "
            "with the unsorted ones, and send the result to <b>Motion Track</b>."
        ),
        panel="motionmodel.panels.reconstruct.panel:ReconstructPanel",
        logic="motionmodel.scene.logic.reconstruct:ReconstructLogic",
        self_test="motionmodel.panels.reconstruct.self_test:self_test",
    ),
    Module(
        name="MotionTrain",
        title=_("Motion Train"),
        help=_(
            "Trains the published networks on your own 4D images or on simulated patients, personalises one to the "
            "patient in <b>Motion Track</b>, keeps the trained models, and compares any method with any other. "
            "Motion Track's default method needs none of this."
        ),
        panel="motionmodel.panels.train.panel:TrainPanel",
        logic="motionmodel.scene.logic.train:TrainLogic",
        self_test="motionmodel.panels.train.self_test:self_test",
    ),
    Module(
        name="MotionLessons",
        title=_("Motion Lessons"),
        help=_(
            "Guided lessons on a simulated patient, from how organs breathe to margins and breath-holds. "
            "Move the sliders, answer the question, and compare your answer with the truth. "
            "The lessons have views of their own, leave your data alone, and need nothing to be installed."
        ),
        panel="motionmodel.panels.lessons.panel:LessonsPanel",
        logic="motionmodel.scene.logic.lessons:LessonsLogic",
        self_test="motionmodel.panels.lessons.self_test:self_test",
        runs_jobs=False,
    ),
)

ACKNOWLEDGEMENT = _(
    "MotionModel is free software under the Apache 2.0 licence, built on 3D Slicer, PyTorch and SimpleITK. "
    "It is for research and teaching, and is not a medical device."
)


def module_named(name: str) -> Module:
    return {module.name: module for module in MODULES}[name]


class OpenModule:
    """A module's panel, under the line that offers the installation or names the device."""

    def __init__(self, module: Module, host: Host) -> None:
        self.panel: Panel = pkgutil.resolve_name(module.panel)(host)
        self.set_up = SetUpLine(host, self.panel.tasks.worker) if module.runs_jobs else None
        self.widget = qt.QWidget()
        above = [] if self.set_up is None else [self.set_up.widget]
        controls.column(self.widget, *above, self.panel.widget, tall=self.panel.widget)

    def enter(self) -> None:
        if self.set_up is not None:
            self.set_up.refresh()
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()
        if self.set_up is not None:
            self.set_up.cleanup()
