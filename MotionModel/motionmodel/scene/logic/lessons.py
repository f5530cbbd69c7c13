"""Motion Lessons' work: a lesson's figures in the views, and its true answer."""

import functools
from typing import Any

from motionmodel.imaging.figures import Showing
from motionmodel.lessons import LESSONS
from motionmodel.lessons.lesson import Lesson, QuizAnswer
from motionmodel.scene.display.figure_views import AWAY_MM, FigureViews


@functools.cache
def _made(number: int) -> Lesson:
    return LESSONS[number]()


class LessonsLogic:
    """Lessons count from 0. ``views.clear()`` gives the user's views back."""

    def __init__(self) -> None:
        self.views = FigureViews("Lesson", AWAY_MM)

    def figures(self, number: int, /, **values: Any) -> Showing:
        """What ``show`` draws. Neither this nor ``answer`` touches the scene, so they can run in a thread."""
        return _made(number).show(**{**LESSONS[number].starts(), **values})

    def show(self, number: int, /, **values: Any) -> Showing:
        """Draw a lesson, with these values in place of those that its controls start at."""
        self.views.show(showing := self.figures(number, **values))
        return showing

    def answer(self, number: int) -> QuizAnswer:
        return _made(number).answer()
