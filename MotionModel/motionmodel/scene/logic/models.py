"""A patient's model for a job: the saved one, the one that was fitted last, or the request that fits it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motionmodel import workflows
from motionmodel.imaging import Series
from motionmodel.motion import PatientModel
from motionmodel.scene.logic.job_files import JobFiles, job_files
from motionmodel.scene.logic.tasks import InThread, InWorker, Task


@dataclass(frozen=True)
class ModelFile:
    """A job finds the model at ``path``: either it is ``known`` and is there already, or ``fit`` will write it."""

    path: Path | None = None
    known: PatientModel | None = None
    fit: workflows.FitRequest | None = None
    checksum: int = 0


class FittedModels:
    """Remembers the last model that was fitted, so that another cine or method skips that step."""

    def __init__(self) -> None:
        self._fitted: dict[int, PatientModel] = {}

    def forget(self) -> None:
        self._fitted.clear()

    def write(
        self, files: JobFiles, volumes: Sequence[Series], saved: PatientModel | None = None, device: str | None = None
    ) -> ModelFile:
        """Write the model if it is known, and otherwise the volumes. This is slow, and does not touch the scene."""
        from motionmodel.io.models import write_model

        if saved is None and not volumes:
            return ModelFile()
        path, checksum = files.new(".model", "the 3D image"), _checksum(volumes)
        if (known := saved or self._fitted.get(checksum)) is None:
            request = workflows.FitRequest(tuple(map(files.write, volumes)), path, device=device)
            return ModelFile(path, None, request, checksum)
        write_model(path, known)
        return ModelFile(path, known)

    def read(self, file: ModelFile) -> Task:
        """Returns the model, and remembers it if it has just been fitted. None if there is none."""
        from motionmodel.io.models import read_model

        if (fit := file.fit) is None or not fit.out.exists():
            return file.known
        self._fitted = {file.checksum: (yield InThread("Reading the model", lambda _: read_model(fit.out)))}
        return self._fitted[file.checksum]

    def fit(self, file: ModelFile) -> Task:
        """Returns the model, fitted if need be."""
        if file.fit is not None:
            yield InWorker("Fitting the model", workflows.fit, file.fit)
        return (yield from self.read(file))

    def of(self, volumes: Sequence[Series]) -> Task:
        """Returns the model of these volumes."""
        with job_files() as files:
            return (yield from self.fit((yield InThread("Writing the images", lambda _: self.write(files, volumes)))))


def _checksum(volumes: Sequence[Series]) -> int:
    total = 0
    for image in (image for series in volumes for image in series.images):
        for part in (image.data, image.grid.affine):
            total = zlib.crc32(np.ascontiguousarray(part).data, total)
    return zlib.crc32(repr([series.source for series in volumes]).encode(), total)
