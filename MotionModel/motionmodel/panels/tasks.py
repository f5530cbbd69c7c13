"""Work of several steps that keeps the application alive, and that can be cancelled between or within them."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import qt

from motionmodel.errors import InputError
from motionmodel.panels import controls
from motionmodel.panels.host import Host
from motionmodel.panels.jobs import Job, Outcome
from motionmodel.progress import Progress

_TURN_S = 0.02
_BAR_STEPS = 1000


@dataclass(frozen=True)
class InThread:
    """Call ``work`` with a progress callback, and resume the task with its result. It must not touch scene or Qt."""

    stage: str
    work: Callable[[Progress], Any]


@dataclass(frozen=True)
class InWorker:
    """Run a command in the worker process. Its error is raised in the task as an ``InputError``."""

    stage: str
    arguments: Sequence[object]
    on_event: Callable[[dict[str, Any]], None] = lambda event: None


@dataclass(frozen=True)
class TaskProgress:
    """Let the application handle its events, if they are due, and show how far the task is."""

    stage: str
    done: float


Task = Generator[InThread | InWorker | TaskProgress, Any, Any]


def steps(stage: str, shares: Iterable[float]) -> Task:
    """Turn a generator of the shares that are done into part of a task."""
    for done in shares:
        yield TaskProgress(stage, done)


class TaskBar:
    """Runs one task at a time. A task that is cancelled is closed, so its ``with`` and ``finally`` blocks tidy up.

    Put ``widget`` in a panel; it shows only while a task runs. ``on_busy`` hears when that starts and ends.
    """

    def __init__(self, host: Host, on_busy: Callable[[bool], None]) -> None:
        self._host, self._on_busy = host, on_busy
        self.job: Job | None = None
        self.widget = qt.QWidget()
        self.stage = controls.label()
        self.bar = qt.QProgressBar()
        self.cancel_button = controls.button("Cancel", "", self.cancel)
        controls.column(self.widget, self.stage, controls.row(self.bar, self.cancel_button, stretch=0))
        self.widget.hide()
        self._task: Task | None = None
        self._threads = ThreadPoolExecutor(1)
        self._waiting: Future | None = None
        self._latest: tuple[str, float] | None = None
        self._cancelled = False
        self._timer = controls.timer(self.widget, self._turn, once=True)

    @property
    def running(self) -> bool:
        return self._task is not None

    def start(self, task: Task) -> None:
        if self.running:
            raise InputError("Another job is running. Wait for it, or cancel it.")
        self._task, self._cancelled, self.job = task, False, None
        self._show_waiting("Starting…", cancellable=True)
        self.widget.show()
        self._on_busy(True)
        self._timer.start(0)

    def cancel(self) -> None:
        if self.running:
            self._cancelled = True
            self._show_waiting("Cancelling…", cancellable=False)
            if self.job is not None:
                self.job.cancel()

    def wait(self) -> None:
        """Keep the application alive until the task ends. For scripts and self-tests."""
        while self.running:
            qt.QApplication.processEvents()
            time.sleep(0.005)

    def cleanup(self) -> None:
        """End the task now. Call this from the panel's own ``cleanup``."""
        self.cancel()
        if self.job is not None:
            self.job.stop()
        self._timer.stop()
        self._threads.shutdown()
        self._end()

    def _show_waiting(self, text: str, cancellable: bool) -> None:
        self.stage.text = text
        self.bar.setRange(0, 0)
        self.cancel_button.enabled = cancellable

    def _show_progress(self, stage: str, done: float) -> None:
        self.stage.text = stage
        self.bar.setRange(0, _BAR_STEPS)
        self.bar.value = round(done * _BAR_STEPS)

    def _turn(self) -> None:
        # Python threads starve while Slicer's event loop idles, so each turn lends a waiting thread some time.
        if self._waiting is not None and not wait([self._waiting], _TURN_S).done:
            if self._latest is not None and not self._cancelled:
                self._show_progress(*self._latest)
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
            while isinstance(step, TaskProgress) and step.done > 0 and time.monotonic() < deadline:
                step = next(self._task)
        except StopIteration:
            return False
        if isinstance(step, TaskProgress):
            self._show_progress(step.stage, step.done)
        else:
            self._show_waiting(f"{step.stage}…", cancellable=True)
        if isinstance(step, InWorker):
            packages = self._host.packages_folder()
            self.job = Job(
                step.arguments, self._worker_ended, self._show_progress, first_packages=packages, on_event=step.on_event
            )
            return True
        if isinstance(step, InThread):
            self._latest, self._waiting = None, self._threads.submit(step.work, self._report_from_thread)
        self._timer.start(0)
        return True

    def _report_from_thread(self, stage: str, done: float) -> None:
        if self._cancelled:
            raise CancelledError
        self._latest = stage, done

    def _worker_ended(self, outcome: Outcome) -> None:
        self._waiting = Future()
        if outcome.error is None:
            self._waiting.set_result(outcome)
        else:
            self._waiting.set_exception(InputError(outcome.error))
        self._timer.start(0)

    def _end(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            task.close()
            self.widget.hide()
            self._on_busy(False)
