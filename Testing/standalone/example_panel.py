"""A small panel with one of each stand-in widget."""

import ctk
import qt
import slicer

from motionmodel.panels.tasks import TaskBar
from motionmodel.panels.track.player import Player


class ExamplePanel:
    def __init__(self, host):
        self.calls = []
        self.widget = qt.QWidget()
        self.points = slicer.qMRMLNodeComboBox()
        self.slider = ctk.ctkSliderWidget()
        self.player = Player()
        self.tasks = TaskBar(host, lambda busy: self.calls.append(f"busy {busy}"))
        layout = qt.QVBoxLayout(self.widget)
        for widget in (self.points, self.slider, self.player.widget, self.tasks.widget):
            layout.addWidget(widget)
        layout.addStretch(1)

    def enter(self):
        self.calls.append("enter")

    def exit(self):
        self.calls.append("exit")

    def cleanup(self):
        self.tasks.stop()
        self.calls.append("cleanup")

    def open_files(self, paths):
        self.calls.append(paths)
