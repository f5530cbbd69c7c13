"""Playback in desktop Slicer, against the export for plain Slicer. It runs only when named:

    python -m Testing.desktop /path/to/Slicer Testing/desktop/bench_track.py -s

Both step through the same frames in the same Slicer, and are timed by the CPU that the process uses, drawing included.
"""

import time

import numpy as np
import pytest
import slicer

from motionmodel.scene import export_sequences
from motionmodel.scene.nodes.images import browser_of
from Testing.scene import studies


def frames_a_second(desktop, browser):
    # It counts as playing, but is too slow for Slicer's timer to step it.
    browser.SetPlaybackRateFps(0.001)
    browser.SetPlaybackItemSkippingEnabled(False)
    browser.SetPlaybackActive(True)
    seconds = []
    for _ in range(browser.GetNumberOfItems()):
        started = time.process_time()
        with slicer.util.RenderBlocker():
            browser.SelectNextItem(1)
        desktop.settle(0.05)
        seconds.append(time.process_time() - started)
    browser.SetPlaybackActive(False)
    return 1 / np.median(seconds)


@pytest.mark.parametrize("every_layer", [False, True])
def test_playback_keeps_up_with_the_plain_export(desktop, tmp_path, every_layer):
    panel = desktop.select_module("MotionTrack")
    layers = {"overlay": "uncertainty"} if every_layer else {"layers": ["volume", "target"]}
    work = studies.shown(layout="overview", zoomed=True, **layers)
    panel.turn_to("Motion")
    desktop.finish(panel)
    ours = frames_a_second(desktop, browser_of(work.player))
    list(export_sequences.write_plain_scene(work, tmp_path / "plain.mrb", range(len(work.study.result))))
    desktop.select_module("Welcome")
    slicer.mrmlScene.Clear(False)
    slicer.util.loadScene(str(tmp_path / "plain.mrb"))
    desktop.settle(0.5)
    plain = frames_a_second(desktop, studies.node("Breathing"))
    desktop.screenshot("track-plain-export")
    print(f"\n{ours:.1f} frames/s, and the plain export {plain:.1f}: {ours / plain:.0%}")
    assert ours >= 0.9 * plain
