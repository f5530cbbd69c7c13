"""The first step: opening a patient, and marking the structures."""

from motionmodel.panels import controls, dialogs
from motionmodel.panels.track import wording
from motionmodel.panels.track.inputs_section import InputsSection
from motionmodel.panels.track.method_section import MethodSection
from motionmodel.panels.track.sections import Step
from motionmodel.panels.track.structure_list import StructureList
from motionmodel.translation import tr as _


class PatientStep(Step):
    key, title = "Patient", _("Patient")
    kinds = (InputsSection, MethodSection)

    def build(self) -> None:
        self.open_button = controls.button(
            _("Open a patient's folder…"),
            _("Cine, 4D or 3D images, contours, dose and breathing trace are sorted out."),
            self.guarded(self._open_folder),
        )
        self.files_button = controls.tool_button(
            _("Files…"), _("Open single files, a zip, a saved model or landmarks."), self.guarded(self._open_files)
        )
        self.sample_button = controls.button(
            _("Try the phantom patient"),
            _("Make a simulated patient with a cine, a 4D MRI, landmarks and a tumour."),
            self.guarded(self.panel.open_sample),
        )
        self.summary, self.structures = controls.label(), StructureList(self.panel)
        self._opening = controls.row(self.open_button, self.files_button, stretch=0)
        self.add(self._opening, self.summary, self.sample_button, self.structures.widget)

    def enter(self) -> None:
        self.structures.enter()

    def leave(self) -> None:
        Step.leave(self)
        self.structures.leave()

    def frame_changed(self) -> None:
        self.structures.frame_changed()

    def refresh(self) -> None:
        opened = wording.describe_inputs(self.settings, self.assessor.chosen)
        self.summary.text = opened or _(
            "Start with a 2D cine of the breathing patient, a 4D-CT or 4D-MRI, or both. Motion Track shows how far the "
            "tumour moves, how sure that is, and what that means for an ITV, a gate or tracking."
        )
        for widget in (self._opening, self.summary):
            widget.setVisible(not self.structures.brush.active)
        self.sample_button.setVisible(not opened)
        self.structures.widget.setVisible(self.structures.available)
        self.structures.refresh()
        Step.refresh(self)

    def _open_folder(self) -> None:
        if folder := dialogs.ask_folder(self.host.main_window(), _("Open a patient's folder")):
            self.panel.open_files([folder])

    def _open_files(self) -> None:
        if files := dialogs.ask_files(self.host.main_window(), _("Open a patient's files")):
            self.panel.open_files(files)
