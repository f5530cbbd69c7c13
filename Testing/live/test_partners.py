"""A source that is a server, as PLUS is; frames with no timestamps, as Slicer sends; and recording."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from queue import Queue

import numpy as np
import pyigtl
import pytest

from motionmodel.errors import InputError
from motionmodel.io.images import read_series
from motionmodel.io.results import read_result
from motionmodel.live import LOOPBACK, wire
from motionmodel.live.client import Connection
from motionmodel.live.feed import Timing
from motionmodel.methods.cine import track
from motionmodel.workflows.streaming import serve, write_serve_request
from Testing.live import rig


def test_the_server_takes_images_from_a_source_that_listens_and_connects_again():
    with socket.create_server((LOOPBACK, 0)) as source, rig.serving(source=source.getsockname()) as server:
        source.settimeout(20)
        with rig.connected(server) as watcher:
            for frame in (3, 4):
                with source.accept()[0] as link:
                    image, probe = rig.cine().images[frame], pyigtl.TransformMessage(np.eye(4), device_name="Probe")
                    message = pyigtl.ImageMessage(image.data, image.grid.affine, "lps", time.time(), "Image_Reference")
                    link.sendall(probe.pack() + message.pack())
                    answer = rig.awaited(watcher, lambda answer: answer.valid)
                    assert answer.positions == pytest.approx(rig.truth(frame), abs=2)
                    assert b"STRING" in link.recv(2**16)
                rig.awaited(watcher, lambda answer: "has gone" in answer.problem)


def test_the_crc_is_openigtlinks():
    """pyigtl's own function is ours too by now, so the truth is the catalogue's check value of CRC-64/ECMA-182."""
    assert wire.CRC64(b"123456789") == 0x6C40DF5F0B497347


@contextmanager
def served(request):
    events = Queue()
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(serve, request, notify=events.put)
        try:
            with closing(Connection(port=events.get(timeout=30).port)) as connection:
                yield connection, job
        finally:
            request.stop_file.touch()


@pytest.mark.parametrize("with_model", [True, False])
def test_the_panels_server_takes_unstamped_frames_and_records_what_it_answered(tmp_path, with_model):
    given, cine = rig.request(), rig.first(2)
    request = write_serve_request(tmp_path, track(cine, given.model if with_model else None, rois=given.rois), cine)
    timing, out = Timing(horizon_ms=0, max_age_ms=rig.PATIENT_MS), tmp_path / "recording"
    request, answers = replace(request, port=0, timing=timing, record=out, stop_file=tmp_path / "stop"), []
    with served(request) as (connection, job):
        for image in rig.first(5):
            time.sleep(0.05)
            connection.send_frame(image, 0.0)
            answers.append(rig.awaited(connection, lambda answer: answer.valid))
    assert job.result().recorded == 5
    assert all(answer.stamped_on_arrival for answer in answers)
    recorded, stamps = read_series(out / "cine.seq.nrrd"), np.array([answer.stamp_s for answer in answers])
    assert all(a.equals(b) for a, b in zip(recorded, rig.first(5), strict=True))
    assert recorded.times_s == pytest.approx(stamps - stamps[0], abs=1e-4)
    positions = np.array([answer.positions for answer in answers])
    assert read_result(out).trajectories(0).positions == pytest.approx(positions, abs=0.05)
    with pytest.raises(InputError, match="holds a recording"):
        serve(request)
    with pytest.raises(InputError, match="no recording"):
        serve(replace(request, overwrite=True))
    assert len(read_result(out)) == 5
