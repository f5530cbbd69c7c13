"""Serving live images with the present result's model, and watching the answers."""

import re
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

import slicer

from motionmodel.errors import InputError
from motionmodel.live import USUAL_PORT
from motionmodel.live.answers import Answer
from motionmodel.methods.table import DEFAULT
from motionmodel.panels import controls
from motionmodel.panels.first_run import ensure_installed
from motionmodel.panels.jobs import Job, Outcome
from motionmodel.panels.remedies import in_panel_words
from motionmodel.panels.tasks import InThread, Task
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.live_view import LiveView
from motionmodel.scene.nodes.lifetime import Observations

if TYPE_CHECKING:
    from motionmodel.live.client import Connection

_POLL_MS = 20
_SILENCE_S = 1.0
_STATUS_STYLE = "color: #102030; background: {}; border-radius: 3px; padding: 7px; font-weight: bold"
_HEADINGS = ("Target", "L", "P", "S", "95% (mm)")


class LiveTab(Tab):
    """The server and the replay are workers of their own, so they go on while other tabs and jobs are used."""

    title = "Live"

    def build(self) -> None:
        self.view = LiveView(self.session)
        self.server: Job | None = None
        self.rehearsal: Job | None = None
        self._connection: Connection | None = None
        self._folder: tempfile.TemporaryDirectory | None = None
        self._heard = 0.0
        self._timer = controls.timer(self.widget, self._poll)
        self._watching = Observations()
        self.widget.connect("destroyed()", self._end_work)
        self._build_controls()

    def _build_controls(self) -> None:
        self.port = controls.whole_number(0, 65535, USUAL_PORT)
        self.port.specialValueText = "any free one"
        tip = "From an answer to its effect. Positions are predicted for that moment."
        self.latency = controls.whole_number(0, 900, 0, tip, 10, "ms")
        self.serve_button = controls.button(
            "Serve", "Track live images with the present result's model and targets.", self.guarded(self.serve)
        )
        self.watch_button = controls.button(
            "Watch", "Show a `motionmodel serve` that already runs on this computer.", self.guarded(self.watch)
        )
        self.rehearse_button = controls.button(
            "Replay the cine", "Send the tracked cine to the server, as a scanner would.", self.guarded(self.rehearse)
        )
        self.stop_button = controls.button("Stop", "End the server, and stop watching.", self.guarded(self.stop))
        self.status, self.statement = controls.label(), controls.label()
        self.table = controls.TextTable(lambda _: self._show())
        hint = "Track a short recording first. Then press Serve, and have the scanner send OpenIGTLink images."
        self.layout.addWidget(controls.label(hint))
        self.layout.addLayout(controls.form({"Port": self.port, "System latency": self.latency}))
        buttons = controls.row(self.serve_button, self.watch_button, self.rehearse_button, self.stop_button)
        self.add(buttons, self.status, self.table.widget, self.statement)
        self._say("Not connected.")

    def serve(self) -> None:
        self.start(self._serve())

    def watch(self) -> None:
        if ensure_installed(self.host):
            from motionmodel.live.client import Connection

            self._connection = Connection(port=self.port.value, images=True)
            self._timer.start(_POLL_MS)
            self._stop_with_the_scene()

    def rehearse(self) -> None:
        self.start(self._rehearse())

    def stop(self) -> None:
        self._timer.stop()
        self._end_work()
        self.view.hide()
        self.view.forget()
        self._say("Not connected.")
        self._fill_table()
        self.refresh()

    def leave(self) -> None:
        self.view.hide()

    def refresh(self) -> None:
        idle, has_result = self.server is None and self._connection is None, self.session.playback is not None
        self.port.enabled = self.latency.enabled = self.watch_button.enabled = idle
        self.serve_button.enabled = idle and has_result
        self.rehearse_button.enabled = self._connection is not None and self.rehearsal is None and has_result
        self.stop_button.enabled = not idle

    def _stop_with_the_scene(self) -> None:
        self._watching.clear()
        self._watching.add(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, lambda *_: self.stop())

    def _end_work(self) -> None:
        """This touches no widget, as they may be gone."""
        self._watching.clear()
        if self._connection is not None:
            self._connection.close()
        jobs, self._connection, self.server, self.rehearsal = (self.rehearsal, self.server), None, None, None
        for job in filter(None, jobs):
            job.stop()
        if self._folder is not None:
            self._folder.cleanup()
        self._folder = None

    def _new_file(self, name: str) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(
            dir=slicer.app.temporaryPath, ignore_cleanup_errors=True
        )
        return Path(self._folder.name, name)

    def _serve(self) -> Task:
        from motionmodel.workflows.streaming import write_request

        if (study := self.session.study) is None or not study.paths.labels:
            raise InputError("There is no target to follow. Track a cine, and mark a landmark or a contour.")
        if study.result.method != DEFAULT:
            raise InputError("Serve runs the default method, and this result is another's. Track with the default.")
        result, cine, folder = study.result, study.cine, self._new_file("")
        options = yield InThread("Writing the model", lambda _: write_request(folder, result, cine))
        arguments = ["serve", *options, "--port", self.port.value, "--latency", self.latency.value]
        self.server = Job(
            arguments, self._server_ended, on_message=self._server_said, first_packages=self.host.packages_folder()
        )
        self.view.rois = result.rois
        self._stop_with_the_scene()
        self._say("Starting the server…")

    def _rehearse(self) -> Task:
        from motionmodel.io.images import write_series

        if (study := self.session.study) is not None:
            cine, path = study.cine, self._new_file("cine.seq.nrrd")
            yield InThread("Writing the cine", lambda _: write_series(path, cine, compress=False))
            if self._connection is not None:
                arguments = ["replay", path, "--port", self.port.value]
                self.rehearsal = Job(arguments, self._rehearsal_ended, first_packages=self.host.packages_folder())

    def _server_said(self, message: str) -> None:
        if self.server is not None and (listening := re.match(r"Listening on [\d.]+:(\d+)", message)):
            self.port.value = int(listening[1])
            self.guarded(self.watch)()

    def _server_ended(self, outcome: Outcome) -> None:
        if not outcome.cancelled:
            self.stop()
        if outcome.error is not None:
            self.host.show_error(in_panel_words(outcome.error))

    def _rehearsal_ended(self, outcome: Outcome) -> None:
        self.rehearsal = None
        if not outcome.cancelled:
            self.refresh()
        if outcome.error is not None:
            self.host.show_error(in_panel_words(outcome.error))

    def _poll(self) -> None:
        if self._connection is None:
            return
        now, latest = time.monotonic(), self.view.latest
        try:
            answers = self._connection.receive()
        except InputError as error:
            self.stop()
            self._say(str(error), "#ffd0d0")
            return
        if not answers and latest is not None and latest.valid and now - self._heard > _SILENCE_S:
            answers = [Answer(time.time(), "the server has gone silent")]
        for answer in answers:
            # Answers that come together keep their spacing.
            self.view.take(answer, now - min(abs(answers[-1].stamp_s - answer.stamp_s), now - self._heard))
        if answers:
            self._heard = now
        if not self.widget.visible:
            self.view.hide()
        elif answers or not self.view.stage.is_shown:
            self._show()
        self.view.stage.refit()

    def _show(self) -> None:
        if (answer := self.view.latest) is None:
            return
        if answer.valid:
            self._say(f"Valid. Horizon {answer.horizon_ms:.0f} ms; frame {answer.age_ms:.0f} ms old.", "#d5f0d5")
            self.statement.text = answer.statement
        else:
            self._say(f"Invalid: {answer.problem.rstrip('.')}.", "#ffd0d0")
        self._fill_table()
        self.view.show(len(self.view.labels) - 1 if self.table.selected is None else self.table.selected)

    def _fill_table(self) -> None:
        answer = self.view.latest
        rows = [[label, *["–"] * 4] for label in self.view.labels]
        if answer is not None and answer.valid:
            for row, position, radius in zip(rows, answer.positions, answer.radii95_mm, strict=True):
                row[1:] = (f"{value:.1f}" for value in (*position, radius))
        self.table.show(_HEADINGS, rows)

    def _say(self, text: str, colour: str = "#dde8f5") -> None:
        self.status.text = in_panel_words(text)
        if self.status.styleSheet != (style := _STATUS_STYLE.format(colour)):
            self.status.styleSheet = style
