"""A small patient, and a server on loopback that runs beside the test."""

import functools
import threading
import time
from contextlib import closing, contextmanager

import numpy as np

from motionmodel.imaging import Landmarks, Series
from motionmodel.lessons.patient import scanner
from motionmodel.live.client import Connection
from motionmodel.live.feed import Feed, Timing
from motionmodel.live.server import Server
from motionmodel.methods.table import TrackingInputs
from motionmodel.phantom import breathing

PATIENT_MS = 5000
"""A limit on age that a busy computer does not reach."""


@functools.cache
def breaths():
    return breathing(0.1 * np.arange(100), period_s=3.0)


@functools.cache
def cine():
    return scanner().patient.cine(0.1 * np.arange(100), breaths(), scanner().plane)


def first(count):
    return Series(cine().images[:count], cine().times_s[:count])


def landmarks():
    return Landmarks(("A vessel with a very long name", "Lung"), scanner().patient.landmarks.points[[1, 18]])


def request():
    return TrackingInputs(Series([]), scanner().model, None, landmarks(), [scanner().patient.tumour])


def truth(frame):
    patient = scanner().patient
    return patient.move([*landmarks().points, patient.tumour.centroid], breaths()[frame])


@contextmanager
def serving(feed=None, **options):
    server = Server(feed or Feed(request(), Timing(horizon_ms=0, max_age_ms=PATIENT_MS)), port=0, **options)
    stop, deadline = threading.Event(), time.monotonic() + 60
    thread = threading.Thread(target=server.run, args=[lambda: stop.is_set() or time.monotonic() > deadline])
    thread.start()
    try:
        yield server
    finally:
        stop.set()
        thread.join()


@contextmanager
def connected(server, **options):
    with closing(Connection(port=server.port, **options)) as connection:
        assert [answer.problem for answer in connection.receive(10)] == ["waiting for a frame"]
        yield connection


def answer_to(connection, image, age_s=0.0):
    stamp = time.time() - age_s
    connection.send_frame(image, stamp)
    return awaited(connection, lambda answer: abs(answer.stamp_s - stamp) < 1e-5)


def awaited(connection, wanted):
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        for answer in connection.receive(0.1):
            if wanted(answer):
                return answer
    raise AssertionError("the answer never came")
