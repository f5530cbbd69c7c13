"""Choosing each input by itself, from the scene or from a file."""

from typing import Any

import qt

from motionmodel.panels import controls, dialogs
from motionmodel.panels.track.opening import open_paths
from motionmodel.panels.track.sections import Section
from motionmodel.scene.inputs import add_slices_of, lacks_timing, takes_second_volume
from motionmodel.scene.nodes.images import frame_count
from motionmodel.translation import tr as _

_INPUTS = {
    "cine": (_("Cine"), ["ScalarVolume"], _("2D frames of the breathing patient: MRI or ultrasound.")),
    "image": (_("3D image"), ["ScalarVolume"], _("A 4D image is best. One volume or a saved model also works.")),
    "second_image": (_("Second volume"), ["ScalarVolume"], _("The inhale, if the 3D image is the exhale.")),
    "setup": (
        _("Set-up"),
        ["ScalarVolume", "Transform"],
        _("If the cine is from another day: today's volume, or the transform that moves it onto the 3D image."),
    ),
    "trace": (_("Trace"), ["Table"], _("An external breathing signal, in place of the cine or recorded with it.")),
    "scan_trace": (_("4D scan's trace"), ["Table"], _("The same signal during the 4D scan, which gives it its scale.")),
    "segmentation": (_("Contours"), ["Segmentation"], _("A segmentation, an RTSTRUCT, a SEG or a label map.")),
    "landmarks": (_("Landmarks"), ["MarkupsFiducial"], _("Vessels or other clear features.")),
}
_IMAGES = ("cine", "image", "second_image", "setup")


class _Input:
    """A selector for what is in the scene, and buttons for what is on disk."""

    def __init__(self, section: "InputsSection", role: str) -> None:
        title, kinds, tip = _INPUTS[role]
        self.selector = controls.node_selector(kinds, _("None"), tip, section.guarded(section.choose, role))
        self.selector.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.file_button = controls.tool_button(_("File…"), tip, section.guarded(section.browse, role, False))
        self.folder_button = controls.tool_button(_("Folder…"), tip, section.guarded(section.browse, role, True))
        self.caption = qt.QLabel(f"{title}:")
        buttons = (self.file_button, self.folder_button)[: 1 + (role in _IMAGES)]
        self.widget = controls.row(self.selector, *buttons, stretch=0)

    def set_visible(self, visible: bool) -> None:
        self.caption.setVisible(visible)
        self.widget.setVisible(visible)


class InputsSection(Section):
    key, title = "Inputs", _("Choose the inputs one by one")

    def build(self) -> None:
        self.inputs = {role: _Input(self, role) for role in _INPUTS}
        self.interval = controls.required_number("s", self.setter("interval_s"))
        self.offset = controls.number(
            -9999, 9999, 2, "s", _("The trace's time at the cine's first frame."), self.setter("trace_offset_s")
        )
        self._interval_row = controls.row(qt.QLabel(_("Frame interval:")), self.interval)
        self._offset_row = controls.row(qt.QLabel(_("Trace's offset:")), self.offset)
        self.cut_button = controls.button(
            _("Cut a cine from the 4D image"),
            _("To try the tracker without a cine: scroll the sagittal view, and take that slice of each phase."),
            self.guarded(lambda: self.choose("cine", add_slices_of(self.settings.image))),
        )
        grid = qt.QGridLayout()
        grid.setColumnStretch(1, 1)
        for row, each in enumerate(self.inputs.values()):
            grid.addWidget(each.caption, row, 0)
            grid.addWidget(each.widget, row, 1)
        self.layout.addLayout(grid)
        self.add(self._interval_row, self._offset_row, self.cut_button)

    def choose(self, role: str, node: Any) -> None:
        self.session.choose(**{role: node})
        if node is not None and node.IsA("vtkMRMLVolumeNode"):
            self.session.show_image(node)

    def browse(self, role: str, folder: bool) -> None:
        ask = dialogs.ask_folder if folder else dialogs.ask_file
        if (path := ask(self.host.main_window(), _INPUTS[role][0])) is not None:
            self.start(open_paths(self.host, self.session, [path], role))

    def refresh(self) -> None:
        settings, image = self.settings, self.settings.image
        for role, each in self.inputs.items():
            controls.show_node(each.selector, getattr(settings, role))
        self.inputs["second_image"].set_visible(takes_second_volume(image))
        self.inputs["setup"].set_visible(None not in (image, settings.cine))
        self.inputs["scan_trace"].set_visible(settings.trace is not None and settings.cine is None)
        self._interval_row.setVisible(lacks_timing(settings.cine))
        self._offset_row.setVisible(None not in (settings.trace, settings.cine))
        controls.show_value(self.interval, settings.interval_s)
        controls.show_value(self.offset, settings.trace_offset_s)
        is_4d = image is not None and frame_count(image) > 1
        self.cut_button.setVisible(is_4d and settings.cine is None and self.session.shown is image)
