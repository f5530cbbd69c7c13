"""The Motion Track panel and the demo

On the phantom, in the standalone window, with software OpenGL. The bare scene is the same nodes in the same views,
played from recorded frames by Slicer's own sequences, with none of our code and no panel to update. The two take
turns, frame by frame. A panel is opened in a new process that has only the empty window, imports included.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from motionmodel.standalone import supply_qt
from Testing.benchmarks.rows import Row

_PLAYED = range(20, 100)


def _open_window():
    supply_qt()
    from PySide6.QtWidgets import QApplication

    from motionmodel.standalone.application import start
    from motionmodel.standalone.window import Window

    application = QApplication.instance() or QApplication(["motionmodel", "-platform", "offscreen"])
    window = Window(start())
    window.resize(1400, 900)
    window.show()
    window.settle()
    return application, window


def print_opening_s(name):
    """To be run in a new process."""
    _, window = _open_window()
    started = time.perf_counter()
    window.select_module(name)
    window.settle()
    print(time.perf_counter() - started)
    window.shut_down()


def _opening():
    from motionmodel.panels.module import MODULES

    for module in MODULES:
        command = [sys.executable, "-c", f"import {__name__} as bench; bench.print_opening_s({module.name!r})"]
        times = [float(subprocess.run(command, check=True, capture_output=True).stdout) for _ in range(3)]
        yield Row(f"Opening {module.title}", np.median(times), "s", at_most=1)


def _turns_ms(application, until):
    """How long each turn of the event loop took, until a condition held."""
    turns = []
    while not until():
        started = time.perf_counter()
        application.processEvents()
        turns.append(1000 * (time.perf_counter() - started))
        time.sleep(0.002)
    return turns


def _jobs(application, window, panel):
    from motionmodel.scene import sample

    sample.load_phantom_patient()
    window.settle()
    for stage in ("Starting", "Registering"):
        panel.track()
        _turns_ms(application, lambda: panel.tasks.job and panel.tasks.worker.pid)
        _turns_ms(application, lambda stage=stage: stage in ("Starting", panel.tasks.stage.text))
        pressed = time.perf_counter()
        panel.tasks.cancel_button.click()
        _turns_ms(application, lambda: not panel.tasks.running)
        yield Row(
            f"Cancel while {stage.lower()}, until the worker is gone", time.perf_counter() - pressed, "s", at_most=2
        )

    panel.track()
    turns = _turns_ms(application, lambda: panel.session.playback is not None or not panel.tasks.running)
    yield Row("Longest stall from Track until the result is in the scene", max(turns), "ms", at_most=200)
    started = time.perf_counter()
    _turns_ms(application, lambda: not panel.tasks.running)
    window.settle()
    yield Row("Then drawing the views for the first time, and assessing the motion", time.perf_counter() - started, "s")


def _warm_track(application, panel):
    """After the panel's first job. The Python calls have run once before too, and neither side knows the model."""
    from motionmodel import fit, track
    from motionmodel.scene.inputs import take_snapshot

    given, study = take_snapshot(panel.session.settings), panel.session.study

    def in_python():
        track(given.cine, fit(given.volumes), study.result.landmarks, study.result.rois)

    def in_panel():
        panel.logic.models.forget()
        panel.track()
        _turns_ms(application, lambda: panel.tasks.stage.text.startswith("Assessing") or not panel.tasks.running)

    in_python()
    panel_s, python_s = (timeit.timeit(call, number=1) for call in (in_panel, in_python))
    panel.tasks.wait()
    yield Row("Track on the sample patient, after the first job, until the views show it", panel_s, "s")
    yield Row("That, against `fit` and `track` in Python", panel_s / python_s, "times", at_most=1.3)


def _frame_s(window, browser, handle_events):
    started = time.perf_counter()
    browser.SelectNextItem(1)
    window.views.refresh()
    handle_events()
    return time.perf_counter() - started


