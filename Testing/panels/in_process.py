"""A job that runs its command in this process, so that a test pays for importing torch only once."""

import io
from contextlib import redirect_stderr

from motionmodel.cli.main import main
from motionmodel.panels import tasks
from motionmodel.panels.jobs import Outcome


def run_jobs_here(monkeypatch):
    """Returns the list that each command's arguments are added to."""
    commands = []

    class Job:
        def __init__(self, arguments, on_finished, *_, **__):
            commands.append([str(argument) for argument in arguments])
            with redirect_stderr(io.StringIO()) as errors:
                try:
                    main(commands[-1])
                except SystemExit as end:
                    on_finished(Outcome((), errors.getvalue().rpartition("Error: ")[2] if end.code else None, False))

        def cancel(self):
            pass

        stop = cancel

    monkeypatch.setattr(tasks, "Job", Job)
    return commands
