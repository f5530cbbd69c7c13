"""A connection to a server. It has no thread, so that it works in Slicer's event loop."""

from __future__ import annotations

import select
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from motionmodel.errors import InputError, check, run
from motionmodel.imaging import Volume
from motionmodel.live import LOOPBACK, USUAL_PORT, wire
from motionmodel.live.answers import LiveAnswer, as_problem

_TIMEOUT_S = 5.0
_READ_BYTES = 2**20
_LONGEST_READ_S = 0.05


class Connection:
    """With ``images``, each answer comes with its frame. Every failure is an ``InputError``."""

    def __init__(self, host: str = LOOPBACK, port: int = USUAL_PORT, images: bool = False) -> None:
        self._name, self._decoder, self._reader = f"{host}:{port}", wire.PacketDecoder(), wire.AnswerReader()
        try:
            self._socket = socket.create_connection((host, port), _TIMEOUT_S)
        except (OSError, OverflowError) as error:
            remedies = run("serve", "start a server"), check("port", "is the server's")
            raise InputError(f"Nothing answers at {self._name}.", *remedies) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if images:
            self.send(wire.pack_request("STT_IMAGE"))

    def close(self) -> None:
        self._socket.close()

    def send(self, data: bytes) -> None:
        with self._explained():
            self._socket.sendall(data)

    def send_frame(self, image: Volume, stamp_s: float) -> None:
        self.send(wire.pack_image(image, stamp_s))

    def receive(self, wait_s: float = 0.0) -> list[LiveAnswer]:
        """The answers that have come, oldest first, after waiting up to ``wait_s`` for one."""
        answers: list[LiveAnswer] = []
        deadline = time.monotonic() + max(wait_s, 0.0)
        with self._explained():
            while time.monotonic() < deadline + _LONGEST_READ_S:
                if not select.select([self._socket], [], [], 0 if answers else max(deadline - time.monotonic(), 0))[0]:
                    break
                if not (data := self._socket.recv(_READ_BYTES)):
                    if answers:
                        break
                    raise InputError("The server closed it.")
                answers += filter(None, map(self._reader.take, self._decoder.feed(data)))
        return answers

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            why = as_problem(error) if isinstance(error, InputError) else error
            raise InputError(f"The connection to {self._name} ended: {why}.", "check the server") from error
