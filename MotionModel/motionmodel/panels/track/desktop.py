"""What Motion Track takes from desktop Slicer alone: Segment Editor's effects, window presets and the toolbar."""

from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer
import slicer.util

from motionmodel.imaging import Roi
from motionmodel.panels import controls
from motionmodel.scene.annotations import marks
from motionmodel.scene.nodes.images import frame_of
from motionmodel.scene.nodes.lifetime import Transients
from motionmodel.translation import tr as _

IS_DESKTOP = hasattr(slicer.modules, "segmenteditor")

WINDOWS = {"": _("Window…"), "CT_LUNG": _("Lung"), "CT_ABDOMEN": _("Abdomen"), "CT_BONE": _("Bone")}
"""By the IDs of the Volumes module's presets."""

_EFFECTS = ("Paint", "Erase", "Draw", "Level tracing", "Threshold", "Scissors", "Smoothing")


def apply_window(volume: Any, preset: str) -> None:
    slicer.modules.volumes.logic().ApplyVolumeDisplayPreset(volume.GetDisplayNode(), preset)


def put_in_toolbar(browser: Any) -> None:
    """Make a sequence browser the one that Slicer's toolbar plays."""
    if IS_DESKTOP and browser is not None:
        slicer.modules.sequences.setToolBarActiveBrowserNode(browser)
        slicer.modules.sequences.showSequenceBrowser(browser)


class Brush:
    """Segment Editor's effects for one contour. ``widget`` shows from ``start`` until ``stop``.

    It paints a copy, since the editor would resample every other segment of a segmentation to the image's voxels.
    """

    def __init__(self, on_done: Callable[[], None]) -> None:
        self.widget, self._nodes = qt.QWidget(), Transients()
        self.done_button = controls.main_button(_("Done"), _("Keep the contour, and put the brush away."), on_done)
        self._layout = controls.column(self.widget, self.done_button)
        self.editor: Any = None
        self._keep: Callable[[Roi], object] | None = None
        self.widget.hide()

    @property
    def active(self) -> bool:
        return self._keep is not None

    @property
    def has_left_its_image(self) -> bool:
        return self.active and frame_of(self._volume) != self._frame

    def start(
        self, volume: Any, name: str, colour: Sequence[float], roi: Roi | None, keep: Callable[[Roi], object]
    ) -> None:
        """Paint on the frame that ``volume`` shows. ``stop`` gives ``keep`` the contour, if that has changed."""
        self.stop()
        self._volume, self._frame, self._keep = volume, frame_of(volume), keep
        self._copy = copy = self._nodes.adopt(marks.add_segmentation(name))
        self._nodes.adopt(copy.GetDisplayNode())
        own = (
            marks.add_segment(copy, roi, None, colour)
            if roi
            else copy.GetSegmentation().AddEmptySegment("", name, colour)
        )
        choices = self._nodes.add("SegmentEditor")
        editor = self.editor = self.editor or self._make_editor(choices)
        editor.setMRMLSegmentEditorNode(choices)
        editor.setMRMLScene(slicer.mrmlScene)
        editor.setSegmentationNode(copy)
        editor.setSourceVolumeNode(volume)
        # Slicer would keep the brush within the box of the present contour.
        copy.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        editor.setCurrentSegmentID(own)
        self.widget.show()
        editor.setActiveEffectByName("Paint")
        self._untouched = marks.edit_count(copy, marks.read_segments(copy)[0])

    def stop(self) -> None:
        keep, self._keep = self._keep, None
        if keep is None:
            return
        changed = [s for s in marks.read_segments(self._copy) if marks.edit_count(self._copy, s) != self._untouched]
        roi = marks.read_roi(self._copy, changed[0]) if changed else None
        self.editor.setActiveEffect(None)
        self.editor.removeViewObservations()
        self.editor.setSegmentationNode(None)
        self.editor.setMRMLSegmentEditorNode(None)
        self._nodes.remove()
        self.widget.hide()
        if roi is not None:
            keep(roi)

    def _make_editor(self, choices: Any) -> Any:
        # Modules/Scripted/SegmentEditor/SegmentEditor.py, and qMRMLSegmentEditorWidget.ui for the table's frame.
        editor = slicer.qMRMLSegmentEditorWidget()
        editor.setMRMLSegmentEditorNode(choices)
        editor.segmentationNodeSelectorVisible = editor.sourceVolumeNodeSelectorVisible = False
        editor.maskingSectionVisible = editor.specifyGeometryButtonVisible = editor.show3DButtonVisible = False
        editor.addRemoveSegmentButtonsVisible = editor.switchToSegmentationsButtonVisible = False
        editor.autoShowSourceVolumeNode = editor.unorderedEffectsVisible = False
        editor.setEffectNameOrder(list(_EFFECTS))
        editor.effectColumnCount = 1
        editor.setMaximumNumberOfUndoStates(10)
        slicer.util.findChild(editor, "SegmentsTableResizableFrame").hide()
        self._layout.addWidget(editor)
        return editor
