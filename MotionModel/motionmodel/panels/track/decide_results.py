"""The accumulated dose, and the report."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import qt

from motionmodel.clinical import tables, wording
from motionmodel.clinical.assessment import Assessment, Doses
from motionmodel.clinical.gating import Gate
from motionmodel.io.atomic import atomic_file, atomic_folder
from motionmodel.panels import controls, dialogs
from motionmodel.panels.track.decide_page import DecidePage, Figures
from motionmodel.progress import Progress
from motionmodel.scene.display.treatment import DvhChart, has_plot_view
from motionmodel.scene.logic.tasks import InThread, Task
from motionmodel.scene.nodes.lifetime import remove_node

_FIND_PLAN, _PHOTONS = "Choose its RTPLAN…", "This is a photon dose"


class DosePage(DecidePage):
    title = "Dose"

    def build(self) -> None:
        self.chart: DvhChart | None = None
        self._accumulated: dict[tuple[Assessment, Gate], Doses] = {}
        self.open_button = controls.button(
            "Open an RTDOSE…", "The total dose of a photon plan on the 3D image.", self.guarded(self._browse)
        )
        self.run_button = controls.button(
            "Accumulate",
            "Over the measured motion, freely and with the gate.",
            self.guarded(lambda: self.start(self._run())),
        )
        self.remove_button = controls.button("Remove", "Take the dose out of the scene.", self.guarded(self._remove))
        self.figures, self.warning = Figures(4), controls.notice()
        self.add(controls.row(self.open_button, self.run_button, self.remove_button), self.warning)
        self.layout.addWidget(self.figures.widget, 100)
        self.layout.addStretch(1)

    def suits(self, found: Assessment) -> bool:
        return bool(found.motion and found.motion.shape and not found.motion.shape.is_flat)

    def leave(self) -> None:
        chart, self.chart = self.chart, None
        if chart is not None:
            chart.remove()
            if self.session.showing_motion:
                self.session.show_motion()

    @property
    def doses(self) -> Doses | None:
        """Those accumulated for the present assessment and gate."""
        return self._accumulated.get((self.found, self.chosen.choices.gate))

    def refresh(self) -> None:
        dose, doses = self.found.case.dose, self.doses
        self.remove_button.enabled = dose is not None
        self.run_button.enabled = dose is not None and doses is None
        controls.show_text(self.warning, wording.PLAN_UNSEEN if dose and not dose.plan_seen else "")
        self.figures.show(tables.doses(self.found, doses) if doses else None)
        self.outline([])
        if doses and self.chart is None:
            self.chart = DvhChart(doses)
            if not has_plot_view():
                self.host.show_chart(self.chart.node)
        if self.chart is not None:
            self.chart.put_in_view()

    def _browse(self) -> None:
        if (path := dialogs.ask_file(self.host.main_window(), "Open an RTDOSE")) is not None:
            self.open(path)

    def _remove(self) -> None:
        remove_node(self.chosen.dose)
        self.tab.reassess()

    def open(self, path: Path) -> None:
        self.start(self._open(path, self.found))

    def _open(self, path: Path, found: Assessment) -> Task:
        from motionmodel.io.dicom.rt_series import check_same_space

        if (planned := (yield from self._read(path))) is None:
            return
        check_same_space(planned.dose.source, found.case.model.reference.source)
        self.chosen.keep_dose(planned, self.settings.image)
        yield from self.tab.assessing()
        if self.tab.found is not None:
            yield from self._run()

    def _read(self, path: Path) -> Task:
        """The dose, once its plan or the user has said that it is of photons. None if neither does."""
        from motionmodel.io.dicom.rt_dose import UnconfirmedPhotonsError, read_dose

        with suppress(UnconfirmedPhotonsError):
            return (yield InThread("Reading the dose", lambda _: read_dose(path)))
        window = self.host.main_window()
        question = (
            f"The RTPLAN of {path.name} was not found. It may be a dose of protons or ions, for which this estimate "
            "would be wrong."
        )
        answers = dialogs.ask_values(window, question, {"Go on": [_FIND_PLAN, _PHOTONS]})
        if answers is None:
            return None
        if answers["Go on"] == _PHOTONS:
            return (yield InThread("Reading the dose", lambda _: read_dose(path, photons=True)))
        if (plan := dialogs.ask_file(window, "Open its RTPLAN")) is None:
            return None
        return (yield InThread("Reading the dose", lambda _: read_dose(path, plan)))

    def _run(self) -> Task:
        found, gate = self.found, self.chosen.choices.gate
        doses = yield InThread("Accumulating", lambda progress: found.doses(gate, progress))
        self._accumulated = {(found, gate): doses}


class ReportPage(DecidePage):
    title = "Report"

    def build(self) -> None:
        self.flags, self.saved = controls.notice(), controls.label(style="font-weight: bold")
        self.patient = qt.QLineEdit()
        self.patient.placeholderText = "None"
        self.patient.toolTip = "Printed at the head of the report. It is kept nowhere else."
        self.report_button = controls.button(
            "Save the report…", "One HTML page, which prints well.", self.guarded(self._ask_page)
        )
        self.files_button = controls.button(
            "Export the files…",
            "Tables, ITVs, PTVs, derived images and the dose estimate.",
            self.guarded(self._ask_files, False),
        )
        self.dicom_button = controls.button(
            "Export with DICOM…",
            "Also an RTSTRUCT, image series and registrations, in the study of a series that you choose.",
            self.guarded(self._ask_files, True),
        )
        self.add(self.flags)
        self.layout.addLayout(controls.form({"Patient's name or ID": self.patient}))
        self.add(self.report_button, controls.row(self.files_button, self.dicom_button), self.saved)
        self.layout.addStretch(1)

    def suits(self, found: Assessment) -> bool:
        return True

    def leave(self) -> None:
        self.saved.text = self.patient.text = ""

    def refresh(self) -> None:
        flags = wording.flags(self.found, self.chosen.choices)
        controls.show_text(self.flags, "\n".join(f"• {flag}" for flag in flags))
        self.outline([])

    def _ask_page(self) -> None:
        if path := dialogs.ask_new_file(self.host.main_window(), "Save the report", "Web page", "html"):
            self.start(self.write(page=path))

    def _ask_files(self, with_dicom: bool) -> None:
        window = self.host.main_window()
        source = dialogs.ask_folder(window, "The DICOM series that the 3D image came from") if with_dicom else None
        if (source or not with_dicom) and (folder := dialogs.ask_folder(window, "Export the files to")):
            self.start(self.write(folder=folder, dicom=source))

    def write(self, page: Path | None = None, folder: Path | None = None, dicom: Path | None = None) -> Task:
        from motionmodel.clinical.outputs import write_files
        from motionmodel.clinical.report import Report

        found, choices, patient = self.found, self.chosen.choices, self.patient.text.strip()

        def work(progress: Progress) -> None:
            report = Report.of(found, choices, progress)
            if page is not None:
                with atomic_file(page) as file:
                    file.write_text(report.html(patient), encoding="utf-8")
            if folder is not None:
                with atomic_folder(folder, [dicom]) as staging:
                    write_files(staging, report, dicom, progress)

        self.saved.text = ""
        yield InThread("Writing the report", work)
        self.saved.text = f"Saved {page or folder}."
