"""The process that runs a panel's workflows, one after another, so that torch and the compiled loops load once.

It reads requests from its standard input, and writes events and results to its output, as ``messages`` encodes them.
It ends when its input closes, even in the middle of a job, and after any error that is not an ``InputError``.
"""

import gc
import inspect
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from motionmodel.errors import InputError
from motionmodel.workflows.messages import Message, Refusal, StageProgress, WorkerStarted, decode, encode
from motionmodel.workflows.running import explaining_system_errors, throttled

_PROGRESS_PERIOD_S = 0.1
_CLEAN_UP_S = 1.0


def perform(workflow: Callable[..., Any], request: Any, notify: Callable[[Any], None]) -> Any:
    """The workflow's result, or a ``Refusal``. ``notify`` is given its ``StageProgress``, and its own events."""
    progress = throttled(lambda stage, done: notify(StageProgress(stage, done)), _PROGRESS_PERIOD_S)
    events = [notify] if "notify" in inspect.signature(workflow).parameters else []
    try:
        with explaining_system_errors():
            return workflow(request, progress, *events)
    except InputError as error:
        return Refusal(error.cause, error.remedies)


def _release_memory() -> None:
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
        if torch.backends.mps.is_available():
            torch.mps.empty_cache()


def _read_requests(pipe: int, requests: SimpleQueue[bytes]) -> None:
    for line in os.fdopen(pipe, "rb"):
        requests.put(line)
    signal.raise_signal(signal.SIGINT)
    requests.put(b"")  # The signal does not wake an idle main thread.
    time.sleep(_CLEAN_UP_S)
    os._exit(130)


def main() -> None:
    # The pipes move to private descriptors, so that no library prints in the middle of a message. And on Windows, a
    # thread that waits on standard input itself blocks the loading of numpy's libraries.
    pipe, output, requests = os.dup(0), os.fdopen(os.dup(1), "wb"), SimpleQueue[bytes]()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(value: Any, workflow: Callable[..., Any] | None = None) -> None:
        output.write(encode(Message(value, workflow)))
        output.flush()

    send(WorkerStarted(os.getpid()))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_read_requests, args=(pipe, requests), daemon=True).start()
    from motionmodel.training.recipe import NO_LOADER_PROCESSES

    NO_LOADER_PROCESSES.set()  # They would outlive a worker that is killed.
    while (job := decode(requests.get())) and job.workflow:
        send(perform(job.workflow, job.value, send), job.workflow)
        _release_memory()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
