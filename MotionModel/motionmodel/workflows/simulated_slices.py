"""A simulated multi-slice acquisition on disk, with its truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Series
from motionmodel.io.dicom.writing import moments, new_study, write_slices
from motionmodel.io.images import write_series
from motionmodel.io.tables import write_table
from motionmodel.phantom.acquisition import Protocol, acquire
from motionmodel.phantom.breaths import Breath
from motionmodel.phantom.patient import Patient
from motionmodel.progress import Progress, part_of, silent

LAYOUTS = ("dicom", "dicom-per-position", "nrrd")
_START = datetime(2000, 1, 1, 12)


@dataclass(frozen=True, eq=False)
class SliceScan:
    """A scan to simulate: the patient's breath at each of ``protocol.times_s``, and one of ``LAYOUTS``."""

    protocol: Protocol
    breaths: Sequence[Breath]
    layout: str = LAYOUTS[0]

    def __post_init__(self) -> None:
        if self.layout not in LAYOUTS:
            raise InputError(f"There is no layout called '{self.layout}'.", f"choose from {', '.join(LAYOUTS)}")

    def write(self, folder: Path, patient: Patient, noise: float, progress: Progress = silent) -> None:
        """Write ``slices/`` and ``slices-truth.csv`` into ``folder``, which the caller makes atomic."""
        if patient.reference.source.modality == "US":
            raise InputError("Ultrasound is not acquired as a stack of slices.", "choose another contrast")
        scan = acquire(patient, self.protocol, self.breaths, noise, progress=progress)
        write_acquisition(folder / "slices", scan.series, self.layout, progress)
        times = self.protocol.times_s.round(6)
        rows = (
            (position, frame, times[index], round(self.breaths[index].depth, 4), *scan.displacements[index].round(4))
            for position, indices in enumerate(scan.series.positions)
            for frame, index in enumerate(indices)
        )
        write_table(folder / "slices-truth.csv", ("position", "frame", "time_s", "depth", "l", "p", "s"), rows)


def write_acquisition(folder: Path, series: Series, layout: str, progress: Progress = silent) -> None:
    """Write timed slices as one DICOM series, as one for each position, or as a NRRD sequence for each."""
    if layout == "nrrd":
        write_series(folder, series, compress=False)
        return
    # Scanners store whole numbers, unless the values are too small for that.
    whole = np.ptp(series.images[0].data) > 100
    frames = list(series.frames())
    study, modality = new_study("PHANTOM", _START), "CT" if series.source.modality == "CT" else "MR"
    groups = series.positions if layout == "dicom-per-position" else [np.arange(len(series))]
    for number, indices in enumerate(groups):
        images = [frames[index].image for index in indices]
        write_slices(
            folder,
            [replace(image, data=np.rint(image.data)) for image in images] if whole else images,
            study,
            modality,
            number + 1,
            "Simulated slices",
            acquired=moments(_START, (frames[index].time_s for index in indices)),
            attributes={"MRAcquisitionType": "2D"} if modality == "MR" else None,
            progress=part_of(progress, "Writing DICOM", number, len(groups)),
        )
