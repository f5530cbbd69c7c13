"""Judging what the views show."""

from contextlib import contextmanager

import numpy as np
import pytest
import slicer


def shows_an_image(picture):
    """Whether a view has many greys away from its caption. Coloured drawings on black do not count."""
    below = picture[len(picture) // 4 :].astype(int)
    grey = below[np.ptp(below, axis=-1) < 3][:, 0]
    return (grey > 20).sum() > 0.03 * below[..., 0].size and len(np.unique(grey)) > 20


def squeezed(panel):
    """The titles of a panel's groups that have less height than their controls need."""
    groups = [group for group in panel.widget.findChildren("QGroupBox") if group.visible]
    return [group.title for group in groups if group.height < group.heightForWidth(group.width)]


def pixels_of(picture, colour):
    return int((np.abs(picture - 255 * np.array(colour)).max(axis=-1) < 25).sum())


@contextmanager
def users_views(desktop):
    """A user has a volume in a maximised view. After the block, back in Data, the screen must show it as before."""
    volume = slicer.util.addVolumeFromArray(np.arange(8000, dtype=np.int16).reshape(20, 20, 20))
    slicer.util.setSliceViewerLayers(volume, fit=True)
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView)
    desktop.maximise("Yellow")
    probe = slicer.util.findChild(desktop.window, "DataProbeCollapsibleWidget")
    before = desktop.picture("Yellow")
    assert shows_an_image(before)
    yield
    desktop.select_module("Data")
    assert slicer.app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView
    assert not slicer.app.layoutManager().sliceWidget("Red").visible
    after = desktop.picture("Yellow")
    assert shows_an_image(after)
    assert after[len(after) // 2, after.shape[1] // 2] == pytest.approx(
        before[len(before) // 2, before.shape[1] // 2], abs=5
    )
    assert not probe.collapsed
