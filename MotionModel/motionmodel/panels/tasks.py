"""Running a task while the application stays alive, so that it can be cancelled between or within its steps."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any

import qt

from motionmodel.errors import InputError
from motionmodel.panels import controls
from motionmodel.panels.host import Host
from motionmodel.panels.jobs import Worker
from motionmodel.scene.logic.tasks import InThread, InWorker, Span, Task
from motionmodel.translation import tr as _
from motionmodel.workflows.messages import StageProgress

_TURN_S = 0.02
_BAR_STEPS = 1000


class TaskRunner:
    """Runs one task at a time. A task that is cancelled is closed, so its ``with`` and ``finally`` blocks tidy up.

    ``on_busy`` hears when a task starts and ends. ``job`` is the future of the task's latest step in the ``worker``.
    """

    def __init__(self, host: Host, on_busy: Callable[[bool], None] = lambda _busy: None) -> None:
        self._host, self._on_busy = host, on_busy
        self.worker = Worker(host.packages_folder())
        self.job: Future | None = None
        self._task: Task | None = None
        self._threads = ThreadPoolExecutor(1)
        self._waiting: Future | None = None
        self._latest: tuple[str, float] | None = None
        self._cancelled = False
        self._span: Span | None = None
        self._owner = qt.QObject()
        self._timer = controls.timer(self._owner, self._turn, once=True)

    @property
    def running(self) -> bool:
        return self._task is not None

    def start(self, task: Task) -> None:
        """Return at once. The user is shown any bad input."""
        if self.running:
            raise InputError(_("Another job is running. Wait for it, or cancel it."))
        self._task, self._cancelled, self.job, self._waiting = task, False, None, None
        self._span = None
        self._show(_("Starting…"))
        self._on_busy(True)
        self._timer.start(0)

    def run(self, task: Task) -> Any:
        """Return what the task returns, or raise what it raises. This is the ``Runner`` of a script."""
        outcome = Future[Any]()

        def recorded() -> Task:
            try:
                outcome.set_result((yield from task))
            except Exception as error:
                outcome.set_exception(error)

        self.start(recorded())
        self.wait()
        outcome.cancel()  # This has no effect if the task reached its end.
        return outcome.result()

    def cancel(self) -> None:
        if self.running:
            self._show(_("Cancelling…"), cancellable=False)
            self._cancelled = True
            if self.job is not None and not self.job.done():
                self.worker.cancel()

    def wait(self) -> None:
        """Keep the application alive until the task ends."""
        while self.running:
            qt.QApplication.processEvents()
            time.sleep(0.005)

    def stop(self) -> None:
        """End the task and the worker now. Call this from the panel's ``cleanup``."""
        self.cancel()
        self.worker.stop()
        self._timer.stop()
        if self._waiting is not None:
            wait([self._waiting])
        self._end()

    def _show(self, stage: str, done: float | None = None, cancellable: bool = True) -> None:
        """``done`` is None while nothing says how far the stage is."""

    def _turn(self) -> None:
        # Python threads starve while Slicer's event loop idles, so each turn lends a waiting thread some time.
        if self._waiting is not None and not wait([self._waiting], _TURN_S).done:
            if self._latest is not None and not self._cancelled:
                self._show(*self._latest)
            self._timer.start(0)
            return
        finished, self._waiting = self._waiting, None
        with self._host.showing_errors():
            try:
                if self._cancelled or not self._resume(finished):
                    self._end()
            except BaseException:
                self._end()
                raise

    def _resume(self, finished: Future | None) -> bool:
        """Run the task until it has to wait, or its turn is over. False if it has ended."""
        assert self._task is not None
        deadline = time.monotonic() + _TURN_S
        try:
            error = finished and finished.exception()
            step = self._task.throw(error) if error else self._task.send(finished and finished.result())
            while isinstance(step, Span) or (
                isinstance(step, StageProgress) and step.done > 0 and time.monotonic() < deadline
            ):
                self._span = step if isinstance(step, Span) else self._span
                step = next(self._task)
        except StopIteration:
            return False
        if isinstance(step, StageProgress):
            self._show(step.stage, step.done)
        else:
            self._show(f"{step.stage}…")
        if isinstance(step, InWorker):
            self.job = self.worker.submit(step.workflow, step.request, lambda event: self._hear(step, event))
            self.job.add_done_callback(self._job_ended)
            return True
        if isinstance(step, InThread):
            self._latest, self._waiting = None, self._threads.submit(step.work, self._report_from_thread)
        self._timer.start(0)
        return True

    def _report_from_thread(self, stage: str, done: float) -> None:
        if self._cancelled:
            raise CancelledError
        self._latest = stage, done

    def _hear(self, step: InWorker, event: object) -> None:
        if not self._cancelled:
            if isinstance(event, StageProgress):
                self._show(event.stage, event.done)
            step.on_event(event)

    def _job_ended(self, job: Future) -> None:
        self._waiting = job
        self._timer.start(0)

    def _end(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            task.close()
            self._on_busy(False)


class TaskBar(TaskRunner):
    """A runner with a progress bar and Cancel. Put ``widget`` in a panel; it shows only while a task runs."""

    def __init__(self, host: Host, on_busy: Callable[[bool], None]) -> None:
        def show_if_busy(busy: bool) -> None:
            self.widget.setVisible(busy)
            on_busy(busy)

        super().__init__(host, show_if_busy)
        self.widget, self.stage, self.bar = qt.QWidget(), controls.label(), qt.QProgressBar()
        self.cancel_button = controls.button(_("Cancel"), "", self.cancel)
        controls.column(self.widget, self.stage, controls.row(self.bar, self.cancel_button, stretch=0))
        self.widget.hide()
        self._done = 0.0

    def _show(self, stage: str, done: float | None = None, cancellable: bool = True) -> None:
        self.stage.text, self.cancel_button.enabled = stage, cancellable
        if self._span is not None:
            done = self._done = max(self._done, self._span.share(stage, done or 0.0))
        else:
            self._done = 0.0
        self.bar.setRange(0, 0 if done is None else _BAR_STEPS)
        if done is not None:
            self.bar.value = round(done * _BAR_STEPS)
