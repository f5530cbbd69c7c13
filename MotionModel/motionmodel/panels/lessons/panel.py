"""Choosing a lesson, and keeping the views in line with its sliders."""

import time

import qt
import slicer
import slicer.util

from motionmodel.lessons import LESSONS
from motionmodel.panels import controls
from motionmodel.panels.host import Host
from motionmodel.panels.lessons.page import LessonPage
from motionmodel.scene.logic.lessons import LessonsLogic
from motionmodel.scene.nodes.lifetime import Observations

_TICK_MS = 40


class LessonsPanel:
    """A lesson is in the views only while the module is in front. ``number`` counts lessons from 0.

    Making the patient takes seconds, so that waits for Start, or for any other control.
    """

    def __init__(self, host: Host, number: int = 0) -> None:
        self.number, self.logic = number, LessonsLogic()
        self._in_front, self._started, self._playing_from = False, False, 0.0
        self.widget = qt.QWidget()
        self._draw_timer = controls.timer(self.widget, self.draw, once=True)
        self._tick_timer = controls.timer(self.widget, self._tick)
        titles = {n: f"{n + 1}. {kind.title}" for n, kind in enumerate(LESSONS)}
        self.chooser = controls.ComboBox("The lesson.", self.open_lesson, titles)
        self.next_button = controls.button(
            "Next", "Go on to the next lesson.", lambda: self.open_lesson(self.number + 1)
        )
        self.start_button = controls.main_button("Start", "Show the simulated patient in the views.", self.start)
        self.pages = [
            LessonPage(kind, self.start, self._play, lambda: self.logic.answer(self.number)) for kind in LESSONS
        ]
        layout = qt.QVBoxLayout(self.widget)
        layout.addWidget(controls.row(self.chooser.widget, self.next_button, stretch=0))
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
        self.draw()

    def _turn_to(self, number: int) -> None:
        self.page.play_button.checked = False
        self.number = number
        self.chooser.show(number)
        self.next_button.enabled = number + 1 < len(LESSONS)
        for page in self.pages:
            page.widget.setVisible(page is self.page)

    def draw(self) -> None:
        self._draw_timer.stop()
        if self._started and self._in_front and not slicer.mrmlScene.IsBatchProcessing():
            self.page.show(self.logic.show(self.number, **self.page.values))

    def enter(self) -> None:
        self._in_front = True
        self._tick_timer.start(_TICK_MS)
        self.draw()

    def exit(self) -> None:
        self._in_front = self.page.play_button.checked = False
        self._tick_timer.stop()
        self.logic.views.clear()

    def cleanup(self) -> None:
        self.exit()
        self._watching.clear()

    def _draw_soon(self) -> None:
        # A dragged slider gives many values, and only the latest is worth drawing.
        self._draw_timer.start(0)

    def _play(self) -> None:
        if (slider := self.page.played) is not None:
            self._playing_from = time.monotonic() - (self.page.values[slider.name] - slider.low) / slider.per_second

    def _tick(self) -> None:
        self.logic.views.refit()
        if (slider := self.page.played) is not None and self.page.play_button.checked:
            steps = int((time.monotonic() - self._playing_from) * slider.per_second / slider.step)
            count = round((slider.high - slider.low) / slider.step) + 1
            self.page.editors[slider.name].value = slider.low + steps % count * slider.step
