"""The server: frames in from one client, and answers out to all."""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from motionmodel.errors import InputError, give, omit
from motionmodel.imaging import Volume
from motionmodel.live import LOOPBACK, USUAL_PORT, wire
from motionmodel.live.answers import TAKEN, LiveAnswer, as_problem
from motionmodel.live.feed import Feed
from motionmodel.tracking.tracker import Update

MOST_CLIENTS = 16

_STOP_CHECK_S = 0.1
_RETRY_S = 1.0
_CONNECTING_S = 5.0


class _Client(asyncio.Protocol):
    """One connection. While it is not reading, only the newest answer waits for it."""

    def __init__(self, server: Server) -> None:
        self._server, self._decoder = server, wire.PacketDecoder()
        self._blocked, self._waiting = False, b""
        self.wants_images = False
        self.closed = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(0)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server.join(self)

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()
        self._server.leave(self)

    def data_received(self, data: bytes) -> None:
        try:
            for packet in self._decoder.feed(data):
                if packet.kind == "IMAGE":
                    self._server.offer(self, packet)
                elif packet.kind in ("STT_IMAGE", "STP_IMAGE"):
                    self.wants_images = packet.kind == "STT_IMAGE"
        except InputError as error:
            self.dismiss(as_problem(error))

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked, waiting, self._waiting = False, self._waiting, b""
        self.send(waiting)

    def send(self, data: bytes) -> None:
        if self._blocked:
            self._waiting = data
        elif not self._transport.is_closing():
            self._transport.write(data)

    def tell(self, problem: str) -> None:
        self.send(wire.pack_answer(LiveAnswer(time.time(), problem), "lps"))

    def dismiss(self, problem: str) -> None:
        self.tell(problem)
        if self._blocked:
            self._transport.abort()
        else:
            self._transport.close()


