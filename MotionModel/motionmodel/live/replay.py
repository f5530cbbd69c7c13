"""Streaming a recorded cine as a scanner would."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from motionmodel.errors import InputError, give
from motionmodel.imaging import Series
from motionmodel.live import LOOPBACK, USUAL_PORT
from motionmodel.live.answers import TAKEN, LiveAnswer
from motionmodel.live.client import Connection
from motionmodel.progress import Progress, silent

_GREETING_S = 2.0
_INITIALISATION_S = 20.0
_TICKS_PER_S = 100_000
"""Timestamps are whole ticks, by which an answer finds its frame."""


@dataclass(frozen=True, eq=False)
class Reply:
    """The answer to a frame, and the time from the frame's timestamp until it came. Both count on through repeats."""

    frame: int
    time_s: float
    answer: LiveAnswer
    delay_ms: float


class _Stream:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sent: dict[int, tuple[int, float]] = {}
        self.is_answered = bool(connection.receive(_GREETING_S))
        """Ours greets a client. Another server, such as Slicer's, only takes the images."""

    def send(self, cine: Series, frame: int, time_s: float, stamp_s: float) -> None:
        tick = round(stamp_s * _TICKS_PER_S)
        if self.is_answered:
            self._sent[tick] = frame, time_s
        self._connection.send_frame(cine.images[frame % len(cine)], tick / _TICKS_PER_S)

    def replies(self, until_s: float, or_all_answered: bool = False) -> Iterator[Reply]:
        while (wait_s := until_s - time.time()) > 0 and (self._sent or not or_all_answered):
            for answer in self._connection.receive(wait_s):
                if answer.problem == TAKEN:
                    raise InputError(f"The server refuses the frames: {TAKEN}.", "stop that one, or use another server")
                if (tick := round(answer.stamp_s * _TICKS_PER_S)) in self._sent:
                    reply = Reply(*self._sent[tick], answer, 1000 * (time.time() - tick / _TICKS_PER_S))
                    self._sent = {later: sent for later, sent in self._sent.items() if later > tick}
                    yield reply


def replay(
    cine: Series, host: str = LOOPBACK, port: int = USUAL_PORT, repeats: int = 1, progress: Progress = silent
) -> Iterator[Reply]:
    """Send each frame when it is due, stamped with that moment, and yield the answers. An overtaken frame has none.

    The clock stops after the first frame of each plane until it is answered, as a server takes time to initialise.
    """
    if not cine.images[0].grid.is_slice:
        raise InputError(f"{cine.source.name} is 3D, not a cine.", "replay 2D frames")
    if repeats < 1:
        raise InputError(f"A cine cannot be sent {repeats} times.", give("repeats", "1 or more"))
    times = [frame.time_s for frame in cine.frames()]
    length_s, firsts = times[-1] + (cine.interval_s or 1.0), {int(frames[0]) for frames in cine.positions}
    with closing(Connection(host, port)) as connection:
        stream, start_s = _Stream(connection), time.time()
        for frame in range(repeats * len(cine)):
            progress("Replaying", frame / (repeats * len(cine)))
            time_s = frame // len(cine) * length_s + times[frame % len(cine)]
            yield from stream.replies(start_s + time_s)
            stream.send(cine, frame, time_s, start_s + time_s)
            if frame in firsts:
                yield from stream.replies(time.time() + _INITIALISATION_S, or_all_answered=True)
                start_s = time.time() - time_s
        yield from stream.replies(time.time() + _INITIALISATION_S, or_all_answered=True)
