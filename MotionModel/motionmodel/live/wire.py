"""OpenIGTLink messages, to and from frames and answers.

pyigtl packs and unpacks them. Its sockets are not used: they set no limit on a message's size, check no CRC, and
need threads, which starve in Slicer.
"""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import anycrc
import numpy as np
import pyigtl.messages
from pyigtl import ImageMessage, MessageBase, StringMessage, TransformMessage

from motionmodel.errors import InputError
from motionmodel.imaging import Source, Volume
from motionmodel.io.lazy_series import checked_grid, grey, on_one_grid
from motionmodel.live.answers import LiveAnswer

MOST_BYTES = 2**24 + 2**16
"""Of a message's body: 2048 × 2048 pixels of four bytes, and their description."""
MOST_TARGETS = 200
STATUS, DETAILS, IMAGE = "Status", "Details", "Cine"
"""Device names."""

# pyigtl's own comes from crcmod, which has no wheels, and is 30 times slower where pip finds no compiler.
CRC64 = pyigtl.messages.CRC64 = anycrc.Model("CRC64-ECMA-182").calc

_HEADER_BYTES = MessageBase.IGTL_HEADER_SIZE
_HEADER_START = re.compile(rb"\0[\1-\3][A-Za-z][\w ]*\0*")
_VERSION_AND_TYPE_BYTES = 14
_NAME_BYTES = 20
_MOST_LABEL_BYTES = 40_000
_WIDEST_MM = 2000.0
_SIGNS = {"lps": np.array([1.0, 1.0, 1.0]), "ras": np.array([-1.0, -1.0, 1.0])}


@dataclass(frozen=True, eq=False)
class Packet:
    """A whole message, with only its header read."""

    header: dict[str, Any]
    crc: int
    body: bytes = field(repr=False)

    @property
    def kind(self) -> str:
        return self.header["message_type"]

    def unpacked(self) -> Any:
        # Some senders leave the CRC at 0.
        if self.crc and self.crc != CRC64(self.body):
            raise InputError("A message was damaged on its way: its CRC is wrong.")
        message = MessageBase.create_message(self.kind)
        try:
            message.unpack(self.header, self.body)
        except NotImplementedError as error:
            raise InputError("Only part of an image was sent.", "send whole frames") from error
        except (struct.error, ValueError, KeyError, TypeError) as error:
            raise InputError(f"The content of a message is not that of its type, {self.kind}.") from error
        return message


class PacketDecoder:
    """Cuts a stream into packets. After an ``InputError`` the stream cannot be followed, and must be closed."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Packet]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER_BYTES:
            raw = bytes(buffer[:_HEADER_BYTES])
            if not _HEADER_START.fullmatch(raw[:_VERSION_AND_TYPE_BYTES]):
                raise InputError("This is not OpenIGTLink.")
            # A device's name is not used unless it is ours, and may be in any encoding.
            name = slice(_VERSION_AND_TYPE_BYTES, _VERSION_AND_TYPE_BYTES + _NAME_BYTES)
            header = MessageBase.parse_header(raw[: name.start] + bytes(_NAME_BYTES) + raw[name.stop :])
            header["device_name"] = raw[name].rstrip(b"\0").decode(errors="replace")
            if header["body_size"] > MOST_BYTES:
                raise InputError(f"A message of {header['body_size']} bytes is over the limit of {MOST_BYTES}.")
            if len(buffer) < (end := _HEADER_BYTES + header["body_size"]):
                return
            packet = Packet(header, int.from_bytes(raw[-8:], "big"), bytes(buffer[_HEADER_BYTES:end]))
            del buffer[:end]
            yield packet


def pack_image(image: Volume, stamp_s: float) -> bytes:
    """In RAS, because Slicer's OpenIGTLinkIF takes every image to be, whatever the message says."""
    known = image.data.dtype in ImageMessage.scalar_types.values()
    to_ras = np.diag([*_SIGNS["ras"], 1.0]) @ image.grid.affine
    return ImageMessage(image.data if known else image.data.astype(np.float32), to_ras, "ras", stamp_s, IMAGE).pack()


def unpack_image(packet: Packet) -> Volume:
    """A 2D frame in LPS, whichever of its axes is the thin one."""
    message, source = packet.unpacked(), Source("the live image")
    data, matrix = message.image, message.ijk_to_world_matrix
    if 1 not in data.shape[:3] or sorted(data.shape[:3])[1] < 2:
        raise InputError("The image is not 2D.", "send one slice at a time")
    if np.array_equal(matrix, np.eye(4)):
        raise InputError("The image has no geometry.", "send its pixel size, orientation and position in mm")
    if data.ndim == 4 and data.shape[3] not in (3, 4):
        raise InputError("The image is neither grey nor RGB.", "send its magnitude")
    to_lps = np.diag([*_SIGNS[message.world_coordinate_system], 1.0]) @ matrix
    grid = checked_grid(source.name, data.shape[2::-1], to_lps)
    if grid.extent.max() > _WIDEST_MM:
        raise InputError(f"The image is over {_WIDEST_MM:g} mm wide.", "send its geometry in mm")
    pixels = np.array(grey(data) if data.ndim == 4 else data)
    return on_one_grid(grid, 1, lambda _: pixels[None], source).read().images[0]


