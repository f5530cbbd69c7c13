"""Serving live images with the present result's model, and watching the answers."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import qt
import slicer

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.live import USUAL_PORT
from motionmodel.live.answers import LiveAnswer
from motionmodel.methods.table import DEFAULT
from motionmodel.panels import controls, dialogs
from motionmodel.panels.first_run import ensure_installed
from motionmodel.panels.remedies import worded
from motionmodel.panels.tasks import TaskRunner
from motionmodel.panels.track.sections import Section
from motionmodel.scene.annotations.structures import target_of
from motionmodel.scene.live_view import LiveView
from motionmodel.scene.logic.job_files import job_files
from motionmodel.scene.logic.tasks import Task, in_worker
from motionmodel.scene.nodes.lifetime import Observations
from motionmodel.translation import tr as _

if TYPE_CHECKING:
    from motionmodel.live.client import Connection

_POLL_MS = 20
_SILENCE_S = 1.0
_STATUS_STYLE = "color: #102030; background: {}; border-radius: 3px; padding: 7px; font-weight: bold"
_HEADINGS = (_("Target"), "L (mm)", "P (mm)", "S (mm)", "± (mm)", "")
_STATUSES = {"measured": _("measured"), "inferred": _("inferred"), "lost": _("LOST")}


class LiveSection(Section):
    """The server and the replay are workers of their own, so they go on while other sections and jobs are used."""

    key, title = "Live", _("Live feed")

    def build(self) -> None:
        self.view = LiveView(self.session)
        self.server = TaskRunner(self.host, lambda busy: self.refresh() if busy else self.stop())
        self.rehearsal = TaskRunner(self.host, lambda _busy: self.refresh())
        self._connection: Connection | None = None
        self._heard = 0.0
        self._stop_file: Path | None = None
        self._recorded = ""
        self._timer = controls.timer(self.widget, self._poll)
        self._watching = Observations()
        self._build_controls()

    def _build_controls(self) -> None:
        self.port = controls.whole_number(0, 65535, USUAL_PORT, _("Where scanners and receivers connect to."))
        self.port.specialValueText = _("any free one")
        tip = _("From an answer to its effect. Positions are predicted for that moment.")
        self.latency = controls.whole_number(0, 900, 0, tip, 10, "ms")
        self.source = qt.QLineEdit()
        self.source.placeholderText = _("None: the scanner connects here")
        self.source.toolTip = _("The host:port of a source of images that is itself a server, as PLUS is.")
        self.record = controls.check_box(
            _("Record it"), _("Keep the frames and their result in a folder."), self.refresh
        )
        self.serve_button = controls.tool_button(
            _("Serve"), _("Track live images with the present result's model and targets."), self.guarded(self.serve)
        )
        self.watch_button = controls.tool_button(
            _("Watch"), _("Show a `motionmodel serve` that already runs on this computer."), self.guarded(self.watch)
        )
        self.rehearse_button = controls.tool_button(
            _("Replay the cine"), _("Send the tracked cine, as a scanner would."), self.guarded(self.rehearse)
        )
        self.stop_button = controls.tool_button(
            _("Stop"), _("End the server, and stop watching."), self.guarded(self.stop)
        )
        self.status, self.statement = controls.label(), controls.label()
        self.table = controls.TextTable(lambda _row: self._show())
        hint = _("Track a short recording first. Then press Serve, and have the scanner send OpenIGTLink images.")
        self.layout.addWidget(controls.label(hint))
        rows = {_("Port"): controls.row(self.port, self.record), _("Images from"): self.source}
        self.layout.addLayout(controls.form(rows | {_("System latency"): self.latency}))
        buttons = controls.row(self.serve_button, self.watch_button, self.rehearse_button, self.stop_button)
        self.add(buttons, self.status, self.table.widget, self.statement)
        self._say(_("Not connected."))
        self._fill_table()

    def serve(self) -> None:
        folder = dialogs.ask_folder(self.host.main_window(), _("Record in")) if self.record.checked else None
        if (folder or not self.record.checked) and ensure_installed(self.host):
            self.server.start(self._serve(folder))

    def watch(self) -> None:
        if ensure_installed(self.host):
            from motionmodel.live.client import Connection

            self._connection = Connection(port=self.port.value, images=True)
            self._timer.start(_POLL_MS)
            self._stop_with_the_scene()

    def rehearse(self) -> None:
        self.rehearsal.start(self._rehearse())

    def stop(self) -> None:
        self._timer.stop()
        self._watching.clear()
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        self.rehearsal.stop()
        if (stop_file := self._stop_file) is not None:  # Ending the worker would lose its recording.
            self._stop_file = None
            self._say(_("Writing the recording…"))
            stop_file.touch()
            self.server.wait()
        self.server.stop()
        self.view.hide()
        self.view.forget()
        self._say(self._recorded or _("Not connected."))
        self._fill_table()
        self.refresh()

    def leave(self) -> None:
        self.view.hide()

    def refresh(self) -> None:
        idle, study = not self.server.running and self._connection is None, self.session.studies.tracked
        has_result = bool(study and study.cine)
        for control in (self.port, self.latency, self.source, self.record, self.watch_button):
            control.enabled = idle
        self.serve_button.enabled = idle and has_result
        self.rehearse_button.enabled = self._connection is not None and not self.rehearsal.running and has_result
        self.stop_button.enabled = not idle

    def _stop_with_the_scene(self) -> None:
        self._watching.clear()
        self._watching.add(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, lambda *_event: self.stop())

    def _serve(self, record: Path | None) -> Task:
        if (study := self.session.study) is None or not study.paths.labels:
            raise InputError(_("There is no target to follow. Track a cine, and mark a landmark or a contour."))
        if study.result.method != DEFAULT:
            raise InputError(_("Serve runs the default method, and this result is another's. Track with the default."))
        result, cine, port, latency_ms = study.result, study.cine, self.port.value, self.latency.value
        self.view.rois, self.view.colours, self._recorded = result.rois, study.carried.colours, ""
        source = self.source.text.strip() or None
        self._stop_with_the_scene()
        self._say(_("Starting the server…"))

        def prepare() -> tuple[Any, Any]:
            from motionmodel.live.feed import Timing
            from motionmodel.workflows.streaming import serve, write_serve_request

            request = replace(write_serve_request(files.folder, result, cine), port=port, timing=Timing(latency_ms))
            return serve, replace(request, connect=source, record=record, stop_file=stop_file)

        with job_files() as files:
            self._stop_file = stop_file = record and files.folder / "stop"
            try:
                served = yield from in_worker(_("Serving"), prepare, self._hear)
            finally:
                self._stop_file = None
        if record is not None:
            self._recorded = _("Recorded {count} frames in {name}.").format(count=served.recorded, name=record.name)

    def _rehearse(self) -> Task:
        cine, port = self.study.cine, self.port.value
        with job_files() as files:
            yield from in_worker(
                _("Replaying"), lambda: (workflows.replay, workflows.ReplayRequest(files.write(cine), port=port))
            )

    def _hear(self, event: object) -> None:
        from motionmodel.workflows.streaming import Listening

        if isinstance(event, Listening):
            self.port.value = event.port
            self.guarded(self.watch)()

    def _poll(self) -> None:
        if self._connection is None:
            return
        now, latest = time.monotonic(), self.view.latest
        try:
            answers = self._connection.receive()
        except InputError as error:
            self.stop()
            self._say(worded(error), "#ffd0d0")
            return
        if not answers and latest is not None and latest.valid and now - self._heard > _SILENCE_S:
            answers = [LiveAnswer(time.time(), "the server has gone silent")]
        for answer in answers:
            # Answers that come together keep their spacing.
            self.view.take(answer, now - min(abs(answers[-1].stamp_s - answer.stamp_s), now - self._heard))
        if answers:
            self._heard = now
        if not self.widget.visible:
            self.view.hide()
        elif answers or not self.view.figure_views.is_shown:
            self._show()
        self.view.figure_views.refit()

    def _show(self) -> None:
        if (answer := self.view.latest) is None:
            return
        if answer.valid:
            said = _("Valid. Horizon {horizon:.0f} ms; frame {age:.0f} ms old.")
            self._say(said.format(horizon=answer.horizon_ms, age=answer.age_ms), "#d5f0d5")
            unstamped = _("The frames have no timestamps, so the latency must include the imaging delay.")
            self.statement.text = " ".join([answer.statement, *[unstamped] * answer.stamped_on_arrival])
        else:
            self._say(_("Invalid: {problem}.").format(problem=answer.problem.rstrip(".")), "#ffd0d0")
        self._fill_table()
        labels, target = self.view.labels, target_of(self.settings)
        chosen = labels.index(target.name) if target and target.name in labels else len(labels) - 1
        self.view.show(chosen if self.table.selected is None else self.table.selected)

    def _fill_table(self) -> None:
        answer = self.view.latest
        rows = [[label, *["–"] * 4, ""] for label in self.view.labels]
        if answer is not None and len(answer.positions):
            for row, position, radius in zip(rows, answer.positions, answer.radii95_mm, strict=True):
                row[1:5] = ("–" if np.isnan(position[0]) else f"{value:.1f}" for value in (*position, radius))
            for row, status in zip(rows, answer.status, strict=False):
                row[5] = _STATUSES[status]
        self.table.show(_HEADINGS, rows)
        self.table.fit_height(4)
        self.table.widget.setVisible(bool(rows))

    def _say(self, text: str, colour: str = "#dde8f5") -> None:
        self.status.text = text
        if self.status.styleSheet != (style := _STATUS_STYLE.format(colour)):
            self.status.styleSheet = style
