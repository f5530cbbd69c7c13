"""Guided lessons on the phantom. They need only numpy and scipy, and know nothing of Slicer or Qt."""

from motionmodel.lessons.breath_hold import BreathHoldLesson
from motionmodel.lessons.failure import FailureLesson
from motionmodel.lessons.latency import LatencyLesson
from motionmodel.lessons.lesson import Lesson
from motionmodel.lessons.margins import MarginsLesson
from motionmodel.lessons.one_slice import OneSliceLesson
from motionmodel.lessons.organs import OrgansLesson
from motionmodel.lessons.sorting import SortingLesson
from motionmodel.lessons.strategies import StrategiesLesson

LESSONS: tuple[type[Lesson], ...] = (
    OrgansLesson,
    OneSliceLesson,
    LatencyLesson,
    FailureLesson,
    SortingLesson,
    StrategiesLesson,
    MarginsLesson,
    BreathHoldLesson,
)
