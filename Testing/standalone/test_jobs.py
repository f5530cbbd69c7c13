"""Jobs in a worker, started through a launcher as Slicer's are."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from motionmodel.errors import InputError
from motionmodel.panels.jobs import Job, Outcome
from motionmodel.panels.tasks import InWorker, TaskBar

pytestmark = pytest.mark.usefixtures("qt_application")


@pytest.fixture(autouse=True)
def launcher(tmp_path, monkeypatch):
    """A parent process that puts its own paths first, and whose death the worker would survive."""
    commands = str(Path(__file__).with_name("worker_commands"))
    (tmp_path / "sitecustomize.py").write_text(
        f"from motionmodel.cli import commands; commands.__path__ = [{commands!r}]"
    )
    launcher = tmp_path / "Python Slicer"
    paths = f"{tmp_path}:{Path(np.__file__).parents[1]}"
    launcher.write_text(f'#!/bin/sh\nPYTHONPATH="{paths}:$PYTHONPATH" "{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    return launcher


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_job_reports_progress_messages_and_its_end():
    events = []
    job = Job(["trial", "5 µm; $HOME"], events.append, lambda *progress: events.append(progress), events.append)
    assert job.wait().succeeded
    assert events == [("Working", 0.25), "5 µm; $HOME", Outcome(("5 µm; $HOME",), None, False)]
    assert job.worker_pid not in (None, os.getpid())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trial", "refuse"], "cine.nrrd is empty."),
        (["trial", "raise"], "ZeroDivisionError: a bug"),
        (["trial", "die"], "stopped unexpectedly"),
        (["trial", "--nonsense"], "No such option"),
    ],
)
def test_a_failed_job_gives_its_cause_and_no_traceback(arguments, cause):
    error = Job(arguments).wait().error
    assert cause in error
    assert "Traceback" not in error


def test_a_missing_interpreter_is_an_error(launcher):
    launcher.unlink()
    assert "could not be started" in Job(["trial", "well"]).wait().error


@pytest.mark.parametrize(("how", "messages"), [("wait", ("tidied up",)), ("freeze", ())])
def test_cancel_ends_the_worker_behind_the_launcher(how, messages, wait_until):
    stages = []
    job = Job(["trial", how], on_progress=lambda *progress: stages.append(progress))
    wait_until(lambda: stages)
    job.cancel()
    assert job.running
    wait_until(lambda: not job.running and not is_alive(job.worker_pid), timeout_s=20)
    assert job.outcome == Outcome(messages, None, cancelled=True)


def test_a_job_stopped_at_once_is_cancelled():
    job = Job(["trial", "wait"])
    job.stop()
    assert job.outcome.cancelled


def test_the_workers_private_numpy_beats_the_launchers_paths(tmp_path):
    (tmp_path / "private" / "numpy").mkdir(parents=True)
    (tmp_path / "private" / "numpy" / "__init__.py").write_text("__version__ = 'private'")
    assert Job(["trial", "numpy"], first_packages=tmp_path / "private").wait().messages == ("private",)


def in_worker(*arguments):
    yield InWorker("Starting", arguments)


def test_the_bar_shows_progress_and_its_button_cancels(window, mouse, wait_until):
    busy = []
    bar = TaskBar(window.host, busy.append)
    bar.start(in_worker("trial", "wait"))
    with pytest.raises(InputError, match="Another job"):
        bar.start(in_worker("trial", "wait"))
    wait_until(lambda: bar.stage.text == "Working")
    assert bar.bar.text == "25%"

    mouse.click(bar.cancel_button)
    wait_until(lambda: not bar.running, timeout_s=20)
    assert (bar.job.outcome.cancelled, busy, bar.widget.visible, window.host.errors) == (True, [True, False], False, [])


def test_the_bar_shows_the_error_of_a_job(window):
    bar = TaskBar(window.host, lambda _busy: None)
    bar.start(in_worker("trial", "refuse"))
    bar.wait()
    assert window.host.errors == ["cine.nrrd is empty."]
