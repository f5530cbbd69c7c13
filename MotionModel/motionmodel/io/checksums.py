"""What lets a reader tell which files went into a result."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path

from motionmodel.io.folders import files_below
from motionmodel.io.image_files import image_format


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def checksum(path: Path) -> str:
    """A file's SHA-256. A folder's is that of its files' checksums, sorted and joined, whatever their names."""
    if path.is_file():
        return _digest(path)
    return hashlib.sha256("".join(sorted(map(_digest, files_below(path)))).encode()).hexdigest()


def checksums(paths: Mapping[str, Path | None]) -> dict[str, str]:
    """By role, for those that are given."""
    return {role: checksum(path) for role, path in paths.items() if path is not None and path.exists()}


def identifiers(paths: Mapping[str, Path | None]) -> dict[str, str]:
    """By role, the study dates and the UIDs of those that are DICOM. These can identify a patient."""
    from motionmodel.io.dicom.frames import read_header, text

    found = {}
    for role, path in paths.items():
        files = [] if path is None else [path] if path.is_file() else files_below(path) if path.is_dir() else []
        named = {"StudyDate": "date", "StudyInstanceUID": "study", "SeriesInstanceUID": "series"}
        named |= {"SOPInstanceUID": "instance"} if len(files) == 1 else {}
        headers = [read_header(file) for file in files if image_format(file) == "dicom"]
        values = {name: sorted({text(header, keyword) for header in headers} - {""}) for keyword, name in named.items()}
        if headers:
            found[role] = "; ".join(f"{name} {', '.join(own)}" for name, own in values.items() if own)
    return found
