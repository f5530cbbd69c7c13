"""Motion Lessons' work: a lesson's figures in the views, and its true answer."""

import functools
from typing import Any

import slicer.util

from motionmodel.imaging.figures import Showing
from motionmodel.lessons import LESSONS
from motionmodel.lessons.lesson import Lesson, QuizAnswer
from motionmodel.scene.display.figure_views import AWAY_MM, FigureViews


@functools.cache
def _made(number: int) -> Lesson:
    with slicer.util.WaitCursor():
        return LESSONS[number]()


class LessonsLogic:
    """Lessons count from 0. ``views.clear()`` gives the user's views back."""

    def __init__(self) -> None:
        self.views = FigureViews("Lesson", AWAY_MM)

    def show(self, number: int, /, **values: Any) -> Showing:
        """Draw a lesson, with these values in place of those that its controls start at."""
        showing = _made(number).show(**{**LESSONS[number].starts(), **values})
        self.views.show(showing)
        return showing

    def answer(self, number: int) -> QuizAnswer:
        with slicer.util.WaitCursor():
            return _made(number).answer()
