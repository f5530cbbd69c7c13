"""Choosing a lesson, and keeping the views in line with its sliders."""

import time
from collections.abc import Callable
from typing import Any

import qt
import slicer

from motionmodel.lessons import LESSONS
from motionmodel.lessons.lesson import before_vote
from motionmodel.panels import controls
from motionmodel.panels.host import Host
from motionmodel.panels.lessons.page import LessonPage
from motionmodel.panels.tasks import TaskRunner
from motionmodel.scene.logic.lessons import LessonsLogic
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.nodes.lifetime import Observations
from motionmodel.translation import tr as _

_TICK_MS = 40
_UNNOTICED_S = 0.3
"""A wait that is shorter needs no progress bar."""


class LessonsPanel:
    """A lesson is in the views only while the module is in front. ``number`` counts lessons from 0.

    Making the patient takes seconds, so that waits for Start, or for any other control. Figures are made in a thread.
    """

    def __init__(self, host: Host, number: int = 0) -> None:
        self.number, self.logic = number, LessonsLogic()
        self._in_front, self._started, self._playing_from = False, False, 0.0
        self.widget = qt.QWidget()
        self.tasks, self._stale = TaskRunner(host), False
        self._waiting_since: float | None = None
        self.busy = qt.QProgressBar()
        self.busy.setRange(0, 0)
        self.busy.maximumWidth = 90
        self._tick_timer = controls.timer(self.widget, self._tick)
        titles = {n: f"{n + 1}. {kind.title}" for n, kind in enumerate(LESSONS)}
        self.chooser = controls.ComboBox(_("The lesson."), self.open_lesson, titles)
        self.next_button = controls.button(
            _("Next"), _("Go on to the next lesson."), lambda: self.open_lesson(self.number + 1)
        )
        self.start_button = controls.main_button(_("Start"), _("Show the simulated patient in the views."), self.start)
        self.pages = [LessonPage(kind, self.start, self._play) for kind in LESSONS]
        layout = qt.QVBoxLayout(self.widget)
        layout.addWidget(controls.row(self.chooser.widget, self.busy, self.next_button, stretch=0))
        self.busy.hide()
        layout.addWidget(self.start_button)
        for page in self.pages:
            layout.addWidget(page.widget)
        layout.addStretch(1)
        self._watching = Observations()
        for event in (slicer.mrmlScene.EndCloseEvent, slicer.mrmlScene.EndImportEvent):
            self._watching.add(slicer.mrmlScene, event, lambda *_: self._draw_soon())
        self._turn_to(number)

    @property
    def page(self) -> LessonPage:
        return self.pages[self.number]

    def start(self) -> None:
        self._started = True
        self.start_button.hide()
        self._draw_soon()

    def open_lesson(self, number: int) -> None:
        self._turn_to(number)
        self.start()

    def _turn_to(self, number: int) -> None:
        self.page.play_button.checked = False
        self.number = number
        self.chooser.show(number)
        self.next_button.enabled = number + 1 < len(LESSONS)
        for page in self.pages:
            page.widget.setVisible(page is self.page)

    def enter(self) -> None:
        self._in_front = True
        self._tick_timer.start(_TICK_MS)
        self._draw_soon()

    def exit(self) -> None:
        self._in_front = self.page.play_button.checked = False
        self._tick_timer.stop()
        self.logic.views.clear()

    def cleanup(self) -> None:
        self.exit()
        self.tasks.stop()
        self._watching.clear()

    def _draw_soon(self) -> None:
        self._stale = True
        if self._started and self._in_front and not self.tasks.running:
            self.tasks.start(self._drawing())

    def _drawing(self) -> Task:
        # A dragged slider gives many values, and only the latest is worth drawing.
        while self._stale and self._in_front:
            self._stale = False
            yield from self._draw(self.number, self.page, self.page.values)

    def _draw(self, number: int, page: LessonPage, values: dict[str, Any]) -> Task:
        showing = yield from self._in_thread(lambda: self.logic.figures(number, **values))
        if page is self.page and self._in_front and not slicer.mrmlScene.IsBatchProcessing():
            if page.vote is None and not page.asked:
                showing = before_vote(showing)
            self.logic.views.show(showing)
            page.show(showing)
        if page.asked and page.answer.isHidden():
            page.reveal((yield from self._in_thread(lambda: self.logic.answer(number))))

    def _in_thread(self, work: Callable[[], Any]) -> Task:
        self._waiting_since = time.monotonic()
        try:
            return (yield InThread("", lambda _progress: work()))
        finally:
            self._waiting_since = None

    def _play(self) -> None:
        self.start()
        if (slider := self.page.played) is not None:
            self._playing_from = time.monotonic() - (self.page.values[slider.name] - slider.low) / slider.per_second

    def _tick(self) -> None:
        self.logic.views.refit()
        self.busy.setVisible(self._waiting_since is not None and time.monotonic() - self._waiting_since > _UNNOTICED_S)
        if (slider := self.page.played) is not None and self.page.play_button.checked:
            steps = int((time.monotonic() - self._playing_from) * slider.per_second / slider.step)
            count = round((slider.high - slider.low) / slider.step) + 1
            self.page.editors[slider.name].value = slider.low + steps % count * slider.step
