import csv
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from motionmodel.imaging import Series
from motionmodel.io.annotations import write_landmarks, write_rois
from motionmodel.io.images import read_series, write_series
from motionmodel.io.models import write_model
from motionmodel.live import LOOPBACK, wire
from motionmodel.live.replay import replay
from motionmodel.methods.cine import track
from motionmodel.workflows.streaming import serve, write_serve_request
from Testing.live import rig

FRAMES = 12


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, request = tmp_path_factory.mktemp("live"), rig.request()
    write_series(folder / "cine.seq.nrrd", Series(rig.cine().images[:FRAMES], 0.15 * np.arange(FRAMES)))
    write_model(folder / "model", request.model)
    write_landmarks(folder / "points.mrk.json", request.landmarks)
    write_rois(folder / "tumour.seg.nrrd", request.rois)
    return folder


@contextmanager
def served(*options):
    command = [sys.executable, "-m", "motionmodel", "serve", "--port", "0", "--seconds", "60", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.match(r"Listening on 127\.0\.0\.1:(\d+)", process.stdout.readline())[1]
        finally:
            process.terminate()


def positions(path):
    with path.open(encoding="utf-8") as file:
        return {(row["frame"], row["label"]): [float(row[x]) for x in "lps"] for row in csv.DictReader(file)}


@pytest.mark.parametrize("with_model", [True, False])
def test_replay_and_serve_give_the_positions_of_track(cli, files, tmp_path, with_model):
    cine, options = (
        files / "cine.seq.nrrd",
        ["--landmarks", files / "points.mrk.json", "--roi", files / "tumour.seg.nrrd"],
    )
    options += ["--model", files / "model"] if with_model else ["--drawn-on", cine, "--drawn-on-frame", 0]
    cli("track", cine, *options, "--out", tmp_path / "tracked")
    with served(*options, "--horizon", 0, "--max-age", rig.PATIENT_MS) as port:
        said = cli("replay", cine, "--port", port, "--out", tmp_path / "live.csv")
    live, tracked = positions(tmp_path / "live.csv"), positions(tmp_path / "tracked" / "landmarks.csv")
    assert f"Sent {FRAMES} frame(s)" in said
    # On a busy computer a frame may be overtaken, and those after it then have another history.
    unbroken = [key for key, own in zip(tracked, live, strict=False) if key == own]
    assert len(unbroken) >= 6
    assert np.array([live[key] for key in unbroken]) == pytest.approx(
        np.array([tracked[key] for key in unbroken]), abs=0.01
    )
    assert live[str(FRAMES - 1), "Lung"] == pytest.approx(tracked[str(FRAMES - 1), "Lung"], abs=0.5)


def test_replay_keeps_the_cines_own_uneven_clock_for_a_server_that_never_answers():
    cine, packets = Series(rig.cine().images[:4], np.array([0, 0.1, 0.15, 0.35])), []

    def listen():
        decoder, (connection, _) = wire.PacketDecoder(), listener.accept()
        with connection:
            connection.settimeout(20)
            while data := connection.recv(2**16):
                packets.extend((packet.header["timestamp"], time.time()) for packet in decoder.feed(data))

    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.settimeout(20)
        (thread := threading.Thread(target=listen)).start()
        assert not list(replay(cine, port=listener.getsockname()[1], repeats=2))
        thread.join()
    stamps, arrivals = np.transpose(packets)
    assert np.diff(stamps)[1:] == pytest.approx([0.05, 0.2, 0.1, 0.1, 0.05, 0.2], abs=1e-4)
    assert np.all(arrivals > stamps - 1e-3)


def test_serve_listens_on_loopback_unless_told_otherwise(cli, files, monkeypatch):
    asked = []

    def refuse(address):
        asked.append(address)
        raise OSError("this test opens nothing")

    monkeypatch.setattr(socket, "create_server", refuse)
    for options in ([], ["--host", "scanner-side.invalid", "--port", 5000]):
        said = cli("serve", "--model", files / "model", "--landmarks", files / "points.mrk.json", *options, status=2)
        assert "cannot be listened on" in said
    assert asked == [("127.0.0.1", 18944), ("scanner-side.invalid", 5000)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model model", "no target"),
        ("--landmarks points.mrk.json", "with --drawn-on, or give a 3D model with --model"),
        ("--landmarks points.mrk.json --drawn-on cine.seq.nrrd", "--drawn-on-frame"),
        ("--model model --landmarks points.mrk.json --latency 600 --horizon 600", "over 1000 ms"),
        ("--model model --landmarks points.mrk.json --coordinates xyz", "ras or lps"),
    ],
)
def test_serve_refuses_what_it_cannot_serve(cli, files, monkeypatch, options, message):
    monkeypatch.chdir(files)
    assert message in cli("serve", "--port", 0, "--seconds", 0, *options.split(), status=2)


def test_replay_without_a_server_says_so_and_leaves_no_file(cli, files, tmp_path):
    with socket.socket() as reserved:
        reserved.bind((LOOPBACK, 0))
        port = reserved.getsockname()[1]
        said = cli("replay", files / "cine.seq.nrrd", "--port", port, "--out", tmp_path / "a.csv", status=2)
    assert "Start a server with `serve`, or check that --port" in said
    assert not list(tmp_path.iterdir())


def test_an_in_plane_result_is_handed_to_serve_with_its_own_reference(tmp_path):
    cine, request = rig.first(3), rig.request()
    served, events = write_serve_request(tmp_path, track(cine, None, request.landmarks, request.rois), cine), []
    assert serve(replace(served, port=0, seconds=0), notify=events.append).valid == 0
    assert [(event.host, event.port > 0) for event in events] == [(LOOPBACK, True)]
    assert read_series(tmp_path / "drawn-on.seq.nrrd").images[0].equals(cine.images[0])
