"""Frames that are there twice: in a second export, or where two acquisitions meet."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from motionmodel.io.dicom.frames import DicomFrame
from motionmodel.io.dicom.pixels import read_pixels
from motionmodel.io.dicom.planes import slice_grids

_MOST_OVERLAP = 0.5
"""As a share of a volume's slices."""


def _place(frame: DicomFrame) -> tuple:
    return frame.position and tuple(round(value, 2) for value in frame.position), frame.orientation


def without_copies(frames: Sequence[DicomFrame]) -> list[DicomFrame]:
    """Of frames in order of acquisition. An export can renew UIDs and numbers, so the pixels decide.

    Equal pixels alone will not do, since a picture can freeze, and phases of a 4D-CT can share a slice.
    """
    digests = cache(lambda file: [zlib.crc32(image.tobytes()) for image in read_pixels(file)])
    alike: dict[tuple, list[DicomFrame]] = defaultdict(list)
    stamps: dict[tuple, set[str]] = defaultdict(set)
    for frame in frames:
        stamp = str(frame.clocks[:-1])
        alike[_place(frame), frame.index, frame.phase, frame.limb, frame.time_point, frame.acquisition, stamp].append(
            frame
        )
        stamps[_place(frame)].add(stamp)

    def pixels(frame: DicomFrame) -> int:
        return digests(frame.file)[frame.index]

    halves = [(group[: len(group) // 2], group[len(group) // 2 :]) for group in alike.values()]
    is_doubled = all(
        len(a) == len(b) and all(pixels(x) == pixels(y) for x, y in zip(a, b, strict=True)) for a, b in halves
    )
    copies = set()
    if is_doubled and len({pixels(frame) for frame in frames}) > 2:
        copies = {frame for _, second in halves for frame in second}
    for group in alike.values():
        is_timed = len(stamps[_place(group[0])]) > 1 and any(time % 1 > 0 for time in group[0].clocks[:-1])
        numbers, seen = Counter(frame.file.instance for frame in group), set()
        for frame in group if len(group) > 1 else ():
            if is_timed or (frame.file.instance and numbers[frame.file.instance] > 1):
                if (identity := (is_timed or frame.file.instance, pixels(frame))) in seen:
                    copies.add(frame)
                seen.add(identity)
    return [frame for frame in frames if frame not in copies]


def without_overlap(frames: Sequence[DicomFrame]) -> list[DicomFrame]:
    """Where a few slices of a volume were acquired again, the first of each."""
    volumes: dict[tuple, list[DicomFrame]] = defaultdict(list)
    for frame in frames:
        volumes[frame.file.series, frame.phase, frame.limb, frame.orientation].append(frame)
    again = set()
    for volume in volumes.values():
        places = slice_grids(volume)
        firsts = dict(zip(places[::-1], volume[::-1], strict=True))
        if len(volume) - len(firsts) < _MOST_OVERLAP * len(firsts) and max(Counter(places).values()) < 3:
            again |= set(volume) - set(firsts.values())
    return [frame for frame in frames if frame not in again]
