"""The nodes that show a result, played by Slicer's own sequences from recorded frames, with none of our code."""

import contextlib

import slicer
import slicer.util

from motionmodel.scene.nodes.images import go_to_frame


def _is_drawn(layer, session):
    display = session.playback.display
    if layer in (display.motion, display.map):
        return layer is display.motion or bool(session.settings.overlay)
    return layer.display.GetVisibility()


@contextlib.contextmanager
def bare_player(session, frames):
    """A stock browser whose items are ``frames``, with the very nodes that the views show as its proxies."""
    scene, cine, display = slicer.mrmlScene, session.settings.cine, session.playback.display
    layers = (display.motion, display.glyphs, display.map, display.landmarks, display.trails, display.target_trail)
    layers = [layer for layer in (*layers, display.lungs, *display.contours) if _is_drawn(layer, session)]
    moving = [cine, *(layer.node for layer in layers), session.playback.plot.cursor]
    display.landmarks.node.SetFixedNumberOfControlPoints(False)
    sequences = [scene.AddNewNodeByClass("vtkMRMLSequenceNode") for _ in moving]
    for frame in frames:
        go_to_frame(cine, frame)
        for node, sequence in zip(moving, sequences, strict=True):
            sequence.SetDataNodeAtValue(node, str(frame))
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    with slicer.util.NodeModify(browser):
        for node, sequence in zip(moving, sequences, strict=True):
            browser.AddProxyNode(node, sequence, False)
    yield browser
    for node in (browser, *sequences):
        scene.RemoveNode(node)
