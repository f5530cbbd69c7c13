"""Motion Lessons, walked as docs/teaching.md describes it."""

import re

import numpy as np
import pytest
import slicer

from motionmodel.imaging.figures import GREEN
from motionmodel.lessons import LESSONS
from Testing.desktop.looking import pixels_of, shows_an_image, squeezed, users_views


@pytest.fixture
def panel(desktop):
    panel = desktop.select_module("MotionLessons")
    for page in panel.pages:
        page.asked = False
        page.reset()
        for option in page.options:
            option.autoExclusive, option.checked = False, False
            option.autoExclusive = True
    return panel


def open_lesson(desktop, panel, number):
    desktop.choose(panel.chooser.widget, f"{number + 1}. {LESSONS[number].title}")
    desktop.finish(panel)


def test_every_lesson_shows_its_images_at_once_and_fits_the_screen(desktop, panel):
    for number in range(len(LESSONS)):
        open_lesson(desktop, panel, number)
        shown = [name for name in panel.logic.views.volumes if slicer.util.getNode(name).IsMappedInLayout()]
        assert len(shown) >= 2
        assert all(shows_an_image(desktop.picture(name)) for name in shown), LESSONS[number].title
        assert desktop.window.width <= 1366
        assert desktop.panel_width() < 480
        desktop.screenshot(f"lesson-{number + 1}")


def test_a_student_votes_plays_and_is_given_the_answer(desktop, panel):
    open_lesson(desktop, panel, 0)
    assert not any(map(str.isdigit, panel.page.readings.text))
    before_vote = desktop.picture("LessonPlot")
    assert not pixels_of(before_vote, GREEN)
    assert np.median(before_vote) > 200

    desktop.click("About twice as far")
    desktop.finish(panel)
    assert "Liver tumour moves: <b>16." in panel.page.readings.text
    assert pixels_of(desktop.picture("LessonPlot"), GREEN) > 100
    desktop.screenshot("lessons")

    still = desktop.picture("Lesson1")
    desktop.click("Play")
    desktop.wait_until(lambda: 30 < panel.page.values["percent"] < 70)
    assert np.abs(desktop.picture("Lesson1").astype(int) - still).mean() > 1
    desktop.click("Play")
    desktop.click("Show the true answer")
    desktop.finish(panel)
    assert panel.page.answer.text.startswith("No. Five times as far")
    desktop.wait_until(lambda: panel.page.answer.visibleRegion().boundingRect().height() == panel.page.answer.height, 5)


def test_the_wheel_and_a_newly_loaded_volume_leave_a_lesson_in_its_views(desktop, panel, tmp_path):
    volume = slicer.util.addVolumeFromArray(np.arange(8000, dtype=np.int16).reshape(20, 20, 20))
    slicer.util.saveNode(volume, str(tmp_path / "other.nrrd"))
    open_lesson(desktop, panel, 2)
    before = desktop.picture("Lesson1")
    desktop.scroll(desktop.view("Lesson1"))
    slicer.util.loadVolume(str(tmp_path / "other.nrrd"))
    assert np.array_equal(desktop.picture("Lesson1"), before)


def test_leaving_gives_back_the_users_views(desktop):
    with users_views(desktop):
        open_lesson(desktop, desktop.select_module("MotionLessons"), 2)
        assert shows_an_image(desktop.picture("Lesson1"))
        desktop.maximise("Lesson2")


@pytest.mark.parametrize(
    ("number", "name", "values", "reading"),
    [
        (1, "one-slice", {"drift_mm": 8}, r"Error in the slice: <b>0\."),
        (3, "failure", {"delay_ms": 600}, "Wrong, yet trusted: <b>[1-6]"),
        (4, "sorting", {}, "Jump at the joins: <b>[1-9]"),
        (5, "strategies", {"window": 100}, r"Gating: <b>PTV \d+ cm³, beam on 100%"),
    ],
)
def test_the_guides_examples_in_the_dark_style(desktop, panel, number, name, values, reading):
    desktop.use_style("Dark Slicer")
    open_lesson(desktop, panel, number)
    desktop.click(panel.page.options[0])
    for control, value in values.items():
        panel.page.editors[control].value = value
    desktop.finish(panel)
    assert re.search(reading, panel.page.readings.text)
    assert np.median(desktop.picture("LessonPlot")) > 200
    assert not squeezed(panel)
    desktop.screenshot(f"lesson-{name}")
