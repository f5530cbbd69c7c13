"""How PLUS and TrackRAD store a cine in an ordinary image file."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from motionmodel.errors import InputError
from motionmodel.io.lazy_series import LazySeries, as_frames, with_times
from motionmodel.io.limits import damaged, parsing, read_text

FRAME_RATE_FILE = "frame-rate.json"


def is_plus(header: Mapping[str, Any]) -> bool:
    return "Seq_Frame0000_Timestamp" in header or _lists_frames(header)


def _lists_frames(header: Mapping[str, Any]) -> bool:
    return header.get("Kinds", "").endswith("list") or any(key.startswith("Seq_Frame0001_") for key in header)


def plus_recording(series: LazySeries, header: Mapping[str, Any]) -> LazySeries:
    """PLUS describes each frame in the header. Its images lie in the probe's space, and 1 mm means uncalibrated."""
    if len(series) == 1 and not series.grids[0].is_slice and _lists_frames(header):
        series = as_frames(series, 2)
    missing = {"orientation", "spacing"} if np.all(series.grids[0].spacing[:2] == 1) else {"orientation"}
    series = replace(series, source=replace(series.source, modality="US", missing=frozenset(missing)))
    prefixes = [f"Seq_Frame{index:04}_" for index in range(len(series))]
    valid = [
        n for n, key in enumerate(prefixes) if header.get(key + "ImageStatus", header.get(key + "Status")) != "INVALID"
    ]
    if not valid:
        raise damaged(series.source.name, "all its frames are marked invalid")
    if len(valid) < len(series):
        series = series.taken(valid).noted(f"{len(series) - len(valid)} frames are marked invalid, and are left out.")
    for key in ("Timestamp", "UnfilteredTimestamp"):
        if any(prefixes[index] + key in header for index in valid):
            return with_times(series, np.array([header[prefixes[index] + key] for index in valid], float))
    return series


def trackrad_or_plain(series: LazySeries, path: Path) -> LazySeries:
    """TrackRAD puts time on the first axis of a MetaImage, and the frame rate in its case's folder."""
    if len(series) > 1 or series.grids[0].is_slice:
        return series
    parents = path.resolve().parents
    cases = [parents[n + 1] for n in range(min(2, len(parents) - 1)) if parents[n].name in ("images", "targets")]
    rates = [folder / FRAME_RATE_FILE for folder in (parents[0], *cases) if (folder / FRAME_RATE_FILE).is_file()]
    if not rates and not re.fullmatch(r"[A-Z]_\d+_(frames|labels)\d*", path.stem):
        return series
    series = replace(as_frames(series, 0), source=replace(series.source, modality="MR"))
    if not rates:
        return series
    with parsing(rates[0], "JSON for a frame rate"):
        rate = float(json.loads(read_text(rates[0])))
    if not 0 < rate < 1e4:
        raise InputError(f"{rates[0]} gives a frame rate of {rate}.", "put the frames per second in it")
    return replace(series, times_s=np.arange(len(series)) / rate)