def pack_request(kind: str) -> bytes:
    """A message with no body, such as ``STT_IMAGE``."""
    message = MessageBase()
    message._message_type = kind
    return message.pack()


def check_labels(labels: Sequence[str]) -> None:
    """Refuse targets whose details would not fit in the 65,535 bytes of a STRING message."""
    if not 0 < len(labels) <= MOST_TARGETS or len(json.dumps(labels)) > _MOST_LABEL_BYTES:
        raise InputError("These targets do not fit in a message.", f"mark 1 to {MOST_TARGETS}, with short names")


def device_names(labels: Sequence[str]) -> list[str]:
    """Each label within the 20 ASCII characters of a device name. Names that would clash end in their number."""
    names = [re.sub(r"[^ -}]", "_", label)[:_NAME_BYTES].strip() for label in labels]
    clash = [not name or names.count(name) > 1 or name in (STATUS, DETAILS, IMAGE) for name in names]
    return [f"{name[: _NAME_BYTES - 4]}~{n + 1}" if clash[n] else name for n, name in enumerate(names)]


def pack_answer(answer: LiveAnswer, coordinates: str) -> bytes:
    """A transform for each target that has a position, and the details; and last, the status."""
    text = "valid" if answer.valid else f"invalid: {answer.problem}"
    # pyigtl 0.3 fails on any text that is not ASCII.
    status = StringMessage(text.encode("ascii", "backslashreplace").decode(), answer.stamp_s, STATUS)
    if not answer.valid and not answer.labels:
        return status.pack()
    devices, messages = device_names(answer.labels), []
    for device, position in zip(devices, answer.positions * _SIGNS[coordinates], strict=True):
        matrix = np.eye(4)
        matrix[:3, 3] = position
        if np.isfinite(position).all():
            messages.append(TransformMessage(matrix, answer.stamp_s, device))
    details = {
        "coordinates": coordinates,
        "horizon_ms": round(answer.horizon_ms, 1),
        "age_ms": round(answer.age_ms, 1),
        "stamped_on_arrival": answer.stamped_on_arrival,
        "devices": devices,
        "labels": answer.labels,
        "radius95_mm": answer.radii95_mm.astype(float).round(3).tolist(),
        "status": answer.status,
        "measured_and_assumed": answer.statement,
    }
    messages += [StringMessage(json.dumps(details), answer.stamp_s, DETAILS), status]
    return b"".join(message.pack() for message in messages)


class AnswerReader:
    """Puts answers together again from the packets of a server."""

    def __init__(self) -> None:
        self._parts: dict[str, Packet] = {}

    def take(self, packet: Packet) -> LiveAnswer | None:
        """The answer that this packet completes, if it does."""
        name = packet.header["device_name"]
        if packet.kind not in ("STRING", "TRANSFORM", "IMAGE"):
            return None
        if (packet.kind, name) != ("STRING", STATUS):
            if len(self._parts) <= MOST_TARGETS + 1:
                self._parts[name] = packet
            return None
        parts, self._parts, status = self._parts, {}, packet.unpacked()
        image = unpack_image(parts[IMAGE]) if IMAGE in parts and parts[IMAGE].kind == "IMAGE" else None
        answer = LiveAnswer(status.timestamp, image=image)
        if status.string != "valid":
            answer = replace(answer, problem=status.string.removeprefix("invalid: ") or "no reason was given")
            if DETAILS not in parts:
                return answer
        try:
            details = json.loads(parts[DETAILS].unpacked().string)
            positions = np.full((len(details["devices"]), 3), np.nan)
            for number, device in enumerate(details["devices"]):
                if answer.valid or device in parts:
                    positions[number] = parts[device].unpacked().matrix[:3, 3]
            return replace(
                answer,
                labels=tuple(details["labels"]),
                positions=positions * _SIGNS[details["coordinates"]],
                radii95_mm=np.array(details["radius95_mm"]),
                status=tuple(details["status"]),
                horizon_ms=details["horizon_ms"],
                age_ms=details["age_ms"],
                stamped_on_arrival=details.get("stamped_on_arrival", False),
                statement=details["measured_and_assumed"],
            )
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise InputError("The answers are not those of a MotionModel server.") from error
