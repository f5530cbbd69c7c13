"""Work of several steps, as a generator that yields whatever must not hold up the application."""

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Span:
    """The steps that follow fill the part of the progress bar from ``start`` to ``stop``, so that a job has one bar.

    With ``stages``, the stages of those names share that part by their weights, in order, and others leave the bar.
    """

    start: float
    stop: float
    stages: Mapping[str, float] = field(default_factory=dict)

    def share(self, stage: str, done: float) -> float:
        """Of the whole job."""
        if self.stages:
            before = list(self.stages.values())[: list(self.stages).index(stage)] if stage in self.stages else []
            done = (sum(before) + done * self.stages.get(stage, 0.0)) / sum(self.stages.values())
        return self.start + done * (self.stop - self.start)


Task = Generator[InThread | InWorker | StageProgress | Span, Any, Any]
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
