"""The offer to install what is missing, and the line that names the device once nothing is."""

import re
from concurrent.futures import Future
from typing import ClassVar

import qt

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.panels import controls, packages
from motionmodel.panels.host import Host
from motionmodel.panels.jobs import Worker
from motionmodel.panels.remedies import worded


def ensure_installed(host: Host) -> bool:
    """Whether every package is there, after one prompt to install those that are not. A failure is shown."""
    absent = packages.missing(host)
    if not absent:
        return True
    names = ", ".join(re.split("[<>=]", requirement)[0] for requirement in absent)
    size = " PyTorch is up to 3 GB, and takes some minutes." if packages.REQUIREMENTS["torch"] in absent else ""
    if not host.confirm(
        f"MotionModel needs to download these Python packages once: {names}.{size} "
        "Slicer's own packages stay as they are.\n\nInstall them now?"
    ):
        return False
    with host.showing_errors():
        _install_behind_dialog(host)
        for line in SetUpLine.shown:
            line.refresh()
        return True
    return False


def _install_behind_dialog(host: Host) -> None:
    # Slicer keeps handling events while pip runs, so the dialog also stops a second installation from starting.
    dialog = qt.QProgressDialog(host.main_window())
    dialog.windowTitle = "MotionModel"
    dialog.labelText = "Installing Python packages…"
    dialog.setCancelButton(None)
    dialog.setRange(0, 0)
    dialog.setModal(True)
    dialog.show()
    qt.QApplication.processEvents()
    try:
        packages.install(host)
    finally:
        dialog.close()
        dialog.deleteLater()


class SetUpLine:
    """The top line of a module that runs jobs: an Install button, or the device that the jobs will use.

    It asks the panel's own ``worker``, which so has torch loaded before the first job.
    """

    device: ClassVar[str | None] = None
    """What a worker reported. It is asked once, since that means importing torch."""
    shown: ClassVar[list["SetUpLine"]] = []

    def __init__(self, host: Host, worker: Worker) -> None:
        self._host, self._worker = host, worker
        self._job: Future | None = None
        self.label = controls.label()
        self.install_button = controls.button("Install…", "Download what jobs need.", self._install)
        self.widget = controls.row(self.label, self.install_button, stretch=0)
        self.shown.append(self)

    def refresh(self) -> None:
        ready = not packages.missing(self._host)
        self.install_button.visible = not ready
        if not ready:
            self.label.text = "Some Python packages must be installed before the first job."
        elif self.device is not None:
            self.label.text = f"Device: {self.device}"
        elif self._job is None:
            self.label.text = "Device: checking…"
            self._job = self._worker.submit(workflows.device, workflows.DeviceRequest())
            self._job.add_done_callback(self._answered)

    def cleanup(self) -> None:
        self.shown.remove(self)

    def _install(self) -> None:
        ensure_installed(self._host)

    def _answered(self, job: Future) -> None:
        self._job, error = None, job.exception()
        if error is None:
            SetUpLine.device = job.result().description
            self.refresh()
        else:
            self.label.text = f"Jobs cannot run. {worded(error)}" if isinstance(error, InputError) else ""
