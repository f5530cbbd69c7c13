"""Serving live images with the present result's model, and watching the answers."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import slicer

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.live import USUAL_PORT
from motionmodel.live.answers import LiveAnswer
from motionmodel.methods.table import DEFAULT
from motionmodel.panels import controls
from motionmodel.panels.first_run import ensure_installed
from motionmodel.panels.remedies import worded
from motionmodel.panels.tasks import TaskRunner
from motionmodel.panels.track.tab import Tab
from motionmodel.scene.live_view import LiveView
from motionmodel.scene.logic.job_files import job_files
from motionmodel.scene.logic.tasks import Task, in_worker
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
        self.server = TaskRunner(self.host, lambda busy: self.refresh() if busy else self.stop())
        self.rehearsal = TaskRunner(self.host, lambda _busy: self.refresh())
        self._connection: Connection | None = None
        self._heard = 0.0
        self._timer = controls.timer(self.widget, self._poll)
        self._watching = Observations()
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
        if ensure_installed(self.host):
            self.server.start(self._serve())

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
        self.server.stop()
        self.view.hide()
        self.view.forget()
        self._say("Not connected.")
        self._fill_table()
        self.refresh()

    def leave(self) -> None:
        self.view.hide()

    def refresh(self) -> None:
        idle, has_result = not self.server.running and self._connection is None, self.session.playback is not None
        self.port.enabled = self.latency.enabled = self.watch_button.enabled = idle
        self.serve_button.enabled = idle and has_result
        self.rehearse_button.enabled = self._connection is not None and not self.rehearsal.running and has_result
        self.stop_button.enabled = not idle

    def _stop_with_the_scene(self) -> None:
        self._watching.clear()
        self._watching.add(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, lambda *_: self.stop())

    def _serve(self) -> Task:
        if (study := self.session.study) is None or not study.paths.labels:
            raise InputError("There is no target to follow. Track a cine, and mark a landmark or a contour.")
        if study.result.method != DEFAULT:
            raise InputError("Serve runs the default method, and this result is another's. Track with the default.")
        result, cine, port, latency_ms = study.result, study.cine, self.port.value, self.latency.value
        self.view.rois = result.rois
        self._stop_with_the_scene()
        self._say("Starting the server…")

        def prepare() -> tuple[Any, Any]:
            from motionmodel.live.feed import Timing
            from motionmodel.workflows.streaming import serve, write_serve_request

            return serve, replace(write_serve_request(files.folder, result, cine), port=port, timing=Timing(latency_ms))

        with job_files() as files:
            yield from in_worker("Serving", prepare, self._hear)

    def _rehearse(self) -> Task:
        cine, port = self.study.cine, self.port.value
        with job_files() as files:
            yield from in_worker(
                "Replaying", lambda: (workflows.replay, workflows.ReplayRequest(files.write(cine), port=port))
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
        self.status.text = text
        if self.status.styleSheet != (style := _STATUS_STYLE.format(colour)):
            self.status.styleSheet = style
