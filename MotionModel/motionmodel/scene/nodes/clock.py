"""Following the sequence browser that plays an image, and holding it to true time."""

from collections.abc import Callable
from time import monotonic
from typing import Any

import numpy as np
import slicer
import slicer.util

from motionmodel.scene.nodes.images import browser_of, frame_of, is_playing
from motionmodel.scene.nodes.lifetime import Observations, Transients, in_scene

_LONGEST_HOLD = 10
"""In usual intervals. A longer break in a recording is not sat through."""


def add_player(nodes: Transients, name: str, indices: np.ndarray, unit: str, rate: float) -> Any:
    """For motion that has no images to play: a node whose browser has an item for each of ``indices``."""
    proxy, sequence = nodes.add("Text", name), slicer.vtkMRMLSequenceNode()
    sequence.SetHideFromEditors(True)
    sequence.SetIndexUnit(unit)
    sequence.SetNumericIndexValueTolerance(1e-5)
    for index in indices:
        sequence.SetDataNodeAtValue(proxy, f"{index:.4f}")
    nodes.adopt(slicer.mrmlScene.AddNode(sequence))
    browser = nodes.adopt(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", name))
    with slicer.util.NodeModify(browser):
        browser.AddProxyNode(proxy, sequence, False)
    browser.SetPlaybackRateFps(rate)
    browser.SetIndexDisplayFormat("%.1f")
    browser.SetSelectedItemNumber(0)
    return proxy


class Clock:
    """``on_step`` is told when the image has another frame, or starts or stops playing; ``on_change``, of anything."""

    def __init__(self, on_step: Callable[[Any], None], on_change: Callable[[], None]) -> None:
        self._on_step, self._on_change, self._watching = on_step, on_change, Observations()

    def follow(self, node: Any) -> None:
        """Follow this volume node, and no other."""
        self.stop()
        if (browser := browser_of(node)) is None:
            return
        pace, shown = _Pace(browser), (frame_of(node), is_playing(node))

        def changed(*_: Any) -> None:
            nonlocal shown
            if not in_scene(node) or slicer.mrmlScene.IsBatchProcessing():
                return
            if (due := pace.item_due()) != browser.GetSelectedItemNumber():
                browser.SetSelectedItemNumber(due)
            if shown != (shown := (frame_of(node), is_playing(node))):
                self._on_step(node)
            self._on_change()

        # The low priority lets Slicer put the new frame in its node first.
        self._watching.add(browser, "ModifiedEvent", changed, -1.0)

    def stop(self) -> None:
        self._watching.clear()


class _Pace:
    """Corrects the steps of Slicer's player.

    That skips frames when drawing is slow. But it takes them to be evenly spaced, and older versions round each step
    up, which plays at nearly twice the rate that was asked for.
    """

    def __init__(self, browser: Any) -> None:
        self._browser, self._item = browser, browser.GetSelectedItemNumber()
        self._beats = np.zeros(0)
        self._beat, self._stepped_s = 0.0, 0.0

    def item_due(self) -> int:
        """The item that the browser should show, now that it has changed."""
        browser, now_s = self._browser, monotonic()
        item, count = browser.GetSelectedItemNumber(), browser.GetNumberOfItems()
        if not (browser.GetPlaybackActive() and browser.GetPlaybackItemSkippingEnabled()) or count < 2:
            self._beats = np.zeros(0)
            return item
        passed, step = (now_s - self._stepped_s) * browser.GetPlaybackRateFps(), (item - self._item) % count
        if len(self._beats) != count + 1:  # Playback starts.
            self._beats = _beats(browser.GetMasterSequenceNode())
            self._beat = self._beats[item]
        elif step == 0:
            return item
        elif step > passed + 1.5:  # Only the user can have gone so far.
            self._beat = self._beats[item]
        else:
            self._beat += passed
            if browser.GetPlaybackLooped():
                self._beat %= self._beats[-1]
            nearest = int(np.abs(self._beats - self._beat).argmin())
            item = nearest % count if browser.GetPlaybackLooped() else min(nearest, count - 1)
        self._item, self._stepped_s = item, now_s
        return item


def _beats(sequence: Any) -> np.ndarray:
    """When each item is due, and then the first again, in units of the usual interval."""
    count = sequence.GetNumberOfDataNodes()
    steps = np.ones(count)
    if sequence.GetIndexType() == sequence.NumericIndex:
        intervals = np.diff([float(sequence.GetNthIndexValue(n)) for n in range(count)])
        steps[:-1] = np.minimum(intervals / np.median(intervals), _LONGEST_HOLD)
    return np.append(0, steps.cumsum())
