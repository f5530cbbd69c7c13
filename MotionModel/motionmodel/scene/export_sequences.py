"""A scene of stock sequences, which plays in any Slicer without this extension."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.scene.display import layouts, maps, views
from motionmodel.scene.nodes.coordinates import array_of
from motionmodel.scene.nodes.images import browser_of, frame_of, go_to_frame, read_volume, set_grey_window, set_volume
from motionmodel.scene.nodes.storage import write_scene
from motionmodel.scene.playback import Playback
from motionmodel.scene.session import Session
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.study import Study
from motionmodel.translation import tr as _

MOST_FRAMES = 300

_MOST_MAP_VOXELS = 20_000_000


def exported_frames(study: Study) -> range:
    """Every step if they fit, or else ``MOST_FRAMES`` consecutive ones from the one that is shown."""
    count = len(study.paths.ok)
    first = max(0, min(frame_of(study.player), count - MOST_FRAMES))
    return range(first, min(first + MOST_FRAMES, count))


def check_undisturbed(session: Session, playback: Playback) -> None:
    """An export reads the views, which the user can change between two of its frames."""
    if session.playback is not playback or not playback.in_views:
        raise InputError(_("The export stopped, because the views no longer show the motion. Export again."))


def write_plain_scene(
    session: Session, path: Path, frames: range, alive: Callable[[], None] = lambda: None
) -> Iterator[float]:
    """Write ``frames``, with the layers that are shown, as an ``.mrb``. Yields the share done after each frame.

    Nothing else of the user's scene goes into the file, and neither do the names of their images. ``alive`` is
    that of ``write_scene``.
    """
    playback, settings = session.playback, session.settings
    if playback is None:
        raise InputError(_("There is no motion to export. Track a cine first."))
    layout, player, frame_before = settings.layout, playback.study.player, playback.frame
    try:
        session.choose(layout="planes")
        yield 0.0
        go_to_frame(player, frames[0])
        plain = _PlainScene(playback, settings, len(frames))
        for done, frame in enumerate(frames):
            check_undisturbed(session, playback)
            go_to_frame(player, frame)
            plain.record(frame)
            yield done / len(frames)
    finally:
        if session.playback is playback:
            go_to_frame(player, frame_before)
        session.choose(layout=layout)
    yield 0.0
    plain.write(path, alive)


class _PlainScene:
    """A second scene, with copies of the nodes that are shown and a sequence behind each that moves."""

    def __init__(self, playback: Playback, settings: TrackSettings, frames: int) -> None:
        self._study, self._display = study, display = playback.study, playback.display
        self._scene = slicer.vtkMRMLScene()
        slicer.mrmlScene.CopyRegisteredNodesToScene(self._scene)
        self._scene.SetCacheManager(slicer.mrmlScene.GetCacheManager())
        self._scene.SetDataIOManager(slicer.mrmlScene.GetDataIOManager())
        _add_units(self._scene)
        self._map_stride = 1 + (display.map.node.GetImageData().GetNumberOfPoints() * frames > _MOST_MAP_VOXELS)

        layers: list[Any] = [display.glyphs, *display.contours, display.trails, display.target_trail, display.lungs]
        moving = [layer.node for layer in layers if layer.display.GetVisibility()]
        moving = [node for node in moving if not node.IsA("vtkMRMLModelNode") or node.GetMesh()]
        moving += [node for node in (display.landmarks.node, display.landmarks.chosen) if _has_points(node)]
        moving += [display.motion.node, *[display.map.node] * bool(settings.overlay)]
        moving += [display.volume] * playback.in_plane  # The frame that is warped can change.
        still = [node for node in (display.skin.node, *(each.node for each in display.fixed)) if node.GetMesh()]
        drawn = list(dict.fromkeys([*moving, display.volume, *still]))
        displays = [node.GetNthDisplayNode(n) for node in drawn for n in range(node.GetNumberOfDisplayNodes())]
        colours = [display.map.colours, display.glyphs.display.GetColorNode()]
        self._copies = {node: self._copy(node) for node in (*colours, *displays, *drawn)}
        for node in displays:
            self._copies[node].RemoveAllViewNodeIDs()
        cine = study.cine and self._add_cine()
        self._add_views(cine, playback.in_plane, bool(settings.overlay))

        self._browser = self._scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", "Breathing")
        self._browser.SetPlaybackRateFps(browser_of(study.player).GetPlaybackRateFps())
        self._cine_frames = cine and self._sequence_for(cine)
        self._sequences = {node: self._sequence_for(self._copies[node]) for node in moving}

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

    def _frame(self, step: int) -> Volume:
        assert self._study.cine is not None
        return self._study.cine.images[self._study.frame_at(step) or 0]

    def _add_cine(self) -> Any:
        """A new node: the user's own can carry a patient's name and DICOM UIDs."""
        cine = self._scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Cine")
        set_volume(cine, first := self._frame(frame_of(self._study.player)))
        cine.CreateDefaultDisplayNodes()
        set_grey_window(cine.GetDisplayNode(), first.data)
        return cine

    def _add_views(self, cine: Any, in_plane: bool, mapped: bool) -> None:
        """Slicer's own views take the place of ours, since plain Slicer knows none of our layouts."""
        layout, display = self._copy(layouts.layout_node()), self._display
        layout.SetViewArrangement(layout.SlicerLayoutSideBySideView if in_plane else layout.SlicerLayoutFourUpView)
        own = (layouts.PREDICTED, None, layouts.ACQUIRED) if in_plane else layouts.PLANES
        for name, standard in zip(own, layouts.STANDARD, strict=True):
            view, composite = self._copy(views.slice_node(standard)), self._copy(views.composite_node(standard))
            composite.SetBackgroundVolumeID((cine if name == layouts.ACQUIRED else display.volume).GetID())
            composite.SetForegroundVolumeID(display.map.node.GetID() if mapped and name != layouts.ACQUIRED else None)
            composite.SetForegroundOpacity(maps.OPACITY)
            composite.SetLabelVolumeID(None)
            if name is not None:
                source = views.slice_node(name)
                view.GetSliceToRAS().DeepCopy(source.GetSliceToRAS())
                view.SetXYZOrigin(source.GetXYZOrigin())
                view.SetDimensions(*source.GetDimensions())
                view.SetFieldOfView(*source.GetFieldOfView())
                view.UpdateMatrices()
        if (ours := views.three_d_node()) is not None:
            standard_3d = slicer.mrmlScene.GetSingletonNode("1", "vtkMRMLViewNode")
            self._copy(standard_3d).CopyContent(ours)
            self._copy(views.camera_of(standard_3d)).CopyContent(views.camera_of(ours))

    def _sequence_for(self, proxy: Any) -> Any:
        sequence = self._scene.AddNewNodeByClass("vtkMRMLSequenceNode", f"{proxy.GetName()} frames")
        if proxy.IsA("vtkMRMLMarkupsNode"):
            proxy.SetFixedNumberOfControlPoints(False)
            _add_units(sequence.GetSequenceScene())
        sequence.SetNumericIndexValueTolerance(1e-7)
        if not self._study.is_timed:
            sequence.SetIndexName("phase")
            sequence.SetIndexUnit("")
        self._browser.AddSynchronizedSequenceNode(sequence)
        self._browser.AddProxyNode(proxy, sequence, False)
        return sequence

    def record(self, frame: int) -> None:
        """Add what the views show now, which is ``frame``."""
        display, index = self._display, f"{self._study.paths.times_s[frame]:.6f}"
        blank = slicer.vtkMRMLScalarVolumeNode()
        if self._cine_frames:
            set_volume(self._cine_frames.SetDataNodeAtValue(blank, index), self._frame(frame))
        for node, sequence in self._sequences.items():
            kept = sequence.SetDataNodeAtValue(blank if node is display.map.node else node, index)
            if node is display.map.node:
                set_volume(kept, _compact(read_volume(node), self._map_stride))
            elif node.IsA("vtkMRMLMarkupsNode"):
                kept.SetFixedNumberOfControlPoints(False)
            elif node.IsA("vtkMRMLTransformNode"):
                grid = kept.GetTransformFromParent() if node is display.motion.node else kept.GetTransformToParent()
                vectors = array_of(grid.GetDisplacementGrid())
                vectors[...] = _rounded(vectors)

    def write(self, path: Path, alive: Callable[[], None]) -> None:
        self._browser.SetSelectedItemNumber(0)
        for sequence in self._scene.GetNodesByClass("vtkMRMLSequenceNode"):
            sequence.AddDefaultStorageNode()
            # Slicer would stand still while it compressed each. The archive does that a piece at a time.
            sequence.GetStorageNode().SetUseCompression(False)
        write_scene(self._scene, path, alive)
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


def _has_points(markups: Any) -> bool:
    return bool(markups.GetDisplayVisibility() and markups.GetNumberOfControlPoints())


def _rounded(values: np.ndarray) -> np.ndarray:
    """To steps that nobody can see, and that compress several times better."""
    return np.round(values * 32) / 32


def _compact(volume: Volume, stride: int) -> Volume:
    data = _rounded(volume.data[::stride, ::stride, ::stride])
    return Volume(data, Grid(data.shape[::-1], volume.grid.affine * (stride, stride, stride, 1)))
