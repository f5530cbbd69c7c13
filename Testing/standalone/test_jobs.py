"""Jobs in a worker, started through a launcher as Slicer's are."""

import os
import subprocess
import sys
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest

from motionmodel.errors import InputError, give
from motionmodel.panels import jobs
from motionmodel.panels.jobs import Worker
from motionmodel.panels.tasks import TaskBar, TaskRunner
from motionmodel.scene.logic.tasks import InWorker
from motionmodel.workflows.messages import Message, StageProgress, decode, encode
from Testing.standalone.trial_workflow import Words, trial

pytestmark = pytest.mark.usefixtures("qt_application")


@pytest.fixture(autouse=True)
def launcher(tmp_path, monkeypatch):
    """A parent process that puts its own paths first, and whose death the worker would survive."""
    launcher = tmp_path / "Python Slicer"
    paths = f"{Path(__file__).parents[2]}:{Path(np.__file__).parents[1]}"
    launcher.write_text(
        f'#!/bin/sh\necho Launching\nPYTHONPATH="{paths}:$PYTHONPATH" "{sys.executable}" "$@"\nexit $?\n'
    )
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    return launcher


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def worker(tmp_path):
    worker = Worker(tmp_path / "private")
    yield worker
    worker.stop()


@pytest.fixture
def ended(worker, wait_until):
    def job(how, *listener):
        future = worker.submit(trial, Words(how), *listener)
        wait_until(future.done)
        return future

    return job


def test_a_job_reports_its_progress_its_events_and_its_result(worker, ended):
    events = []
    assert ended("5 ångström; $HOME", events.append).result() == Words("5 ÅNGSTRÖM; $HOME")
    assert events == [StageProgress("Working", 0.25), Words("5 ångström; $HOME")]
    assert worker.pid not in (None, os.getpid())


def test_one_process_serves_job_after_job_in_order_and_outlasts_bad_input(worker, ended):
    assert ended("loaders").result() == Words("none")
    pid, refused = worker.pid, worker.submit(trial, Words("refuse"))
    assert (ended("next").result(), worker.pid) == (Words("NEXT"), pid)
    assert refused.exception().cause == "cine.nrrd is empty."
    assert refused.exception().remedies[0] == give("model", "a 3D model")


@pytest.mark.parametrize(
    ("how", "cause"),
    [("open", "missing.nrrd: No such file"), ("raise", "ZeroDivisionError: a bug"), ("die", "stopped unexpectedly")],
)
def test_a_failed_job_gives_its_cause_and_no_traceback_and_the_next_one_runs(how, cause, ended):
    error = ended(how).exception()
    assert cause in error.cause
    assert "Traceback" not in error.cause
    assert ended("again").result() == Words("AGAIN")


def test_a_missing_interpreter_is_an_error(launcher, ended):
    launcher.unlink()
    assert "could not be started" in ended("well").exception().cause


@pytest.mark.parametrize(("how", "last_words"), [("wait", [Words("tidied up")]), ("freeze", [])])
def test_cancel_ends_the_worker_behind_the_launcher(how, last_words, worker, wait_until):
    events = []
    job = worker.submit(trial, Words(how), events.append)
    wait_until(lambda: events)
    pid = worker.pid
    worker.cancel()
    assert not job.done()
    wait_until(lambda: job.done() and not is_alive(pid), timeout_s=20)
    assert (type(job.exception()), events[1:]) == (CancelledError, last_words)


def test_a_job_stopped_at_once_is_cancelled(worker):
    job = worker.submit(trial, Words("wait"))
    worker.stop()
    assert isinstance(job.exception(0), CancelledError)


def test_a_worker_that_stays_idle_ends(worker, ended, wait_until, monkeypatch):
    monkeypatch.setattr(jobs, "_IDLE_MS", 300)
    ended("well")
    pid = worker.pid
    wait_until(lambda: not is_alive(pid), timeout_s=20)
    assert ended("again").result() == Words("AGAIN")


@pytest.mark.parametrize("how", ["well", "wait"], ids=["idle", "busy"])
def test_the_worker_ends_by_itself_when_the_application_has_gone(how, launcher):
    command = [launcher, "-m", "motionmodel.workflows.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(encode(Message(Words(how), trial)))
        process.stdin.flush()
        messages = filter(None, map(decode, process.stdout))
        pid = next(messages).value.pid
        next(message for message in messages if message.workflow or how == "wait")
        process.stdin.close()
        process.wait(20)
    assert not is_alive(pid)


def test_the_workers_private_package_beats_the_launchers_paths(tmp_path, ended):
    (tmp_path / "private" / "numpy").mkdir(parents=True)
    (tmp_path / "private" / "numpy" / "__init__.py").write_text("__version__ = 'private'")
    assert ended("numpy").result() == Words("private")


def in_worker(how):
    return (yield InWorker("Starting", trial, Words(how)))


def test_a_script_is_given_the_result_or_the_error(window):
    runner = TaskRunner(window.host)
    assert runner.run(in_worker("well")) == Words("WELL")
    with pytest.raises(InputError, match="as `model`"):
        runner.run(in_worker("refuse"))
    runner.stop()
    assert window.host.errors == []


def test_the_bar_shows_progress_and_its_button_cancels(window, mouse, wait_until):
    busy = []
    bar = TaskBar(window.host, busy.append)
    bar.start(in_worker("wait"))
    with pytest.raises(InputError, match="Another job"):
        bar.start(in_worker("wait"))
    wait_until(lambda: bar.stage.text == "Working")
    assert bar.bar.text == "25%"

    mouse.click(bar.cancel_button)
    wait_until(lambda: not bar.running, timeout_s=20)
    assert (bar.worker.pid is None, busy, bar.widget.visible, window.host.errors) == (True, [True, False], False, [])


def test_the_bar_shows_the_error_of_a_job(window):
    bar = TaskBar(window.host, lambda _busy: None)
    bar.start(in_worker("refuse"))
    bar.wait()
    bar.stop()
    assert window.host.errors == ["cine.nrrd is empty. Choose a 3D model as the 3D image under Patient."]
