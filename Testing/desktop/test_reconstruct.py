"""Motion Reconstruct, walked as docs/reconstruction.md describes it."""

import numpy as np

from motionmodel.io.images import read_series
from Testing.desktop.looking import shows_an_image, users_views


def test_the_phantom_is_sorted_saved_and_sent_to_motion_track(desktop, tmp_path):
    with users_views(desktop):
        panel = desktop.select_module("MotionReconstruct")
        desktop.click("Try a phantom")
        desktop.finish(panel)
        assert "20 sagittal positions" in panel.description.text
        assert all(shows_an_image(desktop.picture(f"Sorting{n}")) for n in (1, 2))
        desktop.click("Reconstruct")
        desktop.finish(panel)
        assert all(shows_an_image(desktop.picture(f"Sorting{n}")) for n in (1, 2, 3))
        assert desktop.window.width <= 1366
        desktop.screenshot("reconstruct")

        inhale = desktop.picture("Sorting3")
        desktop.click(panel.volume.slider)
        assert panel.volume.slider.value > 0
        assert np.abs(desktop.picture("Sorting3").astype(int) - inhale).mean() > 0.5
        desktop.answer_file(tmp_path / "sorted.seq.nrrd")
        desktop.click("Save…")
        desktop.finish(panel)
        assert len(read_series(tmp_path / "sorted.seq.nrrd")) == 10

    desktop.select_module("MotionReconstruct")
    desktop.click("Send to Motion Track")
    assert desktop.select_module("MotionTrack").session.settings.image is panel.logic.node


def test_real_slices_are_sorted_in_the_dark_style(desktop, data):
    desktop.use_style("Dark Slicer")
    panel = desktop.select_module("MotionReconstruct")
    desktop.answer_file(data / "thorax-two-planes")
    desktop.click("Folder…")
    desktop.finish(panel)
    assert panel.description.text.startswith("2 sagittal positions")
    desktop.click("Reconstruct")
    desktop.finish(panel)
    assert len(panel.logic.result.image) == 10
    assert shows_an_image(desktop.picture("Sorting1"))
