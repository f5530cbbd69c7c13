"""The offer to install what is missing, and the line that names the device once nothing is."""

import re
from concurrent.futures import Future
from typing import ClassVar

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.panels import controls, packages
from motionmodel.panels.host import Host
from motionmodel.panels.jobs import Worker
from motionmodel.panels.remedies import worded
from motionmodel.translation import tr as _


def ensure_installed(host: Host) -> bool:
    """Whether every package is there, after one prompt to install those that are not. A failure is shown."""
    absent = packages.missing(host)
    if not absent:
        return True
    names = ", ".join(re.split("[<>=]", requirement)[0] for requirement in absent)
    question = [_("MotionModel needs to download these Python packages once: {names}.").format(names=names)]
    if packages.REQUIREMENTS["torch"] in absent:
        question.append(_("PyTorch is up to 3 GB, and takes some minutes."))
    question.append(_("Slicer's own packages stay as they are."))
    paragraphs = [" ".join(question), _("Install them now?")]
    if packages.REQUIREMENTS["torch"] in absent and not packages.has_torch_extension():
        advice = _(
            "This installs pip's usual PyTorch, which on Windows uses no graphics card. For the build that suits "
            "yours, cancel, and first install the PyTorch extension in the Extensions Manager."
        )
        paragraphs.insert(1, advice)
    if not host.confirm("\n\n".join(paragraphs)):
        return False
    with host.showing_errors():
        packages.install(host)
        for line in SetUpLine.shown:
            line.refresh()
        return True
    return False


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
        self.install_button = controls.button(_("Install…"), _("Download what jobs need."), self._install)
        self.install_button.hide()
        self.widget = controls.row(self.label, self.install_button, stretch=0)
        self.shown.append(self)

    def refresh(self) -> None:
        ready = not packages.missing(self._host)
        self.install_button.visible = not ready
        if not ready:
            self.label.text = _("Some Python packages must be installed before the first job.")
        elif self.device is not None:
            self.label.text = _("Device: {name}").format(name=self.device)
        elif self._job is None:
            self.label.text = _("Device: checking…")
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
        elif isinstance(error, InputError):
            self.label.text = _("Jobs cannot run. {cause}").format(cause=worded(error))
        else:
            self.label.text = ""
