"""A job's inputs as temporary files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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

    def write_setup(self, setup: Series | np.ndarray | None) -> list[object]:
        """Returns the options that name it."""
        from motionmodel.io.transforms import write_setup

        if isinstance(setup, Series):
            return ["--setup", self.write(setup)]
        if setup is None:
            return []
        write_setup(path := self.new(".tfm", "The set-up transform"), setup)
        return ["--setup", path]


@contextmanager
def job_files() -> Iterator[JobFiles]:
    """A temporary folder. Errors within the block speak of the scene's nodes, and not of its files."""
    with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath, ignore_cleanup_errors=True) as folder:
        files = JobFiles(Path(folder))
        try:
            yield files
        except InputError as error:
            message = str(error)
            for path, name in files.names.items():
                message = message.replace(str(path), name)
            raise InputError(message) from error