class Server:
    """Listens from when it is made, and serves in ``run``. Port 0 takes any free one, which ``port`` then gives.

    Frames are tracked in another thread, so that an answer lapses on time even while a frame takes long. ``counts``
    has the frames that were answered ``valid`` or ``invalid``, and those ``overtaken`` by a newer one.

    It also connects to a ``source`` of images that is itself a server, again whenever that ends, and treats it as any
    client. With ``accept_unstamped``, a frame that has no timestamp is stamped as it arrives.
    """

    def __init__(
        self,
        feed: Feed,
        host: str = LOOPBACK,
        port: int = USUAL_PORT,
        coordinates: str = "ras",
        source: tuple[str, int] | None = None,
        accept_unstamped: bool = False,
    ) -> None:
        if coordinates not in ("ras", "lps"):
            raise InputError(f"There are no coordinates called {coordinates}.", give("coordinates", "ras or lps"))
        wire.check_labels(feed.labels)
        if not host.strip():
            raise InputError("The address is empty.", give("host", "one of this computer's"), omit("host"))
        try:
            self._socket = socket.create_server((host, port))
        except (OSError, OverflowError) as error:
            others = give("port", "another port"), give("host", "another address")
            raise InputError(f"{host}:{port} cannot be listened on: {error}.", *others) from error
        self.host, self.port = self._socket.getsockname()
        self.counts: Counter[str] = Counter()
        self._feed, self._coordinates = feed, coordinates
        self._source, self._accept_unstamped = source, accept_unstamped
        self._clients: set[_Client] = set()
        self._sender: _Client | None = None
        self._followed: _Client | None = None
        self._newest: tuple[_Client, wire.Packet, float] | None = None
        self._arrived = asyncio.Event()
        self._heard = 0.0
        self._lapse: asyncio.TimerHandle | None = None

    def run(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Serve until ``should_stop``, or a keyboard interrupt."""
        with self._socket, ThreadPoolExecutor(1) as thread:
            asyncio.run(self._serve(thread, should_stop))

    def join(self, client: _Client) -> None:
        if len(self._clients) >= MOST_CLIENTS:
            client.dismiss(f"the server has {MOST_CLIENTS} clients already")
        else:
            self._clients.add(client)
            client.tell("waiting for a frame")

    def leave(self, client: _Client) -> None:
        self._clients.discard(client)
        if client is self._sender:
            self._sender = self._newest = None
            self._announce(LiveAnswer(time.time(), "the sender of the images has gone"))

    def offer(self, client: _Client, packet: wire.Packet) -> None:
        silent_ms = 1000 * (time.monotonic() - self._heard)
        if self._sender not in (None, client) and silent_ms <= self._feed.timing.max_age_ms:
            client.tell(TAKEN)
            return
        self.counts["overtaken"] += self._newest is not None
        stamp_s = time.time() if self._stamps_on_arrival(packet) else packet.header["timestamp"]
        self._sender, self._heard, self._newest = client, time.monotonic(), (client, packet, stamp_s)
        self._arrived.set()

    def _stamps_on_arrival(self, packet: wire.Packet) -> bool:
        return self._feed.timing.stamp_on_arrival or (self._accept_unstamped and not packet.header["timestamp"])

    async def _connect(self, host: str, port: int) -> None:
        loop, is_told = asyncio.get_running_loop(), False
        while True:
            try:
                async with asyncio.timeout(_CONNECTING_S):
                    _, client = await loop.create_connection(lambda: _Client(self), host, port)
                is_told = False
                await client.closed.wait()
            except (OSError, UnicodeError):
                if not is_told:
                    logging.getLogger(__name__).warning("Nothing answers at %s:%d yet. Trying again.", host, port)
                is_told = True
            await asyncio.sleep(_RETRY_S)

    async def _serve(self, thread: ThreadPoolExecutor, should_stop: Callable[[], bool]) -> None:
        listener = await asyncio.get_running_loop().create_server(lambda: _Client(self), sock=self._socket)
        tracking = asyncio.create_task(self._track(thread))
        tasks = [tracking, *([asyncio.create_task(self._connect(*self._source))] if self._source else [])]
        try:
            while not should_stop() and not any(task.done() for task in tasks):
                await asyncio.sleep(_STOP_CHECK_S)
        finally:
            listener.close()
            for task in tasks:
                task.cancel()
            for client in list(self._clients):
                client.dismiss("the server has stopped")
            for task in tasks:
                with suppress(asyncio.CancelledError):
                    await task
            await asyncio.sleep(0)  # Connections close on the loop's next turn.

    async def _track(self, thread: ThreadPoolExecutor) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            if self._newest is None:
                continue
            (client, packet, stamp_s), self._newest = self._newest, None
            image, found = await asyncio.wrap_future(thread.submit(self._follow, client, packet, stamp_s))
            if client is self._sender:
                now_s = time.time()
                answer = (
                    LiveAnswer(stamp_s, found) if isinstance(found, str) else self._feed.answer(found, stamp_s, now_s)
                )
                self.counts["valid" if answer.valid else "invalid"] += 1
                sent_s, on_arrival = packet.header["timestamp"], self._stamps_on_arrival(packet)
                self._announce(replace(answer, stamp_s=sent_s or stamp_s, stamped_on_arrival=on_arrival), image)

    def _follow(self, client: _Client, packet: wire.Packet, stamp_s: float) -> tuple[Volume | None, Update | str]:
        """The frame if it can be read, and its update or what is wrong with it."""
        image = None
        try:
            image = wire.unpack_image(packet)
            if problem := self._feed.timing.problem(stamp_s, time.time()):
                return image, problem
            if self._followed not in (None, client):
                self._feed.restart()
            self._followed = client
            return image, self._feed.follow(image, stamp_s)
        except InputError as error:
            return image, as_problem(error)
        except Exception as error:  # Whatever one frame holds, the next must still be answered.
            logging.getLogger(__name__).warning("A live frame could not be tracked: %r", error)
            self._feed.restart()
            return image, "the frame could not be tracked"

    def _withdraw(self) -> None:
        self._announce(
            LiveAnswer(time.time(), f"stale: no frame has been tracked for {self._feed.timing.max_age_ms:g} ms")
        )

    def _announce(self, answer: LiveAnswer, image: Volume | None = None) -> None:
        if self._lapse is not None:
            self._lapse.cancel()
        if answer.valid:
            self._lapse = asyncio.get_running_loop().call_later(self._feed.timing.max_age_ms / 1000, self._withdraw)
        plain, viewers = wire.pack_answer(answer, self._coordinates), any(c.wants_images for c in self._clients)
        shown = wire.pack_image(image, answer.stamp_s) if viewers and image is not None else b""
        for client in list(self._clients):
            client.send(shown + plain if client.wants_images else plain)
