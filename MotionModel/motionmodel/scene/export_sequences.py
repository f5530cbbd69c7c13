"""A scene of stock sequences, which plays in any Slicer without this extension."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.scene.display import maps, views
from motionmodel.scene.nodes.coordinates import array_of
from motionmodel.scene.nodes.images import frame_of, go_to_frame, read_volume, set_grey_window, set_volume
from motionmodel.scene.nodes.storage import write_scene
from motionmodel.scene.playback import Playback
from motionmodel.scene.session import Session
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.tracked_cine import TrackedCine

MOST_FRAMES = 300

_MOST_MAP_VOXELS = 20_000_000


def exported_frames(study: TrackedCine) -> range:
    """The whole cine if it fits, or else ``MOST_FRAMES`` consecutive frames from the one that is shown."""
    first = max(0, min(frame_of(study.cine_node), len(study.result) - MOST_FRAMES))
    return range(first, min(first + MOST_FRAMES, len(study.result)))


def check_undisturbed(session: Session, study: TrackedCine) -> None:
    """An export reads the views, which the user can change between two of its frames."""
    if session.study is not study or not session.showing_motion:
        raise InputError("The export stopped, because the views no longer show the result. Export again.")


def write_plain_scene(session: Session, path: Path, frames: range) -> Iterator[float]:
    """Write ``frames``, with the layers that are shown, as an ``.mrb``. Yields the share done after each frame.

    Nothing else of the user's scene goes into the file, and neither do the names of their images.
    """
    study, playback, settings = session.study, session.playback, session.settings
    if study is None or playback is None:
        raise InputError("There is no result to export. Track a cine first.")
    layout, frame_before = settings.layout, playback.frame
    settings.layout = "planes"
    try:
        session.show_motion()
        go_to_frame(study.cine_node, frames[0])
        plain = _PlainScene(study, playback, settings, len(frames))
        for done, frame in enumerate(frames):
            check_undisturbed(session, study)
            go_to_frame(study.cine_node, frame)
            plain.record(frame)
            yield done / len(frames)
    finally:
        settings.layout = layout
        if session.playback is playback:
            go_to_frame(study.cine_node, frame_before)
            session.show_motion()
    plain.write(path)


class _PlainScene:
    """A second scene, with copies of the nodes that are shown and a sequence behind each that moves."""

    def __init__(self, study: TrackedCine, playback: Playback, settings: TrackSettings, frames: int) -> None:
        self._study, self._display = study, playback.display
        self._scene = slicer.vtkMRMLScene()
        slicer.mrmlScene.CopyRegisteredNodesToScene(self._scene)
        self._scene.SetCacheManager(slicer.mrmlScene.GetCacheManager())
        self._scene.SetDataIOManager(slicer.mrmlScene.GetDataIOManager())
        _add_units(self._scene)
        self._map_stride = 1 + (self._display.map.node.GetImageData().GetNumberOfPoints() * frames > _MOST_MAP_VOXELS)

        moving = self._moving_nodes(settings)
        moving += [self._display.volume] * playback.in_plane  # The frame that is warped can change.
        drawn = list(dict.fromkeys([*moving, self._display.volume, self._display.skin.node]))
        displays = [node.GetNthDisplayNode(n) for node in drawn for n in range(node.GetNumberOfDisplayNodes())]
        colours = [self._display.map.colours, self._display.glyphs.display.GetColorNode()]
        self._copies = {node: self._copy(node) for node in (*colours, *displays, *drawn, *_view_nodes())}
        cine = self._add_cine()
        if playback.in_plane:
            self._set_side_by_side(cine)

        self._browser = self._scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", "Breathing")
        self._browser.SetPlaybackRateFps(1 / (study.cine.interval_s or 1.0))
        self._cine_frames = self._sequence_for(cine)
        self._sequences = {node: self._sequence_for(self._copies[node]) for node in moving}

    def _moving_nodes(self, settings: TrackSettings) -> list[Any]:
        display, study = self._display, self._study
        layers = {
            "glyphs": [display.glyphs.node],
            "contours": [contour.node for contour in display.contours],
            "landmarks": [display.landmarks.node] if study.marks else [],
            "trails": [display.trails.node, display.target_trail.node] if study.paths.labels else [],
        }
        shown = [node for name in settings.layers for node in layers.get(name, [])]
        return [display.motion.node, *shown, *([display.map.node] if settings.overlay else [])]

    def _copy(self, node: Any) -> Any:
        """A copy under the same ID, so that references between copies hold."""
        copy = node.NewInstance()
        hidden = copy.GetHideFromEditors()
        copy.CopyWithScene(node)
        copy.RemoveNodeReferenceIDs("storage")
        copy.SetScene(None)
        copy.SetSaveWithScene(True)
        copy.SetHideFromEditors(hidden)
        return self._scene.AddNode(copy)

    def _add_cine(self) -> Any:
        """A new node: the user's own can carry a patient's name and DICOM UIDs."""
        cine = self._scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Cine")
        set_volume(cine, self._study.cine.images[frame_of(self._study.cine_node)])
        cine.CreateDefaultDisplayNodes()
        set_grey_window(cine.GetDisplayNode(), self._study.cine.images[0].data)
        return cine

    def _set_side_by_side(self, cine: Any) -> None:
        """Our own two views become Red and Yellow, since plain Slicer knows none of our layouts."""
        layout = self._copies[views.layout_node()]
        layout.SetViewArrangement(layout.SlicerLayoutSideBySideView)
        for own, standard in ((views.ACQUIRED, "Red"), (views.PREDICTED, "Yellow")):
            source, view = views.slice_node(own), self._copies[views.slice_node(standard)]
            view.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
            view.SetDimensions(*source.GetDimensions())
            view.SetFieldOfView(*source.GetFieldOfView())
            view.UpdateMatrices()
        acquired, predicted = (self._copies[views.composite_node(name)] for name in ("Red", "Yellow"))
        acquired.SetBackgroundVolumeID(cine.GetID())
        acquired.SetForegroundVolumeID(None)
        predicted.SetBackgroundVolumeID(self._display.volume.GetID())
        predicted.SetForegroundVolumeID(self._display.map.node.GetID() if self._display.map.kind else None)
        predicted.SetForegroundOpacity(maps.OPACITY)

    def _sequence_for(self, proxy: Any) -> Any:
        sequence = self._scene.AddNewNodeByClass("vtkMRMLSequenceNode", f"{proxy.GetName()} frames")
        if proxy.IsA("vtkMRMLMarkupsNode"):
            proxy.SetFixedNumberOfControlPoints(False)
            _add_units(sequence.GetSequenceScene())
        sequence.SetNumericIndexValueTolerance(1e-7)
        self._browser.AddSynchronizedSequenceNode(sequence)
        self._browser.AddProxyNode(proxy, sequence, False)
        return sequence

    def record(self, frame: int) -> None:
        """Add what the views show now, which is ``frame``."""
        display, index = self._display, f"{self._study.paths.times_s[frame]:.6f}"
        blank = slicer.vtkMRMLScalarVolumeNode()
        set_volume(self._cine_frames.SetDataNodeAtValue(blank, index), self._study.cine.images[frame])
        for node, sequence in self._sequences.items():
            kept = sequence.SetDataNodeAtValue(blank if node is display.map.node else node, index)
            if node is display.map.node:
                set_volume(kept, _compact(read_volume(node), self._map_stride))
            elif node is display.landmarks.node:
                kept.SetFixedNumberOfControlPoints(False)
            elif node.IsA("vtkMRMLTransformNode"):
                grid = kept.GetTransformFromParent() if node is display.motion.node else kept.GetTransformToParent()
                vectors = array_of(grid.GetDisplacementGrid())
                vectors[...] = _rounded(vectors)

    def write(self, path: Path) -> None:
        self._browser.SetSelectedItemNumber(0)
        write_scene(self._scene, path)
        self._scene.Clear(True)


def _add_units(scene: Any) -> None:
    """Markups are saved with their unit of length, which they look up in their own scene."""
    selection, unit = slicer.vtkMRMLSelectionNode(), slicer.vtkMRMLUnitNode()
    unit.SetQuantity("length")
    unit.SetSuffix("mm")
    for node in (selection, unit):
        node.SetSaveWithScene(False)
        scene.AddNode(node)
    selection.SetUnitNodeID("length", unit.GetID())


def _view_nodes() -> list[Any]:
    camera = views.camera_of(views.three_d_node())
    slices = [find(name) for name in views.STANDARD for find in (views.slice_node, views.composite_node)]
    return [views.layout_node(), views.three_d_node(), camera, *slices]


def _rounded(values: np.ndarray) -> np.ndarray:
    """To steps that nobody can see, and that compress several times better."""
    return np.round(values * 32) / 32


def _compact(volume: Volume, stride: int) -> Volume:
    data = _rounded(volume.data[::stride, ::stride, ::stride])
    return Volume(data, Grid(data.shape[::-1], volume.grid.affine * (stride, stride, stride, 1)))
