"""The panel's frame: the device, the running job, the tabs, and their figures in the views."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

from motionmodel.panels import controls
from motionmodel.panels.host import Host
from motionmodel.panels.tasks import TaskBar
from motionmodel.panels.train.compare_tab import CompareTab
from motionmodel.panels.train.models_tab import ModelsTab
from motionmodel.panels.train.monitor import Monitor
from motionmodel.panels.train.page import TrainingTab
from motionmodel.panels.train.personalise_tab import PersonaliseTab
from motionmodel.panels.train.train_tab import TrainTab
from motionmodel.scene import session
from motionmodel.scene.display.figure_views import AWAY_MM, FigureViews
from motionmodel.scene.logic.train import TrainLogic, drop_unneeded_subjects
from motionmodel.scene.nodes.lifetime import Observations
from motionmodel.translation import tr as _

TABS: tuple[type[TrainingTab], ...] = (TrainTab, PersonaliseTab, ModelsTab, CompareTab)

_DEVICES = {"auto": _("Automatic"), "cpu": _("CPU"), "cuda": _("NVIDIA GPU"), "mps": _("Apple GPU")}
_TITLES = {"Train": _("Train"), "Personalise": _("Personalise"), "Models": _("Models"), "Compare": _("Compare")}
_TICK_MS = 200


class TrainPanel:
    """``tabs`` holds each tab under its title. A job goes on while other modules are used."""

    def __init__(self, host: Host) -> None:
        self.host, self.session, self.figure_views = host, session.current(), FigureViews("Train", AWAY_MM)
        self._in_front = False
        self.widget = qt.QWidget()
        self._refresh_timer = controls.timer(self.widget, self.refresh, once=True)
        self._tick_timer = controls.timer(self.widget, self._tick)

        self.tasks = TaskBar(host, lambda _busy: self.session.changed.notify())
        self.tasks.cancel_button.text = _("Stop")
        self.logic = TrainLogic(self.tasks.run)
        self.monitor = Monitor(self.refresh_soon)
        self.device = controls.ComboBox(_("Where jobs run. Automatic takes a GPU if one works."), texts=_DEVICES)
        self.time_left = controls.label(style="font-weight: bold")
        self.tabs: dict[str, Any] = {kind.title: kind(self) for kind in TABS}
        self.tab_widget = qt.QTabWidget()
        for title, tab in self.tabs.items():
            self.tab_widget.addTab(tab.widget, _TITLES[title])
        self.tab_widget.connect("currentChanged(int)", lambda _index: self.refresh_soon())
        running_on = controls.row(qt.QLabel(_("Run on:")), self.device.widget, stretch=1)
        above = (running_on, self.tasks.widget, self.time_left)
        controls.column(self.widget, *above, self.tab_widget, tall=self.tab_widget)

        self.session.changed.append(self.refresh_soon)
        self._watching = Observations()
        self._watching.add(
            slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, lambda *_event: self.tabs["Personalise"].forget()
        )
        for tab in self.tabs.values():
            tab.refresh()  # Every tab is as tall as the tallest, and each starts with all its parts showing.
        self.refresh()

    def turn_to(self, title: str) -> None:
        self.tab_widget.currentIndex = list(self.tabs).index(title)

    def open_files(self, paths: Sequence[Path]) -> None:
        """Add weights files to the library."""
        self.turn_to(_("Models"))
        self.tabs["Models"].take_in(paths)

    def enter(self) -> None:
        self._in_front = True
        self._tick_timer.start(_TICK_MS)
        self.refresh()

    def exit(self) -> None:
        self._in_front = False
        self._tick_timer.stop()
        self.figure_views.clear()

    def cleanup(self) -> None:
        self.tasks.stop()
        drop_unneeded_subjects()
        self.exit()
        self._watching.clear()
        self._refresh_timer.stop()
        self.session.changed.remove(self.refresh_soon)

    def refresh_soon(self) -> None:
        self._refresh_timer.start(0)

    def refresh(self) -> None:
        front = list(self.tabs.values())[self.tab_widget.currentIndex]
        self.device.widget.enabled = not self.tasks.running
        front.refresh()
        if self._in_front and not slicer.mrmlScene.IsBatchProcessing():
            if (showing := front.showing()) is None:
                self.figure_views.clear()
            else:
                self.figure_views.show(showing, insist=False)
        self._tick()

    def _tick(self) -> None:
        self.figure_views.refit()
        controls.show_text(self.time_left, self.monitor.time_left)
