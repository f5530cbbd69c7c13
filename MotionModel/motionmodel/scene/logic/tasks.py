"""Work of several steps, as a generator that yields whatever must not hold up the application."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from motionmodel.progress import Progress
from motionmodel.workflows.messages import StageProgress

OnEvent = Callable[[Any], None]


def unheard(event: object) -> None:
    """Ignore an event."""


@dataclass(frozen=True)
class InThread:
    """Call ``work`` with a progress callback, and resume the task with its result. It must not touch scene or Qt."""

    stage: str
    work: Callable[[Progress], Any]


@dataclass(frozen=True)
class InWorker:
    """Run a workflow in the worker, and resume the task with its result, or raise its ``InputError`` there."""

    stage: str
    workflow: Callable[..., Any]
    request: Any
    on_event: OnEvent = unheard


Task = Generator[InThread | InWorker | StageProgress, Any, Any]
"""A ``StageProgress`` shows how far the task is, and lets the application handle its events if they are due."""

Runner = Callable[[Task], Any]
"""Runs a task to its end, and returns what that returns."""


def steps(stage: str, shares: Iterable[float]) -> Task:
    """Turn a generator of the shares that are done into part of a task."""
    for done in shares:
        yield StageProgress(stage, done)


def in_worker(stage: str, prepare: Callable[[], tuple[Callable[..., Any], Any]], on_event: OnEvent = unheard) -> Task:
    """``prepare`` gives a workflow and its request. It runs in a thread, as imports and writing files are slow."""
    workflow, request = yield InThread(stage, lambda _: prepare())
    return (yield InWorker(stage, workflow, request, on_event))