def _playback(application, window, session):
    from motionmodel.scene.nodes.images import browser_of
    from Testing.scene.bare import bare_player

    def without_the_panel():
        """All else that the event loop does: the window's timer finds nothing new, and the window is repainted."""
        window.views.refresh()
        application.sendPostedEvents()

    ours = browser_of(session.settings.cine)
    session.choose(layers=["volume", "target", "contours", "landmarks", "glyphs", "trails"])
    # It counts as playing, but is too slow for the timer to step it.
    ours.SetPlaybackRateFps(0.001)
    ours.SetPlaybackItemSkippingEnabled(False)
    for overlay, name in (("uncertainty", "uncertainty"), ("jacobian", "Jacobian")):
        session.choose(overlay=overlay)
        session.refit()
        with bare_player(session, _PLAYED) as bare:
            ours.SetSelectedItemNumber(_PLAYED[0])
            ours.SetPlaybackActive(True)
            turns = ((ours, application.processEvents), (bare, without_the_panel))
            seconds = [[_frame_s(window, *turn) for turn in turns] for _ in _PLAYED[1:]]
            ours.SetPlaybackActive(False)
            window.application.advance_playback()  # So that Slicer notes the stop.
        ours_s, bare_s = np.median(seconds, axis=0)
        yield Row(f"Playback of the overview with every layer and the {name} map", 1 / ours_s, "frames/s")
        yield Row("The bare scene", 1 / bare_s, "frames/s")
        yield Row("Playback as a share of that", 100 * bare_s / ours_s, "%", at_least=90)


def _true_time(application, session):
    from motionmodel.scene.nodes.images import browser_of

    browser, rate, lags = browser_of(session.settings.cine), 30, {}
    browser.SetSelectedItemNumber(0)
    browser.SetPlaybackItemSkippingEnabled(True)
    browser.SetPlaybackRateFps(rate)

    def note_lag(*_):
        item = browser.GetSelectedItemNumber()
        lags[item] = time.perf_counter() - started - item / rate

    started, tag = time.perf_counter(), browser.AddObserver("ModifiedEvent", note_lag, 1.0)
    browser.SetPlaybackActive(True)
    _turns_ms(application, lambda: time.perf_counter() > started + 3)
    browser.RemoveObserver(tag)
    browser.SetPlaybackActive(False)
    yield Row(f"Playing at {rate} frames/s: frames skipped", 100 * (1 - len(lags) / (max(lags) + 1)), "%")
    yield Row("The same: farthest from true time at any step", rate * max(map(abs, lags.values())), "frames", at_most=2)


def _saving(window):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        window.application.save_scene(Path(folder, "scene.mrb"))
        return Row("Saving the scene with its result", time.perf_counter() - started, "s")


def _drag(session):
    from motionmodel.scene.nodes.images import go_to_frame

    go_to_frame(session.settings.cine, 39)
    started = time.perf_counter()
    session.correct(0, session.study.paths.positions[39, 0] + (0, 2, 2))
    return Row("From a drag to the updated model and layers", time.perf_counter() - started, "s", at_most=1)


def _corrections():
    from Testing.scene import wrong_model

    session, points = wrong_model.session_with_wrong_model()
    corrections = wrong_model.three_corrections(points)
    before = wrong_model.error_elsewhere_mm(session, points, corrections)
    yield Row("Wrong model: error of the other liver landmarks, in the other frames", before, "mm")
    for correction in corrections:
        wrong_model.apply(session, *correction)
    after = wrong_model.error_elsewhere_mm(session, points, corrections)
    yield Row("The same after three corrections", after, "mm", at_most=before)


def _demo():
    no_display = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", "motionmodel", "demo", "--out", folder]
        subprocess.run(command, env=no_display, check=True, capture_output=True)
        return Row("`demo`, with no display", time.perf_counter() - started, "s", at_most=90)


def run():
    application, window = _open_window()
    try:
        yield from _opening()
        panel = window.select_module("MotionTrack")
        yield from _jobs(application, window, panel)
        yield from _warm_track(application, panel)
        yield from _playback(application, window, panel.session)
        yield from _true_time(application, panel.session)
        yield _saving(window)
        yield _drag(panel.session)
        window.application.close_scene()
        yield from _corrections()
    finally:
        window.shut_down()
        window.application.close_scene()
    yield _demo()
