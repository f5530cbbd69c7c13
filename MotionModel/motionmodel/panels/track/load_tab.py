"""Choosing the cine and the 3D images."""

from typing import Any

import qt

from motionmodel.errors import InputError
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track.method_box import MethodBox
from motionmodel.panels.track.opening import open_paths
from motionmodel.panels.track.tab import Tab
from motionmodel.panels.track.wording import describe_node
from motionmodel.scene.inputs import add_slices_of, takes_second_volume
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.nodes.images import frame_count, read_series


class _Input:
    """One input: a selector for what is in the scene, buttons for what is on disk, and what was recognised."""

    def __init__(self, tab: "LoadTab", role: str, title: str, none: str, tip: str) -> None:
        kinds = ["ScalarVolume", "Transform"] if role == "setup" else ["ScalarVolume"]
        self.selector = controls.node_selector(kinds, none, tip, tab.guarded(tab.choose, role))
        self.file_button = controls.button("File…", "Open a file.", tab.guarded(tab.browse, role, title, False))
        self.folder_button = controls.button(
            "Folder…", "Open a folder of DICOM or other images.", tab.guarded(tab.browse, role, title, True)
        )
        self.description, self._tip = controls.label(), tip
        choosing = controls.row(self.selector, self.file_button, self.folder_button, stretch=0)
        self.widget = controls.group(title, choosing, self.description)

    def show(self, node: Any) -> None:
        self.selector.setCurrentNode(node)
        self.description.styleSheet = "font-style: italic" if node is None else ""
        if node is not None and node.IsA("vtkMRMLTransformNode"):
            self.description.text = "A transform that would move today's images onto the 3D image."
        else:
            self.description.text = describe_node(node) or self._tip


class LoadTab(Tab):
    title = "Load"

    def build(self) -> None:
        self.inputs = {
            role: _Input(self, role, *texts)
            for role, texts in {
                "cine": ("Cine", "None", "2D frames of the breathing patient: MRI or ultrasound."),
                "image": (
                    "3D image",
                    "None: in-plane motion only",
                    "A 4D image is best. One volume, a saved model or a result also works.",
                ),
                "second_image": ("Second volume", "None", "Optional: the inhale, if the 3D image is the exhale."),
                "setup": (
                    "Set-up",
                    "None: the same coordinates",
                    "If the cine is from another day: today's volume, or a transform.",
                ),
            }.items()
        }
        self.interval = controls.required_number("s", self.setter("interval_s"))
        self.interval_row = controls.row(qt.QLabel("Frame interval:"), self.interval)
        self.inputs["cine"].widget.layout().addWidget(self.interval_row)
        self.cut_button = controls.button(
            "Cut a cine from the 4D image",
            "No cine? Scroll the sagittal view to the tumour, and take that slice of each phase.",
            self.guarded(self._cut_cine),
        )
        self.inputs["cine"].widget.layout().addWidget(self.cut_button)
        self.sample_button = controls.button(
            "Try the phantom patient",
            "Make a simulated patient with a cine, a 4D MRI, landmarks and a tumour.",
            self.guarded(lambda: self.tasks.start(_load_sample())),
        )
        self.method_box = MethodBox(self)
        self.add(*(each.widget for each in self.inputs.values()), self.method_box.widget)
        self.layout.addStretch(1)
        self.layout.addWidget(self.sample_button)

    def choose(self, role: str, node: Any) -> None:
        self.session.choose(**{role: node})
        if node is not None and node.IsA("vtkMRMLVolumeNode"):
            self.session.show_image(node)

    def browse(self, role: str, title: str, folder: bool) -> None:
        ask = dialogs.ask_folder if folder else dialogs.ask_file
        if (path := ask(self.host.main_window(), f"Open: {title}")) is not None:
            self.start(open_paths(self.host, self.session, [path], role))

    def _cut_cine(self) -> None:
        self.choose("cine", add_slices_of(self.settings.image))

    def refresh(self) -> None:
        image = self.settings.image
        self.cut_button.setVisible(self.settings.cine is None and image is not None and frame_count(image) > 1)
        for role, each in self.inputs.items():
            each.show(getattr(self.settings, role))
        self.inputs["second_image"].widget.setVisible(takes_second_volume(self.settings.image))
        self.inputs["setup"].widget.setVisible(self.settings.image is not None)
        self.method_box.refresh()
        self.interval_row.setVisible(_lacks_timing(self.settings.cine))
        controls.show_value(self.interval, self.settings.interval_s)


def _lacks_timing(node: Any) -> bool:
    try:
        return node is not None and len(cine := read_series(node)) > 1 and cine.times_s is None
    except InputError:
        return False


def _load_sample() -> Task:
    from motionmodel.scene.sample import add_patient, sample_patient

    add_patient((yield InThread("Making the phantom", lambda progress: sample_patient(progress=progress))))
