"""The accumulated dose, and the report."""

from __future__ import annotations

from pathlib import Path

import qt

from motionmodel.clinical import tables, wording
from motionmodel.clinical.assessment import Assessment, Doses
from motionmodel.clinical.colours import colours
from motionmodel.clinical.gating import Gate
from motionmodel.io.atomic import atomic_file, atomic_folder
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track.decision_section import DecisionSection, Figures
from motionmodel.panels.track.opening import open_paths
from motionmodel.panels.track.wording import tidied
from motionmodel.progress import Progress
from motionmodel.scene.display.treatment import DvhChart
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.nodes.lifetime import remove_node
from motionmodel.translation import tr as _


class DoseSection(DecisionSection):
    key, title = "Dose", _("Dose")

    def build(self) -> None:
        DecisionSection.build(self)
        self.chart: DvhChart | None = None
        self._accumulated: dict[tuple[Assessment, Gate], Doses | None] = {}
        self.open_button = controls.button(
            _("Open an RTDOSE…"), _("The total dose of a photon plan on the 3D image."), self.guarded(self._browse)
        )
        self.remove_button = controls.button(
            _("Remove"), _("Take the dose out of the scene."), self.guarded(lambda: remove_node(self.chosen.dose))
        )
        self.prescription = controls.number(
            0, 200, 1, "Gy", _("The isodose that should hold the target."), self.setter("prescription_gy")
        )
        self.prescription.specialValueText = _("your PTV's D95")
        self.figures, self.warning = Figures(), controls.notice()
        self._prescribing = controls.row(qt.QLabel(_("Prescription:")), self.prescription)
        self.add(controls.row(self.open_button, self.remove_button), self._prescribing, self.warning)
        self.add(self.figures.widget)

    def suits(self, found: Assessment) -> bool:
        return bool(found.motion and found.motion.shape and not found.motion.shape.is_flat and not found.scale_assumed)

    def leave(self) -> None:
        chart, self.chart = self.chart, None
        if chart is not None:
            if self.session.playback is not None and self.session.playback.in_views:
                self.session.playback.plot.put_in_view()
            chart.remove()

    def refresh(self) -> None:
        found, key = self.found, (self.found, self.chosen.choices.gate)
        dose, doses = found.case.dose, self._accumulated.get(key)
        if dose is not None and key not in self._accumulated and not self.tasks.running:
            self._accumulated = {key: None}
            self.tasks.start(self._accumulating(*key))
        self.remove_button.enabled = dose is not None
        self._prescribing.setVisible(dose is not None)
        controls.show_value(self.prescription, self.chosen.prescription_gy)
        controls.show_text(self.warning, wording.PLAN_UNSEEN if dose and not dose.plan_seen else "")
        self.figures.show(tables.doses(found, doses) if doses else None, found)
        if doses and self.chart is None:
            self.chart = DvhChart(doses, colours(found))
        if self.chart is not None:
            self.chart.put_in_view()

    def open(self, path: Path) -> None:
        self.start(open_paths(self.host, self.session, [path], "dose"))

    def _browse(self) -> None:
        if (path := dialogs.ask_file(self.host.main_window(), _("Open an RTDOSE"))) is not None:
            self.open(path)

    def _accumulating(self, found: Assessment, gate: Gate) -> Task:
        doses = yield InThread(_("Accumulating the dose"), lambda progress: found.doses(gate, progress))
        self._accumulated = {(found, gate): doses}


class ReportSection(DecisionSection):
    key, title = "Report", _("Report")

    def build(self) -> None:
        DecisionSection.build(self)
        self.flags, self.saved = controls.notice(), controls.emphasised(controls.label())
        self.patient = qt.QLineEdit()
        self.patient.placeholderText = _("None")
        self.patient.toolTip = _("Printed at the head of the report. It is kept nowhere else.")
        self.report_button = controls.button(
            _("Save the report…"), _("One HTML page, which prints well."), self.guarded(self._ask_page)
        )
        self.files_button = controls.button(
            _("Export the files…"),
            _("Tables, ITVs, PTVs, derived images and the dose estimate."),
            self.guarded(self._ask_files, False),
        )
        self.dicom_button = controls.button(
            _("With DICOM…"),
            _("Also an RTSTRUCT, image series and registrations, in the study of a series that you choose."),
            self.guarded(self._ask_files, True),
        )
        self.layout.addLayout(controls.form({_("Patient's name or ID"): self.patient}))
        self.add(self.report_button, controls.row(self.files_button, self.dicom_button), self.saved, self.flags)

    def suits(self, found: Assessment) -> bool:
        return True

    def leave(self) -> None:
        self.saved.text = self.patient.text = ""

    def refresh(self) -> None:
        flags = wording.flags(self.found, self.chosen.choices)
        controls.show_text(self.flags, "\n".join(f"• {tidied(flag)}" for flag in flags))

    def _ask_page(self) -> None:
        if path := dialogs.ask_new_file(self.host.main_window(), _("Save the report"), _("Web page"), "html"):
            self.start(self.write(page=path))

    def _ask_files(self, with_dicom: bool) -> None:
        window = self.host.main_window()
        source = dialogs.ask_folder(window, _("The DICOM series that the 3D image came from")) if with_dicom else None
        if (source or not with_dicom) and (folder := dialogs.ask_folder(window, _("Export the files to"))):
            self.start(self.write(folder=folder, dicom=source))

    def write(self, page: Path | None = None, folder: Path | None = None, dicom: Path | None = None) -> Task:
        found, choices, patient = self.found, self.chosen.choices, self.patient.text.strip()

        def work(progress: Progress) -> None:
            from motionmodel.clinical.outputs import write_files
            from motionmodel.clinical.report import Report

            report = Report.of(found, choices, progress)
            if page is not None:
                with atomic_file(page) as file:
                    file.write_text(report.html(patient), encoding="utf-8")
            if folder is not None:
                with atomic_folder(folder, [dicom]) as staging:
                    write_files(staging, report, dicom, progress)

        self.saved.text = ""
        yield InThread(_("Writing the report"), work)
        self.saved.text = _("Saved {path}.").format(path=(page or folder or Path()).name)
