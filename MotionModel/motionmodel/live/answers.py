"""What the server says of a frame."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Volume

TAKEN = "another client is sending the images"


@dataclass(frozen=True, eq=False)
class LiveAnswer:
    """Where the targets are ``horizon_ms`` after a frame was acquired, or else a ``problem``.

    A lost target is a problem, and has NaN for its position. Any other problem leaves no position at all.

    Attributes:
        stamp_s: The frame's timestamp, in seconds since 1970; or, with no frame, when this was said.
        positions: (targets, 3) in LPS mm.
        age_ms: How old the frame was when it was answered.
        status: ``measured``, ``inferred`` or ``lost``, for each target.
        image: The frame, for those who asked for images.
        stamped_on_arrival: Its age leaves out the imaging delay, which must then be part of the latency.
    """

    stamp_s: float
    problem: str = ""
    labels: tuple[str, ...] = field(default=(), repr=False)
    positions: np.ndarray = field(default_factory=lambda: np.empty((0, 3)), repr=False)
    radii95_mm: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)
    horizon_ms: float = 0.0
    age_ms: float = 0.0
    statement: str = field(default="", repr=False)
    image: Volume | None = field(default=None, repr=False)
    status: tuple[str, ...] = field(default=(), repr=False)
    stamped_on_arrival: bool = False

    @property
    def valid(self) -> bool:
        return not self.problem


def as_problem(error: InputError) -> str:
    """An error as a status. The client may be any program, so no remedy names an input."""
    cause, verbs = error.cause.rstrip("."), {"advise": "", "give": "give the server "}
    offered = ", or ".join(verbs[r.action] + r.words for r in error.remedies if r.action in verbs)
    return "; ".join(filter(None, (cause[:1].lower() + cause[1:], offered)))
