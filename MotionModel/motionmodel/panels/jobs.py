"""Heavy jobs: workflows, run in a worker process that reports to the panel and can be stopped."""

import os
import signal
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt

import motionmodel
from motionmodel.errors import InputError
from motionmodel.panels import controls
from motionmodel.workflows.messages import Message, Refusal, WorkerStarted, decode, encode

_GRACE_MS = 1400
"""How long a cancelled worker has to tidy up and go, before it is killed."""
_IDLE_MS = 600_000
"""An idle worker frees its tensors at once. Only by ending, after this long, can it free the GPU's context too."""
_KEPT_ERROR_BYTES = 4000


class Worker:
    """A process that is started by the first job, and stays for the next. ``pid`` is None until it has reported.

    Packages in the folder ``first_packages``, if it exists, hide the interpreter's own from it.
    """

    def __init__(self, first_packages: Path | None = None) -> None:
        self.pid: int | None = None
        self._first_packages, self._ending, self._last_errors = first_packages, False, b""
        self._jobs: deque[tuple[Future, Callable[[Any], None]]] = deque()
        self._process: Any = None
        self._owner = qt.QObject()
        self._killer = controls.timer(self._owner, self._kill, once=True)
        self._idle = controls.timer(self._owner, self.cancel, once=True)

    def submit(
        self, workflow: Callable[..., Any], request: Any, on_event: Callable[[Any], None] = lambda event: None
    ) -> Future:
        """Run a workflow after any that were submitted before. Paths in the request must be absolute.

        The future ends in the event loop, with the result, an ``InputError`` or a ``CancelledError``.
        """
        line, future = encode(Message(request, workflow)), Future[Any]()
        if self._ending:
            self.stop()
        self._idle.stop()
        self._jobs.append((future, on_event))
        if self._process is None:
            self._start()
        if not future.done():
            self._process.write(line)
        return future

    def cancel(self) -> None:
        """Ask the process to end, with all its jobs, and return at once. It is gone within two seconds."""
        if self._process is not None and not self._ending:
            self._ending = True
            self._killer.start(_GRACE_MS)
            self._process.closeWriteChannel()

    def stop(self) -> None:
        """Cancel, and return only when the process is gone. For when the event loop may not run again."""
        self.cancel()
        if (process := self._process) is not None and not process.waitForFinished(_GRACE_MS):
            self._kill()
            process.waitForFinished(_GRACE_MS)

    def _start(self) -> None:
        process = self._process = qt.QProcess()
        process.connect("readyReadStandardOutput()", self._read_messages)
        process.connect("readyReadStandardError()", self._read_errors)
        process.connect("errorOccurred(QProcess::ProcessError)", self._failed)
        process.connect("finished(int,QProcess::ExitStatus)", self._ended)
        _set_surroundings(process, self._first_packages)
        process.start(sys.executable, ["-X", "utf8", "-u", "-m", "motionmodel.workflows.worker"])

    def _kill(self) -> None:
        # The process that we started may be only a launcher, whose death would leave the worker running.
        if self.pid is not None:
            with suppress(OSError):
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        if self._process is not None:
            self._process.kill()

    def _read_messages(self) -> None:
        while self._process is not None and self._process.canReadLine():
            match decode(self._process.readLine().data()):
                case Message(WorkerStarted(pid)):
                    self.pid = pid
                case Message(event, None):
                    self._jobs[0][1](event)
                case Message(result) if not self._ending:
                    self._finish_job(result)

    def _finish_job(self, result: Any) -> None:
        future, _ = self._jobs.popleft()
        self._last_errors = b""
        if not self._jobs:
            self._idle.start(_IDLE_MS)
        if isinstance(result, Refusal):
            future.set_exception(InputError(result.cause, *result.remedies))
        else:
            future.set_result(result)

    def _read_errors(self) -> None:
        self._last_errors = (self._last_errors + self._process.readAllStandardError().data())[-_KEPT_ERROR_BYTES:]

    def _failed(self, error: int) -> None:
        if error == qt.QProcess.FailedToStart:
            self._forget(f"Python could not be started ({self._process.errorString()}). Reinstall the application.")

    def _ended(self, code: int, status: int) -> None:
        self._read_messages()
        self._read_errors()
        self._forget(f"The job stopped unexpectedly: {self._cause(code, status != qt.QProcess.NormalExit)}")

    def _cause(self, code: int, crashed: bool) -> str:
        if crashed:
            return "it crashed or was ended by the system. If memory ran out, close other programs or crop the images."
        lines = self._last_errors.decode(errors="replace").splitlines()
        return next((line for line in reversed(lines) if any(map(str.isalpha, line))), f"its exit status was {code}.")

    def _forget(self, cause: str) -> None:
        """The process has gone, and its jobs with it. The next job starts another."""
        self._killer.stop()
        self._idle.stop()
        self._process.deleteLater()
        jobs, cancelled = self._jobs, self._ending
        self._process, self.pid, self._jobs, self._ending, self._last_errors = None, None, deque(), False, b""
        for future, _ in jobs:
            future.set_exception(CancelledError() if cancelled else InputError(cause))


def _set_surroundings(process: Any, first_packages: Path | None) -> None:
    # ``python -m`` looks in its working folder before anywhere else, even before the paths that a launcher adds.
    home = Path(motionmodel.__file__).parents[1]
    environment = qt.QProcessEnvironment.systemEnvironment()
    if first_packages is not None and first_packages.is_dir():
        environment.insert("PYTHONPATH", os.pathsep.join(filter(None, [str(home), environment.value("PYTHONPATH")])))
        home = first_packages
    process.setProcessEnvironment(environment)
    process.setWorkingDirectory(str(home))
