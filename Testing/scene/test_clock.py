"""Playback against a made-up wall clock, so that no test depends on how fast this machine is."""

import numpy as np
import pytest

from motionmodel.imaging import Grid, Series, Volume
from motionmodel.scene.nodes import clock
from motionmodel.scene.nodes.images import add_series, browser_of, frame_of, pause, read_volume

EVEN = 0.2 * np.arange(50)


class Player:
    """A playing cine whose frames hold their own numbers. ``shown`` has every one that the clock has told of."""

    def __init__(self, monkeypatch, times_s):
        self.now_s, self.shown = 0.0, []
        monkeypatch.setattr(clock, "monotonic", lambda: self.now_s)
        frames = [Volume(np.full((1, 2, 2), n), Grid.build((2, 2, 1))) for n in range(len(times_s))]
        self.cine = add_series(Series(frames, times_s), "cine")
        self.browser = browser_of(self.cine)
        self.clock = clock.Clock(lambda node: self.shown.append(read_volume(node).data.max()), lambda: None)
        self.clock.follow(self.cine)
        self.browser.SetPlaybackActive(True)

    def step(self, after_s, frames=1):
        """What Slicer's timer does."""
        self.now_s += after_s
        self.browser.SelectNextItem(frames)
        return frame_of(self.cine)


@pytest.fixture
def play(scene, monkeypatch):
    return lambda times_s=EVEN: Player(monkeypatch, times_s)


def test_slow_drawing_skips_frames_and_never_works_on_them(play):
    player = play()
    for _ in range(8):
        player.step(0.68, frames=3)
    assert player.shown == [0, 3, 7, 10, 14, 17, 20, 24, 27]


def test_a_slicer_that_rounds_each_step_up_does_not_play_too_fast(play):
    player = play()
    for _ in range(40):
        player.step(0.11)
    assert player.shown == list(range(23))


def test_uneven_frames_come_at_their_own_times_but_a_long_break_is_cut_short(play):
    player = play(np.array([0, 0.2, 0.4, 1.4, 1.6, 1.8, 60, 60.2]))
    frames = [player.step(0.201) for _ in range(21)]
    assert frames == [1, 2, 2, 2, 3, 3, 3, 4, *[5] * 5, *[6] * 6, 7, 0]


def test_the_chosen_rate_holds(play):
    player = play()
    player.browser.SetPlaybackRateFps(2.5)
    assert [player.step(0.8, frames=2) for _ in range(3)] == [2, 4, 6]


def test_playback_goes_on_from_wherever_the_user_seeks_or_pauses(play):
    player = play()
    for frame in (30, 10):
        player.browser.SetSelectedItemNumber(frame)
        assert player.step(0.2) == frame + 1
    pause(player.cine)
    assert player.step(5.0) == 12
    player.browser.SetPlaybackActive(True)
    assert player.step(0.2) == 13


def test_no_frame_is_skipped_if_the_user_has_told_slicer_not_to(play):
    player = play()
    player.browser.SetPlaybackItemSkippingEnabled(False)
    assert [player.step(1.0) for _ in range(3)] == [1, 2, 3]
