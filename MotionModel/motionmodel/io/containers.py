"""Files that stand for a folder: a zip, and a DICOMDIR."""

import tempfile
import zipfile
from functools import cache
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.io.limits import MAX_FILES, MAX_PIXEL_BYTES, check_limit, parsing


def unzipped(path: Path) -> Path:
    """A temporary folder with its content, which lasts until this process ends."""
    found = path.stat()
    return Path(_unpacked(path.resolve(), found.st_size, found.st_mtime_ns).name, path.name)


@cache
def _unpacked(path: Path, *_version: int) -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory(prefix="motionmodel-", ignore_cleanup_errors=True)
    with parsing(path, "as a zip file", zipfile.BadZipFile):
        archive = zipfile.ZipFile(path)
    with archive:
        members = archive.infolist()
        check_limit(path, len(members), MAX_FILES, "files")
        check_limit(path, sum(member.file_size for member in members), MAX_PIXEL_BYTES, "bytes once unpacked")
        Path(folder.name, path.name).mkdir()
        with parsing(path, "as a zip file", zipfile.BadZipFile):
            try:
                archive.extractall(Path(folder.name, path.name))
            except RuntimeError as error:
                cause = f"{path} is a zip file that has a password, or is packed in a way that Python cannot undo."
                raise InputError(cause, "unpack it, and give the folder") from error
    return folder


def listed_in(directory: Path, nearby: list[Path]) -> list[Path]:
    """Those of the ``nearby`` files that a DICOMDIR lists. A disc's names change case from system to system."""
    from motionmodel.io.dicom.frames import parsing_dicom, read_header, text

    known = {file.relative_to(directory.parent).as_posix().casefold(): file for file in nearby}
    with parsing_dicom(directory):
        records = read_header(directory).DirectoryRecordSequence
        names = [text(record, "ReferencedFileID").replace("\\", "/") for record in records]
    if absent := [name for name in names if name and name.casefold() not in known]:
        cause = f"{directory} lists {len(absent)} file(s) that are not there, such as {absent[0]}."
        raise InputError(cause, "copy the whole disc", "give the folder, to read what it holds")
    return [known[name.casefold()] for name in dict.fromkeys(names) if name]
