"""What passes between a panel and its worker: one typed value in each line of JSON."""

import functools
import json
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from motionmodel.errors import Remedy


@dataclass(frozen=True)
class WorkerStarted:
    """The worker's own process id. Slicer starts it through a launcher, and knows only that one's."""

    pid: int


@dataclass(frozen=True)
class StageProgress:
    """The share of a stage that is done, from 0 to 1."""

    stage: str
    done: float


@dataclass(frozen=True)
class Refusal:
    """The parts of an ``InputError``."""

    cause: str
    remedies: tuple[Remedy, ...]


@dataclass(frozen=True)
class Message:
    """A request for a ``workflow``, or the result or ``Refusal`` that ends that workflow. With none, an event."""

    value: Any
    workflow: Callable[..., Any] | None = None


@functools.cache
def _converter() -> Any:
    from cattrs.preconf.json import make_converter  # Panels open before it is installed.

    return make_converter(detailed_validation=False)


def _name(found: Any) -> str:
    return f"{found.__module__}:{found.__qualname__}"


def encode(message: Message) -> bytes:
    """One line. numpy's numbers become Python's."""
    value, workflow = message.value, message.workflow and _name(message.workflow)
    parts = {"type": _name(type(value)), "value": _converter().unstructure(value), "workflow": workflow}
    return json.dumps(parts, default=lambda number: number.item()).encode() + b"\n"


def decode(line: bytes) -> Message | None:
    """None for a line that is not ours, since a launcher can print its own."""
    if not line.startswith(b'{"type": ') or not line.endswith(b"\n"):
        return None
    parts = json.loads(line)
    value = _converter().structure(parts["value"], pkgutil.resolve_name(parts["type"]))
    return Message(value, parts["workflow"] and pkgutil.resolve_name(parts["workflow"]))
