"""Motion Train, walked as docs/training.md describes it."""

import numpy as np
import slicer

from motionmodel.imaging.figures import ORANGE
from motionmodel.scene.logic import library
from motionmodel.scene.sample import add_patient, sample_patient
from Testing.desktop.looking import pixels_of, shows_an_image, users_views


def test_a_training_starts_on_a_white_plot_and_draws_its_curve(desktop, tmp_path):
    (tmp_path / "recipe.toml").write_text('start = "shipped"\nsteps = 2\nphantoms = 2\nchecked_samples = 4\n')
    with users_views(desktop):
        panel = desktop.select_module("MotionTrain")
        desktop.click_tab(panel.tab_widget, "Train")
        desktop.answer_file(tmp_path / "recipe.toml")
        desktop.click("Settings file…")
        desktop.click(panel.tabs["Train"].train_button)
        desktop.wait_until(lambda: panel.figure_views.is_shown)
        assert not panel.monitor.points
        desktop.screenshot("train-start")
        assert np.median(desktop.picture("TrainPlot")) > 200
        desktop.finish(panel)
        assert pixels_of(desktop.picture("TrainPlot"), ORANGE) > 50
        assert panel.tabs["Train"].status.text.startswith("Finished.")
        desktop.screenshot("train")
        for title in panel.tabs:
            desktop.click_tab(panel.tab_widget, title)
            assert desktop.panel_width() < 480, title
            desktop.screenshot(f"train-{title.lower()}")


def test_personalising_shows_before_and_after_at_once(desktop):
    add_patient(sample_patient(frames=24, phases=4, spacing_mm=6.0))
    panel = desktop.select_module("MotionTrain")
    assert slicer.util.selectedModule() == "MotionTrain"
    assert not slicer.util.getModuleWidget("MotionTrack").parent.visible
    desktop.click_tab(panel.tab_widget, "Personalise")
    tab = panel.tabs["Personalise"]
    tab.steps.value = 2
    desktop.click(tab.button)
    desktop.finish(panel)
    assert [model.name for model in library.models() if model.personalised] == ["cvae personalised 1"]
    assert all(shows_an_image(desktop.picture(f"Train{n}")) for n in (1, 2, 3))
    desktop.screenshot("personalise")
