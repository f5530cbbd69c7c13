import socket
import struct
import threading
import time

import numpy as np
import pyigtl
import pytest

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.live import LOOPBACK, wire
from motionmodel.live.feed import Feed, Timing
from motionmodel.live.replay import replay
from Testing.live import rig


@pytest.fixture(scope="module")
def server():
    with rig.serving() as server:
        yield server


class Gated(Feed):
    """Takes over each frame for as long as the test likes."""

    def __init__(self, timing):
        super().__init__(rig.request(), timing)
        self.busy, self.go = threading.Event(), threading.Event()

    def follow(self, image, stamp_s):
        self.busy.set()
        assert self.go.wait(20)
        return super().follow(image, stamp_s)


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_pyigtls_own_client_gets_transforms_in_ras_and_a_status(server):
    image, client = rig.cine().images[12], pyigtl.OpenIGTLinkClient(LOOPBACK, server.port)
    try:
        assert client.wait_for_message("Status", 10).string == "invalid: waiting for a frame"
        client.send_message(pyigtl.ImageMessage(image.data, image.grid.affine, "lps", device_name="MR"), wait=False)
        assert client.wait_for_message("Status", 20).string == "valid"
        transforms = {m.device_name: m.matrix for m in client.get_latest_messages() if m.message_type == "TRANSFORM"}
    finally:
        client.stop()
    tumour = rig.request().rois[0].name
    assert set(transforms) == {"A vessel with a very", "Lung", tumour}
    assert transforms[tumour][:3, 3] == pytest.approx(rig.truth(12)[2] * (-1, -1, 1), abs=1.5)


def test_the_newest_frame_wins():
    feed = Gated(Timing(horizon_ms=0, max_age_ms=rig.PATIENT_MS))
    with rig.serving(feed) as server, rig.connected(server) as scanner:
        for frame in range(13):
            scanner.send_frame(rig.cine().images[frame], last := time.time())
            assert feed.busy.wait(20)
        until(lambda: server.counts["overtaken"] == 11)
        feed.go.set()
        answer = rig.awaited(scanner, lambda answer: abs(answer.stamp_s - last) < 1e-5)
    assert answer.positions[2] == pytest.approx(rig.truth(12)[2], abs=1.0)
    assert (server.counts["valid"], server.counts["invalid"]) == (2, 0)


def test_a_position_lapses_even_while_a_frame_is_taking_long():
    feed = Gated(Timing(max_age_ms=300))
    feed.go.set()
    with rig.serving(feed) as server, rig.connected(server) as scanner:
        assert any(rig.answer_to(scanner, image).valid for image in rig.cine().images[:20])
        feed.go.clear()
        scanner.send_frame(rig.cine().images[20], time.time())
        assert "no frame has been tracked" in rig.awaited(scanner, lambda answer: True).problem
        feed.go.set()
        assert rig.awaited(scanner, lambda answer: True).problem.startswith("stale: the frame is")


def test_a_viewer_sees_the_frames_and_hears_when_their_sender_goes(server):
    image = rig.cine().images[5]
    with rig.connected(server, images=True) as viewer:
        with rig.connected(server) as scanner:
            sent = rig.answer_to(scanner, image)
            with pytest.raises(InputError, match="another client"):
                list(replay(rig.first(2), port=server.port))
            (seen,) = viewer.receive(10)
            assert sent.image is None
            assert seen.image.equals(image)
            assert np.array_equal(seen.positions, sent.positions)
        assert "has gone" in rig.awaited(viewer, lambda answer: True).problem


def header(kind, size):
    return struct.pack(">H12s20sQQQ", 1, kind, b"", 0, size, 0)


@pytest.mark.parametrize(
    ("data", "reply"),
    [
        (b"Hello, is this the printer? " * 5, b"not OpenIGTLink"),
        (header(b"IMAGE", wire.MOST_BYTES + 1), b"over the limit"),
    ],
)
def test_a_client_that_sends_rubbish_is_told_so_and_dropped(server, data, reply):
    with rig.connected(server) as scanner:
        with socket.create_connection((LOOPBACK, server.port), 10) as stranger, stranger.makefile("rb") as said:
            stranger.sendall(data)
            assert reply in said.read()
        assert rig.answer_to(scanner, rig.cine().images[0]).valid


def test_the_feed_survives_a_dropped_sender_and_bad_frames(server):
    image = rig.cine().images[0]
    with socket.create_connection((LOOPBACK, server.port), 10) as dropped:
        dropped.sendall(wire.pack_image(image, time.time())[:500])
    with rig.connected(server) as scanner:
        scanner.send(header(b"POLYDATA", 3) + b"abc" + header(b"IMAGE", 3) + b"abc")
        rig.awaited(scanner, lambda answer: "not that of its type" in answer.problem)
        assert not rig.answer_to(scanner, Volume(np.ones((1, 2, 2)), image.grid.cropped((30, 30, 0), (2, 2, 1)))).valid
        assert "synchronise the clocks" in rig.answer_to(scanner, image, age_s=3600).problem
        assert rig.answer_to(scanner, image).valid


def test_a_viewer_that_stops_reading_holds_nobody_up_and_then_gets_the_newest(server):
    large = Volume(np.zeros((1, 700, 700), np.float32), Grid.build((700, 700, 1), 0.5))
    with rig.connected(server, images=True) as viewer, rig.connected(server) as scanner:
        last = [rig.answer_to(scanner, large, age_s=60) for _ in range(20)][-1]
        seen = []
        rig.awaited(viewer, lambda answer: seen.append(answer) or answer.stamp_s == last.stamp_s)
    assert len(seen) < 15


def test_frames_from_another_clock_can_be_stamped_on_arrival():
    feed = Feed(rig.request(), Timing(horizon_ms=0, max_age_ms=rig.PATIENT_MS, stamp_on_arrival=True))
    with rig.serving(feed, coordinates="lps") as server:
        with rig.connected(server) as scanner:
            answer = rig.answer_to(scanner, rig.cine().images[0], age_s=3600)
        with pytest.raises(InputError, match="cannot be listened on"):
            type(server)(feed, port=server.port)
    assert answer.positions == pytest.approx(rig.truth(0), abs=1.0)
