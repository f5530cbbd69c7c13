"""A job's inputs as temporary files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from motionmodel.errors import InputError
from motionmodel.imaging import Series


class JobFiles:
    """The files have neutral names, since a node's name can be a patient's. ``names`` says what messages call them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: dict[Path, str] = {}

    def new(self, suffix: str, name: str) -> Path:
        path = self.folder / f"file{len(self.names)}{suffix}"
        self.names[path] = name
        return path

    def write(self, series: Series) -> Path:
        from motionmodel.io.images import write_series

        path = self.new(".seq.nrrd", series.source.name)
        write_series(path, series, compress=False)
        return path

    def write_table(self, name: str, columns: dict[str, list[object]]) -> Path:
        from motionmodel.io.tables import write_table

        write_table(path := self.new(".csv", name), list(columns), zip(*columns.values(), strict=True))
        return path

    def write_setup(self, setup: Series | np.ndarray | None) -> Path | None:
        from motionmodel.io.transforms import write_setup

        if not isinstance(setup, np.ndarray):
            return None if setup is None else self.write(setup)
        write_setup(path := self.new(".tfm", "The set-up transform"), setup)
        return path

    def renamed(self, text: str) -> str:
        for path, name in self.names.items():
            text = text.replace(str(path), name)
        return text


@contextmanager
def job_files() -> Iterator[JobFiles]:
    """A temporary folder. Errors within the block speak of the scene's nodes, and not of its files."""
    with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath, ignore_cleanup_errors=True) as folder:
        files = JobFiles(Path(folder))
        try:
            yield files
        except InputError as error:
            remedies = (replace(remedy, words=files.renamed(remedy.words)) for remedy in error.remedies)
            raise InputError(files.renamed(error.cause), *remedies) from error
