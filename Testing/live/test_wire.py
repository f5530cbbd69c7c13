import struct
from contextlib import suppress

import numpy as np
import pyigtl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.live import wire
from motionmodel.live.answers import LiveAnswer

PIXELS = np.arange(12 * 10, dtype=np.int16).reshape(1, 12, 10)
GRID = Grid.build((10, 12, 1), (1.5, 2, 5), (10, -20, 30), Rotation.from_rotvec([0.3, -1, 0.5]).as_matrix())
FLIP = np.diag([-1.0, -1, 1, 1])


def received(data):
    (packet,) = wire.PacketDecoder().feed(data)
    return wire.unpack_image(packet)


def test_an_image_goes_out_in_ras_placed_by_its_centre_as_the_protocol_says():
    data = wire.pack_image(Volume(PIXELS, GRID), 1000.25)
    assert struct.unpack(">H12s20sII", data[:42]) == (
        1,
        b"IMAGE".ljust(12, b"\0"),
        b"Cine".ljust(20, b"\0"),
        1000,
        2**30,
    )
    _, components, _, _, system, *rest = struct.unpack(">H4B3H12f", data[58:118])
    assert (components, system, rest[:3]) == (1, 1, [10, 12, 1])
    assert rest[3:6] == pytest.approx(GRID.affine[:3, 0] * (-1, -1, 1))
    assert rest[12:] == pytest.approx(GRID.centre * (-1, -1, 1))


@pytest.mark.parametrize(
    ("pixels", "matrix", "system"),
    [
        (PIXELS, GRID.affine, "lps"),
        (PIXELS, FLIP @ GRID.affine, "ras"),
        (PIXELS.astype(np.float64), GRID.affine, "lps"),
        (PIXELS[0], GRID.affine[:, [2, 0, 1, 3]], "lps"),  # pyigtl makes i the thin axis of a 2D array.
        (np.stack([PIXELS.astype(np.uint8)] * 3, axis=-1), GRID.affine, "lps"),
    ],
)
def test_every_way_of_sending_a_slice_gives_the_same_frame(pixels, matrix, system):
    message = pyigtl.ImageMessage(pixels, matrix, system, device_name="Échographe")
    message.header_version, message.metadata = 2, {"Probe": "C5"}
    image = received(message.pack())
    assert image.grid.matches(GRID)
    assert np.abs(image.data - PIXELS).max() <= 1


@pytest.mark.parametrize(
    ("pixels", "matrix", "problem"),
    [
        (PIXELS, None, "no geometry"),
        (np.zeros((4, 12, 10), np.uint8), GRID.affine, "not 2D"),
        (np.zeros((1, 12, 10, 2), np.uint8), GRID.affine, "neither grey nor RGB"),
        (PIXELS, GRID.affine * np.nan, "not a number"),
        (np.zeros((1, 300, 300), np.uint8), np.diag([10.0, 10, 10, 1]), "mm wide"),
    ],
)
def test_an_unusable_image_is_refused_with_its_cause(pixels, matrix, problem):
    with pytest.raises(InputError, match=problem):
        received(pyigtl.ImageMessage(pixels, matrix).pack())


def test_a_changed_pixel_fails_the_crc():
    data = bytearray(wire.pack_image(Volume(PIXELS, GRID), 1.0))
    data[-1] ^= 1
    with pytest.raises(InputError, match="CRC"):
        received(bytes(data))


@given(st.integers(1, 400))
def test_messages_are_found_however_the_stream_is_cut(piece):
    data, decoder = (
        wire.pack_request("GET_STATUS") + 2 * wire.pack_image(Volume(PIXELS, GRID), 1.0),
        wire.PacketDecoder(),
    )
    packets = [packet for start in range(0, len(data), piece) for packet in decoder.feed(data[start : start + piece])]
    assert [packet.kind for packet in packets] == ["GET_STATUS", "IMAGE", "IMAGE"]
    assert np.array_equal(wire.unpack_image(packets[2]).data, PIXELS)


@given(st.integers(0, 129), st.binary(min_size=1, max_size=8))
def test_a_garbled_description_gives_a_frame_or_an_input_error(place, garble):
    data = bytearray(wire.pack_image(Volume(PIXELS, GRID), 1.0))
    data[place : place + len(garble)] = garble
    data[50:58] = bytes(8)  # With no CRC, the garble reaches the parser.
    with suppress(InputError):
        for packet in wire.PacketDecoder().feed(bytes(data)):
            assert packet.kind != "IMAGE" or wire.unpack_image(packet).grid.is_slice


@given(st.lists(st.sampled_from(["Status", "", "é" * 30, "x" * 21, "x" * 22]) | st.text(max_size=25), max_size=6))
def test_any_labels_come_back_each_with_its_own_position(labels):
    positions, reader = np.arange(3.0 * len(labels)).reshape(-1, 3), wire.AnswerReader()
    data = wire.pack_answer(LiveAnswer(5.0, "", tuple(labels), positions, np.ones(len(labels))), "ras")
    *_, answer = map(reader.take, wire.PacketDecoder().feed(data))
    assert (answer.labels, answer.positions.tolist()) == (tuple(labels), positions.tolist())


def test_the_most_targets_with_the_longest_names_fit_in_one_answer():
    count = wire.MOST_TARGETS
    wire.check_labels(labels := ('"' * 97,) * count)
    with pytest.raises(InputError, match="short names"):
        wire.check_labels(('"' * 99,) * count)
    answer = LiveAnswer(5.0, "", labels, np.zeros((count, 3)), np.full(count, 123.456))
    *_, back = map(wire.AnswerReader().take, wire.PacketDecoder().feed(wire.pack_answer(answer, "lps")))
    assert len(back.positions) == count
