"""A breathing trace as a DICOM waveform (PS3.3 C.10.9)."""

from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from motionmodel.errors import InputError
from motionmodel.io.csv_reader import unique
from motionmodel.io.dicom.frames import parsing_dicom, read_header, text
from motionmodel.io.limits import MAX_ROWS, check_limit


def is_waveform(path: Path) -> bool:
    return "WaveformSequence" in (dataset := read_header(path, "WaveformSequence", "Rows")) and "Rows" not in dataset


def _name(channel: Dataset) -> str:
    source = channel.get("ChannelSourceSequence")
    return str(channel.get("ChannelLabel") or (source and source[0].get("CodeMeaning")) or "amplitude")


def read_waveform(path: Path) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Times in seconds, values (samples, channels) in each channel's own unit, and the channels' names.

    Of a waveform that is mainly something else, such as an ECG, only the channels that are called respiratory count.
    """
    dataset = read_header(path)
    with parsing_dicom(path):
        for number, group in enumerate(dataset.WaveformSequence):
            names = [_name(channel) for channel in group.ChannelDefinitionSequence]
            wanted = [n for n, name in enumerate(names) if "resp" in name.lower() or "breath" in name.lower()]
            if wanted := wanted or list(range(len(names)) if text(dataset, "Modality") == "RESP" else ()):
                check_limit(path, group.NumberOfWaveformSamples, MAX_ROWS, "samples")
                values, rate_hz = (
                    np.array(dataset.waveform_array(number), float)[:, wanted],
                    float(group.SamplingFrequency),
                )
                if not (0 < rate_hz < np.inf and np.isfinite(values).all() and len(values)):
                    raise ValueError("its samples or their rate are not numbers")
                return np.arange(len(values)) / rate_hz, values, unique(names[n] for n in wanted)
    raise InputError(f"{path} is a DICOM waveform with no respiratory channel.", "give a trace of the breathing")
